"""The paid time that one cycle may spend."""

import math
from typing import NamedTuple

from pyhardmine.annotation.annotators import Annotator
from pyhardmine.annotation.costs import compute_budget
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.config.settings import Settings
from pyhardmine.data.tables import Seconds
from pyhardmine.pipeline.work_directory import WorkDirectory

EVALUATION_LEDGER_NAME = "evaluation"
MAX_MIN_BATCH_FRACTION = 0.2
"""A batch with this fraction of the budget, or of the pool, is sent however small it is."""


class CycleBudget(NamedTuple):
    """In paid seconds.

    Attributes:
        earlier_seconds: What earlier cycles have committed in the ledger.
        total_seconds: What the ledger may hold at the end of this cycle.
        min_batch_seconds: The least that is worth a round trip to the annotators.
    """

    earlier_seconds: Seconds
    total_seconds: Seconds
    min_batch_seconds: Seconds

    @property
    def cycle_seconds(self) -> Seconds:
        """What stages 6 and 7 of this cycle may commit."""
        return self.total_seconds - self.earlier_seconds


def get_evaluation_seconds(annotator: Annotator) -> Seconds:
    """Return the cost of any dev and test sets that were bought, which have their own ledger."""
    return Ledger(annotator.ledger.root / EVALUATION_LEDGER_NAME).get_committed_seconds()


def compute_cycle_budget(
    work_directory: WorkDirectory, annotator: Annotator, settings: Settings
) -> CycleBudget:
    """Return the budget of `work_directory.cycle`. The first pays for a bought dev and test."""
    pool = work_directory.corpus.pool
    pool.validate_durations()
    cycle_seconds = compute_budget(pool, settings.mining)
    if work_directory.cycle.number == 1:
        cycle_seconds = max(0.0, cycle_seconds - get_evaluation_seconds(annotator))
    state = annotator.ledger.read_state()
    earlier_seconds = annotator.get_earlier_seconds(state)
    total_seconds = earlier_seconds + cycle_seconds
    # The default budget is a sum of floats, whose last bits depend on the version of Python.
    # Such a difference must not count as an increase, which would plan another batch.
    for batch in annotator.exclude_earlier_batches(state.batches):
        if batch.budget_seconds and math.isclose(batch.budget_seconds, total_seconds):
            total_seconds = batch.budget_seconds
    min_batch_seconds = min(
        settings.mining.min_batch_minutes * 60,
        MAX_MIN_BATCH_FRACTION * min(cycle_seconds, pool.total_seconds),
    )
    return CycleBudget(earlier_seconds, total_seconds, min_batch_seconds)
