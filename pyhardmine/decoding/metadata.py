"""model.json, which every model directory has, whatever its backend."""

from pathlib import Path
from typing import Literal

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer, read_normalizer

METADATA_FILE = "model.json"
# What a student's model directory also holds, if it is combined with its teacher.
COMBINATION_FILE = "combination.json"
TEACHER_DIRECTORY = "teacher"


class DecodingWeights(msgspec.Struct, frozen=True):
    """The weights with which the best path is chosen from a lattice."""

    lm_weight: float
    insertion_bonus: float = 0.0


class ModelMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of model.json.

    Attributes:
        format: The version of this layout.
        backend: The name of the backend in the registry.
        sample_rate: The rate at which the model reads audio, in Hz.
        normalizer: The normalization of its training transcripts.
        lang: The lang directory to decode with, relative to the model directory.
        weights: The decoding weights to use without tuning.
        training_seconds: The duration of its training audio.
    """

    format: Literal[1] = 1
    backend: str
    sample_rate: int
    normalizer: Normalizer = msgspec.field(name="normaliser")
    lang: str | None
    weights: DecodingWeights
    training_seconds: float


def read_metadata(model_directory: Path) -> ModelMetadata:
    """Read a model directory's model.json."""
    if not (model_directory / METADATA_FILE).is_file():
        raise UserError(f"{model_directory} has no {METADATA_FILE}. Give a model directory.")
    return read_json(model_directory / METADATA_FILE, ModelMetadata)


def read_directory_normalizer(directory: Path) -> Normalizer:
    """Read the normalizer of a prepared data directory, or else of a model directory."""
    if (directory / NORMALIZER_FILE).exists():
        return read_normalizer(directory)
    return read_metadata(directory).normalizer


def write_metadata(model_directory: Path, metadata: ModelMetadata) -> None:
    """Write a model directory's model.json."""
    write_json(model_directory / METADATA_FILE, metadata)
