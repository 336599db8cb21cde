"""Running a launch request's tasks on this machine, for run.pl."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which is slow
import os
import time

from pyhardmine.execution.launch_request import LaunchRequest
from pyhardmine.execution.progress import ProgressReporter


def _start_task(log_path: str, command: str) -> int:
    """Start a command with its output in the log, and return its process id."""
    os.makedirs(os.path.dirname(log_path) or ".", exist_ok=True)
    with open(log_path, "w", encoding="utf-8", errors="surrogateescape") as stream:
        stream.write(f"# {command} \n# Started at {time.ctime()}\n#\n")
    return os.posix_spawnp(
        "bash",
        ["bash", "-o", "pipefail", "-c", f"( {command}\n)"],
        os.environ,
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 1, log_path, os.O_WRONLY | os.O_APPEND, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ],
        setsigdef=[signal.SIGPIPE],
    )


def _write_log_footer(log_path: str, exit_code: int, elapsed_seconds: int) -> None:
    """Append Kaldi's accounting lines. A negative `exit_code` is the signal that killed it."""
    if exit_code >= 0:
        status = f"code {exit_code}"
    else:
        status = f"code {128 - exit_code}; signal {-exit_code}"
    with open(log_path, "a", encoding="utf-8") as stream:
        stream.write(f"# Accounting: time={elapsed_seconds} threads=1\n")
        stream.write(
            f"# Ended ({status}) at {time.ctime()}, elapsed time {elapsed_seconds} seconds\n"
        )


def run_local_tasks(request: LaunchRequest) -> dict[int, str]:
    """Run every task, and return the reason for each failure. Scheduler options are ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the terminal interrupts the tasks too
    max_running_count = int(request.options.get("max_jobs_run", len(os.sched_getaffinity(0))))
    task_count = len(request.task_numbers)
    progress = ProgressReporter(task_count)
    pending_numbers = list(reversed(request.task_numbers))
    running_tasks: dict[int, tuple[int, float]] = {}  # number and start time, by process id
    failures = {}
    while pending_numbers or running_tasks:
        while pending_numbers and len(running_tasks) < max_running_count:
            number = pending_numbers.pop()
            process_id = _start_task(request.get_log_path(number), request.get_command(number))
            running_tasks[process_id] = (number, time.monotonic())

        process_id, wait_status = os.wait()
        if process_id not in running_tasks:  # a child inherited through exec
            continue
        number, start_time = running_tasks.pop(process_id)
        exit_code = os.waitstatus_to_exitcode(wait_status)
        elapsed_seconds = round(time.monotonic() - start_time)
        _write_log_footer(request.get_log_path(number), exit_code, elapsed_seconds)
        if exit_code > 0:
            failures[number] = f"status {exit_code}"
        elif exit_code < 0:
            failures[number] = f"signal {-exit_code}"
        progress.report_progress(task_count - len(pending_numbers) - len(running_tasks))
    return failures
