"""What the ledger's records add up to: current answers, held ones, spending and coverage."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pyhardmine.annotation.coverage import Coverage
from pyhardmine.annotation.plausibility import compute_similarity, find_implausible_answers
from pyhardmine.annotation.records import (
    AnnotationBatch,
    AnnotationSubmission,
    AnnotationTask,
    Answer,
    AnswerKey,
    Clip,
    Label,
    Verdict,
)
from pyhardmine.data.tables import Seconds

MISFIT_REASON = "it fits the audio no better than unrelated text"
MIN_CONFIRMING_SIMILARITY = 0.8


class HeldAnswer(NamedTuple):
    """An answer that is kept out of training until it is approved, confirmed or replaced."""

    label: Label
    reason: str


@dataclass(frozen=True, kw_only=True)
class LedgerState:
    """The ledger at one moment.

    Attributes:
        batches: Judging first, then by number.
        submissions: Oldest first.
        failed_checks: The transcripts that did not fit their audio under the latest model.
    """

    batches: Sequence[AnnotationBatch]
    submissions: Sequence[AnnotationSubmission]
    failed_checks: Set[AnswerKey] = frozenset()

    @cached_property
    def clips(self) -> dict[str, Clip]:
        """Every clip that was sent, by id."""
        return {clip.id: clip for batch in self.batches for clip in batch.clips}

    @cached_property
    def histories(self) -> dict[str, list[Answer]]:
        """The answers that were not retracted, oldest first, for each clip that has any."""
        histories: dict[str, list[Answer]] = defaultdict(list)
        for submission in self.submissions:
            for clip_id, answer in submission.answers.items():
                if answer.verdict is Verdict.RETRACTED:
                    histories[clip_id].clear()
                elif answer.verdict is not Verdict.SKIPPED or not histories[clip_id]:
                    histories[clip_id].append(answer)
            for clip_id, retracted in submission.retracted.items():
                histories[clip_id] = [item for item in histories[clip_id] if item not in retracted]
        return {key: history for key, history in histories.items() if history and key in self.clips}

    @cached_property
    def hold_reasons(self) -> dict[AnswerKey, str]:
        """Why each doubtful answer is held."""
        reasons: dict[AnswerKey, str] = {}
        batches = {clip.id: batch for batch in self.batches for clip in batch.clips}
        for submission in self.submissions:
            answered = {
                batches[key].name: batches[key] for key in submission.answers.keys() & batches
            }
            for batch in answered.values():
                for key, reason in find_implausible_answers(batch, submission.answers):
                    reasons.setdefault(key, reason)
        for key in self.failed_checks:
            reasons.setdefault(key, MISFIT_REASON)
        released = {key for submission in self.submissions for key in submission.approved}
        released.update(self._find_confirmed_answers())
        return {key: reason for key, reason in reasons.items() if key not in released}

    def _find_confirmed_answers(self) -> Iterator[AnswerKey]:
        """Yield the answers on which a second opinion agrees, unless one person gave both."""
        for clip in self.clips.values():
            for second in self.list_answers(clip.id) if clip.reviewed_id else ():
                for first in self.list_answers(clip.reviewed_id or ""):
                    name = first.answer.transcriber
                    is_independent = not name or name != second.answer.transcriber
                    similarity = compute_similarity(first.text or "", second.text or "")
                    if is_independent and similarity >= MIN_CONFIRMING_SIMILARITY:
                        yield from (first.key, second.key)

    def list_answers(self, clip_id: str) -> list[Label]:
        """Return a clip's unretracted answers, held or not, oldest first."""
        return [Label(self.clips[clip_id], answer) for answer in self.histories.get(clip_id, ())]

    @cached_property
    def answers(self) -> dict[str, Answer]:
        """The latest answer that is not held, by clip id."""
        return {
            clip_id: label.answer
            for clip_id in self.histories
            for label in self.list_answers(clip_id)
            if label.key not in self.hold_reasons
        }

    def list_held_answers(self) -> list[HeldAnswer]:
        """Return the held answers that nothing has replaced, in the order of their clips."""
        reviewed_ids = {
            self.clips[clip_id].reviewed_id
            for clip_id, answer in self.answers.items()
            if answer.verdict is not Verdict.SKIPPED
        }
        return [
            HeldAnswer(label, self.hold_reasons[label.key])
            for clip_id in self.clips
            for label in self.list_answers(clip_id)[-1:]
            if label.key in self.hold_reasons and clip_id not in reviewed_ids
        ]

    def is_answered(self, clip_id: str) -> bool:
        """Return whether a clip has any answer but `skipped`, even a held one."""
        answers = self.histories.get(clip_id, ())
        return any(answer.verdict is not Verdict.SKIPPED for answer in answers)

    @cached_property
    def cancelled_ids(self) -> set[str]:
        """The clips that are no longer requested. An answer that arrives late reinstates one."""
        clip_ids = {key for submission in self.submissions for key in submission.cancelled_ids}
        return {clip_id for clip_id in clip_ids if not self.is_answered(clip_id)}

    def list_open_batches(self, task: AnnotationTask | None = None) -> list[AnnotationBatch]:
        """Return the batches of `task`, or of both tasks, that were not cancelled."""
        return [
            batch
            for batch in self.batches
            if task in (None, batch.task)
            and self.cancelled_ids.isdisjoint(clip.id for clip in batch.clips)
        ]

    def list_clips(self, task: AnnotationTask | None = None) -> list[Clip]:
        """Return the clips of `task`, or of both tasks, except cancelled ones."""
        return [
            clip
            for batch in self.batches
            if task in (None, batch.task)
            for clip in batch.clips
            if clip.id not in self.cancelled_ids
        ]

    def list_labels(self, task: AnnotationTask | None = None) -> list[Label]:
        """Return the pool's clips that have a current answer other than `skipped`."""
        return [
            Label(clip, answer)
            for clip in self.list_clips(task)
            if not clip.is_control
            and (answer := self.answers.get(clip.id))
            and answer.verdict is not Verdict.SKIPPED
        ]

    @property
    def committed_seconds(self) -> Seconds:
        """The paid seconds of all clips sent. Unanswered ones may still be in progress."""
        return sum(clip.cost for clip in self.list_clips())

    @property
    def paid_seconds(self) -> Seconds:
        """The paid seconds of the answered clips, with control clips and held answers."""
        return sum(clip.cost for clip in self.list_clips() if self.is_answered(clip.id))

    def list_bought_clips(self, task: AnnotationTask = AnnotationTask.TRANSCRIBE) -> list[Clip]:
        """Return the clips whose audio must not be sent for `task`.

        Those are the clips already sent for `task` or for transcription, and those with any
        answer other than `wrong`.
        """
        clips = {
            clip.id: clip
            for sent_task in dict.fromkeys([task, AnnotationTask.TRANSCRIBE])
            for clip in self.list_clips(sent_task)
            if not clip.is_control
        }
        for label in self.list_labels():
            if label.answer.verdict is not Verdict.WRONG:
                clips[label.clip.id] = label.clip
        return list(clips.values())

    def get_coverage(self, task: AnnotationTask = AnnotationTask.TRANSCRIBE) -> Coverage:
        """Return the audio of `list_bought_clips`."""
        return Coverage(self.list_bought_clips(task))
