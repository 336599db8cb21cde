"""Ranking candidate words, and adding them to a dictionary."""

import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pyhardmine.common.files import read_lines
from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.tags import RESERVED_SYMBOLS, remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.formats.lexicons import Pronunciation, add_pronunciations
from pyhardmine.language.dictionary import Dictionary, remove_stress
from pyhardmine.language.encoded_text import EncodedText

if TYPE_CHECKING:
    import wordfreq
else:
    wordfreq = import_lazily("wordfreq")

SKIPPED_WORDS_FILE = "missing_words.txt"
_KEYWORD_SEPARATOR = re.compile('[,;\t"]')


class ExtendedDictionary(NamedTuple):
    """A dictionary after words were added, and the reason for each word that was not."""

    dictionary: Dictionary
    skipped_words: dict[str, str]


def read_sentences(path: Path, normalizer: Normalizer) -> Iterator[list[str]]:
    """Iterate over the normalized words of each line of a text file, without tags."""
    return (remove_tags(normalizer(line)) for _, line in read_lines(path))


def read_keywords(path: Path, normalizer: Normalizer) -> list[list[str]]:
    """Read words or phrases separated by line breaks, commas, semicolons or tabs."""
    keywords = []
    for _, line in read_lines(path):
        for phrase in _KEYWORD_SEPARATOR.split(line):
            if words := remove_tags(normalizer(phrase)):
                keywords.append(words)
    return keywords


def rank_by_frequency(word_counts: Mapping[str, int]) -> list[str]:
    """Return the words, most frequent first, with ties in alphabetical order."""
    return sorted(word_counts, key=lambda word: (-word_counts[word], word))


def rank_file_words(path: Path, normalizer: Normalizer) -> list[str]:
    """Apply `rank_by_frequency` to the normalized words of a text file, without tags."""
    text = EncodedText()
    text.add_file(path, normalizer)
    return rank_by_frequency(text.count_words())


def iterate_common_words(language: str | None) -> Iterator[str]:
    """Yield a language's words, most frequent first, if the wordfreq package has the language."""
    if language in wordfreq.available_languages():
        yield from (word for word in wordfreq.iter_wordlist(language) if word[0].isalpha())


def compute_oov_rate(tokens: Sequence[str], vocabulary: Container[str]) -> float:
    """Return the out-of-vocabulary rate, in percent."""
    return 100 * sum(token not in vocabulary for token in tokens) / max(len(tokens), 1)


def extend_dictionary(
    dictionary: Dictionary,
    candidates: Iterable[str],
    get_pronunciations: Callable[[str], list[Pronunciation]],
    size: int | None = None,
) -> ExtendedDictionary:
    """Add candidates in order, without changing the phone set.

    Args:
        dictionary: The dictionary to start from, which is not modified.
        candidates: Words, consumed only as far as needed.
        get_pronunciations: Returns a word's pronunciations, if it has any.
        size: Stop at this many words; None adds every candidate.
    """
    lexicon = dict(dictionary.lexicon)
    skipped_words = {}
    phones = dictionary.phones
    capacity = math.inf if size is None else size - dictionary.word_count
    remaining_candidates = iter(candidates)
    while capacity > 0 and (word := next(remaining_candidates, None)) is not None:
        if word in lexicon or word in RESERVED_SYMBOLS:
            continue
        pronunciations = [match_stress(variant, phones) for variant in get_pronunciations(word)]
        if usable_pronunciations := list(filter(phones.issuperset, pronunciations)):
            add_pronunciations(lexicon, word, usable_pronunciations)
            capacity -= 1
        elif pronunciations:
            missing_phones = sorted(set(pronunciations[0]) - phones)
            skipped_words[word] = f"the model lacks the phones {' '.join(missing_phones)}"
        else:
            skipped_words[word] = "no pronunciation"
    return ExtendedDictionary(replace(dictionary, lexicon=lexicon), skipped_words)


def match_stress(pronunciation: Pronunciation, phones: set[str]) -> Pronunciation:
    """Remove the stress marks that the phone set does not have."""
    if phones.issuperset(pronunciation):
        return pronunciation
    return tuple(phone if phone in phones else remove_stress(phone) for phone in pronunciation)
