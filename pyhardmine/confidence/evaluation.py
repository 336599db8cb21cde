"""Evaluation of word confidence on data that it was not fitted on."""

import dataclasses
from collections.abc import Mapping

import msgspec
import numpy as np

from pyhardmine.confidence.calibrator import Calibrator
from pyhardmine.confidence.classifier import BoolArray, fit_classifier
from pyhardmine.confidence.features import compute_baseline_features, compute_word_features
from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.confidence.labels import find_nonempty_utterances, label_correct_words
from pyhardmine.confidence.metrics import ConfidenceMetrics, compute_confidence_metrics
from pyhardmine.data.hypotheses import Float64Array, HypothesisSet, IndexArray
from pyhardmine.data.tables import Transcripts

FOLD_COUNT = 4


class ConfidenceEvaluation(msgspec.Struct, frozen=True):
    """The metrics of several confidence models on the same words.

    Attributes:
        word_count: The number of hypothesis words evaluated.
        error_rate: The fraction of them that are incorrect.
        held_out: A description of the evaluation data.
        models: Metrics by model: `calibrated`; `logistic`, the Kaldi-style baseline; and `raw`,
            the recognizer's scores, if every word has one.
    """

    word_count: int = msgspec.field(name="words")
    error_rate: float
    held_out: str
    models: dict[str, ConfidenceMetrics]


def cross_validate_calibrator(
    references: Transcripts, inputs: ConfidenceInputs, speakers: Mapping[str, str]
) -> ConfidenceEvaluation | None:
    """Cross-validate calibration by speaker, or by utterance if speakers cannot form folds.

    Args:
        references: The dev transcripts.
        inputs: The dev hypotheses.
        speakers: Speaker by utterance id. An unlisted utterance is its own speaker.

    Returns:
        None if there are fewer than two non-empty hypotheses or only one class of word.
    """
    utterance_ids = find_nonempty_utterances(references, inputs.hypotheses)
    if len(utterance_ids) < 2:
        return None
    hypotheses = inputs.hypotheses.select_utterances(utterance_ids)
    word_folds, held_out = _assign_folds(hypotheses, speakers)
    is_correct = label_correct_words(references, hypotheses, utterance_ids)
    word_features = compute_word_features(inputs, utterance_ids, inputs.sources)
    baseline_features = compute_baseline_features(inputs, utterance_ids)
    confidences = {
        "calibrated": _predict_out_of_fold(word_features, is_correct, word_folds, linear=False),
        "logistic": _predict_out_of_fold(baseline_features, is_correct, word_folds, linear=True),
    }
    return _evaluate_models(confidences, hypotheses.scores, is_correct, held_out)


def predict_held_out_confidences(
    references: Transcripts, inputs: ConfidenceInputs, speakers: Mapping[str, str]
) -> HypothesisSet:
    """Score each word with a calibrator fitted without its fold, as in cross-validation."""
    utterance_ids = find_nonempty_utterances(references, inputs.hypotheses)
    hypotheses = inputs.hypotheses.select_utterances(utterance_ids)
    word_indices, _ = inputs.hypotheses.get_word_indices(utterance_ids)
    confidences = np.zeros(len(inputs.hypotheses.texts))
    confidences[word_indices] = _predict_out_of_fold(
        compute_word_features(inputs, utterance_ids, inputs.sources),
        label_correct_words(references, hypotheses, utterance_ids),
        _assign_folds(hypotheses, speakers)[0],
        linear=False,
    )
    return dataclasses.replace(inputs.hypotheses, scores=confidences)


def _assign_folds(hypotheses: HypothesisSet, speakers: Mapping[str, str]) -> tuple[IndexArray, str]:
    """Return each word's fold, and a description of what the folds hold out."""
    utterance_ids = list(hypotheses)
    group_ids = [speakers.get(utterance_id, utterance_id) for utterance_id in utterance_ids]
    held_out = "dev, each speaker held out"
    if len(set(group_ids)) < 2 or group_ids == utterance_ids:
        group_ids = utterance_ids
        held_out = "dev, held out by utterance for lack of other speakers"
    _, group_indices = np.unique(group_ids, return_inverse=True)
    return np.repeat(group_indices % FOLD_COUNT, hypotheses.word_counts), held_out


def evaluate_calibrator(
    calibrator: Calibrator, references: Transcripts, inputs: ConfidenceInputs
) -> ConfidenceEvaluation | None:
    """Evaluate a fitted calibrator. Return None unless there are correct and incorrect words."""
    utterance_ids = find_nonempty_utterances(references, inputs.hypotheses)
    if not utterance_ids:
        return None
    calibrated = calibrator.calibrate(inputs).select_utterances(utterance_ids)
    baseline_features = compute_baseline_features(inputs, utterance_ids)
    confidences = {
        "calibrated": calibrated.scores,
        "logistic": calibrator.baseline.predict_probabilities(baseline_features),
    }
    hypotheses = inputs.hypotheses.select_utterances(utterance_ids)
    is_correct = label_correct_words(references, hypotheses, utterance_ids)
    return _evaluate_models(confidences, hypotheses.scores, is_correct, "the given set")


def _predict_out_of_fold(
    features: Float64Array, labels: BoolArray, folds: IndexArray, *, linear: bool
) -> Float64Array:
    probabilities = np.zeros(len(labels))
    for fold in np.unique(folds):
        is_held_out = folds == fold
        model = fit_classifier(features[~is_held_out], labels[~is_held_out], linear=linear)
        probabilities[is_held_out] = model.predict_probabilities(features[is_held_out])
    return probabilities


def _evaluate_models(
    confidences_by_model: Mapping[str, Float64Array],
    raw_scores: Float64Array,
    is_correct: BoolArray,
    held_out: str,
) -> ConfidenceEvaluation | None:
    if is_correct.all() or not is_correct.any():
        return None
    models = {
        name: compute_confidence_metrics(confidences, is_correct)
        for name, confidences in confidences_by_model.items()
    }
    if not np.isnan(raw_scores).any():
        models["raw"] = compute_confidence_metrics(raw_scores.clip(0, 1), is_correct)
    return ConfidenceEvaluation(
        word_count=len(is_correct),
        error_rate=1 - float(is_correct.mean()),
        held_out=held_out,
        models=models,
    )
