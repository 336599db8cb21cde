"""The steps of training: which examples each one has, and at what learning rate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from pyhardmine.acoustic.encoder.batches import CtcExample, iterate_batches
from pyhardmine.acoustic.encoder.reference import FRAME_SECONDS
from pyhardmine.config.settings import EncoderSettings
from pyhardmine.training.schedules import LinearSchedule

BATCH_SECONDS = 50
WARMUP_STEPS = 20
DECAY_FRACTION = 0.7
TIME_MASKS_PER_FRAME = 0.1
FINAL_TIME_MASKS_PER_FRAME = 0.04
FINAL_LEARNING_RATE_SCALE = 1 / 3


class TrainingStep(NamedTuple):
    """The inputs of one update.

    Attributes:
        examples: The batch.
        learning_rate_scale: The factor on each peak learning rate.
        masks_per_frame: The expected number of time masks that start at a frame.
    """

    examples: list[CtcExample]
    learning_rate_scale: float
    masks_per_frame: float


@dataclass(frozen=True, kw_only=True)
class TrainingPhase:
    """Steps on one set of examples, with a warmup and a decay of their own."""

    examples: Sequence[CtcExample]
    step_count: int
    peak_learning_rate_scale: float
    masks_per_frame: float

    def iterate_steps(self, seed: int) -> Iterator[TrainingStep]:
        """Yield `step_count` steps."""
        schedule = LinearSchedule(
            step_count=self.step_count, warmup_steps=WARMUP_STEPS, decay_fraction=DECAY_FRACTION
        )
        batch_frames = round(min(_sum_seconds(self.examples), BATCH_SECONDS) / FRAME_SECONDS)
        batches = islice(iterate_batches(self.examples, batch_frames, seed), self.step_count)
        for index, batch in enumerate(batches):
            scale = self.peak_learning_rate_scale * schedule.get_scale(index)
            yield TrainingStep(batch, scale, self.masks_per_frame)


def _sum_seconds(examples: Sequence[CtcExample]) -> float:
    return sum(example.segment.frame_count for example in examples) * FRAME_SECONDS


def _count_steps(examples: Sequence[CtcExample], epochs: float, *, is_warm_start: bool) -> int:
    """Return the steps of `epochs` passes divided by the square root of the hours.

    A head that is already trained makes at most `epochs` passes.
    """
    seconds = _sum_seconds(examples)
    hours = max(1, seconds / 3600) if is_warm_start else seconds / 3600
    return round(epochs / math.sqrt(hours) * seconds / BATCH_SECONDS)


def plan_training(
    examples: Sequence[CtcExample], encoder_settings: EncoderSettings, *, is_warm_start: bool
) -> list[TrainingPhase]:
    """Train on all examples and then, if some are pseudo-labeled, on the human-labeled ones.

    The second phase corrects the systematic errors that the first learns from the pseudo-labels.
    """
    human_examples = [example for example in examples if example.segment.human_ranges]
    has_pseudo_labels = len(human_examples) < len(examples)
    epochs = encoder_settings.epochs
    if is_warm_start and has_pseudo_labels and encoder_settings.student_epochs is not None:
        epochs = encoder_settings.student_epochs
    step_count = _count_steps(examples, epochs, is_warm_start=is_warm_start)
    main_phase = TrainingPhase(
        examples=examples,
        step_count=max(encoder_settings.min_steps, step_count),
        peak_learning_rate_scale=1,
        masks_per_frame=TIME_MASKS_PER_FRAME,
    )
    final_phase = TrainingPhase(
        examples=human_examples,
        step_count=_count_steps(human_examples, encoder_settings.final_epochs, is_warm_start=True),
        peak_learning_rate_scale=FINAL_LEARNING_RATE_SCALE,
        masks_per_frame=FINAL_TIME_MASKS_PER_FRAME,
    )
    if final_phase.step_count and has_pseudo_labels:
        return [main_phase, final_phase]
    return [main_phase]
