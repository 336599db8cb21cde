"""Speaker adaptation by an affine transform of the cepstra (fMLLR; Gales, 1998).

The transform maximizes the likelihood of a speaker's frames under one diagonal Gaussian per pdf.
Training takes each frame's pdf from the alignment. Decoding takes it from the network, so it
needs no first-pass search.

A transform has shape (`CEPSTRUM_COUNT`, `CEPSTRUM_COUNT` + 1); its last column is the offset.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhardmine.features.front_ends import CEPSTRUM_COUNT
from pyhardmine.formats.archives import FloatArray

IDENTITY_TRANSFORM = np.eye(CEPSTRUM_COUNT, CEPSTRUM_COUNT + 1, dtype=np.float32)
DELTA_ORDER_COUNT = 3
"""The static cepstra, their deltas and their delta-deltas."""
PRIOR_WEIGHT = 500
"""The weight of a prior toward the identity, for speakers with little speech."""
ROW_UPDATE_ITERATIONS = 6
TARGET_FITTING_ITERATIONS = 3
MAX_RELATIVE_COUNT = 3
"""No pdf, such as silence, weighs more than this many pdfs of average occupancy."""


class AdaptationData(NamedTuple):
    """The labeled output frames of one speaker.

    Attributes:
        features: From `compute_delta_features`.
        pdf_ids: Shape (frames,).
        weights: Shape (frames,).
    """

    features: FloatArray
    pdf_ids: NDArray[np.int64]
    weights: FloatArray


class AdaptationTarget(NamedTuple):
    """The Gaussians that speakers are adapted to. The field names are keys in network.npz.

    Attributes:
        means: Shape (pdfs, `DELTA_ORDER_COUNT`, `CEPSTRUM_COUNT`).
        precisions: Inverse variances, of the same shape.
        importance: A factor of at most 1 on the weight of each pdf's frames, of shape (pdfs,).
    """

    means: FloatArray
    precisions: FloatArray
    importance: FloatArray

    def estimate_transform(self, data: AdaptationData) -> FloatArray:
        """Return the maximum a posteriori transform for one speaker."""
        frame_weights = data.weights * self.importance[data.pdf_ids]
        weighted_precisions = self.precisions[data.pdf_ids] * frame_weights[:, None, None]
        weighted_precisions = weighted_precisions.reshape(-1, CEPSTRUM_COUNT)
        means = self.means[data.pdf_ids].reshape(-1, CEPSTRUM_COUNT)
        features = data.features.reshape(-1, CEPSTRUM_COUNT + 1)

        # These are Gales's statistics k and G, one of each for every row of the transform.
        linear_statistics = (weighted_precisions * means).T @ features
        linear_statistics += PRIOR_WEIGHT * IDENTITY_TRANSFORM
        quadratic_statistics = np.stack(
            [(features.T * precisions) @ features for precisions in weighted_precisions.T]
        )
        return _optimize_rows(
            linear_statistics,
            np.linalg.inv(quadratic_statistics + PRIOR_WEIGHT * np.eye(CEPSTRUM_COUNT + 1)),
            DELTA_ORDER_COUNT * float(frame_weights.sum()),
        )


def compute_delta_features(cepstra: FloatArray) -> FloatArray:
    """Return the mean cepstra of each output frame, with their deltas and delta-deltas.

    Args:
        cepstra: Shape (output frames, `SUBSAMPLING_FACTOR`, `CEPSTRUM_COUNT`).

    Returns:
        Shape (output frames, `DELTA_ORDER_COUNT`, `CEPSTRUM_COUNT` + 1). The last column
        multiplies a transform's offset: it is 1 for the static cepstra, and 0 for the deltas.
    """
    static = np.pad(cepstra.mean(1, dtype=np.float32), ((0, 0), (0, 1)), constant_values=1)
    padded = np.pad(static, ((1, 1), (0, 0)), "edge")
    previous = padded[:-2]
    following = padded[2:]
    return np.stack([static, following - previous, following + previous - 2 * static], 1)


def apply_transform(cepstra: FloatArray, transform: FloatArray) -> FloatArray:
    """Transform cepstra of shape (..., `CEPSTRUM_COUNT`)."""
    transformed: FloatArray = cepstra @ transform[:, :-1].T + transform[:, -1]
    return transformed


def fit_adaptation_target(speakers: Sequence[AdaptationData], pdf_count: int) -> AdaptationTarget:
    """Estimate the Gaussians and the speakers' transforms alternately, and return the Gaussians."""
    target = _estimate_gaussians(speakers, [IDENTITY_TRANSFORM for _ in speakers], pdf_count)
    for _ in range(TARGET_FITTING_ITERATIONS - 1):
        transforms = [target.estimate_transform(data) for data in speakers]
        target = _estimate_gaussians(speakers, transforms, pdf_count)
    return target


def _estimate_gaussians(
    speakers: Sequence[AdaptationData], transforms: Sequence[FloatArray], pdf_count: int
) -> AdaptationTarget:
    # Each Gaussian is smoothed with one frame of zero mean and unit variance.
    counts = np.ones(pdf_count)
    sums = np.zeros((pdf_count, DELTA_ORDER_COUNT, CEPSTRUM_COUNT))
    squared_sums = np.ones_like(sums)
    for data, transform in zip(speakers, transforms, strict=True):
        features = data.features @ transform.T
        weighted_features = features * data.weights[:, None, None]
        counts += np.bincount(data.pdf_ids, data.weights, pdf_count)
        np.add.at(sums, data.pdf_ids, weighted_features.astype(float))
        np.add.at(squared_sums, data.pdf_ids, (weighted_features * features).astype(float))
    means = sums / counts[:, None, None]
    precisions = 1 / (squared_sums / counts[:, None, None] - means**2)
    importance = np.minimum(1, MAX_RELATIVE_COUNT * counts.mean() / counts)
    return AdaptationTarget(
        means.astype(np.float32), precisions.astype(np.float32), importance.astype(np.float32)
    )


def _optimize_rows(
    linear_statistics: FloatArray, inverse_quadratic_statistics: FloatArray, total_weight: float
) -> FloatArray:
    """Maximize the fMLLR objective by coordinate ascent, with a closed-form update of each row."""
    transform = IDENTITY_TRANSFORM.astype(float)
    for _ in range(ROW_UPDATE_ITERATIONS):
        for row, inverse in enumerate(inverse_quadratic_statistics):
            cofactors = np.append(np.linalg.inv(transform[:, :-1])[:, row], 0)
            direction = inverse @ cofactors
            # The step size is the positive root of a quadratic equation with these coefficients.
            quadratic = direction @ cofactors
            linear = direction @ linear_statistics[row]
            discriminant = linear * linear + 4 * quadratic * total_weight
            step_size = (np.sqrt(discriminant) - linear) / (2 * quadratic)
            transform[row] = step_size * direction + inverse @ linear_statistics[row]
    return transform.astype(np.float32)
