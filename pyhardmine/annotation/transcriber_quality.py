"""Each transcriber's estimated error rate, from their answers for control clips."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import override

import msgspec

from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.records import AnnotationTask, Label, Verdict
from pyhardmine.common.messages import format_count
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.scoring.intervals import Estimate
from pyhardmine.scoring.wer import count_errors

UNNAMED_TRANSCRIBER = "(unnamed)"
_NORMAL_QUANTILE = 1.96


class TranscriberQuality(msgspec.Struct, frozen=True, kw_only=True):
    """One transcriber's work on one task.

    Attributes:
        error_rate: In percent, of the control clips' words or, in judging, of their verdicts.
            None without control clips.
    """

    name: str
    task: AnnotationTask
    answer_count: int = msgspec.field(name="answers")
    held_count: int = msgspec.field(name="held")
    control_count: int = msgspec.field(name="controls")
    error_rate: Estimate | None

    @override
    def __str__(self) -> str:
        is_judging = self.task is AnnotationTask.JUDGE
        answers = format_count(self.answer_count, "judgement" if is_judging else "transcript")
        summary = f"{self.name}: {answers}, {self.held_count} held"
        if self.error_rate is None:
            return f"{summary}."
        return (
            f"{summary}; {'wrong verdicts' if is_judging else 'word error rate'}, in %, "
            f"{self.error_rate} on {format_count(self.control_count, 'control clip')}."
        )


def estimate_error_rate(counts: Sequence[tuple[int, int]]) -> Estimate:
    """Return a rate in percent and its 95% Wilson interval, from each clip's errors and trials.

    Errors cluster in clips, so the number of trials is reduced by the observed design effect.
    """
    trial_count = sum(trials for _, trials in counts)
    rate = sum(errors for errors, _ in counts) / trial_count
    bounded_rate = min(rate, 1)  # Insertions can outnumber the words.
    binomial_variance = bounded_rate * (1 - bounded_rate)
    # Without both outcomes, nothing is known of the clustering, so a clip counts once.
    sample_size: float = len(counts)
    if binomial_variance and len(counts) > 1:
        residuals = sum((errors - rate * trials) ** 2 for errors, trials in counts)
        variance = residuals * len(counts) / (len(counts) - 1) / trial_count**2
        sample_size = binomial_variance / max(variance, binomial_variance / trial_count)
    shrinkage = _NORMAL_QUANTILE**2 / sample_size
    center = (bounded_rate + shrinkage / 2) / (1 + shrinkage)
    half_width = math.sqrt(shrinkage * (binomial_variance + shrinkage / 4)) / (1 + shrinkage)
    interval = (100 * max(0, center - half_width), 100 * max(rate, center + half_width))
    return Estimate(100 * rate, interval)


def _count_control_errors(
    label: Label, task: AnnotationTask, normalizer: Normalizer
) -> tuple[int, int]:
    """Return the errors and the trials in the answer for a control clip."""
    reference = (label.clip.reference or "").split()
    words = remove_tags(normalizer(label.text or ""))
    if task is AnnotationTask.TRANSCRIBE:
        return count_errors(reference, words).total, len(reference)
    hypothesis = label.clip.hypothesis_text.split()
    is_accepted = label.answer.verdict is Verdict.RIGHT or words == hypothesis
    return int(is_accepted != (hypothesis == reference)), 1


def measure_transcribers(state: LedgerState) -> list[TranscriberQuality]:
    """Summarize each transcriber's latest answer for each clip, held or not."""
    labels: dict[tuple[AnnotationTask, str], dict[str, Label]] = defaultdict(dict)
    normalizers = {}
    for batch in state.batches:
        for clip in batch.clips:
            normalizers[clip.id] = batch.normalizer or Normalizer()
            answers = state.list_answers(clip.id)
            named_keys = {label.key for label in answers if label.answer.transcriber}
            for label in answers:
                name = label.answer.transcriber
                is_named_elsewhere = not name and label.key in named_keys
                if label.answer.verdict is not Verdict.SKIPPED and not is_named_elsewhere:
                    labels[batch.task, name or UNNAMED_TRANSCRIBER][clip.id] = label
    qualities = []
    for (task, name), by_clip in sorted(labels.items(), key=lambda item: item[0]):
        counts = [
            _count_control_errors(label, task, normalizers[clip_id])
            for clip_id, label in by_clip.items()
            if label.clip.is_control
        ]
        quality = TranscriberQuality(
            name=name,
            task=task,
            answer_count=len(by_clip),
            held_count=sum(label.key in state.hold_reasons for label in by_clip.values()),
            control_count=len(counts),
            error_rate=estimate_error_rate(counts) if counts else None,
        )
        qualities.append(quality)
    return qualities


def format_quality_summary(state: LedgerState) -> list[str]:
    """Return a line for each transcriber, and one that says what to do about held answers."""
    lines = list(map(str, measure_transcribers(state)))
    if held_answers := state.list_held_answers():
        lines.append(
            f"Held for review, and not trained on: {format_count(len(held_answers), 'answer')}. "
            "local/review_labels.py lists them, and can ask for a second opinion."
        )
    return lines
