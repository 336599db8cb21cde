"""The entry point of run.pl, queue.pl and slurm.pl.

Training starts a launcher hundreds of times, so each script imports only its own way of running
tasks, and passes it in.
"""

import os
import sys

from pyhardmine.execution.launch_request import LaunchRequest

TYPE_CHECKING = False  # without the cost of importing `typing`
if TYPE_CHECKING:
    from collections.abc import Callable

USAGE = "[--max-jobs-run N] [--OPTION VALUE...] [NAME=FIRST:LAST] LOG COMMAND..."
LOG_TAIL_LINES = 10


def run_launcher(launcher_name: str, run_tasks: Callable[[LaunchRequest], dict[int, str]]) -> int:
    """Run the request in `sys.argv`, and report the first failure.

    Args:
        launcher_name: The prefix of error messages.
        run_tasks: Runs every task, and returns the reason for each failure by task number.

    Returns:
        The exit status: 0 for success, 1 for a failure and 2 for misuse.
    """
    try:
        request = LaunchRequest(sys.argv[1:])
        failures = run_tasks(request)
    except ValueError as error:
        sys.stderr.write(f"{launcher_name}: {error}\nusage: {launcher_name} {USAGE}\n")
        return 2
    except OSError as error:
        sys.stderr.write(f"{launcher_name}: {error}\n")
        return 1
    if not failures:
        return 0
    _report_failures(launcher_name, request, failures)
    return 1


def _report_failures(launcher_name: str, request: LaunchRequest, failures: dict[int, str]) -> None:
    task_number = min(failures)
    task_count = len(request.task_numbers)
    log_path = os.path.abspath(request.get_log_path(task_number))
    subject = "job" if task_count == 1 else f"{len(failures)} / {task_count}"
    sys.stderr.write(
        f"{launcher_name}: {subject} failed, log is in {log_path} ({failures[task_number]})\n"
    )
    if os.path.exists(log_path):
        with open(log_path, encoding="utf-8", errors="replace") as stream:
            sys.stderr.writelines(f"  {line}" for line in stream.readlines()[-LOG_TAIL_LINES:])
