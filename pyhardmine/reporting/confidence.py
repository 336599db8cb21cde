"""Presenting a confidence evaluation, in the commands and in the report."""

from pathlib import Path

from pyhardmine.confidence.evaluation import ConfidenceEvaluation
from pyhardmine.reporting.document import FigureSpec, ReliabilityChart, Table
from pyhardmine.reporting.figures import write_figures


def make_metrics_table(evaluation: ConfidenceEvaluation) -> Table:
    """Return a header, and one row of metrics for each confidence model."""
    table = [["Confidence", "ROC-AUC", "PR-AUC of errors", "NCE", "ECE"]]
    for name, metrics in evaluation.models.items():
        values = (metrics.roc_auc, metrics.error_pr_auc, metrics.nce, metrics.ece)
        table.append([name, *(f"{value:.3f}" for value in values)])
    return table


def format_evaluation_set(evaluation: ConfidenceEvaluation) -> str:
    """Describe the words that the metrics were computed on."""
    return (
        f"{evaluation.word_count:,} words of {evaluation.held_out}; "
        f"{evaluation.error_rate:.0%} are wrong."
    )


def make_reliability_figure(evaluation: ConfidenceEvaluation) -> FigureSpec:
    """Return the figure of word accuracy against confidence."""
    return FigureSpec("reliability", "Reliability diagram", ReliabilityChart(evaluation))


def write_reliability_diagram(evaluation: ConfidenceEvaluation, output_directory: Path) -> None:
    """Write `reliability.png` and `reliability.svg`."""
    write_figures([make_reliability_figure(evaluation)], output_directory)
