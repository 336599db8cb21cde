"""The size of a network and the length of its training, for an amount of speech."""

from dataclasses import dataclass

from pyhardmine.acoustic.nnet.constants import OUTPUT_FRAME_SECONDS
from pyhardmine.config.settings import NnetSettings
from pyhardmine.data.tables import Seconds

CHUNK_FRAMES = 100
"""The output frames in one training sequence."""
MAX_PDF_COUNT = 600
BATCH_SIZE = 32

SMALL_DATASET_SECONDS = 1800
"""With less speech than this, the limits below apply."""
SMALL_MAX_PDF_COUNT = 200
SMALL_BATCH_SIZE = 16
SMALL_MAX_WIDTH = 128
SMALL_MAX_BLOCK_COUNT = 4

WARM_START_AUGMENTATION_FACTOR = 2


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """The hyperparameters of one training run.

    Attributes:
        max_pdf_count: The limit on the leaves of a new tree.
        width: The channels in each block.
        block_count: The number of residual blocks.
        batch_size: The chunks in one step.
        step_count: The number of optimizer steps.
        augmentation_strength: From 0 to 1.
        sample_rate: The rate of the features, in Hz.
        is_warm_start: Whether the initial network was trained on over half as much speech. It
            would reproduce its own pseudo-labels, so it gets more kinds of augmentation.
        seed: For the initialization, the order of the chunks and the augmentation.
    """

    max_pdf_count: int
    width: int
    block_count: int
    batch_size: int
    step_count: int
    augmentation_strength: float
    sample_rate: int
    is_warm_start: bool = False
    seed: int = 0


def make_training_plan(
    settings: NnetSettings, *, seconds: Seconds, sample_rate: int, initial_seconds: Seconds
) -> TrainingPlan:
    """Scale the settings to the training data.

    Args:
        settings: The network's size, epochs and augmentation.
        seconds: The duration of the training data.
        sample_rate: The rate of the features, in Hz.
        initial_seconds: The duration that the initial network was trained on, or 0 without one.
    """
    if seconds < SMALL_DATASET_SECONDS:
        max_pdf_count = SMALL_MAX_PDF_COUNT
        width = min(settings.width, SMALL_MAX_WIDTH)
        block_count = min(settings.blocks, SMALL_MAX_BLOCK_COUNT)
        batch_size = SMALL_BATCH_SIZE
    else:
        max_pdf_count = MAX_PDF_COUNT
        width = settings.width
        block_count = settings.blocks
        batch_size = BATCH_SIZE

    is_warm_start = initial_seconds > seconds / 2
    augmentation_strength = settings.augment
    if is_warm_start:
        augmentation_strength = min(1, augmentation_strength * WARM_START_AUGMENTATION_FACTOR)

    batch_seconds = batch_size * CHUNK_FRAMES * OUTPUT_FRAME_SECONDS
    return TrainingPlan(
        max_pdf_count=max_pdf_count,
        width=width,
        block_count=block_count,
        batch_size=batch_size,
        step_count=max(settings.min_steps, round(settings.epochs * seconds / batch_seconds)),
        augmentation_strength=augmentation_strength,
        sample_rate=sample_rate,
        is_warm_start=is_warm_start,
        seed=settings.seed,
    )
