"""Subword units, with which the decoder spells words that the dictionary lacks.

A unit is a symbol of the lexicon and the language model, like a word. `<ab+>` starts a word,
`<+cd+>` continues it, and `<+ef>` ends it. Lang directories store this notation.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyhardmine.data.hypotheses import Word

RESERVED_CHARACTERS = frozenset("<+>")
_UNIT_PATTERN = re.compile(r"<(\+?)([^<+>\s]+)(\+?)>")


class Subword(NamedTuple):
    """Part or all of a word."""

    text: str
    starts_word: bool
    ends_word: bool

    @property
    def symbol(self) -> str:
        """Its name in a lexicon."""
        if self.starts_word and self.ends_word:
            return self.text
        prefix = "" if self.starts_word else "+"
        suffix = "" if self.ends_word else "+"
        return f"<{prefix}{self.text}{suffix}>"


def parse_symbol(symbol: str) -> Subword:
    """Parse a symbol of a lexicon. Any but a unit is a whole word."""
    match = _UNIT_PATTERN.fullmatch(symbol)
    if match is None or not (match[1] or match[3]):
        return Subword(symbol, starts_word=True, ends_word=True)
    return Subword(match[2], starts_word=not match[1], ends_word=not match[3])


def is_unit(symbol: str) -> bool:
    """Return whether a symbol is only part of a word."""
    return symbol.startswith("<") and parse_symbol(symbol).text != symbol


def format_units(pieces: Sequence[str]) -> list[str]:
    """Return the symbols for the consecutive pieces of one word."""
    return [
        Subword(piece, starts_word=index == 0, ends_word=index == len(pieces) - 1).symbol
        for index, piece in enumerate(pieces)
    ]


def merge_words(text: str, parts: Sequence[Word]) -> Word:
    """Return a word that spans `parts`, with the lowest of their scores."""
    if len(parts) == 1:
        return Word(text, parts[0].start, parts[0].duration, parts[0].score)
    scores = [part.score for part in parts if part.score is not None]
    duration = parts[-1].start + parts[-1].duration - parts[0].start
    return Word(text, parts[0].start, duration, min(scores, default=None))


def join_units(symbols: Iterable[Word]) -> Iterator[Word]:
    """Join the units in a decoder's output into words.

    Minimum Bayes risk decoding can drop a word's first or last unit. The rest still form a word.
    """
    text = ""
    parts: list[Word] = []
    for symbol in symbols:
        subword = parse_symbol(symbol.text)
        if parts and subword.starts_word:
            yield merge_words(text, parts)
            text, parts = "", []
        text += subword.text
        parts.append(symbol)
        if subword.ends_word:
            yield merge_words(text, parts)
            text, parts = "", []
    if parts:
        yield merge_words(text, parts)
