"""The benchmark's coverage and bookkeeping. Nothing here depends on how fast anything is."""

from helpers import ROOT

from benchmarks.cases import CASES
from benchmarks.timing import Timer


def test_every_tool_is_timed():
    timed_names = {word.strip(",") for case in CASES for word in case.name.split()}
    assert timed_names >= {path.name for path in (ROOT / "local").glob("*.py")}


def test_a_timing_has_its_peak_memory_and_is_not_repeated(tmp_path):
    command = "echo >>runs; python -c 'b\"x\" * 300_000_000' && true"
    first_timing = Timer(tmp_path).time_command("large", command, tmp_path)
    assert first_timing.megabytes > 280
    assert Timer(tmp_path).time_command("large", command, tmp_path) == first_timing
    assert (tmp_path / "runs").read_text() == "\n"
