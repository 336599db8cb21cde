"""Word error rate, counted as Kaldi's compute-wer counts it."""

import struct
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.tables import LazyTranscripts
from pyhardmine.scoring.transcripts import (
    TranscriptsLike,
    load_hypothesis_transcripts,
    load_transcripts,
)

try:
    import kaldialign
except ModuleNotFoundError:  # It has no wheels for Python 3.15.
    from pyhardmine.scoring import levenshtein as kaldialign

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from pyhardmine.scoring import batch_levenshtein
else:
    batch_levenshtein = import_lazily("pyhardmine.scoring.batch_levenshtein")

MIN_BATCHED_UTTERANCES = 5000
"""Fewer are aligned one at a time, which is faster than importing NumPy."""
MAX_UTTERANCE_WORDS = 30_000
"""The limit on one alignment, whose time and memory are quadratic in the word count."""

_EXCERPT_WORDS = 6


class ErrorCounts(NamedTuple):
    """The edit operations that turn references into hypotheses."""

    reference_words: int = 0
    insertions: int = 0
    deletions: int = 0
    substitutions: int = 0

    @property
    def total(self) -> int:
        """The number of errors."""
        return self.insertions + self.deletions + self.substitutions

    @property
    def deletion_penalized_total(self) -> int:
        """The errors, plus the number of words by which the hypotheses are too short.

        This ranks teachers. A student learns its teacher's deletions, so without the penalty
        the deletion rate grows with each round of self-training.
        """
        return self.total + max(0, self.deletions - self.insertions)

    @property
    def wer(self) -> float | None:
        """The word error rate in percent, or None without reference words."""
        return 100 * self.total / self.reference_words if self.reference_words else None


class ScoreSummary(NamedTuple):
    """The word and sentence error counts that compute-wer reports."""

    errors: ErrorCounts
    sentence_count: int
    sentence_error_count: int


def compute_wer(references: TranscriptsLike, hypotheses: TranscriptsLike) -> ErrorCounts:
    """Count the word errors of `hypotheses`. Words are compared exactly, after Unicode composition.

    Example:
        >>> compute_wer({"u1": "pay my bill now"}, {"u1": ["pay", "the", "bill", "now"]}).wer
        25.0

    Args:
        references: A `DataDirectory`, a `HypothesisSet`, the path of a Kaldi `text` file or of
            a directory with one, or a mapping of utterance id to a string or a list of words.
        hypotheses: In any of the same forms. Utterances without a reference are ignored.

    Raises:
        UserError: An argument has another form, or a reference has no hypothesis.
    """
    return score_transcripts(references, hypotheses).errors


def score_transcripts(references: TranscriptsLike, hypotheses: TranscriptsLike) -> ScoreSummary:
    """Count word and sentence errors. The arguments are those of `compute_wer`."""
    reference_words = load_transcripts(references, "references")
    hypothesis_words = load_hypothesis_transcripts(hypotheses, reference_words)
    counts = _count_errors_in_batches(reference_words, hypothesis_words)
    if counts is None:
        return summarize_errors(count_errors_by_utterance(reference_words, hypothesis_words))
    return ScoreSummary(
        errors=ErrorCounts(*counts.sum(axis=0).tolist()),
        sentence_count=len(counts),
        sentence_error_count=int(counts[:, 1:].any(axis=1).sum()),
    )


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    """Count the errors in one utterance."""
    if reference == hypothesis:
        return ErrorCounts(len(reference))
    _validate_lengths(reference, hypothesis)
    edits = kaldialign.edit_distance(_compose_words(reference), _compose_words(hypothesis))
    return ErrorCounts(len(reference), int(edits["ins"]), int(edits["del"]), int(edits["sub"]))


def count_errors_by_utterance(
    references: Mapping[str, Sequence[str]], hypotheses: Mapping[str, Sequence[str]]
) -> list[ErrorCounts]:
    """Count the errors in each utterance, in the order of `references`."""
    counts = _count_errors_in_batches(references, hypotheses)
    if counts is not None:
        return list(map(ErrorCounts._make, counts.tolist()))
    return [
        count_errors(reference, hypotheses[utterance_id])
        for utterance_id, reference in references.items()
    ]


def _count_errors_in_batches(
    references: Mapping[str, Sequence[str]], hypotheses: Mapping[str, Sequence[str]]
) -> NDArray[np.intp] | None:
    """Return the fields of `ErrorCounts` for each utterance, if both sides are large text files."""
    if not isinstance(references, LazyTranscripts) or not isinstance(hypotheses, LazyTranscripts):
        return None
    if len(references) < MIN_BATCHED_UTTERANCES:
        return None
    utterance_ids = list(references)
    counts, skipped_indices = batch_levenshtein.count_edits(
        references.get_texts(utterance_ids),
        hypotheses.get_texts(utterance_ids),
        MAX_UTTERANCE_WORDS,
    )
    for index in skipped_indices:
        utterance_id = utterance_ids[index]
        counts[index] = count_errors(references[utterance_id], hypotheses[utterance_id])
    return counts


def sum_error_counts(counts: Sequence[ErrorCounts]) -> ErrorCounts:
    """Add error counts field by field."""
    columns = zip(*counts, strict=True)
    return ErrorCounts(*map(sum, columns))


def summarize_errors(counts: Sequence[ErrorCounts]) -> ScoreSummary:
    """Summarize the error counts of individual utterances."""
    return ScoreSummary(
        errors=sum_error_counts(counts),
        sentence_count=len(counts),
        sentence_error_count=sum(errors.total > 0 for errors in counts),
    )


def align_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """Return aligned pairs of a reference word and a hypothesis word, with "" for a gap."""
    _validate_lengths(reference, hypothesis)
    return list(kaldialign.align(_compose_words(reference), _compose_words(hypothesis), ""))


def format_kaldi_summary(summary: ScoreSummary, metric_name: str = "WER") -> str:
    """Format `summary` as the three lines that compute-wer prints."""
    errors = summary.errors
    error_rate = _format_percentage(errors.total, errors.reference_words)
    ser = _format_percentage(summary.sentence_error_count, summary.sentence_count)
    return (
        f"%{metric_name} {error_rate} [ {errors.total} / {errors.reference_words}, "
        f"{errors.insertions} ins, {errors.deletions} del, {errors.substitutions} sub ]\n"
        f"%SER {ser} [ {summary.sentence_error_count} / {summary.sentence_count} ]\n"
        f"Scored {summary.sentence_count} sentences, 0 not present in hyp."
    )


def _compose_words(words: Sequence[str]) -> Sequence[str]:
    """Apply Unicode's canonical composition, so that two encodings of one word are equal."""
    if unicodedata.is_normalized("NFC", " ".join(words)):
        return words
    return [unicodedata.normalize("NFC", word) for word in words]


def _format_percentage(numerator: int, denominator: int) -> str:
    """Round through single precision, so that the last digit matches Kaldi's."""
    if denominator == 0:
        return "undefined"
    (percentage,) = struct.unpack("f", struct.pack("f", 100 * numerator / denominator))
    return f"{percentage:.2f}"


def _validate_lengths(reference: Sequence[str], hypothesis: Sequence[str]) -> None:
    if len(reference) > MAX_UTTERANCE_WORDS or len(hypothesis) > MAX_UTTERANCE_WORDS:
        excerpt = " ".join(max(reference, hypothesis, key=len)[:_EXCERPT_WORDS])
        raise UserError(
            f"The utterance '{excerpt} ...' has over {MAX_UTTERANCE_WORDS:,} words. Split it."
        )
