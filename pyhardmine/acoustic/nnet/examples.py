"""The job that writes training examples: aligned output frames, as fixed-size records.

usage: python3 -m pyhardmine.acoustic.nnet.examples SHARD_DIRECTORY ALIGNMENTS OUTPUT_STEM

It reads the shard's features from stdin, and writes OUTPUT_STEM.human and OUTPUT_STEM.automatic.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyhardmine.acoustic.nnet.constants import SUBSAMPLING_FACTOR
from pyhardmine.data.supervision import Origin
from pyhardmine.data.tables import read_table
from pyhardmine.decoding.shard_keys import get_speaker_index
from pyhardmine.features.front_ends import CEPSTRUM_COUNT
from pyhardmine.formats.archives import (
    FloatArray,
    read_integer_vectors,
    read_matrices,
    read_vectors,
)

HUMAN_CONTEXT_FRAMES = 8
"""The output frames that are kept on each side of a human-transcribed phrase."""
FRAME_DTYPE = np.dtype(
    [
        ("cepstra", "<f2", (SUBSAMPLING_FACTOR, CEPSTRUM_COUNT)),
        ("transition_id", "<i4"),
        ("weight", "<f2"),
        ("speaker_index", "<i4"),
    ]
)
"""The record of one output frame."""

type FrameArray = NDArray[np.void]


def split_by_origin(
    frames: FrameArray, human_ranges: NDArray[np.int64]
) -> dict[Origin, FrameArray]:
    """Split a segment's frames into human-labeled and automatically labeled ones.

    Each frame has its weight under one origin. The other may have it as context, with weight 0.

    Args:
        frames: The segment's records.
        human_ranges: The (start, end) output frames of each human-transcribed phrase.
    """
    is_human = np.zeros(len(frames), bool)
    is_human_or_context = np.zeros(len(frames), bool)
    for start, end in human_ranges:
        is_human[start:end] = True
        is_human_or_context[max(0, start - HUMAN_CONTEXT_FRAMES) : end + HUMAN_CONTEXT_FRAMES] = (
            True
        )

    human_frames = frames.copy()
    human_frames["weight"][~is_human] = 0
    automatic_frames = frames.copy()
    automatic_frames["weight"][is_human] = 0
    if is_human.all():
        automatic_frames = automatic_frames[:0]
    return {Origin.HUMAN: human_frames[is_human_or_context], Origin.AUTOMATIC: automatic_frames}


def write_examples(
    features: Iterable[tuple[str, FloatArray]],
    shard_directory: Path,
    alignment_path: Path,
    output_stem: Path,
) -> None:
    """Write one file per origin, with the frames of every segment that has an alignment.

    Args:
        features: The key and cepstra of each of the shard's segments, in order.
        shard_directory: Has `weights` and `human`, both in input frames.
        alignment_path: An archive of transition ids, one per output frame.
        output_stem: The path of the output files, without their suffix.
    """
    human_table = read_table(shard_directory / "human")
    with ExitStack() as stack:
        output_streams = {
            origin: stack.enter_context(Path(f"{output_stem}.{origin}").open("wb"))
            for origin in Origin
        }
        for key, frames in _read_aligned_frames(features, shard_directory, alignment_path):
            boundaries = np.array(human_table.get(key, "").split(), int) // SUBSAMPLING_FACTOR
            for origin, origin_frames in split_by_origin(frames, boundaries.reshape(-1, 2)).items():
                output_streams[origin].write(origin_frames.tobytes())


def _read_aligned_frames(
    features: Iterable[tuple[str, FloatArray]], shard_directory: Path, alignment_path: Path
) -> Iterator[tuple[str, FrameArray]]:
    """Join three archives that have the same order. The alignments may omit segments."""
    with (
        alignment_path.open("rb") as alignment_stream,
        (shard_directory / "weights").open("rb") as weight_stream,
    ):
        alignments = read_integer_vectors(alignment_stream)
        alignment = next(alignments, None)
        for (key, cepstra), (_, weights) in zip(features, read_vectors(weight_stream), strict=True):
            if alignment is not None and alignment[0] == key:
                yield key, _make_frames(cepstra, alignment[1], weights, get_speaker_index(key))
                alignment = next(alignments, None)


def _make_frames(
    cepstra: FloatArray, transition_ids: NDArray[np.int32], weights: FloatArray, speaker_index: int
) -> FrameArray:
    frame_count = min(len(transition_ids), len(cepstra) // SUBSAMPLING_FACTOR)
    frames = np.empty(frame_count, FRAME_DTYPE)
    frames["cepstra"] = cepstra[: frame_count * SUBSAMPLING_FACTOR].reshape(
        frame_count, SUBSAMPLING_FACTOR, CEPSTRUM_COUNT
    )
    frames["transition_id"] = transition_ids[:frame_count]
    # An output frame has the weight of its middle input frame.
    frames["weight"] = weights[SUBSAMPLING_FACTOR // 2 :: SUBSAMPLING_FACTOR][:frame_count]
    frames["speaker_index"] = speaker_index
    return frames


if __name__ == "__main__":
    write_examples(read_matrices(sys.stdin.buffer), *map(Path, sys.argv[1:]))
