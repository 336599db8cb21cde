"""Timing whole processes. Results are stored, so that a benchmark can be resumed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json, write_json


class Timing(msgspec.Struct, frozen=True):
    """A command's wall time, its CPU time, and the peak memory of its largest process."""

    seconds: float
    cpu_seconds: float
    megabytes: float


class Timer:
    """Times shell commands into `timings.json`, with their output in `log.txt`."""

    def __init__(self, output_directory: Path) -> None:
        self._timings_path = output_directory / "timings.json"
        self._log_path = output_directory / "log.txt"
        self.timings: dict[str, Timing] = {}
        if self._timings_path.exists():
            self.timings = read_json(self._timings_path, dict[str, Timing])

    def time_command(self, name: str, command: str, directory: Path, run_count: int = 1) -> Timing:
        """Return the median of the runs, or the stored timing of this name if there is one."""
        if name not in self.timings:
            directory.mkdir(parents=True, exist_ok=True)
            runs = [self._run_once(command, directory) for _ in range(run_count)]
            median = sorted(runs, key=lambda timing: timing.seconds)[run_count // 2]
            self.timings[name] = median
            write_json(self._timings_path, self.timings)
            print(f"{name}: {median.seconds:.2f} s, {median.megabytes:.0f} MB", file=sys.stderr)
        return self.timings[name]

    def _run_once(self, command: str, directory: Path) -> Timing:
        with self._log_path.open("a") as log:
            print(f"$ {command}", file=log, flush=True)
            start_time = time.perf_counter()
            process = subprocess.Popen(
                ["bash", "-c", command], cwd=directory, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise UserError(f"{command} failed in {directory}. See {self._log_path}.")
        seconds = time.perf_counter() - start_time
        return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
