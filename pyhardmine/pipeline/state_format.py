"""The JSON form of a training state. Paths are relative to the stage's output directory."""

import os
from pathlib import Path
from typing import Literal

import msgspec

from pyhardmine.config.settings import Settings
from pyhardmine.pipeline.state import RoundInputs, TrainingState
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.registry import open_recognizer


class StoredRecognizer(msgspec.Struct, frozen=True):
    """A model directory, and its lang directory if it has a lexicon."""

    model: str
    lang: str | None


class StoredRound(msgspec.Struct, frozen=True):
    """The stored form of `RoundInputs`."""

    initial_model: StoredRecognizer
    teachers: list[StoredRecognizer]


class StoredState(msgspec.Struct, frozen=True, kw_only=True):
    """The stored form of `TrainingState`."""

    format: Literal[1] = 1
    best: StoredRecognizer
    student: StoredRecognizer | None
    alternatives: list[StoredRecognizer]
    last_round: StoredRound | None
    initial_wer: float | None
    retrained: StoredRecognizer | None


def encode_state(state: TrainingState, directory: Path) -> StoredState:
    """Convert a state for storage in `directory`. Symlinks are resolved, since they can move."""

    def encode_path(path: Path) -> str:
        return os.path.relpath(path.resolve(), directory.resolve())

    def encode_recognizer(recognizer: Recognizer) -> StoredRecognizer:
        lang_directory = recognizer.lang_directory
        return StoredRecognizer(
            model=encode_path(recognizer.model_directory),
            lang=encode_path(lang_directory) if lang_directory else None,
        )

    last_round = None
    if state.last_round is not None:
        last_round = StoredRound(
            initial_model=encode_recognizer(state.last_round.initial_model),
            teachers=[encode_recognizer(teacher) for teacher in state.last_round.teachers],
        )
    return StoredState(
        best=encode_recognizer(state.best),
        student=encode_recognizer(state.student) if state.student else None,
        alternatives=[encode_recognizer(model) for model in state.alternatives],
        last_round=last_round,
        initial_wer=state.initial_wer,
        retrained=encode_recognizer(state.retrained) if state.retrained else None,
    )


def decode_state(stored_state: StoredState, directory: Path, settings: Settings) -> TrainingState:
    """Open the models of a state that is stored in `directory`.

    Their paths are absolute if `directory` is, and otherwise relative to the current directory.
    """

    def decode_path(relative_path: str) -> Path:
        path = (directory / relative_path).resolve()
        return path if directory.is_absolute() else Path(os.path.relpath(path))

    def decode_recognizer(stored: StoredRecognizer) -> Recognizer:
        lang_directory = decode_path(stored.lang) if stored.lang else None
        return open_recognizer(decode_path(stored.model), settings, lang_directory)

    last_round = None
    if stored_state.last_round is not None:
        last_round = RoundInputs(
            initial_model=decode_recognizer(stored_state.last_round.initial_model),
            teachers=tuple(map(decode_recognizer, stored_state.last_round.teachers)),
        )
    return TrainingState(
        best=decode_recognizer(stored_state.best),
        student=decode_recognizer(stored_state.student) if stored_state.student else None,
        alternatives=tuple(map(decode_recognizer, stored_state.alternatives)),
        last_round=last_round,
        initial_wer=stored_state.initial_wer,
        retrained=decode_recognizer(stored_state.retrained) if stored_state.retrained else None,
        directory=directory,
    )
