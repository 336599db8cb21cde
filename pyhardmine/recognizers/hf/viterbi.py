"""Viterbi alignment of frames with a left-to-right sequence of states."""

import numpy as np
from numpy.typing import NDArray

from pyhardmine.formats.archives import FloatArray


def find_best_path(scores: FloatArray, is_optional: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return the state at each frame, on the monotonic path with the highest total score.

    Args:
        scores: Shape (frames, states). There must be a frame for each state that is not optional.
        is_optional: Whether the path may skip each state. No two optional states are adjacent.
    """
    frame_count, state_count = scores.shape
    skip_penalties = np.where(np.append(False, is_optional[:-1]), 0, -np.inf)
    # State i is at index i + 2, so that slices give its predecessors. Index 1 is the start.
    path_scores = np.full(state_count + 2, -np.inf)
    path_scores[1] = 0
    # How many states the best path advanced: 0 (self-loop), 1 (next state) or 2 (skip).
    backpointers = np.zeros((frame_count, state_count), np.int8)
    for frame in range(frame_count):
        candidates = np.stack(
            [path_scores[2:], path_scores[1:-1], path_scores[:-2] + skip_penalties]
        )
        backpointers[frame] = candidates.argmax(0)
        path_scores[1] = -np.inf
        path_scores[2:] = candidates.max(0) + scores[frame]

    state = state_count - 1
    if is_optional[-1] and path_scores[-2] > path_scores[-1]:
        state -= 1
    path = np.zeros(frame_count, np.int64)
    for frame in reversed(range(frame_count)):
        path[frame] = state
        state -= int(backpointers[frame, state])
    return path
