"""The search for the phrases whose transcripts gain the most per paid second.

The budget constraint is relaxed with a Lagrange multiplier, the *threshold*: the gain, in errors,
that one paid second must bring. For a fixed threshold, the optimal phrases of each utterance are
independent of all other utterances.
"""

from typing import NamedTuple

import numpy as np

from pyhardmine.annotation.boundaries import Float32Array, compute_clip_boundaries
from pyhardmine.confidence.classifier import BoolArray
from pyhardmine.data.hypotheses import HypothesisSet, IndexArray
from pyhardmine.data.tables import Seconds

MIN_PAUSE_SECONDS = 0.1
MIN_OVERHEAD_SECONDS = 1.0  # Favors phrases that are long enough to be intelligible.
CORRECT_WORD_GAIN = 0.23
"""What the transcript of a correct word gains, where that of a wrong one gains 1."""
EXCLUDED_WORD_GAIN = np.float32(-1e6)
MIN_THRESHOLD = 1e-4  # In errors per paid second, as is MAX_THRESHOLD.
MAX_THRESHOLD = 30.0
BISECTION_STEP_COUNT = 14


class PhraseRanges(NamedTuple):
    """The index of the first word and of the last word, inclusive, of each phrase."""

    first_indices: IndexArray
    last_indices: IndexArray


class ThresholdBracket(NamedTuple):
    """Thresholds at which the phrases cost slightly more, and slightly less, than a target."""

    lower: float
    upper: float


class _Backpointers(NamedTuple):
    """For each utterance, whether the best path starts, or ends, a phrase at one word position."""

    starts_phrase: BoolArray
    ends_phrase: BoolArray


def compute_word_times(hypotheses: HypothesisSet) -> tuple[Float32Array, Float32Array]:
    """Return the start and end times of the words, in the precision that planning uses."""
    starts = hypotheses.starts.astype(np.float32)
    return starts, (starts + hypotheses.durations).astype(np.float32)


class PhraseSearch:
    """Finds the optimal phrases in one shard of the pool.

    The gain of a phrase is the sum of its words' expected gains, minus the risk of its two
    cuts. A cut can fall inside a spoken word where there is no pause and both neighbors are wrong.

    Attributes:
        hypotheses: The shard.
        boundaries: The clip boundaries at each word.
    """

    def __init__(
        self,
        hypotheses: HypothesisSet,
        error_probabilities: Float32Array,
        *,
        is_excluded: BoolArray,
        durations: Float32Array,
        clip_overhead: Seconds,
    ) -> None:
        """Precompute the gain of each word and the risk of each cut.

        Args:
            hypotheses: One or more non-empty hypotheses.
            error_probabilities: P(word is incorrect) for each word.
            is_excluded: Flags the words that no phrase may contain.
            durations: The duration of each utterance, in seconds.
            clip_overhead: The paid time per clip, in addition to its duration.
        """
        self.hypotheses = hypotheses
        start_offsets = hypotheses.word_offsets[:-1]
        word_starts, word_ends = compute_word_times(hypotheses)
        self.boundaries = compute_clip_boundaries(word_starts, word_ends, start_offsets, durations)
        self._overhead = max(clip_overhead, MIN_OVERHEAD_SECONDS)
        self._error_probabilities = error_probabilities
        word_gains = CORRECT_WORD_GAIN + (1 - CORRECT_WORD_GAIN) * error_probabilities
        self._word_gains = np.where(is_excluded, EXCLUDED_WORD_GAIN, word_gains)

        # Entry i is the risk of a cut before word i.
        self._cut_risks = np.zeros(len(error_probabilities) + 1, np.float32)
        has_no_pause = word_starts[1:] - word_ends[:-1] < MIN_PAUSE_SECONDS
        both_wrong_probabilities = error_probabilities[:-1] * error_probabilities[1:]
        self._cut_risks[1:-1] = np.where(has_no_pause, both_wrong_probabilities, 0)
        self._forbid_untimed_cuts(durations)
        self._cut_risks[start_offsets] = 0

        # Longest first, so that the utterances that have a word at any position form a prefix.
        order = (-hypotheses.word_counts).argsort()
        self._sorted_offsets = start_offsets[order]
        sorted_counts = hypotheses.word_counts[order]
        self._active_counts = np.searchsorted(-sorted_counts, -np.arange(sorted_counts[0]))

    def _forbid_untimed_cuts(self, durations: Float32Array) -> None:
        """Make the whole utterance the only phrase of each that has no word times."""
        hypotheses = self.hypotheses
        for utterance_id in hypotheses.untimed_ids & hypotheses.utterance_indices.keys():
            index = hypotheses.utterance_indices[utterance_id]
            start, end = hypotheses.word_offsets[index : index + 2]
            self._cut_risks[start + 1 : end] = -EXCLUDED_WORD_GAIN
            self.boundaries.starts[start] = 0
            self.boundaries.ends[end - 1] = durations[index]

    def find_phrases(self, threshold: float) -> PhraseRanges:
        """Return the disjoint phrases that maximize the sum of gain - `threshold` * cost.

        This is a Viterbi search with two states, inside and outside a phrase, vectorized over
        utterances.
        """
        outside_scores = np.zeros(len(self._sorted_offsets))
        inside_scores = np.full(len(self._sorted_offsets), -np.inf)
        backpointers = []
        for position, active_count in enumerate(self._active_counts):
            word_indices = self._sorted_offsets[:active_count] + position
            outside_scores = outside_scores[:active_count]
            inside_scores = inside_scores[:active_count]
            # A clip costs end - start + overhead, which is split between its two transitions.
            start_term = threshold * (self.boundaries.starts[word_indices] - self._overhead)
            end_term = threshold * self.boundaries.ends[word_indices]

            entry_scores = outside_scores - self._cut_risks[word_indices] + start_term
            starts_phrase = entry_scores > inside_scores
            inside_scores = np.maximum(inside_scores, entry_scores) + self._word_gains[word_indices]
            exit_scores = inside_scores - self._cut_risks[word_indices + 1] - end_term
            backpointers.append(_Backpointers(starts_phrase, exit_scores > outside_scores))
            outside_scores = np.maximum(outside_scores, exit_scores)
        return self._trace_back(backpointers)

    def bracket_threshold(self, seconds_per_utterance: Seconds) -> ThresholdBracket:
        """Bisect, on a log scale, for the threshold at which phrases have a given mean cost."""
        lower = MIN_THRESHOLD
        upper = MAX_THRESHOLD
        for _ in range(BISECTION_STEP_COUNT):
            threshold = (lower * upper) ** 0.5
            first_indices, last_indices = self.find_phrases(threshold)
            durations = self.boundaries.ends[last_indices] - self.boundaries.starts[first_indices]
            total_cost = (durations + self._overhead).sum()
            if total_cost / len(self.hypotheses) > seconds_per_utterance:
                lower = threshold
            else:
                upper = threshold
        return ThresholdBracket(lower, upper)

    def compute_gain(self, first_index: int, last_index: int) -> float:
        """Return the expected gain of transcribing a phrase."""
        word_gain = self._word_gains[first_index : last_index + 1].sum()
        return float(word_gain - self._cut_risks[first_index] - self._cut_risks[last_index + 1])

    def compute_expected_errors(self, first_index: int, last_index: int) -> float:
        """Return the expected number of wrong words in a phrase."""
        return float(self._error_probabilities[first_index : last_index + 1].sum())

    def _trace_back(self, backpointers: list[_Backpointers]) -> PhraseRanges:
        is_inside = np.zeros(len(self._sorted_offsets), bool)
        first_indices = []
        last_indices = []
        for position in reversed(range(len(backpointers))):
            starts_phrase, ends_phrase = backpointers[position]
            word_indices = self._sorted_offsets[: len(starts_phrase)] + position
            active_is_inside = is_inside[: len(starts_phrase)]  # A view, updated in place.
            last_indices.append(word_indices[ends_phrase & ~active_is_inside])
            active_is_inside |= ends_phrase
            first_indices.append(word_indices[starts_phrase & active_is_inside])
            active_is_inside &= ~starts_phrase
        return PhraseRanges(
            np.sort(np.concatenate(first_indices)), np.sort(np.concatenate(last_indices))
        )
