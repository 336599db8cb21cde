"""Model directories for pretrained recognizers as they come, for use as teachers."""

from pathlib import Path

from msgspec.structs import replace

from pyhardmine.acoustic.encoder.sources import resolve_encoder
from pyhardmine.config.settings import Settings
from pyhardmine.data.text import Normalizer
from pyhardmine.execution.step import run_step
from pyhardmine.recognizers.hf.model_directory import make_metadata
from pyhardmine.recognizers.hf.shared_model import WriteSharedModel, can_transcribe
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.registry import (
    ENCODER_BACKEND_NAME,
    PRETRAINED_BACKEND_NAME,
    create_hf_trainer,
    open_recognizer,
)


def fetch_pretrained_recognizer(
    model_name: str, output_directory: Path, settings: Settings, normalizer: Normalizer
) -> Recognizer:
    """Write a model directory for a Hugging Face model, given by hub name or local directory."""
    model_settings = replace(
        settings,
        hf=replace(settings.hf, model=model_name),
        inputs=replace(settings.inputs, keywords=None),
    )
    return create_hf_trainer(model_settings).fetch_pretrained(output_directory, normalizer)


def has_encoder_recognizer(settings: Settings, language: str | None) -> bool:
    """Return whether the run's encoder is part of a recognizer that knows a language.

    This downloads the rest of that recognizer, unless it is cached.
    """
    if settings.backend != ENCODER_BACKEND_NAME or language is None:
        return False
    return can_transcribe(resolve_encoder(settings.encoder), language)


def write_encoder_recognizer(
    output_directory: Path, settings: Settings, normalizer: Normalizer, sample_rate: int
) -> Recognizer:
    """Write a model directory for that recognizer, which reads the features at `sample_rate`."""
    step = WriteSharedModel(
        output_directory=output_directory,
        reference=resolve_encoder(settings.encoder),
        metadata=make_metadata(PRETRAINED_BACKEND_NAME, sample_rate, normalizer, 0),
    )
    run_step(step)
    return open_recognizer(output_directory, settings)
