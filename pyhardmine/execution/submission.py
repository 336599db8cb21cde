"""Submitting a job array once, despite a scheduler's transient errors.

A submit command that times out may still have queued its job. So before another attempt, the
scheduler must answer that it has no such job, and no task of it may have started.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pyhardmine.execution.schedulers import Job, Scheduler, SchedulerUnavailableError

INITIAL_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0
SUBMIT_TIMEOUT_SECONDS = 600.0
INTERRUPT_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
INTERRUPT_STATUS = 2
JOB_FILE = "job"
"""Each task writes its job's id to this file beside the job script, or exits if it cannot."""


class Submission(NamedTuple):
    """A submit command, and its job script, which has a unique name and its own directory."""

    command: list[str]
    script_path: Path


def get_interrupt_signals() -> set[signal.Signals]:
    """Return those of `INTERRUPT_SIGNALS` that are not ignored, as SIGHUP is under nohup."""
    return {number for number in INTERRUPT_SIGNALS if signal.getsignal(number) != signal.SIG_IGN}


def submit_array(
    create_submission: Callable[[], Submission], scheduler: Scheduler
) -> tuple[Job, Path]:
    """Submit with exponential backoff, and return the job and its script's directory.

    The caller blocks `INTERRUPT_SIGNALS`. One that arrives ends the retries, and stays pending.

    Raises:
        OSError: The scheduler rejected the job, or its transient errors outlasted the timeout.
    """
    timeout_seconds = float(
        os.environ.get("PYHARDMINE_SUBMIT_TIMEOUT_SECONDS", SUBMIT_TIMEOUT_SECONDS)
    )
    deadline = time.monotonic() + timeout_seconds
    backoff_seconds = INITIAL_BACKOFF_SECONDS
    submission = None
    while True:
        if submission is None:
            submission = create_submission()
            result = subprocess.run(
                submission.command, capture_output=True, text=True, errors="replace", check=False
            )
            if job := scheduler.parse_job(result.stdout):
                return job, submission.script_path.parent
            output = (result.stderr + result.stdout).strip()
            message = f"{submission.command[0]} did not accept the job: {output}"
            if not scheduler.transient_error_pattern.search(output):
                raise OSError(message)

        wait_seconds = max(0, min(backoff_seconds, deadline - time.monotonic()))
        backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)
        sys.stderr.write(f"{message}\nWaiting {wait_seconds:.0f} s.\n")
        interrupt = signal.sigtimedwait(get_interrupt_signals(), wait_seconds)
        if interrupt is not None:
            signal.raise_signal(interrupt.si_signo)
        is_last_attempt = interrupt is not None or time.monotonic() >= deadline

        queue_directory = submission.script_path.parent
        try:
            if job := _find_accepted_job(submission, scheduler):
                return job, queue_directory
        except SchedulerUnavailableError:
            if not is_last_attempt:
                continue
        # If the job reaches the scheduler after all, its tasks find no directory and exit.
        shutil.rmtree(queue_directory, ignore_errors=True)
        submission = None
        if interrupt is not None:
            sys.exit(INTERRUPT_STATUS)
        if is_last_attempt:
            raise OSError(
                f"{message}\nGave up after {timeout_seconds:g} s. To wait longer, raise "
                "PYHARDMINE_SUBMIT_TIMEOUT_SECONDS."
            )


def _find_accepted_job(submission: Submission, scheduler: Scheduler) -> Job | None:
    """Look in the queue, and then for a job that has already left it."""
    if job := scheduler.find_job(submission.command, submission.script_path):
        return job
    job_path = submission.script_path.with_name(JOB_FILE)
    return scheduler.parse_job(job_path.read_text()) if job_path.exists() else None
