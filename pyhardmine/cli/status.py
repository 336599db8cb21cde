"""The command that says where a work directory stands."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import INPUT_DIRECTORY
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_count, format_duration

if TYPE_CHECKING:
    from pyhardmine.pipeline import status
else:
    status = import_lazily("pyhardmine.pipeline.status")


def _describe_stage(run_status: status.RunStatus) -> str:
    if run_status.next_stage is None:
        return "finished"
    if run_status.is_running:
        return f"running, at stage {run_status.next_stage}"
    description = f"stage {run_status.next_stage} is next"
    if run_status.changed_setting:
        description += f"; {run_status.changed_setting} has changed"
    return description


def _describe_spending(run_status: status.RunStatus) -> Iterator[str]:
    paid = f"Paid in all cycles: {format_duration(run_status.paid_seconds)}"
    if run_status.price_per_hour:
        money = run_status.paid_seconds / 3600 * run_status.price_per_hour
        paid += f", or {money:,.2f} at {run_status.price_per_hour:g} an hour"
    yield f"{paid} (simulated)." if run_status.is_simulated else f"{paid}."
    if run_status.budget_seconds is not None:
        yield (
            f"Committed in this cycle: {format_duration(run_status.cycle_seconds)} of a budget of "
            f"{format_duration(run_status.budget_seconds)}."
        )


def _format_status(run_status: status.RunStatus) -> Iterator[str]:
    yield f"Cycle {run_status.cycle_number}: {_describe_stage(run_status)}."
    yield from _describe_spending(run_status)
    for batch in run_status.open_batches:
        yield (
            f"Open batch {batch.directory}: answers imported for {batch.answered_count} of "
            f"{format_count(batch.clip_count, 'clip')}; "
            f"{format_duration(batch.unanswered_seconds)} of paid time is outstanding."
        )
    if run_status.held_count:
        held = format_count(run_status.held_count, "answer")
        yield f"Held for review: {held}. See local/review_labels.py."
    if run_status.is_running:
        yield "\nWait for the run to end, or to pause."
        return
    if run_status.next_stage is None:
        yield "\nThe report says whether more paid time is worthwhile. To buy again:"
    elif run_status.open_batches:
        yield "\nPut the returned files in their batch's directory, and run:"
    else:
        yield "\nContinue with:"
    yield f"\n  {run_status.next_command}"


@click.command("status")
@click.argument("work_dir", type=INPUT_DIRECTORY, default=".")
def show_status(work_dir: Path) -> None:
    """Show a work directory's cycle, stage, spending and open batches, and the next command."""
    click.echo("\n".join(_format_status(status.get_run_status(work_dir))))
