"""The records that the ledger stores.

These structs are a stored format: their JSON keys, field order and enum values must not change.
A record of format 1 is one of format 2 without the fields that have defaults.
"""

import re
from enum import StrEnum
from typing import Literal, NamedTuple

import msgspec

from pyhardmine.data.hypotheses import Word, get_word_texts
from pyhardmine.data.tables import Seconds
from pyhardmine.data.tags import is_sound_name
from pyhardmine.data.text import Normalizer

_BRACKETED_TEXT = re.compile(r"\[([^\[\]]*)\]")


class AnnotationTask(StrEnum):
    """What a batch asks for: a judgment of each hypothesis, or a transcript of each clip."""

    JUDGE = "judge"
    TRANSCRIBE = "transcribe"


class Verdict(StrEnum):
    """An annotator's assessment of a clip. `CORRECTED` comes with a transcript."""

    RIGHT = "right"
    WRONG = "wrong"
    CORRECTED = "corrected"
    NO_SPEECH = "no speech"
    UNINTELLIGIBLE = "unintelligible"
    SKIPPED = "skipped"
    RETRACTED = "retracted"


class AudioSignature(msgspec.Struct, frozen=True):
    """What identifies a clip's audio, under any name and in any encoding.

    Attributes:
        codes: The fingerprint of the clip, with context if it is short. See `signatures`.
        offset: Seconds from the start of the fingerprint to the start of the clip.
        file_size: Of the recording, in bytes, to find a renamed file quickly. 0 if unknown.
    """

    codes: bytes
    offset: Seconds
    file_size: int


class Clip(msgspec.Struct, frozen=True, omit_defaults=True):
    """An interval of a recording that was sent for annotation.

    Attributes:
        id: `BATCH-DIGEST-NUMBER`, such as `transcribe-1-9f2c-0007`.
        utterance_id: The pool utterance that contained the clip when it was sent.
        recording_id: The name that its recording had then.
        start: Seconds from the start of the recording.
        duration: In seconds.
        hypothesis: The words shown. A judgment applies to no other hypothesis.
        cost: In paid seconds.
        energy_envelope: What format 1 has instead of `signature`. See `envelopes`.
        signature: None in a simulated batch, whose clips are identified by `recording_id`.
        reference: The known transcript of a control clip, which is from dev and not the pool.
        reviewed_id: The clip on whose held answer this one asks for a second opinion.
    """

    id: str
    utterance_id: str = msgspec.field(name="utterance")
    recording_id: str = msgspec.field(name="recording")
    start: Seconds
    duration: Seconds
    hypothesis: list[Word]
    cost: Seconds
    energy_envelope: list[int] = msgspec.field(default_factory=list, name="outline")
    signature: AudioSignature | None = None
    reference: str | None = None
    reviewed_id: str | None = msgspec.field(default=None, name="reviews")

    @property
    def is_control(self) -> bool:
        """Whether the clip measures its annotator, and is never trained on."""
        return self.reference is not None

    @property
    def end(self) -> Seconds:
        """The end time, from the start of the recording."""
        return self.start + self.duration

    @property
    def hypothesis_text(self) -> str:
        """The words shown, separated by spaces."""
        return " ".join(get_word_texts(self.hypothesis))


class AnnotationBatch(msgspec.Struct, frozen=True, kw_only=True):
    """Clips that were sent together, for one task.

    Attributes:
        format: The version of the stored format.
        name: `TASK-NUMBER`, such as `transcribe-1`. It also names the batch's directory.
        task: What the annotator is asked to do.
        budget_seconds: The total budget when the recipe planned this batch. None for a batch
            that was exported outside the recipe.
        clips: In the order that they are presented.
        conventions: The project's instructions for transcribers.
        normalizer: That of the control clips' references.
    """

    format: Literal[1, 2] = 2
    name: str
    task: AnnotationTask
    budget_seconds: Seconds | None = msgspec.field(name="budget")
    clips: list[Clip]
    conventions: str = ""
    normalizer: Normalizer | None = None

    @property
    def number(self) -> int:
        """The batch's sequence number within its task, counted from 1."""
        return int(self.name.rpartition("-")[2])

    @property
    def cost(self) -> Seconds:
        """The cost of all clips, in paid seconds."""
        return sum(clip.cost for clip in self.clips)


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    """An annotator's verdict on one clip.

    Attributes:
        verdict: `RETRACTED` withdraws all earlier answers for the clip.
        transcript: The unnormalized text, if they typed any.
        transcriber: Their name, if it is known.
        answered_at: The time that the annotation page gave the answer, if it came from there.
    """

    verdict: Verdict
    transcript: str = ""
    transcriber: str = ""
    answered_at: str = ""

    def has_same_content(self, other: Answer) -> bool:
        """Return whether both say the same, whoever gave them and whenever."""
        return (self.verdict, self.transcript) == (other.verdict, other.transcript)


class AnswerKey(NamedTuple):
    """The content of an answer for a clip, whoever gave it and whenever."""

    clip_id: str
    verdict: Verdict
    transcript: str


class AnnotationSubmission(msgspec.Struct, frozen=True, kw_only=True):
    """The answers of one file, or one decision about earlier records.

    Attributes:
        format: The version of the stored format.
        source: The name of the imported file. In format 1, it may be that of a directory.
        answers: By clip id.
        digest: Of the file's content.
        modified_ns: The file's modification time, or else the time of the decision.
        retracted: Earlier answers that no longer count, by clip id.
        approved: Answers that count although a quality check holds them.
        cancelled_ids: Unanswered clips that are no longer requested.
    """

    format: Literal[1, 2] = 2
    source: str
    answers: dict[str, Answer] = {}
    digest: str = ""
    modified_ns: int = 0
    retracted: dict[str, list[Answer]] = {}
    approved: list[AnswerKey] = []
    cancelled_ids: list[str] = msgspec.field(default_factory=list, name="cancelled")


class SignatureRecord(msgspec.Struct, frozen=True, kw_only=True):
    """Signatures for clips of format 1, by clip id."""

    format: Literal[2] = 2
    signatures: dict[str, AudioSignature]


class CheckRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The transcripts that do not fit their audio, by one model. It replaces earlier records."""

    format: Literal[2] = 2
    failed: list[AnswerKey]


class Label(msgspec.Struct, frozen=True):
    """A clip with its current answer."""

    clip: Clip
    answer: Answer

    @property
    def key(self) -> AnswerKey:
        """What identifies the answer in quality checks."""
        return AnswerKey(self.clip.id, self.answer.verdict, self.answer.transcript)

    @property
    def text(self) -> str | None:
        """The transcript that the annotator typed or confirmed, or None if there is none."""
        if self.answer.verdict is Verdict.RIGHT:
            return self.clip.hypothesis_text
        if self.answer.verdict is Verdict.CORRECTED:
            return _BRACKETED_TEXT.sub(self._remove_suspect_brackets, self.answer.transcript)
        return None

    def _remove_suspect_brackets(self, match: re.Match[str]) -> str:
        """Keep the words in brackets that were copied from the sheet, and perhaps edited."""
        is_shown_word = match[1].lower() in get_word_texts(self.clip.hypothesis)
        return match[0] if is_sound_name(match[1]) and not is_shown_word else match[1]
