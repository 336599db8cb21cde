"""The process that runs one job of the executor.

usage: python3 -m pyhardmine.execution.worker JOB_DIRECTORY SHARD_NUMBER
"""

import logging
import os
import pickle
import sys
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue

from pyhardmine.common.errors import UserError
from pyhardmine.execution.jobs import JobRequest, JobResponse, get_request_path, get_response_path
from pyhardmine.execution.process import tune_process


def run_job(job_directory: Path, shard_number: int) -> None:
    """Run a shard's request and write its response. Any error but a `UserError` fails the job."""
    log_queue: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logger = logging.getLogger("pyhardmine")
    logger.setLevel(logging.INFO)
    logger.addHandler(QueueHandler(log_queue))  # which makes each record picklable
    logger.addHandler(logging.StreamHandler())  # to the job's log, while it runs

    request: JobRequest[object] = pickle.loads(
        get_request_path(job_directory, shard_number).read_bytes()
    )
    os.chdir(request.working_directory)
    try:
        outcome = request.call()
    except UserError as error:
        outcome = error

    log_records = [log_queue.get() for _ in range(log_queue.qsize())]
    response = JobResponse(outcome, log_records)
    get_response_path(job_directory, shard_number).write_bytes(pickle.dumps(response))


if __name__ == "__main__":
    tune_process()
    run_job(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
