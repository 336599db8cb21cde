"""The content of `results.json`. Field order and JSON keys are a stored format."""

from typing import Literal

import msgspec

from pyhardmine.annotation.transcriber_quality import TranscriberQuality
from pyhardmine.confidence.evaluation import ConfidenceEvaluation
from pyhardmine.detection.workflow import DetectorValidation
from pyhardmine.experiments.sweep_results import SweepCell
from pyhardmine.pipeline.rounds import LoopSummary
from pyhardmine.reporting.metrics.breakdowns import (
    ConfusionPair,
    KeywordMetrics,
    SpeakerMetrics,
    UnseenSentenceMetrics,
    WerGain,
)
from pyhardmine.reporting.metrics.cycles import CycleMetrics, NextHourForecast
from pyhardmine.reporting.metrics.findings import Finding
from pyhardmine.reporting.metrics.strategies import StrategyMetrics, TrialMetrics
from pyhardmine.reporting.metrics.systems import SystemMetrics, is_small_variant
from pyhardmine.reporting.metrics.vocabulary import DictionaryMetrics, VocabularyGrowthPoint
from pyhardmine.scoring.intervals import Estimate, Recovery
from pyhardmine.selection.pseudo_labels import SelectionSummary


class DatasetStatistics(msgspec.Struct, frozen=True):
    """The size of a dataset."""

    hours: float
    utterance_count: int = msgspec.field(name="utterances")
    speaker_count: int = msgspec.field(name="speakers")


class AnnotationSpending(msgspec.Struct, frozen=True):
    """The answered clips, and their cost in hours of paid time.

    Attributes:
        budget_hours: The current cycle's, with what earlier ones have committed.
        hours: Includes control clips and held answers, which the two counts of clips omit.
        held_count: The answers that quality checks keep out of training.
        untrained_count: The transcripts that retraining could not align.
        evaluation_hours: The cost of a bought dev and test, which the other times omit.
    """

    is_simulated: bool = msgspec.field(name="simulated")
    budget_hours: float
    hours: float
    judged_count: int = msgspec.field(name="judged")
    transcribed_count: int = msgspec.field(name="transcribed")
    held_count: int = msgspec.field(default=0, name="held")
    untrained_count: int = msgspec.field(default=0, name="untrained")
    has_simulated_mistakes: bool = msgspec.field(default=False, name="mistakes")
    transcribers: list[TranscriberQuality] = []
    evaluation_hours: float = 0.0


class PseudoLabelMetrics(msgspec.Struct, frozen=True):
    """Confidence and selection in the last round that labeled the pool.

    Attributes:
        evaluation: None if dev is too small to evaluate confidence on.
        selection: The estimated WER of what was kept.
    """

    evaluation: ConfidenceEvaluation | None = msgspec.field(name="quality")
    selection: SelectionSummary


class RunResults(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that a run's report says.

    Attributes:
        reference_path: The test references, relative to the work directory.
        resampled: The number and kind of bootstrap units, such as `20 speakers`.
        recovery: That of the self-trained system; None without a supervised one.
        are_categories_estimated: Whether the pool's vocabulary comes from hypotheses.
        self_training: By dictionary size.
        dictionaries: By dictionary size; empty for a backend without a lexicon.
        restarted_from_seed: Whether self-training with the large dictionary started from the seed.
        expansion_cpu_seconds: The cost of self-training with the large dictionary.
        confusion_pairs: Those of the final system.
        trials: The strategy trials that decoded test.
        teaching: The round with a pretrained teacher, if there was one.
        is_final_combined: Whether the final system combines the student and that teacher.
        cycles: Each cycle's final system, oldest first.
        unpaid: The same before the first cycle. None if a pretrained teacher would be part of it.
        next_hour: None until something has been paid.
        unseen_sentences: None if no test sentence is also a labeled transcript.
    """

    format: Literal[1] = 1
    reference_path: str = msgspec.field(name="ref")
    test_word_count: int = msgspec.field(name="test_words")
    resampled: str
    systems: dict[str, SystemMetrics]
    gains: list[WerGain]
    recovery: Recovery | None
    are_categories_estimated: bool = msgspec.field(name="categories_estimated")
    spending: AnnotationSpending = msgspec.field(name="paid")
    detector: DetectorValidation | None
    self_training: dict[str, LoopSummary]
    datasets: dict[str, DatasetStatistics] = msgspec.field(name="data")
    dictionaries: dict[str, DictionaryMetrics]
    restarted_from_seed: bool = msgspec.field(name="restarted")
    expansion_cpu_seconds: float
    findings: list[Finding]
    confidence: PseudoLabelMetrics | None
    vocabulary_growth: list[VocabularyGrowthPoint] = msgspec.field(name="growth")
    keywords: list[KeywordMetrics]
    speakers: list[SpeakerMetrics]
    confusion_pairs: list[ConfusionPair] = msgspec.field(name="errors")
    sweep: list[SweepCell]
    trials: list[TrialMetrics] = msgspec.field(name="mining")
    strategies: list[StrategyMetrics]
    notes: list[str]
    teaching: LoopSummary | None = None
    is_final_combined: bool = msgspec.field(default=False, name="combined")
    unseen_sentences: UnseenSentenceMetrics | None = None
    cycles: list[CycleMetrics] = []
    unpaid: CycleMetrics | None = None
    next_hour: NextHourForecast | None = None

    @property
    def main_systems(self) -> dict[str, SystemMetrics]:
        """The systems, without their variants for the small dictionary."""
        return {name: system for name, system in self.systems.items() if not is_small_variant(name)}

    @property
    def retrained_name(self) -> str:
        """The system that differs from that of `unpaid_name` only by the paid transcripts."""
        return "retrained" if "retrained" in self.systems else self.student_name

    @property
    def unpaid_name(self) -> str:
        """The last system that was trained without paid transcripts."""
        return "taught" if "taught" in self.systems else "self_trained"

    @property
    def student_name(self) -> str:
        """The last system that was trained."""
        return "student" if "student" in self.systems else "final"

    def get_gain(self, before: str, after: str) -> Estimate:
        """Return the WER reduction between two systems, which must be a pair in `gains`."""
        gains = {(gain.before, gain.after): gain.points for gain in self.gains}
        return gains[before, after]
