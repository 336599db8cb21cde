"""Matching a ledger's clips to a pool: each gets the recording and times that it has there."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace as replace_fields
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pyhardmine.annotation.clip_search import ClipSearch, get_sources
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.records import Clip
from pyhardmine.annotation.signatures import Location
from pyhardmine.common.errors import MAX_LISTED_ERRORS, UserError
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.common.messages import format_count, format_names
from pyhardmine.data.sources import get_source_signatures
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance, Utterances, group_by_recording
from pyhardmine.execution.cache import compute_fingerprint

logger = logging.getLogger(__name__)

UNMATCHED_ID = ""
"""The recording id and the utterance id of a clip that the pool lacks."""


class _LocationCache(msgspec.Struct):
    """Where clips are in the pool that has `pool_key`, by `_get_cache_id`. None if nowhere."""

    pool_key: str = ""
    locations: dict[str, Location | None] = {}


def _get_cache_id(clip: Clip) -> str:
    return compute_fingerprint([clip.id, clip.signature])


def _compute_pool_key(pool: Utterances) -> str:
    return compute_fingerprint(
        {
            recording_id: (source, get_source_signatures(source, Path()))
            for recording_id, source in get_sources(pool).items()
        }
    )


def _read_cache(path: Path) -> _LocationCache:
    try:
        return read_json(path, _LocationCache)
    except FileNotFoundError, UserError:
        return _LocationCache()


def locate_clips(clips: Sequence[Clip], pool: Utterances, cache_path: Path) -> dict[str, Location]:
    """Return the location of each clip with a signature that the pool has, by clip id."""
    cache_ids = {clip.id: _get_cache_id(clip) for clip in clips if clip.signature is not None}
    if not cache_ids:
        return {}
    cache = _read_cache(cache_path)
    pool_key = _compute_pool_key(pool)
    known_locations = cache.locations if cache.pool_key == pool_key else {}

    def get_by_clip_id(locations: Mapping[str, Location | None]) -> dict[str, Location]:
        return {key: location for key in cache_ids if (location := locations.get(cache_ids[key]))}

    new_clips = [
        clip for clip in clips if clip.id in cache_ids and cache_ids[clip.id] not in known_locations
    ]
    if new_clips:
        search = ClipSearch(new_clips, pool)
        search.try_locations(get_by_clip_id(cache.locations))
        search.try_original_locations()
        search.scan_recordings()
        known_locations |= {cache_ids[clip.id]: search.locations.get(clip.id) for clip in new_clips}
        with suppress(OSError):  # a ledger may be read-only
            write_json(cache_path, _LocationCache(pool_key, known_locations))
    return get_by_clip_id(known_locations)


def _find_closest_utterance(clip: Clip, utterances: Sequence[Utterance]) -> Utterance:
    """Return the utterance that overlaps the clip most. The shortest wins a tie."""

    def get_rank(utterance: Utterance) -> tuple[Seconds, Seconds]:
        overlap = min(utterance.resolved_end, clip.end) - max(utterance.start, clip.start)
        return round(overlap, 2), -utterance.duration

    return max(utterances, key=get_rank)


def move_clips(
    state: LedgerState, locations: Mapping[str, Location], pool: Utterances
) -> LedgerState:
    """Return the state in which each clip names its recording, start and utterance in `pool`."""
    if not state.batches:
        return state
    recordings = group_by_recording(pool.values())

    def move_clip(clip: Clip) -> Clip:
        if clip.is_control:
            return clip
        location = locations.get(clip.id)
        is_simulated = clip.signature is None and not clip.energy_envelope
        if is_simulated and clip.recording_id in recordings:
            location = Location(clip.recording_id, clip.start)
        if location is None:
            return replace(clip, recording_id=UNMATCHED_ID, utterance_id=UNMATCHED_ID)
        clip = replace(clip, recording_id=location.recording_id, start=location.start)
        utterance = _find_closest_utterance(clip, recordings[location.recording_id])
        return replace(clip, utterance_id=utterance.id)

    batches = [replace(batch, clips=list(map(move_clip, batch.clips))) for batch in state.batches]
    return replace_fields(state, batches=batches)


def validate_matches(
    original: LedgerState, matched: LedgerState, ledger_directory: Path, *, allow_unmatched: bool
) -> None:
    """Raise a `UserError` that lists the transcripts whose audio the pool lacks, if it lacks any.

    With `allow_unmatched`, log a warning instead.
    """
    clips_by_recording = defaultdict(list)
    for label in matched.list_labels():
        if label.text and label.clip.recording_id == UNMATCHED_ID:
            clip = original.clips[label.clip.id]
            clips_by_recording[clip.recording_id].append(clip.id)
    if not clips_by_recording:
        return
    count = format_count(sum(map(len, clips_by_recording.values())), "paid transcript")
    if allow_unmatched:
        logger.warning(
            "The pool lacks the audio of %s, from %s. The ledger keeps them.",
            count,
            format_names(clips_by_recording),
        )
        return
    lines = [f"  {key}: {format_names(ids)}" for key, ids in sorted(clips_by_recording.items())]
    if len(lines) > MAX_LISTED_ERRORS:
        lines[MAX_LISTED_ERRORS:] = [f"  ... and {len(lines) - MAX_LISTED_ERRORS} more recordings"]
    raise UserError(
        f"The pool lacks the audio of {count} in {ledger_directory}, from these recordings:\n"
        + "\n".join(lines)
        + "\nPut that audio back in the pool, under any name. If you removed it on purpose, "
        "continue with --set mining.allow_unmatched=true."
    )
