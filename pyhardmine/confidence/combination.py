"""System combination by calibrated word confidence.

Two hypotheses are aligned, and the words on which they agree are kept. In each region of
disagreement, the side with the higher sum of (confidence - word cost) is kept. Further systems
are merged in one at a time. The word cost is tuned on dev.
"""

from collections.abc import Container, Iterable, Iterator, Sequence

from pyhardmine.data.hypotheses import Hypotheses, HypothesisSet, Word, get_word_texts
from pyhardmine.data.tables import Transcripts
from pyhardmine.scoring.wer import align_words, compute_wer

WORD_COSTS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)


def combine_systems(
    systems: Sequence[Hypotheses], word_cost: float, preferred_words: Container[str] = ()
) -> HypothesisSet:
    """Combine several systems' hypotheses, with one utterance in expanded form at a time.

    Args:
        systems: Hypotheses whose scores are P(word is correct), best system first. A word on
            which systems agree keeps the first system's time and score.
        word_cost: The penalty per word, which trades insertions against deletions.
        preferred_words: A region is kept if it has one of these, and the other side does not.
    """
    return HypothesisSet.from_items(
        (utterance_id, _combine_utterance(systems, utterance_id, word_cost, preferred_words))
        for utterance_id in systems[0]
    )


def tune_word_cost(references: Transcripts, systems: Sequence[Hypotheses]) -> float:
    """Return the value in `WORD_COSTS` whose combination has the fewest weighted errors."""

    def count_weighted_errors(word_cost: float) -> int:
        combined = combine_systems(systems, word_cost)
        return compute_wer(references, combined).deletion_penalized_total

    return min(WORD_COSTS, key=count_weighted_errors)


def _combine_utterance(
    systems: Sequence[Hypotheses],
    utterance_id: str,
    word_cost: float,
    preferred_words: Container[str],
) -> list[Word]:
    words = systems[0][utterance_id]
    for system in systems[1:]:
        merged_words = _merge_hypotheses(words, system[utterance_id], word_cost, preferred_words)
        words = _make_starts_monotonic(merged_words)
    return words


def _merge_hypotheses(
    first: list[Word], second: list[Word], word_cost: float, preferred_words: Container[str]
) -> Iterator[Word]:
    def score_region(words: list[Word]) -> tuple[bool, float]:
        is_preferred = any(word.text in preferred_words for word in words)
        return is_preferred, sum((word.score or 0) - word_cost for word in words)

    first_words = iter(first)
    second_words = iter(second)
    first_region: list[Word] = []
    second_region: list[Word] = []
    for first_text, second_text in align_words(get_word_texts(first), get_word_texts(second)):
        if first_text != second_text:
            if first_text:
                first_region.append(next(first_words))
            if second_text:
                second_region.append(next(second_words))
            continue
        if first_region or second_region:
            yield from max(first_region, second_region, key=score_region)
            first_region = []
            second_region = []
        yield next(first_words)
        next(second_words)
    yield from max(first_region, second_region, key=score_region)


def _make_starts_monotonic(words: Iterable[Word]) -> list[Word]:
    """Delay each word that starts before its predecessor, since systems' word times differ."""
    ordered_words = []
    start = 0.0
    for word in words:
        start = max(start, word.start)
        ordered_words.append(Word(word.text, start, word.duration, word.score))
    return ordered_words
