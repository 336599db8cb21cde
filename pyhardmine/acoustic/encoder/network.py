"""The head in torch, for training, and its loss. Attribute names are keys in head.npz."""

from collections.abc import Sequence
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from pyhardmine.acoustic.encoder.head import BLANK, INPUT_LIMIT, NORM_EPSILON
from pyhardmine.acoustic.nnet.network import KERNEL_SIZE, DepthwiseConvolution

GAP_FRAMES = KERNEL_SIZE // 2
"""The masked frames that keep concatenated segments out of each other's convolutions."""


def _normalize_frames(frames: Tensor) -> Tensor:
    return functional.layer_norm(frames, frames.shape[-1:], eps=NORM_EPSILON)


class HeadBlock(nn.Module):
    """A depthwise convolution and a feed-forward layer, whose output is added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        kernel = torch.empty(width, KERNEL_SIZE).uniform_(-1, 1) / KERNEL_SIZE**0.5
        self.kernel = nn.Parameter(kernel)
        self.expand = nn.Linear(width, 2 * width)
        self.project = nn.Linear(2 * width, width)
        nn.init.zeros_(self.project.weight)

    @override
    def forward(self, frames: Tensor) -> Tensor:
        """Return the residual of frames of shape (frames, width)."""
        kernel = self.kernel[:, None, None]
        convolved = DepthwiseConvolution.apply(frames[None], kernel)[0]
        residual: Tensor = self.project(functional.relu(self.expand(_normalize_frames(convolved))))
        return residual


class HeadNetwork(nn.Module):
    """The trainable counterpart of `CtcHead`."""

    input_mean: Tensor
    input_scale: Tensor

    def __init__(self, *, input_size: int, width: int, block_count: int, token_count: int) -> None:
        super().__init__()
        self.register_buffer("input_mean", torch.zeros(input_size))
        self.register_buffer("input_scale", torch.ones(input_size))
        self.input = nn.Linear(input_size, width)
        self.blocks = nn.ModuleList(HeadBlock(width) for _ in range(block_count))
        self.output = nn.Linear(width, token_count)

    def standardize_inputs(self, features: Tensor) -> Tensor:
        """The counterpart of `standardize_features`."""
        return ((features - self.input_mean) * self.input_scale).clip(-INPUT_LIMIT, INPUT_LIMIT)

    @override
    def forward(self, inputs: Tensor, frame_mask: Tensor, dropout_scales: Tensor) -> Tensor:
        """Compute logits of shape (frames, tokens) for concatenated segments.

        Args:
            inputs: Standardized features, of shape (frames, input size).
            frame_mask: Shape (frames, 1), with 0 in the gaps between segments and 1 elsewhere.
            dropout_scales: The factors on each block's residual, of shape (blocks, frames, width).
        """
        frames = self.input(inputs)
        for block, scales in zip(self.blocks, dropout_scales, strict=True):
            frames = frames + block(frames * frame_mask) * scales
        logits: Tensor = self.output(_normalize_frames(frames))
        return logits


def compute_ctc_loss(logits: Sequence[Tensor], targets: Sequence[Sequence[int]]) -> Tensor:
    """Return the CTC loss, summed over segments.

    Args:
        logits: For each segment, shape (frames, tokens).
        targets: For each segment, tokens that fit its frames.
    """
    tokens = [token for target in targets for token in target]
    return functional.ctc_loss(
        pad_sequence(list(logits)).log_softmax(2),
        torch.tensor(tokens, dtype=torch.long, device=logits[0].device),
        torch.tensor([len(segment_logits) for segment_logits in logits]),
        torch.tensor([len(target) for target in targets]),
        blank=BLANK,
        reduction="sum",
    )
