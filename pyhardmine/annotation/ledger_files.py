"""The files of a ledger. Each is written atomically, and never modified."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.records import (
    AnnotationBatch,
    AnnotationSubmission,
    AudioSignature,
    CheckRecord,
    SignatureRecord,
)
from pyhardmine.common.json_files import read_json, write_json

# The records of each kind are named PREFIX-NANOSECONDS-PID.json, so that they sort by age. Those
# that can be derived again are in subdirectories, which are not part of a step's cache key.
SUBMISSION_PREFIX = "returned"
SIGNATURE_PREFIX = "signatures/recovered"
CHECK_PREFIX = "checks/checked"


def list_records(directory: Path, prefix: str) -> list[Path]:
    """List the records of one kind, oldest first."""
    return sorted(directory.glob(f"{prefix}-*.json"))


def _get_timestamp(path: Path) -> int:
    return int(path.name.split("-")[1])


def append_records(directory: Path, prefix: str, records: Iterable[msgspec.Struct]) -> None:
    """Add records after those of their kind. The caller holds the ledger's lock."""
    timestamp = max(map(_get_timestamp, list_records(directory, prefix)), default=0)
    for record in records:
        # This machine's clock may be behind that of the one which wrote the latest record.
        timestamp = max(time.time_ns(), timestamp + 1)
        write_json(directory / f"{prefix}-{timestamp}-{os.getpid()}.json", record)


def write_batch(directory: Path, batch: AnnotationBatch) -> None:
    """Record that a batch was sent."""
    write_json(directory / f"{batch.name}.sent.json", batch)


def read_batches(directory: Path) -> list[AnnotationBatch]:
    """Return all batches, judging first, with the signatures that were recovered for format 1."""
    signatures: dict[str, AudioSignature] = {}
    for path in list_records(directory, SIGNATURE_PREFIX):
        signatures |= read_json(path, SignatureRecord).signatures
    batches = []
    for path in directory.glob("[a-z]*-*.sent.json"):
        batch = read_json(path, AnnotationBatch)
        clips = [
            replace(clip, signature=signatures.get(clip.id, clip.signature)) for clip in batch.clips
        ]
        batches.append(replace(batch, clips=clips))
    return sorted(batches, key=lambda batch: (batch.task, batch.number))


def read_submissions(directory: Path) -> list[AnnotationSubmission]:
    """Return all submissions, oldest first. One of format 1 has the time of its import."""
    submissions = []
    for path in list_records(directory, SUBMISSION_PREFIX):
        submission = read_json(path, AnnotationSubmission)
        if submission.format == 1:
            submission = replace(submission, modified_ns=_get_timestamp(path))
        submissions.append(submission)
    return submissions


def read_state(directory: Path) -> LedgerState:
    """Read every record."""
    # Submissions come first, so that each one's batch is among those that are read.
    submissions = read_submissions(directory)
    failed_checks = frozenset(
        key
        for path in list_records(directory, CHECK_PREFIX)[-1:]
        for key in read_json(path, CheckRecord).failed
    )
    return LedgerState(
        batches=read_batches(directory), submissions=submissions, failed_checks=failed_checks
    )
