"""Conversion of calibrated hypotheses to weighted supervision spans."""

from collections.abc import Iterator

import numpy as np

from pyhardmine.data.hypotheses import Float64Array, HypothesisSet, IndexArray
from pyhardmine.data.supervision import Origin, Span
from pyhardmine.data.utterances import Utterances

CONFIDENCE_THRESHOLD = 0.5
STRICT_CONFIDENCE_THRESHOLD = 0.95
TIME_DECIMALS = 3
WEIGHT_DECIMALS = 2


def make_weighted_spans(
    utterances: Utterances,
    hypotheses: HypothesisSet,
    *,
    weight: float,
    by_word: bool,
    is_strict: bool = False,
) -> Iterator[Span]:
    """Yield spans that cover each utterance, one for each run of words with the same weight.

    Args:
        utterances: Provides the utterance durations.
        hypotheses: Non-empty hypotheses whose scores are P(word is correct).
        weight: The factor applied to every span's weight.
        by_word: Give a word whose confidence is at most `CONFIDENCE_THRESHOLD` that confidence as
            its weight. Otherwise every word has weight 1, and each utterance is one span.
        is_strict: With `by_word`, a word of confidence at most `STRICT_CONFIDENCE_THRESHOLD` has
            the weight P(correct) - P(wrong), or 0 if that is negative.
    """
    utterance_ids = list(hypotheses)
    utterance_indices = np.repeat(np.arange(len(utterance_ids)), hypotheses.word_counts)
    durations = np.array([utterances[utterance_id].duration for utterance_id in utterance_ids])
    word_ends = _compute_word_ends(hypotheses, utterance_indices, durations)
    word_starts = np.roll(word_ends, 1)
    word_starts[hypotheses.word_offsets[:-1]] = 0

    word_weights = np.ones(len(utterance_indices))
    if by_word and is_strict:
        margins = (2 * hypotheses.scores - 1).clip(min=0).round(WEIGHT_DECIMALS)
        word_weights = np.where(hypotheses.scores > STRICT_CONFIDENCE_THRESHOLD, 1, margins)
    elif by_word:
        is_confident = hypotheses.scores > CONFIDENCE_THRESHOLD
        word_weights = np.where(is_confident, 1, hypotheses.scores.round(WEIGHT_DECIMALS))

    is_span_start = np.ones(len(utterance_indices), bool)
    is_span_start[1:] = (np.diff(word_weights) != 0) | (np.diff(utterance_indices) != 0)
    start_offsets = np.flatnonzero(is_span_start)
    end_offsets = np.append(start_offsets[1:], len(utterance_indices))
    span_starts = word_starts[start_offsets]
    span_ends = word_ends[end_offsets - 1]

    span_indices = is_span_start.cumsum() - 1
    midpoints = (hypotheses.starts + hypotheses.durations / 2).round(TIME_DECIMALS)
    midpoints = midpoints.clip(span_starts[span_indices], span_ends[span_indices])

    # Slicing Python tuples is much faster than converting an array slice for each span.
    texts = tuple(hypotheses.texts)
    word_midpoints = tuple(midpoints.tolist())
    for utterance_index, start, end, span_weight, start_offset, end_offset in zip(
        utterance_indices[start_offsets].tolist(),
        span_starts.tolist(),
        span_ends.tolist(),
        (word_weights[start_offsets] * weight).tolist(),
        start_offsets.tolist(),
        end_offsets.tolist(),
        strict=True,
    ):
        yield Span(
            utterance_id=utterance_ids[utterance_index],
            start=start,
            end=end,
            words=texts[start_offset:end_offset],
            origin=Origin.AUTOMATIC,
            weight=span_weight,
            word_midpoints=word_midpoints[start_offset:end_offset],
        )


def _compute_word_ends(
    hypotheses: HypothesisSet, utterance_indices: IndexArray, durations: Float64Array
) -> Float64Array:
    """Return non-decreasing end times that divide each pause between its two words."""
    limits = durations[utterance_indices]
    next_starts = np.roll(hypotheses.starts, -1)
    pause_midpoints = ((hypotheses.starts + hypotheses.durations + next_starts) / 2).clip(0, limits)
    # An offset per utterance restarts the running maximum at every utterance boundary.
    offsets = utterance_indices * (limits.max() + 1)
    monotonic_ends = np.maximum.accumulate(pause_midpoints + offsets) - offsets
    ends: Float64Array = np.minimum(monotonic_ends.round(TIME_DECIMALS), limits)
    ends[hypotheses.word_offsets[1:] - 1] = durations
    return ends
