"""The log-likelihoods of all the pdfs of a Kaldi GMM, as matrix products.

Kaldi's decoder evaluates one pdf at a time. Matrix products over all of them are faster, even
though they include the pdfs that the search would have pruned.

As a job, for the first decoding pass, with features on stdin and log-likelihoods on stdout:

    python3 -m pyhardmine.acoustic.gmm.mixtures MODEL_FILE
"""

import re
import struct
import sys
from pathlib import Path

import numpy as np

from pyhardmine.formats.archives import FloatArray, read_matrices, write_matrix

GAUSSIANS_PER_BLOCK = 400  # so that a block's scores stay in the CPU cache
MIN_RELATIVE_LOG_LIKELIHOOD = -30  # denormal results of exp() would be slow


class GaussianMixtures:
    """The pdfs of a binary `final.mdl`, in blocks of pdfs with equally many Gaussians.

    Attributes:
        pdf_count: The number of pdfs.
        dimension: The dimension of the features.
    """

    def __init__(self, model_path: Path) -> None:
        pdf_parameters = _read_pdf_parameters(model_path)
        self.pdf_count = len(pdf_parameters)
        self.dimension: int = pdf_parameters[0].shape[1] // 2
        self._blocks = []
        component_counts = np.array([len(parameters) for parameters in pdf_parameters])
        for component_count in set(component_counts.tolist()):
            pdf_ids = np.flatnonzero(component_counts == component_count)
            gaussian_count = component_count * len(pdf_ids)
            block_count = min(len(pdf_ids), 1 + gaussian_count // GAUSSIANS_PER_BLOCK)
            for block_pdf_ids in np.array_split(pdf_ids, block_count):
                parameters = np.stack([pdf_parameters[pdf_id] for pdf_id in block_pdf_ids], axis=1)
                self._blocks.append((block_pdf_ids, parameters.reshape(-1, parameters.shape[-1])))

    def compute_log_likelihoods(self, features: FloatArray) -> FloatArray:
        """Map features of shape (frames, dimension) to log-likelihoods of shape (frames, pdfs)."""
        frame_count = len(features)
        statistics = np.vstack([np.ones_like(features.T[:1]), features.T, features.T**2])
        log_likelihoods = np.empty((self.pdf_count, frame_count), np.float32)
        for pdf_ids, parameters in self._blocks:
            # A log-sum-exp over the components, in place.
            scores = (parameters @ statistics).reshape(-1, len(pdf_ids), frame_count)
            max_scores = scores.max(axis=0)
            scores -= max_scores
            np.maximum(scores, MIN_RELATIVE_LOG_LIKELIHOOD, out=scores)
            log_likelihoods[pdf_ids] = max_scores + np.log(np.exp(scores, out=scores).sum(axis=0))
        return np.ascontiguousarray(log_likelihoods.T)


def _read_pdf_parameters(model_path: Path) -> list[FloatArray]:
    """Return each pdf's coefficients of [1, x, x²], with shape (components, 1 + 2 * dimension)."""
    model_bytes = model_path.read_bytes()
    return [
        np.hstack([constants[:, None], scaled_means, -0.5 * precisions])
        for constants, scaled_means, precisions in zip(
            _find_arrays(model_bytes, b"<GCONSTS>"),
            _find_arrays(model_bytes, b"<MEANS_INVVARS>"),
            _find_arrays(model_bytes, b"<INV_VARS>"),
            strict=True,
        )
    ]


def _find_arrays(model_bytes: bytes, token: bytes) -> list[FloatArray]:
    """Return the binary vector or matrix after each occurrence of `token`."""
    arrays = []
    for match in re.finditer(re.escape(token) + rb" F([VM]) ", model_bytes):
        shape_layout = "<xi" if match[1] == b"V" else "<xixi"
        shape = struct.unpack_from(shape_layout, model_bytes, match.end())
        offset = match.end() + struct.calcsize(shape_layout)
        values = np.frombuffer(model_bytes, "<f4", int(np.prod(shape)), offset)
        arrays.append(values.reshape(shape))
    return arrays


def _run_job(model_path: Path) -> None:
    mixtures = GaussianMixtures(model_path)
    for key, features in read_matrices(sys.stdin.buffer):
        write_matrix(sys.stdout.buffer, key, mixtures.compute_log_likelihoods(features))


if __name__ == "__main__":
    _run_job(Path(sys.argv[1]))
