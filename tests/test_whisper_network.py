"""Whisper's layers for inference: their weights, and the memory that they and a batch take."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from toy_encoders import write_encoder

from pyhardmine.data.text import Normalizer
from pyhardmine.recognizers.hf import inference
from pyhardmine.recognizers.hf.whisper_config import (
    has_short_windows,
    is_fine_tuned,
    record_fine_tuning,
)
from pyhardmine.recognizers.hf.whisper_decoder import UNQUANTIZED_SUFFIXES, IncrementalDecoder
from pyhardmine.recognizers.hf.whisper_encoder import encode_spectrograms
from pyhardmine.training import devices
from pyhardmine.training.whisper_network import load_whisper_network

CPU = torch.device("cpu")
IMPORT_SCRIPT = """
import json, sys
from pyhardmine.acoustic.encoder import extraction, tuned_layers
from pyhardmine.recognizers.hf import loading, shared_inference
print(json.dumps(list(sys.modules)))
"""


def save_network(network, directory, layout):
    if layout == "pickle":
        network.config.save_pretrained(directory)
        torch.save(network.state_dict(), directory / "pytorch_model.bin")
    elif layout == "no_prefix":
        network.model.save_pretrained(directory)
    else:
        network.to(torch.float16 if layout == "float16" else torch.float32)
        network.save_pretrained(directory, max_shard_size="100KB" if layout == "shards" else "1GB")
    network.generation_config.save_pretrained(directory)


@torch.no_grad()
def compute_logits(network):
    spectrograms = torch.randn(1, 24, 100, generator=torch.Generator().manual_seed(0))
    with devices.enable_mixed_precision(CPU):
        states = encode_spectrograms(network.model.encoder, spectrograms, pad_window=True)
        decoder = IncrementalDecoder(network, list(states))
        return network.proj_out(decoder.append_tokens(torch.tensor([[1, 2, 3]]))[0])


@pytest.fixture
def original_network(tmp_path):
    directory = write_encoder(tmp_path / "original", "whisper")
    return transformers.WhisperForConditionalGeneration.from_pretrained(directory)


@pytest.mark.parametrize("layout", ["shards", "float16", "pickle", "no_prefix"])
def test_every_saved_layout_gives_the_logits_of_transformers(
    original_network, tmp_path, monkeypatch, layout
):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: False)
    save_network(original_network, tmp_path, layout)
    network = load_whisper_network(tmp_path, CPU, compress=False)
    torch.testing.assert_close(compute_logits(network), compute_logits(original_network.float()))


def test_bfloat16_weights_do_not_change_mixed_precision_results(
    original_network, tmp_path, monkeypatch
):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: True)
    save_network(original_network, tmp_path, "shards")
    original_network.set_attn_implementation("eager")
    network = load_whisper_network(
        tmp_path, CPU, compress=True, exact_suffixes=UNQUANTIZED_SUFFIXES
    )
    assert network.proj_out.weight.dtype == torch.bfloat16
    torch.testing.assert_close(compute_logits(network), compute_logits(original_network))


def test_inference_does_not_import_the_model_classes_of_transformers():
    output = subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT])
    assert not {"transformers.modeling_utils", "torch._dynamo", "sympy"} & set(json.loads(output))


def test_the_audio_that_is_read_ahead_is_bounded_in_seconds():
    samples = np.zeros(30, np.float32)
    clips = iter([inference.AudioClip("u", 0, samples)] * 200)
    model = SimpleNamespace(
        device=CPU,
        sample_rate=1,
        make_inference_batches=lambda sample_counts: [range(len(sample_counts))],
        transcribe_batches=lambda batches: [[[] for _ in batch] for batch in batches],
        normalizer=Normalizer("en"),
    )
    next(inference.decode_clips(model, clips))
    read_seconds = (200 - len(list(clips))) * len(samples)
    assert read_seconds <= inference.CPU_BUFFER_SECONDS + len(samples)


def test_a_model_of_an_earlier_release_still_counts_as_fine_tuned():
    config = transformers.WhisperConfig()
    assert not is_fine_tuned(config)
    assert is_fine_tuned(transformers.WhisperConfig(short_windows=False))
    record_fine_tuning(config, short_windows=False)
    assert is_fine_tuned(config)
    assert not has_short_windows(config)
