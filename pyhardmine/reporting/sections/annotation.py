"""The report's section on what was bought, and how good it was."""

from collections.abc import Sequence

from pyhardmine.annotation.transcriber_quality import TranscriberQuality
from pyhardmine.common.messages import format_count
from pyhardmine.reporting.document import ReportSection
from pyhardmine.reporting.metrics.results import RunResults
from pyhardmine.reporting.sections.formatting import format_estimate, format_hours

ERROR_RATE_NOTE = (
    "A transcriber's error rate, with its 95% interval, is measured on control clips from dev: of "
    "words for transcribing, and of verdicts for judging. It includes any errors in dev's own text."
)


def make_annotation_section(results: RunResults) -> ReportSection:
    """State the spending, the answers that were not used, and each transcriber's error rate."""
    spending = results.spending
    paragraphs = [
        f"{spending.judged_count:,} clips were judged and {spending.transcribed_count:,} "
        f"transcribed, for {format_hours(spending.hours)} of a budget of "
        f"{format_hours(spending.budget_hours)}."
    ]
    if spending.evaluation_hours:
        paragraphs.append(
            f"Dev and test, a random sample of the pool, cost a further "
            f"{format_hours(spending.evaluation_hours)}."
        )
    if spending.is_simulated and spending.hours:
        mistakes = "no mistakes"
        if spending.has_simulated_mistakes:
            mistakes = "the mistakes of the settings under simulation"
        paragraphs.append(
            f"The transcriber was simulated from the pool's references, and made {mistakes}."
        )
    if spending.held_count:
        paragraphs.append(
            f"Quality checks held {format_count(spending.held_count, 'further answer')} out of "
            "training. local/review_labels.py lists them."
        )
    if spending.untrained_count:
        paragraphs.append(
            f"{format_count(spending.untrained_count, 'paid transcript')} could not be aligned, "
            "and so did not train the acoustic model. The cycle's final/untrained.txt lists them."
        )
    if any(quality.error_rate for quality in spending.transcribers):
        paragraphs.append(ERROR_RATE_NOTE)
    if results.detector is not None:
        paragraphs.append(str(results.detector))
    return ReportSection(
        "Paid annotation",
        paragraphs=paragraphs,
        table=_make_transcriber_table(spending.transcribers),
        text_column_count=2,
    )


def _make_transcriber_table(qualities: Sequence[TranscriberQuality]) -> list[list[str]]:
    rows = [
        [
            quality.name,
            quality.task,
            f"{quality.answer_count:,}",
            f"{quality.held_count:,}",
            f"{quality.control_count:,}",
            format_estimate(quality.error_rate),
        ]
        for quality in qualities
    ]
    header = ["Transcriber", "Task", "Answers", "Held", "Control clips", "Error rate %"]
    return [header, *rows] if rows else []
