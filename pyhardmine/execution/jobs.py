"""The messages that the executor and its worker processes exchange, as pickle files."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pyhardmine.common.errors import UserError


@dataclass(frozen=True)
class JobRequest[Result]:
    """A call, and the directory against which its relative paths resolve."""

    working_directory: Path
    call: Callable[[], Result]


@dataclass(frozen=True)
class JobResponse[Result]:
    """A call's result or the `UserError` that it raised, and what it logged."""

    outcome: Result | UserError
    log_records: list[logging.LogRecord]


def get_request_path(job_directory: Path, shard_number: int) -> Path:
    """Return the file of a shard's `JobRequest`. Shards are numbered from 1."""
    return job_directory / f"request.{shard_number}"


def get_response_path(job_directory: Path, shard_number: int) -> Path:
    """Return the file of a shard's `JobResponse`."""
    return job_directory / f"response.{shard_number}"
