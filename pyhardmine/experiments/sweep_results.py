"""The stored result of a sweep."""

import msgspec

from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.execution.cache import compute_digest
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.scoring.intervals import Estimate, Recovery

SWEEP_FILE = "sweep.json"


class SweepCell(msgspec.Struct, frozen=True):
    """Self-training under one condition. WERs are on test, in percent.

    Attributes:
        text_name: The name of the language model's text file.
        supervised_wer: None if the pool has no references.
        gain: The WER reduction from the seed to the self-trained system.
        recovery: None if the pool has no references.
    """

    labeled_hours: float
    pool_hours: float
    test_hours: float
    text_name: str = msgspec.field(name="text")
    seed_wer: float = msgspec.field(name="seed")
    self_trained_wer: float = msgspec.field(name="self_trained")
    supervised_wer: float | None = msgspec.field(name="supervised")
    gain: Estimate
    recovery: Recovery | None


class _StoredSweep(msgspec.Struct, frozen=True):
    test_digest: str = msgspec.field(name="test")
    cells: list[SweepCell]


def write_sweep_cells(work_directory: WorkDirectory, cells: list[SweepCell]) -> None:
    """Write `sweep.json`, which replaces any earlier sweep in the run's report."""
    sweep = _StoredSweep(_compute_test_digest(work_directory), cells)
    write_json(work_directory.sweep / SWEEP_FILE, sweep)


def read_sweep_cells(work_directory: WorkDirectory) -> list[SweepCell]:
    """Return the cells of the last sweep, or none if the test references have changed since."""
    path = work_directory.sweep / SWEEP_FILE
    if not path.exists():
        return []
    sweep = read_json(path, _StoredSweep)
    return sweep.cells if sweep.test_digest == _compute_test_digest(work_directory) else []


def _compute_test_digest(work_directory: WorkDirectory) -> str:
    return compute_digest(work_directory.test.path / "text")
