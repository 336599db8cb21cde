"""Running a pretrained encoder.

Each window is encoded on one thread, so features do not depend on the thread count. Stored heads
were trained on these features: a change to the constants needs a new format of encoder.json.
"""

import copy
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, override

import numpy as np
import soxr
import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from pyhardmine.acoustic.encoder.packing import encode_group, group_consecutive
from pyhardmine.acoustic.encoder.reference import (
    ENCODER_FRAME_SECONDS,
    STACKED_FRAME_COUNT,
    EncoderReference,
)
from pyhardmine.acoustic.encoder.sources import ALTERNATIVES
from pyhardmine.common.errors import UserError, get_first_line
from pyhardmine.common.messages import format_names
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.audio import Samples
from pyhardmine.execution.process import release_freed_memory, retain_freed_memory
from pyhardmine.execution.resources import get_gpu_request, get_thread_count
from pyhardmine.formats.archives import FloatArray
from pyhardmine.training.devices import choose_device, configure_torch, enable_mixed_precision
from pyhardmine.training.hub import WHISPER_TYPE, silence_transformers
from pyhardmine.training.whisper_network import load_whisper_encoder

SAMPLE_RATE = 16000
SAMPLES_PER_FRAME = round(SAMPLE_RATE * ENCODER_FRAME_SECONDS)
# Lengths in encoder frames.
WINDOW_FRAMES = 1500
CONTEXT_FRAMES = 100
"""What a window of a long utterance discards on each side that has a neighboring window."""
WHISPER_PADDING_FRAMES = 25
MAX_GPU_THREADS = 2
GROUPS_PER_RELEASE = 4


def prepare_waveform(samples: Samples, sample_rate: int) -> Samples:
    """Resample, and pad to a positive whole number of stacked frames."""
    if sample_rate != SAMPLE_RATE:
        samples = soxr.resample(samples, sample_rate, SAMPLE_RATE)
    stack_size = STACKED_FRAME_COUNT * SAMPLES_PER_FRAME
    stack_count = max(1, math.ceil(len(samples) / stack_size))
    return np.pad(samples, (0, stack_count * stack_size - len(samples)))


class PretrainedEncoder(ABC):
    """The first layers of a pretrained model, without any final normalization."""

    padding_frames = 1
    """The silence after each window. One frame covers the overhang of the last analysis window."""

    def __init__(self, network: Any, preprocessor: Any, device: torch.device) -> None:
        self._shared_network = network.requires_grad_(requires_grad=False).eval().to(device)
        self._preprocessor = preprocessor
        self._device = device

    def encode_samples(self, samples: Samples) -> FloatArray:
        """Return shape (frames, `STACKED_FRAME_COUNT` * hidden size). This is thread-safe.

        Args:
            samples: The result of `prepare_waveform`, or a concatenation of such results.
        """
        frame_count = len(samples) // SAMPLES_PER_FRAME
        max_frames = WINDOW_FRAMES - self.padding_frames
        window_count = 1
        if frame_count > max_frames:
            window_count = math.ceil(frame_count / (max_frames - 2 * CONTEXT_FRAMES))
        outputs = []
        for window_index in range(window_count):
            start = frame_count * window_index // window_count
            end = frame_count * (window_index + 1) // window_count
            context_start = max(0, start - CONTEXT_FRAMES)
            context_end = end + CONTEXT_FRAMES
            window = samples[context_start * SAMPLES_PER_FRAME : context_end * SAMPLES_PER_FRAME]
            outputs.append(self._encode_window(window)[start - context_start : end - context_start])
        return np.concatenate(outputs).reshape(frame_count // STACKED_FRAME_COUNT, -1)

    def _encode_window(self, samples: Samples) -> FloatArray:
        padded_samples = np.pad(samples, (0, self.padding_frames * SAMPLES_PER_FRAME))
        inputs = self._preprocessor(
            padded_samples, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt"
        )
        values = inputs[self._shared_network.main_input_name].to(self._device)
        with torch.no_grad(), enable_mixed_precision(self._device):
            frames = self._run_network(self._get_thread_network(), values)[0]
        expected_count = len(samples) // SAMPLES_PER_FRAME
        if not expected_count <= len(frames) <= expected_count + self.padding_frames:
            raise UserError(
                f"The encoder returned {len(frames)} frames for {len(samples) / SAMPLE_RATE:g} s, "
                f"so its frame shift is not {ENCODER_FRAME_SECONDS} s. Choose another encoder."
            )
        return frames.float().cpu().numpy()

    def _get_thread_network(self) -> Any:
        return self._shared_network

    @abstractmethod
    def _run_network(self, network: Any, values: Tensor) -> Tensor:
        """Map the preprocessor's output to shape (1, encoder frames, hidden size)."""


class WhisperEncoder(PretrainedEncoder):
    """Whisper's encoder, on a window as short as the audio instead of one padded to 30 s."""

    padding_frames = WHISPER_PADDING_FRAMES

    @override
    def _run_network(self, network: Any, values: Tensor) -> Tensor:
        convolved = functional.gelu(network.conv2(functional.gelu(network.conv1(values)))).mT
        frames: Tensor = convolved + network.embed_positions.weight[: convolved.shape[1]]
        for layer in network.layers:
            frames = layer(frames)
        return frames


class Wav2Vec2Encoder(PretrainedEncoder):
    """w2v-BERT, or a model of the wav2vec2 family."""

    def __init__(self, network: Any, preprocessor: Any, device: torch.device) -> None:
        super().__init__(network, preprocessor, device)
        self._thread_state = threading.local()

    @override
    def _get_thread_network(self) -> Any:
        """Return a copy that shares the parameters, since some modules cache position encodings."""
        if not hasattr(self._thread_state, "network"):
            shared = {id(parameter): parameter for parameter in self._shared_network.parameters()}
            self._thread_state.network = copy.deepcopy(self._shared_network, shared)
        return self._thread_state.network

    @override
    def _run_network(self, network: Any, values: Tensor) -> Tensor:
        frames: Tensor = network(values).last_hidden_state
        return frames


def load_encoder(
    directory: Path, layer_count: int, device: torch.device, *, compress: bool = False
) -> PretrainedEncoder:
    """Load the first `layer_count` layers of the model in a directory that transformers saved.

    With `compress`, `compress_linear_layer` applies to Whisper's layers.
    """
    try:
        with silence_transformers():
            config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
            preprocessor = transformers.AutoFeatureExtractor.from_pretrained(
                directory, trust_remote_code=False
            )
            if config.model_type == WHISPER_TYPE:
                if config.max_source_positions < WINDOW_FRAMES:
                    raise ValueError(
                        f"max_source_positions={config.max_source_positions} < {WINDOW_FRAMES}"
                    )
                network = load_whisper_encoder(directory, layer_count, device, compress=compress)
                return WhisperEncoder(network, preprocessor, device)
            return Wav2Vec2Encoder(
                _load_wav2vec2(directory, config, layer_count), preprocessor, device
            )
    except (OSError, ValueError, RuntimeError, SafetensorError, UnpicklingError) as error:
        reason = get_first_line(error)
        raise UserError(f"Cannot load the encoder {directory}: {reason}. {ALTERNATIVES}") from None


def _load_wav2vec2(directory: Path, config: Any, layer_count: int) -> nn.Module:
    config.update(
        {
            "num_hidden_layers": layer_count,
            "add_adapter": False,
            "use_intermediate_ffn_before_adapter": False,
        }
    )
    network = _load_network(directory, config)
    is_conformer = config.model_type == "wav2vec2-conformer"
    if is_conformer or getattr(config, "do_stable_layer_norm", False):
        network.encoder.layer_norm = nn.Identity()  # in other models it precedes the layers
    module: nn.Module = network
    return module


def _load_network(directory: Path, config: Any) -> Any:
    network, loading_info = transformers.AutoModel.from_pretrained(
        directory,
        config=config,
        dtype=torch.float32,
        trust_remote_code=False,
        output_loading_info=True,
    )
    # transformers initializes missing weights randomly. Only those that are never used may be.
    missing_names = set(loading_info["missing_keys"]) - {"masked_spec_embed"}
    if missing_names:
        raise ValueError(f"it lacks the weights {format_names(missing_names)}")
    return network


def encode_waveforms(
    directory: Path,
    reference: EncoderReference,
    waveforms: Iterator[Samples],
    sample_rate: int,
    job_settings: JobSettings,
) -> Iterator[FloatArray]:
    """Yield the features of each waveform in order, with one window per thread."""
    device = choose_device(get_gpu_request(job_settings))
    thread_count = get_thread_count(job_settings)
    if device.type != "cpu":
        thread_count = min(thread_count, MAX_GPU_THREADS)
    retain_freed_memory()
    with configure_torch(thread_count=1):
        encoder = load_encoder(directory, reference.layers, device, compress=reference.pack)
        max_frames = WINDOW_FRAMES - encoder.padding_frames if reference.pack else 0
        groups = group_consecutive(
            (prepare_waveform(samples, sample_rate) for samples in waveforms),
            max_frames * SAMPLES_PER_FRAME,
            get_size=len,
        )
        encode = partial(encode_group, encode=encoder.encode_samples)
        with ThreadPoolExecutor(
            thread_count, initializer=torch.set_num_threads, initargs=(1,)
        ) as thread_pool:
            results = thread_pool.map(encode, groups, buffersize=4 * thread_count)
            for group_number, matrices in enumerate(results, 1):
                yield from matrices
                if group_number % GROUPS_PER_RELEASE == 0:
                    release_freed_memory()
        del encoder, encode
        release_freed_memory()
