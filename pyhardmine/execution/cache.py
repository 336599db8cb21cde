"""Cache records, which tie an output directory to the inputs that produced it.

A record is written last, so a directory without one is unfinished.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from pyhardmine.common.files import DIGEST_LENGTH, compute_file_digest
from pyhardmine.common.json_files import write_json
from pyhardmine.execution.relocation import TABLE_SUFFIX, find_relocation, relocate_table

RECORD_FILE = ".record.json"
MISSING_DIGEST = "absent"


class CacheRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The record of a finished step. Paths are relative to its output directory.

    Attributes:
        format: Format 1 has no `versions`, and a key from `compute_format_1_key`.
        key: The step's cache key.
        versions: The version of this step and of every nested one, by `module:class`.
        inputs: The digest of each input path.
        outputs: The visible files directly in the output directory.
        nested_directories: Output directories of the steps that this one ran or reused.
        cpu_seconds: CPU time, excluding that of nested steps.
        stage: The stage of run.sh that requested the step; None for a nested step.
    """

    format: Literal[1, 2] = 1
    key: str
    versions: dict[str, int] = {}
    inputs: dict[str, str]
    outputs: list[str]
    nested_directories: list[str] = msgspec.field(name="parts")
    cpu_seconds: float
    stage: str | None

    def find_missing_outputs(self, output_directory: Path) -> list[str]:
        """Return the names of the recorded outputs that have been deleted."""
        return [name for name in self.outputs if not (output_directory / name).exists()]


def read_cache_record(directory: Path) -> CacheRecord | None:
    """Return a directory's record, or None if it has no readable one."""
    try:
        return msgspec.json.decode((directory / RECORD_FILE).read_bytes(), type=CacheRecord)
    except FileNotFoundError, NotADirectoryError, msgspec.DecodeError:
        return None


def write_cache_record(directory: Path, record: CacheRecord) -> None:
    """Write a directory's record, which marks it as finished."""
    write_json(directory / RECORD_FILE, record)


def list_visible_files(directory: Path) -> list[Path]:
    """List the files directly in a directory, in sorted order, except hidden ones."""
    paths = directory.iterdir()
    return sorted(path for path in paths if path.is_file() and not path.name.startswith("."))


def compute_fingerprint(value: object) -> str:
    """Return a hexadecimal digest of a value's JSON encoding."""
    encoded_value = msgspec.json.encode(value, order="sorted")
    return hashlib.sha256(encoded_value).hexdigest()[:DIGEST_LENGTH]


def _compute_content_digest(path: Path) -> str:
    """Digest a file, as it was before any move of its work directory."""
    location = find_relocation(path) if path.suffix == TABLE_SUFFIX else None
    if location is None:
        return compute_file_digest(path)
    text = relocate_table(path.read_text("utf-8"), location.current, location.original)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def compute_digest(path: Path) -> str:
    """Return the digest of a file, or of the visible files directly in a directory."""
    if path.is_dir():
        files = list_visible_files(path)
        return compute_fingerprint({file.name: _compute_content_digest(file) for file in files})
    if path.exists():
        return _compute_content_digest(path)
    return MISSING_DIGEST


def compute_format_1_key(input_paths: Iterable[Path | None], parameters: object = None) -> str:
    """Return the key that a record of format 1 holds for these inputs and parameters."""
    digests = [compute_digest(path) for path in input_paths if path is not None]
    return compute_fingerprint([digests, parameters])
