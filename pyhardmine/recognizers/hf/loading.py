"""Loading pretrained models, and the temporary library configuration in which they run."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.text import Normalizer
from pyhardmine.execution.process import retain_freed_memory
from pyhardmine.execution.resources import get_gpu_request, get_thread_count
from pyhardmine.recognizers.hf.pretrained_model import PretrainedModel, TrainableModel
from pyhardmine.recognizers.hf.source import (
    read_config,
    report_loading_errors,
    validate_source,
)
from pyhardmine.recognizers.hf.whisper import WhisperModel
from pyhardmine.training.devices import choose_device, configure_torch
from pyhardmine.training.hub import WHISPER_TYPE, silence_transformers

if TYPE_CHECKING:
    from pyhardmine.recognizers.hf import ctc, whisper_training
else:
    ctc = import_lazily("pyhardmine.recognizers.hf.ctc")
    whisper_training = import_lazily("pyhardmine.recognizers.hf.whisper_training")

RANDOM_SEED = 0


@contextmanager
def configure_libraries(job_settings: JobSettings) -> Iterator[torch.device]:
    """Set the threads and the seeds, and silence transformers, until the block ends.

    Yields:
        The device to run on.
    """
    device = choose_device(get_gpu_request(job_settings))
    retain_freed_memory()
    with (
        configure_torch(thread_count=get_thread_count(job_settings), seed=RANDOM_SEED),
        _seed_python_and_numpy(),
        silence_transformers(),
    ):
        yield device


def load_pretrained_model(
    source: str, normalizer: Normalizer, device: torch.device
) -> TrainableModel:
    """Load a Whisper or CTC model as it was saved."""
    is_whisper = read_config(source).model_type == WHISPER_TYPE
    model_class = whisper_training.TrainableWhisperModel if is_whisper else ctc.CtcModel
    with report_loading_errors(source):
        return model_class(source, normalizer, device)


def load_inference_model(
    directory: Path, normalizer: Normalizer, device: torch.device
) -> PretrainedModel:
    """Load a model that will only decode and align, which for Whisper takes far less memory."""
    source = str(directory)
    if read_config(source).model_type != WHISPER_TYPE:
        return load_pretrained_model(source, normalizer, device)
    with report_loading_errors(source):
        return WhisperModel(source, normalizer, device)


def import_pretrained_model(
    source: str, normalizer: Normalizer, device: torch.device
) -> TrainableModel:
    """Validate and load a published model, and configure it for the normalizer's language."""
    validate_source(source, normalizer.language)
    model = load_pretrained_model(source, normalizer, device)
    with report_loading_errors(source):
        model.select_language()
    return model


@contextmanager
def _seed_python_and_numpy() -> Iterator[None]:
    """Seed the other global generators, from which some models draw for layer drop."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(RANDOM_SEED)
    np.random.seed(RANDOM_SEED)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
