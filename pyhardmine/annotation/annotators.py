"""Annotators, human or simulated: sending them batches and collecting their answers."""

import logging
import shlex
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import override

from pyhardmine.annotation.batch_directory import INSTRUCTIONS, SHEET_COLUMNS, make_sheet_row
from pyhardmine.annotation.controls import ControlSource
from pyhardmine.annotation.coverage import get_interval_key
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.ledger_files import CHECK_PREFIX, SUBMISSION_PREFIX, list_records
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.mistakes import add_mistakes
from pyhardmine.annotation.records import AnnotationBatch, AnnotationTask, Answer, Clip, Verdict
from pyhardmine.common.errors import AnnotationPending
from pyhardmine.common.messages import format_count, format_duration
from pyhardmine.config.settings import NO_MISTAKES, MiningSettings, SimulationSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import Hypotheses, get_word_texts, read_ctm, read_hypotheses
from pyhardmine.data.tables import Seconds, Transcripts, read_transcripts
from pyhardmine.data.tags import remove_tags
from pyhardmine.formats.spreadsheets import write_sheet

logger = logging.getLogger(__name__)

SIMULATED_TRANSCRIBER = "simulated"


class Annotator:
    """Human annotators, who receive each batch's directory and put their answer files in it.

    Attributes:
        ledger: Records the batches and the answers.
        earlier_batches: The names of those of its batches that belong to earlier cycles.
    """

    _description = "annotators"

    def __init__(self, ledger: Ledger, earlier_batches: Collection[str] = ()) -> None:
        """Use `ledger` for all batches and answers."""
        self.ledger = ledger
        self.earlier_batches = earlier_batches

    @property
    def is_simulated(self) -> bool:
        """Whether the answers come from reference transcripts."""
        return self.references_path is not None

    @property
    def references_path(self) -> Path | None:
        """The transcripts that a simulated annotator answers from. None for humans."""
        return None

    def exclude_earlier_batches(self, batches: Sequence[AnnotationBatch]) -> list[AnnotationBatch]:
        """Return those of the ledger's batches that belong to this cycle."""
        return [batch for batch in batches if batch.name not in self.earlier_batches]

    def get_earlier_seconds(self, state: LedgerState) -> Seconds:
        """Return the paid seconds that the batches of earlier cycles have committed."""
        return sum(
            clip.cost
            for batch in state.batches
            if batch.name in self.earlier_batches
            for clip in batch.clips
            if clip.id not in state.cancelled_ids
        )

    def discard_simulated_batches(self, *tasks: AnnotationTask) -> None:
        """Delete this cycle's simulated batches of `tasks`. A human's are never deleted."""

    def send_batch(
        self,
        task: AnnotationTask,
        excerpts: Sequence[Excerpt],
        hypotheses_directory: Path,
        mining_settings: MiningSettings,
        budget_seconds: Seconds,
        control_source: ControlSource | None = None,
    ) -> AnnotationBatch:
        """Create a batch that shows the hypotheses of a decode directory.

        See `Ledger.create_batch` for the other arguments.
        """
        utterance_ids = {excerpt.utterance.id for excerpt in excerpts}
        return self.ledger.create_batch(
            task,
            excerpts,
            read_hypotheses(hypotheses_directory, utterance_ids),
            mining_settings,
            budget_seconds=budget_seconds,
            control_source=control_source,
            write_files=not self.is_simulated,
        )

    def import_answers(self, task: AnnotationTask | None = None) -> None:
        """Import the answer files in the directory of each batch of `task`, or of both tasks."""
        for batch in self.ledger.read_batches(task):
            self._import_batch_answers(batch)

    def collect_answers(self, task: AnnotationTask, *, require_answers: bool = False) -> None:
        """Do as `import_answers`, and log how many clips of each batch are answered.

        Raises:
            AnnotationPending: `require_answers` is set, and the latest batch has no answers.
        """
        self.import_answers(task)
        state = self.ledger.read_state()
        batches = state.list_open_batches(task)
        for batch in batches:
            answered_count = sum(clip.id in state.histories for clip in batch.clips)
            if require_answers and batch is batches[-1] and not answered_count:
                raise AnnotationPending(self._format_request(batch))
            logger.info(
                "%s: %d of %d clips answered by %s.",
                batch.name,
                answered_count,
                len(batch.clips),
                self._description,
            )

    def _import_batch_answers(self, batch: AnnotationBatch) -> None:
        batch_directory = self.ledger.get_sheet_path(batch).parent
        if not batch_directory.exists():
            return
        result = self.ledger.import_answers(batch_directory)
        if result.replaced_count:
            logger.info(
                "%s: %d answers differ from earlier ones.", batch.name, result.replaced_count
            )

    def _format_request(self, batch: AnnotationBatch) -> str:
        batch_directory = self.ledger.get_sheet_path(batch).absolute().parent
        lines = [
            f"\nAnnotators are needed: {len(batch.clips)} clips to {batch.task}, "
            f"{format_duration(batch.cost)} of paid time."
        ]
        if control_count := sum(clip.is_control for clip in batch.clips):
            lines.append(
                f"That includes {format_count(control_count, 'unmarked control clip')} from dev."
            )
        lines += [
            f"\nSend them the directory {batch_directory}.",
            INSTRUCTIONS[batch.task],
            "Its README.txt explains the page, the sheet and the other ways to answer.",
            "Put the files that they return in that directory.",
            "If no answers will come, this releases its budget: local/cancel_batch.py "
            + shlex.join([batch.name, "--labels", str(batch_directory.parent)]),
        ]
        return "\n".join(lines)


class SimulatedAnnotator(Annotator):
    """An annotator who is simulated from the pool's reference transcripts.

    It fills in the same sheets as a human, so its answers pass through the same import.
    """

    _description = "the simulated transcriber"

    def __init__(
        self,
        ledger: Ledger,
        earlier_batches: Collection[str] = (),
        *,
        pool: DataDirectory,
        references_path: Path,
        alignment_directory: Path,
        simulation_settings: SimulationSettings = NO_MISTAKES,
    ) -> None:
        """Set up the simulation. Nothing is read until a batch is answered.

        Args:
            ledger: A ledger for simulated answers only, since batches are deleted from it.
            earlier_batches: The names of the batches of earlier cycles, which are kept.
            pool: The utterances that clips are cut from.
            references_path: A Kaldi `text` file for the pool.
            alignment_directory: Its `ctm` times the references' words. It is read only for clips
                that are part of an utterance.
            simulation_settings: The mistakes to make. By default, none.
        """
        super().__init__(ledger, earlier_batches)
        self._pool = pool
        self._references_path = references_path
        self._alignment_directory = alignment_directory
        self._simulation_settings = simulation_settings

    @property
    @override
    def references_path(self) -> Path:
        return self._references_path

    @override
    def discard_simulated_batches(self, *tasks: AnnotationTask) -> None:
        for task in tasks:
            for record_path in self.ledger.directory.glob(f"{task}-*"):
                if record_path.name.partition(".")[0] not in self.earlier_batches:
                    record_path.unlink()
            for batch_directory in self.ledger.root.glob(f"{task}-*"):
                if batch_directory.name not in self.earlier_batches:
                    shutil.rmtree(batch_directory)
        # `collect_answers` restores the answers of the remaining batches from their sheets.
        for prefix in (SUBMISSION_PREFIX, CHECK_PREFIX):
            for record_path in list_records(self.ledger.directory, prefix):
                record_path.unlink()
        for batch in self.ledger.read_batches():
            if batch.name in self.earlier_batches:
                self._import_batch_answers(batch)

    def make_correct_answers(self, batch: AnnotationBatch) -> list[Answer]:
        """Answer each clip, revealing no more than the batch's task pays for."""
        references = read_transcripts(self._references_path)
        partial_ids = {clip.utterance_id for clip in batch.clips if self._is_partial(clip)}
        alignments: Hypotheses = {}
        if partial_ids:
            alignments = read_ctm(self._alignment_directory / "ctm", partial_ids)
        return [
            _make_answer(batch.task, clip, self._get_clip_reference(clip, references, alignments))
            for clip in batch.clips
        ]

    def write_answer_sheet(self, batch: AnnotationBatch, sheet_path: Path) -> None:
        """Write a completed sheet, with any mistakes."""
        answers = add_mistakes(batch, self.make_correct_answers(batch), self._simulation_settings)
        rows = [[*SHEET_COLUMNS, "transcriber"]]
        for clip, answer in zip(batch.clips, answers, strict=True):
            judgment = "" if answer.transcript else answer.verdict
            row = make_sheet_row(clip, judgment=judgment, transcript=answer.transcript)
            rows.append([*row, SIMULATED_TRANSCRIBER])
        write_sheet(sheet_path, rows)

    @override
    def _import_batch_answers(self, batch: AnnotationBatch) -> None:
        sheet_path = self.ledger.get_sheet_path(batch)
        if not sheet_path.exists():
            self.write_answer_sheet(batch, sheet_path)
        super()._import_batch_answers(batch)

    def _is_partial(self, clip: Clip) -> bool:
        if clip.is_control:
            return False
        return get_interval_key(clip) != get_interval_key(self._pool[clip.utterance_id])

    def _get_clip_reference(
        self, clip: Clip, references: Transcripts, alignments: Hypotheses
    ) -> list[str] | None:
        """Return the reference words in the clip, or None if the alignment to find them failed."""
        if clip.reference is not None:
            return clip.reference.split()
        utterance_reference = list(references[clip.utterance_id])
        if not self._is_partial(clip) or not remove_tags(utterance_reference):
            return utterance_reference
        if clip.utterance_id not in alignments:
            return None
        utterance = self._pool[clip.utterance_id]
        start = round(clip.start - utterance.start, 3)
        excerpt = Excerpt(utterance, start, start + clip.duration)
        return get_word_texts(excerpt.select_words(alignments[clip.utterance_id]))


def _make_answer(task: AnnotationTask, clip: Clip, reference: list[str] | None) -> Answer:
    if reference is None:
        return Answer(Verdict.UNINTELLIGIBLE)
    spoken_words = remove_tags(reference)
    if not spoken_words:
        return Answer(Verdict.NO_SPEECH)
    if spoken_words == get_word_texts(clip.hypothesis):
        return Answer(Verdict.RIGHT)
    if task is AnnotationTask.JUDGE:
        return Answer(Verdict.WRONG)
    return Answer(Verdict.CORRECTED, " ".join(reference))
