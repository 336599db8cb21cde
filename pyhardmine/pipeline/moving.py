"""Updating the paths in a work directory that has been moved or copied."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import asdict, replace

from pyhardmine.common.files import read_lines, write_atomically
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.config.loading import read_layer, resolve_settings, write_settings
from pyhardmine.execution.cache import RECORD_FILE
from pyhardmine.execution.relocation import (
    LOCATION_FILE,
    TABLE_SUFFIX,
    Location,
    relocate_path,
    relocate_table,
)
from pyhardmine.pipeline.work_directory import DATASET_NAMES, WorkDirectory

logger = logging.getLogger(__name__)

_FEATURE_ENTRY = re.compile(r"\S+ (?P<root>/.*)/data/dev/[^/]+/ark-")


def _read_location(work_directory: WorkDirectory) -> Location | None:
    """Read the recorded location, or else take it from the path of dev's features."""
    if (work_directory.root / LOCATION_FILE).exists():
        return read_json(work_directory.root / LOCATION_FILE, Location)
    features_path = work_directory.corpus.dev.path / "feats.scp"
    if features_path.exists() and not work_directory.data.path.is_symlink():
        _, first_line = next(read_lines(features_path), (0, ""))
        if match := _FEATURE_ENTRY.match(first_line):
            return Location(match["root"], match["root"])
    return None


def _find_own_tables(work_directory: WorkDirectory) -> Iterator[Path]:
    """Yield the scp tables that the recipe wrote, and none of the user's."""
    data = work_directory.data
    for directory in (
        *map(data.get_dataset_directory, DATASET_NAMES),
        data.imported,
        data.added_pools,
        data.merged_pool,
        data.evaluation_sample,
    ):
        yield from directory.rglob(f"*{TABLE_SUFFIX}")
    for path in (work_directory.root / "exp").rglob(f"*{TABLE_SUFFIX}"):
        if any((directory / RECORD_FILE).exists() for directory in path.parents):
            yield path


def _relocate_settings(path: Path, old_root: str, new_root: str) -> None:
    settings = resolve_settings([read_layer(path)])
    moved_paths = {
        name: moved_value
        for name, value in asdict(settings.inputs).items()
        if isinstance(value, str)
        and (moved_value := relocate_path(value, old_root, new_root)) != value
    }
    if moved_paths:
        write_settings(path, replace(settings, inputs=replace(settings.inputs, **moved_paths)))


def update_location(work_directory: WorkDirectory) -> None:
    """Record where a work directory is, and point its paths there if it was somewhere else."""
    root = str(work_directory.root.resolve())
    location = _read_location(work_directory) or Location(root, root)
    if location.current != root:
        logger.info("This work directory was %s, so its paths are being updated.", location.current)
        # Recording first keeps the old path known if this is interrupted.
        write_json(work_directory.root / LOCATION_FILE, location)
        for path in _find_own_tables(work_directory):
            if not path.is_symlink():
                with write_atomically(path) as temporary_path:
                    text = relocate_table(path.read_text("utf-8"), location.current, root)
                    temporary_path.write_text(text, "utf-8")
        for path in (work_directory.settings_file, work_directory.applied_settings_file):
            if path.exists():
                _relocate_settings(path, location.current, root)
    write_json(work_directory.root / LOCATION_FILE, Location(location.original, root))
