"""Downloading corpora, with checksums."""

import hashlib
import logging
import shutil
import subprocess
import tempfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_atomically
from pyhardmine.common.messages import is_progress_enabled

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60


def download_file(url: str, checksum: str, directory: Path) -> Path:
    """Download a file into a directory unless it is there, verify it, and return its path.

    Args:
        url: Its last component is the file's name.
        checksum: The expected digest, as `ALGORITHM:HEX`.
        directory: Where the file is kept.
    """
    path = directory / url.rpartition("/")[2]
    if path.exists():
        _verify_checksum(path, checksum, str(path))
        return path
    logger.info("Downloading %s", url)
    with write_atomically(path) as temporary_path:
        try:
            _copy_url(url, temporary_path)
        except OSError as error:
            raise UserError(f"Cannot download {url}: {error}. Put it in {directory}.") from None
        _verify_checksum(temporary_path, checksum, url)
    return path


def download_git_directory(
    url: str, commit: str, output_directory: Path, patterns: Sequence[str]
) -> None:
    """Download files from one top-level directory of a git repository, atomically.

    Args:
        url: The repository.
        commit: A full commit hash, against which git verifies the content.
        output_directory: Must not exist. It has the name of the directory in the repository.
        patterns: Globs relative to that directory. Only matching files are transferred.
    """
    name = output_directory.name
    advice = f"Put {name}/ from commit {commit} in {output_directory.parent}."
    if shutil.which("git") is None:
        raise UserError(f"Cannot download {url}: git is not installed. {advice}")
    logger.info("Downloading %s from %s", name, url)
    commands = [
        ["init", "--quiet"],
        ["remote", "add", "origin", url],
        ["sparse-checkout", "set", "--no-cone", *(f"/{name}/{pattern}" for pattern in patterns)],
        ["fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", commit],
        ["checkout", "--quiet", commit],
    ]
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=output_directory.parent) as clone_directory:
        # Explicit paths override the GIT_DIR and GIT_WORK_TREE of a calling process.
        git = ["git", "-C", clone_directory, "--git-dir=.git", "--work-tree=."]
        for arguments in commands:
            process = subprocess.run(
                [*git, *arguments], capture_output=True, text=True, check=False
            )
            if process.returncode != 0:
                raise UserError(f"Cannot download {url}: {process.stderr.strip()}\n{advice}")
        Path(clone_directory, name).rename(output_directory)


def _copy_url(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        byte_count = int(response.headers.get("Content-Length", 0))
        with tqdm.wrapattr(
            response, "read", byte_count, leave=False, disable=not is_progress_enabled()
        ) as stream:
            shutil.copyfileobj(stream, file)


def _verify_checksum(path: Path, checksum: str, source_name: str) -> None:
    algorithm, expected_digest = checksum.split(":")
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, algorithm).hexdigest()
    if digest != expected_digest:
        raise UserError(
            f"{source_name} has {algorithm} {digest}, not {expected_digest}. Fetch it again."
        )
