"""Comparing systems on dev: which error rate to use, and which differences are only noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from pyhardmine.scoring.cer import count_character_errors_by_utterance, is_unsegmented
from pyhardmine.scoring.wer import ErrorCounts, count_errors_by_utterance, sum_error_counts

MAX_INFORMATIVE_WER = 75
"""In percent. Above it, most words stay wrong even as they come closer to the reference."""
CRITICAL_VALUE = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class DevErrors:
    """One system's errors in each utterance.

    Attributes:
        words: Counted in words.
        characters: Counted in characters.
        needs_cer: Whether words are not separated, or too many are wrong for WER to be informative.
    """

    words: Sequence[ErrorCounts]
    characters: Sequence[ErrorCounts]
    needs_cer: bool

    @property
    def wer(self) -> float:
        """In percent, or 0 if there are no reference words."""
        return sum_error_counts(self.words).wer or 0.0

    def get_counts(self, *, by_cer: bool) -> Sequence[ErrorCounts]:
        """Return `characters` or `words`."""
        return self.characters if by_cer else self.words


def count_word_and_character_errors(
    references: Mapping[str, Sequence[str]], hypotheses: Mapping[str, Sequence[str]]
) -> DevErrors:
    """Score hypotheses, which must have every utterance of `references`."""
    words = count_errors_by_utterance(references, hypotheses)
    wer = sum_error_counts(words).wer or 0
    return DevErrors(
        words=words,
        characters=count_character_errors_by_utterance(references, hypotheses),
        needs_cer=wer > MAX_INFORMATIVE_WER or is_unsegmented(references.values()),
    )


def _list_error_totals(systems: Sequence[DevErrors]) -> list[list[int]]:
    """Return each system's errors by utterance, in characters if all systems need CER."""
    by_cer = all(system.needs_cer for system in systems)
    return [[counts.total for counts in system.get_counts(by_cer=by_cer)] for system in systems]


def find_fewest_errors(systems: Sequence[DevErrors]) -> int:
    """Return the index of the first system with the fewest errors."""
    totals = list(map(sum, _list_error_totals(systems)))
    return totals.index(min(totals))


def find_contenders(systems: Sequence[DevErrors]) -> list[int]:
    """Return the indices of the systems that are not significantly worse than the best one.

    They are compared by CER if all of them need it. The test is two-sided at 5%, and paired by
    utterance.
    """
    error_counts = _list_error_totals(systems)
    lowest_counts = min(error_counts, key=sum)
    contenders = []
    for index, counts in enumerate(error_counts):
        differences = [count - lowest for count, lowest in zip(counts, lowest_counts, strict=True)]
        # Without a true difference, each utterance's sign is random, which gives this deviation.
        if sum(differences) <= CRITICAL_VALUE * math.hypot(*differences):
            contenders.append(index)
    return contenders
