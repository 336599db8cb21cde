"""Commands that review and correct what a ledger has."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import INPUT_DIRECTORY, add_labels_option, add_settings_options
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_count, format_duration

if TYPE_CHECKING:
    from pyhardmine.annotation import ledger, maintenance, transcriber_quality
    from pyhardmine.config.settings import Settings
    from pyhardmine.data import data_directory
else:
    data_directory = import_lazily("pyhardmine.data.data_directory")
    ledger = import_lazily("pyhardmine.annotation.ledger")
    maintenance = import_lazily("pyhardmine.annotation.maintenance")
    transcriber_quality = import_lazily("pyhardmine.annotation.transcriber_quality")


def _load_audio_set(path: Path) -> data_directory.DataDirectory:
    return data_directory.load_dataset(path, require_durations=True)


@click.command("review-labels")
@add_labels_option
@click.option(
    "--approve",
    "approved_names",
    multiple=True,
    metavar="ID",
    help="Train on the held answer of this clip, or those of this batch. May be repeated.",
)
@click.option(
    "--second-opinion",
    "pool",
    type=INPUT_DIRECTORY,
    metavar="POOL",
    help="Export a batch of the clips with held answers, for another transcriber.",
)
@add_settings_options()
def review_labels(
    labels: Path, approved_names: tuple[str, ...], pool: Path | None, settings: Settings
) -> None:
    """List the answers that quality checks hold out of training, and each transcriber's errors."""
    label_ledger = ledger.Ledger(labels)
    if not label_ledger.directory.is_dir():
        raise click.UsageError(f"{label_ledger.directory} does not exist. Give --labels DIR.")
    if approved_names:
        approved_count = maintenance.approve_answers(label_ledger, approved_names)
        click.echo(f"Approved {format_count(approved_count, 'answer')}.")
    if pool is not None:
        batch = maintenance.request_second_opinions(
            label_ledger, _load_audio_set(pool), settings.mining
        )
        click.echo(
            f"Send {label_ledger.get_sheet_path(batch).parent} to another transcriber: "
            f"{format_count(len(batch.clips), 'clip')}, {format_duration(batch.cost)} of paid time."
        )
        return
    state = label_ledger.read_state()
    for label, reason in state.list_held_answers():
        click.echo(f"{label.clip.id}: {reason}")
        click.echo(f"  answer:     {label.text!r}\n  hypothesis: {label.clip.hypothesis_text!r}")
    for quality in transcriber_quality.measure_transcribers(state):
        click.echo(quality)


@click.command("retract-labels")
@add_labels_option
@click.option("--transcriber", metavar="NAME", help="Only this transcriber's answers.")
@click.option("--file", "source", metavar="NAME", help="Only the answers that came in this file.")
@click.argument("names", nargs=-1, metavar="[CLIP_OR_BATCH]...")
def retract_labels(
    names: tuple[str, ...], labels: Path, transcriber: str | None, source: str | None
) -> None:
    """Withdraw answers. The ledger keeps them on record, and earlier answers count again."""
    count = maintenance.retract_answers(
        ledger.Ledger(labels), names, transcriber=transcriber, source=source
    )
    click.echo(f"Retracted {format_count(count, 'answer')}.")


@click.command("cancel-batch")
@add_labels_option
@click.argument("batch")
def cancel_batch(batch: str, labels: Path) -> None:
    """Release the budget of a batch's unanswered clips, whose audio may then be sent again."""
    result = maintenance.cancel_batch(ledger.Ledger(labels), batch)
    click.echo(
        f"Cancelled {format_count(result.clip_count, 'clip')}, and released "
        f"{format_duration(result.seconds)} of paid time."
    )


@click.command("rebuild-batch")
@add_labels_option
@click.option("--dev", type=INPUT_DIRECTORY, help="The data directory of any control clips.")
@click.argument("pool", type=INPUT_DIRECTORY)
@click.argument("batch")
def rebuild_batch(pool: Path, batch: str, labels: Path, dev: Path | None) -> None:
    """Write a batch's directory again from the ledger, with the same clip ids."""
    sheet_path = maintenance.rebuild_batch(
        ledger.Ledger(labels), batch, _load_audio_set(pool), _load_audio_set(dev) if dev else None
    )
    click.echo(sheet_path)
