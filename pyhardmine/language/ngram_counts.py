"""Counting the n-grams of an encoded text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.messages import show_progress
from pyhardmine.formats.ngram_trie import IndexArray, NgramTable

type CountArray = NDArray[np.int32]

MAX_TOKEN_COUNT = 2**31 - 1
MAX_PARTITION_COUNT = 32
"""Each partition scans the whole text, and sorts only its own n-grams."""
MIN_PARTITION_TOKENS = 1 << 18
_NO_NGRAM = -1


@dataclass(frozen=True)
class NgramCounts:
    """How often each n-gram occurs.

    Attributes:
        tables: The n-grams of each order, bigrams first. None is empty.
        counts: By row, for each order, unigrams first.
    """

    tables: Sequence[NgramTable]
    counts: Sequence[CountArray]


def count_indices(indices: IndexArray, size: int) -> CountArray:
    """Count each index below `size`, without the 64-bit copies that `np.bincount` makes."""
    counts = np.zeros(size, np.int32)
    np.add.at(counts, indices, np.int32(1))
    return counts


def count_ngrams(text: IndexArray, *, order: int, symbol_count: int, end_id: int) -> NgramCounts:
    """Count the n-grams of every order up to `order`.

    Args:
        text: The word ids of every sentence, each between the ids of <s> and </s>. It is
            overwritten.
        order: The highest order.
        symbol_count: Exceeds every word id.
        end_id: The id of </s>, which no n-gram continues.
    """
    tables: list[NgramTable] = []
    counts = [count_indices(text, symbol_count)]
    # From here on, `text` holds the row of the n-gram that starts at each position.
    for ngram_order in range(2, order + 1):
        is_extensible = text[1:] != _NO_NGRAM if tables else text[:-1] != end_id
        next_rows = np.full_like(text, _NO_NGRAM) if ngram_order < order else None
        table, ngram_counts = _extend_ngrams(
            text, is_extensible, counts[-1], next_rows, f"{ngram_order}-gram counts"
        )
        if len(table) == 0:
            break
        tables.append(table)
        counts.append(ngram_counts)
        if next_rows is not None:
            text[:] = next_rows
    return NgramCounts(tables, counts)


def _extend_ngrams(
    rows: IndexArray,
    is_extensible: NDArray[np.bool_],
    history_counts: CountArray,
    next_rows: IndexArray | None,
    title: str,
) -> tuple[NgramTable, CountArray]:
    """Count the n-grams of the next order, which are pairs of rows at consecutive positions.

    Args:
        rows: The n-gram that starts at each position, or `_NO_NGRAM`.
        is_extensible: For each position but the last, whether its sentence has another word.
        history_counts: How often each row occurs.
        next_rows: Receives the new table's row for each position.
        title: Of the progress bar.
    """
    # The pages beyond the last distinct n-gram are never touched, and so take no memory.
    histories, suffixes, counts = (np.empty(len(rows), np.int32) for _ in range(3))
    row_count = 0
    for start, end in show_progress(_partition_rows(history_counts), title):
        positions = np.flatnonzero((rows[:-1] >= start) & (rows[:-1] < end) & is_extensible)
        keys = rows[positions].astype(np.int64) << 32 | rows[positions + 1]
        if next_rows is None:
            keys, key_counts = np.unique(keys, return_counts=True)
        else:
            keys, key_indices, key_counts = np.unique(keys, return_inverse=True, return_counts=True)
            next_rows[positions] = row_count + key_indices
        new_rows = slice(row_count, row_count + len(keys))
        histories[new_rows] = keys >> 32
        suffixes[new_rows] = keys & 0xFFFFFFFF
        counts[new_rows] = key_counts
        row_count += len(keys)
    table = NgramTable(histories[:row_count], suffixes[:row_count], len(history_counts))
    return table, counts[:row_count]


def _partition_rows(counts: CountArray) -> list[tuple[int, int]]:
    """Split a table's rows into ranges that occur about equally often."""
    cumulative_counts = counts.cumsum(dtype=np.int32)
    total_count = int(cumulative_counts[-1])
    step = max(MIN_PARTITION_TOKENS, total_count // MAX_PARTITION_COUNT)
    boundaries = cumulative_counts.searchsorted(np.arange(step, total_count, step, dtype=np.int32))
    return list(pairwise(sorted({0, *boundaries.tolist(), len(counts)})))
