"""Rewriting a pretrained recognizer's words in the spelling of the user's transcripts.

Whisper writes "mr" and "well-known" where the transcripts may have "mister" and "well known".
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import groupby

import msgspec

from pyhardmine.data.hypotheses import Hypotheses, HypothesisSet, Word, get_word_texts
from pyhardmine.data.tables import Transcripts
from pyhardmine.data.timed_text import distribute_words
from pyhardmine.scoring.categories import collect_vocabulary
from pyhardmine.scoring.wer import align_words, compute_wer

HYPHEN = "-"
MIN_REPLACEMENT_COUNT = 3


class Respelling(msgspec.Struct, frozen=True):
    """Rules that map one word to one or more.

    Attributes:
        splits_hyphens: Whether a hyphen separates words.
        replacements: Applied after any splitting.
    """

    splits_hyphens: bool
    replacements: dict[str, list[str]]

    def respell_hypotheses(self, hypotheses: Hypotheses) -> HypothesisSet:
        """Rewrite every word. Its replacements share its time and its score."""
        return HypothesisSet.from_items(
            (utterance_id, [new_word for word in words for new_word in self._respell_word(word)])
            for utterance_id, words in hypotheses.items()
        )

    def _respell_word(self, word: Word) -> Sequence[Word]:
        parts = word.text.replace(HYPHEN, " ").split() if self.splits_hyphens else [word.text]
        texts = [text for part in parts for text in self.replacements.get(part, [part])]
        if texts == [word.text]:
            return [word]
        return list(distribute_words(texts, word.start, word.start + word.duration, word.score))


def fit_respelling(
    references: Transcripts, hypotheses: Hypotheses, labeled_vocabulary: Set[str]
) -> Respelling:
    """Learn the rules that lower the errors of dev's hypotheses.

    A word is replaced if it stood for the same reference words repeatedly, in most of its uses.
    To tell a convention from one story's misheard name, no transcript may have the word, and the
    labeled transcripts must have its replacement.
    """
    split_hypotheses = Respelling(splits_hyphens=True, replacements={}).respell_hypotheses(
        hypotheses
    )
    splits_hyphens = (
        compute_wer(references, split_hypotheses).total < compute_wer(references, hypotheses).total
    )
    use_counts: Counter[str] = Counter()
    replacement_counts: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for utterance_id, reference in references.items():
        texts = get_word_texts((split_hypotheses if splits_hyphens else hypotheses)[utterance_id])
        use_counts.update(texts)
        for text, reference_words in _find_replacements(reference, texts):
            replacement_counts[text][reference_words] += 1
    vocabulary = collect_vocabulary(references) | labeled_vocabulary
    replacements = {}
    for text, counts in sorted(replacement_counts.items()):
        ((reference_words, count),) = counts.most_common(1)
        is_consistent = count >= MIN_REPLACEMENT_COUNT and count > use_counts[text] / 2
        is_convention = text not in vocabulary and labeled_vocabulary >= set(reference_words)
        if is_consistent and is_convention:
            replacements[text] = list(reference_words)
    return Respelling(splits_hyphens, replacements)


def _find_replacements(
    reference: Sequence[str], texts: Sequence[str]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each wrong word with its reference word, or with the words that it joins."""
    pairs = align_words(reference, texts)
    for is_correct, run in groupby(pairs, key=lambda pair: pair[0] == pair[1]):
        if is_correct:
            continue
        wrong_pairs = list(run)
        reference_words = tuple(word for word, _ in wrong_pairs if word)
        wrong_texts = [text for _, text in wrong_pairs if text]
        if wrong_texts == ["".join(reference_words)]:
            yield wrong_texts[0], reference_words
        else:
            yield from ((text, (word,)) for word, text in wrong_pairs if word and text)
