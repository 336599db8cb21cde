"""The sections for a sweep, a comparison of strategies and a comparison of detectors."""

from collections.abc import Sequence

from pyhardmine.experiments.detector_variants import DetectorStudy
from pyhardmine.experiments.sweep_results import SweepCell
from pyhardmine.reporting.document import FigureSpec, RecoveryBar, ReportSection, StrategyChart
from pyhardmine.reporting.metrics.strategies import StrategyMetrics
from pyhardmine.reporting.sections.formatting import (
    MISSING_CELL,
    format_data_sizes,
    format_estimate,
    format_hours,
    format_number,
    format_recovery,
    make_wer_recovery_figure,
)

# Sentence accuracy and word F1 in table 1 of the hard-sample paper, with 100 h of Fisher judged.
PAPER_DETECTOR_RESULTS = {
    "TextCNN": "82.6, -",
    "attention": "82.8, 61",
    "attention, window 5": "81.9, -",
    "attention, window 7": "81.7, -",
    "sparse": "82.5, 53",
    "gated sparse": "82.6, 63",
    "attention, two stages": "83.0, 66",
    "sparse, two stages": "82.7, 66",
    "gated sparse, two stages": "82.9, 69",
}


def make_sweep_section(
    cells: Sequence[SweepCell], *, leading_bars: Sequence[RecoveryBar] = ()
) -> ReportSection:
    """Tabulate a sweep, and draw figure 1 with `leading_bars` above a bar for each cell."""
    table = [["Text", "Labeled", "Pool", "Seed", "Self-trained", "Supervised", "Gain", "Recovery"]]
    bars = list(leading_bars)
    for cell in cells:
        recovery = format_recovery(cell.recovery)
        table.append(
            [
                cell.text_name,
                format_hours(cell.labeled_hours),
                format_hours(cell.pool_hours),
                format_number(cell.seed_wer),
                format_number(cell.self_trained_wer),
                format_number(cell.supervised_wer),
                format_estimate(cell.gain),
                recovery,
            ]
        )
        bar = RecoveryBar(
            label=f"Sweep, with text: {cell.text_name}",
            seed=cell.seed_wer,
            self_trained=cell.self_trained_wer,
            supervised=cell.supervised_wer,
            note=f"{format_data_sizes(cell.labeled_hours, cell.pool_hours)}; recovery {recovery}",
        )
        bars.append(bar)
    note = (
        f"WER in percent, on {format_hours(cells[0].test_hours)} of test, with the large "
        "dictionary and the sweep's own settings. Intervals are 95%, and paired."
    )
    figure = make_wer_recovery_figure(bars)
    return ReportSection("Sweep", table=table, paragraphs=[note], figures=[figure])


def make_strategy_section(strategies: Sequence[StrategyMetrics]) -> ReportSection:
    """Tabulate each strategy at each budget, and draw test WER against paid hours."""
    table = [
        ["Strategy", "Paid h", "Runs", "Dev WER", "Test WER", "Gain", "Over random", "Random's h"]
    ]
    curves: dict[str, list[tuple[float, float]]] = {}
    for metrics in strategies:
        label = metrics.strategy.replace("_", " ")
        table.append(
            [
                label,
                f"{metrics.budget_hours:g}",
                str(metrics.trial_count),
                format_number(metrics.dev_wer),
                format_number(metrics.wer),
                format_estimate(metrics.gain),
                format_estimate(metrics.gain_over_random),
                format_number(metrics.random_hours),
            ]
        )
        if metrics.wer is not None and metrics.gain is not None:
            baseline_wer = metrics.wer + metrics.gain.value
            curve = curves.setdefault(label, [(0.0, baseline_wer)])
            curve.append((metrics.budget_hours, metrics.wer))
    note = (
        "WER in percent, as the mean of the runs. Gains are in points, over the self-trained "
        "system and over random utterances at the same cost, with paired 95% intervals. The last "
        "column is the paid hours that random selection needs for the same WER, interpolated "
        "within its budgets."
    )
    figures = []
    if curves:
        figures.append(FigureSpec("paid_hours", "WER against paid hours", StrategyChart(curves)))
    return ReportSection("Mining strategies", table=table, paragraphs=[note], figures=figures)


def make_detector_section(study: DetectorStudy) -> ReportSection:
    """Tabulate each detector beside its result in table 1 of the hard-sample paper."""
    bag_name = study.unit.removesuffix("s").capitalize()
    metric_names = [
        f"{bag_name} accuracy",
        "Precision",
        "Recall",
        "F1",
        "Accuracy",
        "ROC-AUC",
        "NCE",
    ]
    table = [["Detector", *metric_names, "Paper"]]
    for name, metrics in study.models.items():
        if metrics is None:
            cells = [MISSING_CELL for _ in metric_names]
        else:
            cells = [
                format_estimate(metrics.bag_accuracy),
                format_number(metrics.precision.value),
                format_number(metrics.recall.value),
                format_estimate(metrics.f1),
                format_number(metrics.accuracy.value),
                format_estimate(metrics.roc_auc),
                f"{metrics.nce:.2f}",
            ]
        table.append([name, *cells, PAPER_DETECTOR_RESULTS.get(name, MISSING_CELL)])
    note = (
        f"Trained on {study.judged_count:,} judged {study.unit} ({format_hours(study.hours)}), of "
        f"{study.mean_word_count:.1f} words on average; {study.correct_count:,} are correct. "
        "Measured on test, in percent with 95% intervals. From precision on, the metrics are for "
        "word errors, with a threshold set on dev; NCE is a fraction. The last column is the "
        "paper's sentence accuracy and word F1. Models without features see text alone."
    )
    return ReportSection(f"Detectors, from judged {study.unit}", table=table, paragraphs=[note])
