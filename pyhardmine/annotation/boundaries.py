"""Where a clip that holds some of a hypothesis's words starts and ends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhardmine.data.hypotheses import IndexArray, Word
from pyhardmine.data.tables import Seconds

type Float32Array = NDArray[np.float32]

CLIP_MARGIN_SECONDS = 0.15  # The part of an adjacent pause that a clip includes.
BOUNDARY_SNAP_SECONDS = 0.3  # A clip this close to an utterance boundary extends to it.


class ClipBoundaries(NamedTuple):
    """For each word, the start of a clip that begins with it and the end of one that ends with it.

    Times are in seconds from the start of the utterance.
    """

    starts: Float32Array
    ends: Float32Array


def compute_clip_boundaries(
    word_starts: Float32Array,
    word_ends: Float32Array,
    start_offsets: IndexArray,
    durations: Float32Array,
) -> ClipBoundaries:
    """Compute clip boundaries with a margin that extends at most to the middle of a pause.

    Args:
        word_starts: The start time of each word of several concatenated utterances.
        word_ends: The end time of each word.
        start_offsets: The index of each utterance's first word.
        durations: The duration of each utterance.
    """
    pause_midpoints = (word_ends[:-1] + word_starts[1:]) / 2
    clip_starts = word_starts - CLIP_MARGIN_SECONDS
    clip_starts[1:] = np.maximum(clip_starts[1:], pause_midpoints)
    clip_ends = word_ends + CLIP_MARGIN_SECONDS
    clip_ends[:-1] = np.minimum(clip_ends[:-1], pause_midpoints)

    first_starts = word_starts[start_offsets]
    clip_starts[start_offsets] = np.where(
        first_starts < BOUNDARY_SNAP_SECONDS, 0, first_starts - CLIP_MARGIN_SECONDS
    )
    last_indices = np.append(start_offsets[1:], len(word_starts)) - 1
    last_ends = word_ends[last_indices]
    clip_ends[last_indices] = np.where(
        last_ends > durations - BOUNDARY_SNAP_SECONDS, durations, last_ends + CLIP_MARGIN_SECONDS
    )
    return ClipBoundaries(clip_starts, clip_ends)


def compute_utterance_boundaries(words: Sequence[Word], duration: Seconds) -> ClipBoundaries:
    """Do as `compute_clip_boundaries`, for the words of one utterance."""
    return compute_clip_boundaries(
        word_starts=np.array([word.start for word in words], np.float32),
        word_ends=np.array([word.start + word.duration for word in words], np.float32),
        start_offsets=np.zeros(1, np.int64),
        durations=np.array([duration], np.float32),
    )
