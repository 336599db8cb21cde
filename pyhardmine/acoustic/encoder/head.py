"""A trained head, and its file, head.npz. Decoding jobs run it in NumPy, without importing torch.

Format 1 holds `format` and these float32 arrays, for input dimension D, width W and T tokens:

    input_mean, input_scale                        (D,)
    input.weight, input.bias                       (W, D), (W,)
    blocks.N.kernel                                (W, kernel size), for N = 0, 1, ...
    blocks.N.expand.weight, blocks.N.expand.bias   (hidden size, W), (hidden size,)
    blocks.N.project.weight, blocks.N.project.bias (W, hidden size), (W,)
    output.weight, output.bias                     (T, W), (T,)
    blank_penalty                                  ()

`CtcHead.compute_logits` defines their meaning, so neither it nor its constants may change.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from pyhardmine.acoustic.encoder.reference import validate_format
from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_atomically
from pyhardmine.formats.archives import FloatArray

HEAD_FILE = "head.npz"
FORMAT_VERSION = 1
BLANK = 0
INPUT_LIMIT = 6.0  # in standard deviations
NORM_EPSILON = 1e-5
MAX_REPEAT_PROBABILITY = 0.999
# Blanks after a word could belong to its last phone or to optional silence. These tie-breakers, in
# nats, give silence every run of more than four frames, so that a word's time excludes a pause.
SILENCE_FRAME_BONUS = 0.01
SILENCE_ENTRY_PENALTY = 0.045


def standardize_features(features: FloatArray, mean: FloatArray, scale: FloatArray) -> FloatArray:
    """Standardize each dimension, and clip the outliers that transformer layers produce."""
    return ((features - mean) * scale).clip(-INPUT_LIMIT, INPUT_LIMIT)


def _normalize_frames(frames: FloatArray) -> FloatArray:
    centered = frames - frames.mean(axis=1, keepdims=True)
    variances = np.square(centered).mean(axis=1, keepdims=True)
    normalized: FloatArray = centered / np.sqrt(variances + NORM_EPSILON)
    return normalized


def _convolve_channels(frames: FloatArray, kernel: FloatArray) -> FloatArray:
    context_size = kernel.shape[1] // 2
    padded = np.pad(frames, ((context_size, context_size), (0, 0)))
    output = np.zeros_like(frames)
    for tap, tap_weights in enumerate(np.ascontiguousarray(kernel.T)):
        output += padded[tap : tap + len(frames)] * tap_weights
    return output


@dataclass(frozen=True)
class CtcHead:
    """Residual blocks of a depthwise convolution and a feed-forward layer.

    Attributes:
        arrays: The contents of head.npz, without `format`.
    """

    arrays: Mapping[str, FloatArray]

    def compute_logits(self, features: FloatArray) -> FloatArray:
        """Map shape (frames, D) to shape (frames, T)."""
        arrays = self.arrays
        inputs = standardize_features(features, arrays["input_mean"], arrays["input_scale"])
        frames = self._apply_linear("input", inputs)
        block_count = sum(name.endswith(".kernel") for name in arrays)
        for index in range(block_count):
            convolved = _convolve_channels(frames, arrays[f"blocks.{index}.kernel"])
            hidden = self._apply_linear(f"blocks.{index}.expand", _normalize_frames(convolved))
            frames += self._apply_linear(f"blocks.{index}.project", np.maximum(hidden, 0))
        return self._apply_linear("output", _normalize_frames(frames))

    def compute_log_likelihoods(self, features: FloatArray) -> FloatArray:
        """Return shape (frames, 3T), for the pdfs of `tokens.write_transition_model`."""
        logits = self.compute_logits(features)
        logits -= logits.max(axis=1, keepdims=True)
        log_posteriors = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        # CTC needs a blank between equal tokens, which a graph without context cannot require.
        # Instead, a token is unlikely to start where the previous frame already had it.
        first_scores = log_posteriors.copy()
        first_scores[1:] += np.log1p(-np.exp(log_posteriors[:-1]).clip(max=MAX_REPEAT_PROBABILITY))
        blank_scores = log_posteriors[:, [BLANK]] - self.arrays["blank_penalty"]
        scores = np.stack(np.broadcast_arrays(first_scores, log_posteriors, blank_scores), axis=2)
        scores[:, BLANK] = blank_scores + SILENCE_FRAME_BONUS
        scores[:, BLANK, 0] -= SILENCE_ENTRY_PENALTY
        log_likelihoods: FloatArray = scores.reshape(len(scores), -1)
        return log_likelihoods

    def _apply_linear(self, name: str, frames: FloatArray) -> FloatArray:
        output: FloatArray = frames @ self.arrays[f"{name}.weight"].T + self.arrays[f"{name}.bias"]
        return output


def write_head(path: Path, head: CtcHead) -> None:
    """Write a head atomically."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        np.savez(stream, allow_pickle=False, format=FORMAT_VERSION, **head.arrays)


def read_head(path: Path) -> CtcHead:
    """Read and validate a head, without unpickling anything."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            validate_format(path, int(archive["format"]), FORMAT_VERSION)
            names = [name for name in archive.files if name != "format"]
            head = CtcHead({name: archive[name].astype(np.float32) for name in names})
        # One frame exercises every array's name and shape.
        head.compute_log_likelihoods(head.arrays["input_mean"][None])
    except BadZipFile, EOFError, FileNotFoundError, IndexError, KeyError, TypeError, ValueError:
        raise UserError(f"{path} is missing or damaged. Copy it again, or train again.") from None
    return head
