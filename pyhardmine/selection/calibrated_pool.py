"""Per-utterance confidence summaries of the pool, which pseudo-label selection ranks."""

import msgspec
import numpy as np

from pyhardmine.confidence.calibrator import Calibrator, compute_mean_scores
from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.data.hypotheses import Float64Array, IndexArray
from pyhardmine.data.utterances import Utterances
from pyhardmine.selection.pool import hash_transcripts, validate_pool_ids
from pyhardmine.selection.spans import CONFIDENCE_THRESHOLD

TARGET_WER_STEP = 0.025


class SubsetEstimate(msgspec.Struct, frozen=True):
    """The duration of a subset of the pool, and the estimated WER of its hypotheses in percent."""

    hours: float
    estimated_wer: float


class CalibratedPool:
    """The pool's calibrated hypotheses, with a summary of each non-empty one.

    Attributes:
        pool: The utterances.
        hypotheses: Their hypotheses, with P(word is correct) as scores.
        utterance_ids: The sorted ids of the non-empty hypotheses, which index every array below.
        durations: The duration of each utterance, in seconds.
        word_counts: The length of each hypothesis.
        mean_confidences: The mean of its word confidences.
        max_confidences: The maximum of its word confidences.
        estimated_wers: Its expected WER, as a fraction.
        transcript_hashes: Equal for hypotheses with the same words.
    """

    def __init__(self, pool: Utterances, inputs: ConfidenceInputs, calibrator: Calibrator) -> None:
        """Calibrate and summarize `inputs.hypotheses`, whose ids must all be in `pool`."""
        validate_pool_ids(pool, inputs.hypotheses)
        self._calibrator = calibrator
        self.pool = pool
        self.hypotheses = calibrator.calibrate(inputs)
        self.utterance_ids = sorted(self.hypotheses.nonempty_ids)
        self.durations = np.array(
            [pool[utterance_id].duration for utterance_id in self.utterance_ids]
        )
        utterance_count = len(self.utterance_ids)
        self.word_counts = np.zeros(utterance_count, np.int64)
        self.mean_confidences = np.zeros(utterance_count)
        self.max_confidences = np.zeros(utterance_count)
        self.transcript_hashes = np.zeros(utterance_count, np.int64)
        offset = 0
        for shard in self.hypotheses.iterate_shards(self.utterance_ids):
            rows = slice(offset, offset + len(shard))
            self.word_counts[rows] = shard.word_counts
            self.mean_confidences[rows] = compute_mean_scores(shard)
            self.max_confidences[rows] = np.maximum.reduceat(shard.scores, shard.word_offsets[:-1])
            self.transcript_hashes[rows] = hash_transcripts(shard)
            offset = rows.stop
        self.estimated_wers = calibrator.estimate_wers(self.mean_confidences)

    def relax_target(self, target_wer: float, min_fraction: float) -> tuple[float, Float64Array]:
        """Raise `target_wer` until at least `min_fraction` of the audio is expected to meet it.

        At a high error rate, the paper's target keeps too little data to train on.

        Returns:
            The final target, and P(WER < target) for each utterance.
        """
        max_dev_wer = max(self._calibrator.utterance_wers)
        min_seconds = min_fraction * self.durations.sum()
        while True:
            probabilities = self._calibrator.predict_target_probabilities(
                self.mean_confidences, target_wer
            )
            kept_seconds = self.durations[probabilities > CONFIDENCE_THRESHOLD].sum()
            if kept_seconds >= min_seconds or target_wer > max_dev_wer:
                return target_wer, probabilities
            target_wer += TARGET_WER_STEP

    def estimate_subset(self, indices: IndexArray) -> SubsetEstimate:
        """Return the duration and the estimated WER of one or more utterances."""
        wer = np.average(self.estimated_wers[indices], weights=self.word_counts[indices])
        hours = float(self.durations[indices].sum()) / 3600
        return SubsetEstimate(hours=round(hours, 4), estimated_wer=round(100 * float(wer), 2))
