"""queue.pl and slurm.pl. Most of these need the schedulers that tests/cluster/run.sh starts."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from helpers import ROOT, read_results, run_command, wait_until, write_text

from pyhardmine.execution import grid_engine_gpus, submission
from pyhardmine.execution.queue_config import build_submit_command
from pyhardmine.execution.schedulers import GRID_ENGINE, SLURM, Job

QUEUE_COMMANDS = {"queue.pl": ["qstat"], "slurm.pl": ["squeue", "--noheader"]}
SELF_CANCEL_COMMANDS = {
    "queue.pl": ["qdel", "$JOB_ID.$SGE_TASK_ID"],
    "slurm.pl": ["scancel", "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"],
}
SUBMIT_PROGRAMS = {"queue.pl": "qsub", "slurm.pl": "sbatch"}
FAIL_TRANSIENTLY = {
    "queue.pl": "echo 'error: failed receiving gdi request response' >&2; exit 1",
    "slurm.pl": "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1",
}
CONFIG = """command old / command qsub -cwd  # comment /    / option gpu=* -l gpu=$0 -q 'g q'
option gpu=0 / option mem=2G -l small / option mem=* -l mem=$0,ram=$0 / default gpu=0"""


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"mem": "2G"}, ["-l", "small"]),
        ({"mem": "4G", "gpu": "1"}, ["-l", "gpu=1", "-q", "g q", "-l", "mem=4G,ram=4G"]),
    ],
)
def test_the_config_turns_options_into_flags(tmp_path, options, flags):
    assert build_submit_command(write_text(tmp_path / "conf", CONFIG), options) == [
        "qsub",
        "-cwd",
        *flags,
    ]


@pytest.mark.parametrize(
    ("config", "status", "message"),
    [
        ("command qsub / optoin mem=*", 2, "conf:2: expected"),
        ("option mem=* $0", 2, "no 'command' line"),
        ("command qsub", 2, "does not describe --mem 1G"),
        ("command sh -c 'echo queue is full >&2; exit 1' / option mem=*", 1, "queue is full"),
    ],
)
def test_a_job_that_cannot_be_submitted_reports_the_cause(tmp_path, config, status, message):
    write_text(tmp_path / "conf", config)
    arguments = ["--config", "conf", "--mem", "1G", "a.log", "true"]
    assert message in run_command("utils/queue.pl", *arguments, status=status, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("scheduler", "output", "expected_job"),
    [
        (SLURM, "sbatch: 3 notes\nSubmitted batch job 12\n", Job("12")),
        (SLURM, "Submitted batch job 12 on cluster b2\n", Job("12", "b2")),
        (SLURM, "12;b2\n", Job("12", "b2")),
        (SLURM, "3 jobs are too many\n", None),
        (GRID_ENGINE, 'Your job-array 12.1-4:1 ("a") has been submitted\n', Job("12")),
        (GRID_ENGINE, "12.1-4:1\n", Job("12")),
        (GRID_ENGINE, "3 jobs are too many\n", None),
    ],
)
def test_the_job_is_read_from_the_submit_commands_output(scheduler, output, expected_job):
    assert scheduler.parse_job(output) == expected_job


def write_mock(directory, name, body):
    """Write a program that appends its name and arguments to `calls`, and then runs `body`."""
    path = directory / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/bash\necho "{name} $*" >>{directory}/calls\n{body}\n')
    path.chmod(0o755)


def read_calls(directory, name):
    lines = (directory / "calls").read_text().splitlines()
    return [line for line in lines if line.split()[0] == name]


@pytest.fixture
def mock_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return tmp_path


@pytest.fixture
def backoffs(monkeypatch):
    """Record the waits between attempts, and advance the clock instead of waiting."""
    waits = []
    monkeypatch.setattr(submission.signal, "sigtimedwait", lambda _, wait: waits.append(wait))
    monkeypatch.setattr(submission, "time", SimpleNamespace(monotonic=lambda: sum(waits)))
    return waits


def submit_to_mocks(directory, *flags):
    def create_submission():
        script_path = write_text(directory / "q/unique.sh", "")
        return submission.Submission(["sbatch", *flags, str(script_path)], script_path)

    job, _ = submission.submit_array(create_submission, SLURM)
    return job


def test_transient_errors_back_off_until_the_timeout(mock_directory, backoffs, monkeypatch):
    monkeypatch.setenv("PYHARDMINE_SUBMIT_TIMEOUT_SECONDS", "200")
    write_mock(mock_directory, "sbatch", FAIL_TRANSIENTLY["slurm.pl"])
    write_mock(mock_directory, "squeue", "")
    with pytest.raises(OSError, match=r"timed out.*\nGave up after 200 s"):
        submit_to_mocks(mock_directory)
    assert backoffs == [1, 2, 4, 8, 16, 32, 60, 60, 17]
    assert len(read_calls(mock_directory, "sbatch")) == len(backoffs)
    assert not (mock_directory / "q").exists()


def test_nothing_is_submitted_again_until_the_queue_is_known(mock_directory, backoffs):
    write_mock(mock_directory, "sbatch", FAIL_TRANSIENTLY["slurm.pl"])
    listing = f"(($(wc -l <{mock_directory}/calls) > 3)) && echo '7 b2 /work/q/unique.sh'"
    write_mock(mock_directory, "squeue", listing)
    assert submit_to_mocks(mock_directory, "-Mb1,b2") == Job("7", "b2")
    assert backoffs == [1, 2, 4]
    assert len(read_calls(mock_directory, "sbatch")) == 1
    assert "--clusters b1,b2" in read_calls(mock_directory, "squeue")[0]


def test_an_interrupt_ends_the_backoff(mock_directory):
    write_mock(mock_directory, "sbatch", f"kill $PPID; {FAIL_TRANSIENTLY['slurm.pl']}")
    write_mock(mock_directory, "squeue", "")
    run_command("utils/slurm.pl", "a.log", "true", status=2, cwd=mock_directory, timeout=60)
    assert len(read_calls(mock_directory, "sbatch")) == 1


def test_a_job_is_followed_on_its_cluster(mock_directory):
    write_mock(mock_directory, "squeue", "printf 'CLUSTER: 2\\n1\\n3\\n'")
    write_mock(mock_directory, "scancel", "")
    assert SLURM.list_live_tasks(Job("7", "b2")) == {1, 3}
    SLURM.cancel_job(Job("7", "b2"))
    assert "--clusters b2" in read_calls(mock_directory, "squeue")[0]
    assert read_calls(mock_directory, "scancel") == ["scancel --clusters b2 7"]


@pytest.mark.parametrize(
    ("resource", "flags", "expected_flags"),
    [
        ("gpu g INT <= YES YES", "-pe smp 6 -l a=1,gpu=1", "-pe smp 6 -l a=1,gpu=0.1666"),
        ("gpu g RSMAP <= YES YES", "-l gpu=2 -pe smp 4", "-l gpu=1 -pe smp 2"),
        ("gpu g RSMAP <= YES HOST", "-l gpu=1 -pe smp 4", "-l gpu=1 -pe smp 4"),
        ("gpu g INT <= YES YES", "-l gpu=1", "-l gpu=1"),
    ],
)
def test_gpus_are_requested_for_the_whole_task(resource, flags, expected_flags):
    command = grid_engine_gpus.request_gpus_per_task(flags.split(), lambda: resource)
    assert command == expected_flags.split()


@pytest.mark.parametrize(
    ("variables", "expected_devices"),
    [
        ("SGE_HGR_gpu=1", "1"),
        ("SGE_HGR_gpu='gpu2 gpu10' CUDA_VISIBLE_DEVICES=7", "2,10"),
        ("SGE_HGR_gpu=GPU-12ab-34", "GPU-12ab-34"),
        ("SGE_HGR_gpu=1 CUDA_VISIBLE_DEVICES=0", "0"),
        ("", "None"),
    ],
)
def test_a_task_uses_its_granted_gpus(mock_directory, monkeypatch, variables, expected_devices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    task = f'env -u CUDA_VISIBLE_DEVICES {variables} SGE_TASK_ID=1 bash "${{!#}}"'
    write_mock(mock_directory, "qsub", f"{task}; echo Your job 1")
    command = ["echo", "${CUDA_VISIBLE_DEVICES-None}", ">devices"]
    run_command("utils/queue.pl", "--gpu", 1, "a.log", *command, cwd=mock_directory)
    assert (mock_directory / "devices").read_text() == f"{expected_devices}\n"


@pytest.fixture(params=list(QUEUE_COMMANDS))
def launcher(request):
    if "PYHARDMINE_TEST_CLUSTER" not in os.environ:
        pytest.skip("needs the schedulers of tests/cluster/run.sh")
    return request.param


def test_an_array_runs_with_path_sh_and_writes_logs(launcher, tmp_path):
    directory = write_text(tmp_path / "it's here/path.sh", "export WORD=hello").parent
    run_command(
        launcher,
        "--mem",
        "100M",
        "--max-jobs-run",
        2,
        "N=2:4",
        "x/log/a.N.log",
        "echo",
        "$WORD  N",
        cwd=directory,
    )
    lines = (directory / "x/log/a.4.log").read_text().splitlines()
    assert len(list((directory / "x/log").iterdir())) == 3
    assert lines[0] == "# Running on localhost"
    assert lines[2:4] == ['# echo "$WORD  4"', "hello  4"]
    assert lines[-1].endswith("with status 0")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["exit", "137"], "status 137"),
        (["echo", "with status 0", ";", "exit", "100"], "status 100"),
        (["false", "|", "cat"], "status 1"),
    ],
)
def test_a_failed_task_is_named(launcher, tmp_path, command, reason):
    task = ["test", "N", "=", "1", "&&", "exit", ";", *command]
    result = run_command(launcher, "N=1:2", "N.log", *task, status=1, cwd=tmp_path, timeout=60)
    assert f"1 / 2 failed, log is in {tmp_path}/2.log ({reason})" in result.stderr


def test_a_cancelled_task_is_noticed(launcher, tmp_path):
    names = ("SGE_ROOT", "SLURM_CONF")
    write_text(
        tmp_path / "path.sh", " / ".join(f"export {name}={os.environ[name]}" for name in names)
    )
    task = [*SELF_CANCEL_COMMANDS[launcher], ";", "sleep", "100"]
    assert (
        "job failed"
        in run_command(launcher, "a.log", *task, status=1, cwd=tmp_path, timeout=60).stderr
    )


@pytest.mark.parametrize(
    ("launcher", "is_held"),
    [
        ("slurm.pl", True),
        ("queue.pl", False),
        pytest.param("slurm.pl", False, marks=pytest.mark.slow),
        pytest.param("queue.pl", True, marks=pytest.mark.slow),
    ],
    indirect=["launcher"],
)
def test_a_job_that_was_accepted_despite_an_error_runs_once(launcher, mock_directory, is_held):
    program = SUBMIT_PROGRAMS[launcher]
    hold_flag = {"qsub": "-h", "sbatch": "--hold"}[program] if is_held else ""
    submit_command = f'{shutil.which(program)} {hold_flag} "$@" >output'
    if is_held:  # until the launcher has looked for it
        query_program = QUEUE_COMMANDS[launcher][0]
        release_command = {"qsub": "qrls", "sbatch": "scontrol release"}[program]
        release_command += " $(grep -oE '[0-9]+' output | head -n 1) >/dev/null"
        query_command = f'{shutil.which(query_program)} "$@"'
        write_mock(mock_directory, query_program, f"{query_command}; {release_command}; exit 0")
    else:  # and has ended
        submit_command += "; until ls q/*/done.1 &>/dev/null; do sleep 0.1; done"
    write_mock(mock_directory, program, f"{submit_command}; {FAIL_TRANSIENTLY[launcher]}")
    run_command(launcher, "a.log", "echo", "ran", ">>runs", cwd=mock_directory, timeout=60)
    assert len(read_calls(mock_directory, program)) == 1
    assert (mock_directory / "runs").read_text() == "ran\n"


@pytest.mark.parametrize("launcher", ["slurm.pl"], indirect=True)
def test_default_filters_do_not_hide_tasks(launcher, tmp_path, monkeypatch):
    flags = ["--hold", "--array=1-2", "--wrap=true"]
    job = SLURM.parse_job(run_command("sbatch", *flags, cwd=tmp_path).stdout)
    for name in ("SQUEUE_PARTITION", "SCANCEL_PARTITION"):
        monkeypatch.setenv(name, "other")
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    assert SLURM.list_live_tasks(job) == {1, 2}
    SLURM.cancel_job(job)
    assert wait_until(lambda: not SLURM.list_live_tasks(job))


@pytest.mark.parametrize("launcher", ["queue.pl"], indirect=True)
@pytest.mark.parametrize("resource", ["gpu", pytest.param("gpus", marks=pytest.mark.slow)])
def test_a_task_with_threads_takes_one_gpu(launcher, tmp_path, resource):
    config = (ROOT / "conf/queue.conf").read_text().replace("-l gpu=", f"-l {resource}=")
    (tmp_path / "conf").write_text(config)
    options = ["--config", "conf", "--gpu", 1, "--num-threads", 4]
    task = [f"SGE_ROOT={os.environ['SGE_ROOT']}", "qstat", "-F", resource]
    run_command(launcher, *options, "a.log", *task, cwd=tmp_path, timeout=60)
    assert f"qc:{resource}=0\n" in (tmp_path / "a.log").read_text()


def test_an_interrupt_cancels_the_job(launcher, tmp_path):
    command = [ROOT / "utils" / launcher, "N=1:6", "N.log", "sleep", "100"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        has_started = wait_until(lambda: any(tmp_path.glob("*.log")))
        process.terminate()
    assert has_started, run_command(*QUEUE_COMMANDS[launcher]).stdout
    assert process.returncode == 2
    assert wait_until(lambda: not run_command(*QUEUE_COMMANDS[launcher]).stdout)


@pytest.mark.slow
@pytest.mark.extended
def test_tiny_gives_the_local_result(launcher, tiny_run, tmp_path):
    run_command("run.sh", "--preset", "tiny", "--cmd", launcher, cwd=tmp_path)
    for name, system in read_results(tmp_path)["systems"].items():
        assert (tmp_path / system["hyp"]).read_text() == (tiny_run / system["hyp"]).read_text(), (
            name
        )
