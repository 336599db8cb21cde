"""Finding clips in a pool whose recordings may have been renamed, transcoded or cut anew."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from pyhardmine.annotation.records import Clip
from pyhardmine.annotation.signatures import (
    Candidate,
    Location,
    compute_padded_fingerprint,
    decode_fingerprint,
    get_file_size,
    get_signature,
    verify_candidates,
)
from pyhardmine.common.messages import format_count
from pyhardmine.data.audio import convert_to_mono, iterate_resampled_blocks, open_audio
from pyhardmine.data.audio_passes import map_audio_batches
from pyhardmine.data.fingerprints import (
    FRAME_SECONDS,
    HOP_SIZE,
    MIN_FRAME_COUNT,
    SAMPLE_RATE,
    Fingerprint,
    FingerprintIndex,
    is_same_audio,
)
from pyhardmine.data.sources import parse_source
from pyhardmine.data.utterances import Utterance, Utterances

logger = logging.getLogger(__name__)

_BLOCK_SAMPLE_COUNT = 2048 * HOP_SIZE
_OVERLAP_SAMPLE_COUNT = 192 * HOP_SIZE
_MAX_RECORDINGS_PER_SIZE = 4
"""Uncompressed recordings of one duration all have the same size, which then identifies none."""


def get_sources(pool: Utterances) -> dict[str, str]:
    """Return the wav.scp entry of each recording."""
    return {utterance.recording: utterance.source for utterance in pool.values()}


class ClipSearch:
    """Locates clips that have signatures, trying the cheapest evidence first.

    Attributes:
        locations: Of the clips that were found so far, by id.
    """

    def __init__(self, clips: Iterable[Clip], pool: Utterances) -> None:
        self.locations: dict[str, Location] = {}
        self._clips = list(clips)
        self._pool = pool
        self._sources = get_sources(pool)

    def try_locations(self, locations: Mapping[str, Location]) -> None:
        """Look for clips at the given locations, by clip id."""
        self._verify((clip, locations[clip.id]) for clip in self._clips if clip.id in locations)

    def try_original_locations(self) -> None:
        """Look for each clip under its recording's old name, and then in files of the old size."""
        self._verify((clip, Location(clip.recording_id, clip.start)) for clip in self._clips)
        if not self._list_missing_clips():
            return
        recordings_by_size = defaultdict(list)
        for recording_id, source in self._sources.items():
            recordings_by_size[get_file_size(source)].append(recording_id)
        self._verify(
            (clip, Location(recording_id, clip.start))
            for clip in self._clips
            if len(ids := recordings_by_size[get_signature(clip).file_size])
            <= _MAX_RECORDINGS_PER_SIZE
            for recording_id in ids
        )

    def scan_recordings(self) -> None:
        """Search every recording, from start to end, until no clip is missing."""
        clips = self._list_missing_clips()
        if not clips:
            return
        logger.info("  Searching the pool's audio for %s.", format_count(len(clips), "paid clip"))
        fingerprints = list(map(decode_fingerprint, clips))
        index = FingerprintIndex(fingerprints)

        def scan_batch(batch: list[Utterance]) -> list[tuple[Clip, Location]]:
            return [
                (clips[clip_index], Location(recording_id, start))
                for recording_id in dict.fromkeys(utterance.recording for utterance in batch)
                for clip_index, start in _scan_recording(
                    self._sources[recording_id], index, fingerprints
                ).items()
            ]

        for matches in map_audio_batches(scan_batch, self._pool.values(), "searching audio"):
            self._verify(
                (clip, Location(recording_id, start + get_signature(clip).offset))
                for clip, (recording_id, start) in matches
            )
            if not self._list_missing_clips():
                return
        self._try_beside_found_clips()

    def _try_beside_found_clips(self) -> None:
        """Look for each clip where the other clips of its recording went."""
        moves = defaultdict(set)
        for clip in self._clips:
            if location := self.locations.get(clip.id):
                delay = round(location.start - clip.start, 1)
                moves[clip.recording_id].add((location.recording_id, delay))
        self._verify(
            (clip, Location(recording_id, clip.start + delay))
            for clip in self._clips
            for recording_id, delay in sorted(moves[clip.recording_id])
        )

    def _list_missing_clips(self) -> list[Clip]:
        return [clip for clip in self._clips if clip.id not in self.locations]

    def _verify(self, guesses: Iterable[tuple[Clip, Location]]) -> None:
        candidates = [
            Candidate(clip, location, self._sources[location.recording_id])
            for clip, location in guesses
            if clip.id not in self.locations and location.recording_id in self._sources
        ]
        if candidates:
            for clip, location in verify_candidates(candidates):
                self.locations.setdefault(clip.id, location)


def _iterate_block_fingerprints(source: str) -> Iterator[tuple[int, Fingerprint]]:
    """Yield the first frame and the fingerprint of overlapping blocks of a whole recording."""
    channel = parse_source(source).channel
    step = _BLOCK_SAMPLE_COUNT - _OVERLAP_SAMPLE_COUNT
    first_frame = 0
    samples = np.zeros(0, np.float32)
    with open_audio(source) as decoder:
        for frames in iterate_resampled_blocks(decoder, SAMPLE_RATE):
            samples = np.concatenate([samples, convert_to_mono(frames, channel)])
            while len(samples) > _BLOCK_SAMPLE_COUNT:
                yield first_frame, compute_padded_fingerprint(samples[:_BLOCK_SAMPLE_COUNT])
                samples = samples[step:]
                first_frame += step // HOP_SIZE
    yield first_frame, compute_padded_fingerprint(samples)


def _scan_recording(
    source: str, index: FingerprintIndex, fingerprints: Sequence[Fingerprint]
) -> dict[int, float]:
    """Return the time at which each indexed fingerprint seems to start in a recording."""
    starts: dict[int, float] = {}
    frame_counts: dict[int, int] = {}
    for first_frame, block in _iterate_block_fingerprints(source):
        for clip_index, shift in index.find_alignments(block, allow_bit_error=True):
            fingerprint = fingerprints[clip_index]
            # Of several matches, the longest is the most likely to be the whole clip.
            frame_count = min(len(fingerprint.codes), len(block.codes) + shift) - max(0, shift)
            min_frame_count = min(MIN_FRAME_COUNT, math.ceil(fingerprint.is_active.sum() / 2))
            if frame_count > frame_counts.get(clip_index, 0) and is_same_audio(
                fingerprint, block, shift, min_frame_count
            ):
                starts[clip_index] = (first_frame - shift) * FRAME_SECONDS
                frame_counts[clip_index] = frame_count
    return starts
