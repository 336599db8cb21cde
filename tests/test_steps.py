"""How step scripts run their jobs: worker mode, retries and resumption."""

import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest
from helpers import ROOT, make_settings, write_text

from pyhardmine.common.errors import UserError
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.execution.step import Step, run_step

# Shard 2 runs second_task.sh, which each test writes. Every task logs its shard in `started`.
SCRIPT = """\
help_message=''
argument_count=1
. steps/common.sh
output_directory=work
shard_count=3
script_argument=$1

write_number() {
  echo counted >>../count
  echo 1 >"$1"
}

run_task() {
  local shard=$1
  echo "$shard" >>../started
  printf '%s\\n' "$script_argument" "$2" >"../arguments.$shard"
  if ((shard == 2)); then
    . ../second_task.sh
  fi
}

main() {
  run_locally count write_number work/number
  run_sharded task run_task "$script_argument"
}

run_step main
"""


@dataclass(frozen=True, kw_only=True)
class RunScript(Step):
    argument: str

    def run(self):
        with open_scratch_directory(
            self.output_directory, make_settings().jobs, resumable=True
        ) as scratch_directory:
            scratch_directory.run_script("../step.sh", self.argument)
            assert (scratch_directory.path / "work/number").read_text() == "1\n"


def run_script_step(directory, second_task, argument="same"):
    write_text(directory / "step.sh", SCRIPT)
    write_text(directory / "second_task.sh", second_task)
    run_step(RunScript(output_directory=directory, argument=argument))


def read_started_shards(directory):
    return "".join(sorted((directory / "started").read_text().split()))


def test_workers_receive_arguments_unchanged(tmp_path):
    argument = """it's a "JOB" $(id) | é"""
    run_script_step(tmp_path, "true", argument)
    assert (tmp_path / "arguments.3").read_text().splitlines() == [argument, argument]


@pytest.mark.parametrize(
    "kill_command",
    [
        "kill -9 $$",
        "bash -c 'kill -9 $$' | false",
        "run_stage() { bash -c 'kill -9 $$' | false; }; run_stage | false",
        "ignore_status_1 bash -c 'kill -9 $$'",
    ],
)
def test_only_the_killed_task_is_retried(tmp_path, kill_command):
    run_script_step(tmp_path, f"if mkdir ../first_attempt; then {kill_command}; fi")
    assert read_started_shards(tmp_path) == "1223"


@pytest.mark.parametrize(
    ("task", "expected_shards"), [("exit 137", "12223"), ("false | cat", "123")]
)
def test_retries_are_bounded_and_errors_are_not_retried(tmp_path, task, expected_shards, caplog):
    with pytest.raises(UserError, match="failed"):
        run_script_step(tmp_path, task)
    assert read_started_shards(tmp_path) == expected_shards
    assert "work/log/task.2.log" in caplog.text


@pytest.mark.parametrize(
    ("argument", "expected_shards", "expected_local_runs"),
    [("same", "1223", 1), ("changed", "112233", 2)],
)
def test_rerun_repeats_only_unfinished_shards_of_the_same_step(
    tmp_path, argument, expected_shards, expected_local_runs
):
    with pytest.raises(UserError):
        run_script_step(tmp_path, "false")
    run_script_step(tmp_path, "true", argument)
    assert read_started_shards(tmp_path) == expected_shards
    assert (tmp_path / "count").read_text().count("counted") == expected_local_runs


def test_rerun_waits_for_a_script_that_outlived_its_run(tmp_path, caplog):
    task = "kill -9 $RUN_PID; sleep 2; echo late >>../started"
    program = (
        "import os, pathlib, sys, test_steps\n"
        "os.environ['RUN_PID'] = str(os.getpid())\n"
        "test_steps.run_script_step(pathlib.Path(sys.argv[1]), sys.argv[2])"
    )
    killed_run = subprocess.run(
        [sys.executable, "-c", program, tmp_path, task], cwd=ROOT / "tests", check=False
    )
    assert killed_run.returncode == -signal.SIGKILL
    run_step(RunScript(output_directory=tmp_path, argument="same"))
    assert read_started_shards(tmp_path) == "123late"
    assert "Waiting for another process" in caplog.text


def test_suspended_job_loses_no_output(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    writer = "import os, sys; print(os.getpid(), flush=True); sys.stdout.buffer.write(bytes(10**6))"
    reader = (
        "read pid; dd bs=1 count=1 status=none; kill -STOP $pid; sleep 0.2; kill -CONT $pid; cat"
    )
    run_script_step(tmp_path, f"python3 -c '{writer}' | {{ {reader}; }} >../written")
    assert (tmp_path / "written").stat().st_size == 10**6


def test_no_step_script_calls_eval():
    for path in (ROOT / "steps").rglob("*.sh"):
        assert "eval" not in path.read_text().split(), path
