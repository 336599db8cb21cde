"""Vocal tract length normalization (VTLN), as one matrix per speaker.

The stored MFCCs keep every cepstrum, so they determine the log mel spectrum. Sampling that spectrum
at warped frequencies is then a linear transform, and needs no audio. A speaker's warp factor is the
most likely one under a small GMM of normalized speech, which needs no transcript.

As a job, with features on stdin:

    python3 -m pyhardmine.features.vtln fit SAMPLE_RATE MODEL     writes MODEL
    python3 -m pyhardmine.features.vtln apply MODEL               writes the matrices to stdout
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.common.lazy import import_lazily
from pyhardmine.features.front_ends import CEPSTRUM_COUNT, GMM_CEPSTRUM_COUNT
from pyhardmine.formats.archives import FloatArray, read_matrices, write_matrix

if TYPE_CHECKING:
    from sklearn import mixture
else:
    mixture = import_lazily("sklearn.mixture")

# Defaults of compute-mfcc-feats.
CEPSTRAL_LIFTER = 22
LOW_FREQUENCY_HZ = 20
MEL_BREAK_FREQUENCY_HZ = 700

WARP_FACTORS = np.linspace(0.84, 1.16, 17)
IDENTITY_WARP_INDEX = len(WARP_FACTORS) // 2
INFLECTION_FRACTION = 0.85  # of the Nyquist frequency
MAX_FRAMES_PER_SPEAKER = 1500
MAX_TRAINING_SPEAKERS = 200
MAX_COMPONENT_COUNT = 32
FRAMES_PER_COMPONENT = 200
TRAINING_PASS_COUNT = 4


class WarpModel(msgspec.Struct, frozen=True):
    """A diagonal GMM of normalized cepstra, stored as vtln.json."""

    sample_rate: int
    weights: list[float]
    means: list[list[float]]
    variances: list[list[float]]
    format: Literal[1] = 1

    def compute_log_likelihood(self, frames: FloatArray) -> float:
        """Return the mean log-likelihood of the frames, up to a constant."""
        means = np.array(self.means)
        precisions = 1 / np.array(self.variances)
        constants = np.log(self.weights) + (np.log(precisions) - means**2 * precisions).sum(1) / 2
        scores = constants + frames @ (means * precisions).T - frames**2 @ precisions.T / 2
        max_scores = scores.max(axis=1)
        log_sums = np.log(np.exp(scores - max_scores[:, None]).sum(axis=1))
        return float((max_scores + log_sums).mean())

    def choose_warp_index(self, warped_frames: Sequence[FloatArray]) -> int:
        """Return the index of the most likely version of a speaker's frames."""
        return int(np.argmax([self.compute_log_likelihood(frames) for frames in warped_frames]))


def compute_warped_band_positions(warp_factor: float, sample_rate: int) -> NDArray[np.float64]:
    """Return the fractional band index of `warp_factor` times each mel band's center frequency."""
    nyquist_hz = sample_rate / 2
    center_mels = np.linspace(
        np.log1p(LOW_FREQUENCY_HZ / MEL_BREAK_FREQUENCY_HZ),
        np.log1p(nyquist_hz / MEL_BREAK_FREQUENCY_HZ),
        CEPSTRUM_COUNT + 2,
    )[1:-1]
    centers_hz = MEL_BREAK_FREQUENCY_HZ * np.expm1(center_mels)
    # The warp is piecewise linear, so that it maps the Nyquist frequency to itself.
    inflection_hz = INFLECTION_FRACTION * nyquist_hz / max(warp_factor, 1)
    warped_hz = np.interp(
        centers_hz, [0, inflection_hz, nyquist_hz], [0, inflection_hz * warp_factor, nyquist_hz]
    )
    warped_mels = np.log1p(warped_hz / MEL_BREAK_FREQUENCY_HZ)
    return np.interp(warped_mels, center_mels, np.arange(CEPSTRUM_COUNT))


def compute_cosine_basis(band_positions: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return the inverse DCT from unliftered cepstra to the log spectrum at these positions.

    Returns:
        A matrix of shape (positions, `CEPSTRUM_COUNT`).
    """
    orders = np.arange(CEPSTRUM_COUNT)
    scale = np.sqrt(np.where(orders, 2, 1) / CEPSTRUM_COUNT)
    angles = np.pi / CEPSTRUM_COUNT * np.outer(band_positions + 0.5, orders)
    basis: NDArray[np.float64] = scale * np.cos(angles)
    return basis


def compute_warp_matrix(warp_factor: float, sample_rate: int) -> FloatArray:
    """Return the transform from all cepstra to the first 13 cepstra of the warped spectrum."""
    orders = np.arange(CEPSTRUM_COUNT)
    lifter = 1 + CEPSTRAL_LIFTER / 2 * np.sin(np.pi * orders / CEPSTRAL_LIFTER)
    basis = compute_cosine_basis(orders.astype(np.float32))
    warped_basis = compute_cosine_basis(compute_warped_band_positions(warp_factor, sample_rate))
    transform = lifter[:, None] * (basis.T @ warped_basis) / lifter
    return np.asarray(transform[:GMM_CEPSTRUM_COUNT], np.float32)


def fit_warp_model(speaker_frames: Sequence[FloatArray], sample_rate: int) -> WarpModel:
    """Estimate the GMM and the speakers' warp factors alternately, starting from no warp."""
    candidates = [_apply_all_warps(frames, sample_rate) for frames in speaker_frames]
    warp_indices = np.full(len(speaker_frames), IDENTITY_WARP_INDEX)
    for _ in range(TRAINING_PASS_COUNT):
        frames = np.vstack(
            [versions[index] for versions, index in zip(candidates, warp_indices, strict=True)]
        )
        component_count = min(MAX_COMPONENT_COUNT, 1 + len(frames) // FRAMES_PER_COMPONENT)
        estimator = mixture.GaussianMixture(
            component_count, covariance_type="diag", tol=0.01, random_state=0
        ).fit(frames)
        model = WarpModel(
            sample_rate=sample_rate,
            weights=estimator.weights_.tolist(),
            means=estimator.means_.tolist(),
            variances=estimator.covariances_.tolist(),
        )
        warp_indices = np.array([model.choose_warp_index(versions) for versions in candidates])
        # Centering leaves the same range of warp factors on both sides for unseen speakers.
        centered_indices = warp_indices - round(warp_indices.mean()) + IDENTITY_WARP_INDEX
        warp_indices = np.clip(centered_indices, 0, len(WARP_FACTORS) - 1)
    return model


def _apply_all_warps(frames: FloatArray, sample_rate: int) -> list[FloatArray]:
    """Warp the frames by each factor, without C0, and standardize them to be comparable."""
    versions = []
    for warp_factor in WARP_FACTORS:
        warped = frames @ compute_warp_matrix(warp_factor, sample_rate)[1:].T
        versions.append((warped - warped.mean(axis=0)) / (warped.std(axis=0) + 1e-6))
    return versions


def _read_speaker_frames(stream: BinaryIO) -> Iterator[tuple[str, FloatArray]]:
    """Yield a sample of each speaker's high-energy frames, which are mostly voiced.

    The archive's keys have the form SPEAKER-SEGMENT.
    """
    for speaker, entries in groupby(read_matrices(stream), lambda entry: entry[0].split("-")[0]):
        frames = np.vstack([matrix for _, matrix in entries])
        energies = frames[:, 0]
        voiced_frames = frames[energies >= np.median(energies)]
        stride = 1 + len(voiced_frames) // MAX_FRAMES_PER_SPEAKER
        yield speaker, voiced_frames[::stride]


def _write_warp_model(sample_rate: int, model_path: Path) -> None:
    speaker_frames = [frames for _, frames in _read_speaker_frames(sys.stdin.buffer)]
    stride = 1 + len(speaker_frames) // MAX_TRAINING_SPEAKERS
    write_json(model_path, fit_warp_model(speaker_frames[::stride], sample_rate))


def _write_warp_matrices(model_path: Path) -> None:
    model = read_json(model_path, WarpModel)
    for speaker, frames in _read_speaker_frames(sys.stdin.buffer):
        warp_index = model.choose_warp_index(_apply_all_warps(frames, model.sample_rate))
        warp_factor = WARP_FACTORS[warp_index]
        sys.stderr.write(f"{speaker} {warp_factor:.2f}\n")  # to the job's log
        write_matrix(
            sys.stdout.buffer, speaker, compute_warp_matrix(warp_factor, model.sample_rate)
        )


if __name__ == "__main__":
    if sys.argv[1] == "fit":
        _write_warp_model(int(sys.argv[2]), Path(sys.argv[3]))
    else:
        _write_warp_matrices(Path(sys.argv[2]))
