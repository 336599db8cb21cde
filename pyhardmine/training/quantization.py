"""Linear layers in 8-bit integers, which are twice as fast on a CPU without bfloat16."""

import os
import platform
from typing import override

import torch
from torch import Tensor, nn

from pyhardmine.training import devices

# AVX2 adds pairs of products in 16 bits, which saturates unless the weights have only 7.
MAX_WEIGHT = 63
MAX_ACTIVATION = 127
ZERO_POINT = 128
MIN_MAGNITUDE = 1e-8
CACHED_KERNEL_COUNT = 16
BLOCK_ROW_COUNT = 5120
"""oneDNN takes twice as long over a whole vocabulary as over blocks of this many outputs."""


def _compute_row_scales(matrix: Tensor, max_integer: int) -> Tensor:
    magnitudes = torch.maximum(matrix.amax(-1, keepdim=True), -matrix.amin(-1, keepdim=True))
    return magnitudes.clamp(min=MIN_MAGNITUDE) / max_integer


class _WeightBlock:
    """The quantized weights of some consecutive outputs."""

    def __init__(self, weight: Tensor) -> None:
        scales = _compute_row_scales(weight, MAX_WEIGHT)
        integer_weight = (weight / scales).round_().to(torch.int8)
        self._packed_weight = torch.ops.onednn.qlinear_prepack(integer_weight, None)
        self._scales = scales.flatten()
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)

    def multiply_frames(self, integer_frames: Tensor) -> Tensor:
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            integer_frames,
            1.0,
            ZERO_POINT,
            self._packed_weight,
            self._scales,
            self._zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        return products


class QuantizedLinear(nn.Module):
    """A linear layer for inference, with one scale for each output and for each input frame."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self._blocks = list(map(_WeightBlock, torch.split(weight, BLOCK_ROW_COUNT)))
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    @override
    def forward(self, frames: Tensor) -> Tensor:
        """Map shape (..., input size) to shape (..., output size)."""
        frame_scales = _compute_row_scales(frames, MAX_ACTIVATION)
        integer_frames = (frames / frame_scales).add_(ZERO_POINT + 0.5).to(torch.uint8)
        parts = [block.multiply_frames(integer_frames) for block in self._blocks]
        products = torch.cat(parts, -1) if len(parts) > 1 else parts[0]
        return torch.addcmul(self._bias, products, frame_scales, out=products)


def compress_linear_layer(linear: nn.Linear) -> nn.Module:
    """Return a layer for inference under `enable_mixed_precision`, which replaces `linear`.

    On a CPU with bfloat16 it has weights of that type, and on any other x86 CPU it is quantized.
    """
    device = linear.weight.device
    if device.type != "cpu":
        return linear
    if devices.has_bfloat16(device):
        linear.weight = nn.Parameter(linear.weight.detach().bfloat16(), requires_grad=False)
        return linear
    if platform.machine() != "x86_64":
        return linear
    # oneDNN keeps megabytes for each input length that it has seen, for up to 1,024 of them.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(CACHED_KERNEL_COUNT))
    return QuantizedLinear(linear)
