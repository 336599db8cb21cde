"""The detectors that are compared, and the result of comparing them."""

from dataclasses import dataclass

import msgspec

from pyhardmine.config.settings import Pooling
from pyhardmine.detection.evaluation import DetectorMetrics


@dataclass(frozen=True, kw_only=True)
class DetectorVariant:
    """The settings of section `detector` that a comparison varies."""

    pooling: Pooling
    window: int = 3
    two_stage: bool = False
    features: bool = False
    free_labels: bool = False


# The hard-sample paper's models, and then three with features. The names are JSON keys, and each
# variant's position is the name of its output directory.
DETECTOR_VARIANTS = {
    "TextCNN": DetectorVariant(pooling="max"),
    "attention": DetectorVariant(pooling="attention"),
    "attention, window 5": DetectorVariant(pooling="attention", window=5),
    "attention, window 7": DetectorVariant(pooling="attention", window=7),
    "sparse": DetectorVariant(pooling="sparse"),
    "gated sparse": DetectorVariant(pooling="gated_sparse"),
    "attention, two stages": DetectorVariant(pooling="attention", two_stage=True),
    "sparse, two stages": DetectorVariant(pooling="sparse", two_stage=True),
    "gated sparse, two stages": DetectorVariant(pooling="gated_sparse", two_stage=True),
    "gated sparse, two stages, features": DetectorVariant(
        pooling="gated_sparse", two_stage=True, features=True
    ),
    "noisy-or, features": DetectorVariant(pooling="noisy_or", features=True),
    "noisy-or, features, dev's labels": DetectorVariant(
        pooling="noisy_or", features=True, free_labels=True
    ),
}


class DetectorStudy(msgspec.Struct, frozen=True):
    """Every detector's metrics on test, after training on one set of judgments.

    Attributes:
        unit: What was judged: `sentences` or `phrases`.
        hours: The duration of the judged audio.
        judged_count: The number of judged clips.
        correct_count: How many of them have no error.
        mean_word_count: Their mean length in words.
        models: By baseline or variant; None if there were too few judgments to train it.
    """

    unit: str
    hours: float
    judged_count: int = msgspec.field(name="judged")
    correct_count: int = msgspec.field(name="right")
    mean_word_count: float = msgspec.field(name="words_each")
    models: dict[str, DetectorMetrics | None]
