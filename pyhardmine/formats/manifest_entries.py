"""The entry to which every kind of manifest is converted, and reading entries from JSON."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from pyhardmine.common.files import MAX_DOCUMENT_CHARACTERS, read_blocks, read_document
from pyhardmine.common.json_files import parse_json, read_json_lines
from pyhardmine.data.tables import Seconds

AMBIGUOUS_CHANNEL = -1
"""A sheet's only channel number is 1, which may be the first channel or the second."""

_ADVICE = "Expected a NeMo or Lhotse manifest."


class ManifestEntry(msgspec.Struct):
    """A line of a NeMo manifest. The other kinds are converted to it.

    Attributes:
        duration: Without `offset`, it counts from the start of the file.
        channel_selector: NeMo's name for `channel`, which is zero-based.
    """

    audio_filepath: str
    text: str | None = None
    offset: Seconds | None = None
    duration: Seconds | None = None
    speaker: str | int | None = None
    speaker_id: str | int | None = None
    id: str | int | None = None
    channel: int | None = None
    channel_selector: int | list[int] | str | None = None


class CommandEntry(ManifestEntry):
    """An entry whose `audio_filepath` is a shell command. No JSON or sheet is parsed as one."""


type NumberedEntry = tuple[int, ManifestEntry]
"""An entry with its line number or, in a JSON array, its position from 1."""


def read_json_entries[T](path: Path, entry_type: type[T]) -> Iterator[tuple[int, T]]:
    """Read one JSON array of entries, or one entry on each line."""
    first_block = next(
        (block for _, block in read_blocks(path, MAX_DOCUMENT_CHARACTERS) if block.strip()), ""
    )
    if not first_block.lstrip().startswith("["):
        return read_json_lines(path, entry_type, _ADVICE, strict=False)
    entries = parse_json(read_document(path), list[entry_type], str(path), _ADVICE, strict=False)  # type: ignore[valid-type]
    return enumerate(entries, 1)
