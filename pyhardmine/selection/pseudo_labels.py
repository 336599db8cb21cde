"""Pseudo-label selection by calibrated confidence.

With `selection.unit=utterance`, an utterance is kept if P(WER < target) > 0.5, as in Novotney and
Schwartz. Otherwise every utterance with a confident word is kept, and its other words are
down-weighted. The selection itself uses only per-utterance summaries; spans are generated from
the hypotheses one shard at a time.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from pyhardmine.common.files import write_lines
from pyhardmine.common.json_files import write_json
from pyhardmine.common.messages import format_duration
from pyhardmine.confidence.calibrator import Calibrator, read_calibrator
from pyhardmine.confidence.inputs import ConfidenceInputs, HypothesesLike, LanguageModelLike
from pyhardmine.config.settings import SelectionSettings, Settings
from pyhardmine.data.hypotheses import Float64Array, IndexArray
from pyhardmine.data.supervision import Span, write_supervision
from pyhardmine.data.tables import Seconds, write_table
from pyhardmine.data.utterances import Utterances
from pyhardmine.selection.calibrated_pool import CalibratedPool, SubsetEstimate
from pyhardmine.selection.pool import EMPTY_HYPOTHESIS_REASON, PoolLike, load_pool
from pyhardmine.selection.spans import CONFIDENCE_THRESHOLD, make_weighted_spans

logger = logging.getLogger(__name__)

SUMMARY_FILE = "selection.json"
SUPERVISION_FILE = "supervision.jsonl"
SKIPPED_FILE = "skipped"
LOW_CONFIDENCE_REASON = "low confidence"
DUPLICATE_REASON = "too many repeats"
CURVE_POINT_COUNT = 20


class SelectionSummary(msgspec.Struct, frozen=True):
    """The statistics of a selection, stored as `selection.json`.

    Attributes:
        target_wer: The target as a fraction, after any relaxation.
        kept: The selected subset, or None if it is empty.
        curve: Increasingly large subsets of the pool, most confident utterances first.
    """

    target_wer: float
    kept: SubsetEstimate | None
    curve: list[SubsetEstimate]


@dataclass(frozen=True, kw_only=True)
class PseudoLabelSelection:
    """The outcome of selection for every utterance of the pool.

    Attributes:
        calibrated_pool: The candidates.
        selection_settings: The settings that were applied.
        selected_ids: The selected utterances, sorted.
        selected_seconds: Their total duration.
        skipped: The reason for excluding each other utterance.
        requested_target_wer: The target before relaxation.
        target_probabilities: P(WER < target) for each of `calibrated_pool.utterance_ids`.
        is_strict: Whether the hypotheses are accurate enough to weight their words strictly.
        summary: The statistics for the report.
    """

    calibrated_pool: CalibratedPool
    selection_settings: SelectionSettings
    selected_ids: list[str]
    selected_seconds: Seconds
    skipped: dict[str, str]
    requested_target_wer: float
    target_probabilities: Float64Array
    is_strict: bool
    summary: SelectionSummary

    def iterate_spans(self) -> Iterator[Span]:
        """Yield the supervision of the selected utterances, computing one shard at a time."""
        for shard in self.calibrated_pool.hypotheses.iterate_shards(self.selected_ids):
            yield from make_weighted_spans(
                self.calibrated_pool.pool,
                shard,
                weight=self.selection_settings.weight,
                by_word=_is_word_level(self.selection_settings),
                is_strict=self.is_strict,
            )

    def write(self, output_directory: Path) -> None:
        """Write `skipped`, `text`, `confidence`, `supervision.jsonl` and `selection.json`."""
        write_table(output_directory / SKIPPED_FILE, self.skipped)
        write_lines(output_directory / "text", self._format_transcripts())
        write_table(output_directory / "confidence", self._format_confidences())
        write_supervision(output_directory / SUPERVISION_FILE, self.iterate_spans())
        write_json(output_directory / SUMMARY_FILE, self.summary)
        self._log_statistics()

    def _format_transcripts(self) -> Iterator[str]:
        for shard in self.calibrated_pool.hypotheses.iterate_shards(self.selected_ids):
            transcripts = shard.split_by_utterance(shard.texts)
            for utterance_id, words in zip(shard, transcripts, strict=True):
                yield f"{utterance_id} {' '.join(words)}"

    def _format_confidences(self) -> dict[str, str]:
        confidences = dict.fromkeys(self.calibrated_pool.pool, "0.0000")
        for utterance_id, probability in zip(
            self.calibrated_pool.utterance_ids, self.target_probabilities.tolist(), strict=True
        ):
            confidences[utterance_id] = f"{probability:.4f}"
        return confidences

    def _log_statistics(self) -> None:
        if _is_word_level(self.selection_settings):
            details = "low-confidence words down-weighted"
        else:
            details = f"a target WER of {self.summary.target_wer:.0%}"
        if self.summary.target_wer != self.requested_target_wer:
            details += f", relaxed from {self.requested_target_wer:.0%}"
        duplicate_count = sum(reason == DUPLICATE_REASON for reason in self.skipped.values())
        if duplicate_count:
            details += f"; excluded {duplicate_count:,} repeats"
        logger.info(
            "  kept %s of %s utterances (%s), with %s",
            f"{len(self.selected_ids):,}",
            f"{len(self.calibrated_pool.pool):,}",
            format_duration(self.selected_seconds),
            details,
        )


def select_pseudo_labels(
    pool: PoolLike,
    hypotheses: HypothesesLike,
    calibrator: Calibrator | str | Path,
    *,
    settings: Settings,
    language_model: LanguageModelLike | None = None,
    other_systems: Sequence[HypothesesLike] = (),
    initial_wer: float | None = None,
) -> Iterator[Span]:
    """Select the hypotheses to train on, as weighted supervision.

    Args:
        pool: The untranscribed utterances, with durations.
        hypotheses: The recognizer's output for them.
        calibrator: The result of `fit_calibrator`, or the directory that it was written to.
        settings: Its `selection` section applies. An unset `unit` means `word`.
        language_model: The one that `calibrator` was fitted with, if any.
        other_systems: The pool hypotheses of the systems that it was fitted with, in that order.
        initial_wer: The seed model's dev WER as a fraction, by default `calibrator.dev_wer`.
            Unless `selection.target_wer` is set, the target WER is one minus this value.

    Returns:
        The spans of the selected utterances, ordered by utterance id and time.

    Raises:
        UserError: A hypothesis is not in `pool`, or the inputs do not match the calibrator's.
    """
    if not isinstance(calibrator, Calibrator):
        calibrator = read_calibrator(calibrator)
    selection = select_utterances(
        load_pool(pool),
        ConfidenceInputs(hypotheses, language_model, other_systems),
        calibrator,
        settings.selection,
        initial_wer=calibrator.dev_wer if initial_wer is None else initial_wer,
    )
    return selection.iterate_spans()


def select_utterances(
    pool: Utterances,
    inputs: ConfidenceInputs,
    calibrator: Calibrator,
    selection_settings: SelectionSettings,
    *,
    initial_wer: float,
) -> PseudoLabelSelection:
    """Decide which utterances to pseudo-label. `initial_wer` is a fraction."""
    calibrated_pool = CalibratedPool(pool, inputs, calibrator)
    by_word = _is_word_level(selection_settings)
    requested_target_wer = selection_settings.target_wer or max(0.0, 1 - initial_wer)
    target_wer, target_probabilities = calibrated_pool.relax_target(
        requested_target_wer, min_fraction=0 if by_word else selection_settings.min_share
    )
    confidences = calibrated_pool.max_confidences if by_word else target_probabilities
    is_confident = (confidences > CONFIDENCE_THRESHOLD).tolist()

    utterance_ids = calibrated_pool.utterance_ids
    transcript_hashes = calibrated_pool.transcript_hashes.tolist()
    ranking = calibrated_pool.estimated_wers.argsort(kind="stable")
    skipped = dict.fromkeys(pool.keys() - set(utterance_ids), EMPTY_HYPOTHESIS_REASON)
    transcript_counts: Counter[int] = Counter()
    selected_indices = []
    for index in ranking.tolist():
        if not is_confident[index]:
            skipped[utterance_ids[index]] = LOW_CONFIDENCE_REASON
        elif transcript_counts[transcript_hashes[index]] >= selection_settings.max_repeats:
            skipped[utterance_ids[index]] = DUPLICATE_REASON
        else:
            transcript_counts[transcript_hashes[index]] += 1
            selected_indices.append(index)

    kept = calibrated_pool.estimate_subset(np.array(selected_indices)) if selected_indices else None
    return PseudoLabelSelection(
        calibrated_pool=calibrated_pool,
        selection_settings=selection_settings,
        selected_ids=[utterance_ids[index] for index in sorted(selected_indices)],
        selected_seconds=float(calibrated_pool.durations[selected_indices].sum()),
        skipped=skipped,
        requested_target_wer=requested_target_wer,
        target_probabilities=target_probabilities,
        is_strict=calibrator.dev_wer < (selection_settings.strict_wer or 0),
        summary=SelectionSummary(target_wer, kept, _estimate_curve(calibrated_pool, ranking)),
    )


def _is_word_level(selection_settings: SelectionSettings) -> bool:
    return selection_settings.unit != "utterance"


def _estimate_curve(calibrated_pool: CalibratedPool, ranking: IndexArray) -> list[SubsetEstimate]:
    sizes = {len(ranking) * point // CURVE_POINT_COUNT for point in range(CURVE_POINT_COUNT + 1)}
    return [calibrated_pool.estimate_subset(ranking[:size]) for size in sorted(sizes) if size]
