"""Speaker clustering on two-speaker recordings, against the true speakers and against none."""

from collections.abc import Sequence
from itertools import batched, chain
from pathlib import Path

import click
import numpy as np
import soundfile
from msgspec.structs import replace
from scipy.optimize import linear_sum_assignment

from pyhardmine import load_recognizer
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.utterances import Utterance, Utterances, group_by_speaker
from pyhardmine.formats.audio_directory import import_audio_directory
from pyhardmine.scoring.intervals import compare_systems
from pyhardmine.speakers.estimation import estimate_speakers

SAMPLE_RATE = 16000
PAUSE_SECONDS = 0.5


def write_conversation(turns: Sequence[Utterance], path: Path) -> list[Utterance]:
    """Join utterances into one mono recording, and return them with their times in it."""
    clips = []
    timed_turns = []
    start = 0.0
    for turn in turns:
        ((_, samples, _),) = read_utterance_audio([turn], SAMPLE_RATE)
        clips.append(np.pad(samples, (0, int(PAUSE_SECONDS * SAMPLE_RATE))))
        end = start + len(clips[-1]) / SAMPLE_RATE
        timed_turns.append(replace(turn, start=start, end=end))
        start = end
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(clips), SAMPLE_RATE)
    return timed_turns


def find_true_speaker(segment: Utterance, turns: Sequence[Utterance]) -> str:
    """Return the speaker of the turn that a segment overlaps most."""
    return max(
        turns, key=lambda turn: min(turn.end, segment.end) - max(turn.start, segment.start)
    ).speaker


def compute_speaker_error(segments: Utterances, true_segments: Utterances) -> float:
    """Return the percentage of the speech that has the wrong speaker, under the best renaming."""
    rows, columns = (
        np.unique([side[key].speaker for key in segments], return_inverse=True)[1]
        for side in (segments, true_segments)
    )
    seconds = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(seconds, (rows, columns), [segment.duration for segment in segments.values()])
    return float(100 * (1 - seconds[linear_sum_assignment(-seconds)].sum() / seconds.sum()))


@click.command()
@click.option("--turns", "turn_count", default=12, show_default=True, help="For each speaker.")
@click.argument("model_dir", type=click.Path(exists=True, path_type=Path))
@click.argument("data_dir", type=click.Path(exists=True, path_type=Path))
@click.argument("out_dir", type=click.Path(path_type=Path, resolve_path=True))
def main(turn_count: int, model_dir: Path, data_dir: Path, out_dir: Path) -> None:
    """Pair the speakers of the transcribed DATA_DIR, and decode each pair's alternating turns."""
    speakers = group_by_speaker(DataDirectory(data_dir).values()).values()
    conversations = {}
    for index, pair in enumerate(batched(speakers, 2, strict=False)):
        turns = list(
            chain.from_iterable(zip(*(turns[:turn_count] for turns in pair), strict=False))
        )
        conversations[f"pair{index}"] = write_conversation(
            turns, out_dir / f"audio/pair{index}.wav"
        )
    import_audio_directory(out_dir / "audio", out_dir / "segments")
    segments = DataDirectory(out_dir / "segments").utterances
    conditions = {
        "true": {
            key: replace(
                segment, speaker=find_true_speaker(segment, conversations[segment.recording])
            )
            for key, segment in segments.items()
        },
        "estimated": estimate_speakers(list(segments.values()), by_recording=True),
        "none": segments,
    }

    recognizer = load_recognizer(model_dir)
    systems: dict[str, dict[str, list[str]]] = {}
    for name, utterances in conditions.items():
        write_data_directory(out_dir / name, utterances)
        transcripts = recognizer.transcribe(
            DataDirectory(out_dir / name), out_dir / f"{name}_out"
        ).transcripts
        systems[name] = {recording: [] for recording in conversations}
        for key, segment in segments.items():
            systems[name][segment.recording] += transcripts[key]
    references = {
        name: " ".join(turn.text or "" for turn in turns) for name, turns in conversations.items()
    }
    comparison = compare_systems(references, systems)
    click.echo("| Speakers | Count | Wrong speaker % | WER % | Minus the first row's |")
    click.echo("|---|--:|--:|--:|--:|")
    for name, utterances in conditions.items():
        count = len(group_by_speaker(utterances.values()))
        error = compute_speaker_error(utterances, conditions["true"])
        wer = comparison.estimate_wer(name).value
        difference = comparison.estimate_gain(name, "true")
        click.echo(f"| {name} | {count} | {error:.1f} | {wer:.1f} | {difference} |")


if __name__ == "__main__":
    main()
