"""User-supplied segmentations of recordings: RTTM, and Kaldi's `segments`."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pyhardmine.common.errors import raise_errors
from pyhardmine.data.sources import get_channel_suffix
from pyhardmine.data.tables import Seconds, parse_number, read_rows
from pyhardmine.data.utterance_parsing import parse_segment

RTTM_SUFFIX = ".rttm"

_RTTM_LAYOUT = "SPEAKER file channel start duration <NA> <NA> speaker"
_RTTM_FIELD_COUNT = 7  # required after the leading SPEAKER
_SEGMENTS_LAYOUT = "utterance recording start end"


class Turn(NamedTuple):
    """An interval of a recording, with whatever else its file specifies.

    Attributes:
        is_speaker_global: Whether `speaker` names the same person in every recording.
    """

    start: Seconds
    end: Seconds
    speaker: str | None = None
    channel: str | None = None
    utterance_id: str | None = None
    text: str | None = None
    is_speaker_global: bool = False


def _parse_rttm_row(value: str) -> tuple[str, Turn] | None:
    """Return the recording name and the turn, or None if the row is malformed."""
    fields = value.split()
    if len(fields) < _RTTM_FIELD_COUNT:
        return None
    recording, channel, start_text, duration_text, _, _, speaker = fields[:_RTTM_FIELD_COUNT]
    start = parse_number(start_text)
    duration = parse_number(duration_text)
    if start is None or duration is None:
        return None
    return recording, Turn(start, start + duration, None if speaker == "<NA>" else speaker, channel)


def _parse_segments_row(utterance_id: str, value: str) -> tuple[str, Turn] | None:
    """Return the recording name and the turn, or None if the row is malformed."""
    segment = parse_segment(value)
    if segment is None:
        return None
    channel = None if segment.channel is None else get_channel_suffix(segment.channel).lstrip("-")
    turn = Turn(segment.start, segment.end, channel=channel, utterance_id=utterance_id)
    return segment.recording, turn


def read_turns(path: Path) -> dict[str, list[Turn]]:
    """Read an RTTM or Kaldi `segments` file into turns, by the file's name for each recording."""
    rows = [
        (line_number, key, value)
        for line_number, key, value in read_rows(path)
        if not key.startswith((";", "#"))
    ]
    is_rttm = path.suffix.lower() == RTTM_SUFFIX or any(key == "SPEAKER" for _, key, _ in rows)
    layout = _RTTM_LAYOUT if is_rttm else _SEGMENTS_LAYOUT
    turns = defaultdict(list)
    errors = []
    for line_number, key, value in rows:
        if is_rttm and key.upper() != "SPEAKER":
            continue
        parsed = _parse_rttm_row(value) if is_rttm else _parse_segments_row(key, value)
        if parsed is None:
            errors.append(f"{path}:{line_number}: expected '{layout}', with times in seconds.")
        else:
            recording, turn = parsed
            turns[recording].append(turn)
    raise_errors(errors)
    return dict(turns)
