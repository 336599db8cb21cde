"""What differs between Grid Engine and Slurm."""

import argparse
import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, override
from xml.etree import ElementTree

from pyhardmine.execution import grid_engine_gpus


class Job(NamedTuple):
    """A job array. `cluster` is empty unless Slurm's `--clusters` chose one."""

    id: str
    cluster: str = ""


class SchedulerUnavailableError(OSError):
    """The scheduler did not answer a query."""


class Scheduler(ABC):
    """The commands and conventions of one scheduler.

    Attributes:
        config_path: The default file of submit options, from the recipe root.
        task_index_variable: The environment variable with a task's index in its array.
        job_pattern: Captures the fields of a `Job` in the submit command's output.
        transient_error_pattern: Matches the submit command's errors that may end by themselves.
    """

    config_path: str
    task_index_variable: str
    job_pattern: re.Pattern[str]
    transient_error_pattern: re.Pattern[str]

    def parse_job(self, output: str) -> Job | None:
        """Return the job that the submit command's output names, if any."""
        match = self.job_pattern.search(output)
        return Job(*match.groups("")) if match else None

    def adjust_submit_command(self, submit_command: list[str]) -> list[str]:
        """Return the command that requests what `submit_command` means."""
        return submit_command

    def get_job_prologue(self, submit_command: Sequence[str]) -> str:
        """Return shell code that each task runs first."""
        return ""

    @abstractmethod
    def format_job_output(self, submit_command: Sequence[str]) -> str:
        """Return a shell string with which a task names its job, in the form of `job_pattern`."""

    @abstractmethod
    def get_array_flags(self, task_count: int, max_running: str | None, log_path: str) -> list[str]:
        """Return the submit flags of an array, whose scheduler writes to `log_path`."""

    @abstractmethod
    def list_live_tasks(self, job: Job) -> set[int]:
        """Return the indices of pending and running tasks, or raise `SchedulerUnavailableError`."""

    @abstractmethod
    def find_job(self, submit_command: Sequence[str], script_path: Path) -> Job | None:
        """Return any queued job of a uniquely named script, or raise as `list_live_tasks` does."""

    @abstractmethod
    def cancel_job(self, job: Job) -> None:
        """Cancel any tasks that the job still has."""


def _run_client(*command: str) -> subprocess.CompletedProcess[str]:
    # These variables are a user's default filters, which would hide live tasks.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment, check=False
    )


def _run_query(*command: str) -> str:
    result = _run_client(*command)
    if result.returncode != 0:
        raise SchedulerUnavailableError(result.stderr.strip())
    return result.stdout


class _GridEngine(Scheduler):
    config_path = "conf/queue.conf"
    task_index_variable = "SGE_TASK_ID"
    # The second form is that of `qsub -terse`.
    job_pattern = re.compile(r"(?:Your job(?:-array)? |^(?=[\d.:-]+$))(\d+)", re.MULTILINE)
    transient_error_pattern = re.compile(
        "commlib error|unable to (?:contact|send message to) qmaster|failed receiving gdi"
        "|jobs are allowed per",
        re.IGNORECASE,
    )

    @override
    def adjust_submit_command(self, submit_command: list[str]) -> list[str]:
        return grid_engine_gpus.request_gpus_per_task(
            submit_command, lambda: _run_query("qconf", "-sc")
        )

    @override
    def get_job_prologue(self, submit_command: Sequence[str]) -> str:
        return grid_engine_gpus.format_device_selection(submit_command)

    @override
    def format_job_output(self, submit_command: Sequence[str]) -> str:
        return "$JOB_ID"

    @override
    def get_array_flags(self, task_count: int, max_running: str | None, log_path: str) -> list[str]:
        flags = ["-t", f"1:{task_count}"]
        if max_running is not None:
            flags += ["-tc", max_running]
        return [*flags, "-o", log_path]

    def _list_tasks(self) -> list[ElementTree.Element]:
        listing = ElementTree.fromstring(_run_query("qstat", "-g", "d", "-xml"))
        return list(listing.iter("job_list"))

    @override
    def list_live_tasks(self, job: Job) -> set[int]:
        return {
            int(task.findtext("tasks", "1"))
            for task in self._list_tasks()
            # A task in the error state stays listed, but never runs.
            if task.findtext("JB_job_number") == job.id and "E" not in task.findtext("state", "")
        }

    @override
    def find_job(self, submit_command: Sequence[str], script_path: Path) -> Job | None:
        for task in self._list_tasks():
            if task.findtext("JB_name") == script_path.name:
                return Job(task.findtext("JB_job_number", ""))
        return None

    @override
    def cancel_job(self, job: Job) -> None:
        _run_client("qdel", job.id)


def _get_requested_clusters(submit_command: Sequence[str]) -> str:
    """Return the comma-separated clusters among which sbatch chooses, or "" for the local one."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    default = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS", "")
    parser.add_argument("-M", "--clusters", "--cluster", default=default)
    return str(parser.parse_known_args(submit_command)[0].clusters)


def _get_cluster_flags(clusters: str) -> list[str]:
    return ["--clusters", clusters] if clusters else []


class _Slurm(Scheduler):
    config_path = "conf/slurm.conf"
    task_index_variable = "SLURM_ARRAY_TASK_ID"
    # The second form is that of `sbatch --parsable`.
    job_pattern = re.compile(
        r"^(?:.*Submitted batch job |(?=\d+(?:;\S+)?$))(\d+)(?:(?: on cluster |;)(\S+))?",
        re.MULTILINE,
    )
    transient_error_pattern = re.compile(
        "timed out|temporarily|unable to contact slurm controller|zero bytes were transmitted"
        "|connection (?:refused|reset|failure)|transport endpoint|standby mode|MaxSubmitJob",
        re.IGNORECASE,
    )

    @override
    def format_job_output(self, submit_command: Sequence[str]) -> str:
        if _get_requested_clusters(submit_command):
            return "$SLURM_ARRAY_JOB_ID;$SLURM_CLUSTER_NAME"
        return "$SLURM_ARRAY_JOB_ID"

    @override
    def get_array_flags(self, task_count: int, max_running: str | None, log_path: str) -> list[str]:
        array = f"1-{task_count}"
        if max_running is not None:
            array += f"%{max_running}"
        return ["--array", array, "--open-mode=append", "-o", log_path.replace("%", "%%")]

    def _query_queue(self, clusters: str, *flags: str) -> str:
        # --all includes hidden partitions.
        return _run_query("squeue", "--noheader", "--all", *_get_cluster_flags(clusters), *flags)

    @override
    def list_live_tasks(self, job: Job) -> set[int]:
        try:
            output = self._query_queue(job.cluster, "--array", "--jobs", job.id, "--format", "%K")
        except SchedulerUnavailableError as error:
            if "Invalid job id" in str(error):  # the job has ended, and Slurm has purged it
                return set()
            raise
        # With --clusters, the output can have a heading despite --noheader.
        return set(map(int, re.findall(r"^\d+$", output, re.MULTILINE)))

    @override
    def find_job(self, submit_command: Sequence[str], script_path: Path) -> Job | None:
        clusters = _get_requested_clusters(submit_command)
        fields = "ArrayJobID:32,Cluster:128,Command:4096"
        output = self._query_queue(clusters, "--user", str(os.getuid()), "--Format", fields)
        for line in output.splitlines():
            if script_path.name in line:
                job_id, cluster, *_ = line.split()
                return Job(job_id, cluster if clusters else "")
        return None

    @override
    def cancel_job(self, job: Job) -> None:
        _run_client("scancel", *_get_cluster_flags(job.cluster), job.id)


GRID_ENGINE = _GridEngine()
SLURM = _Slurm()
