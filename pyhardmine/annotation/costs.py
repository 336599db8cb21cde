"""The cost of annotation and its budget, both in paid seconds."""

from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterances, sum_durations

DEFAULT_BUDGET_FRACTION = 0.2
MAX_DEFAULT_BUDGET_SECONDS = 3600.0

_SECONDS_PER_HOUR = 3600


def compute_cost(
    task: AnnotationTask, duration: Seconds, mining_settings: MiningSettings
) -> Seconds:
    """Return the paid seconds for annotating one clip of `duration` seconds."""
    if task is AnnotationTask.JUDGE:
        return duration * mining_settings.judging_cost
    return duration + mining_settings.clip_overhead


def compute_budget(pool: Utterances, mining_settings: MiningSettings) -> Seconds:
    """Return the total budget for both tasks, in paid seconds.

    Args:
        pool: Without a configured budget, a fraction of its duration is the default.
        mining_settings: `budget_money` with `price_per_hour` takes precedence over `budget_hours`.
    """
    if mining_settings.budget_money is not None and mining_settings.price_per_hour:
        return mining_settings.budget_money / mining_settings.price_per_hour * _SECONDS_PER_HOUR
    if mining_settings.budget_hours is not None:
        return mining_settings.budget_hours * _SECONDS_PER_HOUR
    return min(DEFAULT_BUDGET_FRACTION * sum_durations(pool.values()), MAX_DEFAULT_BUDGET_SECONDS)
