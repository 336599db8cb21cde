"""The start of stage 8: holding out the paid transcripts that do not fit their audio."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import override

from pyhardmine.annotation.controls import load_control_source, sample_known_clips
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.likelihood_check import (
    MIN_THRESHOLD,
    TranscriptClaim,
    choose_threshold,
    measure_misfits,
)
from pyhardmine.annotation.overlay import make_clip_span, make_clip_utterance
from pyhardmine.annotation.records import AnswerKey, Label
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.hypotheses import get_word_texts
from pyhardmine.data.tags import remove_tags
from pyhardmine.execution.step import Step, run_step
from pyhardmine.pipeline.tuning import get_decode_directory
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.protocols import Recognizer

logger = logging.getLogger(__name__)

FAILED_FILE = "failed.json"
CALIBRATION_CLIP_COUNT = 300


@dataclass(frozen=True, kw_only=True)
class CheckTranscripts(Step):
    """Writes the keys of the transcripts that fail the likelihood check.

    Attributes:
        labels: Matched to `pool`.
        dev: Its transcripts supply unrelated text, and calibrate the threshold.
        dev_hypotheses: From the recognizer whose hypotheses the transcribers were shown.
    """

    labels: Sequence[Label]
    recognizer: Recognizer
    pool: DataDirectory
    dev: DataDirectory
    dev_hypotheses: Path

    @property
    @override
    def title(self) -> str:
        return "Checking the paid transcripts"

    @override
    def run(self) -> None:
        pool_claims = {}
        detached_claims = {}
        detached_utterances = {}
        for label in self.labels:
            clip = label.clip
            words = remove_tags(self.dev.normalizer(label.text or ""))
            hypothesis = remove_tags(get_word_texts(clip.hypothesis))
            if not words:
                continue
            utterance = self.pool[clip.utterance_id]
            if span := make_clip_span(clip, utterance, words):
                claim = TranscriptClaim(utterance.id, span.start, span.end, words, hypothesis)
                pool_claims[label.key] = claim
            else:
                detached_utterances[clip.id] = make_clip_utterance(clip, utterance)
                claim = TranscriptClaim(clip.id, 0, clip.duration, words, hypothesis)
                detached_claims[label.key] = claim
        misfits = self._measure_misfits(pool_claims, self.pool)
        if detached_claims:
            write_data_directory(self.output_directory / "recut", detached_utterances)
            dataset = DataDirectory(self.output_directory / "recut")
            self.recognizer.prepare_features(dataset)
            misfits |= self._measure_misfits(detached_claims, dataset)
        threshold = MIN_THRESHOLD
        if max(misfits.values(), default=0) > threshold:
            threshold = self._calibrate_threshold()
        failed_keys = [key for key, misfit in misfits.items() if misfit > threshold]
        write_json(self.output_directory / FAILED_FILE, failed_keys)

    def _calibrate_threshold(self) -> float:
        source = load_control_source(self.dev.path, self.dev_hypotheses)
        clips = sample_known_clips(source, CALIBRATION_CLIP_COUNT, random.Random(0))
        claims = {
            index: TranscriptClaim(
                clip.excerpt.utterance.id,
                clip.excerpt.start,
                clip.excerpt.end,
                (clip.reference or "").split(),
                remove_tags(get_word_texts(clip.hypothesis)),
            )
            for index, clip in enumerate(clips)
        }
        threshold = choose_threshold(list(self._measure_misfits(claims, self.dev).values()))
        if threshold > MIN_THRESHOLD:
            logger.info(
                "  The model fits some of dev's correct text poorly, so the threshold is %.2f and "
                "not %.2f, and more wrong transcripts will pass.",
                threshold,
                MIN_THRESHOLD,
            )
        return threshold

    def _measure_misfits[Key](
        self, claims: dict[Key, TranscriptClaim], dataset: DataDirectory
    ) -> dict[Key, float]:
        decoy_words = [
            word for words in self.dev.transcripts.values() for word in remove_tags(words)
        ]
        misfits = measure_misfits(
            list(claims.values()), dataset, self.recognizer, decoy_words, self.output_directory
        )
        return dict(zip(claims, misfits, strict=True))


def check_transcripts(
    ledger: Ledger,
    ledger_state: LedgerState,
    recognizer: Recognizer,
    work_directory: WorkDirectory,
) -> None:
    """Check every typed transcript of a matched state, and record the failures in the ledger."""
    corpus = work_directory.corpus
    output_directory = work_directory.transcript_checks
    labels = [
        label
        for clip in ledger_state.list_clips()
        if not clip.is_control and clip.utterance_id in corpus.pool
        for label in ledger_state.list_answers(clip.id)
        if label.answer.transcript
    ]
    if not labels:
        return
    # With a budget of zero, stage 6 collects nothing, but the ledger may have earlier answers.
    dev_hypotheses = work_directory.dev_hypotheses
    if not dev_hypotheses.exists():
        dev_hypotheses = get_decode_directory(recognizer, corpus.dev)
    step = CheckTranscripts(
        output_directory=output_directory,
        labels=labels,
        recognizer=recognizer,
        pool=corpus.pool,
        dev=corpus.dev,
        dev_hypotheses=dev_hypotheses,
    )
    run_step(step)
    ledger.record_failed_checks(read_json(output_directory / FAILED_FILE, list[AnswerKey]))
