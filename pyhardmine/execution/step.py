"""Steps: computations that run again only when their fields or their version change."""

import logging
import os
import pkgutil
import sys
import time
from abc import ABC, abstractmethod
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec.structs import replace

from pyhardmine.execution.cache import (
    RECORD_FILE,
    CacheRecord,
    list_visible_files,
    read_cache_record,
    write_cache_record,
)
from pyhardmine.execution.keys import NOT_IN_KEY, CacheKey, KeyedBy, compute_cache_key

__all__ = ["NOT_IN_KEY", "KeyedBy", "Step", "get_running_key", "is_up_to_date", "run_step"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """A computation that writes one directory. Its fields and version are its cache key.

    Subclasses are frozen, keyword-only dataclasses; see `compute_cache_key` for how fields are
    compared. Renaming a subclass or a field invalidates the results that users have stored.

    Attributes:
        version: Raise it whenever the same fields would give another result. Steps that enclose
            this one then run again too, and reuse whatever else is up to date.
        output_directory: Holds the results and the cache record.
    """

    version: ClassVar[int] = 1
    output_directory: Annotated[Path, NOT_IN_KEY]

    @property
    def title(self) -> str | None:
        """What to log when the step starts, if anything."""
        return None

    @abstractmethod
    def run(self) -> None:
        """Write the results. `output_directory` exists, and may hold those of an earlier run."""

    def has_outputs(self) -> bool:
        """Return whether outputs in subdirectories exist, since the record lists only files."""
        return True

    def get_format_1_key(self) -> str | None:
        """Return the key that a record of format 1 has if it is up to date for this step.

        Only steps that could have such a record implement this, and only while at version 1.
        """
        return None


@dataclass
class _RunningStep:
    """What a step accumulates from the steps nested in it."""

    key: str
    versions: dict[str, int]
    nested_directories: list[Path] = field(default_factory=list)
    nested_cpu_seconds: float = 0.0


_running_step: ContextVar[_RunningStep | None] = ContextVar("running_step", default=None)


def get_running_key() -> str:
    """Return the cache key of the innermost running step, or "" outside any step."""
    running_step = _running_step.get()
    return running_step.key if running_step else ""


def is_up_to_date(step: Step) -> bool:
    """Return whether `run_step` would skip this step."""
    return _read_valid_record(step, _compute_step_key(step)) is not None


def run_step(step: Step) -> bool:
    """Run a step unless its output directory is up to date, and return whether it ran."""
    key = _compute_step_key(step)
    enclosing_step = _running_step.get()
    stage = None if enclosing_step else os.environ.get("PYHARDMINE_STAGE")

    record = _read_valid_record(step, key)
    is_stale = record is None
    if record is None:
        record = _execute_step(step, key, stage)
    elif enclosing_step is None:
        logger.info("%s is up to date: skipped.", step.output_directory)
        if stage and record.stage:
            _update_input_paths(step, key, record)

    if enclosing_step:
        enclosing_step.nested_directories.append(step.output_directory)
        enclosing_step.versions |= record.versions or _get_versions(step)
    return is_stale


def _get_versions(step: Step) -> dict[str, int]:
    return {f"{type(step).__module__}:{type(step).__qualname__}": step.version}


def _compute_step_key(step: Step) -> CacheKey:
    return compute_cache_key([type(step).__name__, step.version, step])


def _is_current_version(class_path: str, version: int) -> bool:
    """Compare a recorded version with that of the class, which may not be imported yet."""
    module_name = class_path.partition(":")[0]
    # A record may be somebody else's, so it must not cause the import of a foreign module.
    if not module_name.startswith("pyhardmine.") and module_name not in sys.modules:
        return False
    try:
        return bool(pkgutil.resolve_name(class_path).version == version)
    except ImportError, AttributeError, ValueError:
        return False


def _has_raised_version(step_class: type[Step] = Step) -> bool:
    """Return whether any of the package's loaded subclasses is past version 1."""
    return any(
        (subclass.version > 1 and subclass.__module__.startswith("pyhardmine."))
        or _has_raised_version(subclass)
        for subclass in step_class.__subclasses__()
    )


def _read_valid_record(step: Step, key: CacheKey) -> CacheRecord | None:
    """Return the step's record if its results are complete and up to date."""
    record = read_cache_record(step.output_directory)
    if record is None or record.find_missing_outputs(step.output_directory):
        return None
    if record.format == 1:
        # Format 1 does not name the nested steps, so any raised version could be one of theirs.
        is_superseded = step.version > 1 or (record.nested_directories and _has_raised_version())
        is_valid = not is_superseded and record.key == step.get_format_1_key()
    else:
        is_valid = record.key == key.fingerprint and all(
            _is_current_version(class_path, version)
            for class_path, version in record.versions.items()
            if class_path not in _get_versions(step)
        )
    return record if is_valid and step.has_outputs() else None


def _get_recorded_path(path: Path, output_directory: Path, stage: str | None) -> str:
    # A stage's record names a symlink itself, so that the report notices a new target.
    absolute_path = path.parent.resolve() / path.name if stage else path.resolve()
    return os.path.relpath(absolute_path, output_directory.resolve())


def _get_recorded_inputs(step: Step, key: CacheKey, stage: str | None) -> dict[str, str]:
    return {
        _get_recorded_path(path, step.output_directory, stage): digest
        for path, digest in key.input_digests.items()
    }


def _update_input_paths(step: Step, key: CacheKey, record: CacheRecord) -> None:
    """Record the present paths of inputs whose content is unchanged."""
    inputs = _get_recorded_inputs(step, key, record.stage)
    if inputs != record.inputs:
        write_cache_record(step.output_directory, replace(record, inputs=inputs))


def _get_cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _execute_step(step: Step, key: CacheKey, stage: str | None) -> CacheRecord:
    directory = step.output_directory
    if step.title:
        logger.info("%s %s (%s)", time.strftime("%H:%M:%S"), step.title, directory)
    inputs = _get_recorded_inputs(step, key, stage)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / RECORD_FILE).unlink(missing_ok=True)

    running_step = _RunningStep(key.fingerprint, _get_versions(step))
    start_cpu_seconds = _get_cpu_seconds()
    with _running_step.set(running_step):
        step.run()
    cpu_seconds = _get_cpu_seconds() - start_cpu_seconds
    if enclosing_step := _running_step.get():
        enclosing_step.nested_cpu_seconds += cpu_seconds

    nested_directories = {
        _get_recorded_path(path, directory, stage) for path in running_step.nested_directories
    }
    record = CacheRecord(
        format=2,
        key=key.fingerprint,
        versions=running_step.versions,
        inputs=inputs,
        outputs=[path.name for path in list_visible_files(directory)],
        nested_directories=sorted(nested_directories),
        cpu_seconds=round(cpu_seconds - running_step.nested_cpu_seconds, 2),
        stage=stage,
    )
    write_cache_record(directory, record)
    return record
