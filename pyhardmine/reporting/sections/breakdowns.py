"""Sections that need only references and hypotheses: gains, keywords, speakers and errors."""

from collections.abc import Sequence

from pyhardmine.reporting.document import ReportSection, Table
from pyhardmine.reporting.metrics.breakdowns import (
    ConfusionPair,
    KeywordMetrics,
    SpeakerMetrics,
    UnseenSentenceMetrics,
    WerGain,
)
from pyhardmine.reporting.sections.formatting import (
    MISSING_CELL,
    classify_gain,
    format_interval,
    format_number,
    format_system_name,
)

MAX_TABLE_ROWS = 40
NO_WORD_CELL = "(nothing)"


def make_gain_section(gains: Sequence[WerGain]) -> ReportSection:
    """Tabulate the WER reductions between systems."""
    table = [["From", "To", "Verdict", "Points gained", "95% interval"]]
    for gain in gains:
        table.append(
            [
                format_system_name(gain.before),
                format_system_name(gain.after),
                classify_gain(gain.points),
                format_number(gain.points.value),
                format_interval(gain.points.interval),
            ]
        )
    return ReportSection(
        "WER gain from each step",
        table=table,
        paragraphs=["Each interval is paired: both systems are scored on the same resamples."],
        text_column_count=3,
    )


def make_unseen_sentence_sections(metrics: UnseenSentenceMetrics | None) -> list[ReportSection]:
    """Tabulate WER without the test sentences that were trained on, if there are any."""
    if metrics is None:
        return []
    table = [["System", "WER %"]]
    table += [[format_system_name(name), format_number(wer)] for name, wer in metrics.wers.items()]
    note = (
        f"{metrics.repeated_count:,} test sentences are also labeled transcripts, which flatters "
        f"every system trained on them. These WERs are for the other {metrics.unseen_count:,}."
    )
    return [ReportSection("WER on unseen sentences", table=table, paragraphs=[note])]


def make_breakdown_sections(
    *,
    keywords: Sequence[KeywordMetrics],
    speakers: Sequence[SpeakerMetrics],
    confusion_pairs: Sequence[ConfusionPair],
    system_names: Sequence[str],
    main_system: str,
) -> list[ReportSection]:
    """Tabulate keywords and speakers, if there are any, and the most frequent errors.

    Args:
        keywords: Each keyword's counts.
        speakers: Each speaker's WERs.
        confusion_pairs: The errors of `main_system`.
        system_names: The systems that get a column.
        main_system: Its false alarms are shown, and its WERs order the speakers.
    """
    sections = []
    if keywords:
        sections.append(_make_keyword_section(keywords, system_names, main_system))
    if speakers:
        sections.append(_make_speaker_section(speakers, system_names, main_system))
    sections.append(_make_error_section(confusion_pairs, main_system))
    return sections


def _make_keyword_section(
    keywords: Sequence[KeywordMetrics], system_names: Sequence[str], main_system: str
) -> ReportSection:
    def make_row(label: str, group: Sequence[KeywordMetrics]) -> list[str]:
        reference_count = sum(keyword.reference_count for keyword in group)
        row = [label, str(reference_count)]
        for name in system_names:
            hit_count = sum(keyword.hits[name] for keyword in group)
            row.append(
                f"{100 * hit_count / reference_count:.0f}" if reference_count else MISSING_CELL
            )
        row.append(str(sum(keyword.false_alarms[main_system] for keyword in group)))
        return row

    table = [["Keyword", "Occurrences", *map(format_system_name, system_names), "False alarms"]]
    table.append(make_row("(all keywords)", keywords))
    for keyword in sorted(keywords, key=lambda keyword: -keyword.reference_count):
        table.append(make_row(keyword.text, [keyword]))
    note = (
        "Recall: the percentage of the occurrences in the references that each system recognized. "
        f"False alarms are those of {main_system}."
    )
    return _make_truncated_section("Keywords", table, note)


def _make_speaker_section(
    speakers: Sequence[SpeakerMetrics], system_names: Sequence[str], main_system: str
) -> ReportSection:
    table = [["Speaker", "Words", *map(format_system_name, system_names)]]
    for speaker in sorted(speakers, key=lambda speaker: -speaker.wers[main_system]):
        wer_cells = [format_number(speaker.wers[name]) for name in system_names]
        table.append([speaker.name, f"{speaker.word_count:,}", *wer_cells])
    return _make_truncated_section("WER by speaker", table, "In percent, worst first.")


def _make_error_section(pairs: Sequence[ConfusionPair], main_system: str) -> ReportSection:
    table = [["Reference", "Decoded", "Count"]]
    for pair in pairs:
        table.append(
            [pair.reference or NO_WORD_CELL, pair.hypothesis or NO_WORD_CELL, str(pair.count)]
        )
    note = f"Those of the system {main_system}."
    return _make_truncated_section("Most frequent errors", table, note, text_column_count=2)


def _make_truncated_section(
    title: str, table: Table, note: str, text_column_count: int = 1
) -> ReportSection:
    header, *rows = table
    if len(rows) > MAX_TABLE_ROWS:
        note += f" The JSON has {len(rows) - MAX_TABLE_ROWS:,} more."
    return ReportSection(
        title,
        table=[header, *rows[:MAX_TABLE_ROWS]],
        paragraphs=[note],
        text_column_count=text_column_count,
        show_in_terminal=False,
    )
