"""Figures 1 to 4, table 1 and the findings of the self-training paper, for one run."""

from collections.abc import Iterator

from pyhardmine.reporting.document import (
    FigureSpec,
    RecoveryBar,
    ReportSection,
    Table,
    VocabularyGrowthChart,
)
from pyhardmine.reporting.metrics.findings import FINDING_COUNT
from pyhardmine.reporting.metrics.results import RunResults
from pyhardmine.reporting.metrics.systems import SMALL_SUFFIX
from pyhardmine.reporting.sections.experiments import make_sweep_section
from pyhardmine.reporting.sections.formatting import (
    format_data_sizes,
    format_estimate,
    format_number,
    format_recovery,
    make_recovery_figure,
    make_wer_recovery_figure,
)
from pyhardmine.scoring.categories import WORD_CATEGORIES
from pyhardmine.scoring.intervals import ALL_WORDS

CATEGORY_LABELS = {
    "labeled": "Words in the labeled text",
    "unlabeled": "Words only in the pool",
    "oot": "Words in neither",
}


def make_recovery_section(results: RunResults) -> ReportSection:
    """Return figure 1, with the cells of the last sweep if there is one."""
    sizes = format_data_sizes(results.datasets["labeled"].hours, results.datasets["pool"].hours)
    bar = _make_wer_bar(results, f"This run: {sizes}", "self_trained")
    if results.sweep:
        return make_sweep_section(results.sweep, leading_bars=[bar])
    figure = make_wer_recovery_figure([bar])
    return ReportSection("WER recovery", figures=[figure], show_in_terminal=False)


def make_dictionary_section(results: RunResults) -> ReportSection:
    """Return the two dictionaries' sizes, with figures 2 and 3."""
    table = [["Dictionary", "Words", "Out-of-vocabulary test words, %"]]
    for size, dictionary in results.dictionaries.items():
        table.append([size, f"{dictionary.word_count:,}", format_number(dictionary.test_oov_rate)])

    small_size = f"{results.dictionaries['small'].word_count:,}"
    large_size = f"{results.dictionaries['large'].word_count:,}"
    bars = []
    notes = []
    if "expanded_small" in results.systems:
        label = f"Self-trained and tested with {small_size} words"
        bars.append(_make_wer_bar(results, label, "expanded", suffix=SMALL_SUFFIX))
    else:
        notes.append("For a bar tested with the small dictionary, set report.small_dictionary.")
    label = f"Self-trained with {small_size} words, tested with {large_size}"
    bars.append(_make_wer_bar(results, label, "expanded"))
    training = "Self-trained" if results.restarted_from_seed else "Self-trained further"
    label = f"{training} and tested with {large_size} words"
    bars.append(_make_wer_bar(results, label, "self_trained"))

    growth_chart = VocabularyGrowthChart(results.vocabulary_growth)
    figures = [
        FigureSpec("figure2", "Vocabulary and coverage", growth_chart),
        make_recovery_figure("figure3", "Figure 3. The small dictionary against the large", bars),
    ]
    return ReportSection("Dictionaries", table=table, paragraphs=notes, figures=figures)


def make_category_section(results: RunResults) -> ReportSection:
    """Return table 1 and figure 4: accuracy and recovery by word category."""
    notes = [
        "Labeled words occur in the labeled transcripts, unlabeled words only in the pool, and OOT "
        "(out of training) words in neither. Insertions do not count."
    ]
    if results.are_categories_estimated:
        notes.append("The last two columns are estimates: the pool's words come from hypotheses.")
    figure = make_recovery_figure(
        "figure4",
        "Figure 4. Accuracy by word category",
        list(_make_category_bars(results)),
        axis_label="Test word accuracy, % (higher is better)",
    )
    table = _make_category_table(results)
    return ReportSection(
        "Table 1. Word categories", table=table, paragraphs=notes, figures=[figure]
    )


def make_findings_section(results: RunResults) -> ReportSection:
    """Tabulate the paper's findings that the run could test."""
    table = [["Finding", "Measure", "Verdict", "Paper", "Here, with 95% interval"]]
    for finding in results.findings:
        table.append(
            [
                finding.claim,
                finding.measure,
                finding.verdict,
                finding.paper_value,
                format_estimate(finding.estimate),
            ]
        )
    notes = ["A finding is unclear when its interval spans the threshold."]
    if len(results.findings) < FINDING_COUNT:
        notes.append("Testing all three findings takes --preset paper and a pool with references.")
    return ReportSection(
        "The paper's findings",
        table=table if results.findings else [],
        paragraphs=notes,
        text_column_count=3,
        show_in_terminal=False,
    )


def _make_wer_bar(results: RunResults, label: str, name: str, suffix: str = "") -> RecoveryBar:
    """Return a system's bar. `suffix` selects a variant of it, the seed and the supervised one."""
    system = results.systems[name + suffix]
    supervised = results.systems.get(f"supervised{suffix}")
    return RecoveryBar(
        label=label,
        seed=results.systems[f"seed{suffix}"].wer,
        self_trained=system.wer,
        supervised=supervised.wer if supervised else None,
        note=f"recovery {format_recovery(system.recovery.get(ALL_WORDS))}",
    )


def _get_self_trained_labels(results: RunResults) -> dict[str, str]:
    """Return the self-trained systems, each with the end of a label that distinguishes it."""
    if not results.dictionaries:
        return {"self_trained": ""}
    return {
        "expanded": "; small training dictionary",
        "self_trained": "; large training dictionary",
    }


def _make_category_bars(results: RunResults) -> Iterator[RecoveryBar]:
    supervised = results.systems.get("supervised")
    for category in WORD_CATEGORIES:
        label = CATEGORY_LABELS[category]
        if results.are_categories_estimated and category != "labeled":
            label += " (estimated)"
        seed_accuracy = results.systems["seed"].categories[category].accuracy
        for name, label_suffix in _get_self_trained_labels(results).items():
            system = results.systems[name]
            accuracy = system.categories[category].accuracy
            if seed_accuracy is None or accuracy is None:
                continue  # test has no word of this category
            yield RecoveryBar(
                label=label + label_suffix,
                seed=seed_accuracy,
                self_trained=accuracy,
                supervised=supervised.categories[category].accuracy if supervised else None,
                note=f"recovery {format_recovery(system.recovery.get(category))}",
            )


def _make_category_table(results: RunResults) -> Table:
    header_suffix = " (estimate)" if results.are_categories_estimated else ""
    counts = [results.systems["seed"].categories[category] for category in WORD_CATEGORIES]
    table = [
        ["", "Labeled", f"Unlabeled{header_suffix}", f"OOT{header_suffix}"],
        ["test types", *(f"{count.types:,}" for count in counts)],
        ["test tokens", *(f"{count.tokens:,}" for count in counts)],
    ]
    for name, system in results.main_systems.items():
        accuracies = [system.categories[category].accuracy for category in WORD_CATEGORIES]
        cells = ["none" if accuracy is None else f"{accuracy:.1f}" for accuracy in accuracies]
        table.append([f"accuracy %, {name.replace('_', '-')}", *cells])
    if results.recovery is not None:
        for name in _get_self_trained_labels(results):
            recovery = results.systems[name].recovery
            cells = [format_recovery(recovery[category]) for category in WORD_CATEGORIES]
            table.append([f"recovery, {name.replace('_', '-')}", *cells])
    return table
