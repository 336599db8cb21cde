"""Commands that exchange batches with transcribers, and export the labels."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import (
    INPUT_DIRECTORY,
    INPUT_FILE,
    INPUT_PATH,
    OUTPUT_DIRECTORY,
    add_labels_option,
    add_settings_options,
)
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_count, format_duration

if TYPE_CHECKING:
    from pyhardmine.annotation import batch_export, data_export, ledger, transcriber_quality
    from pyhardmine.config.settings import Settings
else:
    batch_export = import_lazily("pyhardmine.annotation.batch_export")
    data_export = import_lazily("pyhardmine.annotation.data_export")
    ledger = import_lazily("pyhardmine.annotation.ledger")
    transcriber_quality = import_lazily("pyhardmine.annotation.transcriber_quality")


@click.command("export-batch")
@add_labels_option
@click.option(
    "--task",
    type=click.Choice(["judge", "transcribe"]),
    help="By default the plan's, or transcribe.",
)
@click.option(
    "--controls",
    type=(INPUT_DIRECTORY, INPUT_DIRECTORY),
    metavar="DEV DEV_HYPOTHESES",
    help="Mix in control clips from this transcribed data directory.",
)
@add_settings_options()
@click.argument("pool", type=INPUT_DIRECTORY)
@click.argument("hypotheses", type=INPUT_DIRECTORY)
@click.argument("plan", type=INPUT_FILE)
def export_batch(
    pool: Path,
    hypotheses: Path,
    plan: Path,
    labels: Path,
    task: str | None,
    controls: tuple[Path, Path] | None,
    settings: Settings,
) -> None:
    """Write a batch directory for transcribers, from a plan or from any list of utterance ids."""
    result = batch_export.export_plan(
        pool, hypotheses, plan, labels, settings.mining, task=task, control_directories=controls
    )
    click.echo(result.sheet_path)


@click.command("import-labels")
@add_labels_option
@click.option("--transcriber", default="", metavar="NAME", help="Where the files name nobody.")
@click.argument("answer_paths", nargs=-1, required=True, type=INPUT_PATH, metavar="RETURNED...")
def import_labels(answer_paths: tuple[Path, ...], labels: Path, transcriber: str) -> None:
    """Record the answers in sheets, TextGrids, ELAN files, Label Studio exports, or directories.

    A later answer replaces an earlier one, unless a quality check holds it.
    """
    label_ledger = ledger.Ledger(labels)
    for path in answer_paths:
        result = label_ledger.import_answers(path, transcriber=transcriber)
        summary = f"{path}: {result.answer_count} answers, {result.new_count} of them new."
        if result.replaced_count:
            summary += f" {result.replaced_count} differ from earlier answers."
        click.echo(summary)
    for line in transcriber_quality.format_quality_summary(label_ledger.read_state()):
        click.echo(line)


@click.command("export-data")
@add_labels_option
@click.option("--supervision", type=INPUT_FILE, help="The supervision.jsonl of a selection.")
@click.option("--labeled", type=INPUT_DIRECTORY, help="Add this data directory, with its text.")
@click.option("--sample-rate", type=click.IntRange(4000, 192_000), help="By default, as recorded.")
@add_settings_options(language="text.language")
@click.argument("pool", type=INPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def export_data(
    pool: Path,
    out_dir: Path,
    labels: Path,
    supervision: Path | None,
    labeled: Path | None,
    sample_rate: int | None,
    settings: Settings,
) -> None:
    """Write selected and transcribed audio for Kaldi, NeMo, Lhotse and Hugging Face."""
    result = data_export.export_data(
        pool,
        out_dir,
        labels,
        settings.text,
        supervision_path=supervision,
        labeled_directory=labeled,
        sample_rate=sample_rate,
        allow_unmatched=settings.mining.allow_unmatched,
    )
    click.echo(
        f"{format_count(result.utterance_count, 'utterance')}: "
        f"{format_duration(result.human_seconds)} human, "
        f"{format_duration(result.automatic_seconds)} automatic."
    )
