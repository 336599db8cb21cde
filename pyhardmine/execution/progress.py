"""A launcher's progress messages."""

import sys
import time

REPORT_INTERVAL_SECONDS = 10


class ProgressReporter:
    """Prints how many tasks of an array have finished, and the time left, once per interval."""

    def __init__(self, task_count: int) -> None:
        self._task_count = task_count
        self._reported_count = 0
        self._start_time = time.monotonic()
        self._report_time = self._start_time

    def report_progress(self, finished_count: int) -> None:
        """Print the count, if it has grown and some tasks are still unfinished."""
        is_due = time.monotonic() - self._report_time > REPORT_INTERVAL_SECONDS
        if is_due and self._reported_count < finished_count < self._task_count:
            self._reported_count = finished_count
            self._report_time = time.monotonic()
            seconds_per_task = (self._report_time - self._start_time) / finished_count
            minutes_left = seconds_per_task * (self._task_count - finished_count) / 60
            sys.stderr.write(
                f"    {finished_count} of {self._task_count} jobs done, "
                f"about {minutes_left:.1f} min left\n"
            )
