"""Kaldi's data directory utilities, which utils/*.sh call."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import INPUT_DIRECTORY, INPUT_FILE, OUTPUT_DIRECTORY
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.data import audio, operations, sources, validation
else:
    audio = import_lazily("pyhardmine.data.audio")
    operations = import_lazily("pyhardmine.data.operations")
    sources = import_lazily("pyhardmine.data.sources")
    validation = import_lazily("pyhardmine.data.validation")


@click.command("to-wav")  # stored wav.scp files call this name
@click.option("--channel", type=click.IntRange(0), help="From 0. By default, the mean of all.")
@click.argument(
    "audio_path",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
    metavar="AUDIO",
)
def convert_to_wav(audio_path: Path, channel: int | None) -> None:
    """Write an audio file, or stdin for -, to stdout as 16-bit WAV, for a wav.scp pipe."""
    # Under PYTHONUNBUFFERED, sys.stdout may write only part of the data, so add a buffer.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        if audio_path == Path("-"):
            audio.write_piped_wav(sys.stdin.buffer, channel, stream)
        else:
            audio.write_wav(sources.make_converter_source(audio_path, channel), stream)


@click.command("validate-data-dir")
@click.option("--no-feats", is_flag=True, help="Do not require feats.scp.")
@click.option("--no-text", is_flag=True, help="Do not require text.")
@click.option("--no-wav", is_flag=True, help="Do not require wav.scp.")
@click.option("--no-spk-sort", is_flag=True, help="Let utterance and speaker order disagree.")
@click.option("--non-print", is_flag=True, help="Allow unprintable characters in text.")
@click.argument("data_dir", type=INPUT_DIRECTORY)
def validate_data_directory(
    data_dir: Path,
    *,
    no_feats: bool,
    no_text: bool,
    no_wav: bool,
    no_spk_sort: bool,
    non_print: bool,
) -> None:
    """Check a data directory against Kaldi's rules, and list every problem."""
    validation.validate_data_directory(
        data_dir,
        require_features=not no_feats,
        require_text=not no_text,
        require_audio=not no_wav,
        require_speaker_order=not no_spk_sort,
        require_printable=not non_print,
    )
    click.echo(f"{data_dir} is valid.")


@click.command("fix-data-dir")
@click.argument("data_dir", type=INPUT_DIRECTORY)
def fix_data_directory(data_dir: Path) -> None:
    """Sort the tables and keep the utterances that all have. The old ones go to .backup."""
    result = operations.fix_data_directory(data_dir)
    click.echo(
        f"Kept {result.kept_count} of {result.original_count} utterances. "
        f"The old tables are in {result.backup_directory}."
    )


@click.command("subset-data-dir")
@click.option("--utt-list", type=INPUT_FILE, help="Keep these utterances.")
@click.option("--spk-list", type=INPUT_FILE, help="Keep these speakers.")
@click.option("--first", "rule", flag_value="first", help="Keep the first COUNT.")
@click.option("--last", "rule", flag_value="last", help="Keep the last COUNT.")
@click.option("--shortest", "rule", flag_value="shortest", help="Keep the shortest COUNT.")
@click.option("--per-spk", "rule", flag_value="per-spk", help="Keep COUNT of each speaker.")
@click.option("--speakers", "rule", flag_value="speakers", help="Keep whole speakers, to COUNT.")
@click.argument("data_dir", type=INPUT_DIRECTORY)
@click.argument("counts", nargs=-1, type=click.IntRange(1), metavar="[COUNT]")
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def subset_data_directory(
    data_dir: Path,
    counts: tuple[int, ...],
    out_dir: Path,
    utt_list: Path | None,
    spk_list: Path | None,
    rule: str | None,
) -> None:
    """Copy some utterances: by default COUNT of them, evenly spaced."""
    list_paths = [path for path in (utt_list, spk_list) if path is not None]
    if len(counts) + len(list_paths) != 1:
        raise click.UsageError("Give one of COUNT, --utt-list and --spk-list.")
    if list_paths:
        operations.subset_by_list(data_dir, out_dir, list_paths[0], by_speaker=spk_list is not None)
    else:
        subset_rule = operations.SubsetRule(rule or operations.SubsetRule.EVEN)
        operations.subset_by_count(data_dir, out_dir, counts[0], subset_rule)


@click.command("combine-data")
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
@click.argument("data_dirs", nargs=-1, required=True, type=INPUT_DIRECTORY)
def combine_data_directories(out_dir: Path, data_dirs: tuple[Path, ...]) -> None:
    """Join data directories. A table that one of them lacks is left out."""
    operations.combine_data_directories(data_dirs, out_dir)


@click.command("split-data")
@click.option("--per-utt", is_flag=True, help="Let a speaker span several parts.")
@click.argument("data_dir", type=INPUT_DIRECTORY)
@click.argument("part_count", type=click.IntRange(1), metavar="PARTS")
def split_data_directory(data_dir: Path, part_count: int, *, per_utt: bool) -> None:
    """Write DATA_DIR/splitN/1 to N, of about equal duration."""
    operations.split_data_directory(data_dir, part_count, per_utterance=per_utt)
