"""Signatures for the clips of a format 1 ledger, which has only names and energy envelopes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pyhardmine.annotation.batch_directory import MANIFEST_FILE
from pyhardmine.annotation.clip_search import get_sources
from pyhardmine.annotation.coverage import get_interval_key
from pyhardmine.annotation.envelopes import measure_envelope_distance
from pyhardmine.annotation.records import AnnotationBatch, AudioSignature, Clip
from pyhardmine.annotation.signatures import Location, compute_signatures, make_clip_audio
from pyhardmine.common.json_files import read_json
from pyhardmine.data.utterances import Utterance, Utterances

MAX_DISTANCE_DB = 3
MAX_RENAMED_DISTANCE_DB = 1
"""Stricter, since the envelope is then the only evidence."""
MAX_CANDIDATE_COUNT = 20


class _SentClip(msgspec.Struct):
    id: str
    context: str
    context_start: float


class _SentManifest(msgspec.Struct):
    clips: list[_SentClip]


def _find_sent_audio(clips: Sequence[Clip], batch_directory: Path) -> Iterator[Utterance]:
    """Yield the audio that the annotator was given, which no change to the pool affects."""
    manifest_path = batch_directory / MANIFEST_FILE
    if not manifest_path.exists():
        return
    entries = {entry.id: entry for entry in read_json(manifest_path, _SentManifest).clips}
    for clip in clips:
        if (entry := entries.get(clip.id)) and (batch_directory / entry.context).is_file():
            source = str(batch_directory / entry.context)
            yield make_clip_audio(clip, Location(clip.id, entry.context_start), source)


def _find_pool_audio(clips: Sequence[Clip], pool: Utterances) -> Iterator[Utterance]:
    """Yield the pool's audio that has each clip's envelope, under its old name or a likely one."""
    sources = get_sources(pool)
    recordings_by_interval = defaultdict(list)
    for utterance in pool.values():
        recordings_by_interval[get_interval_key(utterance)[1:]].append(utterance.recording)
    # Importing a directory above or below the original one adds or removes a prefix.
    related_ids = {
        old_id: [key for key in sources if key.endswith(old_id) or old_id.endswith(key)]
        for old_id in {clip.recording_id for clip in clips}
    }
    for clip in clips:
        recording_ids = dict.fromkeys(
            related_ids[clip.recording_id] + recordings_by_interval[get_interval_key(clip)[1:]]
        )
        matches = []
        for recording_id in sorted(recording_ids, key=lambda key: key != clip.recording_id)[
            :MAX_CANDIDATE_COUNT
        ]:
            audio = make_clip_audio(clip, Location(recording_id, clip.start), sources[recording_id])
            distance = measure_envelope_distance(audio, clip.energy_envelope)
            has_old_name = recording_id == clip.recording_id
            if distance < (MAX_DISTANCE_DB if has_old_name else MAX_RENAMED_DISTANCE_DB):
                matches.append((distance, audio))
        if matches:
            yield min(matches, key=lambda match: match[0])[1]


def recover_signatures(
    batches: Sequence[AnnotationBatch], labels_directory: Path, pool: Utterances
) -> dict[str, AudioSignature]:
    """Return a signature for each clip that lacks one, and whose audio can be identified."""
    signatures = {}
    remaining_clips = []
    for batch in batches:
        clips = [clip for clip in batch.clips if clip.signature is None and clip.energy_envelope]
        if clips:
            sent_audio = _find_sent_audio(clips, labels_directory / batch.name)
            for clip_id, signature in compute_signatures(sent_audio).items():
                signatures[clip_id] = replace(signature, file_size=0)
            remaining_clips += [clip for clip in clips if clip.id not in signatures]
    if remaining_clips:
        signatures |= compute_signatures(_find_pool_audio(remaining_clips, pool))
    return signatures
