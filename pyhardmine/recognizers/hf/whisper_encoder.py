"""Whisper's encoder, at a cost that depends on the length of the audio instead of on 30 s."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

PADDING_STRIDE = 16
"""Padding frames differ only in position, so one in this many represents them."""
SILENT_FRAME_INDEX = -3
"""A frame inside a clip's own padding, which the edge of the convolutions does not reach."""
SILENT_SPECTROGRAM_VALUE = -0.6
"""The floor of a normalized spectrogram, which is that of padding, at a typical speech level."""


def encode_spectrograms(encoder: Any, spectrograms: Tensor, *, pad_window: bool) -> Tensor:
    """Return the encoder's states, of shape (clips, frames, width).

    Args:
        encoder: The encoder of a transformers Whisper model.
        spectrograms: Shape (clips, bands, frames), of clips that end in zeros or fill the window.
        pad_window: Append a sample of the frames that would fill the 30 s window. Without them,
            a model that was trained on full windows often repeats itself.
    """
    frames = _convolve_spectrograms(encoder, spectrograms)
    positions = encoder.embed_positions.weight
    frame_count = frames.shape[1]
    states = frames + positions[:frame_count]
    if pad_window:
        padding_positions = _sample_padding(positions, frame_count)
        states = torch.cat([states, frames[:, [SILENT_FRAME_INDEX]] + padding_positions], 1)
    normalized_states: Tensor = encoder.layer_norm(_run_layers(encoder.layers, states))
    return normalized_states


class UpperEncoder:
    """The layers that follow the first `layer_count`, whose output is already known."""

    def __init__(self, encoder: Any, layer_count: int) -> None:
        self._encoder = encoder
        self._layers = encoder.layers[layer_count:]
        positions = encoder.embed_positions.weight
        shape = (1, encoder.conv1.in_channels, encoder.conv2.stride[0] * len(positions))
        silence = _convolve_spectrograms(
            encoder, positions.new_full(shape, SILENT_SPECTROGRAM_VALUE)
        )
        self._silent_states = _run_layers(encoder.layers[:layer_count], silence + positions)[0]

    def encode_states(self, lower_states: Tensor, frame_count: int) -> Tensor:
        """Pad one clip's states to `frame_count`, and finish as `encode_spectrograms` does.

        Both `lower_states` and the result have shape (frames, width).
        """
        states = torch.cat(
            [
                lower_states,
                self._silent_states[len(lower_states) : frame_count],
                _sample_padding(self._silent_states, frame_count),
            ]
        )
        normalized_states: Tensor = self._encoder.layer_norm(
            _run_layers(self._layers, states[None])
        )
        return normalized_states[0]


def _convolve_spectrograms(encoder: Any, spectrograms: Tensor) -> Tensor:
    return functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(spectrograms)))).mT


def _sample_padding(window_frames: Tensor, frame_count: int) -> Tensor:
    return window_frames[frame_count + PADDING_STRIDE - 1 :: PADDING_STRIDE]


def _run_layers(layers: Iterable[Any], states: Tensor) -> Tensor:
    for layer in layers:
        states = layer(states, None)
    return states
