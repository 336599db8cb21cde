"""Excerpts: the parts of utterances that a plan selects."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from msgspec.structs import replace

from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance

ROUNDING_TOLERANCE_SECONDS = 0.011
"""The error allowed in a time that was rounded to hundredths of a second."""

MIN_CLIP_SECONDS = 0.1


class Excerpt(NamedTuple):
    """An interval of an utterance, in seconds from the utterance's start."""

    utterance: Utterance
    start: Seconds
    end: Seconds

    @classmethod
    def from_utterance(cls, utterance: Utterance) -> Self:
        """Return the excerpt that spans the whole utterance."""
        return cls(utterance, 0.0, utterance.duration)

    @property
    def duration(self) -> Seconds:
        """The excerpt's length in seconds."""
        return self.end - self.start

    @property
    def is_whole(self) -> bool:
        """Whether the excerpt spans its whole utterance."""
        return self.start <= 0 and self.end >= self.utterance.duration

    @property
    def audio(self) -> Utterance:
        """The utterance, narrowed to the excerpt and timed from the start of the recording."""
        if self.is_whole:
            return self.utterance
        start = round(self.utterance.start + self.start, 3)
        end = round(self.utterance.start + self.end, 3)
        return replace(self.utterance, start=start, end=end, duration=round(end - start, 3))

    def select_words(self, hypothesis: Iterable[Word]) -> list[Word]:
        """Return the words whose midpoints lie in the excerpt.

        An excerpt that reaches a boundary of its utterance also takes the words beyond it.
        """
        reaches_start = self.start <= 0
        reaches_end = self.end >= self.utterance.duration
        return [
            word
            for word in hypothesis
            if (reaches_start or word.midpoint >= self.start)
            and (reaches_end or word.midpoint < self.end)
        ]


def make_excerpt(utterance: Utterance, start: float, end: float) -> Excerpt | None:
    """Return an excerpt with times rounded as in a plan file, and clipped to the utterance.

    Returns:
        None if it is shorter than `MIN_CLIP_SECONDS` and is not the whole utterance.
    """
    # float() converts NumPy scalars, which round differently and do not serialize.
    start = max(0.0, round(float(start), 2))
    end = round(float(end), 2)
    if end > utterance.duration - ROUNDING_TOLERANCE_SECONDS:
        end = utterance.duration
    excerpt = Excerpt(utterance, start, end)
    if excerpt.is_whole or excerpt.duration >= MIN_CLIP_SECONDS:
        return excerpt
    return None
