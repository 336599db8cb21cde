"""Text input, atomic output, content digests and file locks."""

import errno
import fcntl
import gzip
import hashlib
import io
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from pyhardmine.common.errors import UserError

logger = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 10**7
MAX_DOCUMENT_CHARACTERS = 10**9
BLOCK_CHARACTERS = 1 << 17
DIGEST_LENGTH = 24
# A smaller file could change twice within one tick of the file system's clock.
MIN_BYTES_FOR_CACHED_DIGEST = 1 << 20

# NUL, and the surrogates to which `surrogateescape` maps bytes that are not UTF-8.
_BINARY_CHARACTER = re.compile("[\0\udc80-\udcff]")
_digests_by_signature: dict[tuple[int, ...], str] = {}


def _validate_block(block: str, path: Path, first_line_number: int, max_line_length: int) -> None:
    may_be_binary = "\0" in block or not block.isascii()
    if may_be_binary and (match := _BINARY_CHARACTER.search(block)):
        line_number = first_line_number + block.count("\n", 0, match.start())
        raise UserError(f"{path}:{line_number}: not UTF-8 text. Save it as UTF-8.")
    last_line_offset = block.rfind("\n", 0, -1) + 1
    if len(block) - last_line_offset > max_line_length:
        line_number = first_line_number + block.count("\n", 0, last_line_offset)
        raise UserError(
            f"{path}:{line_number}: over {max_line_length:,} characters. Break the line."
        )


def read_blocks(
    path: Path, max_line_length: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, str]]:
    """Read a UTF-8 file, gzipped if its name ends in `.gz`, in blocks of whole lines.

    Yields:
        The number of each block's first line, from 1, and the block.

    Raises:
        UserError: The file is not UTF-8 text, or a line exceeds `max_line_length` characters.
    """
    open_file = gzip.open if path.suffix == ".gz" else open
    line_number = 1
    try:
        with open_file(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as stream:
            while block := stream.read(BLOCK_CHARACTERS) + stream.readline(max_line_length + 1):
                _validate_block(block, path, line_number, max_line_length)
                yield line_number, block
                line_number += block.count("\n")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: damaged gzip file ({error}). Fetch it again.") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Iterate over a text file's line numbers and lines, which keep their line endings."""
    return chain.from_iterable(
        enumerate(io.StringIO(block), first_line_number)
        for first_line_number, block in read_blocks(path)
    )


def read_document(path: Path) -> str:
    """Read a whole text file that may be one long line, as JSON often is."""
    return "".join(block for _, block in read_blocks(path, MAX_DOCUMENT_CHARACTERS))


def compute_file_digest(path: Path) -> str:
    """Return a hexadecimal digest of a file's content. A large file is read once per process."""
    status = path.stat()
    signature = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    if status.st_size < MIN_BYTES_FOR_CACHED_DIGEST or signature not in _digests_by_signature:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        _digests_by_signature[signature] = digest[:DIGEST_LENGTH]
    return _digests_by_signature[signature]


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write a UTF-8 file atomically, adding a line ending to each line."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as stream,
    ):
        stream.writelines(f"{line}\n" for line in lines)


def write_symlink(path: Path, target: Path) -> None:
    """Create or replace a relative symlink at `path`, atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.symlink_to(os.path.relpath(target.resolve(), path.parent.resolve()))


@contextmanager
def acquire_lock(path: Path, busy_message: str | None = None) -> Iterator[int]:
    """Hold an exclusive file lock, which is released when its last holder exits or is killed.

    On a file system without locks, the block runs unlocked.

    Args:
        path: The lock file, which is created if it is missing.
        busy_message: If the lock is held, raise a `UserError` with this instead of waiting.

    Yields:
        The lock's file descriptor, which child processes can inherit.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if busy_message is not None:
                raise UserError(busy_message) from None
            logger.info("Waiting for another process, which holds %s.", path)
            fcntl.flock(stream, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS):
                raise
        yield stream.fileno()


def validate_output_path(output_path: Path, input_paths: Iterable[Path]) -> None:
    """Raise a `UserError` if writing to `output_path` would overwrite one of the inputs."""
    if output_path.resolve() in (path.resolve() for path in input_paths):
        raise UserError(f"{output_path} is both an input and an output. Choose another output.")
