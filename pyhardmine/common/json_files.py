"""Typed reading and atomic writing of JSON and JSON Lines."""

import os
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines, write_atomically

ROWS_PER_WRITE = 1000


def parse_json[T](
    text: str | bytes, value_type: type[T], location: str, advice: str, *, strict: bool = True
) -> T:
    """Parse and validate one JSON value.

    Args:
        text: The JSON text.
        value_type: The type that the value must have.
        location: The file and line, which start an error message.
        advice: What the user should do, which ends an error message.
        strict: If false, a number may be written as a string.
    """
    try:
        return msgspec.json.decode(text, type=value_type, strict=strict)
    except RecursionError:
        raise UserError(f"{location}: JSON nested hundreds of levels deep. {advice}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{location}: {error}. {advice}") from None


def read_json[T](path: Path, value_type: type[T]) -> T:
    """Read a JSON file that `write_json` wrote."""
    advice = "The file is damaged, or a later pyhardmine wrote it."
    return parse_json(path.read_bytes(), value_type, str(path), advice)


def read_json_lines[T](
    path: Path, value_type: type[T], advice: str, *, strict: bool = True
) -> Iterator[tuple[int, T]]:
    """Yield the line number and value of each line that is not blank. See `parse_json`."""
    for line_number, line in read_lines(path):
        if line.strip():
            location = f"{path}:{line_number}"
            yield line_number, parse_json(line, value_type, location, advice, strict=strict)


def write_json(path: Path, value: object) -> None:
    """Write indented JSON atomically, and flush it to disk."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        stream.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
        stream.flush()
        os.fsync(stream.fileno())


def write_json_lines(path: Path, rows: Iterable[object]) -> None:
    """Write one JSON value per line, atomically."""
    encoder = msgspec.json.Encoder()
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        for batch in batched(rows, ROWS_PER_WRITE, strict=False):
            stream.write(encoder.encode_lines(batch))
