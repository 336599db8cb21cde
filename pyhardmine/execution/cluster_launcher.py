"""Running a launch request's tasks through a scheduler, for queue.pl and slurm.pl.

Each task writes its exit status to a file of its own, so no status is parsed from log text. A
task that leaves the scheduler's queue without one was killed or cancelled.
"""

import os
import re
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from shlex import quote

from pyhardmine.common.paths import RECIPE_DIRECTORY
from pyhardmine.execution.launch_request import LaunchRequest
from pyhardmine.execution.progress import ProgressReporter
from pyhardmine.execution.queue_config import build_submit_command
from pyhardmine.execution.schedulers import Job, Scheduler, SchedulerUnavailableError
from pyhardmine.execution.submission import (
    INTERRUPT_SIGNALS,
    INTERRUPT_STATUS,
    JOB_FILE,
    Submission,
    get_interrupt_signals,
    submit_array,
)

FILE_POLL_SECONDS = 0.1
SCHEDULER_POLL_SECONDS = 3.0
GRACE_SECONDS = 4.0  # for a status file to appear over a shared file system
SUCCESS_STATUS = "status 0"

# The wrapper always exits 0, since Grid Engine holds or repeats tasks that exit 99 or 100.
# It sets PATH itself, since the login shell that Grid Engine starts can reset it.
_JOB_SCRIPT = """#!/bin/bash
cd {working_directory} || exit 0
echo "{job_output}" >>{queue}/{job_file} || exit 0
export PATH={search_path}
{prologue}
[[ ! -e path.sh ]] || . ./path.sh
index=${index_variable}
case $index in
{cases}
esac
start_seconds=$SECONDS
printf '# Running on %s\\n# Started at %s\\n# %s\\n' "$HOSTNAME" "$(date)" "$command" >"$log"
bash -o pipefail -c "( $command
)" >>"$log" 2>&1
status=$?
echo "# Accounting: time=$((SECONDS - start_seconds)) threads={thread_count}" >>"$log"
echo "# Finished at $(date) with status $status" >>"$log"
echo $status >{queue}/.$index && mv {queue}/.$index {queue}/done.$index
exit 0
"""


def run_cluster_tasks(request: LaunchRequest, scheduler: Scheduler) -> dict[int, str]:
    """Run every task as one job array, and return the reason for each failure."""
    options = dict(request.options)
    config_path = Path(options.pop("config", _find_default_config(scheduler)))
    max_running_count = options.pop("max_jobs_run", None)
    submit_command = [*build_submit_command(config_path, options), *request.scheduler_flags]
    prologue = scheduler.get_job_prologue(submit_command)
    job_output = scheduler.format_job_output(submit_command)
    submit_command = scheduler.adjust_submit_command(submit_command)
    task_count = len(request.task_numbers)

    def create_submission() -> Submission:
        script_path = _write_job_script(request, scheduler, prologue, job_output)
        scheduler_log = str(script_path.with_name("scheduler.log"))
        flags = scheduler.get_array_flags(task_count, max_running_count, scheduler_log)
        return Submission([*submit_command, *flags, str(script_path)], script_path)

    signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPT_SIGNALS)  # until there is a job to cancel
    job, queue_directory = submit_array(create_submission, scheduler)
    has_succeeded = False
    try:
        _exit_on_interrupt()
        statuses = _wait_for_tasks(job, task_count, scheduler, queue_directory)
        failures = {
            request.task_numbers[index - 1]: status
            for index, status in statuses.items()
            if status != SUCCESS_STATUS
        }
        has_succeeded = not failures
    finally:
        if has_succeeded:
            shutil.rmtree(queue_directory, ignore_errors=True)
        else:
            scheduler.cancel_job(job)
    return failures


def _find_default_config(scheduler: Scheduler) -> Path:
    if Path(scheduler.config_path).exists():
        return Path(scheduler.config_path)
    return RECIPE_DIRECTORY / scheduler.config_path


def _create_queue_directory(request: LaunchRequest) -> Path:
    """Create a directory for the job script and the status files, under `q/` as in Kaldi."""
    log_directory = Path(request.get_log_path(request.task_numbers[0])).parent
    if log_directory.name == "log":
        parent_directory = log_directory.parent / "q"
    else:
        parent_directory = log_directory / "q"
    parent_directory.mkdir(parents=True, exist_ok=True)
    return parent_directory / Path(tempfile.mkdtemp(dir=parent_directory)).name


def _write_job_script(
    request: LaunchRequest, scheduler: Scheduler, prologue: str, job_output: str
) -> Path:
    """Write the script, under a unique name, in a new queue directory."""
    queue_directory = _create_queue_directory(request)
    cases = []
    for index, number in enumerate(request.task_numbers, 1):
        log_path = request.get_log_path(number)
        Path(log_path).parent.mkdir(parents=True, exist_ok=True)
        Path(log_path).unlink(missing_ok=True)  # a task that never starts must not show an old log
        command = request.get_command(number)
        cases.append(f"{index}) log={quote(log_path)} command={quote(command)} ;;")
    script = _JOB_SCRIPT.format(
        working_directory=quote(os.getcwd()),
        search_path=quote(os.environ["PATH"]),
        job_output=job_output,
        job_file=JOB_FILE,
        prologue=prologue,
        index_variable=scheduler.task_index_variable,
        cases="\n".join(cases),
        thread_count=int(request.options.get("num_threads", 1)),
        queue=quote(str(queue_directory)),
    )
    job_name = re.sub(r"\W+", "_", Path(request.log_template).stem, flags=re.ASCII)
    script_path = queue_directory / f"job_{job_name}_{queue_directory.name}.sh"
    script_path.write_text(script, "utf-8", "surrogateescape")
    return script_path


def _exit_on_interrupt() -> None:
    """Turn interrupt signals into `SystemExit`, and unblock them."""
    for signal_number in get_interrupt_signals():
        signal.signal(signal_number, lambda *_: sys.exit(INTERRUPT_STATUS))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, INTERRUPT_SIGNALS)


def _wait_for_tasks(
    job: Job, task_count: int, scheduler: Scheduler, queue_directory: Path
) -> dict[int, str]:
    """Return the status of each task, by its index from 1."""
    grace_seconds = float(os.environ.get("PYHARDMINE_GRACE_SECONDS", GRACE_SECONDS))
    statuses: dict[int, str] = {}
    dequeue_times: dict[int, float] = {}  # when the scheduler stopped listing each task
    progress = ProgressReporter(task_count)
    last_query_time = time.monotonic()
    while len(statuses) < task_count:
        time.sleep(FILE_POLL_SECONDS)
        now = time.monotonic()
        for status_path in queue_directory.glob("done.*"):
            index = int(status_path.suffix[1:])
            if index not in statuses:
                statuses[index] = f"status {status_path.read_text().strip()}"
        if now - last_query_time >= SCHEDULER_POLL_SECONDS:
            last_query_time = now
            with suppress(SchedulerUnavailableError):
                live_indices = scheduler.list_live_tasks(job)
                dequeued_indices = set(range(1, task_count + 1)) - live_indices
                dequeue_times = {index: dequeue_times.get(index, now) for index in dequeued_indices}
        for index, dequeue_time in dequeue_times.items():
            if now - dequeue_time >= grace_seconds:
                statuses.setdefault(index, f"killed or cancelled, as task {index} of job {job.id}")
        progress.report_progress(len(statuses))
    return statuses
