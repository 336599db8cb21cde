"""Detector metrics for bags and for words, with bootstrap confidence intervals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.lazy import import_lazily
from pyhardmine.confidence.classifier import BoolArray
from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.confidence.labels import find_nonempty_utterances, label_correct_words
from pyhardmine.confidence.metrics import compute_nce
from pyhardmine.data.hypotheses import Float64Array, IndexArray
from pyhardmine.data.tables import Transcripts
from pyhardmine.detection.examples import Bag, label_bags, split_into_phrases
from pyhardmine.scoring.intervals import MIN_RESAMPLED_SPEAKERS, Estimate, compute_estimate

if TYPE_CHECKING:
    from sklearn import metrics as sklearn_metrics
else:
    sklearn_metrics = import_lazily("sklearn.metrics")

type ScoreArray = NDArray[np.floating[Any]]
"""Scores on any scale, in which a higher value means that an error is more likely."""

BOOTSTRAP_SAMPLE_COUNT = 400


class DetectorMetrics(msgspec.Struct, frozen=True):
    """Percentages, with errors as the positive class. All but `bag_accuracy` are word-level.

    Attributes:
        nce: The normalized cross entropy of the word probabilities, as a fraction.
    """

    bag_accuracy: Estimate
    precision: Estimate
    recall: Estimate
    f1: Estimate
    accuracy: Estimate
    roc_auc: Estimate
    nce: float


class ReferenceLabels:
    """A transcribed set, divided into the bags that annotators would judge.

    Attributes:
        inputs: The hypotheses that the bags index.
        bags: Whole hypotheses, or their phrases.
        bag_errors: Whether each bag contains an error.
        word_errors: Whether each word is incorrect, concatenated in bag order.
        cluster_indices: The bootstrap cluster of each bag: its speaker, or its utterance if there
            are too few speakers.
    """

    def __init__(
        self,
        references: Transcripts,
        inputs: ConfidenceInputs,
        speakers: Mapping[str, str],
        *,
        by_phrase: bool,
    ) -> None:
        """Label the hypotheses of `inputs`. `speakers` maps utterance ids to speakers."""
        utterance_ids = find_nonempty_utterances(references, inputs.hypotheses)
        labels: dict[Bag, bool] = {}
        for utterance_id in utterance_ids:
            words = inputs.hypotheses[utterance_id]
            if by_phrase:
                bags = split_into_phrases(utterance_id, words)
            else:
                bags = [Bag(utterance_id, 0, len(words))]
            labels |= label_bags(references[utterance_id], words, bags)
        self.inputs = inputs
        self.bags = list(labels)
        self.bag_errors: BoolArray = np.array(list(labels.values()), bool)
        self.word_errors = ~label_correct_words(references, inputs.hypotheses, utterance_ids)

        cluster_ids = [bag.utterance_id for bag in self.bags]
        if len(set(speakers.values())) >= MIN_RESAMPLED_SPEAKERS:
            cluster_ids = [speakers[bag.utterance_id] for bag in self.bags]
        self.cluster_indices = np.unique(cluster_ids, return_inverse=True)[1]


def find_best_threshold(
    is_wrong: BoolArray, scores: ScoreArray, metric: Literal["f1", "accuracy"]
) -> float:
    """Return the lowest threshold at which the rule `score > threshold` maximizes `metric`."""
    descending_curves = sklearn_metrics.confusion_matrix_at_thresholds(is_wrong, scores)
    _, false_positives, false_negatives, true_positives, thresholds = (
        curve[::-1] for curve in descending_curves
    )
    if metric == "f1":
        objective = 2 * true_positives / (2 * true_positives + false_positives + false_negatives)
    else:
        objective = true_positives - false_positives  # The correct count, up to a constant.
    # scikit-learn's rule is `score >= threshold`, so the strict rule takes the score below.
    best_index = objective.argmax()
    return float(thresholds[best_index - 1]) if best_index > 0 else -np.inf


def compute_detector_metrics(
    labels: ReferenceLabels,
    bag_scores: ScoreArray,
    word_scores: ScoreArray,
    *,
    bag_threshold: float,
    word_threshold: float,
) -> DetectorMetrics:
    """Evaluate the rule `score > threshold` for bags and for words, with a cluster bootstrap.

    A bootstrap sample is a vector of cluster weights, so each count is one matrix product for all
    samples, where scikit-learn's metrics would process every word again for each sample.
    """
    cluster_weights = _draw_cluster_weights(int(labels.cluster_indices.max()) + 1)
    bag_clusters = labels.cluster_indices
    word_clusters = np.repeat(bag_clusters, [bag.word_count for bag in labels.bags])

    def count_matches(is_match: BoolArray, clusters: IndexArray) -> Float64Array:
        cluster_counts = np.bincount(clusters, is_match, minlength=cluster_weights.shape[1])
        return np.asarray(cluster_weights @ cluster_counts, float)

    is_bag_classified_correctly = (bag_scores > bag_threshold) == labels.bag_errors
    correct_bag_counts = count_matches(is_bag_classified_correctly, bag_clusters)
    bag_counts = count_matches(np.ones(len(labels.bags), bool), bag_clusters)

    is_wrong = labels.word_errors
    is_flagged = word_scores > word_threshold
    true_positives = count_matches(is_flagged & is_wrong, word_clusters)
    predicted_positives = count_matches(is_flagged, word_clusters)
    correct_predictions = count_matches(is_flagged == is_wrong, word_clusters)
    positives = count_matches(is_wrong, word_clusters)
    negatives = count_matches(~is_wrong, word_clusters)

    _, score_ranks = np.unique(word_scores, return_inverse=True)
    concordant_pairs = np.array(
        [
            _count_concordant_pairs(score_ranks, is_wrong, weights[word_clusters])
            for weights in cluster_weights
        ]
    )
    return DetectorMetrics(
        bag_accuracy=_estimate_percentage(correct_bag_counts, bag_counts),
        precision=_estimate_percentage(true_positives, predicted_positives),
        recall=_estimate_percentage(true_positives, positives),
        f1=_estimate_percentage(2 * true_positives, predicted_positives + positives),
        accuracy=_estimate_percentage(correct_predictions, positives + negatives),
        roc_auc=_estimate_percentage(concordant_pairs, positives * negatives),
        nce=compute_nce(1 - word_scores.astype(float), ~is_wrong),
    )


def _draw_cluster_weights(cluster_count: int) -> Float64Array:
    """Return weights of shape (1 + samples, clusters). Row 0 is the original data."""
    probabilities = np.full(cluster_count, 1 / cluster_count)
    generator = np.random.default_rng(0)
    draws = generator.multinomial(cluster_count, probabilities, BOOTSTRAP_SAMPLE_COUNT)
    return np.vstack([np.ones(cluster_count), draws])


def _count_concordant_pairs(
    ranks: IndexArray, is_positive: BoolArray, weights: Float64Array
) -> float:
    """Return the weighted Mann-Whitney U statistic in linear time. A tie counts as one half."""
    positives_by_rank = np.bincount(ranks, np.where(is_positive, weights, 0))
    negatives_by_rank = np.bincount(ranks, np.where(is_positive, 0, weights))
    return float(positives_by_rank @ (negatives_by_rank.cumsum() - negatives_by_rank / 2))


def _estimate_percentage(numerators: Float64Array, denominators: Float64Array) -> Estimate:
    return compute_estimate(100 * numerators / np.maximum(denominators, 1))
