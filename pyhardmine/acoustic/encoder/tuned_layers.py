"""Fine-tuned layers of Whisper's encoder, between the cached features and the head."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import override

import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from pyhardmine.acoustic.encoder.extraction import WINDOW_FRAMES
from pyhardmine.acoustic.encoder.reference import STACKED_FRAME_COUNT, EncoderReference
from pyhardmine.acoustic.encoder.sources import fetch_encoder
from pyhardmine.common.errors import UserError
from pyhardmine.formats.archives import FloatArray
from pyhardmine.training.weight_loading import skip_allocation
from pyhardmine.training.whisper_network import EncoderLayer, load_whisper_encoder


class TunedLayers(nn.Module):
    """Transformer layers, which attend within one segment."""

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    @override
    def forward(self, features: Tensor) -> Tensor:
        """Map one segment's stacked features, of shape (frames, dimension), to the same shape."""
        frames = features.reshape(1, len(features) * STACKED_FRAME_COUNT, -1)
        outputs = []
        for window in frames.chunk(math.ceil(frames.shape[1] / WINDOW_FRAMES), dim=1):
            hidden_states = window
            for layer in self.layers:
                hidden_states = layer(hidden_states)
            outputs.append(hidden_states)
        return torch.cat(outputs, dim=1).reshape(features.shape)

    @torch.no_grad()
    def transform_features(self, features: FloatArray) -> FloatArray:
        """Apply the layers to an array, without gradients."""
        device = next(self.parameters()).device
        outputs: Tensor = self(torch.tensor(features, device=device))
        return outputs.cpu().numpy()


def load_pretrained_layers(reference: EncoderReference) -> TunedLayers:
    """Return the layers that follow the cached ones, before any fine-tuning."""
    layer_count = reference.layers + reference.tuned_layers
    network = load_whisper_encoder(fetch_encoder(reference), layer_count, torch.device("cpu"))
    return TunedLayers(network.layers[reference.layers :])


def read_tuned_layers(path: Path, reference: EncoderReference) -> TunedLayers:
    """Read the layers that training wrote, onto the CPU."""
    config = transformers.WhisperConfig.from_pretrained(fetch_encoder(reference))
    with skip_allocation():
        layers = TunedLayers(EncoderLayer(config) for _ in range(reference.tuned_layers))
    try:
        layers.load_state_dict(load_file(path), assign=True)
    except OSError, RuntimeError, SafetensorError:
        raise UserError(f"{path} is missing or damaged. Copy it again, or train again.") from None
    return layers
