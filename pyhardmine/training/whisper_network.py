"""Whisper's layers, with the attribute names of transformers' classes and without dropout.

Importing those classes takes 200 MB and several seconds, and they keep a whole checkpoint mapped.
"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, override

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import GenerationConfig, WhisperConfig

from pyhardmine.common.lazy import import_lazily
from pyhardmine.training.devices import prefers_plain_attention
from pyhardmine.training.weight_loading import (
    FileEmbedding,
    TensorReaders,
    load_weights,
    open_weights,
    skip_allocation,
)

if TYPE_CHECKING:
    from transformers import activations
else:
    activations = import_lazily("transformers.activations")

EMBEDDING_MODULE = "model.decoder.embed_tokens"
EMBEDDING_WEIGHT = f"{EMBEDDING_MODULE}.weight"
OUTPUT_WEIGHT = "proj_out.weight"
MAX_BLOCK_FRAMES = 512
"""The frames that a CPU puts through a feed-forward layer at once, which bounds its temporaries."""


def _make_activation(name: str) -> Any:
    """Return an activation function. Every published model has GELU, which needs no import."""
    return nn.GELU() if name == "gelu" else activations.ACT2FN[name]


class Attention(nn.Module):
    """Multi-head attention.

    Attributes:
        is_fused: Whether to use torch's fused kernel instead of plain matrix products.
    """

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.is_fused = True
        self.head_count = head_count
        self.scaling: float = (width // head_count) ** -0.5
        self.k_proj = nn.Linear(width, width, bias=False)
        self.v_proj = nn.Linear(width, width)
        self.q_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)

    @override
    def forward(self, states: Tensor) -> Tensor:
        """Apply unmasked self-attention to shape (clips, frames, width)."""
        queries, keys, values = (
            projected.unflatten(2, (self.head_count, -1)).transpose(1, 2).contiguous()
            for projected in (
                self.q_proj(states) * self.scaling,
                self.k_proj(states),
                self.v_proj(states),
            )
        )
        if self.is_fused:
            context = functional.scaled_dot_product_attention(queries, keys, values, scale=1)
        else:
            context = (queries @ keys.mT).softmax(3) @ values
        output: Tensor = self.out_proj(context.transpose(1, 2).flatten(2))
        return output


class _Layer(nn.Module):
    """The modules that the encoder's and the decoder's layers both have."""

    def __init__(self, config: Any, head_count: int, hidden_size: int) -> None:
        super().__init__()
        self.self_attn = Attention(config.d_model, head_count)
        self.self_attn_layer_norm = nn.LayerNorm(config.d_model)
        self.activation_fn = _make_activation(config.activation_function)
        self.fc1 = nn.Linear(config.d_model, hidden_size)
        self.fc2 = nn.Linear(hidden_size, config.d_model)
        self.final_layer_norm = nn.LayerNorm(config.d_model)


class EncoderLayer(_Layer):
    """Self-attention and a feed-forward layer."""

    def __init__(self, config: Any) -> None:
        super().__init__(config, config.encoder_attention_heads, config.encoder_ffn_dim)

    @override
    def forward(self, states: Tensor, attention_mask: None = None) -> Tensor:
        """Map shape (clips, frames, width) to itself. transformers' layer requires the mask."""
        states = states + self.self_attn(self.self_attn_layer_norm(states))
        block_count = math.ceil(states.shape[1] / MAX_BLOCK_FRAMES) if states.is_cpu else 1
        return torch.cat(list(map(self._apply_feed_forward, states.chunk(block_count, 1))), 1)

    def _apply_feed_forward(self, states: Tensor) -> Tensor:
        residual: Tensor = self.fc2(self.activation_fn(self.fc1(self.final_layer_norm(states))))
        return states + residual


class _DecoderLayer(_Layer):
    def __init__(self, config: Any) -> None:
        super().__init__(config, config.decoder_attention_heads, config.decoder_ffn_dim)
        self.encoder_attn = Attention(config.d_model, config.decoder_attention_heads)
        self.encoder_attn_layer_norm = nn.LayerNorm(config.d_model)


class Encoder(nn.Module):
    """The modules of the encoder's convolutions and first `layer_count` layers."""

    main_input_name = "input_features"

    def __init__(self, config: Any, layer_count: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(config.num_mel_bins, config.d_model, 3, padding=1)
        self.conv2 = nn.Conv1d(config.d_model, config.d_model, 3, stride=2, padding=1)
        self.embed_positions = nn.Embedding(config.max_source_positions, config.d_model)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(layer_count))
        self.layer_norm = nn.LayerNorm(config.d_model)


class _Decoder(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocab_size, config.d_model)
        self.embed_positions = nn.Embedding(config.max_target_positions, config.d_model)
        self.layers = nn.ModuleList(_DecoderLayer(config) for _ in range(config.decoder_layers))
        self.layer_norm = nn.LayerNorm(config.d_model)


class WhisperNetwork(nn.Module):
    """The modules of a whole recognizer, which `recognizers.hf` runs."""

    def __init__(self, config: Any, generation_config: Any) -> None:
        super().__init__()
        self.config = config
        self.generation_config = generation_config
        # The largest layer is loaded first, while there is the most room for its float32 copy.
        self.proj_out = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.model = nn.ModuleDict(
            {"encoder": Encoder(config, config.encoder_layers), "decoder": _Decoder(config)}
        )


def _open_whisper_weights(directory: Path) -> TensorReaders:
    """Name the weights as `WhisperNetwork` does, whichever of transformers' classes saved them."""
    readers = {
        f"model.{name}" if name.startswith(("encoder.", "decoder.")) else name: reader
        for name, reader in open_weights(directory).items()
    }
    # Of two tied weights, only one is saved.
    tied_names = (EMBEDDING_WEIGHT, OUTPUT_WEIGHT)
    for name in readers.keys() & tied_names:
        readers = dict.fromkeys(tied_names, readers[name]) | readers
    return readers


def load_whisper_encoder(
    directory: Path, layer_count: int, device: torch.device, *, compress: bool = False
) -> Encoder:
    """Load the encoder's first layers. With `compress`, they cannot be trained."""
    with skip_allocation():
        encoder = Encoder(WhisperConfig.from_pretrained(directory), layer_count)
    readers = {
        name.removeprefix("model.encoder."): reader
        for name, reader in _open_whisper_weights(directory).items()
    }
    load_weights(encoder, readers, device, should_compress=lambda _: compress)
    return encoder


def load_whisper_network(
    directory: Path, device: torch.device, *, compress: bool, exact_suffixes: tuple[str, ...] = ()
) -> WhisperNetwork:
    """Load a whole recognizer, for inference.

    Args:
        directory: A model that transformers saved.
        device: Where it will run.
        compress: Apply `compress_linear_layer` to the linear layers.
        exact_suffixes: The ends of the names of layers that are never compressed.
    """
    config = WhisperConfig.from_pretrained(directory)
    generation_config = GenerationConfig.from_pretrained(directory)
    with skip_allocation():
        network = WhisperNetwork(config, generation_config)
    readers = _open_whisper_weights(directory)
    if device.type == "cpu" and EMBEDDING_WEIGHT in readers:
        network.set_submodule(EMBEDDING_MODULE, FileEmbedding(readers[EMBEDDING_WEIGHT]))
    load_weights(
        network,
        readers,
        device,
        should_compress=lambda name: compress and not name.endswith(exact_suffixes),
    )
    for module in network.modules():
        if isinstance(module, Attention):
            module.is_fused = not prefers_plain_attention(device)
    return network
