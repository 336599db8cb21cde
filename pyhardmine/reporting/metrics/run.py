"""Measuring everything in a finished work directory."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.annotation.transcriber_quality import measure_transcribers
from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines
from pyhardmine.common.json_files import read_json
from pyhardmine.confidence.evaluation import ConfidenceEvaluation
from pyhardmine.config.settings import NO_MISTAKES, Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import Transcripts, read_transcripts
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.utterances import Utterances
from pyhardmine.decoding.metadata import COMBINATION_FILE
from pyhardmine.detection.workflow import VALIDATION_FILE, DetectorValidation
from pyhardmine.execution.provenance import ProvenanceGraph
from pyhardmine.experiments.sweep_results import read_sweep_cells
from pyhardmine.language.vocabulary import read_keywords
from pyhardmine.pipeline.budget import compute_cycle_budget, get_evaluation_seconds
from pyhardmine.pipeline.human_labels import UNTRAINED_FILE
from pyhardmine.pipeline.mining import choose_annotator
from pyhardmine.pipeline.progress import has_tested_cycle
from pyhardmine.pipeline.rounds import LoopSummary, get_labels_directory, read_loop_summary
from pyhardmine.pipeline.work_directory import DICTIONARY_SIZES, WorkDirectory
from pyhardmine.recognizers.registry import get_backend
from pyhardmine.reporting.metrics.breakdowns import (
    compute_keyword_metrics,
    compute_speaker_metrics,
    compute_unseen_sentence_metrics,
    find_confusion_pairs,
)
from pyhardmine.reporting.metrics.cycles import measure_cycles
from pyhardmine.reporting.metrics.findings import evaluate_findings
from pyhardmine.reporting.metrics.results import (
    AnnotationSpending,
    DatasetStatistics,
    PseudoLabelMetrics,
    RunResults,
)
from pyhardmine.reporting.metrics.strategies import measure_strategies
from pyhardmine.reporting.metrics.systems import (
    SystemScorer,
    find_system_directories,
    is_small_variant,
)
from pyhardmine.reporting.metrics.vocabulary import compute_vocabulary_growth, measure_dictionary
from pyhardmine.scoring.categories import collect_vocabulary
from pyhardmine.scoring.intervals import ALL_WORDS
from pyhardmine.selection.pseudo_labels import SUMMARY_FILE, SelectionSummary
from pyhardmine.selection.teachers import EVALUATION_FILE


def measure_run(work_directory: WorkDirectory, settings: Settings) -> RunResults:
    """Measure a run that has finished stage 9, with any experiments in its work directory.

    Raises:
        UserError: A system is missing or out of date. The message names the stage to run.
    """
    system_directories = find_system_directories(work_directory, settings)
    provenance = ProvenanceGraph()
    provenance.validate_up_to_date(
        list(system_directories.values()), frozen_directories=work_directory.earlier_cycle_outputs
    )
    if not has_tested_cycle(work_directory, provenance):
        raise UserError(
            f"Cycle {work_directory.cycle.number} is unfinished. Continue it with --next-cycle."
        )

    # Recovery and word categories describe self-training, which had only the first pool.
    first_cycle = work_directory.first_cycle
    corpus = first_cycle.corpus
    test = work_directory.test
    labeled_transcripts = {} if corpus.labeled.is_empty else corpus.labeled.transcripts
    transcribed_sets: list[tuple[Utterances, Transcripts]] = [(corpus.labeled, labeled_transcripts)]
    has_pool_references = "supervised" in system_directories
    if has_pool_references:
        pool_transcripts = read_transcripts(first_cycle.pool_references)
        transcribed_sets.append((corpus.pool, pool_transcripts))
    else:
        pool_transcripts = _read_pool_hypotheses(first_cycle)

    scorer = SystemScorer(
        work_directory,
        system_directories,
        labeled_vocabulary=collect_vocabulary(labeled_transcripts),
        pool_vocabulary=collect_vocabulary(pool_transcripts),
    )
    systems = scorer.measure_systems(provenance)
    main_hypotheses = {
        name: hypotheses
        for name, hypotheses in scorer.hypotheses.items()
        if not is_small_variant(name)
    }
    loops = {
        size: read_loop_summary(work_directory.get_loop_directory(size))
        for size in DICTIONARY_SIZES
    }
    restarted_from_seed = (
        settings.self_training.expansion_start == "seed" and len(loops["large"].rounds) > 1
    )

    dictionaries = {}
    findings = []
    vocabulary_growth = []
    if get_backend(settings.backend).uses_lexicon:
        for size in DICTIONARY_SIZES:
            dictionaries[size] = measure_dictionary(
                work_directory.data.get_dict_directory(size),
                work_directory.data.get_lang_directory(size),
                scorer.test_tokens,
            )
        findings = evaluate_findings(scorer.comparison, restarted_from_seed=restarted_from_seed)
        vocabulary_growth = compute_vocabulary_growth(transcribed_sets, scorer.test_tokens)

    keywords = []
    if settings.inputs.keywords:
        keywords = read_keywords(Path(settings.inputs.keywords), test.normalizer)
    strategy_comparison = measure_strategies(work_directory)
    history = measure_cycles(work_directory, settings)
    return RunResults(
        reference_path=os.path.relpath(test.path / "text", work_directory.root),
        test_word_count=len(scorer.test_tokens),
        resampled=f"{scorer.comparison.unit_count} {scorer.comparison.resampling_unit}",
        systems=systems,
        gains=scorer.estimate_gains(),
        recovery=systems["self_trained"].recovery.get(ALL_WORDS),
        are_categories_estimated=not has_pool_references,
        spending=_measure_spending(work_directory, settings),
        detector=_read_detector_validation(work_directory),
        self_training=loops,
        datasets={
            "labeled": _measure_dataset(corpus.labeled),
            "pool": _measure_dataset(work_directory.corpus.pool),
            "dev": _measure_dataset(corpus.dev),
            "test": _measure_dataset(test),
        },
        dictionaries=dictionaries,
        restarted_from_seed=restarted_from_seed,
        expansion_cpu_seconds=provenance.get_cpu_seconds(
            work_directory.get_loop_directory("large"),
            excluding=[work_directory.systems / "seed", work_directory.systems / "expanded"],
        ),
        findings=findings,
        confidence=_read_pseudo_label_metrics(work_directory, loops),
        vocabulary_growth=vocabulary_growth,
        keywords=compute_keyword_metrics(keywords, scorer.references, main_hypotheses),
        speakers=compute_speaker_metrics(test.speakers, scorer.references, main_hypotheses),
        confusion_pairs=find_confusion_pairs(scorer.references, scorer.hypotheses["final"]),
        sweep=read_sweep_cells(work_directory),
        trials=[trial for trial in strategy_comparison.trials if trial.hypothesis_path],
        strategies=strategy_comparison.strategies,
        notes=_read_notes(work_directory, settings.inputs.note),
        teaching=read_loop_summary(work_directory.teaching) if "taught" in systems else None,
        is_final_combined=(system_directories["final"] / "model" / COMBINATION_FILE).exists(),
        unseen_sentences=compute_unseen_sentence_metrics(
            scorer.references,
            {key: remove_tags(words) for key, words in labeled_transcripts.items()},
            main_hypotheses,
        ),
        cycles=[cycle for cycle in history.cycles if cycle.number],
        unpaid=next((cycle for cycle in history.cycles if not cycle.number), None),
        next_hour=history.forecast,
    )


def _read_pool_hypotheses(work_directory: WorkDirectory) -> dict[str, list[str]]:
    """Read the hypotheses that mining used, or else a round's pseudo-labels, or else nothing."""
    label_paths = [
        path
        for size in DICTIONARY_SIZES
        for path in work_directory.get_loop_directory(size).glob("round*_labels/text")
    ]
    for path in (work_directory.hypotheses / "text", *sorted(label_paths)):
        if path.exists():
            return read_transcripts(path)
    return {}


def _measure_dataset(dataset: DataDirectory) -> DatasetStatistics:
    if dataset.is_empty:
        return DatasetStatistics(hours=0.0, utterance_count=0, speaker_count=0)
    return DatasetStatistics(
        hours=dataset.total_seconds / 3600,
        utterance_count=len(dataset),
        speaker_count=len(set(dataset.speakers.values())),
    )


def _measure_spending(work_directory: WorkDirectory, settings: Settings) -> AnnotationSpending:
    annotator = choose_annotator(work_directory, settings)
    state = annotator.ledger.read_state()
    untrained_path = work_directory.final / UNTRAINED_FILE
    return AnnotationSpending(
        is_simulated=annotator.is_simulated,
        budget_hours=compute_cycle_budget(work_directory, annotator, settings).total_seconds / 3600,
        hours=state.paid_seconds / 3600,
        judged_count=len(state.list_labels(AnnotationTask.JUDGE)),
        transcribed_count=len(state.list_labels(AnnotationTask.TRANSCRIBE)),
        held_count=len(state.list_held_answers()),
        untrained_count=len(read_transcripts(untrained_path)) if untrained_path.exists() else 0,
        has_simulated_mistakes=annotator.is_simulated and settings.simulation != NO_MISTAKES,
        transcribers=measure_transcribers(state),
        evaluation_hours=get_evaluation_seconds(annotator) / 3600,
    )


def _read_detector_validation(work_directory: WorkDirectory) -> DetectorValidation | None:
    path = work_directory.detector / VALIDATION_FILE
    return read_json(path, DetectorValidation) if path.exists() else None


def _read_pseudo_label_metrics(
    work_directory: WorkDirectory, loops: Mapping[str, LoopSummary]
) -> PseudoLabelMetrics | None:
    """Read the metrics of the last round of self-training, if there was one."""
    for size in reversed(DICTIONARY_SIZES):
        round_number = loops[size].rounds[-1].number
        if round_number == 0:
            continue
        directory = get_labels_directory(work_directory.get_loop_directory(size), round_number)
        evaluation_json = (directory / EVALUATION_FILE).read_bytes()
        return PseudoLabelMetrics(
            evaluation=msgspec.json.decode(evaluation_json, type=ConfidenceEvaluation | None),
            selection=read_json(directory / SUMMARY_FILE, SelectionSummary),
        )
    return None


def _read_notes(work_directory: WorkDirectory, user_note: str) -> list[str]:
    """Return the setting `inputs.note`, and then the warnings from data preparation."""
    notes = [line.strip() for _, line in read_lines(work_directory.notes)]
    if user_note.strip():
        notes.insert(0, user_note.strip())
    return notes
