"""Cache keys, derived from the fields of a step."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.config.settings import JobSettings, Settings
from pyhardmine.execution.cache import compute_digest, compute_fingerprint, read_cache_record


@dataclasses.dataclass(frozen=True)
class KeyedBy:
    """Metadata for `Annotated` that replaces a field's value in the cache key.

    Attributes:
        get_key: Maps the field's value to what the step's result depends on.
    """

    get_key: Callable[[Any], object]


NOT_IN_KEY = KeyedBy(lambda _: None)
"""Metadata for a field that cannot change the step's result."""


@dataclasses.dataclass(frozen=True)
class CacheKey:
    """The fingerprint of a step's fields, and the digest of each path among them."""

    fingerprint: str
    input_digests: dict[Path, str]


def compute_cache_key(value: object) -> CacheKey:
    """Compute the cache key of a value.

    A path stands for its content, and an object with a `get_cache_key` method for what that
    returns. Containers and dataclasses are traversed. A dataclass field that has its default
    value is left out, so that adding an optional field keeps existing results valid.

    Raises:
        UserError: An input is the output directory of a step, and has lost a file.
    """
    encoder = _KeyEncoder()
    return CacheKey(compute_fingerprint(encoder.encode_value(value)), encoder.input_digests)


class _KeyEncoder:
    def __init__(self) -> None:
        self.input_digests: dict[Path, str] = {}

    def encode_value(self, value: object) -> object:
        if hasattr(value, "get_cache_key"):
            return self.encode_value(value.get_cache_key())
        if dataclasses.is_dataclass(value):
            return self._encode_fields(value)
        match value:
            case Path():
                return self._encode_path(value)
            case JobSettings():
                return None
            case Settings():
                raise TypeError("A cache key must hold sections of Settings, not all of it.")
            case Mapping():
                return {key: self.encode_value(item) for key, item in value.items()}
            case list() | tuple():
                return [self.encode_value(item) for item in value]
            case _:
                return value

    def _encode_fields(self, instance: Any) -> dict[str, object]:
        encoded_fields = {}
        for field in dataclasses.fields(instance):
            value = getattr(instance, field.name)
            if field.default is not dataclasses.MISSING and value == field.default:
                continue
            for metadata in getattr(field.type, "__metadata__", ()):
                if isinstance(metadata, KeyedBy):
                    value = metadata.get_key(value)
            encoded_fields[field.name] = self.encode_value(value)
        return encoded_fields

    def _encode_path(self, path: Path) -> str:
        if path not in self.input_digests:
            _validate_input_complete(path)
            self.input_digests[path] = compute_digest(path)
        return self.input_digests[path]


def _validate_input_complete(path: Path) -> None:
    record = read_cache_record(path)
    if record is None:
        return
    if missing_names := record.find_missing_outputs(path):
        producer = f"Stage {record.stage}" if record.stage else "The command that wrote it"
        raise UserError(f"{path} lacks {format_names(missing_names)}. {producer} makes it again.")
