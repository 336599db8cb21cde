"""Keeping audio that was already sent out of a new batch, under any name and in any copy."""

from collections.abc import Sequence

from msgspec.structs import replace

from pyhardmine.annotation.clip_search import ClipSearch
from pyhardmine.annotation.clips import ClipRequest, add_signatures
from pyhardmine.annotation.coverage import Coverage
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.records import AnnotationTask, Clip
from pyhardmine.annotation.signatures import decode_fingerprint, get_signature
from pyhardmine.data.fingerprints import (
    FRAME_SECONDS,
    MIN_FRAME_COUNT,
    FingerprintIndex,
    is_same_audio,
)

_MAX_CANDIDATES = 32


def remove_bought_audio(
    requests: Sequence[ClipRequest], state: LedgerState, task: AnnotationTask, *, by_content: bool
) -> list[ClipRequest]:
    """Return the requests whose audio the ledger lacks. With `by_content`, they have signatures."""
    bought_clips = state.list_bought_clips(task)
    signed_clips = [clip for clip in bought_clips if clip.signature is not None]
    coverage = Coverage(clip for clip in bought_clips if clip.signature is None)
    # A clip that is still under its name is known exactly, even if it is silent or barely overlaps.
    search = ClipSearch(signed_clips, {request.audio.id: request.audio for request in requests})
    search.try_original_locations()
    for clip in signed_clips:
        if location := search.locations.get(clip.id):
            coverage.add_clip(replace(clip, **location._asdict()))
    requests = [request for request in requests if not coverage.covers(request.audio)]
    if not by_content or not requests:
        return requests
    return _remove_copies(add_signatures(requests), signed_clips)


def _remove_copies(requests: list[ClipRequest], sent_clips: list[Clip]) -> list[ClipRequest]:
    """Return the requests that overlap neither a sent clip nor an earlier request, by content."""
    clips = sent_clips + [request.make_clip() for request in requests]
    fingerprints = list(map(decode_fingerprint, clips))
    index = FingerprintIndex(fingerprints)
    kept_indices = set(range(len(sent_clips)))

    def is_copy(clip_index: int) -> bool:
        clip = clips[clip_index]
        query = fingerprints[clip_index]
        alignments = index.find_alignments(query, allow_bit_error=True)
        alignments = [alignment for alignment in alignments if alignment[0] in kept_indices]
        for other_index, shift in alignments[:_MAX_CANDIDATES]:
            other = clips[other_index]
            window_start = other.start - get_signature(other).offset + shift * FRAME_SECONDS
            start = window_start + get_signature(clip).offset
            # Neighboring short clips share their context, which does not make them copies.
            aligned_clip = replace(clip, recording_id=other.recording_id, start=start)
            if Coverage([other]).covers(aligned_clip) and is_same_audio(
                fingerprints[other_index], query, shift, MIN_FRAME_COUNT
            ):
                return True
        return False

    kept_requests = []
    for clip_index, request in enumerate(requests, len(sent_clips)):
        if not is_copy(clip_index):
            kept_indices.add(clip_index)
            kept_requests.append(request)
    return kept_requests
