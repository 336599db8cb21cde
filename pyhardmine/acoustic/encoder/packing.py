"""Packing consecutive utterances into one window, since Whisper was trained on long windows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from pyhardmine.data.audio import Samples
from pyhardmine.formats.archives import FloatArray


def group_consecutive[Item](
    items: Iterable[Item], max_size: int, get_size: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Group consecutive items up to a total size of `max_size`. A larger one is alone."""
    group: list[Item] = []
    total_size = 0
    for item in items:
        if group and total_size + get_size(item) > max_size:
            yield group
            group = []
            total_size = 0
        group.append(item)
        total_size += get_size(item)
    if group:
        yield group


def encode_group(
    group: Sequence[Samples], encode: Callable[[Samples], FloatArray]
) -> list[FloatArray]:
    """Encode the concatenation of some waveforms, and return each one's frames.

    Args:
        group: Each holds a whole number of frames.
        encode: Maps samples to frames.
    """
    samples = np.concatenate(group)
    frames = encode(samples)
    samples_per_frame = len(samples) // len(frames)
    end_indices = list(accumulate(len(waveform) // samples_per_frame for waveform in group))
    return np.split(frames, end_indices)[:-1]
