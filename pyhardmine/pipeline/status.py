"""Where a work directory stands, and what to run next. Nothing here writes to it."""

import fcntl
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyhardmine.annotation.annotators import Annotator
from pyhardmine.annotation.costs import compute_budget
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.common.errors import UserError
from pyhardmine.data.tables import Seconds
from pyhardmine.pipeline.budget import EVALUATION_LEDGER_NAME
from pyhardmine.pipeline.configuration import (
    find_first_changed_setting,
    get_first_stage,
    load_applied_settings,
    load_saved_settings,
)
from pyhardmine.pipeline.mining import choose_annotator
from pyhardmine.pipeline.progress import find_unfinished_stage, format_run_command
from pyhardmine.pipeline.work_directory import WorkDirectory

STAGES_BY_TASK = {AnnotationTask.JUDGE: 6, AnnotationTask.TRANSCRIBE: 7}


class OpenBatch(NamedTuple):
    """A batch that has unanswered clips, as far as the ledger knows."""

    directory: Path
    clip_count: int
    answered_count: int
    unanswered_seconds: Seconds


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    """The state of a work directory. Times are paid seconds.

    Attributes:
        next_stage: The first whose results are missing or out of date; None if there is none.
        changed_setting: One that was edited in settings.yaml since the last run.
        budget_seconds: That of each cycle. None until the pool, on which it may depend, exists.
        cycle_seconds: What the current cycle has committed.
        paid_seconds: What all cycles have had answered.
        held_count: The answers that quality checks keep out of training.
    """

    cycle_number: int
    next_stage: int | None
    is_running: bool
    changed_setting: str | None
    is_simulated: bool
    budget_seconds: Seconds | None
    cycle_seconds: Seconds
    paid_seconds: Seconds
    price_per_hour: float | None
    open_batches: list[OpenBatch]
    held_count: int
    next_command: str


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:  # no lock file, or a file system without locks
        return False
    return False


def _list_open_batches(ledger: Ledger, state: LedgerState) -> list[OpenBatch]:
    batches = []
    for batch in state.list_open_batches():
        unanswered_clips = [clip for clip in batch.clips if clip.id not in state.histories]
        if unanswered_clips:
            batches.append(
                OpenBatch(
                    directory=ledger.get_sheet_path(batch).parent,
                    clip_count=len(batch.clips),
                    answered_count=len(batch.clips) - len(unanswered_clips),
                    unanswered_seconds=sum(clip.cost for clip in unanswered_clips),
                )
            )
    return batches


def _find_waiting_stage(annotator: Annotator, state: LedgerState) -> int | None:
    """Return the stage that waits for a batch of this cycle which has no answer at all."""
    for batch in annotator.exclude_earlier_batches(state.list_open_batches()):
        is_waiting = state.histories.keys().isdisjoint(clip.id for clip in batch.clips)
        if is_waiting and batch.budget_seconds is not None:
            return STAGES_BY_TASK[batch.task]
    return None


def get_run_status(root: Path) -> RunStatus:
    """Inspect the work directory at `root`.

    Raises:
        UserError: No run was started there.
    """
    work_directory = WorkDirectory(root).open_current_cycle()
    if not work_directory.applied_settings_file.exists():
        raise UserError(
            f"{root} has no run. Give a work directory, or start one with "
            "./run.sh --labeled DIR --pool DIR."
        )
    settings = load_saved_settings(work_directory)
    annotator = choose_annotator(work_directory, settings)
    state = annotator.ledger.read_state()
    evaluation_ledger = Ledger(annotator.ledger.root / EVALUATION_LEDGER_NAME)
    evaluation_state = evaluation_ledger.read_state()

    changed_setting = find_first_changed_setting(work_directory, settings)
    stages = [
        find_unfinished_stage(work_directory, load_applied_settings(work_directory)),
        _find_waiting_stage(annotator, state),
        get_first_stage(changed_setting) if changed_setting else None,
    ]
    next_stage = min((stage for stage in stages if stage is not None), default=None)
    options = ["--next-cycle"] if next_stage is None else ["--stage", str(next_stage)]

    pool = work_directory.corpus.pool
    cycle_seconds = state.committed_seconds - annotator.get_earlier_seconds(state)
    if work_directory.cycle.number == 1:
        cycle_seconds += evaluation_state.committed_seconds
    return RunStatus(
        cycle_number=work_directory.cycle.number,
        next_stage=next_stage,
        is_running=_is_locked(work_directory.lock_file),
        changed_setting=changed_setting,
        is_simulated=annotator.is_simulated,
        budget_seconds=(
            compute_budget(pool, settings.mining) if (pool.path / "utt2dur").exists() else None
        ),
        cycle_seconds=cycle_seconds,
        paid_seconds=state.paid_seconds + evaluation_state.paid_seconds,
        price_per_hour=settings.mining.price_per_hour,
        open_batches=[
            *_list_open_batches(evaluation_ledger, evaluation_state),
            *_list_open_batches(annotator.ledger, state),
        ],
        held_count=len(state.list_held_answers()) + len(evaluation_state.list_held_answers()),
        next_command=format_run_command(work_directory, *options),
    )
