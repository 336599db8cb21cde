"""Back-off language models as arrays, for models too large for one Python object per n-gram."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhardmine.formats.arpa import MIN_LOG_PROBABILITY, ArpaModel

type IndexArray = NDArray[np.int32]
type ProbabilityArray = NDArray[np.float32]

BLOCK_ROW_COUNT = 1 << 18
"""Tables are processed in blocks of about this many rows, which bounds temporary memory."""


class TableBlock(NamedTuple):
    """Consecutive rows of a table, which include every n-gram of their histories.

    Attributes:
        rows: In the table.
        history_rows: In the table of the next lower order.
        histories: The history of each row, counted from the start of `history_rows`.
    """

    rows: slice
    history_rows: slice
    histories: NDArray[np.intp]

    def sum_by_history(self, values: NDArray[Any] | None = None) -> NDArray[np.float64]:
        """Return the sum of the rows' `values`, or else the row count, for each history."""
        history_count = self.history_rows.stop - self.history_rows.start
        return np.bincount(self.histories, values, history_count).astype(np.float64, copy=False)


@dataclass(frozen=True)
class NgramTable:
    """The n-grams of one order above 1, sorted by their word ids.

    Each is a pair of rows of the next lower order. A unigram's row is its word id.

    Attributes:
        histories: The row of each n-gram without its last word.
        suffixes: The row of each n-gram without its first word.
        history_count: The number of rows of the next lower order.
    """

    histories: IndexArray
    suffixes: IndexArray
    history_count: int

    def __len__(self) -> int:
        return len(self.histories)

    def iterate_blocks(self) -> Iterator[TableBlock]:
        """Yield blocks that cover every row and every history, in order."""
        boundaries = sorted({0, *self.histories[::BLOCK_ROW_COUNT].tolist(), self.history_count})
        for start, end in pairwise(boundaries):
            # Queries of a wider type would make NumPy convert the whole table.
            rows = slice(*self.histories.searchsorted(np.array([start, end], np.int32)).tolist())
            yield TableBlock(rows, slice(start, end), self.histories[rows].astype(np.intp) - start)


@dataclass(frozen=True)
class NgramTrie:
    """A model that has the history and the suffix of each of its n-grams.

    Attributes:
        tables: The n-grams of each order, bigrams first.
        probabilities: By row, for each order, unigrams first. They are 0 for `start_id`, and for
            word ids that the model lacks.
        backoff_weights: Likewise, for each order but the highest. These are not logarithms.
        start_id: The word id of <s>.
        end_id: The word id of </s>.
    """

    tables: Sequence[NgramTable]
    probabilities: Sequence[ProbabilityArray]
    backoff_weights: Sequence[ProbabilityArray]
    start_id: int
    end_id: int

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return len(self.probabilities)

    @property
    def has_unigram(self) -> NDArray[np.bool_]:
        """Whether the model has each word id."""
        has_unigram = self.probabilities[0] > 0
        has_unigram[self.start_id] = True
        return has_unigram

    def get_last_words(self, order: int, rows: slice) -> IndexArray:
        """Return the id of the last word of some n-grams of an order above 1."""
        suffixes = self.tables[order - 2].suffixes[rows]
        for table in reversed(self.tables[: order - 2]):
            suffixes = table.suffixes[suffixes]
        return suffixes

    def get_backoff_weights(self, order: int) -> ProbabilityArray:
        """Return the weights of any order, which are 1 for the highest."""
        if order < self.order:
            return self.backoff_weights[order - 1]
        return np.broadcast_to(np.float32(1), len(self.probabilities[order - 1]))

    def to_arpa(self, symbols: Sequence[str]) -> ArpaModel:
        """Convert the model, given the word of each id."""
        model = []
        words = np.array(symbols, object)
        texts = words
        for order in range(1, self.order + 1):
            if order > 1:
                last_words = words[self.get_last_words(order, slice(None))]
                texts = texts[self.tables[order - 2].histories] + " " + last_words
            rows = self.has_unigram if order == 1 else slice(None)
            scores = compute_log10(self.probabilities[order - 1][rows]).tolist()
            weights = compute_log10(self.get_backoff_weights(order)[rows]).tolist()
            backoffs = [f"{weight:.6f}" if weight else "" for weight in weights]
            model.append(list(zip(scores, texts[rows].tolist(), backoffs, strict=True)))
        return model


def compute_log10(probabilities: ProbabilityArray) -> NDArray[np.float64]:
    """Return base 10 logarithms, with `MIN_LOG_PROBABILITY` for 0."""
    return np.log10(probabilities.astype(np.float64).clip(min=10**MIN_LOG_PROBABILITY))
