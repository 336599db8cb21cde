"""Audio fingerprints, which find the same recording after cutting, resampling or compression.

The method is Haitsma and Kalker's (2002): each bit is the sign of a difference in energy, between
adjacent bands and between nearby windows. Two renditions of the same words share only half.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhardmine.data.audio import Samples
from pyhardmine.data.spectra import Matrix, compute_band_energies, make_triangular_bands

# Ledgers store fingerprints, so the constants that compute them must not change.
SAMPLE_RATE = 4000
WINDOW_SIZE = 1024
HOP_SIZE = 64
BIT_COUNT = 24
FREQUENCY_RANGE = (280, 1900)
"""In Hz. Telephone lines and codecs keep this band."""
LAG_FRAME_COUNT = 4
MIN_RELATIVE_ENERGY = 1e-3

FRAME_SECONDS = HOP_SIZE / SAMPLE_RATE
MAX_BIT_ERROR_RATE = 0.22
MIN_FRAME_COUNT = 40
"""The least that must match: 0.64 s of speech."""

_MAX_OCCURRENCES = 8
_MAX_CANDIDATES = 8
_MIN_INEXACT_VOTES = 2


class Fingerprint(NamedTuple):
    """The bits of each frame, and whether the frame is loud enough for them to mean anything."""

    codes: NDArray[np.uint32]
    is_active: NDArray[np.bool_]


@cache
def _make_bands() -> Matrix:
    return make_triangular_bands(
        np.geomspace(*FREQUENCY_RANGE, BIT_COUNT + 3), WINDOW_SIZE, SAMPLE_RATE
    )


def compute_fingerprint(samples: Samples) -> Fingerprint:
    """Fingerprint audio at `SAMPLE_RATE`."""
    energies = compute_band_energies(samples, _make_bands(), HOP_SIZE)
    slopes = np.diff(np.log(energies + 1e-9), axis=1)
    bits = slopes[LAG_FRAME_COUNT:] > slopes[:-LAG_FRAME_COUNT]
    codes = bits @ (1 << np.arange(BIT_COUNT, dtype=np.uint32))
    totals = energies.sum(1)
    is_loud = totals > MIN_RELATIVE_ENERGY * totals.max()
    return Fingerprint(codes, is_loud[LAG_FRAME_COUNT:] & is_loud[:-LAG_FRAME_COUNT])


class FingerprintIndex:
    """Finds whether any of some utterances shares audio with another."""

    def __init__(self, fingerprints: Iterable[Fingerprint]) -> None:
        self._fingerprints = list(fingerprints)
        lengths = [len(fingerprint.codes) for fingerprint in self._fingerprints]
        self._offsets = np.cumsum([0, *lengths])
        codes, is_active = map(np.concatenate, zip(*self._fingerprints, strict=True))
        frames = np.flatnonzero(is_active)
        self._frames = frames[codes[frames].argsort(kind="stable")]
        self._sorted_codes = codes[self._frames]

    def find_alignments(
        self, query: Fingerprint, *, allow_bit_error: bool = False
    ) -> list[tuple[int, int]]:
        """List where `query` may share audio with an indexed fingerprint, most likely first.

        Each frame of `query` votes for the indexed frames that have the same bits.

        Args:
            query: The fingerprint to search with.
            allow_bit_error: Also vote for frames that differ in one bit. This finds short excerpts
                after strong compression, but yields false candidates, so each needs two votes.

        Returns:
            The index of each fingerprint, and its frame at which the query's first frame lies.
        """
        query_frames = np.flatnonzero(query.is_active)
        query_codes = query.codes[query_frames]
        if allow_bit_error:
            masks = np.r_[0, 1 << np.arange(BIT_COUNT)].astype(np.uint32)
            query_codes = (query_codes[:, None] ^ masks).ravel()
            query_frames = query_frames.repeat(len(masks))
        starts = self._sorted_codes.searchsorted(query_codes)
        counts = np.minimum(
            self._sorted_codes.searchsorted(query_codes, "right") - starts, _MAX_OCCURRENCES
        )
        rows = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        frames = self._frames[rows]
        indices = self._offsets.searchsorted(frames, "right") - 1
        shifts = frames - self._offsets[indices] - np.repeat(query_frames, counts)
        candidates, votes = np.unique(np.c_[indices, shifts], axis=0, return_counts=True)
        min_votes = _MIN_INEXACT_VOTES if allow_bit_error else 1
        ranking = np.argsort(-votes)[: np.count_nonzero(votes >= min_votes)]
        return [(index, shift) for index, shift in candidates[ranking].tolist()]

    def has_match(self, query: Fingerprint) -> bool:
        """Return whether an utterance shares over half of the shorter one's speech."""
        for index, shift in self.find_alignments(query)[:_MAX_CANDIDATES]:
            reference = self._fingerprints[index]
            shorter_count = min(query.is_active.sum(), reference.is_active.sum())
            if is_same_audio(reference, query, shift, max(MIN_FRAME_COUNT, shorter_count / 2)):
                return True
        return False


def align_fingerprints(
    reference: Fingerprint, query: Fingerprint, shift: int
) -> tuple[Fingerprint, Fingerprint]:
    """Return the common frames of both, where the query's first is the reference's `shift`."""
    start = max(0, -shift)
    end = max(start, min(len(query.codes), len(reference.codes) - shift))
    aligned = slice(start + shift, end + shift)
    return (
        Fingerprint(reference.codes[aligned], reference.is_active[aligned]),
        Fingerprint(query.codes[start:end], query.is_active[start:end]),
    )


def is_same_audio(
    reference: Fingerprint, query: Fingerprint, shift: int, min_frame_count: float
) -> bool:
    """Return whether the aligned fingerprints agree, on at least `min_frame_count` loud frames."""
    reference, query = align_fingerprints(reference, query, shift)
    is_active = query.is_active & reference.is_active
    if is_active.sum() < min_frame_count:
        return False
    differences = (query.codes ^ reference.codes)[is_active]
    return bool(np.bitwise_count(differences).mean() < MAX_BIT_ERROR_RATE * BIT_COUNT)
