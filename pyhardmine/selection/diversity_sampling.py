"""Greedy selection of phrases, with diminishing returns for speakers, words and character pairs."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.data.tables import Seconds

NOVELTY_WEIGHT = 0.3  # The fraction of the utility that depends on unseen words and bigrams.
DUPLICATE_DISCOUNT = 0.25  # The utility's factor for each earlier phrase with the same words.
RANKING_TOLERANCE = 0.01  # The relative decrease in utility that needs no re-ranking.

# The heap's capacity exceeds the normal number of candidates, which is proportional to the budget.
# It takes effect when tied scores make most of a large pool a candidate.
MIN_HEAP_CAPACITY = 100_000
HEAP_CAPACITY_PER_SECOND = 10


class PhraseCandidate(NamedTuple):
    """A phrase, with its gain as `PhraseSearch` defines it, and its paid time."""

    excerpt: Excerpt
    words: tuple[str, ...]
    gain: float
    cost: Seconds
    expected_errors: float = 0.0


class DiversitySampler:
    """Tracks what has been sent for transcription, and selects the phrases that add the most."""

    def __init__(self, seconds_per_speaker: Seconds) -> None:
        """Start with no history.

        Args:
            seconds_per_speaker: An equal share of the budget. The utility of a speaker who has
                received this much paid time is scaled by 1 / sqrt(2).
        """
        self._seconds_per_speaker = seconds_per_speaker
        self._paid_seconds: dict[str, Seconds] = {}
        self._token_counts: Counter[str] = Counter()
        self._phrase_counts: Counter[tuple[str, ...]] = Counter()
        self._usable_answer_counts: Counter[str] = Counter()
        self._unusable_answer_counts: Counter[str] = Counter()

    def record_phrase(self, speaker: str, words: Sequence[str], cost: Seconds) -> None:
        """Record a phrase that is sent for transcription."""
        self._paid_seconds[speaker] = self._paid_seconds.get(speaker, 0) + cost
        self._token_counts.update(_extract_phrase_tokens(words))
        self._phrase_counts[tuple(words)] += 1

    def record_answer(self, speaker: str, *, is_usable: bool) -> None:
        """Record whether one of a speaker's clips turned out to contain intelligible speech."""
        if is_usable:
            self._usable_answer_counts[speaker] += 1
        else:
            self._unusable_answer_counts[speaker] += 1

    def compute_utility(self, candidate: PhraseCandidate) -> float:
        """Return the discounted gain per paid second.

        The value never increases when a phrase is recorded.
        """
        speaker = candidate.excerpt.utterance.speaker
        usable_count = 1 + self._usable_answer_counts[speaker]
        usable_fraction = usable_count / (usable_count + self._unusable_answer_counts[speaker])
        speaker_factor = (
            1 + self._paid_seconds.get(speaker, 0) / self._seconds_per_speaker
        ) ** -0.5

        tokens = _extract_phrase_tokens(candidate.words)
        novelty_sum = sum((1 + self._token_counts.get(token, 0)) ** -0.5 for token in tokens)
        novelty_factor = 1 - NOVELTY_WEIGHT + NOVELTY_WEIGHT * (novelty_sum / len(tokens))
        text_factor = novelty_factor * DUPLICATE_DISCOUNT ** self._phrase_counts[candidate.words]

        discount = usable_fraction * speaker_factor * text_factor
        return float(discount * candidate.gain / candidate.cost)

    def select_phrases(
        self, candidates: Iterable[PhraseCandidate], budget: Seconds
    ) -> list[PhraseCandidate]:
        """Select and record non-overlapping phrases within `budget`, highest utility first.

        The greedy search is lazy: a utility is recomputed only when it reaches the top of the heap.
        """
        entries = (
            (-self.compute_utility(candidate), index, candidate)
            for index, candidate in enumerate(candidates)
        )
        capacity = MIN_HEAP_CAPACITY + int(HEAP_CAPACITY_PER_SECOND * budget)
        heap = heapq.nsmallest(capacity, entries)  # A sorted list is a valid heap.
        selected = []
        excerpts_by_id: dict[str, list[Excerpt]] = defaultdict(list)
        remaining_budget = budget
        while heap:
            stale_priority, index, candidate = heapq.heappop(heap)
            excerpt = candidate.excerpt
            if candidate.cost > remaining_budget:
                continue
            selected_excerpts = excerpts_by_id[excerpt.utterance.id]
            if _overlaps_any(excerpt, selected_excerpts):
                continue
            priority = -self.compute_utility(candidate)
            if priority > stale_priority + RANKING_TOLERANCE * abs(stale_priority):
                heapq.heappush(heap, (priority, index, candidate))
                continue
            selected.append(candidate)
            selected_excerpts.append(excerpt)
            remaining_budget -= candidate.cost
            self.record_phrase(excerpt.utterance.speaker, candidate.words, candidate.cost)
        return selected


def _overlaps_any(excerpt: Excerpt, others: Iterable[Excerpt]) -> bool:
    return any(excerpt.start < other.end and other.start < excerpt.end for other in others)


def _extract_phrase_tokens(words: Iterable[str]) -> list[str]:
    return [token for word in words for token in _extract_word_tokens(word)]


@lru_cache(maxsize=1 << 17)
def _extract_word_tokens(word: str) -> tuple[str, ...]:
    """Return the word and its character bigrams, which approximate phones without a lexicon."""
    bigrams = map("".join, itertools.pairwise(f"^{word}$"))
    # The trailing space distinguishes a two-letter word from a bigram.
    return (f"{word} ", *bigrams)
