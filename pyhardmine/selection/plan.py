"""The annotation plan: what to send to annotators, and what to do with the rest of the pool."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec

from pyhardmine.annotation.costs import compute_cost
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.plans import PLAN_FILE, format_plan_line
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.common.files import write_lines
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.tables import Seconds


class PlanEntry(msgspec.Struct, frozen=True, gc=False):
    """One line of a plan.

    Attributes:
        excerpt: An utterance, or a time range of one.
        action: `transcribe`, `judge`, `pseudo-label` or `skip`.
        cost: The paid time, which is 0 unless the action needs an annotator.
        reason: Why the action was chosen.
    """

    excerpt: Excerpt
    action: str
    cost: Seconds
    reason: str

    @classmethod
    def make_request(
        cls, excerpt: Excerpt, task: AnnotationTask, reason: str, mining_settings: MiningSettings
    ) -> Self:
        """Return the entry that requests `task` for `excerpt`, at its cost."""
        return cls(excerpt, task, compute_cost(task, excerpt.duration, mining_settings), reason)


@dataclass(frozen=True)
class AnnotationPlan:
    """A batch to request from annotators, which `Ledger.export_batch` accepts.

    Attributes:
        task: What annotators are asked to do.
        requests: The clips to send. For transcription, the most valuable come first.
        remainder: For a transcription plan, a `pseudo-label` or `skip` entry for each utterance
            that is not requested whole. It applies to whatever audio annotators do not transcribe.
    """

    task: AnnotationTask
    requests: tuple[PlanEntry, ...]
    remainder: tuple[PlanEntry, ...] = field(default=(), repr=False)

    @property
    def excerpts(self) -> list[Excerpt]:
        """The audio of `requests`."""
        return [entry.excerpt for entry in self.requests]

    @property
    def paid_seconds(self) -> Seconds:
        """The total cost of `requests`."""
        return sum(entry.cost for entry in self.requests)

    def write(self, output_directory: str | Path) -> Path:
        """Write `plan.txt` and return its path."""
        path = Path(output_directory) / PLAN_FILE
        lines = (
            format_plan_line(entry.excerpt, entry.action, entry.cost, entry.reason)
            for entry in itertools.chain(self.requests, self.remainder)
        )
        write_lines(path, lines)
        return path
