"""Work directories that keep their state in symlinks, and name their decode directories."""

import pytest
from helpers import run_command
from stored.archives import acquire_capture_directory, extract_archive
from stored.toy_corpus import write_corpus

from pyhardmine.execution.cache import RECORD_FILE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("stored_formats")]

ENCLOSING_STEP_DIRECTORIES = ("self_train_*", "systems/*", "mining/hypotheses", "final")


def read_decoding_times(work_directory):
    """Return the modification time of the cache record of every search."""
    paths = work_directory.rglob(f"decode_*/lattices/{RECORD_FILE}")
    return {path: path.stat().st_mtime_ns for path in paths}


def test_named_decode_directories_are_reused_when_their_stages_run_again():
    with acquire_capture_directory() as directory:
        write_corpus(directory / "corpus")
        work_directory = extract_archive("work_directories", "finished", directory / "work")
        decoding_times = read_decoding_times(work_directory)
        assert decoding_times
        for pattern in ENCLOSING_STEP_DIRECTORIES:
            for path in work_directory.glob(f"exp/{pattern}/{RECORD_FILE}"):
                path.unlink()

        process = run_command(
            "run.sh", "--stage", 3, "--stop-stage", 9, "--work-dir", work_directory
        )

        assert "Self-training (exp/self_train_large)" in process.stderr
        assert " Training (" not in process.stderr
        assert read_decoding_times(work_directory) == decoding_times
