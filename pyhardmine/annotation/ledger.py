"""The append-only record of the batches sent to annotators and the answers that they returned."""

import logging
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, override

from msgspec import Struct
from msgspec.structs import replace

from pyhardmine.annotation import ledger_files
from pyhardmine.annotation.answer_files import read_answer_files
from pyhardmine.annotation.batch_directory import SHEET_FILE, write_batch_directory
from pyhardmine.annotation.clips import ClipRequest, add_signatures, make_clips, make_requests
from pyhardmine.annotation.controls import ControlSource, mix_in_controls
from pyhardmine.annotation.duplicates import remove_bought_audio
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger_files import CHECK_PREFIX, SIGNATURE_PREFIX, SUBMISSION_PREFIX
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.legacy_signatures import recover_signatures
from pyhardmine.annotation.plans import BatchPlan
from pyhardmine.annotation.pool_matching import locate_clips, move_clips, validate_matches
from pyhardmine.annotation.records import (
    AnnotationBatch,
    AnnotationSubmission,
    AnnotationTask,
    Answer,
    AnswerKey,
    CheckRecord,
    Label,
    SignatureRecord,
)
from pyhardmine.annotation.submissions import SubmissionFilter
from pyhardmine.common.errors import UserError
from pyhardmine.common.files import acquire_lock
from pyhardmine.common.messages import format_count
from pyhardmine.config.loading import load_settings
from pyhardmine.config.settings import MiningSettings, Settings
from pyhardmine.data.hypotheses import Hypotheses
from pyhardmine.data.tables import Seconds
from pyhardmine.data.text import Normalizer
from pyhardmine.data.utterances import Utterances

logger = logging.getLogger(__name__)


class AnswerImportResult(NamedTuple):
    """The outcome of `Ledger.import_answers`."""

    answer_count: int
    """The number of clips that the imported files answer."""
    new_count: int
    """The number of answers that the ledger did not have."""
    replaced_count: int
    """The number of new answers that contradict an earlier one."""


class Ledger:
    """The batches sent to annotators, and their answers.

    Each batch and each submission is one JSON file, written atomically and never modified, so a
    crash or a concurrent import loses nothing. Every method reads the current files.

    Example:
        ledger = Ledger("labels")
        plan = plan_annotation(pool, hypotheses, ledger, budget_hours=1)
        batch = ledger.export_batch(plan, hypotheses)
        # Send labels/transcribe-1 to an annotator, who returns answers.csv.
        ledger.import_answers("answers.csv")
        transcripts = {label.clip.id: label.text for label in ledger.read_labels()}

    Attributes:
        root: Holds `directory`, and one directory for each batch.
        directory: Holds the records. It is the only directory that needs a backup.
    """

    def __init__(self, root: str | Path) -> None:
        """Open the ledger under `root`. Nothing is created until a batch is exported."""
        self.root = Path(root)
        self.directory = self.root / "ledger"

    @override
    def __repr__(self) -> str:
        return f"Ledger({str(self.root)!r})"

    def get_cache_key(self) -> Path:
        """Return the directory whose content represents the ledger in a step's cache key."""
        return self.directory

    def get_sheet_path(self, batch: AnnotationBatch) -> Path:
        """Return the path of the batch's sheet. Its parent is the directory to send."""
        return self.root / batch.name / SHEET_FILE

    def read_state(self) -> LedgerState:
        """Read all records. Clips have the names and times that they had when they were sent."""
        return ledger_files.read_state(self.directory)

    def read_batches(self, task: AnnotationTask | None = None) -> list[AnnotationBatch]:
        """Return the batches of `task`, or of both tasks: judging first, then by number."""
        batches = ledger_files.read_batches(self.directory)
        return [batch for batch in batches if task in (None, batch.task)]

    def read_answers(self) -> dict[str, Answer]:
        """Return the latest answer by clip id, among those that are neither held nor retracted."""
        return self.read_state().answers

    def read_labels(self, task: AnnotationTask | None = None) -> list[Label]:
        """Return the clips of `task`, or of both tasks, with the answers that training uses."""
        return self.read_state().list_labels(task)

    def get_committed_seconds(self) -> Seconds:
        """Return the paid seconds of all clips that were sent, and not cancelled."""
        return self.read_state().committed_seconds

    def match_pool(self, pool: Utterances, *, allow_unmatched: bool = False) -> LedgerState:
        """Read all records, and give each clip the recording and times of its audio in `pool`.

        Raises:
            UserError: The pool lacks the audio of a transcript, and `allow_unmatched` is false.
        """
        if signatures := recover_signatures(self.read_batches(), self.root, pool):
            with self._acquire_lock():
                self._append_records(SIGNATURE_PREFIX, [SignatureRecord(signatures=signatures)])
        state = self.read_state()
        clips = [clip for clip in state.list_clips() if not clip.is_control]
        matched = move_clips(state, locate_clips(clips, pool, self.root / ".locations.json"), pool)
        validate_matches(state, matched, self.directory, allow_unmatched=allow_unmatched)
        return matched

    def export_batch(
        self, plan: BatchPlan, hypotheses: Hypotheses, *, settings: Settings | None = None
    ) -> AnnotationBatch:
        """Write a plan's clips to `root / batch.name` for an annotator, and record the batch.

        Audio that was already sent or answered is omitted, so nothing is paid for twice.

        Args:
            plan: The result of `plan_annotation`.
            hypotheses: The words to show with each clip, by utterance id.
            settings: Its `mining` section prices the clips, so pass the settings that made the
                plan. By default, those of the default preset.

        Raises:
            UserError: The plan is empty, or the ledger already has all of its clips.
        """
        if settings is None:
            settings = load_settings()
        return self.create_batch(plan.task, plan.excerpts, hypotheses, settings.mining)

    def create_batch(
        self,
        task: AnnotationTask,
        excerpts: Sequence[Excerpt],
        hypotheses: Hypotheses,
        mining_settings: MiningSettings,
        *,
        budget_seconds: Seconds | None = None,
        control_source: ControlSource | None = None,
        write_files: bool = True,
    ) -> AnnotationBatch:
        """Record a batch of arbitrary excerpts. This is the general form of `export_batch`.

        Args:
            task: What the annotator is asked to do.
            excerpts: The audio to send, most valuable first.
            hypotheses: The words to show with each clip, by utterance id.
            mining_settings: Prices the clips.
            budget_seconds: The total budget, stored so that the recipe can detect an increase.
            control_source: Supplies control clips, which replace excerpts of the same cost.
            write_files: Whether to read any audio. A simulated annotator needs none.
        """
        task = AnnotationTask(task)
        if not excerpts:
            raise UserError("There are no excerpts to send. Raise the budget, and plan again.")
        with self._acquire_lock():
            state = self.read_state()
            requests = remove_bought_audio(
                make_requests(excerpts, hypotheses), state, task, by_content=write_files
            )
            if not requests:
                raise UserError(f"{self.directory} has all of these clips already.")
            if len(requests) < len(excerpts):
                omitted = format_count(len(excerpts) - len(requests), "clip")
                logger.info("Omitted %s of audio that is sent already.", omitted)
            if control_source is not None:
                requests = mix_in_controls(task, requests, control_source, state, mining_settings)
            return self._write_batch(
                task,
                requests,
                mining_settings,
                budget_seconds=budget_seconds,
                normalizer=control_source.normalizer if control_source else None,
                write_files=write_files,
            )

    def create_review_batch(
        self, requests: Sequence[ClipRequest], mining_settings: MiningSettings
    ) -> AnnotationBatch:
        """Record a transcription batch of audio that was bought before, for a second opinion."""
        with self._acquire_lock():
            return self._write_batch(AnnotationTask.TRANSCRIBE, requests, mining_settings)

    def _write_batch(
        self,
        task: AnnotationTask,
        requests: Sequence[ClipRequest],
        mining_settings: MiningSettings,
        *,
        budget_seconds: Seconds | None = None,
        normalizer: Normalizer | None = None,
        write_files: bool = True,
    ) -> AnnotationBatch:
        name = self._get_next_batch_name(task)
        if write_files:
            requests = add_signatures(requests)
        batch = AnnotationBatch(
            name=name,
            task=task,
            budget_seconds=budget_seconds,
            clips=make_clips(name, task, requests, mining_settings),
            conventions=mining_settings.conventions,
            normalizer=normalizer,
        )
        if write_files:
            clip_audio = [
                replace(request.audio, id=clip.id)
                for request, clip in zip(requests, batch.clips, strict=True)
            ]
            write_batch_directory(
                self.root / name, batch, clip_audio, conventions=batch.conventions
            )
        ledger_files.write_batch(self.directory, batch)
        return batch

    def import_answers(self, path: str | Path, *, transcriber: str = "") -> AnswerImportResult:
        """Record the answers in a file that an annotator returned, or in a directory of them.

        A later answer replaces an earlier one, unless a quality check holds it. Importing an old
        file again reverts no correction.

        Args:
            path: A sheet, a TextGrid, an ELAN file or a Label Studio export, or a directory.
            transcriber: Who gave the answers, where the files do not say.

        Raises:
            UserError: `path` does not exist, or any row is invalid. Nothing is recorded.
        """
        path = Path(path)
        if not path.exists():
            raise UserError(f"{path} does not exist. Give a file or a directory of answers.")
        files = read_answer_files(path, self.read_batches(), self.directory, transcriber)
        with self._acquire_lock():
            recorded = ledger_files.read_submissions(self.directory)
            submission_filter = SubmissionFilter(recorded, path.name)
            submissions = [submission_filter.filter_answers(file) for file in files]
            self._append_records(SUBMISSION_PREFIX, [item for item in submissions if item.answers])
        return AnswerImportResult(
            answer_count=len({clip_id for file in files for clip_id in file.answers}),
            new_count=submission_filter.new_count,
            replaced_count=submission_filter.replaced_count,
        )

    def record_decision(self, decision: AnnotationSubmission) -> None:
        """Record a retraction, an approval or a cancellation."""
        with self._acquire_lock():
            self._append_records(SUBMISSION_PREFIX, [replace(decision, modified_ns=time.time_ns())])

    def record_failed_checks(self, failed: Collection[AnswerKey]) -> None:
        """Record which transcripts do not fit their audio, in place of any earlier such list."""
        with self._acquire_lock():
            if self.read_state().failed_checks != set(failed):
                self._append_records(CHECK_PREFIX, [CheckRecord(failed=sorted(failed))])

    def _append_records(self, prefix: str, records: Sequence[Struct]) -> None:
        ledger_files.append_records(self.directory, prefix, records)

    def _acquire_lock(self) -> AbstractContextManager[int]:
        """Return the lock to hold between reading the ledger and appending to it."""
        return acquire_lock(self.root / ".lock")

    def _get_next_batch_name(self, task: AnnotationTask) -> str:
        number = 1 + max((batch.number for batch in self.read_batches(task)), default=0)
        # A sheet that the ledger has no record of may still hold an annotator's work.
        while (self.root / f"{task}-{number}" / SHEET_FILE).exists():
            number += 1
        return f"{task}-{number}"
