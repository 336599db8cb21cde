"""Parsing the tables of a data directory into utterances."""

from collections.abc import KeysView
from pathlib import Path
from typing import NamedTuple

from pyhardmine.common.errors import ErrorCollector, UserError, raise_errors
from pyhardmine.common.messages import format_names
from pyhardmine.data.sources import get_channel_suffix, parse_source, select_channel
from pyhardmine.data.tables import (
    Seconds,
    find_location,
    parse_number,
    read_rows,
    read_table,
)
from pyhardmine.data.utterances import END_OF_RECORDING, Utterance

_CHANNELS = {"A": 0, "B": 1} | {str(index): index for index in range(100)}
"""Kaldi's extract-segments counts channels from 0."""


class Segment(NamedTuple):
    """The value of one line of a `segments` table."""

    recording: str
    start: Seconds
    end: Seconds
    channel: int | None = None


def parse_segment(value: str) -> Segment | None:
    """Parse 'recording start end [channel]', or return None if `value` is malformed."""
    match value.split():
        case [recording, start_text, end_text]:
            channel = None
        case [recording, start_text, end_text, channel_text] if channel_text in _CHANNELS:
            channel = _CHANNELS[channel_text]
        case _:
            return None
    start = parse_number(start_text)
    end = parse_number(end_text)
    if start is None or end is None:
        return None
    return Segment(recording, start, end, channel)


def _read_segments(path: Path, recordings: KeysView[str]) -> dict[str, Segment]:
    """Read a `segments` table. If there is none, each recording is one utterance."""
    if not path.exists():
        return {recording: Segment(recording, 0.0, END_OF_RECORDING) for recording in recordings}
    segments: dict[str, Segment] = {}
    errors = []
    for line_number, utterance_id, value in read_rows(path):
        segment = parse_segment(value)
        if segment is None:
            errors.append(f"{path}:{line_number}: expected 'utterance recording start end'.")
        elif segment.recording not in recordings:
            errors.append(
                f"{path}:{line_number}: recording {segment.recording} is not in wav.scp. Add it."
            )
        elif segments.setdefault(utterance_id, segment) != segment:
            errors.append(
                f"{path}:{line_number}: {utterance_id} has two different segments. Keep one."
            )
    raise_errors(errors)
    return segments


def read_utterances(directory: Path) -> dict[str, Utterance]:
    """Parse a data directory, and raise the errors of all its tables together."""
    if not (directory / "wav.scp").is_file():
        raise UserError(
            f"{directory} has no wav.scp. Give a Kaldi data directory: local/import_audio.py "
            "makes one from a directory of audio files."
        )
    errors = ErrorCollector()
    tables: dict[str, dict[str, str]] = {}
    for name in ("wav.scp", "utt2spk", "text", "utt2dur"):
        with errors:
            tables[name] = read_table(directory / name) if (directory / name).exists() else {}
    if "wav.scp" in tables:
        with errors:
            segments = _read_segments(directory / "segments", tables["wav.scp"].keys())
            _validate_utterance_ids(directory, segments.keys(), tables, errors)
    errors.raise_errors()

    utterances = {}
    for utterance_id in sorted(segments):
        recording, start, end, channel = segments[utterance_id]
        source = tables["wav.scp"][recording]
        if channel is not None and parse_source(source).channel is None:
            source = select_channel(source, channel)
            recording += get_channel_suffix(channel)
        utterances[utterance_id] = Utterance(
            id=utterance_id,
            speaker=tables["utt2spk"].get(utterance_id, utterance_id),
            recording=recording,
            source=source,
            start=start,
            end=end,
            duration=parse_number(tables["utt2dur"].get(utterance_id, "0")) or 0.0,
            text=tables["text"].get(utterance_id),
        )
    return utterances


def _validate_utterance_ids(
    directory: Path,
    utterance_ids: KeysView[str],
    tables: dict[str, dict[str, str]],
    errors: ErrorCollector,
) -> None:
    """Add to `errors` each disagreement between `tables` and the ids that have audio."""
    for name in ("utt2spk", "text"):
        if unknown_ids := tables.get(name, {}).keys() - utterance_ids:
            errors.add(
                f"{find_location(directory / name, unknown_ids)}: no audio for "
                f"{format_names(unknown_ids)}. Add it, or run utils/fix_data_dir.sh."
            )
    if speakers := tables.get("utt2spk"):
        invalid_ids = {
            utterance_id
            for utterance_id in utterance_ids
            if len(speakers.get(utterance_id, "").split()) != 1
        }
        if invalid_ids:
            errors.add(
                f"{find_location(directory / 'utt2spk', invalid_ids)}: {format_names(invalid_ids)} "
                "should have exactly one speaker. Write 'utterance speaker' on each line."
            )
    if not utterance_ids:
        errors.add(f"{directory} has no utterances.")
