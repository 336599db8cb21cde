"""The content of a report as plain values, independent of the output format."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pyhardmine.confidence.evaluation import ConfidenceEvaluation
    from pyhardmine.reporting.metrics.vocabulary import VocabularyGrowthPoint
    from pyhardmine.selection.pseudo_labels import SelectionSummary

type Table = list[list[str]]
"""Rows of formatted cells. The first row is the header."""


@dataclass(frozen=True, kw_only=True)
class RecoveryBar:
    """One metric for the seed, the self-trained system and, if it exists, the supervised one."""

    label: str
    seed: float
    self_trained: float
    supervised: float | None
    note: str = ""


@dataclass(frozen=True)
class RecoveryChart:
    """Horizontal bars from the seed to the supervised system, filled up to the self-trained one."""

    title: str
    axis_label: str
    bars: Sequence[RecoveryBar]


@dataclass(frozen=True)
class VocabularyGrowthChart:
    """Vocabulary size and test coverage against transcribed hours."""

    points: Sequence[VocabularyGrowthPoint]


@dataclass(frozen=True)
class ReliabilityChart:
    """Word accuracy against confidence, before and after calibration."""

    evaluation: ConfidenceEvaluation


@dataclass(frozen=True)
class SelectionChart:
    """The estimated WER of the pseudo-labels against the hours kept."""

    selection: SelectionSummary


@dataclass(frozen=True)
class StrategyChart:
    """Test WER against paid hours.

    Attributes:
        curves: Each strategy's points, as (paid hours, WER in percent).
    """

    curves: Mapping[str, Sequence[tuple[float, float]]]


class SpendingPoint(NamedTuple):
    """One cycle's test WER and its 95% interval, in percent, at the spending so far."""

    spending: float
    wer: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class SpendingChart:
    """Test WER against the money, or the paid hours, of a run's cycles."""

    axis_label: str
    points: Sequence[SpendingPoint]


type Chart = (
    RecoveryChart
    | VocabularyGrowthChart
    | ReliabilityChart
    | SelectionChart
    | StrategyChart
    | SpendingChart
)


@dataclass(frozen=True)
class FigureSpec:
    """A figure that has not been drawn yet.

    Attributes:
        name: The stem of its PNG and SVG files.
        description: Its alternative text in HTML.
        chart: What to draw.
    """

    name: str
    description: str
    chart: Chart


@dataclass(frozen=True)
class ReportSection:
    """A heading, followed by a table, paragraphs and figures, each of which is optional.

    Attributes:
        text_column_count: How many leading columns hold text. The rest hold numbers, and are
            aligned right.
        show_in_terminal: If false, the section is only in Markdown and HTML.
    """

    title: str
    _: KW_ONLY
    table: Sequence[Sequence[str]] = ()
    paragraphs: Sequence[str] = ()
    figures: Sequence[FigureSpec] = ()
    text_column_count: int = 1
    show_in_terminal: bool = True
