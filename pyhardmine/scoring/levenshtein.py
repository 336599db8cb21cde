"""The two functions that we use of kaldialign, for Python versions without a wheel of it.

Ties between alignments of equal cost are broken as Kaldi breaks them, so results are identical.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def _compute_costs(reference: Sequence[str], hypothesis: Sequence[str]) -> NDArray[np.int16]:
    """Return the edit distance between each pair of prefixes.

    Returns:
        An array of shape (len(reference) + 1, len(hypothesis) + 1). Neither length may exceed
        32,766, the limit of int16.
    """
    word_ids = {word: index for index, word in enumerate(hypothesis)}
    hypothesis_ids = np.array([word_ids[word] for word in hypothesis], np.int32)
    columns = np.arange(len(hypothesis) + 1, dtype=np.int16)
    costs = np.empty((len(reference) + 1, len(columns)), np.int16)
    costs[0] = columns
    for row_index, word in enumerate(reference):
        previous_row = costs[row_index]
        row = previous_row + 1
        mismatches = hypothesis_ids != word_ids.get(word, -1)
        np.minimum(row[1:], previous_row[:-1] + mismatches, out=row[1:])
        # A running minimum accounts for any number of consecutive insertions.
        costs[row_index + 1] = np.minimum.accumulate(row - columns) + columns
    return costs


def align(reference: Sequence[str], hypothesis: Sequence[str], gap: str) -> list[tuple[str, str]]:
    """Return pairs of reference and hypothesis word, with `gap` for an insertion or deletion."""
    costs = _compute_costs(reference, hypothesis)
    row = len(reference)
    column = len(hypothesis)
    pairs = []
    while row or column:
        cost = costs[row, column]
        if column and costs[row, column - 1] + 1 == cost:
            column -= 1
            pairs.append((gap, hypothesis[column]))
        elif row and costs[row - 1, column] + 1 == cost:
            row -= 1
            pairs.append((reference[row], gap))
        else:
            row -= 1
            column -= 1
            pairs.append((reference[row], hypothesis[column]))
    return pairs[::-1]


def edit_distance(reference: Sequence[str], hypothesis: Sequence[str]) -> dict[str, int]:
    """Count insertions, deletions and substitutions, under the keys "ins", "del" and "sub"."""
    counts = {"ins": 0, "del": 0, "sub": 0}
    for reference_word, hypothesis_word in align(reference, hypothesis, ""):
        if not reference_word:
            counts["ins"] += 1
        elif not hypothesis_word:
            counts["del"] += 1
        elif reference_word != hypothesis_word:
            counts["sub"] += 1
    return counts
