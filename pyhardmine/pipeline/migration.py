"""Reading output directories that were written before training states were stored.

Such a directory keeps its state in symlinks, and names its decode directories after the lang and
data directories. No other module reads either.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.execution.cache import compute_format_1_key, read_cache_record
from pyhardmine.pipeline.rounds import SUMMARY_FILE, read_loop_summary
from pyhardmine.pipeline.state import RoundInputs, TrainingState
from pyhardmine.recognizers.imported import ImportedTeacher
from pyhardmine.recognizers.protocols import Recognizer, Teacher
from pyhardmine.recognizers.registry import open_recognizer

_RETRAINING_LOOP_NAME = "self_train"


def has_linked_state(directory: Path) -> bool:
    """Return whether a directory has the symlinks of a finished loop or retraining."""
    is_finished = (directory / SUMMARY_FILE).exists() or (directory / "retrained").exists()
    return is_finished and (directory / "best").exists()


def read_linked_state(directory: Path, settings: Settings) -> TrainingState:
    """Reconstruct the state of a directory for which `has_linked_state` holds."""
    if (directory / SUMMARY_FILE).exists():
        return _read_loop_state(directory, settings)
    return _read_retrained_state(directory, settings)


def _open_link(link: Path, settings: Settings) -> Recognizer:
    lang_link = link.with_name(f"{link.name}_lang")
    return open_recognizer(link, settings, lang_link if lang_link.exists() else None)


def _read_loop_state(directory: Path, settings: Settings) -> TrainingState:
    recognizers = {
        name: _open_link(directory / name, settings)
        for name in ("best", "student", "start", "teacher", "second_teacher")
        if (directory / name).exists()
    }
    teachers = tuple(
        recognizers[name] for name in ("teacher", "second_teacher") if name in recognizers
    )
    last_round = None
    if teachers and "start" in recognizers:
        last_round = RoundInputs(recognizers["start"], teachers)
    return TrainingState(
        best=recognizers["best"],
        student=recognizers.get("student"),
        last_round=last_round,
        initial_wer=read_loop_summary(directory).initial_wer,
    )


def _read_retrained_state(directory: Path, settings: Settings) -> TrainingState:
    """Complete the two links of retraining from the loops that its cache record names."""
    retrained = _open_link(directory / "retrained", settings)
    best = _open_link(directory / "best", settings)
    record = read_cache_record(directory)
    if record is not None and _RETRAINING_LOOP_NAME in record.nested_directories:
        loop_state = _read_loop_state(directory / _RETRAINING_LOOP_NAME, settings)
        return replace(loop_state, retrained=retrained)

    previous_state = TrainingState.from_seed(retrained)
    for input_path in _read_recorded_inputs(directory):
        if input_path != directory.resolve() and has_linked_state(input_path):
            previous_state = read_linked_state(input_path, settings)
    return replace(previous_state.with_retrained(retrained), best=best)


def _read_recorded_inputs(directory: Path) -> list[Path]:
    record = read_cache_record(directory)
    if record is None:
        return []
    return [(directory / name).resolve() for name in record.inputs]


def find_named_decode_directory(recognizer: Recognizer, dataset: DataDirectory) -> Path | None:
    """Find a `decode_<lang>_<data>` directory that was written for these inputs.

    Datasets with the same base name share that name, so its cache records must confirm the match.
    """
    sources = [path.resolve() for path in (recognizer.lang_directory, dataset.path) if path]
    directory = recognizer.model_directory / "_".join(["decode", *(path.name for path in sources)])
    if not directory.is_dir():
        return None
    for step_directory in (directory, directory / "lattices", directory / "tuning"):
        input_paths = _read_recorded_inputs(step_directory)
        input_directories = {parent for path in input_paths for parent in (path, *path.parents)}
        if input_directories.issuperset(sources):
            return directory
    return None


def get_recognizer_paths(recognizers: Iterable[Recognizer]) -> list[Path | None]:
    """List the model and lang directories of recognizers, as format 1 keys have them."""
    return [
        path
        for recognizer in recognizers
        for path in (recognizer.model_directory, recognizer.lang_directory)
    ]


def compute_format_1_teacher_key(
    input_paths: Iterable[Path | None], teachers: Sequence[Teacher], parameters: object
) -> str | None:
    """Return the format 1 key of a step with teachers, which could only be imported output."""
    teacher_files = []
    for teacher in teachers:
        if not isinstance(teacher, ImportedTeacher):
            return None
        teacher_files += teacher.files
    return compute_format_1_key([*input_paths, *teacher_files], parameters)
