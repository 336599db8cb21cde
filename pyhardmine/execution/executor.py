"""Running Python functions as jobs, so that heavy work stays off a cluster's login node."""

import logging
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_atomically
from pyhardmine.common.messages import show_progress
from pyhardmine.config.settings import JobSettings
from pyhardmine.execution.jobs import JobRequest, JobResponse, get_request_path, get_response_path
from pyhardmine.execution.resources import get_launcher, get_thread_count, is_local_launcher
from pyhardmine.execution.scratch import open_scratch_directory

JOB_DIRECTORY = "python"
WORKER_MODULE = "pyhardmine.execution.worker"


def map_shards[Shard, Result](
    function: Callable[[Shard], Result],
    shards: Sequence[Shard],
    output_directory: Path,
    job_settings: JobSettings,
    *,
    neural: bool = False,
) -> list[Result]:
    """Apply a function to each shard as one job array, and return the results in order.

    Killed jobs are retried, and an interrupted step resumes at its unfinished shards. With the
    local launcher, a single shard runs in this process, and so do neural shards, which each use
    every thread.

    Args:
        function: A module-level function, or a `partial` of one. It is pickled, as are the shards
            and the results, in a scratch directory that only this run writes and reads.
        shards: The argument of each job.
        output_directory: Holds the scratch directory and the logs.
        job_settings: The launcher, and its limits.
        neural: Request the GPU and the threads that `job_settings` gives neural jobs.

    Raises:
        UserError: A job raised it, or failed.
    """
    calls = [partial(function, shard) for shard in shards]
    return _run_calls(calls, output_directory, job_settings, neural=neural)


def submit_job[Result](
    call: Callable[[], Result],
    output_directory: Path,
    job_settings: JobSettings,
    *,
    neural: bool = False,
) -> Result:
    """Run one call as a job, and return its result. See `map_shards`."""
    return _run_calls([call], output_directory, job_settings, neural=neural)[0]


def run_in_child_process(
    call: Callable[[], None], output_directory: Path, job_settings: JobSettings
) -> None:
    """Run a call on this machine, in a process whose imports take no memory once it has ended.

    Its log and its progress bars go straight to stderr. See `map_shards` for the arguments.
    """
    with open_scratch_directory(
        output_directory, job_settings, requires_kaldi=False
    ) as scratch_directory:
        job_directory = scratch_directory.path
        get_request_path(job_directory, 1).write_bytes(pickle.dumps(JobRequest(Path.cwd(), call)))
        command = [sys.executable, "-P", "-m", WORKER_MODULE, str(job_directory), "1"]
        process = subprocess.run(command, pass_fds=[scratch_directory.lock_descriptor], check=False)
        if process.returncode != 0:
            raise UserError(
                f"The job for {output_directory} failed with status {process.returncode}. If it "
                "printed no error, it may have run out of memory: lower --nj."
            )
        response: JobResponse[None] = pickle.loads(get_response_path(job_directory, 1).read_bytes())
    if isinstance(response.outcome, UserError):
        raise response.outcome


def _run_calls[Result](
    calls: Sequence[Callable[[], Result]],
    output_directory: Path,
    job_settings: JobSettings,
    *,
    neural: bool,
) -> list[Result]:
    runs_in_process = is_local_launcher(job_settings) and (neural or len(calls) == 1)
    if runs_in_process and len(calls) > 1:
        return _run_calls_in_process(calls, output_directory, job_settings)
    if runs_in_process or not calls:
        return [call() for call in calls]
    if neural:
        job_settings = replace(job_settings, cmd=_get_neural_launcher(job_settings))

    # A single job has no shards to resume, and its step may submit other jobs before it.
    with open_scratch_directory(
        output_directory, job_settings, resumable=len(calls) > 1, requires_kaldi=False
    ) as scratch_directory:
        job_directory = scratch_directory.path / JOB_DIRECTORY
        job_directory.mkdir(exist_ok=True)
        for shard_number, call in enumerate(calls, 1):
            request = JobRequest(Path.cwd(), call)
            get_request_path(job_directory, shard_number).write_bytes(pickle.dumps(request))
        scratch_directory.run_script("steps/run_python.sh", JOB_DIRECTORY, shard_count=len(calls))
        responses: list[JobResponse[Result]] = [
            pickle.loads(get_response_path(job_directory, shard_number).read_bytes())
            for shard_number in range(1, len(calls) + 1)
        ]
    return [_unpack_response(response) for response in responses]


def _run_calls_in_process[Result](
    calls: Sequence[Callable[[], Result]], output_directory: Path, job_settings: JobSettings
) -> list[Result]:
    """Run the calls in order, storing each result so that an interrupted step can resume."""
    results = []
    with open_scratch_directory(
        output_directory, job_settings, resumable=True, requires_kaldi=False
    ) as scratch_directory:
        for shard_number, call in enumerate(show_progress(calls, "shards"), 1):
            result_path = scratch_directory.path / f"result.{shard_number}"
            if not result_path.exists():
                result = call()
                with write_atomically(result_path) as temporary_path:
                    temporary_path.write_bytes(pickle.dumps(result))
            results.append(pickle.loads(result_path.read_bytes()))
    return results


def _get_neural_launcher(job_settings: JobSettings) -> str:
    launcher = get_launcher(job_settings)
    if job_settings.gpu:
        launcher += " --gpu 1"
    thread_count = get_thread_count(job_settings)
    if thread_count > 1:
        launcher += f" --num-threads {thread_count}"
    return launcher


def _unpack_response[Result](response: JobResponse[Result]) -> Result:
    for record in response.log_records:
        logger = logging.getLogger(record.name)
        if logger.isEnabledFor(record.levelno):
            logger.handle(record)
    if isinstance(response.outcome, UserError):
        raise response.outcome
    return response.outcome
