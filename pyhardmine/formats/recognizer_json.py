"""The JSON results of Whisper and its variants, whisper.cpp, transformers, NeMo and Vosk."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds
from pyhardmine.data.timed_text import TimedText, distribute_words, join_pieces, locate_pieces

UNKNOWN_START = -1.0
"""The start time of each piece of a result that has no timestamps at all."""
ADVICE = "See docs/other-recognisers.md."

_PREDICTION_KEY = "pred_text"
_SPECIAL_TOKEN = re.compile(r"\[_\w+\]|<\|.*\|>")
_MAX_WORD_SECONDS = 3
_MAX_UNSPACED_WORD_LENGTH = 8

type _Score = Annotated[float, msgspec.Meta(ge=0, le=1.001)]
type _Time = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]


class OutputSegment(NamedTuple):
    """A part of a result. Without word times, each of its pieces may be a whole sentence."""

    timed_text: TimedText
    has_word_times: bool


class _Milliseconds(msgspec.Struct):
    start: _Time = msgspec.field(name="from")
    end: _Time = msgspec.field(name="to")


class _Piece(msgspec.Struct):
    """A word, a token or a chunk, with the keys of every supported program."""

    word: str | None = None
    text: str | None = None
    start: _Time | None = None
    end: _Time | None = None
    timestamp: tuple[_Time | None, _Time | None] | None = None
    offsets: _Milliseconds | None = None
    probability: _Score | None = None
    score: _Score | None = None
    confidence: _Score | None = None
    conf: _Score | None = None
    p: _Score | None = None

    def __post_init__(self) -> None:
        if self.timestamp is not None:
            self.start, self.end = self.timestamp
        if self.offsets is not None:
            self.start, self.end = self.offsets.start / 1000, self.offsets.end / 1000

    def get_text(self) -> str:
        return self.word or self.text or ""

    def get_score(self) -> float | None:
        scores = (self.probability, self.score, self.confidence, self.conf, self.p)
        return next((score for score in scores if score is not None), None)


class _CppSegment(_Piece):
    tokens: list[_Piece] = []


class _Segment(msgspec.Struct):
    text: str | None = None
    start: _Time | None = None
    end: _Time | None = None
    words: list[_Piece] | None = None


class _Result(_Segment):
    """The result for one file or utterance. Without `segments`, it is itself the one segment."""

    segments: list[_Segment] | None = None
    chunks: list[_Piece] | None = None  # transformers
    word: list[_Piece] | None = None  # NeMo
    word_confidence: list[_Score] | None = None  # NeMo
    result: list[_Piece] | dict[str, Any] | None = None  # Vosk; whisper.cpp has a dictionary
    transcription: list[_CppSegment] | str | None = None  # whisper.cpp


def _time_pieces(
    pieces: Sequence[_Piece], start: Seconds | None, end: Seconds | None
) -> list[Word]:
    """Convert pieces. Those without times, as WhisperX leaves numerals, fill their gap."""
    if start is None and all(piece.start is None for piece in pieces):
        return [Word(piece.get_text(), UNKNOWN_START, 0.0, piece.get_score()) for piece in pieces]
    words: list[Word] = []
    untimed_texts: list[str] = []
    previous_end = start or 0.0
    for piece in pieces:
        if piece.start is None:
            untimed_texts.append(piece.get_text())
            continue
        words += distribute_words(untimed_texts, min(previous_end, piece.start), piece.start, None)
        # transformers leaves the last end null if the audio stops inside a word.
        previous_end = piece.start if piece.end is None else piece.end
        words += distribute_words([piece.get_text()], piece.start, previous_end, piece.get_score())
        untimed_texts = []
    return words + distribute_words(untimed_texts, previous_end, end or previous_end, None)


def _is_phrase(piece: Word) -> bool:
    """Return whether a piece is several words, which in some scripts have no spaces."""
    is_long = len(piece.text) > _MAX_UNSPACED_WORD_LENGTH and piece.duration > _MAX_WORD_SECONDS
    return bool(re.search(r"\w\W*\s\W*\w", piece.text)) or (is_long and not piece.text.isascii())


def _convert_segment(segment: _Segment) -> OutputSegment:
    """Take the words from the segment's text where its pieces agree with that."""
    pieces = segment.words or [_Piece(segment.text)]
    words = _time_pieces(pieces, segment.start, segment.end)
    timed_text = locate_pieces(segment.text or "", words)
    if timed_text is None:
        # Where a leading space starts a word, a piece without one continues the previous word.
        has_leading_spaces = any(word.text.startswith(" ") for word in words)
        timed_text = join_pieces(words, "" if has_leading_spaces else " ")
    has_times = any(piece.start is not None for piece in pieces)
    has_word_times = has_times and not any(map(_is_phrase, words))
    return OutputSegment(timed_text, has_word_times)


def _find_prediction(document: dict[str, Any], location: str) -> object:
    """Return NeMo's prediction, if there is one. Its `text` is then the reference."""
    keys = [key for key in document if key == _PREDICTION_KEY or key.startswith("pred_text_")]
    if len(keys) > 1:
        raise UserError(
            f"{location}: there are several predictions, {format_names(keys)}. Keep one."
        )
    return document[keys[0]] if keys else None


def _list_cpp_pieces(segments: Sequence[_CppSegment]) -> list[_Piece]:
    pieces: list[_Piece] = []
    for segment in segments:
        tokens = [
            token for token in segment.tokens if not _SPECIAL_TOKEN.fullmatch(token.get_text())
        ]
        pieces += tokens if any(token.start is not None for token in tokens) else [segment]
    return pieces


def convert_result(document: dict[str, Any], location: str) -> list[OutputSegment]:
    """Convert one parsed JSON result."""
    if (prediction := _find_prediction(document, location)) is not None:
        document = document | {"text": prediction}
    try:
        result = msgspec.convert(document, _Result, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{location}: {error}. {ADVICE}") from None

    if result.segments and (not result.words or any(part.words for part in result.segments)):
        return list(map(_convert_segment, result.segments))
    if isinstance(result.transcription, list):
        result.words = _list_cpp_pieces(result.transcription)
        result.text = "".join(piece.get_text() for piece in result.words)
    elif isinstance(result.result, list):
        result.words = result.result
    result.words = result.words or result.word or result.chunks or result.words
    if result.text is None and result.words is None and result.segments is None:
        raise UserError(
            f"{location}: expected 'segments', 'words', 'chunks', 'transcription', 'pred_text' or "
            f"'text'. {ADVICE}"
        )
    if scores := result.word_confidence:
        result.words = result.words or list(map(_Piece, (result.text or "").split()))
        for piece, score in zip(result.words, scores, strict=False):
            piece.confidence = score
    return [_convert_segment(result)]
