"""Audio signatures, which tie a clip to its audio whatever the recording's name or encoding."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pyhardmine.annotation.records import AudioSignature, Clip
from pyhardmine.data.audio import Samples, read_utterance_audio
from pyhardmine.data.audio_passes import map_audio_batches
from pyhardmine.data.fingerprints import (
    BIT_COUNT,
    FRAME_SECONDS,
    MIN_FRAME_COUNT,
    SAMPLE_RATE,
    Fingerprint,
    align_fingerprints,
    compute_fingerprint,
)
from pyhardmine.data.sources import get_source_signatures
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance

MIN_WINDOW_SECONDS = 2.0
"""A shorter clip is fingerprinted with its context, since a few frames could match by chance."""

# A stored frame is a little-endian 32-bit integer, whose top bit says that the frame is loud.
_CODE_DTYPE = np.dtype("<u4")
_ACTIVE_BIT = np.uint32(1 << 31)

_MIN_SAMPLE_COUNT = SAMPLE_RATE // 2
_MAX_SHIFT_FRAMES = 16  # Codecs delay audio by up to 0.2 s.
_MAX_MISSING_SECONDS = 0.1  # They also drop a partial frame at the end.
# Speech at 8 kbit/s has at most 0.25 of its bits changed, and other speech at least 0.4.
_MAX_MEAN_ERROR_RATE = 0.27
_BLOCK_FRAME_COUNT = 16
_MAX_BLOCK_ERROR_RATE = 0.37


class Location(NamedTuple):
    """The start of a clip, in seconds from the start of a recording."""

    recording_id: str
    start: Seconds


class Candidate(NamedTuple):
    """A location at which a clip may be, give or take a codec's delay, and its wav.scp entry."""

    clip: Clip
    location: Location
    source: str


def get_signature(clip: Clip) -> AudioSignature:
    """Return the signature of a clip that has one."""
    assert clip.signature is not None
    return clip.signature


def decode_fingerprint(clip: Clip) -> Fingerprint:
    """Return the fingerprint in a clip's signature."""
    values = np.frombuffer(get_signature(clip).codes, _CODE_DTYPE)
    return Fingerprint(values & ~_ACTIVE_BIT, values >= _ACTIVE_BIT)


def compute_padded_fingerprint(samples: Samples) -> Fingerprint:
    """Fingerprint audio at `SAMPLE_RATE`, padding it if it is too short to have frames."""
    return compute_fingerprint(np.pad(samples, (0, max(0, _MIN_SAMPLE_COUNT - len(samples)))))


def make_clip_audio(clip: Clip, location: Location, source: str) -> Utterance:
    """Return the audio of a clip at some location, as an utterance with the clip's id."""
    recording_id, start = location
    return Utterance(clip.id, "", recording_id, source, start, start + clip.duration, clip.duration)


def get_file_size(source: str) -> int:
    """Return the size in bytes of the files that a wav.scp entry reads."""
    return sum(size for size, _ in get_source_signatures(source, Path()))


def _get_context_seconds(duration: Seconds) -> Seconds:
    return max(0, (MIN_WINDOW_SECONDS - duration) / 2)


def _make_window(utterance: Utterance, start: Seconds, end: Seconds) -> Utterance:
    return replace(utterance, start=start, end=end, duration=end - start)


def compute_signatures(clip_audio: Iterable[Utterance]) -> dict[str, AudioSignature]:
    """Return the signature of each measured utterance, by its id."""
    starts = {}
    windows = []
    for audio in clip_audio:
        context_seconds = _get_context_seconds(audio.duration)
        starts[audio.id] = audio.start
        windows.append(
            _make_window(
                audio, max(0, audio.start - context_seconds), audio.resolved_end + context_seconds
            )
        )

    def compute_batch(batch: list[Utterance]) -> dict[str, AudioSignature]:
        signatures = {}
        for window, samples, _ in read_utterance_audio(batch, SAMPLE_RATE):
            codes, is_active = compute_padded_fingerprint(samples)
            signatures[window.id] = AudioSignature(
                codes=np.where(is_active, codes | _ACTIVE_BIT, codes).astype(_CODE_DTYPE).tobytes(),
                offset=round(starts[window.id] - window.start, 6),
                file_size=get_file_size(window.source),
            )
        return signatures

    batches = map_audio_batches(compute_batch, windows, "fingerprinting clips")
    return {key: signature for batch in batches for key, signature in batch.items()}


def verify_candidates(candidates: Sequence[Candidate]) -> Iterator[tuple[Clip, Location]]:
    """Read the audio at each candidate, and yield the exact location of each clip found."""
    windows = []
    for index, (clip, (recording_id, start), source) in enumerate(candidates):
        window_start = start - get_signature(clip).offset
        # A whole number of frames keeps unchanged audio's fingerprint unchanged.
        margin_frames = min(_MAX_SHIFT_FRAMES, math.floor(window_start / FRAME_SECONDS + 1e-3))
        end = start + clip.duration + _get_context_seconds(clip.duration)
        if end > FRAME_SECONDS:
            windows.append(
                _make_window(
                    Utterance(str(index), "", recording_id, source),
                    max(0, window_start - margin_frames * FRAME_SECONDS),
                    end + _MAX_SHIFT_FRAMES * FRAME_SECONDS,
                )
            )

    def verify_batch(batch: list[Utterance]) -> list[tuple[Clip, Location]]:
        matches = []
        for window, samples, _ in read_utterance_audio(batch, SAMPLE_RATE):
            clip, location, _ = candidates[int(window.id)]
            start = _find_start(clip, location.start, window.start, samples)
            if start is not None:
                matches.append((clip, Location(window.recording, start)))
        return matches

    for matches in map_audio_batches(verify_batch, windows, "matching paid clips"):
        yield from matches


def _find_start(
    clip: Clip, expected_start: Seconds, window_start: Seconds, samples: Samples
) -> Seconds | None:
    """Return the clip's start in the recording, if `samples` has it near `expected_start`."""
    stored = decode_fingerprint(clip)
    observed = compute_padded_fingerprint(samples)
    window_end = window_start + len(samples) / SAMPLE_RATE
    expected_shift = (window_start - expected_start + get_signature(clip).offset) / FRAME_SECONDS

    comparisons = {}
    # In order of distance, so that stationary audio stays where it is expected.
    for delay in sorted(range(-_MAX_SHIFT_FRAMES, _MAX_SHIFT_FRAMES + 1), key=abs):
        start = expected_start + delay * FRAME_SECONDS
        if max(-start, start + clip.duration - window_end) <= _MAX_MISSING_SECONDS:
            pair = align_fingerprints(stored, observed, round(expected_shift) - delay)
            if len(pair[0].codes):
                comparisons[start] = _compute_error_rates(*pair)
    if not comparisons:
        return None
    start = min(comparisons, key=lambda start: _compute_mean(comparisons[start]))
    if not _is_match(comparisons[start]):
        return None
    if abs(start - clip.start) < FRAME_SECONDS:
        return clip.start
    return round(max(0, start), 3)


def _compute_error_rates(first: Fingerprint, second: Fingerprint) -> np.ndarray:
    """Return the fraction of differing bits in each frame that is loud in either fingerprint."""
    differences = (first.codes ^ second.codes)[first.is_active | second.is_active]
    error_rates: np.ndarray = np.bitwise_count(differences) / BIT_COUNT
    return error_rates


def _compute_mean(error_rates: np.ndarray) -> float:
    return float(error_rates.mean()) if len(error_rates) else 0.0


def _is_match(error_rates: np.ndarray) -> bool:
    """Require agreement overall, and in every part, so that a replaced word is noticed."""
    evidence = min(1, len(error_rates) / MIN_FRAME_COUNT)
    if _compute_mean(error_rates) > _MAX_MEAN_ERROR_RATE * math.sqrt(evidence):
        return False
    if len(error_rates) < _BLOCK_FRAME_COUNT:
        return True
    blocks = np.lib.stride_tricks.sliding_window_view(error_rates, _BLOCK_FRAME_COUNT)
    return bool(blocks.mean(axis=1).max() < _MAX_BLOCK_ERROR_RATE)
