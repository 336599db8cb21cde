"""The launcher, threads, GPU and programs that jobs get."""

import os
import shutil
import sys
from pathlib import Path

from pyhardmine.common.paths import RECIPE_DIRECTORY
from pyhardmine.config.settings import JobSettings

LOCAL_LAUNCHER = "run.pl"


def get_launcher(job_settings: JobSettings) -> str:
    """Return the launcher with its options: `jobs.cmd`, else `$train_cmd`, else run.pl."""
    return job_settings.cmd or os.environ.get("train_cmd") or LOCAL_LAUNCHER  # noqa: SIM112


def is_local_launcher(job_settings: JobSettings) -> bool:
    """Return whether jobs run on this machine."""
    return get_launcher(job_settings).split()[0] == LOCAL_LAUNCHER


def get_gpu_request(job_settings: JobSettings) -> bool | None:
    """Return whether a neural job uses a GPU, where None means if there is one.

    On a cluster, a GPU that was not requested belongs to another job.
    """
    if is_local_launcher(job_settings):
        return job_settings.gpu
    return bool(job_settings.gpu)


def get_thread_count(job_settings: JobSettings) -> int:
    """Return the CPU thread count for one neural job.

    Args:
        job_settings: `threads` takes precedence; `nj` applies only locally.
    """
    if job_settings.threads is not None:
        return job_settings.threads
    if not is_local_launcher(job_settings):
        return 1
    return job_settings.nj or os.process_cpu_count() or 1


def get_search_path() -> str:
    """Return the `PATH` on which step scripts find Python, the launchers and Kaldi.

    It includes the recipe's own Kaldi, so that a Python program need not source path.sh.
    """
    directories = [Path(sys.executable).parent, RECIPE_DIRECTORY / "utils"]
    kaldi_directory = RECIPE_DIRECTORY / ".kaldi/bin"
    if kaldi_directory.is_dir():
        directories.append(kaldi_directory)
    return os.pathsep.join([*map(str, directories), os.environ.get("PATH", os.defpath)])


def has_program(name: str) -> bool:
    """Return whether step scripts can run this program."""
    return shutil.which(name, path=get_search_path()) is not None
