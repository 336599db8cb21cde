"""The plan file, which has one line per excerpt: `utterance action start end cost reason`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from pyhardmine.annotation.excerpts import ROUNDING_TOLERANCE_SECONDS, Excerpt, make_excerpt
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.tables import Seconds, parse_number, read_rows
from pyhardmine.data.utterances import Utterance, Utterances

PLAN_FILE = "plan.txt"
PSEUDO_LABEL_ACTION = "pseudo-label"
SKIP_ACTION = "skip"

_ACTIONS = frozenset({*AnnotationTask, PSEUDO_LABEL_ACTION, SKIP_ACTION})


class BatchPlan(Protocol):
    """What `Ledger.export_batch` needs: the result of `plan_annotation` or of `read_plan`."""

    @property
    def task(self) -> AnnotationTask:
        """What the annotator is asked to do."""

    @property
    def excerpts(self) -> Sequence[Excerpt]:
        """The audio to send, in order of presentation."""


class PlanFile(NamedTuple):
    """The part of a plan file that needs an annotator."""

    task: AnnotationTask
    excerpts: list[Excerpt]


class _PlanRow(NamedTuple):
    """The leading fields of a line, in lower case except for the id. A missing field is ""."""

    line_number: int
    utterance_id: str
    action: str = ""
    start: str = ""
    end: str = ""


def format_plan_line(excerpt: Excerpt, action: str, cost: Seconds, reason: str) -> str:
    """Return the plan file's line for an excerpt. `cost` is in paid seconds."""
    utterance, start, end = excerpt
    return f"{utterance.id} {action} {start:.2f} {end:.2f} {cost:.2f} {reason}"


def _parse_excerpt(path: Path, row: _PlanRow, utterance: Utterance) -> Excerpt:
    start = parse_number(row.start)
    end = parse_number(row.end)
    latest_end = utterance.duration + ROUNDING_TOLERANCE_SECONDS
    excerpt = None
    if start is not None and end is not None and end <= latest_end:
        excerpt = make_excerpt(utterance, start, end)
    if excerpt is None:
        raise UserError(
            f"{path}:{row.line_number}: expected a start and an end within the "
            f"{utterance.duration:.2f} s of {utterance.id}. If the pool has changed, plan again."
        )
    return excerpt


def _parse_excerpts(path: Path, rows: Iterable[_PlanRow], pool: Utterances) -> list[Excerpt]:
    """Parse the rows in order. Exact duplicates are dropped, and other overlaps are errors."""
    excerpts = []
    excerpts_by_utterance: dict[str, list[Excerpt]] = defaultdict(list)
    for row in rows:
        excerpt = _parse_excerpt(path, row, pool[row.utterance_id])
        previous_excerpts = excerpts_by_utterance[row.utterance_id]
        if excerpt in previous_excerpts:
            continue
        for previous in previous_excerpts:
            if previous.start < excerpt.end and excerpt.start < previous.end:
                raise UserError(
                    f"{path}:{row.line_number}: this overlaps an earlier clip of "
                    f"{row.utterance_id}. Join them."
                )
        previous_excerpts.append(excerpt)
        excerpts.append(excerpt)
    return excerpts


def read_plan(path: str | Path, pool: Utterances) -> PlanFile:
    """Read the excerpts that a plan file assigns to an annotator.

    Any other file whose first column holds utterance ids, such as a Kaldi `text` file, is read
    as a plan to transcribe those utterances whole.

    Raises:
        UserError: The file does not match `pool`, mixes tasks, or lists nothing to annotate.
    """
    path = Path(path)
    rows = [
        _PlanRow(line_number, utterance_id, *value.lower().split()[:3])
        for line_number, utterance_id, value in read_rows(path)
    ]
    utterance_ids = dict.fromkeys(row.utterance_id for row in rows)
    unknown_ids = [utterance_id for utterance_id in utterance_ids if utterance_id not in pool]
    if unknown_ids:
        raise UserError(f"{path} lists {format_names(unknown_ids)}, which the pool lacks.")

    actions = {row.action for row in rows}
    has_unknown_actions = not actions <= _ACTIONS
    has_timed_action = any(row.action in _ACTIONS and row.start[:1].isdigit() for row in rows)
    if has_unknown_actions and not has_timed_action:
        excerpts = [Excerpt.from_utterance(pool[utterance_id]) for utterance_id in utterance_ids]
        return PlanFile(AnnotationTask.TRANSCRIBE, excerpts)

    tasks = [task for task in AnnotationTask if task in actions]
    if has_unknown_actions or len(tasks) > 1:
        raise UserError(
            f"{path} has the actions {format_names(actions)}. Each line of a plan needs "
            f"{PSEUDO_LABEL_ACTION}, {SKIP_ACTION}, or the plan's one task: "
            f"{' or '.join(AnnotationTask)}."
        )
    if not tasks:
        raise UserError(f"{path} lists nothing to send. If it is a plan, raise the budget.")
    task_rows = (row for row in rows if row.action == tasks[0])
    return PlanFile(tasks[0], _parse_excerpts(path, task_rows, pool))
