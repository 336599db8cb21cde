"""Kaldi's text tables, in which each line is a key followed by a value."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import override

from pyhardmine.common.errors import raise_errors
from pyhardmine.common.files import read_blocks, write_lines

type Seconds = float
type Transcripts = Mapping[str, list[str]]
"""Words by utterance id."""


def parse_number(text: str) -> float | None:
    """Return the finite number in `text`, or None if it is not one."""
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def parse_time(text: str) -> Seconds | None:
    """Parse seconds, or `[hours:]minutes:seconds`, with a decimal point or comma."""
    *larger_units, seconds_text = text.replace(",", ".").split(":")
    seconds = parse_number(seconds_text)
    if len(larger_units) > 2 or not all(
        unit.isdecimal() and len(unit) < 9 for unit in larger_units
    ):
        return None
    if seconds is None:
        return None
    return seconds + sum(
        int(unit) * 60.0**power for power, unit in enumerate(reversed(larger_units), 1)
    )


def read_rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, key and value of each line that is not blank."""
    for first_line_number, block in read_blocks(path):
        for line_number, line in enumerate(block.split("\n"), first_line_number):
            if fields := line.split(None, 1):
                yield line_number, fields[0], fields[1].rstrip() if len(fields) > 1 else ""


def read_table(path: Path) -> dict[str, str]:
    """Read a table in file order. Identical duplicate lines are accepted.

    Raises:
        UserError: A key has two different values.
    """
    table: dict[str, str] = {}
    errors = []
    for line_number, key, value in read_rows(path):
        if table.setdefault(key, value) != value:
            errors.append(
                f"{path}:{line_number}: {key} is '{value}' here, but '{table[key]}' on an earlier "
                "line. Keep one of the two."
            )
    raise_errors(errors)
    return table


def find_location(path: Path, keys: Container[str]) -> str:
    """Return `path:line` of the first row with one of `keys`, or `path` if there is none."""
    for line_number, key, _ in read_rows(path):
        if key in keys:
            return f"{path}:{line_number}"
    return str(path)


def write_table(path: Path, table: Mapping[str, object]) -> None:
    """Write a table atomically, sorted by key as Kaldi requires."""
    # Code point order is the byte order of UTF-8, which is what Kaldi's C locale sorts by.
    write_lines(path, (f"{key} {table[key]}".rstrip() for key in sorted(table)))


def read_transcripts(path: Path) -> dict[str, list[str]]:
    """Read a Kaldi `text` file as words by utterance id."""
    return {utterance_id: text.split() for utterance_id, text in read_table(path).items()}


def write_transcripts(path: Path, transcripts: Mapping[str, Sequence[str]]) -> None:
    """Write words by utterance id as a Kaldi `text` file."""
    lines = {utterance_id: " ".join(words) for utterance_id, words in transcripts.items()}
    write_table(path, lines)


class LazyTranscripts(Mapping[str, list[str]]):
    """A Kaldi `text` file whose lines are split into words on access, to save memory."""

    def __init__(self, path: Path) -> None:
        """Read the lines of `path`."""
        self._lines = read_table(path)

    def get_texts(self, utterance_ids: Iterable[str]) -> list[str]:
        """Return the words of each of these utterances, as the file has them."""
        return list(map(self._lines.__getitem__, utterance_ids))

    @override
    def __getitem__(self, utterance_id: str) -> list[str]:
        return self._lines[utterance_id].split()

    @override
    def __contains__(self, utterance_id: object) -> bool:
        return utterance_id in self._lines

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    @override
    def __len__(self) -> int:
        return len(self._lines)
