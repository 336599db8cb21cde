"""The report on a run: the order of its sections, and those on training and data."""

from pyhardmine.common.messages import format_duration
from pyhardmine.pipeline.rounds import LoopSummary, RoundSummary
from pyhardmine.reporting.confidence import (
    format_evaluation_set,
    make_metrics_table,
    make_reliability_figure,
)
from pyhardmine.reporting.document import FigureSpec, ReportSection, SelectionChart
from pyhardmine.reporting.metrics.results import PseudoLabelMetrics, RunResults
from pyhardmine.reporting.metrics.systems import SMALL_SUFFIX
from pyhardmine.reporting.sections import paper
from pyhardmine.reporting.sections.annotation import make_annotation_section
from pyhardmine.reporting.sections.breakdowns import (
    make_breakdown_sections,
    make_gain_section,
    make_unseen_sentence_sections,
)
from pyhardmine.reporting.sections.cycles import make_cycle_sections
from pyhardmine.reporting.sections.experiments import make_strategy_section
from pyhardmine.reporting.sections.formatting import (
    MISSING_CELL,
    TRAINING_VARIATION_NOTE,
    format_hours,
    format_interval,
    format_number,
    format_system_name,
)
from pyhardmine.reporting.sections.summary import make_advice_section, make_summary_section

TRAINING_DATA_LABELS = {
    "pretrained": "its own data: the model as it comes",
    "seed": "the labeled data",
    "expanded": "+ the pool, labeled with the small dictionary",
    "self_trained": "+ the pool, labeled with the large one",
    "self_trained_lm": "the same, with the pool's hypotheses in the language model",
    "taught": "+ the pool, labeled with the pretrained model too",
    "retrained": "+ the paid transcripts",
    "student": "+ the paid transcripts",
    "final": "+ the paid transcripts",
    "supervised": "the labeled data and the pool's references",
}
PRETRAINED_TRAINING_DATA_LABELS = TRAINING_DATA_LABELS | {
    "seed": "its own data, and any labeled data",
    "self_trained": "+ the pool",
}


def make_run_sections(results: RunResults) -> list[ReportSection]:
    """Return every section of a run's report, in order."""
    sections = [
        make_summary_section(results),
        make_advice_section(results),
        *make_cycle_sections(results),
        paper.make_recovery_section(results),
        _make_wer_section(results),
        *make_unseen_sentence_sections(results.unseen_sentences),
        make_gain_section(results.gains),
    ]
    if results.dictionaries:
        sections.append(paper.make_dictionary_section(results))
    sections.append(paper.make_category_section(results))
    if results.dictionaries:
        sections.append(paper.make_findings_section(results))
    sections.append(_make_rounds_section(results))
    if results.confidence is not None:
        sections.append(_make_confidence_section(results.confidence))
    sections.append(make_annotation_section(results))
    if results.strategies:
        sections.append(make_strategy_section(results.strategies))
    sections += make_breakdown_sections(
        keywords=results.keywords,
        speakers=results.speakers,
        confusion_pairs=results.confusion_pairs,
        system_names=list(results.main_systems),
        main_system="final",
    )
    sections.append(_make_data_section(results))
    return sections


def _describe_training_data(results: RunResults, name: str) -> str:
    same_as = results.systems[name].same_as
    if same_as:
        return f"the same model as {format_system_name(same_as)}"
    if name == "final" and results.is_final_combined:
        return "the student and the pretrained model, combined"
    if name == results.student_name != results.retrained_name:
        return "+ more self-training"
    labels = TRAINING_DATA_LABELS if results.dictionaries else PRETRAINED_TRAINING_DATA_LABELS
    return labels[name.removesuffix(SMALL_SUFFIX)]


def _make_wer_section(results: RunResults) -> ReportSection:
    method = (
        f"Intervals come from resampling {results.resampled}. {TRAINING_VARIATION_NOTE} "
        "CPU time includes the work that a system builds on."
    )
    if results.dictionaries:
        method = (
            "Tests use the large dictionary unless marked. Paid transcripts join the language "
            f"model too. Dev is decoded with the pool's beams. {method}"
        )
    notes = [method]
    table = [
        ["System", "Trained on", "Test WER %", "95% interval", "Test CER %", "Dev WER %", "CPU min"]
    ]
    for name, system in results.systems.items():
        label = format_system_name(name)
        table.append(
            [
                label,
                _describe_training_data(results, name),
                format_number(system.wer),
                format_interval(system.interval),
                format_number(system.cer),
                format_number(system.dev_wer),
                format_number(system.cpu_seconds / 60),
            ]
        )
        if system.undecoded_count:
            notes.append(
                f"{label}: {system.undecoded_count} utterances failed to decode, "
                "and count as empty."
            )
    return ReportSection("Word error rate", table=table, paragraphs=notes, text_column_count=2)


def _make_round_row(summary: RoundSummary, loop: LoopSummary) -> list[str]:
    label = "start"
    pseudo_labeled_time = MISSING_CELL
    if summary.number > 0:
        label = str(summary.number)
        pseudo_labeled_time = format_duration(summary.pseudo_labeled_seconds)
    if summary.number == loop.best_round:
        label += " (kept)"
    if summary.has_self_trained_lm:
        label += ", self-trained LM"
    return [label, summary.backend, pseudo_labeled_time, format_number(summary.dev_wer)]


def _make_rounds_section(results: RunResults) -> ReportSection:
    header = ["Round", "Backend", "Pseudo-labeled", "Dev WER %"]
    if results.dictionaries:
        table = [["Dictionary", *header]]
        for size, loop in results.self_training.items():
            table += [[size, *_make_round_row(summary, loop)] for summary in loop.rounds]
    else:
        loop = results.self_training["small"]  # without a lexicon, only the first loop has rounds
        table = [header, *(_make_round_row(summary, loop) for summary in loop.rounds)]
    if results.teaching is not None:
        for summary in results.teaching.rounds[1:]:
            label, *cells = _make_round_row(summary, results.teaching)
            table.append([*(["large"] if results.dictionaries else []), f"teacher {label}", *cells])
    return ReportSection("Self-training rounds", table=table, text_column_count=len(table[0]) - 2)


def _make_confidence_section(metrics: PseudoLabelMetrics) -> ReportSection:
    selection_figure = FigureSpec("hours_kept", "Hours kept", SelectionChart(metrics.selection))
    evaluation = metrics.evaluation
    if evaluation is None:
        note = "Dev is too small to measure it."
        return ReportSection("Confidence", paragraphs=[note], figures=[selection_figure])
    note = (
        f"The last model that labeled the pool, measured on {format_evaluation_set(evaluation)} "
        "Selection uses the calibrated confidence; logistic is a Kaldi-style baseline, and raw "
        "the recognizer's own score. Higher is better, except for ECE."
    )
    return ReportSection(
        "Confidence",
        table=make_metrics_table(evaluation),
        paragraphs=[note],
        figures=[make_reliability_figure(evaluation), selection_figure],
        show_in_terminal=False,
    )


def _make_data_section(results: RunResults) -> ReportSection:
    table = [["Set", "Audio", "Utterances", "Speakers"]]
    for name, dataset in results.datasets.items():
        counts = [f"{dataset.utterance_count:,}", f"{dataset.speaker_count:,}"]
        table.append([name, format_hours(dataset.hours), *counts])
    return ReportSection("Data", table=table, paragraphs=results.notes)
