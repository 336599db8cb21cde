"""Calibrated confidence, fitted on dev: P(word is correct) and P(utterance WER < target)."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.confidence.classifier import Classifier, compute_logit, fit_classifier
from pyhardmine.confidence.features import compute_baseline_features, compute_word_features
from pyhardmine.confidence.inputs import (
    ConfidenceInputs,
    FeatureSources,
    HypothesesLike,
    LanguageModelLike,
)
from pyhardmine.confidence.labels import find_nonempty_utterances, label_correct_words
from pyhardmine.data.hypotheses import Float64Array, HypothesisSet, get_word_texts
from pyhardmine.data.shards import split_into_shards
from pyhardmine.scoring.transcripts import TranscriptsLike, load_transcripts
from pyhardmine.scoring.wer import ErrorCounts, count_errors, sum_error_counts

CALIBRATOR_FILE = "calibrator.json"
STORED_DECIMALS = 5


class Calibrator(msgspec.Struct, frozen=True, kw_only=True):
    """A word confidence model, with the dev statistics for utterance confidence.

    Every WER here is a fraction, not a percentage.

    Attributes:
        format: The version of the stored format.
        sources: The feature sources that `word_model` was fitted on.
        word_model: Predicts P(word is correct).
        baseline: Logistic regression on Kaldi's calibration features, for comparison only.
        dev_wer: The WER of the dev hypotheses.
        utterance_confidences: The mean word confidence of each non-empty dev hypothesis.
        utterance_wers: The WER of each of those. The two lists are stored so that the utterance
            model can be fitted for any target WER.
    """

    format: Literal[1] = 1
    sources: FeatureSources
    word_model: Classifier
    baseline: Classifier
    dev_wer: float
    utterance_confidences: list[float]
    utterance_wers: list[float]

    def calibrate(self, inputs: ConfidenceInputs) -> HypothesisSet:
        """Return the hypotheses with P(word is correct) as each word's score.

        Features are computed one shard at a time, and the result shares every other column with
        `inputs.hypotheses`, so the additional memory is one float per word.

        Raises:
            UserError: `inputs` does not have the feature sources used in fitting.
        """
        hypotheses = inputs.hypotheses
        self.sources.validate_match(inputs.sources, "calibrator")
        # The scores of a single utterance can be constant by chance.
        is_missing_scores = not inputs.sources.has_scores and len(hypotheses.nonempty_ids) > 1
        if self.sources.has_scores and is_missing_scores:
            raise UserError(
                "The calibrator was fitted on word scores, but the scores of these hypotheses are "
                "missing or constant. Decode them with the same settings as dev."
            )
        return self.predict_word_confidences(inputs)

    def predict_word_confidences(self, inputs: ConfidenceInputs) -> HypothesisSet:
        """Do as `calibrate`, for inputs that are known to be like those used in fitting."""
        hypotheses = inputs.hypotheses
        confidences = np.zeros(len(hypotheses.texts))
        for shard_ids in split_into_shards(sorted(hypotheses.nonempty_ids)):
            features = compute_word_features(inputs, shard_ids, self.sources)
            word_indices, _ = hypotheses.get_word_indices(shard_ids)
            confidences[word_indices] = self.word_model.predict_probabilities(features)
        return dataclasses.replace(hypotheses, scores=confidences)

    def predict_target_probabilities(
        self, mean_confidences: Float64Array, target_wer: float
    ) -> Float64Array:
        """Return P(WER < `target_wer`) for each utterance. A WER of 0 meets every target."""
        dev_wers = np.array(self.utterance_wers)
        dev_features = compute_logit(np.array(self.utterance_confidences))[:, None]
        meets_target = (dev_wers < target_wer) | (dev_wers == 0)
        utterance_model = fit_classifier(dev_features, meets_target, linear=True)
        return utterance_model.predict_probabilities(compute_logit(mean_confidences)[:, None])

    def estimate_wers(self, mean_confidences: Float64Array) -> Float64Array:
        """Return the expected WER of each utterance.

        Word confidence cannot account for deletions, so dev's mean residual is added.
        """
        dev_error_fractions = 1 - np.array(self.utterance_confidences)
        residual = np.mean(np.minimum(self.utterance_wers, 1) - dev_error_fractions)
        wers: Float64Array = (1 - mean_confidences + residual).clip(0)
        return wers

    def write(self, output_directory: str | Path) -> Path:
        """Write `calibrator.json` and return its path."""
        path = Path(output_directory) / CALIBRATOR_FILE
        write_json(path, self)
        return path


def fit_system_calibrator(references: TranscriptsLike, inputs: ConfidenceInputs) -> Calibrator:
    """Call `fit_calibrator` on one of the systems of `make_system_inputs`."""
    return fit_calibrator(
        references,
        inputs.hypotheses,
        language_model=inputs.language_model,
        other_systems=inputs.other_systems,
    )


def fit_calibrator(
    references: TranscriptsLike,
    hypotheses: HypothesesLike,
    *,
    language_model: LanguageModelLike | None = None,
    other_systems: Sequence[HypothesesLike] = (),
) -> Calibrator:
    """Fit word and utterance confidence on a transcribed set, normally dev.

    Args:
        references: A data directory, a Kaldi `text` file, or transcripts by utterance id.
        hypotheses: The recognizer's output for every utterance of `references`.
        language_model: An n-gram model or an ARPA file, for language model features.
        other_systems: Other recognizers' output for the same utterances, for agreement features.

    Returns:
        A calibrator, which must be applied with the same kinds of optional input.

    Raises:
        UserError: A hypothesis is missing, or there are neither word scores nor other systems.
    """
    transcripts = load_transcripts(references, "references")
    inputs = ConfidenceInputs(hypotheses, language_model, other_systems)
    sources = inputs.sources
    utterance_ids = find_nonempty_utterances(transcripts, inputs.hypotheses)
    if not utterance_ids or not (sources.has_scores or sources.other_system_count):
        raise UserError(
            "The word scores of the dev hypotheses are missing or constant, so confidence cannot "
            "be fitted. Decode more of dev with word posteriors, or add another system (--other)."
        )

    features = compute_word_features(inputs, utterance_ids, sources)
    is_correct = label_correct_words(transcripts, inputs.hypotheses, utterance_ids)
    word_model = fit_classifier(features, is_correct)
    baseline_features = compute_baseline_features(inputs, utterance_ids)
    calibrated = dataclasses.replace(
        inputs.hypotheses.select_utterances(utterance_ids),
        scores=word_model.predict_probabilities(features),
    )
    error_counts = {
        utterance_id: count_errors(reference, get_word_texts(inputs.hypotheses[utterance_id]))
        for utterance_id, reference in transcripts.items()
    }
    return Calibrator(
        sources=sources,
        word_model=word_model,
        baseline=fit_classifier(baseline_features, is_correct, linear=True),
        dev_wer=_compute_error_fraction(sum_error_counts(list(error_counts.values()))),
        utterance_confidences=compute_mean_scores(calibrated).round(STORED_DECIMALS).tolist(),
        utterance_wers=[
            round(_compute_error_fraction(error_counts[utterance_id]), STORED_DECIMALS)
            for utterance_id in utterance_ids
        ],
    )


def read_calibrator(directory: str | Path) -> Calibrator:
    """Read the `calibrator.json` in `directory`."""
    return read_json(Path(directory) / CALIBRATOR_FILE, Calibrator)


def compute_mean_scores(hypotheses: HypothesisSet) -> Float64Array:
    """Return the mean word score of each non-empty hypothesis."""
    is_nonempty = hypotheses.word_counts > 0
    score_sums = np.add.reduceat(hypotheses.scores, hypotheses.word_offsets[:-1][is_nonempty])
    means: Float64Array = score_sums / hypotheses.word_counts[is_nonempty]
    return means


def _compute_error_fraction(counts: ErrorCounts) -> float:
    return counts.total / max(counts.reference_words, 1)
