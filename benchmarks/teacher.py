"""The CPU time and WER of local/transcribe.py, against other programs that run Whisper."""

import shlex
from pathlib import Path

import click
import numpy as np
import soundfile

from benchmarks.timing import Timer
from pyhardmine.common.paths import RECIPE_DIRECTORY
from pyhardmine.config.loading import load_settings
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.shards import sample_evenly
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.data.text import make_normalizer, make_text_settings
from pyhardmine.data.utterances import Utterances
from pyhardmine.recognizers.pretrained import fetch_pretrained_recognizer
from pyhardmine.scoring.intervals import compare_systems

SAMPLE_RATE = 16000
RECORDING_ID = "recording"
PEERS = ("plain", "batched", "transformers")


def write_recording(utterances: Utterances, data_directory: Path) -> None:
    """Write a data directory with one recording of all the utterances, and no segments."""
    audio = list(read_utterance_audio(utterances.values(), SAMPLE_RATE))
    path = data_directory / "recording.wav"
    text = " ".join(utterance.text or "" for utterance, _, _ in audio)
    write_table(data_directory / "text", {RECORDING_ID: text})
    write_table(data_directory / "wav.scp", {RECORDING_ID: path})
    soundfile.write(path, np.concatenate([samples for _, samples, _ in audio]), SAMPLE_RATE)


def make_peer_command(peer: str, language: str) -> list[str]:
    """Return the command, without its data directory and its output."""
    scripts = RECIPE_DIRECTORY / "benchmarks"
    if peer == "transformers":
        return ["python", str(scripts / "with_transformers.py"), "model/weights", language]
    return ["python", str(scripts / "with_faster_whisper.py"), peer, "converted", language]


@click.command()
@click.option("--model", default="openai/whisper-small", show_default=True)
@click.option("--language", default="en", show_default=True)
@click.option("--utterances", "utterance_count", default=300, show_default=True)
@click.option("--join", is_flag=True, help="Concatenate the first utterances into one recording.")
@click.option(
    "--peer",
    "peers",
    multiple=True,
    type=click.Choice(PEERS),
    default=PEERS[:2],
    help="A mode of faster-whisper, or transformers.",
)
@click.option(
    "--system",
    "systems",
    multiple=True,
    type=click.Path(exists=True, path_type=Path, resolve_path=True),
    help="Also run this directory of exp/systems.",
)
@click.argument("data_dir", type=click.Path(exists=True, path_type=Path))
@click.argument("out_dir", type=click.Path(path_type=Path, resolve_path=True))
def main(
    model: str,
    language: str,
    utterance_count: int,
    peers: tuple[str, ...],
    systems: tuple[Path, ...],
    data_dir: Path,
    out_dir: Path,
    *,
    join: bool,
) -> None:
    """Decode a sample of the transcribed DATA_DIR on one thread, timing whole processes."""
    dataset = DataDirectory(data_dir)
    if join:
        first_ids = list(dataset)[:utterance_count]
        write_recording({key: dataset[key] for key in first_ids}, out_dir / "data")
    else:
        sampled_ids = sample_evenly(list(dataset), utterance_count)
        write_data_directory(out_dir / "data", {key: dataset[key] for key in sampled_ids})
    normalizer = make_normalizer(make_text_settings(language))
    fetch_pretrained_recognizer(model, out_dir / "model", load_settings(), normalizer)
    timer = Timer(out_dir)
    conversion = "--model model/weights --output_dir converted --copy_files tokenizer.json --force"
    timer.time_command("conversion", f"ct2-transformers-converter {conversion}", out_dir)

    tool = str(RECIPE_DIRECTORY / "local/transcribe.py")
    models = {"whisper": "model", **{system.name: str(system / "model") for system in systems}}
    commands = {name: [tool, "--nj", "1", path] for name, path in models.items()}
    commands |= {peer: make_peer_command(peer, language) for peer in peers}
    hypotheses = {}
    for name, arguments in commands.items():
        timer.time_command(
            name, f"OMP_NUM_THREADS=1 {shlex.join([*arguments, 'data', name])}", out_dir
        )
        texts = read_table(out_dir / name / "text" if name in models else out_dir / name)
        hypotheses[name] = {key: normalizer(text) for key, text in texts.items()}

    references = {key: normalizer(text) for key, text in read_table(out_dir / "data/text").items()}
    comparison = compare_systems(references, hypotheses)
    click.echo("| Program | CPU seconds | WER % | Minus the first row's |\n|---|--:|--:|--:|")
    for name in commands:
        difference = comparison.estimate_gain(name, "whisper")
        # One recording cannot be resampled, so it has no interval.
        cell = f"{difference.value:.1f}" if join else difference
        wer = comparison.estimate_wer(name).value
        click.echo(f"| {name} | {timer.timings[name].cpu_seconds:.0f} | {wer:.1f} | {cell} |")


if __name__ == "__main__":
    main()
