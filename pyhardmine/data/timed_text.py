"""Normalizing a recognizer's text without losing the times and scores of its parts."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer

_MAX_SKIPPED_CHARACTERS = 8
"""The punctuation and spaces that a text may have between two consecutive pieces."""


class TimedText(NamedTuple):
    """A text, and timed pieces of it: words, parts of words, or whole sentences.

    Attributes:
        offsets: The index in `text` at which each piece's text starts, in ascending order.
    """

    text: str
    pieces: Sequence[Word]
    offsets: Sequence[int]


def distribute_words(
    texts: Sequence[str], start: Seconds, end: Seconds, score: float | None
) -> list[Word]:
    """Return words of equal duration that fill the interval, all with the same score."""
    duration = max(0.0, end - start) / max(1, len(texts))
    return [
        Word(text, start + index * duration, duration, score) for index, text in enumerate(texts)
    ]


def join_pieces(pieces: Sequence[Word], separator: str = " ") -> TimedText:
    """Return the text that some pieces form."""
    offsets = []
    position = 0
    for piece in pieces:
        offsets.append(position)
        position += len(piece.text) + len(separator)
    return TimedText(separator.join(piece.text for piece in pieces), pieces, offsets)


def locate_pieces(text: str, pieces: Sequence[Word]) -> TimedText | None:
    """Find pieces in the text that they were taken from, or return None if they differ from it."""
    located_pieces = []
    offsets = []
    position = 0
    for piece in pieces:
        piece_text = piece.text.strip()
        offset = text.find(
            piece_text, position, position + len(piece_text) + _MAX_SKIPPED_CHARACTERS
        )
        if offset < 0 or _has_letters(text[position:offset]):
            return None
        located_pieces.append(Word(piece_text, piece.start, piece.duration, piece.score))
        offsets.append(offset)
        position = offset + len(piece_text)
    return None if _has_letters(text[position:]) else TimedText(text, located_pieces, offsets)


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))


def normalize_timed_text(timed_text: TimedText, normalizer: Normalizer) -> list[Word]:
    """Return the normalized words, without tags.

    A word of several pieces lasts as long as they do, and has their lowest score. The words of
    one piece, such as a numeral, divide its time equally.
    """
    text, pieces, offsets = timed_text
    end_offsets = [offset + len(piece.text) for offset, piece in zip(offsets, pieces, strict=True)]
    groups: list[tuple[range, list[str]]] = []
    for start, end, span_words in normalizer.iterate_spans(text):
        texts = remove_tags(span_words)
        indices = range(bisect_right(end_offsets, start), bisect_left(offsets, end))
        if not texts or not indices:
            continue
        if groups and indices.start < groups[-1][0].stop:
            previous_indices, previous_texts = groups.pop()
            indices = range(previous_indices.start, indices.stop)
            texts = previous_texts + texts
        groups.append((indices, texts))

    words = []
    for indices, texts in groups:
        group = pieces[indices.start : indices.stop]
        if len(group) > 1:
            group = [piece for piece in group if _has_letters(piece.text)] or group
        score = min((piece.score for piece in group if piece.score is not None), default=None)
        words += distribute_words(
            texts, group[0].start, group[-1].start + group[-1].duration, score
        )
    return words
