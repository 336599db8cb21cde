"""Intervals of recordings, which identify annotated audio under any segmentation."""

from collections.abc import Iterable

from pyhardmine.annotation.records import Clip
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance

type IntervalKey = tuple[str, int, int]
"""A recording id, and a start and a duration in hundredths of a second."""

MAX_INCIDENTAL_OVERLAP_SECONDS = 0.5
"""Neighboring utterances can overlap by this much through padding or brief crosstalk."""


def _get_recording_id(audio: Clip | Utterance) -> str:
    return audio.recording_id if isinstance(audio, Clip) else audio.recording


def get_interval_key(audio: Clip | Utterance) -> IntervalKey:
    """Return a key that identifies the audio, whatever its utterance id."""
    return _get_recording_id(audio), round(audio.start * 100), round(audio.duration * 100)


class Coverage:
    """The recording intervals that a set of clips covers."""

    def __init__(self, clips: Iterable[Clip] = ()) -> None:
        """Start with the intervals of `clips`."""
        self._intervals: dict[str, set[tuple[Seconds, Seconds]]] = {}
        for clip in clips:
            self.add_clip(clip)

    def add_clip(self, clip: Clip) -> None:
        """Add the clip's interval."""
        self._intervals.setdefault(clip.recording_id, set()).add((clip.start, clip.end))

    def find_overlaps(self, audio: Clip | Utterance) -> list[tuple[Seconds, Seconds]]:
        """Find the intervals that overlap `audio` more than incidentally.

        Returns:
            Each interval's start and end, sorted and relative to the start of `audio`. They are
            not clipped to it.
        """
        audio_end = audio.start + audio.duration
        overlaps = []
        for start, end in self._intervals.get(_get_recording_id(audio), ()):
            overlap = min(end, audio_end) - max(start, audio.start)
            if overlap > min(MAX_INCIDENTAL_OVERLAP_SECONDS, audio.duration / 2, (end - start) / 2):
                overlaps.append((start - audio.start, end - audio.start))
        return sorted(overlaps)

    def covers(self, audio: Clip | Utterance) -> bool:
        """Return whether any interval overlaps `audio` more than incidentally."""
        return bool(self.find_overlaps(audio))
