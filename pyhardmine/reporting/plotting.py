"""Drawing charts. Each has its own title, units and legend, so it can be read without the report.

Nothing here uses pyplot, so the process's matplotlib backend is neither needed nor changed.
"""

from pathlib import Path
from typing import NamedTuple, assert_never

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from pyhardmine.common.files import write_atomically
from pyhardmine.reporting.document import (
    Chart,
    FigureSpec,
    RecoveryBar,
    RecoveryChart,
    ReliabilityChart,
    SelectionChart,
    SpendingChart,
    StrategyChart,
    VocabularyGrowthChart,
)

FIGURE_WIDTH_INCHES = 5.0  # narrow, so that text stays legible on a phone
PNG_DPI = 160
# A reliability bin is drawn if it has this many words, or one in this many of all words.
MIN_BIN_WORDS = 20

BLUE = "#2a6fb0"
ORANGE = "#c85a12"
GRAY = "#59636e"
LIGHT_GRAY = "#d5dae0"

STRATEGY_COLORS = {"default": BLUE, "random": GRAY, "hard": ORANGE, "easy": "green"}
STRATEGY_MARKERS = "osD^v"


class _MarkerStyle(NamedTuple):
    label: str
    marker: str
    color: str


SEED_STYLE = _MarkerStyle("seed", "o", GRAY)
SELF_TRAINED_STYLE = _MarkerStyle("self-trained", "D", BLUE)
SUPERVISED_STYLE = _MarkerStyle("supervised", "s", "black")


def write_figure(spec: FigureSpec, output_directory: Path) -> None:
    """Write `<name>.png` and `<name>.svg`."""
    figure = draw_chart(spec.chart)
    with write_atomically(output_directory / f"{spec.name}.png") as temporary_path:
        figure.savefig(temporary_path, dpi=PNG_DPI)
    figure.set_layout_engine("none")  # reuse the layout that was solved for the PNG
    # A fixed salt for element ids and no date make the file reproducible.
    with (
        write_atomically(output_directory / f"{spec.name}.svg") as temporary_path,
        rc_context({"svg.hashsalt": "fixed"}),
    ):
        figure.savefig(temporary_path, metadata={"Date": None})


def draw_chart(chart: Chart) -> Figure:
    """Draw a chart on a new figure."""
    match chart:
        case RecoveryChart():
            return _draw_recovery(chart)
        case VocabularyGrowthChart():
            return _draw_vocabulary_growth(chart)
        case ReliabilityChart():
            return _draw_reliability(chart)
        case SelectionChart():
            return _draw_selection(chart)
        case StrategyChart():
            return _draw_strategies(chart)
        case SpendingChart():
            return _draw_spending(chart)
        case _:
            assert_never(chart)


def _create_figure(title: str, height_inches: float, panel_count: int = 1) -> Figure:
    figure = Figure(figsize=(FIGURE_WIDTH_INCHES, height_inches), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontsize=11, fontweight="bold")
    figure.subplots(panel_count, sharex=True)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _annotate_point(
    axes: Axes, text: str, point: tuple[float, float], offset_points: tuple[int, int], color: str
) -> None:
    """Write text beside a point, extending away from it."""
    alignment = "center"
    if offset_points[0] > 0:
        alignment = "left"
    elif offset_points[0] < 0:
        alignment = "right"
    axes.annotate(
        text,
        point,
        offset_points,
        textcoords="offset points",
        ha=alignment,
        va="center",
        color=color,
    )


def _draw_bar(axes: Axes, bar: RecoveryBar, row: int) -> None:
    axes.text(
        0.0,
        row - 0.15,
        f"{bar.label}\n{bar.note}" if bar.note else bar.label,
        transform=axes.get_yaxis_transform(),
        va="bottom",
        size=9,
        parse_math=False,  # the label may be a file name with dollar signs
    )
    end = bar.self_trained if bar.supervised is None else bar.supervised
    axes.plot([bar.seed, end], [row, row], color=LIGHT_GRAY, linewidth=9, solid_capstyle="butt")
    axes.plot(
        [bar.seed, bar.self_trained],
        [row, row],
        color=BLUE,
        linewidth=9,
        alpha=0.45,
        solid_capstyle="butt",
    )
    points = [(bar.seed, SEED_STYLE), (bar.self_trained, SELF_TRAINED_STYLE)]
    if bar.supervised is not None:
        points.append((bar.supervised, SUPERVISED_STYLE))
    for value, style in points:
        axes.plot(value, row, style.marker, color=style.color, markersize=6)

    # The outermost markers are labeled outside the bar, and one between them below it. However
    # close the values are, and in whatever order, no label then covers a marker.
    if bar.seed > end:
        points.reverse()  # a self-trained value that equals an end stays in the middle
    points.sort(key=lambda point: point[0])
    label_offsets = [(-8, 0), (0, -12), (8, 0)] if len(points) == 3 else [(-8, 0), (8, 0)]
    for (value, style), offset_points in zip(points, label_offsets, strict=True):
        _annotate_point(axes, f"{value:.1f}", (value, row), offset_points, style.color)


def _draw_recovery(chart: RecoveryChart) -> Figure:
    figure = _create_figure(chart.title, height_inches=1.35 + 0.78 * len(chart.bars))
    axes = figure.axes[0]
    for row, bar in enumerate(chart.bars):
        _draw_bar(axes, bar, row)
    axes.margins(x=0.15)
    axes.set(ylim=(len(chart.bars) - 0.65, -0.65), yticks=[], xlabel=chart.axis_label)
    axes.spines["left"].set_visible(False)

    styles = [SEED_STYLE, SELF_TRAINED_STYLE]
    if any(bar.supervised is not None for bar in chart.bars):
        styles.append(SUPERVISED_STYLE)
    handles = [
        Line2D([], [], marker=style.marker, color=style.color, linestyle="", label=style.label)
        for style in styles
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw_vocabulary_growth(chart: VocabularyGrowthChart) -> Figure:
    figure = _create_figure(
        "Figure 2. Vocabulary grows with transcription", height_inches=4.2, panel_count=2
    )
    size_axes, coverage_axes = figure.axes
    labeled_count = sum(point.is_labeled for point in chart.points)
    curves = [("labeled data", BLUE, chart.points[:labeled_count])]
    if labeled_count < len(chart.points):
        # It starts at the last labeled point, so that the two curves join.
        curves.append(("with the pool's references", ORANGE, chart.points[labeled_count - 1 :]))

    for label, color, points in curves:
        hours = [point.hours for point in points]
        for axes, values, number_format in (
            (size_axes, [point.word_count for point in points], ","),
            (coverage_axes, [point.coverage for point in points], ".1f"),
        ):
            axes.plot(hours, values, color=color, label=label)
            axes.plot(hours[-1], values[-1], "o", color=color)
            text = format(values[-1], number_format)
            _annotate_point(axes, text, (hours[-1], values[-1]), (-4, 8), color)

    size_axes.set(ylabel="Distinct words", xscale="log")
    coverage_axes.set(ylabel="Test words covered, %", xscale="log")
    for axes in figure.axes:
        axes.margins(y=0.15)
    coverage_axes.xaxis.set_major_formatter(FuncFormatter(lambda hours, _: f"{hours:g}"))
    coverage_axes.xaxis.set_minor_formatter(NullFormatter())
    coverage_axes.set_xlabel("Hours transcribed (log scale)")
    coverage_axes.legend(frameon=False, loc="lower right")
    return figure


def _draw_reliability(chart: ReliabilityChart) -> Figure:
    figure = _create_figure("Word accuracy against confidence", height_inches=3.6)
    axes = figure.axes[0]
    axes.plot([0, 100], [0, 100], color=GRAY, linestyle=":", label="perfect calibration")
    min_word_count = min(MIN_BIN_WORDS, chart.evaluation.word_count / MIN_BIN_WORDS)
    for model_name, label, color in (
        ("raw", "recognizer's score", ORANGE),
        ("calibrated", "calibrated", BLUE),
    ):
        metrics = chart.evaluation.models.get(model_name)
        if metrics is None:
            continue
        bins = [entry for entry in metrics.reliability if entry.word_count >= min_word_count]
        axes.plot(
            [100 * entry.confidence for entry in bins],
            [100 * entry.accuracy for entry in bins],
            "o-",
            color=color,
            markersize=4,
            label=f"{label} (ECE {metrics.ece:.3f})",
        )
    axes.set(xlabel="Confidence, %", ylabel="Correct words, %")
    axes.legend(frameon=False, loc="upper left")
    return figure


def _draw_selection(chart: SelectionChart) -> Figure:
    figure = _create_figure("Pseudo-label WER against hours kept", height_inches=3.0)
    axes = figure.axes[0]
    curve = chart.selection.curve
    axes.plot(
        [subset.hours for subset in curve], [subset.estimated_wer for subset in curve], color=BLUE
    )
    kept = chart.selection.kept
    if kept is not None:
        label = f"kept: {kept.hours:.2f} h, at an estimated {kept.estimated_wer:.0f}%"
        axes.plot(kept.hours, kept.estimated_wer, "o", color=ORANGE, label=label)
        axes.legend(frameon=False, loc="lower right")
    axes.set(xlabel="Hours kept, most confident first", ylabel="Estimated WER, %")
    return figure


def _draw_strategies(chart: StrategyChart) -> Figure:
    figure = _create_figure("WER against paid hours, by strategy", height_inches=3.6)
    axes = figure.axes[0]
    for index, (strategy, points) in enumerate(chart.curves.items()):
        axes.plot(
            [hours for hours, _ in points],
            [wer for _, wer in points],
            marker=STRATEGY_MARKERS[index % len(STRATEGY_MARKERS)],
            color=STRATEGY_COLORS.get(strategy, "black"),
            markersize=5,
            label=strategy,
        )
    axes.set(xlabel="Paid hours", ylabel="Test WER, % (lower is better)")
    axes.legend(frameon=False)
    return figure


def _draw_spending(chart: SpendingChart) -> Figure:
    figure = _create_figure("WER against spending, by cycle", height_inches=3.4)
    axes = figure.axes[0]
    spendings, wers, intervals = zip(*chart.points, strict=True)
    lower_bounds, upper_bounds = zip(*intervals, strict=True)
    axes.vlines(spendings, lower_bounds, upper_bounds, color=LIGHT_GRAY, label="95% interval")
    axes.plot(spendings, wers, "o-", color=BLUE, markersize=5, label="final system")
    for point in chart.points:
        _annotate_point(axes, f"{point.wer:.1f}", (point.spending, point.wer), (5, 8), BLUE)
    axes.margins(x=0.12)
    axes.set(xlabel=chart.axis_label, ylabel="Test WER, % (lower is better)")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
