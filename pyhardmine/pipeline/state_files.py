"""Storing and loading the training state of an output directory."""

from contextlib import suppress
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_symlink
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.config.loading import load_settings
from pyhardmine.config.settings import Settings
from pyhardmine.pipeline.migration import has_linked_state, read_linked_state
from pyhardmine.pipeline.state import STATE_FILE, TrainingState
from pyhardmine.pipeline.state_format import (
    StoredRecognizer,
    StoredState,
    decode_state,
    encode_state,
)


def has_training_state(directory: Path) -> bool:
    """Return whether a directory has a state whose best model exists."""
    if not (directory / STATE_FILE).exists():
        return has_linked_state(directory)
    stored_state = read_json(directory / STATE_FILE, StoredState)
    return (directory / stored_state.best.model).exists()


def load_training_state(
    directory: str | Path, *, settings: Settings | None = None
) -> TrainingState:
    """Load the state that self-training or retraining left in its output directory.

    Args:
        directory: For example `exp/self_train_large` or `exp/final`.
        settings: The job and search settings of the state's recognizers; the defaults if None.

    Raises:
        UserError: The directory has no state, or a model of the state has been deleted.
    """
    directory = Path(directory)
    settings = settings or load_settings()
    state_path = directory / STATE_FILE
    if state_path.exists():
        stored_state = read_json(state_path, StoredState)
    elif has_linked_state(directory):
        stored_state = encode_state(read_linked_state(directory, settings), directory)
        with suppress(OSError):  # a read-only directory is migrated on every load
            write_json(state_path, stored_state)
    else:
        raise UserError(
            f"{directory} has no {STATE_FILE}. Give the output directory of a finished "
            "self-training or retraining."
        )
    return decode_state(stored_state, directory, settings)


def remove_training_state(directory: Path) -> None:
    """Make `has_training_state` false, and keep the rounds' results for a later run to reuse."""
    (directory / STATE_FILE).unlink(missing_ok=True)
    _write_links(directory, "best", None)


def save_loop_state(state: TrainingState, directory: Path) -> None:
    """Store the result of self-training, with a symlink to each of its models."""
    stored_state = encode_state(state, directory)
    write_json(directory / STATE_FILE, stored_state)
    last_round = stored_state.last_round
    teachers = iter(last_round.teachers if last_round else ())
    _write_links(directory, "teacher", next(teachers, None))
    _write_links(directory, "second_teacher", next(teachers, None))
    _write_links(directory, "start", last_round.initial_model if last_round else None)
    _write_links(directory, "student", stored_state.student)
    _write_links(directory, "best", stored_state.best)


def save_retrained_state(state: TrainingState, directory: Path) -> None:
    """Store the result of retraining, with symlinks to the retrained and the best model."""
    stored_state = encode_state(state, directory)
    write_json(directory / STATE_FILE, stored_state)
    _write_links(directory, "retrained", stored_state.retrained)
    _write_links(directory, "best", stored_state.best)


def _write_links(directory: Path, name: str, recognizer: StoredRecognizer | None) -> None:
    """Link `name` to a model and `name_lang` to its lang directory, for users of the tools."""
    targets = {
        name: recognizer.model if recognizer else None,
        f"{name}_lang": recognizer.lang if recognizer else None,
    }
    for link_name, target in targets.items():
        if target is None:
            (directory / link_name).unlink(missing_ok=True)
        else:
            write_symlink(directory / link_name, directory / target)
