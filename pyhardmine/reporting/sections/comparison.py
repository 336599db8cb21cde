"""The report on any systems' hypotheses."""

from pyhardmine.reporting.document import FigureSpec, RecoveryBar, ReportSection
from pyhardmine.reporting.metrics.comparison import ComparisonResults
from pyhardmine.reporting.sections.breakdowns import make_breakdown_sections, make_gain_section
from pyhardmine.reporting.sections.formatting import (
    TRAINING_VARIATION_NOTE,
    format_number,
    format_recovery,
    make_wer_recovery_figure,
)
from pyhardmine.scoring.intervals import Estimate


def make_comparison_sections(
    results: ComparisonResults, *, test_name: str, resampled: str
) -> list[ReportSection]:
    """Return every section of the report.

    Args:
        results: The metrics.
        test_name: Labels the recovery figure.
        resampled: The number and kind of bootstrap units, such as `20 speakers`.
    """
    table = [["System", "WER %, with 95% interval", "CER %"]]
    for name, system in results.systems.items():
        table.append([name, str(Estimate(system.wer, system.interval)), format_number(system.cer)])
    notes = [f"Intervals come from resampling {resampled}. {TRAINING_VARIATION_NOTE}"]
    if results.recovery is not None:
        notes.append(f"WER recovery: {results.recovery}.")
    figures = _make_figures(results, test_name)

    sections = [ReportSection("Word error rate", table=table, paragraphs=notes, figures=figures)]
    if results.gains:
        sections.append(make_gain_section(results.gains))
    system_names = list(results.systems)
    sections += make_breakdown_sections(
        keywords=results.keywords,
        speakers=results.speakers,
        confusion_pairs=results.confusion_pairs,
        system_names=system_names,
        main_system=system_names[-1],
    )
    return sections


def _make_figures(results: ComparisonResults, test_name: str) -> list[FigureSpec]:
    systems = results.systems
    if "seed" not in systems or "self_trained" not in systems:
        return []
    bar = RecoveryBar(
        label=test_name,
        seed=systems["seed"].wer,
        self_trained=systems["self_trained"].wer,
        supervised=systems["supervised"].wer if "supervised" in systems else None,
        note=f"recovery {format_recovery(results.recovery)}",
    )
    return [make_wer_recovery_figure([bar])]
