"""Generation of the candidate phrases for transcription, one shard of the pool at a time."""

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from pyhardmine.annotation.costs import compute_cost
from pyhardmine.annotation.coverage import Coverage
from pyhardmine.annotation.excerpts import make_excerpt
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.confidence.classifier import BoolArray
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.shards import split_into_shards
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance, sum_durations
from pyhardmine.selection.diversity_sampling import PhraseCandidate
from pyhardmine.selection.error_scores import ErrorScores
from pyhardmine.selection.phrase_search import PhraseSearch, compute_word_times

OVERSAMPLING_FACTOR = 2.5  # The cost of the candidates, as a multiple of the budget.
SURPLUS_POOL_DIVISOR = 3  # Candidates exceed the budget by at most a third of the pool.
MAX_THRESHOLD_SAMPLE_SIZE = 20_000  # Utterances.


class PhraseCandidateGenerator:
    """Proposes phrases for `DiversitySampler`, in a quantity proportional to the budget."""

    def __init__(
        self,
        utterances: Sequence[Utterance],
        error_scores: ErrorScores,
        *,
        is_noise: BoolArray,
        coverage: Coverage,
        mining_settings: MiningSettings,
    ) -> None:
        """Mark the words that no candidate may contain.

        Args:
            utterances: The utterances of `error_scores.hypotheses.nonempty_ids`, in that order.
            error_scores: Their word error probabilities.
            is_noise: Flags the utterances to exclude entirely.
            coverage: The audio to exclude because the ledger already has it.
            mining_settings: The cost model.
        """
        self._utterances = utterances
        self._error_scores = error_scores
        self._coverage = coverage
        self._mining_settings = mining_settings
        self._is_excluded = np.repeat(is_noise, error_scores.word_counts)
        self._exclude_covered_words()

    def generate_candidates(self, budget: Seconds) -> Iterator[PhraseCandidate]:
        """Yield the optimal phrases for `budget` and for a larger budget. They may overlap."""
        thresholds = self._estimate_thresholds(budget)
        for shard_utterances in split_into_shards(self._utterances):
            yield from self._search_shard(shard_utterances, thresholds)

    def _exclude_covered_words(self) -> None:
        hypotheses = self._error_scores.hypotheses
        for shard_utterances in split_into_shards(self._utterances):
            intervals_by_id = {}
            for utterance in shard_utterances:
                intervals = self._coverage.find_overlaps(utterance)
                if intervals:
                    intervals_by_id[utterance.id] = intervals
            if not intervals_by_id:
                continue
            covered_ids = list(intervals_by_id)
            covered_hypotheses = hypotheses.select_utterances(covered_ids)
            word_indices, _ = hypotheses.get_word_indices(covered_ids)
            word_starts, word_ends = compute_word_times(covered_hypotheses)
            midpoints = (word_starts + word_ends) / 2
            word_offsets = covered_hypotheses.word_offsets
            for index, intervals in enumerate(intervals_by_id.values()):
                word_range = slice(word_offsets[index], word_offsets[index + 1])
                for start, end in intervals:
                    is_covered = (start <= midpoints[word_range]) & (midpoints[word_range] < end)
                    self._is_excluded[word_indices[word_range][is_covered]] = True

    def _estimate_thresholds(self, budget: Seconds) -> list[float]:
        """Estimate, on an evenly spaced sample, the thresholds for both budgets."""
        utterance_count = len(self._utterances)
        stride = 1 + utterance_count // MAX_THRESHOLD_SAMPLE_SIZE
        search = self._make_search(self._utterances[::stride])
        max_surplus = sum_durations(self._utterances) / SURPLUS_POOL_DIVISOR
        oversampled_budget = min(OVERSAMPLING_FACTOR * budget, budget + max_surplus)
        exact = search.bracket_threshold(budget / utterance_count)
        oversampled = search.bracket_threshold(oversampled_budget / utterance_count)
        return [exact.upper, oversampled.lower, oversampled.upper]

    def _make_search(self, utterances: Sequence[Utterance]) -> PhraseSearch:
        hypotheses = self._error_scores.hypotheses
        utterance_ids = [utterance.id for utterance in utterances]
        word_indices, _ = hypotheses.get_word_indices(utterance_ids)
        return PhraseSearch(
            hypotheses.select_utterances(utterance_ids),
            self._error_scores.word_probabilities[word_indices],
            is_excluded=self._is_excluded[word_indices],
            durations=np.array([utterance.duration for utterance in utterances], np.float32),
            clip_overhead=self._mining_settings.clip_overhead,
        )

    def _search_shard(
        self, utterances: Sequence[Utterance], thresholds: Sequence[float]
    ) -> Iterator[PhraseCandidate]:
        search = self._make_search(utterances)
        word_ranges: set[tuple[int, int]] = set()
        for threshold in thresholds:
            first_indices, last_indices = search.find_phrases(threshold)
            word_ranges.update(zip(first_indices.tolist(), last_indices.tolist(), strict=True))

        word_offsets = search.hypotheses.word_offsets.tolist()
        for first_index, last_index in sorted(word_ranges):
            utterance_index = bisect.bisect_right(word_offsets, first_index) - 1
            excerpt = make_excerpt(
                utterances[utterance_index],
                search.boundaries.starts[first_index],
                search.boundaries.ends[last_index],
            )
            if excerpt is None:
                continue
            audio = excerpt.audio
            if self._coverage.covers(audio):
                continue
            yield PhraseCandidate(
                excerpt=excerpt,
                words=tuple(search.hypotheses.texts[first_index : last_index + 1]),
                gain=search.compute_gain(first_index, last_index),
                expected_errors=search.compute_expected_errors(first_index, last_index),
                cost=compute_cost(AnnotationTask.TRANSCRIBE, audio.duration, self._mining_settings),
            )
