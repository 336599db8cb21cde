"""Writing and restoring the fixture archives."""

import fcntl
import lzma
import os
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ARCHIVE_DIRECTORY = Path(__file__).resolve().parent / "format_1"
# A work directory contains absolute paths and cannot be moved, so it is restored where it was made.
CAPTURE_DIRECTORY = Path("/tmp/pyhardmine-format-1")
LOCK_PATH = Path("/tmp/pyhardmine-format-1.lock")
NANOSECONDS_PER_SECOND = 10**9


@contextmanager
def acquire_capture_directory() -> Iterator[Path]:
    """Wait for exclusive use of `CAPTURE_DIRECTORY`, yield it empty, and remove it afterwards.

    The lock file is never removed: a process waiting on a removed file would exclude nobody.
    """
    try:
        descriptor = os.open(LOCK_PATH, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o444)
    except FileExistsError:
        # Linux rejects O_CREAT on another user's file in a sticky directory.
        descriptor = os.open(LOCK_PATH, os.O_RDONLY)
    with os.fdopen(descriptor) as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if CAPTURE_DIRECTORY.exists():  # left by a killed process
            shutil.rmtree(CAPTURE_DIRECTORY)
        CAPTURE_DIRECTORY.mkdir()
        try:
            yield CAPTURE_DIRECTORY
        finally:
            shutil.rmtree(CAPTURE_DIRECTORY)


def write_archive(archive_name: str, source_directory: Path, forbidden_texts: list[str]) -> None:
    """Archive a directory's contents with nanosecond mtimes, and without owners or `log/`.

    Raises:
        ValueError: A file, link or path contains one of `forbidden_texts`.
    """

    def prepare_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = source_directory / member.name
        if member.isdir() and path.name == "log":
            return None
        content = f"{member.name} {member.linkname}".encode()
        if member.isfile():
            content += path.read_bytes()
        for text in forbidden_texts:
            if text.encode() in content:
                raise ValueError(f"{path} contains the machine-specific text {text!r}.")
        seconds, nanoseconds = divmod(path.lstat().st_mtime_ns, NANOSECONDS_PER_SECOND)
        member.pax_headers = {"mtime": f"{seconds}.{nanoseconds:09d}"}
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    ARCHIVE_DIRECTORY.mkdir(exist_ok=True)
    archive_path = ARCHIVE_DIRECTORY / f"{archive_name}.tar.xz"
    with tarfile.open(archive_path, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        for path in sorted(source_directory.iterdir()):
            archive.add(path, path.name, filter=prepare_member)


def extract_archive(archive_name: str, entry_name: str, output_directory: Path) -> Path:
    """Extract the top-level directory `entry_name` as `output_directory`, with exact mtimes."""
    with tarfile.open(ARCHIVE_DIRECTORY / f"{archive_name}.tar.xz") as archive:
        members = [
            member.replace(name=member.name.removeprefix(f"{entry_name}/"), deep=False)
            for member in archive
            if member.name.startswith(f"{entry_name}/")
        ]
        if not members:
            raise ValueError(f"Archive {archive_name!r} has no directory {entry_name!r}.")
        archive.extractall(output_directory, members, filter="data")
    for member in members:
        # tarfile restores mtimes as floats, which lose the nanoseconds.
        mtime_ns = int(member.pax_headers["mtime"].replace(".", ""))
        os.utime(output_directory / member.name, ns=(mtime_ns, mtime_ns), follow_symlinks=False)
    return output_directory
