"""Counting the word errors of many utterances at once, with Kaldi's choice among equal costs."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

UTTERANCES_PER_BLOCK = 10_000
"""Texts are encoded in blocks, which bounds memory."""
WORDS_PER_BATCH = 1 << 15
"""Of one side, with padding. A batch of this size stays in the processor's cache."""

_KEY_BYTES = 8
_KEY_MASKS = np.array([256**length - 1 for length in range(_KEY_BYTES + 1)], np.uint64)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_IS_WORD_BYTE = bytes(code > 127 or not chr(code).isspace() for code in range(256))


class _EncodedTranscripts(NamedTuple):
    """The word keys of all utterances in one array, and where each utterance is."""

    keys: NDArray[np.uint64]
    start_offsets: NDArray[np.intp]
    lengths: NDArray[np.intp]

    def get_batch(self, indices: NDArray[np.intp]) -> NDArray[np.uint64]:
        """Return shape (longest length, utterances), with arbitrary padding."""
        positions = np.arange(self.lengths[indices].max())[:, None]
        return self.keys.take(self.start_offsets[indices] + positions, mode="clip")


def _encode_texts(texts: Sequence[str]) -> _EncodedTranscripts:
    """Split as `str.split` does, but without creating an object for each word."""
    texts = [text if text.isascii() else _convert_to_byte_string(text) for text in texts]
    content = " ".join(["", *texts, " " * _KEY_BYTES]).encode("latin-1")
    is_word = np.frombuffer(content.translate(_IS_WORD_BYTE), np.bool_)
    boundaries = np.flatnonzero(is_word[1:] != is_word[:-1]) + 1
    starts = boundaries[::2].copy()
    text_ends = (np.fromiter(map(len, texts), np.intp, len(texts)) + 1).cumsum()
    end_offsets = starts.searchsorted(text_ends)
    lengths = np.diff(end_offsets, prepend=0)
    keys = _compute_keys(content, starts, boundaries[1::2] - starts)
    return _EncodedTranscripts(keys, end_offsets - lengths, lengths)


def _convert_to_byte_string(text: str) -> str:
    """Return composed text with ASCII spaces, as one character for each of its UTF-8 bytes."""
    return unicodedata.normalize("NFC", " ".join(text.split())).encode().decode("latin-1")


def _compute_keys(
    content: bytes, starts: NDArray[np.intp], sizes: NDArray[np.intp]
) -> NDArray[np.uint64]:
    """Return the bytes of each word as a number, or a 64-bit hash of them if there are over 8."""
    chunks = np.ndarray(len(content) - _KEY_BYTES + 1, "<u8", content, strides=(1,))
    keys: NDArray[np.uint64] = chunks[starts] & _KEY_MASKS.take(sizes, mode="clip")
    offset = _KEY_BYTES
    rows = np.flatnonzero(sizes > offset)
    while len(rows) > 0:
        hashes = keys[rows]
        for _ in range(2):  # after which every bit depends on every byte
            hashes *= _HASH_MULTIPLIER
            hashes ^= hashes >> 32
        masks = _KEY_MASKS.take(sizes[rows] - offset, mode="clip")
        keys[rows] = hashes ^ (chunks[starts[rows] + offset] & masks)
        offset += _KEY_BYTES
        rows = rows[sizes[rows] > offset]
    return keys


def count_edits(
    reference_texts: Sequence[str], hypothesis_texts: Sequence[str], max_length: int
) -> tuple[NDArray[np.intp], list[int]]:
    """Count the word edits in pairs of texts without NUL, after canonical composition.

    Returns:
        Shape (utterances, 4): the reference words, insertions, deletions and substitutions. And
        the indices of the pairs that were skipped, because one side exceeds `max_length` words.
    """
    counts = np.zeros((len(reference_texts), 4), np.intp)
    skipped_indices = []
    for start in range(0, len(counts), UTTERANCES_PER_BLOCK):
        block = slice(start, start + UTTERANCES_PER_BLOCK)
        reference = _encode_texts(reference_texts[block])
        hypothesis = _encode_texts(hypothesis_texts[block])
        lengths = np.maximum(reference.lengths, hypothesis.lengths)
        long_indices, pending_indices = np.split(
            (-lengths).argsort(), [np.count_nonzero(lengths > max_length)]
        )
        skipped_indices += sorted((start + long_indices).tolist())
        while len(pending_indices) > 0:
            batch_size = 1 + WORDS_PER_BATCH // (1 + lengths[pending_indices[0]])
            indices, pending_indices = np.split(pending_indices, [batch_size])
            counts[start + indices] = _align_batch(reference, hypothesis, indices)
    return counts, skipped_indices


def _align_batch(
    reference: _EncodedTranscripts, hypothesis: _EncodedTranscripts, indices: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return the rows of `count_edits` for some utterances.

    The cost matrices are filled one anti-diagonal at a time, since its cells are independent. A
    cell packs, from its highest bits, the cost, a rank that breaks ties, and the deletion count.
    So one minimum selects the best operation, and no backtrace is needed.
    """
    reference_keys = reference.get_batch(indices)
    reversed_keys = hypothesis.get_batch(indices)[::-1]
    row_count = len(reference_keys)
    column_count = len(reversed_keys)
    max_cost = max(row_count, column_count) + 1
    rank_unit = 1 << max_cost.bit_length()
    cost_unit = 4 * rank_unit
    cell_type = np.min_scalar_type(rank_unit * cost_unit - 1).type
    without_rank = ~cell_type(3 * rank_unit)

    final_rows = reference.lengths[indices]
    final_diagonals = final_rows + hypothesis.lengths[indices]
    results = np.zeros(len(indices), cell_type)
    # Each has shape (rows + 1, utterances).
    second_last, last, current = np.zeros((3, row_count + 1, len(indices)), cell_type)
    for diagonal in range(1, row_count + column_count + 1):
        start = max(1, diagonal - column_count)
        end = min(row_count + 1, diagonal)
        previous_rows = slice(start - 1, end - 1)
        columns = slice(column_count - diagonal + start, column_count - diagonal + end)
        cells = (reference_keys[previous_rows] != reversed_keys[columns]) * cell_type(cost_unit)
        cells += second_last[previous_rows] + 2 * rank_unit
        np.minimum(cells, last[previous_rows] + (cost_unit + rank_unit + 1), out=cells)  # deletion
        np.minimum(cells, last[start:end] + cost_unit, out=cells)  # insertion
        np.bitwise_and(cells, without_rank, out=current[start:end])
        if diagonal <= column_count:
            current[0] = diagonal * cost_unit
        if diagonal <= row_count:
            current[diagonal] = diagonal * (cost_unit + 1)
        finished = np.flatnonzero(final_diagonals == diagonal)
        results[finished] = current[final_rows[finished], finished]
        second_last, last, current = last, current, second_last
    deletions = (results % rank_unit).astype(np.intp)
    insertions = deletions + hypothesis.lengths[indices] - final_rows
    substitutions = (results // cost_unit).astype(np.intp) - insertions - deletions
    return np.column_stack([final_rows, insertions, deletions, substitutions])
