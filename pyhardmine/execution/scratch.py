"""Scratch directories, in which the scripts of steps/ run."""

import logging
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import acquire_lock, write_atomically
from pyhardmine.common.paths import RECIPE_DIRECTORY
from pyhardmine.config.settings import JobSettings
from pyhardmine.execution.resources import get_launcher, get_search_path, has_program
from pyhardmine.execution.step import get_running_key

logger = logging.getLogger(__name__)

RESUME_KEY_FILE = "resumable"
RECIPE_ENTRIES = ("steps", "utils", "conf", "path.sh")
KALDI_PROGRAMS = ("gmm-info", "ngrammake", "baumwelchtrain")  # one from each package


@dataclass(frozen=True)
class ScratchDirectory:
    """A directory that looks like a recipe root, with a step's inputs linked under fixed names.

    Kaldi and its launchers pass paths through a shell. Scripts see only the fixed names, so a
    user's path may contain spaces, quotes or the letters JOB.

    Attributes:
        path: The directory.
        job_settings: The launcher, and its limits.
        lock_descriptor: Scripts inherit this lock, so that one which outlives a killed run
            blocks the next run.
        is_resumed: Whether it holds the finished jobs of an interrupted run of the same step.
    """

    path: Path
    job_settings: JobSettings
    lock_descriptor: int
    is_resumed: bool

    def run_script(self, script: str, *arguments: object, **options: object) -> None:
        """Run a script of steps/ here, and log its output.

        Args:
            script: Its path, from the recipe root.
            *arguments: Its positional arguments.
            **options: Its options; `max_active=7` becomes `--max-active 7`.

        Raises:
            UserError: The script failed.
        """
        launcher = get_launcher(self.job_settings)
        if self.job_settings.nj is not None:
            launcher += f" --max-jobs-run {self.job_settings.nj}"
        options["retries"] = self.job_settings.retries
        options["resume"] = "true" if self.is_resumed else "false"
        command = ["bash", script, "--cmd", launcher]
        for name, value in options.items():
            command += [f"--{name.replace('_', '-')}", str(value)]
        command += map(str, arguments)
        if self._run_command(command) != 0:
            raise UserError(f"{script} failed. Its files and logs are in {self.path}.")

    def _run_command(self, command: list[str]) -> int:
        """Run a command, log each line of its output, and return its exit status."""
        with subprocess.Popen(
            command,
            cwd=self.path,
            env=os.environ | {"PATH": get_search_path()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[self.lock_descriptor],
            encoding="utf-8",
            errors="replace",
        ) as process:
            assert process.stdout is not None
            for line in process.stdout:
                logger.info("%s", line.removesuffix("\n"))
        return process.returncode

    def move_output(self, name: str, target: Path) -> None:
        """Move a finished file out. From then on, an interrupted step cannot resume."""
        (self.path / RESUME_KEY_FILE).unlink(missing_ok=True)
        with write_atomically(target) as temporary_path:
            shutil.move(self.path / name, temporary_path)


@contextmanager
def open_scratch_directory(
    output_directory: Path,
    job_settings: JobSettings,
    *,
    inputs: Mapping[str, Path | None] | None = None,
    resumable: bool = False,
    requires_kaldi: bool = True,
) -> Iterator[ScratchDirectory]:
    """Open `output_directory/.scratch`. Success keeps only its logs; failure keeps all of it.

    Args:
        output_directory: Receives the logs, in `log/`.
        job_settings: The launcher, and its limits.
        inputs: Paths to link into the scratch directory, by link name.
        resumable: Keep the finished jobs of an interrupted run of the running step. Each script
            must then write to a subdirectory of its own.
        requires_kaldi: Check first that Kaldi and OpenGrm are installed.
    """
    if requires_kaldi and not all(map(has_program, KALDI_PROGRAMS)):
        raise UserError(
            "Kaldi and OpenGrm are not on PATH. In the recipe's directory, "
            "run utils/setup.sh once and then '. ./path.sh'."
        )
    path = output_directory / ".scratch"
    key_path = path / RESUME_KEY_FILE
    key = get_running_key() if resumable else ""
    with acquire_lock(output_directory / ".lock") as lock_descriptor:
        is_resumed = key != "" and key_path.exists() and key_path.read_text() == key
        if not is_resumed:
            key_path.unlink(missing_ok=True)  # first, in case the removal is interrupted
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(exist_ok=True)
        _link_inputs(path, {name: RECIPE_DIRECTORY / name for name in RECIPE_ENTRIES})
        _link_inputs(path, inputs or {})
        key_path.write_text(key)

        yield ScratchDirectory(path, job_settings, lock_descriptor, is_resumed)

        key_path.unlink(missing_ok=True)
        _move_logs(path, output_directory / "log")
        shutil.rmtree(path, ignore_errors=True)  # a scheduler may still have a file open


def _link_inputs(directory: Path, targets: Mapping[str, Path | None]) -> None:
    for name, target in targets.items():
        (directory / name).unlink(missing_ok=True)
        if target is not None:
            (directory / name).symlink_to(target.resolve())


def _move_logs(scratch_path: Path, log_directory: Path) -> None:
    log_directory.mkdir(exist_ok=True)
    for source_directory in scratch_path.glob("*/log"):
        script_directory = source_directory.parent
        if script_directory.is_symlink():  # an input, with logs of its own
            continue
        for log_path in source_directory.iterdir():
            log_path.replace(log_directory / f"{script_directory.name}.{log_path.name}")
