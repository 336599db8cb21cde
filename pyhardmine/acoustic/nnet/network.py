"""The network and its file, network.npz, which holds only arrays.

The attribute names of the modules here are keys in that file, so they must not change.
"""

from pathlib import Path
from typing import Any, NamedTuple, override
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pyhardmine.acoustic.nnet.adaptation import DELTA_ORDER_COUNT, AdaptationTarget
from pyhardmine.acoustic.nnet.constants import SUBSAMPLING_FACTOR
from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_atomically
from pyhardmine.features.front_ends import CEPSTRUM_COUNT
from pyhardmine.training.devices import configure_torch

FORMAT_VERSION = 1
INPUT_CONTEXT_FRAMES = 3
"""The input frames that are spliced on each side of an output frame."""
SPLICED_FRAME_COUNT = SUBSAMPLING_FACTOR + 2 * INPUT_CONTEXT_FRAMES
KERNEL_SIZE = 7
PRIOR_SCALE = 0.8


class NetworkShape(NamedTuple):
    """The hyperparameters that determine the shapes of a network's tensors."""

    width: int
    block_count: int
    pdf_count: int


def _convolve_channels(frames: Tensor, kernel: Tensor) -> Tensor:
    # Viewed as a channels-last image that is one row high, the input needs no copy.
    image = frames[:, None].permute(0, 3, 1, 2)
    output = functional.conv2d(image, kernel, padding=(0, KERNEL_SIZE // 2), groups=len(kernel))
    return output.permute(0, 2, 3, 1)[:, 0]


class DepthwiseConvolution(torch.autograd.Function):
    """A convolution over time of each channel. Torch's own gradient takes three times as long."""

    @staticmethod
    @override
    def forward(context: Any, frames: Tensor, kernel: Tensor) -> Tensor:
        """Convolve frames (batch, time, channels) with a kernel (channels, 1, 1, `KERNEL_SIZE`)."""
        context.save_for_backward(frames, kernel)
        return _convolve_channels(frames, kernel.to(frames))

    @staticmethod
    @override
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients of the frames and of the kernel."""
        frames, kernel = context.saved_tensors
        frame_count = frames.shape[1]
        padded_frames = functional.pad(frames, (0, 0, KERNEL_SIZE // 2, KERNEL_SIZE // 2))
        tap_gradients = [
            (padded_frames[:, tap : tap + frame_count] * output_gradient).sum((0, 1))
            for tap in range(KERNEL_SIZE)
        ]
        frame_gradient = _convolve_channels(output_gradient, kernel.flip(-1).to(output_gradient))
        kernel_gradient = torch.stack(tap_gradients, 1).view_as(kernel).to(kernel)
        return frame_gradient, kernel_gradient


class ResidualBlock(nn.Module):
    """A depthwise convolution and a feed-forward layer, which start as the identity.

    Attributes:
        mix: The convolution kernel.
        norm: Layer normalization after the convolution.
        widen: The projection to twice the width.
        narrow: The projection back.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        kernel = torch.empty(width, 1, 1, KERNEL_SIZE).uniform_(-1, 1) / KERNEL_SIZE**0.5
        self.mix = nn.Parameter(kernel)
        self.norm = nn.LayerNorm(width)
        self.widen = nn.Linear(width, 2 * width)
        self.narrow = nn.Linear(2 * width, width)
        nn.init.zeros_(self.narrow.weight)

    @override
    def forward(self, frames: Tensor) -> Tensor:
        """Transform frames of shape (batch, time, width)."""
        convolved = DepthwiseConvolution.apply(frames, self.mix)
        residual: Tensor = self.narrow(functional.relu(self.widen(self.norm(convolved))))
        return frames + residual


class AcousticNetwork(nn.Module):
    """A stack of residual blocks, whose middle two thirds run at half the frame rate.

    That halves the cost of those blocks, and doubles their receptive field.

    Attributes:
        entry: The input projection, from spliced cepstra.
        exit: The output projection, to logits.
        log_priors: The log prior of each pdf.
    """

    log_priors: Tensor

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape = shape
        self.entry = nn.Linear(SPLICED_FRAME_COUNT * CEPSTRUM_COUNT, shape.width)
        self.blocks = nn.ModuleList(ResidualBlock(shape.width) for _ in range(shape.block_count))
        self.norm = nn.LayerNorm(shape.width)
        self.exit = nn.Linear(shape.width, shape.pdf_count)
        self.register_buffer("log_priors", torch.zeros(shape.pdf_count))
        gaussian_shape = (shape.pdf_count, DELTA_ORDER_COUNT, CEPSTRUM_COUNT)
        self.register_buffer("means", torch.zeros(gaussian_shape))
        self.register_buffer("precisions", torch.zeros(gaussian_shape))
        self.register_buffer("importance", torch.zeros(shape.pdf_count))

    @property
    def adaptation_target(self) -> AdaptationTarget:
        """The Gaussians that its input is adapted to. The network must be on the CPU."""
        return AdaptationTarget._make(
            self.get_buffer(name).numpy() for name in AdaptationTarget._fields
        )

    def set_adaptation_target(self, target: AdaptationTarget) -> None:
        """Store the Gaussians that its input is adapted to."""
        for name, values in target._asdict().items():
            self.get_buffer(name).copy_(torch.from_numpy(values))

    @override
    def forward(self, cepstra: Tensor) -> Tensor:
        """Compute logits.

        Args:
            cepstra: Shape (batch, input frames, `CEPSTRUM_COUNT`), after CMVN and adaptation.

        Returns:
            Shape (batch, ceil(input frames / `SUBSAMPLING_FACTOR`), pdfs).
        """
        # A sixth of the blocks at each end, rounded, run at the full frame rate.
        block_count = self.shape.block_count
        middle_start = (block_count + 3) // 6
        middle_end = block_count - (block_count + 2) // 6

        frames = self.entry(_splice_frames(cepstra))
        for block in self.blocks[:middle_start]:
            frames = block(frames)
        frames = _apply_at_half_rate(self.blocks[middle_start:middle_end], frames)
        for block in self.blocks[middle_end:]:
            frames = block(frames)
        logits: Tensor = self.exit(self.norm(frames))
        return logits

    def compute_log_likelihoods(self, logits: Tensor) -> Tensor:
        """Convert logits to pseudo log-likelihoods, by dividing out the scaled priors."""
        return logits.log_softmax(-1) - PRIOR_SCALE * self.log_priors


def _splice_frames(cepstra: Tensor) -> Tensor:
    """Concatenate the input frames of each output frame, with their context."""
    right_padding = INPUT_CONTEXT_FRAMES + -cepstra.shape[1] % SUBSAMPLING_FACTOR
    padded = functional.pad(cepstra, (0, 0, INPUT_CONTEXT_FRAMES, right_padding))
    return padded.unfold(1, SPLICED_FRAME_COUNT, SUBSAMPLING_FACTOR).flatten(2)


def _apply_at_half_rate(blocks: nn.ModuleList, frames: Tensor) -> Tensor:
    """Run blocks on the mean of each pair of frames, and add their residual to both frames."""
    frame_count = frames.shape[1]
    pairs = torch.unflatten(functional.pad(frames, (0, 0, 0, frame_count % 2)), 1, (-1, 2))
    pair_means = pairs.mean(2)
    output = pair_means
    for block in blocks:
        output = block(output)
    return (pairs + (output - pair_means)[:, :, None]).flatten(1, 2)[:, :frame_count]


def write_network(path: Path, network: AcousticNetwork) -> None:
    """Write a network's shape, parameters and buffers atomically."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        np.savez(stream, format=FORMAT_VERSION, shape=network.shape, **arrays)


def read_network(path: Path) -> AcousticNetwork:
    """Read a network onto the CPU, without unpickling anything."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            tensors = {name: torch.from_numpy(array) for name, array in archive.items()}
        format_version = int(tensors.pop("format"))
        if format_version != FORMAT_VERSION:
            raise UserError(
                f"{path} has format {format_version}, and this version reads only format "
                f"{FORMAT_VERSION}. Upgrade pyhardmine."
            )
        # Construction draws random numbers, which must not advance the caller's generator.
        with configure_torch():
            network = AcousticNetwork(NetworkShape._make(tensors.pop("shape").tolist()))
        network.load_state_dict(tensors)
    except BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError:
        raise UserError(f"{path} is damaged. Copy it again, or train again.") from None
    return network
