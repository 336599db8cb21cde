"""Version 1 of normalization, which the models and work directories that were made with it keep."""

import re
import unicodedata
from functools import lru_cache

from pyhardmine.data.numerals import spell_digits, spell_integer
from pyhardmine.data.tags import RESERVED_SYMBOLS, TAG

_WORD_SEPARATOR = re.compile(r"[–—…;!?]|--+|\.\.+|,(?!\d)")
_NUMERAL = re.compile(r"[0-9]{1,12}")
_GROUPED_NUMERAL = re.compile(r"[0-9]{1,3}(,[0-9]{3})+")
_QUANTITY = re.compile(r"\$(?P<dollars>[0-9,]+)|(?P<percent>[0-9,]+)%")
# The zero-width non-joiner and joiner are part of spelling in Persian and Indic scripts.
JOINERS = "\u200c\u200d"
_PRESERVED_PUNCTUATION = "%&@#" + JOINERS
_DOTLESS_I_LANGUAGES = ("tr", "az")


def convert_to_lowercase(token: str, language: str | None) -> str:
    """Return a token in lower case, composed, and with plain apostrophes."""
    if language in _DOTLESS_I_LANGUAGES:
        token = token.replace("I", "ı").replace("İ", "i")
    return unicodedata.normalize("NFC", token.lower()).replace("’", "'")


@lru_cache(maxsize=1 << 18)
def normalize_token(token: str, language: str | None) -> tuple[str, ...]:
    """Return the zero or more words in one whitespace-delimited token."""
    token = convert_to_lowercase(token, language)
    if token.isalpha():
        return (token,)
    if tag := TAG.match(token):
        if tag[0] in RESERVED_SYMBOLS:
            return ()
        return (tag[0], *normalize_token(token[tag.end() :], language))
    words: list[str] = []
    for part in _WORD_SEPARATOR.split(token):
        punctuation = "".join(filter(_is_removable_punctuation, part))
        word = part.strip(punctuation)
        if word.strip(JOINERS):
            words += _spell_number(word, language)
    return tuple(word for word in words if word not in RESERVED_SYMBOLS)


def _is_removable_punctuation(character: str) -> bool:
    is_punctuation_or_control = unicodedata.category(character)[0] in "PC"
    return is_punctuation_or_control and character not in _PRESERVED_PUNCTUATION


def _spell_number(word: str, language: str | None) -> list[str]:
    """Spell out a whole number if `language` is supported. Return any other word unchanged."""
    digits = word
    if language == "en":
        if quantity := _QUANTITY.fullmatch(word):
            return _spell_english_quantity(quantity)
        if _GROUPED_NUMERAL.fullmatch(word):
            digits = word.replace(",", "")
    if language is None or not _NUMERAL.fullmatch(digits):
        return [word]
    if digits[0] == "0":  # a code, such as 007
        return spell_digits(digits, language) or [word]
    return spell_integer(int(digits), language) or [word]


def _spell_english_quantity(quantity: re.Match[str]) -> list[str]:
    if quantity["percent"]:
        return [*_spell_number(quantity["percent"], "en"), "percent"]
    amount = _spell_number(quantity["dollars"], "en")
    return [*amount, "dollar" if amount == ["one"] else "dollars"]
