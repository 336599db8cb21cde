"""Deciding which of a file's answers are new, so that importing an old file undoes nothing."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from pyhardmine.annotation.records import AnnotationSubmission, Answer, Verdict
from pyhardmine.common.messages import format_count

logger = logging.getLogger(__name__)


class _Event(NamedTuple):
    submission: AnnotationSubmission
    answer: Answer


class SubmissionFilter:
    """Reduces files to the answers that the ledger should record.

    Attributes:
        new_count: The number of answers so far that the ledger did not have.
        replaced_count: The number of those that contradict an earlier one.
    """

    def __init__(self, recorded: Iterable[AnnotationSubmission], import_name: str) -> None:
        """Start from the ledger's records. `import_name` names the imported file or directory."""
        self.new_count = 0
        self.replaced_count = 0
        self._import_name = import_name
        self._events: dict[str, list[_Event]] = defaultdict(list)
        for submission in recorded:
            self._add_events(submission)

    def filter_answers(self, file: AnnotationSubmission) -> AnnotationSubmission:
        """Return `file` with only the answers to record, and count them as recorded."""
        answers = {}
        reverted_count = 0
        for clip_id, answer in file.answers.items():
            events = self._events[clip_id]
            same_events = [event for event in events if answer.has_same_content(event.answer)]
            changes = [event for event in events if event.answer.verdict is not Verdict.SKIPPED]
            if answer.verdict is Verdict.SKIPPED:
                if same_events:
                    continue
                self.new_count += 1
            elif changes and answer.has_same_content(changes[-1].answer):
                # Recording its source keeps this file from undoing a later correction.
                if any(self._is_same_source(event, file, answer) for event in same_events):
                    continue
            elif not same_events or self._is_deliberate(file, answer, changes, same_events):
                self.new_count += 1
                if changes and changes[-1].answer.verdict is not Verdict.RETRACTED:
                    self.replaced_count += 1
            else:
                if file.modified_ns > changes[-1].submission.modified_ns:
                    reverted_count += changes[-1].submission.source == file.source
                continue
            answers[clip_id] = answer
        if reverted_count:
            logger.info(
                "%s equals an earlier version of itself, so %s in it undo nothing. To restore "
                "them, save it under a new name.",
                file.source,
                format_count(reverted_count, "replaced answer"),
            )
        submission = replace(file, answers=answers)
        self._add_events(submission)
        return submission

    def _add_events(self, submission: AnnotationSubmission) -> None:
        for clip_id, answer in submission.answers.items():
            self._events[clip_id].append(_Event(submission, answer))
        for clip_id in submission.retracted:
            self._events[clip_id].append(_Event(submission, Answer(Verdict.RETRACTED)))

    def _has_same_name(self, event: _Event, file: AnnotationSubmission) -> bool:
        source = event.submission.source
        is_format_1_directory = event.submission.format == 1 and source == self._import_name
        return source == file.source or is_format_1_directory

    def _is_same_source(self, event: _Event, file: AnnotationSubmission, answer: Answer) -> bool:
        adds_transcriber = answer.transcriber not in ("", event.answer.transcriber)
        return self._has_same_name(event, file) and not adds_transcriber

    def _is_deliberate(
        self,
        file: AnnotationSubmission,
        answer: Answer,
        changes: list[_Event],
        same_events: list[_Event],
    ) -> bool:
        """Return whether an answer that was once replaced has been given again, and not copied."""
        if answer.answered_at:
            return all(event.answer.answered_at != answer.answered_at for event in same_events)
        if file.modified_ns < changes[-1].submission.modified_ns:
            return False
        versions = [event for event in changes if self._has_same_name(event, file)]
        if not versions:
            return True
        # A file of this name is known, so the answer must have been edited back in a new version.
        is_new_version = all(event.submission.digest not in ("", file.digest) for event in versions)
        return is_new_version and not answer.has_same_content(versions[-1].answer)
