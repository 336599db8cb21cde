"""WER recovery: the fraction of the supervised gain that self-training achieves."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pyhardmine.scoring.intervals import Estimate, Recovery, ResamplingUnit, compare_systems
from pyhardmine.scoring.transcripts import TranscriptsLike


@dataclass(frozen=True)
class RecoveryResult:
    """WER recovery, with the WERs that it is computed from.

    Attributes:
        wers: Under the keys "initial", "self_trained" and "supervised", in that order.
        unit_count: The number of speakers or utterances that were resampled.
    """

    recovery: Recovery
    wers: dict[str, Estimate]
    resampling_unit: ResamplingUnit
    unit_count: int


def compute_wer_recovery(
    references: TranscriptsLike,
    *,
    initial: TranscriptsLike,
    self_trained: TranscriptsLike,
    supervised: TranscriptsLike,
    speakers: Mapping[str, str] | str | Path | None = None,
) -> RecoveryResult:
    """Compute WER recovery from three systems' hypotheses, as `compare_systems` accepts them."""
    systems = {"initial": initial, "self_trained": self_trained, "supervised": supervised}
    comparison = compare_systems(references, systems, speakers=speakers)
    return RecoveryResult(
        recovery=comparison.estimate_recovery("initial", "self_trained", "supervised"),
        wers={name: comparison.estimate_wer(name) for name in systems},
        resampling_unit=comparison.resampling_unit,
        unit_count=comparison.unit_count,
    )
