"""A model directory for the Whisper whose lower layers give backend `encoder` its features.

It holds model.json and encoder.json. The weights remain where encoder.json says that they are.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import override

from pyhardmine.acoustic.encoder.reference import REFERENCE_FILE, EncoderReference, read_reference
from pyhardmine.acoustic.encoder.sources import GENERATION_CONFIG_FILE, fetch_recognizer
from pyhardmine.common.json_files import write_json
from pyhardmine.decoding.metadata import ModelMetadata, write_metadata
from pyhardmine.execution.step import Step
from pyhardmine.recognizers.hf.constants import WEIGHTS_DIGEST_FILE, WEIGHTS_DIRECTORY
from pyhardmine.recognizers.hf.source import ENGLISH, get_language_token


def find_shared_encoder(model_directory: Path) -> EncoderReference | None:
    """Return the encoder that a pretrained model shares, or None if it has its own weights."""
    has_weights = (model_directory / WEIGHTS_DIGEST_FILE).exists()
    return None if has_weights else read_reference(model_directory)


def fetch_weights(model_directory: Path) -> Path:
    """Return the directory from which transformers loads a pretrained model."""
    reference = find_shared_encoder(model_directory)
    return model_directory / WEIGHTS_DIRECTORY if reference is None else fetch_recognizer(reference)


def can_transcribe(reference: EncoderReference, language: str) -> bool:
    """Return whether an encoder is part of a Whisper recognizer that knows a language."""
    config_path = fetch_recognizer(reference) / GENERATION_CONFIG_FILE
    if not config_path.exists():
        return False
    config = json.loads(config_path.read_bytes())
    if config.get("is_multilingual"):
        return get_language_token(language) in config["lang_to_id"]
    return language == ENGLISH and "no_timestamps_token_id" in config


@dataclass(frozen=True, kw_only=True)
class WriteSharedModel(Step):
    """Writes model.json and encoder.json."""

    reference: EncoderReference
    metadata: ModelMetadata

    @override
    def run(self) -> None:
        (self.output_directory / WEIGHTS_DIGEST_FILE).unlink(missing_ok=True)
        shutil.rmtree(self.output_directory / WEIGHTS_DIRECTORY, ignore_errors=True)
        write_json(self.output_directory / REFERENCE_FILE, self.reference)
        write_metadata(self.output_directory, self.metadata)
