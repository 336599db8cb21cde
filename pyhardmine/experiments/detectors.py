"""Comparing error detectors, as in table 1 of the hard-sample paper."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.confidence.inputs import ConfidenceInputs, HypothesisPaths, get_word_scores
from pyhardmine.config.loading import SettingsLayer
from pyhardmine.config.settings import Settings
from pyhardmine.data.hypotheses import Float64Array, write_hypotheses
from pyhardmine.detection import DETECTOR_FILE
from pyhardmine.detection.evaluation import (
    DetectorMetrics,
    ReferenceLabels,
    compute_detector_metrics,
    find_best_threshold,
)
from pyhardmine.experiments.detector_variants import DETECTOR_VARIANTS, DetectorStudy
from pyhardmine.language.lm import find_language_model
from pyhardmine.pipeline.configuration import load_saved_settings
from pyhardmine.pipeline.hypothesis_collection import (
    align_pool_references,
    collect_hypotheses,
    get_hypothesis_paths,
)
from pyhardmine.pipeline.mining import choose_annotator, fit_detector, request_sample_judgments
from pyhardmine.pipeline.pretrained_teacher import load_pretrained_teacher
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.teaching import list_mining_teachers, uses_pretrained_teacher
from pyhardmine.pipeline.tuning import tune_weights
from pyhardmine.pipeline.work_directory import WorkDirectory

if TYPE_CHECKING:
    from pyhardmine.detection import detector as detector_module
else:
    detector_module = import_lazily("pyhardmine.detection.detector")

logger = logging.getLogger(__name__)

JUDGED_UNITS = ("sentences", "phrases")


def compare_detectors(
    state: TrainingState,
    work_directory: WorkDirectory,
    *,
    judged_hours: float,
    layers: Sequence[SettingsLayer] = (),
) -> list[DetectorStudy]:
    """Train every detector variant on simulated judgments, and evaluate it on test.

    Args:
        state: The self-trained state, whose teachers' errors are detected.
        work_directory: A run whose pool has references.
        judged_hours: How much of the pool's audio is judged.
        layers: Settings to apply on top of the run's.

    Returns:
        One study for each of `JUDGED_UNITS`.
    """
    settings = load_saved_settings(work_directory, layers)
    if settings.inputs.teacher:
        raise UserError("An imported teacher has no output for test. Use a run without --teacher.")
    teachers = list_mining_teachers(work_directory, settings)
    collect_hypotheses(state, work_directory, settings=settings, teachers=teachers)
    align_pool_references(state, work_directory)
    dev = work_directory.corpus.dev
    test = work_directory.test
    test_inputs = _decode_test(state, work_directory, settings)
    dev_inputs = get_hypothesis_paths(work_directory.dev_hypotheses).load()

    studies = []
    for unit in JUDGED_UNITS:
        mining_layer = {
            "strategy": "default",
            "judge": unit,
            "judging_share": 1,
            "budget_hours": judged_hours * settings.mining.judging_cost,
            "budget_money": None,
            "control_share": 0,
        }
        by_phrase = unit == "phrases"
        study = _run_study(
            replace(work_directory, trial_directory=work_directory.detectors / unit),
            judging_settings=load_saved_settings(
                work_directory, [*layers, {"mining": mining_layer}]
            ),
            layers=layers,
            dev=ReferenceLabels(dev.transcripts, dev_inputs, dev.speakers, by_phrase=by_phrase),
            test=ReferenceLabels(test.transcripts, test_inputs, test.speakers, by_phrase=by_phrase),
        )
        studies.append(study)
    return studies


def _decode_test(
    state: TrainingState, work_directory: WorkDirectory, settings: Settings
) -> ConfidenceInputs:
    """Decode test as the pool and dev were: with the pool's search and the labeling weights.

    The output stays out of the models' decode directories, which hold test's final decoding.
    """
    directories = []
    for number, teacher in enumerate(state.teachers, 1):
        directory = work_directory.detectors / f"decode_test{number}"
        teacher.decode(
            work_directory.test,
            directory,
            search_settings=settings.decoding.pool,
            weights=tune_weights(teacher, work_directory.corpus.dev, settings).labeling_weights,
        )
        directories.append(directory)
    if uses_pretrained_teacher(work_directory, settings):
        pretrained_teacher = load_pretrained_teacher(work_directory, settings)
        directories.append(work_directory.detectors / "decode_test_teacher")
        write_hypotheses(directories[-1], pretrained_teacher.transcribe(work_directory.test))
    language_model = find_language_model(state.teachers[0].lang_directory)
    return HypothesisPaths(directories[0], language_model, directories[1:]).load()


def _run_study(
    work_directory: WorkDirectory,
    *,
    judging_settings: Settings,
    layers: Sequence[SettingsLayer],
    dev: ReferenceLabels,
    test: ReferenceLabels,
) -> DetectorStudy:
    annotator = choose_annotator(work_directory, judging_settings)
    request_sample_judgments(work_directory, annotator, settings=judging_settings)
    models: dict[str, DetectorMetrics | None] = {
        "always wrong": _evaluate_constant(test, error_probability=1.0),
        "always right": _evaluate_constant(test, error_probability=0.0),
        "word scores alone": _evaluate_word_scores(dev, test),
    }
    for number, (name, variant) in enumerate(DETECTOR_VARIANTS.items(), 1):
        logger.info("\nDetector: %s", name)
        settings = load_saved_settings(work_directory, [*layers, {"detector": asdict(variant)}])
        directory = work_directory.detector / str(number)
        fit_detector(work_directory, annotator, directory, settings=settings)
        is_trained = (directory / DETECTOR_FILE).exists()
        models[name] = _evaluate_detector(directory, dev, test) if is_trained else None

    labels = annotator.ledger.read_labels()
    return DetectorStudy(
        unit=judging_settings.mining.judge,
        hours=sum(label.clip.duration for label in labels) / 3600,
        judged_count=len(labels),
        correct_count=sum(label.text is not None for label in labels),
        mean_word_count=sum(len(label.clip.hypothesis) for label in labels) / max(1, len(labels)),
        models=models,
    )


def _evaluate_constant(test: ReferenceLabels, *, error_probability: float) -> DetectorMetrics:
    bag_scores = np.full(len(test.bags), error_probability)
    word_scores = np.full(len(test.word_errors), error_probability)
    return compute_detector_metrics(
        test, bag_scores, word_scores, bag_threshold=0.5, word_threshold=0.5
    )


def _compute_error_probabilities(labels: ReferenceLabels) -> tuple[Float64Array, Float64Array]:
    """Return those of the bags and of their words, taking word scores as independent."""
    hypotheses = labels.inputs.hypotheses
    word_scores = get_word_scores(hypotheses)
    scores_by_bag = []
    for bag in labels.bags:
        offset = hypotheses.word_offsets[hypotheses.utterance_indices[bag.utterance_id]]
        scores_by_bag.append(word_scores[offset + bag.start : offset + bag.end])
    bag_scores = np.array([scores.prod() for scores in scores_by_bag])
    return 1 - bag_scores, 1 - np.concatenate(scores_by_bag)


def _evaluate_word_scores(dev: ReferenceLabels, test: ReferenceLabels) -> DetectorMetrics:
    """Evaluate the recognizer's own scores as a detector, with both thresholds set on dev."""
    dev_bag_scores, dev_word_scores = _compute_error_probabilities(dev)
    test_bag_scores, test_word_scores = _compute_error_probabilities(test)
    return compute_detector_metrics(
        test,
        test_bag_scores,
        test_word_scores,
        bag_threshold=find_best_threshold(dev.bag_errors, dev_bag_scores, "accuracy"),
        word_threshold=find_best_threshold(dev.word_errors, dev_word_scores, "f1"),
    )


def _evaluate_detector(
    directory: Path, dev: ReferenceLabels, test: ReferenceLabels
) -> DetectorMetrics:
    """Evaluate a trained detector, with its word threshold set on dev."""
    detector = detector_module.load_detector(directory)
    dev_output = detector.predict(dev.inputs, dev.bags)
    test_output = detector.predict(test.inputs, test.bags)
    return compute_detector_metrics(
        test,
        test_output.bag_log_odds,
        test_output.word_probabilities,
        bag_threshold=0,
        word_threshold=find_best_threshold(dev.word_errors, dev_output.word_probabilities, "f1"),
    )
