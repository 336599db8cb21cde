"""Steps: cache keys, versions, records of format 1, and provenance."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
import pytest
from helpers import make_settings, write_text

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_symlink
from pyhardmine.common.json_files import write_json
from pyhardmine.config.settings import JobSettings
from pyhardmine.execution.cache import (
    RECORD_FILE,
    compute_format_1_key,
    read_cache_record,
    write_cache_record,
)
from pyhardmine.execution.provenance import ProvenanceGraph
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, is_up_to_date, run_step


@dataclass(frozen=True, kw_only=True)
class WriteName(Step):
    inputs: tuple[Path, ...] = ()
    scale: Annotated[float, KeyedBy(round)] = 1.0
    comment: Annotated[str, NOT_IN_KEY] = "none"
    job_settings: JobSettings | None = None

    def run(self):
        write_text(self.output_directory / "result", self.output_directory.name)

    def get_format_1_key(self):
        return compute_format_1_key(self.inputs, self.scale)


@dataclass(frozen=True, kw_only=True)
class RunNested(Step):
    depth: int

    def run(self):
        directory = self.output_directory / "nested"
        if self.depth > 1:
            run_step(RunNested(output_directory=directory, depth=self.depth - 1))
        else:
            run_step(WriteName(output_directory=directory))

    def get_format_1_key(self):
        return "outer"


def make_result(directory, inputs, cpu_seconds=0):
    run_step(WriteName(output_directory=directory, inputs=tuple(inputs)))
    record = msgspec.structs.replace(read_cache_record(directory), cpu_seconds=cpu_seconds)
    write_cache_record(directory, record)
    return directory


def write_format_1_record(step, nested_directories=()):
    record = {"key": step.get_format_1_key(), "inputs": {}, "outputs": []}
    record |= {"parts": nested_directories, "cpu_seconds": 1.0, "stage": None}
    write_json(step.output_directory / RECORD_FILE, record)


def test_a_step_runs_again_only_when_its_key_changes(tmp_path):
    text = write_text(tmp_path / "text", "a")
    step = WriteName(
        output_directory=tmp_path / "output",
        inputs=(text,),
        scale=2.0,
        comment="first",
        job_settings=make_settings().jobs,
    )
    assert run_step(step)
    assert not run_step(step)
    assert is_up_to_date(replace(step, inputs=(write_text(tmp_path / "copy", "a"),)))
    assert is_up_to_date(replace(step, scale=2.1, comment="second"))
    assert is_up_to_date(replace(step, job_settings=make_settings("jobs.nj=9").jobs))
    assert not is_up_to_date(replace(step, scale=3.0))
    write_text(text, "b")
    assert run_step(step)
    (tmp_path / "output/result").unlink()
    assert run_step(step)


@pytest.mark.parametrize("depth", [1, 3])
def test_raising_a_nested_steps_version_runs_it_again(tmp_path, monkeypatch, depth):
    step = RunNested(output_directory=tmp_path, depth=depth)
    result_path = tmp_path.joinpath(*["nested"] * depth, "result")
    run_step(step)
    write_text(result_path, "outdated")
    assert not run_step(step)
    monkeypatch.setattr(WriteName, "version", 2)
    assert run_step(step)
    assert result_path.read_text() == "nested\n"
    assert not run_step(step)


def test_a_format_1_record_is_valid_until_an_input_or_the_version_changes(tmp_path, monkeypatch):
    text = write_text(tmp_path / "text", "a")
    step = WriteName(output_directory=tmp_path / "output", inputs=(text,))
    write_format_1_record(step)
    assert is_up_to_date(step)
    assert not is_up_to_date(replace(step, inputs=(write_text(tmp_path / "other", "b"),)))
    monkeypatch.setattr(WriteName, "version", 2)
    assert not is_up_to_date(step)


def test_a_format_1_record_with_nested_steps_yields_to_any_raised_version(tmp_path, monkeypatch):
    step = RunNested(output_directory=tmp_path, depth=1)
    write_format_1_record(step, ["nested"])
    assert is_up_to_date(step)
    monkeypatch.setattr(WriteName, "version", 2)
    monkeypatch.setattr(WriteName, "__module__", "pyhardmine.upgraded")
    assert not is_up_to_date(step)


def test_an_input_that_lost_a_file_is_rejected(tmp_path):
    incomplete = make_result(tmp_path / "incomplete", [])
    (incomplete / "result").unlink()
    with pytest.raises(UserError, match="incomplete lacks result"):
        make_result(tmp_path / "output", [incomplete])


def test_shared_cpu_time_is_counted_once(tmp_path):
    base = make_result(tmp_path / "base", [], 1)
    left = make_result(tmp_path / "left", [base], 10)
    right = make_result(tmp_path / "right", [base / "result"], 100)
    top = make_result(tmp_path / "top", [left, right], 1000)
    graph = ProvenanceGraph()
    assert graph.get_cpu_seconds(top) == 1111
    assert graph.get_cpu_seconds(top, excluding=[left]) == 1100
    assert graph.get_cpu_seconds(right) == 101


@pytest.mark.parametrize(("change", "expected_stage"), [("file", 3), ("symlink", 5)])
def test_a_result_is_stale_once_its_lineage_changes(tmp_path, monkeypatch, change, expected_stage):
    text = write_text(tmp_path / "text", "a")
    monkeypatch.setenv("PYHARDMINE_STAGE", "3")
    first = make_result(tmp_path / "first", [text])
    second = make_result(tmp_path / "second", [])
    write_symlink(tmp_path / "best", first)
    monkeypatch.setenv("PYHARDMINE_STAGE", "5")
    system = make_result(tmp_path / "system", [tmp_path / "best"])
    ProvenanceGraph().validate_up_to_date([system])
    if change == "file":
        write_text(text, "b")
    else:
        write_symlink(tmp_path / "best", second)
    with pytest.raises(UserError, match=f"out of date.*--stage {expected_stage}"):
        ProvenanceGraph().validate_up_to_date([system])


def test_an_unfinished_result_is_rejected(tmp_path):
    with pytest.raises(UserError, match="unfinished"):
        ProvenanceGraph().validate_up_to_date([tmp_path])
