"""Work directories that have been moved or copied.

Kaldi's scp tables hold absolute paths, which are rewritten after a move. Cache keys use the paths
that the directory first had, so that every result stays valid.
"""

import shlex
from pathlib import Path

import msgspec

from pyhardmine.common.json_files import read_json

LOCATION_FILE = "exp/.location.json"
TABLE_SUFFIX = ".scp"


class Location(msgspec.Struct, frozen=True):
    """The contents of `LOCATION_FILE`: a work directory's first path, and that of its last run."""

    original: str
    current: str


def find_relocation(path: Path) -> Location | None:
    """Return the location of the work directory around a path, if it is not the original one."""
    for directory in path.resolve().parents:
        if (directory / LOCATION_FILE).exists():
            location = read_json(directory / LOCATION_FILE, Location)
            return None if location.original == location.current else location
    return None


def relocate_path(path: str, old_root: str, new_root: str) -> str:
    """Return an absolute path, moved if it is `old_root` or is under it."""
    is_moved = path == old_root or path.startswith(f"{old_root}/")
    return new_root + path.removeprefix(old_root) if is_moved else path


def relocate_table(text: str, old_root: str, new_root: str) -> str:
    """Move the paths of an scp table: plain ones, and those that `pyhardmine to-wav` reads."""
    lines = []
    for line in text.split("\n"):
        key, separator, value = line.partition(" ")
        if value.startswith("pyhardmine to-wav ") and value.endswith(" |"):
            words = shlex.split(value.removesuffix(" |"))
            moved_words = [relocate_path(word, old_root, new_root) for word in words]
            if moved_words != words:
                value = f"{shlex.join(moved_words)} |"
        lines.append(key + separator + relocate_path(value, old_root, new_root))
    return "\n".join(lines)


def get_original_path(path: Path) -> str:
    """Return the resolved path that a file had before its work directory was moved."""
    location = find_relocation(path)
    resolved_path = str(path.resolve())
    if location is None:
        return resolved_path
    return relocate_path(resolved_path, location.current, location.original)
