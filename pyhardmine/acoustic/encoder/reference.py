"""encoder.json, which identifies the pretrained encoder that a head was trained on."""

from pathlib import Path
from typing import Annotated

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json

REFERENCE_FILE = "encoder.json"
FORMAT_VERSION = 2
TUNED_LAYERS_FILE = "tuned_layers.safetensors"
ENCODER_FRAME_SECONDS = 0.02
STACKED_FRAME_COUNT = 2
FRAME_SECONDS = STACKED_FRAME_COUNT * ENCODER_FRAME_SECONDS


class EncoderReference(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of encoder.json.

    Attributes:
        format: Also fixes how features are computed from the encoder: see `extraction`.
        model: A name on the hub, or the absolute path of a directory.
        revision: The commit on the hub, or the digest of the directory's model files.
        layers: The number of frozen layers, whose output is cached.
        pack: Whether utterances share windows. Since format 2.
        tuned_layers: The number of further layers, in `TUNED_LAYERS_FILE`. Since format 2.
    """

    format: int
    model: str
    revision: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]+$")]
    layers: Annotated[int, msgspec.Meta(ge=1)]
    pack: bool = False
    tuned_layers: Annotated[int, msgspec.Meta(ge=0)] = 0


class _FormatField(msgspec.Struct):
    format: int


def validate_format(path: Path, format_version: int, latest_version: int) -> None:
    """Raise a `UserError` unless this release can read a model file of that format."""
    if not 1 <= format_version <= latest_version:
        raise UserError(
            f"{path} has format {format_version}, and this version reads formats up to "
            f"{latest_version}. Upgrade pyhardmine."
        )


def read_reference(model_directory: Path) -> EncoderReference:
    """Read a model directory's encoder.json."""
    path = model_directory / REFERENCE_FILE
    if not path.is_file():
        raise UserError(
            f"{model_directory} has no {REFERENCE_FILE}. Copy it again, or train again."
        )
    validate_format(path, read_json(path, _FormatField).format, FORMAT_VERSION)
    return read_json(path, EncoderReference)
