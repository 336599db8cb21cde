"""Speaker embeddings that need no pretrained model.

Each second of speech is described by its mean spectrum, and by the mean response of fixed random
filters. What varies between the seconds of one utterance is mostly the words, so whitening by that
covariance, estimated from the user's own audio, leaves mostly the voice and the microphone.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pyhardmine.data.audio import Samples, read_utterance_audio
from pyhardmine.data.spectra import Matrix, compute_band_energies, make_triangular_bands
from pyhardmine.data.utterances import Utterance

SAMPLE_RATE = 16000
WINDOW_SIZE = 512
HOP_SIZE = 160
BAND_COUNT = 80
FILTER_COUNT = 384
FILTER_FRAME_COUNT = 5
FILTER_WIDTH_BANDS = 2
DIMENSION = FILTER_COUNT + BAND_COUNT
CHUNK_FRAME_COUNT = 50
"""One second, since the filters are applied to every second frame."""
MAX_SECONDS = 30
# In decades of energy: how far below the loud frames the floor is, and speech ends.
DYNAMIC_RANGE = 7
SPEECH_RANGE = 2.2
MIN_RELATIVE_DEVIATION = 0.7
SHRINKAGE = 0.3
"""The weight of the diagonal in the covariance."""


@dataclass(kw_only=True)
class SpeakerStatistics:
    """Unwhitened embeddings, and the scatter of chunks around their utterance's mean."""

    means: dict[str, Matrix]
    chunk_counts: dict[str, int]
    scatter: NDArray[np.float64]

    def compute_embeddings(self) -> dict[str, Matrix]:
        """Return each utterance's whitened embedding."""
        deviations = np.sqrt(self.scatter.diagonal())
        # Bands that the audio lacks barely vary, and whitening must not amplify them.
        for block in np.split(deviations, [FILTER_COUNT]):
            block.clip(min=MIN_RELATIVE_DEVIATION * np.quantile(block, 0.75) or 1, out=block)
        correlation = self.scatter / np.outer(deviations, deviations)
        values, vectors = np.linalg.eigh(
            (1 - SHRINKAGE) * correlation + SHRINKAGE * np.eye(DIMENSION)
        )
        whitening = (vectors / np.sqrt(values) / deviations[:, None]).astype(np.float32)
        return dict(zip(self.means, np.array(list(self.means.values())) @ whitening, strict=True))


@cache
def _make_bands() -> Matrix:
    mels = np.linspace(0, np.log1p(SAMPLE_RATE / 2 / 700), BAND_COUNT + 2)
    return make_triangular_bands(700 * np.expm1(mels), WINDOW_SIZE, SAMPLE_RATE)


@cache
def _make_filters() -> Matrix:
    """Return random filters, each local in frequency and blind to level."""
    generator = np.random.default_rng(0)
    weights = generator.normal(size=(BAND_COUNT, FILTER_FRAME_COUNT, FILTER_COUNT))
    offsets = np.arange(BAND_COUNT)[:, None, None] - generator.uniform(0, BAND_COUNT, FILTER_COUNT)
    tapers = np.exp(-0.5 * (offsets / FILTER_WIDTH_BANDS) ** 2)
    weights *= tapers
    weights -= tapers * weights.sum((0, 1)) / (tapers.sum(0) * FILTER_FRAME_COUNT)
    return weights.reshape(-1, FILTER_COUNT).astype(np.float32)


def _describe_chunks(samples: Samples) -> Matrix:
    """Return shape (chunks, `DIMENSION`), from the frames that are loud enough to be speech."""
    min_sample_count = WINDOW_SIZE + FILTER_FRAME_COUNT * HOP_SIZE
    samples = np.pad(
        samples[: MAX_SECONDS * SAMPLE_RATE], (0, max(0, min_sample_count - len(samples)))
    )
    spectrogram = np.log10(compute_band_energies(samples, _make_bands(), HOP_SIZE) + 1e-10)
    spectrogram = np.maximum(spectrogram - np.percentile(spectrogram.max(1), 80), -DYNAMIC_RANGE)
    patches = np.lib.stride_tricks.sliding_window_view(spectrogram, FILTER_FRAME_COUNT, 0)[::2]
    levels = patches.mean((1, 2))
    patches = patches[levels >= np.percentile(levels, 95) - SPEECH_RANGE]
    responses = np.maximum(patches.reshape(len(patches), -1) @ _make_filters(), 0)
    frames = np.hstack([responses, patches.mean(2)])
    chunk_count = max(1, round(len(frames) / CHUNK_FRAME_COUNT))
    return np.array([chunk.mean(0) for chunk in np.array_split(frames, chunk_count)])


def compute_speaker_statistics(utterances: Iterable[Utterance]) -> SpeakerStatistics:
    """Read some utterances' audio, and describe it."""
    statistics = SpeakerStatistics(
        means={}, chunk_counts={}, scatter=np.zeros((DIMENSION, DIMENSION))
    )
    for utterance, samples, _ in read_utterance_audio(utterances, SAMPLE_RATE):
        chunks = _describe_chunks(samples)
        statistics.means[utterance.id] = chunks.mean(0)
        statistics.chunk_counts[utterance.id] = len(chunks)
        residuals = chunks - chunks.mean(0)
        statistics.scatter += residuals.T @ residuals
    return statistics


def merge_statistics(parts: Iterable[SpeakerStatistics]) -> SpeakerStatistics:
    """Combine the statistics of disjoint sets of utterances."""
    merged = compute_speaker_statistics([])
    for part in parts:
        merged.means |= part.means
        merged.chunk_counts |= part.chunk_counts
        merged.scatter += part.scatter
    return merged
