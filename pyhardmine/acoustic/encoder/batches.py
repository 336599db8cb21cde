"""Training examples, their order, and their augmentation. Features stay on disk until used."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from pyhardmine.acoustic.encoder.reference import STACKED_FRAME_COUNT
from pyhardmine.data.shards import sample_evenly
from pyhardmine.decoding.segments import FeatureSegment
from pyhardmine.decoding.shards import expand_frame_weights
from pyhardmine.features.archives import read_feature_entry
from pyhardmine.formats.archives import FloatArray

STATISTICS_SEGMENT_COUNT = 300
MIN_DEVIATION = 1e-3
MAX_STRETCH = 0.15
MAX_TIME_MASK_FRAMES = 4
VALUE_DROPOUT = 0.15
CHANNEL_DROPOUT = 0.5
NARROWBAND_PROBABILITY = 0.5


@dataclass(frozen=True)
class CtcExample:
    """A supervised segment, and the tokens of its words.

    Attributes:
        narrowband_entry: The same frames from audio at 8 kHz, if they were computed.
    """

    segment: FeatureSegment
    tokens: Sequence[int]
    narrowband_entry: str | None = None

    def draw_feature_entry(self, generator: np.random.Generator) -> str:
        """Return the features to train on in one step."""
        if self.narrowband_entry and generator.random() < NARROWBAND_PROBABILITY:
            return self.narrowband_entry
        return self.segment.feature_entry

    @property
    def min_frame_count(self) -> int:
        """The frames that CTC needs: one for each token, and a blank between equal ones."""
        return len(self.tokens) + sum(first == second for first, second in pairwise(self.tokens))


class AugmentedExample(NamedTuple):
    """A segment, stretched in time.

    Attributes:
        features: Shape (frames, dimension).
        time_mask: Shape (frames, 1), with 0 for a masked frame and 1 for any other.
        weights: The supervision weights, of shape (frames, 1).
    """

    features: FloatArray
    time_mask: FloatArray
    weights: FloatArray


def estimate_input_statistics(
    examples: Sequence[CtcExample], transform: Callable[[FloatArray], FloatArray] | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the inverse standard deviation of each dimension, from a sample.

    Args:
        examples: The training data.
        transform: What lies between the cached features and the head, if anything.
    """
    sums = []
    square_sums = []
    frame_count = 0
    for example in sample_evenly(examples, STATISTICS_SEGMENT_COUNT):
        cached_features = read_feature_entry(example.segment.feature_entry)
        features = (transform(cached_features) if transform else cached_features).astype(np.float64)
        sums.append(features.sum(axis=0))
        square_sums.append(np.square(features).sum(axis=0))
        frame_count += len(features)
    mean = np.sum(sums, axis=0) / frame_count
    variance = np.sum(square_sums, axis=0) / frame_count - np.square(mean)
    scale = 1 / np.sqrt(np.maximum(variance, MIN_DEVIATION**2))
    return mean.astype(np.float32), scale.astype(np.float32)


def iterate_batches(
    examples: Sequence[CtcExample], batch_frames: int, seed: int
) -> Iterator[list[CtcExample]]:
    """Yield batches of `batch_frames` frames on average forever, shuffling for each epoch."""
    batch = []
    frame_count = 0
    for epoch in count():
        for index in np.random.default_rng([seed, epoch]).permutation(len(examples)).tolist():
            batch.append(examples[index])
            frame_count += examples[index].segment.frame_count
            if frame_count >= batch_frames:
                yield batch
                batch = []
                frame_count %= batch_frames


def draw_dropout_scales(
    shape: tuple[int, ...], rate: float, generator: np.random.Generator
) -> FloatArray:
    """Return zeros with probability `rate`, and otherwise the factor that keeps the mean."""
    threshold = round(rate * 256)
    # One random byte per value is several times as fast as torch's dropout on a CPU.
    random_bytes = np.frombuffer(generator.bytes(math.prod(shape)), np.uint8).reshape(shape)
    return (random_bytes >= threshold) * np.float32(256 / (256 - threshold))


def draw_input_scales(shape: tuple[int, ...], generator: np.random.Generator) -> FloatArray:
    """Return dropout scales for one segment, of single values and of whole encoder channels.

    The head cannot restore a whole channel from the neighboring frames.
    """
    value_scales = draw_dropout_scales(shape, VALUE_DROPOUT, generator)
    channel_count = shape[1] // STACKED_FRAME_COUNT
    channel_scales = draw_dropout_scales((channel_count,), CHANNEL_DROPOUT, generator)
    return value_scales * np.tile(channel_scales, STACKED_FRAME_COUNT)


def load_augmented_example(
    example: CtcExample, masks_per_frame: float, generator: np.random.Generator
) -> AugmentedExample:
    """Read a segment, stretch it, and choose frames to mask."""
    features = read_feature_entry(example.draw_feature_entry(generator))
    stretch = generator.uniform(1 - MAX_STRETCH, 1 + MAX_STRETCH)
    frame_count = max(round(len(features) * stretch), example.min_frame_count)

    # Resampling the encoder's own frames also varies which of them are stacked together.
    encoder_frames = features.reshape(len(features) * STACKED_FRAME_COUNT, -1)
    resampled_count = frame_count * STACKED_FRAME_COUNT
    positions = np.arange(resampled_count) + generator.uniform(0, STACKED_FRAME_COUNT)
    indices = (positions * len(encoder_frames) / resampled_count).astype(np.intp)
    indices = np.minimum(indices, len(encoder_frames) - 1)
    features = encoder_frames[indices].reshape(frame_count, -1)
    weights = expand_frame_weights(example.segment)
    weights = weights[indices[::STACKED_FRAME_COUNT] // STACKED_FRAME_COUNT]

    time_mask = np.ones((frame_count, 1), np.float32)
    for _ in range(generator.poisson(masks_per_frame * frame_count)):
        start = generator.integers(frame_count)
        time_mask[start : start + generator.integers(1, MAX_TIME_MASK_FRAMES + 1)] = 0
    return AugmentedExample(features, time_mask, weights[:, None])
