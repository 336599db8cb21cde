"""Acquisition planning: which parts of the pool to transcribe, pseudo-label or skip."""

import math
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.plans import PSEUDO_LABEL_ACTION, SKIP_ACTION
from pyhardmine.annotation.records import AnnotationTask, Verdict
from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.confidence.inputs import ConfidenceInputs, HypothesesLike, LanguageModelLike
from pyhardmine.config.loading import load_settings
from pyhardmine.config.settings import MiningSettings, Settings
from pyhardmine.data.hypotheses import get_word_texts
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterances
from pyhardmine.selection.diversity_sampling import DiversitySampler
from pyhardmine.selection.error_scores import ErrorScores, compute_error_scores
from pyhardmine.selection.phrase_candidates import PhraseCandidateGenerator
from pyhardmine.selection.plan import AnnotationPlan, PlanEntry
from pyhardmine.selection.pool import (
    EMPTY_HYPOTHESIS_REASON,
    PoolLike,
    load_pool,
    validate_pool_ids,
)
from pyhardmine.selection.utterance_sampling import select_by_score, select_within_budget

if TYPE_CHECKING:
    from pyhardmine.detection import detector as detector_module
else:
    detector_module = import_lazily("pyhardmine.detection.detector")

MAX_PSEUDO_LABEL_ERROR_PROBABILITY = 0.5  # Of an utterance's most confident word.
NOISE_REASON = "likely noise"
UTTERANCE_STRATEGY_REASONS = {
    "random": "drawn at random",
    "least_confident": "among its speaker's least confident",
    "hard": "among its speaker's most likely to be wrong",
    "easy": "among its speaker's most likely to be correct",
}
UNUSABLE_VERDICTS = (Verdict.NO_SPEECH, Verdict.UNINTELLIGIBLE)


def plan_annotation(
    pool: PoolLike,
    hypotheses: HypothesesLike,
    ledger: Ledger | str | Path,
    *,
    budget_hours: float,
    detector: detector_module.Detector | str | Path | None = None,
    settings: Settings | None = None,
    language_model: LanguageModelLike | None = None,
    other_systems: Sequence[HypothesesLike] = (),
    skipped: Mapping[str, str] | None = None,
) -> AnnotationPlan:
    """Plan what to transcribe, pseudo-label and skip. No batch is added to the ledger.

    Args:
        pool: The untranscribed utterances, with durations.
        hypotheses: The recognizer's output for them.
        ledger: The record of earlier batches, or its directory, which need not exist yet. Audio
            that it has is not requested again.
        budget_hours: The total paid time, including the cost of the ledger's batches.
        detector: An error detector or its directory. Without one, word scores are used.
        settings: Its `mining` section gives the strategy and the cost model. By default, the
            default preset's.
        language_model: The one that `detector` was trained with, if any.
        other_systems: The pool hypotheses of the systems that it was trained with, in that order.
        skipped: The reason, by utterance id, for each utterance that pseudo-label selection
            excluded. If given, it decides between `pseudo-label` and `skip`.

    Raises:
        UserError: `budget_hours` is invalid, a hypothesis is not in `pool`, `pool` lacks the
            audio of a paid transcript, or there are neither word scores nor a detector.
    """
    if not math.isfinite(budget_hours) or budget_hours < 0:
        raise UserError(f"budget_hours={budget_hours} is invalid. Pass a finite number, 0 or more.")
    if settings is None:
        settings = load_settings()
    return plan_transcription(
        load_pool(pool),
        ConfidenceInputs(hypotheses, language_model, other_systems),
        ledger if isinstance(ledger, Ledger) else Ledger(ledger),
        budget_hours * 3600,
        settings.mining,
        detector=detector,
        skipped=skipped,
    )


def plan_transcription(
    pool: Utterances,
    inputs: ConfidenceInputs,
    ledger: Ledger,
    budget: Seconds,
    mining_settings: MiningSettings,
    *,
    detector: detector_module.Detector | str | Path | None = None,
    skipped: Mapping[str, str] | None = None,
) -> AnnotationPlan:
    """Implement `plan_annotation` for loaded inputs, with a total `budget` in paid seconds."""
    hypotheses = inputs.hypotheses
    validate_pool_ids(pool, hypotheses.nonempty_ids)
    if not mining_settings.uses_detector:
        detector = None
    elif isinstance(detector, str | Path):
        detector = detector_module.load_detector(detector)
    requires_scores = detector is None and mining_settings.strategy != "random"
    if requires_scores and hypotheses.nonempty_ids and np.isnan(hypotheses.scores).all():
        raise UserError(
            "The hypotheses have no word scores, so mining needs a detector. Pass one with "
            "--detector and a strategy that uses it, or set mining.strategy=random."
        )

    state = ledger.match_pool(pool, allow_unmatched=mining_settings.allow_unmatched)
    planner = _Planner(pool, compute_error_scores(inputs, detector), state, mining_settings)
    requests = planner.plan_requests(budget - state.committed_seconds)
    whole_ids = {entry.excerpt.utterance.id for entry in requests if entry.excerpt.is_whole}
    return AnnotationPlan(
        task=AnnotationTask.TRANSCRIBE,
        requests=tuple(requests),
        remainder=tuple(planner.plan_remainder(whole_ids, skipped)),
    )


class _Planner:
    def __init__(
        self,
        pool: Utterances,
        error_scores: ErrorScores,
        ledger_state: LedgerState,
        mining_settings: MiningSettings,
    ) -> None:
        self._pool = pool
        self._error_scores = error_scores
        self._ledger_state = ledger_state
        self._mining_settings = mining_settings
        self._coverage = ledger_state.get_coverage()
        self._utterance_ids = error_scores.hypotheses.nonempty_ids
        self._utterances = [pool[utterance_id] for utterance_id in self._utterance_ids]
        durations = np.array([utterance.duration for utterance in self._utterances], np.float32)
        self._is_noise = error_scores.detect_noise(durations)

    def plan_requests(self, budget: Seconds) -> list[PlanEntry]:
        """Select the audio to transcribe with the remaining `budget`, most valuable first."""
        if budget <= 0 or not self._utterances:
            return []
        if self._mining_settings.strategy in UTTERANCE_STRATEGY_REASONS:
            reasons = self._select_utterances(budget)
        else:
            reasons = self._select_phrases(budget)
        task = AnnotationTask.TRANSCRIBE
        return [
            PlanEntry.make_request(excerpt, task, reason, self._mining_settings)
            for excerpt, reason in reasons.items()
        ]

    def plan_remainder(
        self, requested_ids: set[str], skipped: Mapping[str, str] | None
    ) -> Iterator[PlanEntry]:
        """Yield a `pseudo-label` or `skip` entry for each utterance not in `requested_ids`."""
        scores = self._error_scores
        indices = {utterance_id: index for index, utterance_id in enumerate(self._utterance_ids)}
        # Lists are faster than arrays to index one element at a time.
        word_counts = scores.word_counts.tolist()
        expected_errors = scores.compute_expected_errors().tolist()
        is_noise = self._is_noise.tolist()
        min_probabilities = scores.compute_min_probabilities()
        has_confident_word = (min_probabilities < MAX_PSEUDO_LABEL_ERROR_PROBABILITY).tolist()
        for utterance_id, utterance in self._pool.items():
            if utterance_id in requested_ids:
                continue
            index = indices.get(utterance_id)
            if index is None:
                is_kept = False
                reason = EMPTY_HYPOTHESIS_REASON
            elif is_noise[index]:
                is_kept = False
                reason = NOISE_REASON
            else:
                is_kept = has_confident_word[index]
                reason = f"about {expected_errors[index]:.1f} errors in {word_counts[index]} words"
            if skipped is not None:
                is_kept = utterance_id not in skipped
                reason = skipped.get(utterance_id, reason)
            action = PSEUDO_LABEL_ACTION if is_kept else SKIP_ACTION
            # Few reasons are distinct, so interning saves a string per utterance.
            yield PlanEntry(Excerpt.from_utterance(utterance), action, 0.0, sys.intern(reason))

    def _select_utterances(self, budget: Seconds) -> dict[Excerpt, str]:
        mining_settings = self._mining_settings
        candidates = [
            utterance for utterance in self._utterances if not self._coverage.covers(utterance)
        ]
        if mining_settings.strategy == "random":
            random.Random(mining_settings.draw).shuffle(candidates)
            selected = select_within_budget(candidates, budget, mining_settings)
        else:
            scores = self._error_scores.utterance_scores
            if mining_settings.strategy == "easy":
                scores = -scores
            transcript_hashes = self._error_scores.transcript_hashes
            selected = select_by_score(
                candidates,
                dict(zip(self._utterance_ids, transcript_hashes.tolist(), strict=True)),
                dict(zip(self._utterance_ids, scores.tolist(), strict=True)),
                budget,
                mining_settings,
            )
        reason = UTTERANCE_STRATEGY_REASONS[mining_settings.strategy]
        return {Excerpt.from_utterance(utterance): reason for utterance in selected}

    def _select_phrases(self, budget: Seconds) -> dict[Excerpt, str]:
        generator = PhraseCandidateGenerator(
            self._utterances,
            self._error_scores,
            is_noise=self._is_noise,
            coverage=self._coverage,
            mining_settings=self._mining_settings,
        )
        sampler = self._make_sampler(budget)
        reasons = {}
        for phrase in sampler.select_phrases(generator.generate_candidates(budget), budget):
            text = " ".join(phrase.words)
            reasons[phrase.excerpt] = f"about {phrase.expected_errors:.1f} errors in: {text}"
        return reasons

    def _make_sampler(self, budget: Seconds) -> DiversitySampler:
        """Return a sampler that has recorded the ledger's clips and answers."""
        speaker_count = len({utterance.speaker for utterance in self._utterances})
        state = self._ledger_state
        total_budget = budget + state.committed_seconds
        sampler = DiversitySampler(seconds_per_speaker=total_budget / speaker_count)
        for task in AnnotationTask:
            for clip in state.list_clips(task):
                if clip.is_control or clip.utterance_id not in self._pool:
                    continue
                speaker = self._pool[clip.utterance_id].speaker
                if task is AnnotationTask.TRANSCRIBE:
                    sampler.record_phrase(speaker, get_word_texts(clip.hypothesis), clip.cost)
                if clip.id in state.answers:
                    is_usable = state.answers[clip.id].verdict not in UNUSABLE_VERDICTS
                    sampler.record_answer(speaker, is_usable=is_usable)
        return sampler
