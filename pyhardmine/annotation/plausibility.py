"""Quality checks that need no model: speaking rate, repeated text, and shifted rows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
from rapidfuzz.distance import Indel

from pyhardmine.annotation.records import AnnotationBatch, Answer, AnswerKey, Label
from pyhardmine.data.tags import TAG

TOO_FAST_REASON = "more text than can be spoken in the clip"
REPEATED_REASON = "the same text as the rows beside it"
SHIFTED_REASON = "it fits a neighboring row"

# Twice the rate of fast speech, after an allowance for the words that a clip cuts through.
MAX_LETTERS_PER_SECOND = 40
EXTRA_LETTER_COUNT = 20
MIN_REPEAT_COUNT = 3
MAX_UNRELATED_SIMILARITY = 0.45

_ROW_OFFSETS = (0, 1, -1, 2, -2)
# In units of similarity. One row gains at most 1 from a shift, and typically 0.5.
_SHIFT_START_COST = 1.0
_SHIFTED_ROW_COST = 0.1


def _get_letters(text: str) -> str:
    return "".join(filter(str.isalnum, TAG.sub("", text).casefold()))


def compute_similarity(first: str, second: str) -> float:
    """Return how alike two texts are, from 0 to 1, ignoring case, spaces, tags and punctuation."""
    return Indel.normalized_similarity(_get_letters(first), _get_letters(second))


def find_implausible_answers(
    batch: AnnotationBatch, answers: Mapping[str, Answer]
) -> Iterator[tuple[AnswerKey, str]]:
    """Yield those of one file's answers for a batch that must be reviewed, with the reason."""
    rows = {
        row_index: Label(clip, answers[clip.id])
        for row_index, clip in enumerate(batch.clips)
        if clip.id in answers
    }
    rows = {row_index: label for row_index, label in rows.items() if label.text}
    typed_labels = [label for label in rows.values() if label.answer.transcript]
    if not typed_labels:
        return
    findings = (
        (filter(_is_too_fast, typed_labels), TOO_FAST_REASON),
        (_find_repeats(typed_labels), REPEATED_REASON),
        (_find_shifted_rows(batch, rows), SHIFTED_REASON),
    )
    for labels, reason in findings:
        for label in labels:
            yield label.key, reason


def _is_too_fast(label: Label) -> bool:
    max_letter_count = MAX_LETTERS_PER_SECOND * label.clip.duration + EXTRA_LETTER_COUNT
    return len(_get_letters(label.text or "")) > max_letter_count


def _find_repeats(labels: Sequence[Label]) -> list[Label]:
    """Find text that fills consecutive rows, and resembles the hypothesis of none of them."""

    def get_unrelated_text(label: Label) -> str:
        text = label.text or ""
        if compute_similarity(text, label.clip.hypothesis_text) > MAX_UNRELATED_SIMILARITY:
            return ""
        return _get_letters(text)

    repeated_texts = {
        text
        for text, run in groupby(labels, get_unrelated_text)
        if text and len(list(run)) >= MIN_REPEAT_COUNT
    }
    return [label for label in labels if _get_letters(label.text or "") in repeated_texts]


def _find_shifted_rows(batch: AnnotationBatch, rows: dict[int, Label]) -> list[Label]:
    """Find runs of rows whose transcripts fit the hypotheses a row or two away.

    A Viterbi search gives each row an offset. A `right` says nothing about its offset, and so
    takes that of the rows around it.
    """

    def compute_gain(row_index: int, offset: int) -> float:
        label = rows[row_index]
        gain = -_SHIFTED_ROW_COST if offset else 0.0
        if label.answer.transcript:
            # A row whose neighbor is beyond the batch is compared with its own hypothesis.
            has_neighbor = 0 <= row_index + offset < len(batch.clips)
            clip = batch.clips[row_index + offset] if has_neighbor else label.clip
            gain += compute_similarity(label.text or "", clip.hypothesis_text)
        return gain

    state_count = len(_ROW_OFFSETS)
    transition_costs = _SHIFT_START_COST * (1 - np.eye(state_count))
    transition_costs[:, 0] = 0
    scores = -transition_costs[0]
    backpointers = []
    for row_index in rows:
        path_scores = scores[:, None] - transition_costs
        backpointers.append(path_scores.argmax(axis=0))
        gains = [compute_gain(row_index, offset) for offset in _ROW_OFFSETS]
        scores = path_scores.max(axis=0) + gains

    shifted_labels = []
    state = scores.argmax()
    for label, previous_states in zip(reversed(rows.values()), reversed(backpointers), strict=True):
        if state != 0:
            shifted_labels.append(label)
        state = previous_states[state]
    return shifted_labels
