"""Following cache records from a result back to every step that contributed to it."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pyhardmine.common.errors import UserError
from pyhardmine.execution.cache import (
    MISSING_DIGEST,
    CacheRecord,
    compute_digest,
    read_cache_record,
)


class StaleResult(NamedTuple):
    """A stage's output directory, and an input that has changed since it was written."""

    stage: int
    directory: Path
    input_path: Path


def find_producer_directories(artifact_path: Path) -> list[Path]:
    """Find the directories whose cache records describe an artifact.

    Args:
        artifact_path: An output file, directory or symlink.

    Returns:
        The target's directory and, for a symlink, also the directory that holds the link.
    """
    target = artifact_path.resolve()
    directories = [target.parent if target.is_file() else target]
    if artifact_path.is_symlink():
        directories.append(artifact_path.parent.resolve())
    return directories


def _join_recorded_path(directory: Path, recorded_path: str) -> Path:
    return Path(os.path.normpath(os.path.join(directory, recorded_path)))


class ProvenanceGraph:
    """The dependencies between finished steps. It reads each record once, on first use."""

    def __init__(self) -> None:
        self._find_producers = cache(find_producer_directories)
        self._get_node = cache(self._read_node)

    def _read_node(self, directory: Path) -> tuple[CacheRecord | None, list[Path]]:
        """Return a directory's record, and the directories of the steps that it depends on."""
        record = read_cache_record(directory)
        if record is None:
            return None, []
        dependencies = []
        for recorded_path in (*record.inputs, *record.nested_directories):
            dependencies += self._find_producers(_join_recorded_path(directory, recorded_path))
        return record, dependencies

    def find_lineage(self, directories: Iterable[Path]) -> dict[Path, CacheRecord]:
        """Return the records of these results and of all steps that they depend on."""
        records: dict[Path, CacheRecord] = {}
        stack = [producer for path in directories for producer in self._find_producers(path)]
        while stack:
            directory = stack.pop()
            record, dependencies = self._get_node(directory)
            if record is not None and directory not in records:
                records[directory] = record
                stack += dependencies
        return records

    def get_cpu_seconds(self, directory: Path, *, excluding: Sequence[Path] = ()) -> float:
        """Return the CPU time of a result's lineage, less the steps shared with `excluding`."""
        shared_records = self.find_lineage(excluding)
        cpu_seconds = sum(
            record.cpu_seconds
            for path, record in self.find_lineage([directory]).items()
            if path not in shared_records
        )
        return round(cpu_seconds, 1)

    def find_stale_result(
        self,
        directories: Sequence[Path],
        *,
        frozen_directories: Sequence[Path] = (),
        ignored_inputs: Sequence[Path] = (),
    ) -> StaleResult | None:
        """Return the earliest stage's result, in a lineage, that has an input which has changed.

        Args:
            directories: The results whose lineage is checked.
            frozen_directories: The results in these are not checked.
            ignored_inputs: Paths whose changes do not count.
        """
        frozen_paths = [path.resolve() for path in frozen_directories]
        ignored_paths = {path.resolve() for path in ignored_inputs}
        records = self.find_lineage(directories)
        stage_outputs = sorted(
            (int(record.stage), directory)
            for directory, record in records.items()
            if record.stage and not any(map(directory.is_relative_to, frozen_paths))
        )
        get_digest = cache(compute_digest)
        for stage, directory in stage_outputs:
            for recorded_path, recorded_digest in records[directory].inputs.items():
                input_path = _join_recorded_path(directory, recorded_path)
                is_changed = get_digest(input_path) not in (recorded_digest, MISSING_DIGEST)
                if is_changed and input_path.resolve() not in ignored_paths:
                    return StaleResult(stage, directory, input_path)
        return None

    def validate_up_to_date(
        self, directories: Sequence[Path], *, frozen_directories: Sequence[Path] = ()
    ) -> None:
        """Raise a `UserError` if a result is unfinished, or an input in its lineage has changed.

        The message names the earliest stage that must run again.
        """
        for directory in directories:
            if read_cache_record(directory) is None:
                raise UserError(f"{directory} is unfinished. Run the stage that makes it again.")
        if result := self.find_stale_result(directories, frozen_directories=frozen_directories):
            raise UserError(
                f"{os.path.relpath(result.directory)} is out of date: "
                f"{os.path.relpath(result.input_path)} has changed. "
                f"Run again with --stage {result.stage}."
            )
