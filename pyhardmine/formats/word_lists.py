"""Lists of words, names and phrases, each optionally followed by its phones."""

import csv
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from pyhardmine.common.errors import ErrorCollector, UserError, raise_errors
from pyhardmine.common.files import read_lines
from pyhardmine.common.messages import format_names
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.formats.lexicons import Pronunciation

ENTRY_HEADERS = frozenset({"word", "name", "phrase", "term", "keyword"})
PRONUNCIATION_HEADERS = frozenset({"pronunciation", "phone", "phoneme"})
MAX_TITLE_ROWS = 5
MAX_PHONE_LETTERS = 3
STRESS_DIGITS = "012"

_COMMENT = re.compile(r"^\s*(#|;;;|```|sep=.\s*$).*|\s#\s.*")
_LIST_NUMBER = re.compile(r"^\s*\d+[.)]\s+")
_VARIANT_SUFFIX = re.compile(r"(?<=\S)\(\d+\)$")
_QUOTED_TEXT = re.compile(r'"[^"]*"')
_PROBABILITY = re.compile(r"[01]\.\d+")


class WordListEntry(NamedTuple):
    """A word or phrase.

    Attributes:
        location: Its file and line, as `path:line`.
        words: Its normalized words.
        pronunciation: Only a single word can have one.
    """

    location: str
    words: tuple[str, ...]
    pronunciation: Pronunciation | None


def read_word_list(
    path: Path, normalizer: Normalizer, phones: Collection[str]
) -> list[WordListEntry]:
    """Read a word list, in the format that docs/dictionaries.md describes.

    Args:
        path: Plain text, CSV or TSV.
        normalizer: Gives the words the spelling of the model's transcripts.
        phones: The model's phones, which distinguish a pronunciation from the rest of a phrase.
    """
    rows = [_split_line(line, f"{path}:{line_number}") for line_number, line in read_lines(path)]
    rows, header = _remove_header([row for row in rows if any(row.cells)], set(phones))
    parser = _RowParser(normalizer, phones)
    entries = []
    errors = ErrorCollector()
    for row in rows:
        with errors:
            entries += parser.parse_columns(row, header) if header else parser.parse_row(row)
    raise_errors(errors.messages)
    if not entries:
        raise UserError(f"{path} has no words. Write one word or phrase on each line.")
    return entries


class _Row(NamedTuple):
    location: str
    line: str
    cells: list[str]

    def get_cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


class _Header(NamedTuple):
    """The column indices of a table with several columns."""

    entry: int
    pronunciation: int | None


def _split_line(line: str, location: str) -> _Row:
    line = _LIST_NUMBER.sub("", _COMMENT.sub("", line.rstrip("\r\n")))
    unquoted_text = _QUOTED_TEXT.sub("", line)
    delimiter = next((character for character in "\t;" if character in unquoted_text), ",")
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise UserError(f"{location}: {error}. Write one word or phrase on each line.") from None
    return _Row(location, line, [cell.strip() for cell in cells])


def _find_column(row: _Row, names: Collection[str]) -> int | None:
    headers = (cell.lower().removesuffix("s") for cell in row.cells)
    return next((index for index, header in enumerate(headers) if header in names), None)


def _remove_header(rows: list[_Row], phones: set[str]) -> tuple[list[_Row], _Header | None]:
    """Return the rows after any header. Title rows may precede one that names both columns."""
    for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        if any(cell and phones.issuperset(cell.split()) for cell in row.cells):
            break  # an entry for a word such as "name"
        entry_column = _find_column(row, ENTRY_HEADERS)
        pronunciation_column = _find_column(row, PRONUNCIATION_HEADERS)
        if entry_column is not None and (index == 0 or pronunciation_column is not None):
            header = _Header(entry_column, pronunciation_column) if len(row.cells) > 1 else None
            return rows[index + 1 :], header
    return rows, None


class _RowParser:
    def __init__(self, normalizer: Normalizer, phones: Collection[str]) -> None:
        self._normalizer = normalizer
        self._phones = phones

    def parse_columns(self, row: _Row, header: _Header) -> list[WordListEntry]:
        text = row.get_cell(header.entry)
        if fields := row.get_cell(header.pronunciation).split():
            return [self._make_pronounced_entry(text, fields, row.location)]
        return self._make_plain_entries([text], row.location)

    def parse_row(self, row: _Row) -> list[WordListEntry]:
        cells = list(filter(None, row.cells))
        if len(cells) > 1:
            fields = self._drop_probability(" ".join(cells[1:]).split())
            if "\t" in row.line or self._is_pronunciation(cells[0], fields):
                return [self._make_pronounced_entry(cells[0], fields, row.location)]
        elif not row.line.lstrip().startswith('"'):
            word, *fields = cells[0].split()
            fields = self._drop_probability(fields)
            if self._is_pronunciation(word, fields):
                return [self._make_pronounced_entry(word, fields, row.location)]
        return self._make_plain_entries(cells, row.location)

    def _make_plain_entries(self, texts: Sequence[str], location: str) -> list[WordListEntry]:
        phrases = filter(None, map(self._normalize, texts))
        return [WordListEntry(location, words, None) for words in phrases]

    def _normalize(self, text: str) -> tuple[str, ...]:
        return tuple(remove_tags(self._normalizer(_VARIANT_SUFFIX.sub("", text))))

    @staticmethod
    def _drop_probability(fields: list[str]) -> list[str]:
        """Remove the pronunciation probability that precedes the phones in lexiconp.txt."""
        if len(fields) > 1 and _PROBABILITY.fullmatch(fields[0]):
            return fields[1:]
        return fields

    def _is_pronunciation(self, word: str, fields: Sequence[str]) -> bool:
        """Return whether fields are meant as phones, even mistyped ones, and not as words."""
        if all(len(field) == 1 for field in fields) and (len(word) == 1 or len(fields) < 2):
            return False  # letters, as in "M T V" and "vitamin B"
        if len(fields) == 1:
            return fields[0] in self._phones and fields[0][-1].isdigit()
        phone_count = sum(self._find_phone(field) is not None for field in fields)
        if phone_count == len(fields):
            return True
        if any(len(field.rstrip(STRESS_DIGITS)) > MAX_PHONE_LETTERS for field in fields):
            return False
        is_uppercase_code = all(map(str.isupper, fields)) and not word.isupper()
        return is_uppercase_code or 2 * phone_count > len(fields)

    def _find_phone(self, field: str, *, is_stressed: bool = False) -> str | None:
        """Return the model's phone for a field that may differ in case or in having stress."""
        for spelling in (field, field.upper(), field.lower()):
            base = spelling.rstrip(STRESS_DIGITS)
            digits = "120" if is_stressed else "012"
            for candidate in (spelling, base, *(base + digit for digit in digits)):
                if candidate in self._phones:
                    return candidate
        return None

    def _make_pronounced_entry(
        self, text: str, fields: Sequence[str], location: str
    ) -> WordListEntry:
        pronunciation: list[str] = []
        for field in fields:
            # Where stress is not given, the first vowel takes it.
            is_stressed = not any(phone[-1].isdigit() for phone in pronunciation)
            phone = self._find_phone(field, is_stressed=is_stressed)
            if phone is None:
                unknown_fields = {field for field in fields if self._find_phone(field) is None}
                raise UserError(
                    f"{location}: the model lacks the phones {format_names(unknown_fields)}. "
                    f"Use {' '.join(sorted(self._phones))}; or, if the line is a phrase, put it "
                    "in double quotes."
                )
            pronunciation.append(phone)
        words = self._normalize(text)
        if len(words) != 1:
            raise UserError(
                f"{location}: '{text}' is {len(words)} words, and a pronunciation is for one. "
                "Give each word its own line with its phones, and the phrase another line."
            )
        return WordListEntry(location, words, tuple(pronunciation))
