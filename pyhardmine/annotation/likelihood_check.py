"""Checking typed transcripts against their audio, by their likelihood under a model.

Mined clips are those that the model gets wrong, so a correct transcript often scores below the
hypothesis. It still scores far above unrelated text of its length, which a wrong one does not.
"""

import math
import random
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from statistics import median
from typing import NamedTuple

from pyhardmine.annotation.plausibility import compute_similarity
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import Origin, Span
from pyhardmine.data.tables import Seconds
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.span_scores import score_spans

DECOY_COUNT = 5
MIN_THRESHOLD = 0.6
MAX_FALSE_HOLD_RATE = 0.03
MIN_SUPPORTING_SIMILARITY = 0.55
"""A transcript that is spelled this much like the hypothesis is of the same audio."""
MARGIN_SECONDS = 0.1
"""A clip is cut by the hypothesis's word times, which can shorten a misrecognized word."""
_DRAWS_PER_DECOY = 8


class TranscriptClaim(NamedTuple):
    """The normalized transcript and hypothesis of an interval of an utterance."""

    utterance_id: str
    start: Seconds
    end: Seconds
    words: Sequence[str]
    hypothesis: Sequence[str]


def measure_misfits(
    claims: Sequence[TranscriptClaim],
    dataset: DataDirectory,
    recognizer: Recognizer,
    decoy_words: Sequence[str],
    output_directory: Path,
) -> list[float]:
    """Locate each transcript's likelihood between the hypothesis's, 0, and unrelated text's, 1.

    Args:
        claims: The transcripts.
        dataset: Has their utterances, and the recognizer's features.
        recognizer: Has not been trained on them.
        decoy_words: Running text in their language, from which unrelated text is drawn.
        output_directory: For scratch files and logs.

    Returns:
        Infinity for a transcript that is too long to align, and 0 for one that is spelled like
        the hypothesis, or where there is no evidence.
    """
    spans = []
    for claim in claims:
        generator = random.Random(" ".join(claim.words))
        decoys = [_draw_decoy(claim.words, decoy_words, generator) for _ in range(DECOY_COUNT)]
        start = max(0, claim.start - MARGIN_SECONDS)
        end = min(dataset[claim.utterance_id].duration, claim.end + MARGIN_SECONDS)
        spans += [
            Span(claim.utterance_id, start, end, tuple(words), Origin.HUMAN)
            for words in (claim.words, claim.hypothesis, *decoys)
        ]
    scores = score_spans(recognizer, dataset, spans, output_directory) if spans else None
    if scores is None:
        return [0.0] * len(claims)
    return [
        0.0 if _resembles_hypothesis(claim) else _compute_misfit(*row)
        for claim, row in zip(claims, batched(scores, 2 + DECOY_COUNT, strict=True), strict=True)
    ]


def _resembles_hypothesis(claim: TranscriptClaim) -> bool:
    similarity = compute_similarity(" ".join(claim.words), " ".join(claim.hypothesis))
    return similarity >= MIN_SUPPORTING_SIMILARITY


def choose_threshold(correct_misfits: Sequence[float]) -> float:
    """Return the misfit above which to hold, given those of transcripts known to be correct.

    Under a poor model, or with many words out of vocabulary, correct transcripts fit badly too.
    """
    if not correct_misfits:
        return MIN_THRESHOLD
    held_count = int(MAX_FALSE_HOLD_RATE * len(correct_misfits))
    return max(MIN_THRESHOLD, sorted(correct_misfits, reverse=True)[held_count])


def _draw_decoy(words: Sequence[str], text: Sequence[str], generator: random.Random) -> list[str]:
    """Return consecutive words of `text` that have about as many letters as `words`."""
    letter_count = sum(map(len, words))

    def draw_words() -> list[str]:
        start = generator.randrange(len(text))
        decoy: list[str] = []
        decoy_letter_count = 0
        while not decoy or decoy_letter_count < letter_count - 1:
            decoy.append(text[(start + len(decoy)) % len(text)])
            decoy_letter_count += len(decoy[-1])
        return decoy

    draws = (draw_words() for _ in range(_DRAWS_PER_DECOY))
    return min(draws, key=lambda decoy: abs(sum(map(len, decoy)) - letter_count))


def _compute_misfit(score: float, hypothesis_score: float, *decoy_scores: float) -> float:
    if not math.isfinite(hypothesis_score):
        return 0.0
    if not math.isfinite(score):
        return math.inf
    finite_scores = list(filter(math.isfinite, decoy_scores))
    if not finite_scores or hypothesis_score <= median(finite_scores):
        return 0.0
    return (hypothesis_score - score) / (hypothesis_score - median(finite_scores))
