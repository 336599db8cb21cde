"""Utterances in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from pyhardmine.data.tables import (
    Seconds,
)

END_OF_RECORDING = -1.0
"""Kaldi's end time for a segment that extends to the end of its recording."""


class Utterance(msgspec.Struct, frozen=True, gc=False):
    """An interval of a recording, with its speaker and optional transcript.

    Attributes:
        source: The recording's wav.scp entry: a path, or a command that ends in a pipe.
        start: The offset from the start of the recording.
        end: The offset from the start of the recording, or `END_OF_RECORDING`.
        duration: Zero until the audio has been measured.
    """

    id: str
    speaker: str
    recording: str
    source: str
    start: Seconds = 0.0
    end: Seconds = END_OF_RECORDING
    duration: Seconds = 0.0
    text: str | None = None

    @property
    def resolved_end(self) -> Seconds:
        """`end`, with `END_OF_RECORDING` replaced by a time if the duration is known."""
        if self.end == END_OF_RECORDING and self.duration:
            return self.start + self.duration
        return self.end

    @property
    def is_whole_recording(self) -> bool:
        """Whether the utterance is its recording, so that it needs no line in `segments`."""
        return self.id == self.recording and self.start == 0 and self.end == END_OF_RECORDING


type Utterances = Mapping[str, Utterance]
"""Utterances by id."""


def make_segment_id(prefix: str, start: Seconds, end: Seconds) -> str:
    """Return an utterance id that ends in the segment's times, in hundredths of a second."""
    return f"{prefix}-{start * 100:07.0f}-{end * 100:07.0f}"


def sum_durations(utterances: Iterable[Utterance]) -> Seconds:
    """Return the total duration of `utterances`."""
    return sum(utterance.duration for utterance in utterances)


def group_by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Group `utterances` by speaker, keeping their order."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return dict(groups)


def group_by_recording(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Group `utterances` by recording id, keeping their order."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.recording].append(utterance)
    return dict(groups)
