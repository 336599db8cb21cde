"""Telling from its word times that Whisper skipped or repeated some speech."""

from collections.abc import Sequence
from itertools import pairwise

from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds

MAX_WORD_INTERVAL_SECONDS = 2
MIN_WORD_SECONDS = 0.03
"""A word with no speech of its own is aligned to a single frame."""
MAX_SHORT_WORD_COUNT = 2


def has_implausible_timing(words: Sequence[Word], seconds: Seconds) -> bool:
    """Return whether a clip has no words, a long time with no new word, or words with no time."""
    times = [0, *(word.start for word in words), seconds]
    longest_interval = max(end - start for start, end in pairwise(times))
    short_word_count = sum(word.duration < MIN_WORD_SECONDS for word in words)
    return (
        not words
        or longest_interval > MAX_WORD_INTERVAL_SECONDS
        or short_word_count > MAX_SHORT_WORD_COUNT
    )
