"""Formatting that several sections share."""

from collections.abc import Sequence
from typing import Literal

from pyhardmine.common.messages import format_duration
from pyhardmine.reporting.document import FigureSpec, RecoveryBar, RecoveryChart
from pyhardmine.scoring.intervals import Estimate, Interval, Recovery

MISSING_CELL = "-"
WER_AXIS_LABEL = "Test WER, % (lower is better)"

TRAINING_VARIATION_NOTE = (
    "They leave out training variation: another training seed or machine gives another model."
)


def format_system_name(name: str) -> str:
    """Turn a name such as `self_trained_lm` or `seed_small` into words."""
    return name.replace("_small", ", small dictionary").replace("_lm", " LM").replace("_", "-")


def format_hours(hours: float) -> str:
    """Format a duration in hours, or in minutes if it is short."""
    return format_duration(hours * 3600)


def format_data_sizes(labeled_hours: float, pool_hours: float) -> str:
    """Describe the amounts of training data."""
    return f"{format_hours(labeled_hours)} labeled, {format_hours(pool_hours)} of pool"


def format_number(value: float | None) -> str:
    """Format a table cell with one decimal."""
    return MISSING_CELL if value is None else f"{value:.1f}"


def format_estimate(estimate: Estimate | None) -> str:
    """Format a table cell with a value and its interval."""
    return MISSING_CELL if estimate is None else str(estimate)


def format_interval(interval: Interval) -> str:
    """Format an interval as `1.2 to 3.4`."""
    return f"{interval[0]:.1f} to {interval[1]:.1f}"


def format_recovery(recovery: Recovery | None) -> str:
    """Format a recovery briefly. None means that there is no supervised system."""
    if recovery is None:
        return "not available"
    if recovery.recovery is None:
        return "undefined"
    return str(recovery)


def classify_gain(gain: Estimate) -> Literal["better", "worse", "unclear"]:
    """Return the direction of a WER reduction, or `unclear` if its interval includes zero."""
    lower, upper = gain.interval
    if lower > 0:
        return "better"
    if upper < 0:
        return "worse"
    return "unclear"


def make_recovery_figure(
    name: str, title: str, bars: Sequence[RecoveryBar], axis_label: str = WER_AXIS_LABEL
) -> FigureSpec:
    """Return a figure of recovery bars, whose files have the stem `name`."""
    return FigureSpec(name, title, RecoveryChart(title, axis_label, bars))


def make_wer_recovery_figure(bars: Sequence[RecoveryBar]) -> FigureSpec:
    """Return figure 1 of the self-training paper."""
    return make_recovery_figure("figure1", "Figure 1. WER recovery by self-training", bars)
