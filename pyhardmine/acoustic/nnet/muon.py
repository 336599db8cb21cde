"""Muon (Jordan et al., 2024): Nesterov momentum, with each matrix's update orthogonalized.

Torch's implementation always computes in bfloat16, which most CPUs only emulate, slowly.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 0.03
NORM_EPSILON = 1e-12

# Iterating this odd quintic polynomial takes every singular value from 0.01 up to about 1.
NEWTON_SCHULZ_ITERATIONS = 4
LINEAR_COEFFICIENT = 3.4445
CUBIC_COEFFICIENT = -4.775
QUINTIC_COEFFICIENT = 2.0315


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return a matrix with the same singular vectors, and singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T  # which has the smaller Gram matrix
    matrix = matrix / (matrix.norm() + NORM_EPSILON)
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(
            gram, gram, gram, beta=CUBIC_COEFFICIENT, alpha=QUINTIC_COEFFICIENT
        )
        matrix = torch.addmm(matrix, polynomial, matrix, beta=LINEAR_COEFFICIENT)
    return matrix


class Muon:
    """The optimizer of some weight matrices, which separate threads may update at once."""

    def __init__(self, matrices: Sequence[Tensor]) -> None:
        self.matrices = matrices
        self._momenta = [torch.zeros_like(matrix) for matrix in matrices]

    @torch.no_grad()
    def update_matrix(self, index: int, gradient: Tensor, learning_rate: float) -> None:
        """Take one step on `matrices[index]`."""
        matrix = self.matrices[index]
        momentum = self._momenta[index]
        momentum.lerp_(gradient, 1 - MOMENTUM)
        direction = orthogonalize_matrix(gradient.lerp(momentum, MOMENTUM))
        aspect_scale = max(1, len(matrix) / matrix.shape[1]) ** 0.5
        matrix.mul_(1 - learning_rate * WEIGHT_DECAY)
        matrix.add_(direction, alpha=-learning_rate * aspect_scale)

    def state_dict(self) -> list[Tensor]:
        """Return the momentum of each matrix."""
        return self._momenta

    def load_state_dict(self, state: Sequence[Tensor]) -> None:
        """Restore the momenta from `state_dict`."""
        for momentum, saved_momentum in zip(self._momenta, state, strict=True):
            momentum.copy_(saved_momentum)
