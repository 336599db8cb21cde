"""Log-likelihoods and unsupervised speaker adaptation, on one CPU thread."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pyhardmine.acoustic.nnet.adaptation import (
    IDENTITY_TRANSFORM,
    AdaptationData,
    apply_transform,
    compute_delta_features,
)
from pyhardmine.acoustic.nnet.constants import SUBSAMPLING_FACTOR
from pyhardmine.acoustic.nnet.network import AcousticNetwork
from pyhardmine.features.front_ends import CEPSTRUM_COUNT
from pyhardmine.formats.archives import FloatArray
from pyhardmine.training.devices import configure_torch

ADAPTATION_PASS_COUNT = 2


def estimate_speaker_transform(
    network: AcousticNetwork, sample: Sequence[FloatArray]
) -> FloatArray:
    """Estimate a speaker's fMLLR transform, with the network's best outputs as the alignment.

    Args:
        network: Labels the frames, and holds the Gaussians to adapt to.
        sample: The cepstra of some segments, each of shape (input frames, `CEPSTRUM_COUNT`).
    """
    cepstra = np.concatenate(sample)
    cepstra = np.pad(cepstra, ((0, -len(cepstra) % SUBSAMPLING_FACTOR), (0, 0)))
    features = compute_delta_features(cepstra.reshape(-1, SUBSAMPLING_FACTOR, CEPSTRUM_COUNT))
    transform = IDENTITY_TRANSFORM
    with configure_torch(thread_count=1), torch.inference_mode():
        for _ in range(ADAPTATION_PASS_COUNT):
            posteriors = _compute_logits(network, cepstra, transform).softmax(-1)
            best_posteriors, best_pdf_ids = posteriors.max(-1)
            data = AdaptationData(features, best_pdf_ids.numpy(), best_posteriors.numpy())
            transform = network.adaptation_target.estimate_transform(data)
    return transform


def compute_log_likelihoods(
    network: AcousticNetwork, cepstra: FloatArray, speaker_transform: FloatArray | None
) -> FloatArray:
    """Score one segment.

    Args:
        network: The acoustic network.
        cepstra: Shape (input frames, `CEPSTRUM_COUNT`), after CMVN.
        speaker_transform: From `estimate_speaker_transform`, or None for no adaptation.

    Returns:
        Shape (output frames, pdfs).
    """
    if speaker_transform is None:
        speaker_transform = IDENTITY_TRANSFORM
    with configure_torch(thread_count=1), torch.inference_mode():
        logits = _compute_logits(network, cepstra, speaker_transform)
        return network.compute_log_likelihoods(logits).numpy()


def _compute_logits(network: AcousticNetwork, cepstra: FloatArray, transform: FloatArray) -> Tensor:
    adapted_cepstra = torch.from_numpy(apply_transform(cepstra, transform))
    logits: Tensor = network(adapted_cepstra[None])
    return logits[0]
