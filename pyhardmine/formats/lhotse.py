"""Lhotse's manifests: cuts, supervisions with their recordings, and recordings alone."""

from collections.abc import Iterator, Set
from pathlib import Path

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.data.tables import Seconds
from pyhardmine.formats.manifest_entries import (
    CommandEntry,
    ManifestEntry,
    NumberedEntry,
    read_json_entries,
)

LHOTSE_KEYS = frozenset({"recording", "recording_id", "supervisions", "sources"})


class _Transform(msgspec.Struct):
    name: str


class _LhotseSource(msgspec.Struct):
    type: str
    channels: list[int]
    source: str


class _LhotseRecording(msgspec.Struct):
    id: str
    sources: list[_LhotseSource]
    duration: Seconds = 0.0
    transforms: list[_Transform] | None = None


class _LhotseSupervision(msgspec.Struct):
    id: str
    recording_id: str
    start: Seconds
    duration: Seconds
    channel: int | list[int] = 0
    text: str | None = None
    speaker: str | None = None


class _LhotseCut(msgspec.Struct):
    id: str
    start: Seconds
    duration: Seconds
    recording: _LhotseRecording
    channel: int | list[int] = 0
    supervisions: list[_LhotseSupervision] = []


def _convert_supervision(
    location: str, recording: _LhotseRecording, supervision: _LhotseSupervision, offset: Seconds
) -> ManifestEntry:
    """Convert a supervision whose start is relative to `offset` seconds into the recording."""
    channels = (
        supervision.channel if isinstance(supervision.channel, list) else [supervision.channel]
    )
    source = next(
        (source for source in recording.sources if set(channels) & set(source.channels)), None
    )
    # Resampling changes no times, and the recipe resamples for itself.
    is_transformed = any(transform.name != "Resample" for transform in recording.transforms or [])
    if source is None or source.type not in ("file", "command") or is_transformed:
        raise UserError(
            f"{location}: {recording.id} is not a plain file or command with that channel. "
            "Save its audio to files, and export the manifest again."
        )
    entry_type = CommandEntry if source.type == "command" else ManifestEntry
    selects_channel = len(channels) == 1 and len(source.channels) > 1
    return entry_type(
        audio_filepath=source.source,
        text=supervision.text,
        offset=offset + supervision.start,
        duration=supervision.duration,
        speaker=supervision.speaker,
        id=supervision.id,
        channel=source.channels.index(channels[0]) if selects_channel else None,
    )


def _read_cuts(path: Path) -> Iterator[NumberedEntry]:
    for line_number, cut in read_json_entries(path, _LhotseCut):
        location = f"{path}:{line_number}"
        whole_cut = _LhotseSupervision(cut.id, cut.recording.id, 0, cut.duration, cut.channel)
        for supervision in cut.supervisions or [whole_cut]:
            yield line_number, _convert_supervision(location, cut.recording, supervision, cut.start)


def _read_supervisions(path: Path) -> Iterator[NumberedEntry]:
    recordings_path = path.with_name(path.name.replace("supervisions", "recordings"))
    if recordings_path == path or not recordings_path.exists():
        raise UserError(
            f"{path} needs a recordings manifest in the same directory, named with 'recordings' "
            "in place of 'supervisions'."
        )
    recordings = {
        recording.id: recording
        for _, recording in read_json_entries(recordings_path, _LhotseRecording)
    }
    for line_number, supervision in read_json_entries(path, _LhotseSupervision):
        location = f"{path}:{line_number}"
        recording = recordings.get(supervision.recording_id)
        if recording is None:
            raise UserError(
                f"{location}: {recordings_path} lacks the recording {supervision.recording_id}."
            )
        yield line_number, _convert_supervision(location, recording, supervision, 0)


def _read_recordings(path: Path) -> Iterator[NumberedEntry]:
    for line_number, recording in read_json_entries(path, _LhotseRecording):
        channels = sorted({channel for source in recording.sources for channel in source.channels})
        for channel in channels:
            supervision = _LhotseSupervision("", recording.id, 0, recording.duration, channel)
            yield (
                line_number,
                _convert_supervision(f"{path}:{line_number}", recording, supervision, 0),
            )


def read_lhotse_entries(path: Path, keys: Set[str]) -> Iterator[NumberedEntry]:
    """Read the kind of manifest whose first entry has these `keys`."""
    if "recording_id" in keys:
        return _read_supervisions(path)
    if "sources" in keys:
        return _read_recordings(path)
    return _read_cuts(path)
