"""Commands that train, evaluate and run recognisers."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import (
    INPUT_DIRECTORY,
    INPUT_FILE,
    INPUT_PATH,
    JOB_SHORTCUTS,
    LANG_DIRECTORY,
    OUTPUT_DIRECTORY,
    add_settings_options,
)
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.config.settings import Settings
    from pyhardmine.pipeline import commands, work_directory
    from pyhardmine.recognizers import api
else:
    commands = import_lazily("pyhardmine.pipeline.commands")
    work_directory = import_lazily("pyhardmine.pipeline.work_directory")
    api = import_lazily("pyhardmine.recognizers.api")


@click.command("make-features")
@add_settings_options(**JOB_SHORTCUTS)
@click.argument("data_dirs", nargs=-1, required=True, type=INPUT_DIRECTORY)
def make_features(data_dirs: tuple[Path, ...], settings: Settings) -> None:
    """Add features, all at one sample rate, to directories that prepare-data wrote."""
    api.make_features(data_dirs, settings=settings)


@click.command("train")
@click.option("--start", "initial_model", type=INPUT_DIRECTORY, help="A model to align from.")
@click.option(
    "--add",
    "additional_sets",
    multiple=True,
    type=(INPUT_DIRECTORY, INPUT_FILE),
    metavar="DATA SUPERVISION",
    help="Also train on DATA, under this supervision.jsonl or Kaldi text file.",
)
@add_settings_options(**JOB_SHORTCUTS)
@click.argument("labeled", type=INPUT_DIRECTORY)
@click.argument("lang", type=LANG_DIRECTORY)
@click.argument("model_dir", type=OUTPUT_DIRECTORY)
def train_model(
    labeled: Path,
    lang: Path,
    model_dir: Path,
    initial_model: Path | None,
    additional_sets: tuple[tuple[Path, Path], ...],
    settings: Settings,
) -> None:
    """Train a model. With neither option this is a seed, which inputs.seed_model can supply."""
    api.train_model(
        labeled,
        lang,
        model_dir,
        settings=settings,
        initial_model=initial_model,
        additional_sets=additional_sets,
    )


@click.command("self-train")
@click.option(
    "--expansion", is_flag=True, help="Follow the expansion_ settings; the seed is the last MODEL."
)
@click.option(
    "--small-dictionary",
    is_flag=True,
    help="As in stage 4: no rounds, unless the setting names some.",
)
@click.option("--rounds", "round_count", type=click.IntRange(0), help="By default, the setting.")
@click.option(
    "--from-loop",
    "previous_loop",
    type=INPUT_DIRECTORY,
    help="Continue from this earlier OUT_DIR: its best model, its student and its initial WER.",
)
@add_settings_options(**JOB_SHORTCUTS)
@click.argument("labeled", type=INPUT_DIRECTORY)
@click.argument("pool", type=INPUT_DIRECTORY)
@click.argument("dev", type=INPUT_DIRECTORY)
@click.argument("lang", type=LANG_DIRECTORY)
@click.argument("model_dirs", nargs=-1, type=INPUT_DIRECTORY, metavar="MODEL...")
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def self_train_models(
    labeled: Path,
    pool: Path,
    dev: Path,
    lang: Path,
    model_dirs: tuple[Path, ...],
    out_dir: Path,
    round_count: int | None,
    previous_loop: Path | None,
    settings: Settings,
    *,
    expansion: bool,
    small_dictionary: bool,
) -> None:
    """Self-train from the MODEL that is best on dev. OUT_DIR/best is the result."""
    if not model_dirs and previous_loop is None:
        raise click.UsageError("Give a MODEL to start from, or --from-loop.")
    commands.self_train_models(
        work_directory.Corpus(labeled, pool, dev),
        lang,
        model_dirs,
        out_dir,
        settings=settings,
        expansion=expansion,
        small_dictionary=small_dictionary,
        round_count=round_count,
        previous_loop=previous_loop,
    )


@click.command("evaluate")
@click.option(
    "--small",
    "small_lang",
    type=LANG_DIRECTORY,
    help="Test with this lang too, if report.small_dictionary is set.",
)
@add_settings_options(**JOB_SHORTCUTS)
@click.argument("model_dir", type=INPUT_DIRECTORY)
@click.argument("lang", type=LANG_DIRECTORY)
@click.argument("dev", type=INPUT_DIRECTORY)
@click.argument("test", type=INPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def evaluate_model(
    model_dir: Path,
    lang: Path,
    dev: Path,
    test: Path,
    out_dir: Path,
    small_lang: Path | None,
    settings: Settings,
) -> None:
    """Tune a model on DEV, decode TEST, and write it to OUT_DIR/model for transcribe."""
    commands.evaluate_model(
        model_dir, lang, dev, test, out_dir, settings=settings, small_lang_directory=small_lang
    )


@click.command("transcribe")
@click.option("--align", is_flag=True, help="Force-align the transcripts of INPUT instead.")
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(["srt", "vtt", "json", "textgrid", "eaf"], case_sensitive=False),
    help="Also write each recording in this format. May be repeated.",
)
@add_settings_options(
    **JOB_SHORTCUTS, speaker_pattern="inputs.speaker_pattern", replace_path="inputs.replace_path"
)
@click.argument("model_dir", type=INPUT_DIRECTORY)
@click.argument("input_path", type=INPUT_PATH, metavar="INPUT")
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def transcribe_input(
    model_dir: Path,
    input_path: Path,
    out_dir: Path,
    formats: tuple[str, ...],
    settings: Settings,
    *,
    align: bool,
) -> None:
    """Decode an audio file, a directory, a manifest or a data directory.

    Writes OUT_DIR/text and OUT_DIR/ctm.
    """
    api.transcribe_input(
        model_dir, input_path, out_dir, settings=settings, align=align, formats=formats
    )
