"""Conversion of the references and hypotheses that callers supply to word lists."""

import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.tables import LazyTranscripts, Transcripts

# These protocols stand for data's classes, so that scoring text files does not import NumPy.


@runtime_checkable
class HasTranscripts(Protocol):
    """A `DataDirectory` or a `HypothesisSet`."""

    @property
    def transcripts(self) -> Transcripts:
        """The words of each utterance."""


class HasText(Protocol):
    """A `Word`."""

    @property
    def text(self) -> str:
        """The spelling."""


type TranscriptsLike = str | Path | HasTranscripts | Mapping[str, str | Sequence[str | HasText]]
"""Anything that `load_transcripts` accepts."""


def load_transcripts(source: TranscriptsLike, name: str = "transcripts") -> Transcripts:
    """Return the words of each utterance in `source`, without normalizing them.

    Args:
        source: A `DataDirectory`, a `HypothesisSet`, the path of a Kaldi `text` file or of a
            directory with one, or a mapping of utterance id to a string or a list of words.
        name: The caller's name for `source`, for error messages.

    Raises:
        UserError: `source` is none of these.
    """
    if isinstance(source, str | Path):
        return LazyTranscripts(_find_text_file(source, name))
    if isinstance(source, LazyTranscripts):
        return source
    if isinstance(source, HasTranscripts):
        return source.transcripts
    if not isinstance(source, Mapping):
        raise UserError(
            f"{name} has type {type(source).__name__}. Give a mapping of utterance id to a string "
            "or a list of words, a DataDirectory, a HypothesisSet, or the path of a text file."
        )
    return {
        utterance_id: _convert_to_words(utterance_id, value, name)
        for utterance_id, value in source.items()
    }


def load_hypothesis_transcripts(
    source: TranscriptsLike, references: Transcripts, name: str = "hypotheses"
) -> Transcripts:
    """Load hypotheses like `load_transcripts`, and validate that they cover `references`.

    A missing hypothesis is an error rather than an empty one, because it usually means that
    decoding failed. Hypotheses without a reference are allowed.
    """
    hypotheses = load_transcripts(source, name)
    if list(references) == list(hypotheses):  # the usual case, and much faster than a set
        return hypotheses
    missing_ids = set(references).difference(hypotheses)
    if not missing_ids:
        return hypotheses
    if isinstance(source, str | Path):
        raise UserError(
            f"{_find_text_file(source, name)} has no line for {format_names(missing_ids)}. "
            "Decode again or, for an empty hypothesis, add a line with the id alone."
        )
    raise UserError(
        f"{name} has no entry for {format_names(missing_ids)}. "
        "Decode again or, for an empty hypothesis, add an entry without words."
    )


def _find_text_file(source: str | Path, name: str) -> Path:
    path = Path(source)
    if path.is_dir():
        path /= "text"
    if path.exists():
        return path
    if isinstance(source, Path):
        raise UserError(f"{path} does not exist. Give a Kaldi text file for {name}.")
    raise UserError(
        f"{name}={source!r} is not the path of a Kaldi text file, or of a directory with one. "
        "To score a string, give a mapping such as {'utterance1': 'some words'}."
    )


def _convert_to_words(utterance_id: object, value: object, name: str) -> list[str]:
    if not isinstance(utterance_id, str):
        raise UserError(f"{name} has the key {utterance_id!r}. Utterance ids must be strings.")
    if isinstance(value, str):
        return value.split()
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return value
    if isinstance(value, Sequence):
        texts: list[Any] = [getattr(word, "text", word) for word in value]
        if all(isinstance(text, str) for text in texts):
            return texts
    raise UserError(
        f"{name}[{utterance_id!r}] is {reprlib.repr(value)}. Give a string or a list of words."
    )
