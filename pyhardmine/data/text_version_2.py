"""Version 2 of normalization: words in any script, annotations, and numerals in context.

Stored models name this version, so a change to its results needs a new one.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import msgspec
import regex

from pyhardmine.data.numerals import DECIMAL_COMMA_LANGUAGES, MULTIPLIERS, spell_numeral
from pyhardmine.data.tags import RESERVED_SYMBOLS, find_annotations
from pyhardmine.data.text_version_1 import JOINERS, convert_to_lowercase

UNSPACED_LETTER = regex.compile(
    r"(?=[\p{L}\p{Nl}])[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
)
"""A letter of a script that is written without spaces between words."""

_UNSPACED_CHARACTER = regex.compile(rf"(?={UNSPACED_LETTER.pattern})\X")
NEEDS_CONTEXT = re.compile(r"[\d\[<({*%]")
_TOKEN = re.compile(r"\S+")
_ENGLISH_TOKEN = re.compile(rf"\S*[$£€][\d.,]*\d\s+(?:{'|'.join(MULTIPLIERS)})\b\S*|\S+", re.I)
_GROUPED_TOKEN = re.compile(r"[^\s\d]*[1-9]\d{0,2}(?:\s\d{3})+(?!\d)\S*|\S+")
# Ligatures, Arabic presentation forms, and full-width and half-width forms.
_COMPATIBILITY_FORMS = re.compile("[\ufb00-\ufdf9\ufe70-\ufefc\uff01-\uffef]+")
# Invisible formatting, Arabic's elongation, and the punctuation that Armenian puts inside words.
_IGNORED = regex.compile(rf"(?![{JOINERS}\u200b])[\p{{Cf}}\p{{VS}}\u0640\u055b\u055c\u055e]")
# Vowel points of Arabic, Hebrew and Syriac, and stress on Cyrillic letters.
_OPTIONAL_MARK = regex.compile(
    r"(?=\p{Mn})[\u0591-\u05c7\u0610-\u061a\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06ed"
    r"\u0730-\u074a]|(?<=\p{Cyrillic})[\u0300\u0301]"
)
_LETTER = r"(?![<>|~^`\u00b4])[\p{L}\p{M}\p{N}\p{Sk}\p{Sc}\p{Sm}\p{Co}%&@#°" + f"{JOINERS}]"
_CONNECTORS = r"-'.:/_·\u2027\u05f3\u05f4~^`"
_STANDALONE_SYMBOL = regex.compile(r"[\p{L}\p{N}\p{Co}\p{Sc}%&@#+=]")


class TextRules(msgspec.Struct, frozen=True, kw_only=True):
    """The options of version 2. conf/default.yaml explains them, in the section `text`."""

    version: Literal[2] = 2
    letters: str = ""
    remove_marks: bool = False
    split_characters: bool = True


class NormalizedSpan(NamedTuple):
    """The words that stand for the characters from `start` to `end` of a text."""

    start: int
    end: int
    words: tuple[str, ...]


def starts_unspaced_character(text: str) -> bool:
    """Return whether `text` starts with an `UNSPACED_LETTER` that never joins the previous one."""
    return bool(UNSPACED_LETTER.match(text)) and not regex.match(r"\p{GCB=SpacingMark}", text)


def normalize_text(text: str, language: str | None, rules: TextRules) -> list[str]:
    """Return the words and tags of a text."""
    if NEEDS_CONTEXT.search(text):
        return [word for span in iterate_spans(text, language, rules) for word in span.words]
    return [word for token in text.split() for word in _split_token(token, language, rules)]


def iterate_spans(text: str, language: str | None, rules: TextRules) -> Iterator[NormalizedSpan]:
    """Normalize each token. An annotation, or a numeral such as `1 000`, may include spaces."""
    token_pattern = _TOKEN
    if language == "en":
        token_pattern = _ENGLISH_TOKEN
    elif language in DECIMAL_COMMA_LANGUAGES:
        token_pattern = _GROUPED_TOKEN
    position = 0
    previous_word = ""
    for start, end, tag in [*find_annotations(text), (len(text), len(text), None)]:
        for token in _iterate_tokens(token_pattern, text, position, start, rules):
            words: list[str] = []
            for word in _split_token(" ".join(token[0].split()), language, rules):
                words += _spell_word(word, language, previous_word, rules)
                previous_word = word
            yield NormalizedSpan(token.start(), token.end(), tuple(words))
        if tag is not None and tag not in RESERVED_SYMBOLS:
            yield NormalizedSpan(start, end, (unicodedata.normalize("NFC", tag),))
        position = end


def _iterate_tokens(
    pattern: re.Pattern[str], text: str, start: int, end: int, rules: TextRules
) -> Iterator[re.Match[str]]:
    """Find the tokens in part of a text, in which each unspaced character may be one."""
    if rules.split_characters and not text.isascii():
        for character in _UNSPACED_CHARACTER.finditer(text, start, end):
            yield from pattern.finditer(text, start, character.start())
            yield character
            start = character.end()
    yield from pattern.finditer(text, start, end)


def _spell_word(word: str, language: str | None, previous_word: str, rules: TextRules) -> list[str]:
    spelling = None if word.isalpha() else spell_numeral(word, language, previous_word)
    if spelling is None:
        return word.split()
    return [part for spelled in spelling for part in _split_token(spelled, language, rules)]


@cache
def _compile_word_pattern(extra_letters: str) -> regex.Pattern:
    letter = f"(?:{_LETTER}"
    letter += "".join(f"|{regex.escape(character)}" for character in extra_letters) + ")"
    sign = rf"(?<!{letter}|[-.])-?\.?(?=[$£€]?\d)"
    connector = rf"[{_CONNECTORS}]|-'|'-|\.-|\*+|(?<=\d)(?:,(?=\d)| )"
    return regex.compile(rf"(?:{sign})?{letter}++(?:(?:{connector}){letter}++)*")


@lru_cache(maxsize=1 << 18)
def _split_token(token: str, language: str | None, rules: TextRules) -> tuple[str, ...]:
    """Return the lowercase words of one token, with numerals as written."""
    if token.isascii() and token.isalpha():
        return (convert_to_lowercase(token, language),)
    token = _COMPATIBILITY_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), token)
    token = convert_to_lowercase(_IGNORED.sub("", token), language)
    token = re.sub("[\u2010\u2011]", "-", token)
    if rules.remove_marks:
        token = _OPTIONAL_MARK.sub("", token)
    if rules.split_characters:
        token = _UNSPACED_CHARACTER.sub(lambda match: f"\n{match[0]}\n", token)
    letters = rules.letters.replace("’", "'")
    return tuple(
        word
        for word in _compile_word_pattern(letters).findall(token)
        if _STANDALONE_SYMBOL.search(word) and word not in RESERVED_SYMBOLS
    )
