"""Pronouncing a word list in the phones of a trained model."""

import tempfile
import unicodedata
from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pyhardmine.common.errors import raise_errors
from pyhardmine.data.text import Normalizer
from pyhardmine.formats.lexicons import Lexicon, Pronunciation, add_pronunciations
from pyhardmine.formats.word_lists import WordListEntry
from pyhardmine.language import g2p
from pyhardmine.language.dictionary import Dictionary
from pyhardmine.language.expansion import G2P_JOB_SETTINGS
from pyhardmine.language.pronunciations import load_source_lexicon, spell_word
from pyhardmine.language.vocabulary import match_stress


class PronunciationSource(StrEnum):
    """Where a word's pronunciation came from, in order of precedence."""

    WORD_LIST = "list"
    MODEL = "model"
    LEXICON = "lexicon"
    SPELLING = "spelling"
    G2P = "g2p"


class PronouncedWord(NamedTuple):
    """A word's pronunciations, and their source."""

    pronunciations: list[Pronunciation]
    source: PronunciationSource


def pronounce_entries(
    entries: Sequence[WordListEntry],
    dictionary: Dictionary,
    normalizer: Normalizer,
    lexicon_path: Path | None = None,
) -> dict[str, PronouncedWord]:
    """Pronounce every word of `entries`.

    Args:
        entries: The word list.
        dictionary: The model's dictionary, which fixes the phone set.
        normalizer: The model's normalizer.
        lexicon_path: A lexicon to look words up in. By default, CMUdict for English.

    Raises:
        UserError: Some words have no pronunciation. The message lists their lines.
    """
    listed_lexicon: Lexicon = {}
    locations: dict[str, str] = {}
    for entry in entries:
        if entry.pronunciation is not None:
            add_pronunciations(listed_lexicon, entry.words[0], [entry.pronunciation])
        for word in entry.words:
            locations.setdefault(word, entry.location)

    pronouncer = _Pronouncer(dictionary, listed_lexicon, normalizer, lexicon_path)
    pronouncer.predict_missing_parts(list(locations))
    pronounced_words = {}
    errors = []
    for word, location in locations.items():
        if pronounced_word := pronouncer.pronounce_word(word):
            pronounced_words[word] = pronounced_word
        else:
            errors.append(
                f"{location}: '{word}' cannot be pronounced with the model's phones. Write them "
                f"after the word, as in '{pronouncer.format_example()}', or remove it."
            )
    raise_errors(errors)
    return pronounced_words


class _Pronouncer:
    def __init__(
        self,
        dictionary: Dictionary,
        listed_lexicon: Lexicon,
        normalizer: Normalizer,
        lexicon_path: Path | None,
    ) -> None:
        self._model_lexicon = dictionary.lexicon
        self._phones = set(dictionary.speech_phones)
        self._listed_lexicon = listed_lexicon
        self._normalizer = normalizer
        self._lexicon_path = lexicon_path
        self._predictions: Lexicon = {}

    @cached_property
    def _is_graphemic(self) -> bool:
        """Whether most words are spelled. Earlier additions may have had their own phones."""
        lexicon = self._model_lexicon
        return 2 * sum(spell_word(word) == lexicon[word] for word in lexicon) > len(lexicon)

    @cached_property
    def _source_lexicon(self) -> Lexicon:
        """The lexicon's entries that the model has the phones for."""
        lexicon: Lexicon = {}
        for word, variants in load_source_lexicon(self._lexicon_path, self._normalizer).items():
            matched_variants = (match_stress(variant, self._phones) for variant in variants)
            add_pronunciations(lexicon, word, filter(self._phones.issuperset, matched_variants))
        return lexicon

    @cached_property
    def _letters(self) -> set[str]:
        return set("".join(self._model_lexicon)) | self._phones

    def format_example(self) -> str:
        word = next(reversed(self._model_lexicon))
        return " ".join((word, *self._model_lexicon[word][0]))

    def predict_missing_parts(self, words: Sequence[str]) -> None:
        """Run G2P once, for the parts of all the words that have no other source."""
        missing_parts = {
            part
            for word in words
            if self.pronounce_word(word) is None
            for part in self._split_word(word)
            if self._look_up(part) is None
        }
        if missing_parts and not self._is_graphemic:
            training_lexicon = self._source_lexicon | self._model_lexicon
            with tempfile.TemporaryDirectory(prefix="pyhardmine-") as log_directory:
                self._predictions = g2p.predict_pronunciations(
                    missing_parts, training_lexicon, Path(log_directory), G2P_JOB_SETTINGS
                )

    def pronounce_word(self, word: str) -> PronouncedWord | None:
        if pronounced_word := self._look_up(word):
            return pronounced_word
        parts = self._split_word(word)
        pronounced_parts = list(filter(None, map(self._look_up, parts)))
        if not parts or len(pronounced_parts) < len(parts):
            return None
        phones = tuple(phone for part in pronounced_parts for phone in part.pronunciations[0])
        sources = [PronunciationSource.LEXICON, *(part.source for part in pronounced_parts)]
        return PronouncedWord([phones], max(sources, key=list(PronunciationSource).index))

    def _split_word(self, word: str) -> list[str]:
        """Split at hyphens, and remove the diacritics that no word of the model has."""
        letters = []
        for letter in word:
            if letter in self._letters:
                letters.append(letter)
            elif not unicodedata.combining(letter):
                base, *marks = list(unicodedata.normalize("NFD", letter))
                letters.append(base if all(map(unicodedata.combining, marks)) else letter)
        return [part for part in "".join(letters).split("-") if part]

    def _look_up(self, word: str) -> PronouncedWord | None:
        if word in self._listed_lexicon:
            return PronouncedWord(self._listed_lexicon[word], PronunciationSource.WORD_LIST)
        if word in self._model_lexicon:
            return PronouncedWord(self._model_lexicon[word], PronunciationSource.MODEL)
        if word in self._source_lexicon:
            return PronouncedWord(self._source_lexicon[word], PronunciationSource.LEXICON)
        if word in self._predictions:
            return PronouncedWord(self._predictions[word], PronunciationSource.G2P)
        spellings = list(filter(self._phones.issuperset, spell_word(word)))
        if spellings and self._is_graphemic:
            return PronouncedWord(spellings, PronunciationSource.SPELLING)
        return None
