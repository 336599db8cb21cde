"""Metrics of word confidence: scikit-learn's ranking metrics, plus NCE and ECE."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from pyhardmine.common.lazy import import_lazily
from pyhardmine.confidence.classifier import BoolArray
from pyhardmine.data.hypotheses import Float64Array

if TYPE_CHECKING:
    from sklearn import metrics as sklearn_metrics
else:
    sklearn_metrics = import_lazily("sklearn.metrics")

BIN_COUNT = 10
CONFIDENCE_FLOOR = 1e-7  # sclite's bound on a confidence of 0 or 1.


class ReliabilityBin(msgspec.Struct, frozen=True):
    """The mean confidence and the accuracy of the words in one confidence interval."""

    word_count: int = msgspec.field(name="words")
    confidence: float
    accuracy: float


class ConfidenceMetrics(msgspec.Struct, frozen=True):
    """The discrimination and calibration of one confidence model.

    Attributes:
        roc_auc: Area under the ROC curve.
        error_pr_auc: Average precision, with incorrect words as the positive class.
        nce: Normalized cross entropy: 0 for a constant at the true accuracy, 1 for an oracle.
        ece: Expected calibration error, over `BIN_COUNT` bins of equal width.
        reliability: The non-empty bins, in order of confidence.
    """

    roc_auc: float
    error_pr_auc: float
    nce: float
    ece: float
    reliability: list[ReliabilityBin]


def compute_confidence_metrics(
    confidences: Float64Array, is_correct: BoolArray
) -> ConfidenceMetrics:
    """Compare confidences between 0 and 1 with labels that include both classes."""
    bins = _compute_reliability_bins(confidences, is_correct)
    calibration_error = sum(
        reliability_bin.word_count * abs(reliability_bin.confidence - reliability_bin.accuracy)
        for reliability_bin in bins
    )
    return ConfidenceMetrics(
        roc_auc=compute_roc_auc(is_correct, confidences),
        error_pr_auc=float(sklearn_metrics.average_precision_score(~is_correct, -confidences)),
        nce=compute_nce(confidences, is_correct),
        ece=calibration_error / len(is_correct),
        reliability=bins,
    )


def compute_roc_auc(is_positive: BoolArray, scores: Float64Array) -> float:
    """Return the area under the ROC curve, for labels that include both classes."""
    return float(sklearn_metrics.roc_auc_score(is_positive, scores))


def compute_nce(confidences: Float64Array, is_correct: BoolArray) -> float:
    """Return the normalized cross entropy, or 0 if all words are of one class."""
    if is_correct.all() or not is_correct.any():
        return 0.0
    clipped = confidences.clip(CONFIDENCE_FLOOR, 1 - CONFIDENCE_FLOOR)
    priors = np.full(len(is_correct), is_correct.mean())
    model_entropy = sklearn_metrics.log_loss(is_correct, clipped)
    prior_entropy = sklearn_metrics.log_loss(is_correct, priors)
    return float(1 - model_entropy / prior_entropy)


def _compute_reliability_bins(
    confidences: Float64Array, is_correct: BoolArray
) -> list[ReliabilityBin]:
    # scikit-learn's calibration_curve does not return the bin counts that ECE needs.
    bin_indices = np.minimum((confidences * BIN_COUNT).astype(int), BIN_COUNT - 1)
    bins = []
    for bin_index in np.unique(bin_indices):
        in_bin = bin_indices == bin_index
        bins.append(
            ReliabilityBin(
                word_count=int(in_bin.sum()),
                confidence=float(confidences[in_bin].mean()),
                accuracy=float(is_correct[in_bin].mean()),
            )
        )
    return bins
