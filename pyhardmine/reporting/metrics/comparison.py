"""Metrics for any systems' hypotheses, without a work directory."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal

import msgspec

from pyhardmine.data.tables import Transcripts
from pyhardmine.reporting.metrics.breakdowns import (
    ConfusionPair,
    KeywordMetrics,
    SpeakerMetrics,
    WerGain,
    compute_keyword_metrics,
    compute_speaker_metrics,
    find_confusion_pairs,
)
from pyhardmine.scoring.cer import compute_cer
from pyhardmine.scoring.intervals import Comparison, Interval, Recovery


class SystemWer(msgspec.Struct, frozen=True):
    """A WER with its 95% confidence interval, and the CER, in percent."""

    wer: float
    interval: Interval
    cer: float | None


class ComparisonResults(msgspec.Struct, frozen=True, kw_only=True):
    """The content of `comparison.json`.

    Attributes:
        gains: From each system to the next.
        recovery: None unless there are systems named seed, self_trained and supervised.
        confusion_pairs: Those of the last system.
    """

    format: Literal[1] = 1
    systems: dict[str, SystemWer]
    gains: list[WerGain]
    recovery: Recovery | None
    keywords: list[KeywordMetrics]
    speakers: list[SpeakerMetrics]
    confusion_pairs: list[ConfusionPair] = msgspec.field(name="errors")


def measure_comparison(
    comparison: Comparison,
    references: Transcripts,
    systems: Mapping[str, Transcripts],
    *,
    speakers: Mapping[str, str],
    keywords: Sequence[Sequence[str]],
) -> ComparisonResults:
    """Measure systems, each against the one before it.

    Args:
        comparison: What `compare_systems` returned for these references and systems.
        references: The words by utterance id.
        systems: Each system's hypotheses, by its name.
        speakers: The speaker by utterance id; may be empty.
        keywords: The words of each keyword or phrase; may be empty.
    """
    names = list(systems)
    wers = {}
    for name in names:
        estimate = comparison.estimate_wer(name)
        cer = compute_cer(references, systems[name]).cer
        wers[name] = SystemWer(estimate.value, estimate.interval, cer)
    recovery = None
    if systems.keys() >= {"seed", "self_trained", "supervised"}:
        recovery = comparison.estimate_recovery("seed", "self_trained", "supervised")
    return ComparisonResults(
        systems=wers,
        gains=[
            WerGain(before, after, comparison.estimate_gain(before, after))
            for before, after in pairwise(names)
        ],
        recovery=recovery,
        keywords=compute_keyword_metrics(keywords, references, systems),
        speakers=compute_speaker_metrics(speakers, references, systems),
        confusion_pairs=find_confusion_pairs(references, systems[names[-1]]),
    )
