"""Spelling numerals as they are said. One whose reading is unknown is left as written."""

import re
from typing import TYPE_CHECKING

from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    import num2words
else:
    num2words = import_lazily("num2words")

MAX_DIGIT_COUNT = 12
MAX_UNGROUPED_DIGIT_COUNT = 6
"""A longer run of digits is usually a telephone or account number, unless it ends in 000."""
DECIMAL_COMMA_LANGUAGES = frozenset({
    "az", "be", "ca", "cs", "da", "de", "eo", "es", "fi", "fr", "hu", "id", "is", "it", "lt",
    "lv", "nl", "no", "pl", "pt", "ro", "ru", "sk", "sl", "sr", "sv", "tg", "tr", "uk", "vi",
})  # fmt: skip
"""These group thousands with a space or a period."""
MULTIPLIERS = ("thousand", "million", "billion", "trillion")

_MAX_AMHARIC_NUMBER = 999  # num2words fails, or never returns, for most larger ones
_ENGLISH_NUMERAL = re.compile(
    r"(?P<sign>[-−])?(?P<currency>[$£€])?(?P<whole>[1-9]\d{0,2}(?:,\d{3})+|\d+)?"
    rf"(?:\.(?P<fraction>\d+))?(?P<suffix>%|st|nd|rd|th|'?s| (?:{'|'.join(MULTIPLIERS)}))?"
)
_GROUPED_NUMERAL = re.compile(r"(?P<sign>[-−])?(?P<whole>[1-9]\d{0,2}(?:[. ]\d{3})+|\d+)")
_CURRENCY_UNITS = {
    "$": (("dollar", "dollars"), ("cent", "cents")),
    "€": (("euro", "euros"), ("cent", "cents")),
    "£": (("pound", "pounds"), ("penny", "pence")),
}
_MONTHS = frozenset({
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
})  # fmt: skip
_WORDS_BEFORE_YEARS = _MONTHS | {"in", "since", "until", "year", "circa"}


def spell_integer(number: int, language: str, form: str = "cardinal") -> list[str] | None:
    """Return the words of a number in one of num2words's forms, or None if it cannot spell it."""
    if language not in num2words.CONVERTER_CLASSES:
        return None
    if language == "am" and not 0 <= number <= _MAX_AMHARIC_NUMBER:
        return None
    try:
        spelling = num2words.num2words(number, lang=language, to=form)
    except LookupError, OverflowError, TypeError, ValueError:
        return None
    return re.sub("[-,]", " ", spelling.lower()).split()


def spell_digits(digits: str, language: str) -> list[str] | None:
    """Read a number one digit at a time."""
    spellings = [spell_integer(int(digit), language) for digit in digits]
    if not all(spellings):
        return None
    return [word for words in spellings for word in words or []]


def spell_numeral(word: str, language: str | None, previous_word: str) -> list[str] | None:
    """Return the words that a numeral stands for, or None if its reading is unknown.

    Args:
        word: Lowercase, and without surrounding punctuation. It may contain spaces.
        language: An ISO 639-1 code.
        previous_word: It tells English years and dates from quantities.
    """
    if language == "en":
        return _spell_english(word, previous_word)
    match = _GROUPED_NUMERAL.fullmatch(word)
    if language is None or match is None:
        return None
    if not match["whole"].isdecimal() and language not in DECIMAL_COMMA_LANGUAGES:
        return None
    return _spell_whole_number(match["whole"], language, is_negative=bool(match["sign"]))


def _spell_whole_number(text: str, language: str, *, is_negative: bool = False) -> list[str] | None:
    digits = re.sub(r"\D", "", text)
    if len(digits) > MAX_DIGIT_COUNT:
        return None
    if int(digits[0]) == 0:  # a code, such as 007
        return None if is_negative else spell_digits(digits, language)
    if digits == text and len(digits) > MAX_UNGROUPED_DIGIT_COUNT and int(digits) % 1000:
        return None
    return spell_integer(-int(digits) if is_negative else int(digits), language)


def _spell_english(word: str, previous_word: str) -> list[str] | None:
    if word == "%":
        return ["percent"]
    match = _ENGLISH_NUMERAL.fullmatch(word)
    if match is None or not (match["whole"] or match["fraction"]):
        return None
    whole, fraction, suffix = match["whole"] or "", match["fraction"], match["suffix"] or ""
    if len(whole.replace(",", "")) > MAX_DIGIT_COUNT:
        return None
    if whole + suffix == word and suffix != "%" and not suffix.startswith(" "):
        return _spell_english_integer(whole, suffix, previous_word)
    words = _spell_english_decimal(whole, fraction)
    if words is None:
        return None
    if currency := match["currency"]:
        words = _spell_english_money(words, whole, fraction, currency, suffix)
    elif suffix == "%":
        words.append("percent")
    elif suffix:
        return None
    return ["minus", *words] if words and match["sign"] else words


def _spell_english_integer(text: str, suffix: str, previous_word: str) -> list[str] | None:
    """Spell a quantity, an ordinal, a day of the month, a year or a decade."""
    number = int(text.replace(",", ""))
    earliest_year = 1100 if previous_word in _WORDS_BEFORE_YEARS or suffix else 1900
    is_year = len(text) == 4 and earliest_year <= number < 2100
    is_day = previous_word in _MONTHS and 1 <= number <= 31
    if suffix.endswith("s"):
        words = spell_integer(number, "en", "year" if is_year else "cardinal")
        if words is None or not number or number % 10:
            return None
        return [*words[:-1], f"{words[-1]}s".replace("tys", "ties")]
    if suffix or is_day:
        return spell_integer(number, "en", "ordinal")
    if is_year:
        return spell_integer(number, "en", "year")
    return _spell_whole_number(text, "en")


def _spell_english_decimal(whole: str, fraction: str | None) -> list[str] | None:
    words = _spell_whole_number(whole, "en") if whole else []
    if words is None or fraction is None:
        return words
    return [*words, "point", *(spell_digits(fraction, "en") or [])]


def _spell_english_money(
    amount_words: list[str], whole: str, fraction: str | None, currency: str, suffix: str
) -> list[str] | None:
    units, subunits = _CURRENCY_UNITS[currency]
    if suffix.startswith(" "):
        return [*amount_words, suffix.strip(), units[1]]
    if suffix or (fraction is not None and len(fraction) != 2):
        return None
    unit_count = int(whole.replace(",", "") or 0)
    subunit_count = int(fraction or 0)
    words = []
    if unit_count or not subunit_count:
        words += _spell_count(unit_count, *units)
    if subunit_count:
        words += _spell_count(subunit_count, *subunits)
    return words


def _spell_count(count: int, singular: str, plural: str) -> list[str]:
    return [*(spell_integer(count, "en") or []), singular if count == 1 else plural]
