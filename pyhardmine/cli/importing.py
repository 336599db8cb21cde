"""Commands that import audio, manifests and other recognisers' output."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import (
    INPUT_DIRECTORY,
    INPUT_FILE,
    INPUT_PATH,
    OUTPUT_DIRECTORY,
    add_text_options,
)
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_count, format_duration

if TYPE_CHECKING:
    from pyhardmine.data import data_directory, text
    from pyhardmine.formats import audio_directory, hypothesis_import, import_options, manifests
else:
    data_directory = import_lazily("pyhardmine.data.data_directory")
    audio_directory = import_lazily("pyhardmine.formats.audio_directory")
    hypothesis_import = import_lazily("pyhardmine.formats.hypothesis_import")
    manifests = import_lazily("pyhardmine.formats.manifests")
    import_options = import_lazily("pyhardmine.formats.import_options")
    text = import_lazily("pyhardmine.data.text")

add_speaker_pattern_option = click.option(
    "--speaker-pattern", metavar="REGEX", help="Finds the speaker in each audio file's name."
)


@click.command("import-audio")
@click.option("--no-segment", is_flag=True, help="Keep files whole, with any text beside them.")
@click.option("--segments", type=INPUT_FILE, help="Cut as this RTTM, STM or segments file says.")
@click.option("--max-seconds", type=click.FloatRange(2, 600), help="Of a segment; by default 20.")
@click.option("--tiers", metavar="NAMES", help="The ELAN or TextGrid tiers with transcripts.")
@click.option("--transcript-suffix", metavar="SUFFIX", help="Of the transcript beside each file.")
@add_speaker_pattern_option
@click.argument("audio_dir", type=INPUT_DIRECTORY)
@click.argument("out_data_dir", type=OUTPUT_DIRECTORY)
def import_audio(
    audio_dir: Path,
    out_data_dir: Path,
    max_seconds: float | None,
    segments: Path | None,
    tiers: str | None,
    transcript_suffix: str | None,
    speaker_pattern: str | None,
    *,
    no_segment: bool,
) -> None:
    """Make a data directory from a directory of recordings, cut at pauses, channel by channel."""
    max_segment_seconds: float | None = max_seconds or data_directory.MAX_SEGMENT_SECONDS
    if no_segment or tiers or transcript_suffix:
        max_segment_seconds = None
    options = import_options.ImportOptions(
        tiers=tiers or None,
        transcript_suffix=transcript_suffix or None,
        speaker_pattern=speaker_pattern,
    )
    result = audio_directory.import_audio_directory(
        audio_dir,
        out_data_dir,
        max_segment_seconds=max_segment_seconds,
        segments_path=segments,
        options=options,
    )
    click.echo(result)


@click.command("import-manifest")
@add_speaker_pattern_option
@click.option(
    "--replace-path", metavar="OLD=NEW", help="The audio that was under OLD is under NEW."
)
@click.option("--allow-commands", is_flag=True, help="Run the commands in a Lhotse manifest.")
@click.argument("manifest", type=INPUT_FILE)
@click.argument("out_data_dir", type=OUTPUT_DIRECTORY)
def import_manifest(
    manifest: Path,
    out_data_dir: Path,
    speaker_pattern: str | None,
    replace_path: str | None,
    *,
    allow_commands: bool,
) -> None:
    """Make a data directory from a sheet of paths and transcripts, STM, or NeMo or Lhotse JSON."""
    options = import_options.ImportOptions(
        speaker_pattern=speaker_pattern, replace_path=replace_path, allow_commands=allow_commands
    )
    result = manifests.import_manifest(manifest, out_data_dir, options=options)
    click.echo(f"{result.utterance_count:,} utterances, {format_duration(result.total_seconds)}.")


@click.command("import-hypotheses")
@add_text_options
@click.argument("data_dir", type=INPUT_DIRECTORY)
@click.argument("files", nargs=-1, required=True, type=INPUT_PATH)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def import_hypotheses(
    data_dir: Path,
    files: tuple[Path, ...],
    out_dir: Path,
    language: str | None,
    letters: str | None,
    *,
    remove_marks: bool,
) -> None:
    """Make a decode directory of CTM, .json or .jsonl files, or of directories of them.

    Without text options, words are normalized as stage 0 recorded in DATA_DIR.
    """
    text_settings = None
    if language or letters or remove_marks:
        text_settings = text.make_text_settings(language, letters, remove_marks=remove_marks)
    result = hypothesis_import.import_hypotheses(
        files, data_dir, out_dir, text_settings=text_settings
    )
    click.echo(
        f"{format_count(result.utterance_count, 'utterance')}: {result.word_count:,} words, "
        f"{result.scored_word_count:,} scored."
    )
