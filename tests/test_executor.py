"""Python functions as jobs: shards, retries, resumption and resource requests."""

import logging
import os
import signal
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from helpers import ROOT, make_settings, write_text

from pyhardmine.common.errors import UserError
from pyhardmine.data.tables import read_table
from pyhardmine.execution.executor import map_shards, run_in_child_process, submit_job
from pyhardmine.execution.step import Step, run_step


@pytest.fixture(autouse=True)
def _let_workers_import_this_module(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    monkeypatch.chdir(tmp_path)


def square_number(number):
    """Record the attempt, and end as a file `kill` or `crash` asks, once, for shard 2."""
    with Path("attempts").open("a") as stream:
        stream.write(str(number))
    if number == 2 and Path("kill").exists():
        Path("kill").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    if number == 2 and Path("crash").exists():
        Path("crash").unlink()
        raise RuntimeError("crash")
    logging.getLogger("pyhardmine.test").info("squared %d", number)
    return number**2


@dataclass(frozen=True, kw_only=True)
class SquareNumbers(Step):
    neural: bool = False

    def run(self):
        squares = map_shards(
            square_number,
            [1, 2, 3],
            self.output_directory,
            make_settings().jobs,
            neural=self.neural,
        )
        write_text(self.output_directory / "squares", str(squares))


def read_attempts():
    return "".join(sorted(Path("attempts").read_text()))


def test_a_killed_shard_is_retried_and_results_keep_their_order(caplog):
    Path("kill").touch()
    run_step(SquareNumbers(output_directory=Path("output")))
    assert Path("output/squares").read_text() == "[1, 4, 9]\n"
    assert read_attempts() == "1223"
    assert caplog.messages[-3:] == ["squared 1", "squared 2", "squared 3"]


@pytest.mark.parametrize("neural", [False, True])
def test_a_failed_step_resumes_at_its_unfinished_shard(neural):
    Path("crash").touch()
    step = SquareNumbers(output_directory=Path("output"), neural=neural)
    with pytest.raises(RuntimeError if neural else UserError, match=r"crash|failed"):
        run_step(step)
    run_step(step)
    assert Path("output/squares").read_text() == "[1, 4, 9]\n"
    assert read_attempts() == "1223"


def test_a_neural_job_goes_through_the_launcher_with_its_resources(tmp_path):
    script = f'#!/bin/sh / echo "$@" >>{tmp_path}/calls / exec run.pl "$@"'
    launcher = write_text(tmp_path / "custom.pl", script)
    launcher.chmod(0o755)
    job_settings = make_settings(f"jobs.cmd={launcher}", "jobs.gpu=true", "jobs.threads=2").jobs
    assert submit_job(os.getpid, Path("output"), job_settings, neural=True) != os.getpid()
    assert (tmp_path / "calls").read_text().startswith("--gpu 1 --num-threads 2 ")
    write_text(tmp_path / "table", "a 1 / a 2")
    with pytest.raises(UserError, match="table:2"):
        submit_job(partial(read_table, Path("table")), Path("output"), job_settings)


def reject_input():
    raise UserError(f"rejected by {os.getpid()}")


def test_a_child_process_logs_at_once_and_reports_its_failures(capfd):
    run_call = partial(
        run_in_child_process, output_directory=Path("output"), job_settings=make_settings().jobs
    )
    Path("output").mkdir()
    run_call(partial(square_number, 3))
    assert capfd.readouterr().err == "squared 3\n"
    with pytest.raises(UserError, match=rf"rejected by (?!{os.getpid()}$)"):
        run_call(reject_input)
    Path("kill").touch()
    with pytest.raises(UserError, match="out of memory"):
        run_call(partial(square_number, 2))
