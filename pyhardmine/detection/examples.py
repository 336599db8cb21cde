"""Detector examples: bags of consecutive hypothesis words, labeled as correct or wrong."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.data.hypotheses import HypothesisSet, Word, get_word_texts
from pyhardmine.scoring.wer import align_words

MIN_PHRASE_WORDS = 3
MAX_PHRASE_WORDS = 7
MAX_BOUNDARY_SEARCH_WORDS = 10 * MAX_PHRASE_WORDS  # Keeps splitting linear in utterance length.


class Bag(NamedTuple):
    """The words `[start:end]` of one hypothesis, which share a single label."""

    utterance_id: str
    start: int
    end: int

    @property
    def word_count(self) -> int:
        """The number of words in the bag."""
        return self.end - self.start


class Judgment(NamedTuple):
    """An annotator's verdict on the hypothesis words that were displayed for a clip."""

    utterance_id: str
    words: list[Word]
    is_wrong: bool


class LabeledBags(NamedTuple):
    """Detector training data.

    Attributes:
        inputs: The hypotheses that the bags index.
        labels: Whether each bag contains an error.
    """

    inputs: ConfidenceInputs
    labels: Mapping[Bag, bool]


def make_utterance_bags(hypotheses: HypothesisSet) -> list[Bag]:
    """Return one bag for each whole hypothesis."""
    return [
        Bag(utterance_id, 0, word_count)
        for utterance_id, word_count in zip(
            hypotheses, hypotheses.word_counts.tolist(), strict=True
        )
    ]


def split_into_phrases(utterance_id: str, words: Sequence[Word]) -> list[Bag]:
    """Split a hypothesis recursively into phrases of at most `MAX_PHRASE_WORDS` words.

    Each split is at the longest pause, with ties broken by the scores of the adjacent words.
    """

    def score_boundary(index: int) -> tuple[float, float]:
        previous_word = words[index - 1]
        next_word = words[index]
        pause_seconds = round(next_word.start - previous_word.start - previous_word.duration, 1)
        return pause_seconds, (previous_word.score or 0) + (next_word.score or 0)

    phrases = []
    stack = [Bag(utterance_id, 0, len(words))]
    while stack:
        bag = stack.pop()
        if bag.word_count <= MAX_PHRASE_WORDS:
            phrases.append(bag)
            continue
        search_end = min(bag.end - MIN_PHRASE_WORDS + 1, bag.start + MAX_BOUNDARY_SEARCH_WORDS)
        boundary = max(range(bag.start + MIN_PHRASE_WORDS, search_end), key=score_boundary)
        stack.append(Bag(utterance_id, boundary, bag.end))
        stack.append(Bag(utterance_id, bag.start, boundary))
    return phrases


def split_into_units(utterance_id: str, words: Sequence[Word], *, by_word: bool) -> list[Bag]:
    """Return a bag for each word, or else for each phrase, of a hypothesis."""
    if by_word:
        return [Bag(utterance_id, index, index + 1) for index in range(len(words))]
    return split_into_phrases(utterance_id, words)


def label_bags(
    reference: Sequence[str], words: Sequence[Word], bags: Sequence[Bag]
) -> dict[Bag, bool]:
    """Return whether each bag of one hypothesis contains an error.

    A deletion counts if it lies between two words of the bag, or if the bag is the whole
    hypothesis.
    """
    # Index 2 * i is the gap before word i, index 2 * i + 1 is word i, and the last is a gap.
    slot_errors = [False]
    for reference_word, hypothesis_word in align_words(reference, get_word_texts(words)):
        if hypothesis_word:
            slot_errors += [reference_word != hypothesis_word, False]
        else:
            slot_errors[-1] = True

    labels = {}
    for bag in bags:
        if bag.word_count == len(words):
            labels[bag] = any(slot_errors)
        else:
            labels[bag] = any(slot_errors[2 * bag.start + 1 : 2 * bag.end])
    return labels
