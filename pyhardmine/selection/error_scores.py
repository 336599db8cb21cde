"""Word error probabilities for the pool's hypotheses, with per-utterance summaries."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pyhardmine.annotation.boundaries import Float32Array
from pyhardmine.confidence.classifier import BoolArray
from pyhardmine.confidence.inputs import ConfidenceInputs, get_word_scores
from pyhardmine.data.hypotheses import HypothesisSet, IndexArray
from pyhardmine.detection.examples import make_utterance_bags
from pyhardmine.selection.pool import hash_transcripts

if TYPE_CHECKING:
    from pyhardmine.detection.detector import Detector


MIN_REPETITION_WORDS = 8
MAX_REPETITION_TYPE_RATIO = 0.25  # Distinct words per word.
MIN_WORDS_PER_SECOND = 0.2


@dataclass(frozen=True, kw_only=True)
class ErrorScores:
    """Error probabilities over a `HypothesisSet`.

    Every array but `word_probabilities` has one entry for each of `hypotheses.nonempty_ids`.

    Attributes:
        hypotheses: The scored hypotheses.
        word_probabilities: P(word is incorrect), aligned with the columns of `hypotheses`.
        utterance_scores: A ranking score, higher for a hypothesis that is more likely wrong.
        word_counts: The length of each hypothesis.
        distinct_word_counts: The number of distinct words in it.
        transcript_hashes: Equal for hypotheses with the same words.
    """

    hypotheses: HypothesisSet
    word_probabilities: Float32Array
    utterance_scores: Float32Array
    word_counts: IndexArray
    distinct_word_counts: IndexArray
    transcript_hashes: IndexArray

    @property
    def start_offsets(self) -> IndexArray:
        """The index of the first word of each non-empty hypothesis."""
        return self.word_counts.cumsum() - self.word_counts

    def compute_expected_errors(self) -> Float32Array:
        """Return the expected number of incorrect words in each hypothesis."""
        return np.add.reduceat(self.word_probabilities, self.start_offsets)

    def compute_min_probabilities(self) -> Float32Array:
        """Return the error probability of the most confident word of each hypothesis."""
        return np.minimum.reduceat(self.word_probabilities, self.start_offsets)

    def detect_noise(self, durations: Float32Array) -> BoolArray:
        """Flag hypotheses that repeat a few words, or have too few for `durations` seconds."""
        is_long = self.word_counts >= MIN_REPETITION_WORDS
        is_repetitive = self.distinct_word_counts <= MAX_REPETITION_TYPE_RATIO * self.word_counts
        is_sparse = self.word_counts < MIN_WORDS_PER_SECOND * durations
        return (is_long & is_repetitive) | is_sparse


def compute_error_scores(inputs: ConfidenceInputs, detector: Detector | None) -> ErrorScores:
    """Score every word, one shard at a time.

    Without a detector, a word's error probability is one minus its recognizer score.
    """
    hypotheses = inputs.hypotheses
    utterance_count = len(hypotheses.nonempty_ids)
    scores = ErrorScores(
        hypotheses=hypotheses,
        word_probabilities=np.zeros(len(hypotheses.texts), np.float32),
        utterance_scores=np.zeros(utterance_count, np.float32),
        word_counts=hypotheses.word_counts[hypotheses.word_counts > 0],
        distinct_word_counts=np.zeros(utterance_count, np.int64),
        transcript_hashes=np.zeros(utterance_count, np.int64),
    )
    rows = slice(0, 0)
    word_range = slice(0, 0)
    for shard in hypotheses.iterate_shards(hypotheses.nonempty_ids):
        rows = slice(rows.stop, rows.stop + len(shard))
        word_range = slice(word_range.stop, word_range.stop + len(shard.texts))
        if detector is None:
            probabilities = (1 - get_word_scores(shard)).clip(0).astype(np.float32)
            expected_errors = np.add.reduceat(probabilities, shard.word_offsets[:-1])
            scores.utterance_scores[rows] = expected_errors / shard.word_counts
            scores.word_probabilities[word_range] = probabilities
        else:
            output = detector.predict(inputs, make_utterance_bags(shard))
            scores.utterance_scores[rows] = output.bag_log_odds
            scores.word_probabilities[word_range] = output.word_probabilities
        transcripts = shard.split_by_utterance(shard.texts)
        scores.distinct_word_counts[rows] = [len(set(words)) for words in transcripts]
        scores.transcript_hashes[rows] = hash_transcripts(shard)
    return scores
