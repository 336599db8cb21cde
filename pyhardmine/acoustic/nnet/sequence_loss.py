"""Lattice-free MMI (Povey et al., 2016), with a bigram over pdfs as the denominator graph.

It raises the likelihood of the aligned path relative to that of all paths. Unlike frame-level
cross-entropy, it does not penalize confusions that the search would resolve.
"""

import warnings

import torch
from torch import Tensor

MIN_RELATIVE_LOG_LIKELIHOOD = -25
"""The floor relative to a frame's best pdf, which keeps products in float32's normal range."""
TRANSITION_FLOOR = 1e-6
"""Added to every bigram probability."""


class BigramMmiLoss:
    """The gradient of the MMI loss, for P(next pdf | previous pdf) of shape (previous, next)."""

    def __init__(self, bigram_probabilities: Tensor) -> None:
        # Few pdfs can follow any one, so sparse matrices are several times faster.
        with warnings.catch_warnings(action="ignore"):  # torch warns that they are in beta
            self._forward_transitions = bigram_probabilities.T.to_sparse_csr()
            self._backward_transitions = bigram_probabilities.to_sparse_csr()

    def compute_gradient(self, log_likelihoods: Tensor, one_hot_targets: Tensor) -> Tensor:
        """Return the gradient by `log_likelihoods`. All shapes are (chunks, frames, pdfs)."""
        relative = log_likelihoods - log_likelihoods.amax(2, keepdim=True)
        likelihoods = relative.clamp_min(MIN_RELATIVE_LOG_LIKELIHOOD).exp()
        occupancies = self._compute_occupancies(likelihoods.permute(1, 2, 0).contiguous())
        return occupancies.permute(2, 0, 1) - one_hot_targets

    def _compute_occupancies(self, likelihoods: Tensor) -> Tensor:
        """Run the forward-backward algorithm. Both shapes are (frames, pdfs, chunks)."""
        floor = torch.full_like(likelihoods[0], TRANSITION_FLOOR)
        ones = torch.ones_like(likelihoods[0, :, 0])  # a product with it sums over the pdfs

        def propagate_probabilities(transitions: Tensor, probabilities: Tensor) -> Tensor:
            return torch.addmm(floor, transitions, probabilities / (ones @ probabilities))

        occupancies = torch.empty_like(likelihoods)
        frames = list(zip(likelihoods, occupancies, strict=True))
        forward = floor
        for frame_likelihoods, frame_occupancies in frames:
            torch.mul(forward, frame_likelihoods, out=frame_occupancies)
            forward = propagate_probabilities(self._forward_transitions, frame_occupancies)
        backward = floor
        for frame_likelihoods, frame_occupancies in reversed(frames):
            frame_occupancies.mul_(backward)
            backward = propagate_probabilities(
                self._backward_transitions, backward * frame_likelihoods
            )
        return occupancies / (ones @ occupancies)[:, None]
