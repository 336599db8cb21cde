"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998), in back-off form."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.messages import show_progress
from pyhardmine.formats.ngram_trie import NgramTable, ProbabilityArray, TableBlock
from pyhardmine.language.ngram_counts import CountArray, NgramCounts, count_indices

DISCOUNT_COUNT = 3
"""Counts of 1, of 2, and of 3 or more each have their own discount."""
MIN_DISCOUNT = 0.001
DEFAULT_DISCOUNT = 0.6
MIN_BACKOFF_MASS = 1e-6
"""A smaller remainder of a sum of single-precision probabilities is rounding error."""


def estimate_probabilities(ngrams: NgramCounts, order: int) -> list[ProbabilityArray]:
    """Return the probabilities of each order up to `order`, by row, unigrams first."""
    tables = ngrams.tables[: order - 1]
    bigrams = tables[0]
    unigram_counts = count_indices(bigrams.suffixes, bigrams.history_count)
    probabilities = [(unigram_counts / len(bigrams)).astype(np.float32)]
    for index, table in enumerate(show_progress(tables, f"{order}-gram probabilities"), 1):
        counts = ngrams.counts[index]
        if index < len(tables):
            # Below the highest order, an n-gram counts once for each word that precedes it.
            # One that starts with <s> has no such word, and keeps its count.
            predecessor_counts = count_indices(tables[index].suffixes, len(table))
            np.copyto(predecessor_counts, counts, where=predecessor_counts == 0)
            counts = predecessor_counts
        probabilities.append(_interpolate_probabilities(table, counts, probabilities[-1]))
    return probabilities


def _interpolate_probabilities(
    table: NgramTable, counts: CountArray, lower_probabilities: ProbabilityArray
) -> ProbabilityArray:
    discounts_by_count = _estimate_discounts(counts)
    probabilities = np.empty(len(table), np.float32)
    for block in table.iterate_blocks():
        block_counts = counts[block.rows]
        discounts = discounts_by_count.take(block_counts, mode="clip")
        totals = block.sum_by_history(block_counts)[block.histories]
        discounted_totals = block.sum_by_history(discounts)[block.histories]
        lower_counts = discounted_totals * lower_probabilities[table.suffixes[block.rows]]
        probabilities[block.rows] = (block_counts - discounts + lower_counts) / totals
    return probabilities


def _estimate_discounts(counts: CountArray) -> NDArray[np.float64]:
    """Return the discount of each count from 0 to `DISCOUNT_COUNT`.

    A small text lacks some of the counts that the formula needs. Its discounts are OpenGrm's.
    """
    frequencies = [int(np.count_nonzero(counts == count)) for count in range(DISCOUNT_COUNT + 2)]
    masses = [count * frequency for count, frequency in enumerate(frequencies)]
    ratios = [
        mass / (mass + next_mass) for mass, next_mass in pairwise(masses) if mass and next_mass
    ]
    if not ratios:
        return np.full(DISCOUNT_COUNT + 1, DEFAULT_DISCOUNT)
    discounts = [0.0]
    for count in range(1, DISCOUNT_COUNT + 1):
        discount = count - (ratios[0] * masses[count + 1] or 1) / (frequencies[count] or 1)
        discounts.append(discount if discount > 0 else MIN_DISCOUNT)
    return np.array(discounts)


def compute_backoff_masses(
    block: TableBlock,
    probabilities: NDArray[np.floating],
    lower_probabilities: NDArray[np.floating],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return what each history's n-grams leave to other words, at their order and the next lower.

    Args:
        block: The n-grams.
        probabilities: Those of the block's rows.
        lower_probabilities: Those of the rows' suffixes.
    """
    masses = 1 - block.sum_by_history(probabilities)
    lower_masses = 1 - block.sum_by_history(lower_probabilities)
    return masses.clip(min=MIN_BACKOFF_MASS), lower_masses.clip(min=MIN_BACKOFF_MASS)


def compute_backoff_weights(
    tables: Sequence[NgramTable], probabilities: Sequence[ProbabilityArray]
) -> list[ProbabilityArray]:
    """Return the weights with which each history's probabilities sum to one, unigrams first."""
    backoff_weights = []
    for index, table in enumerate(show_progress(tables, "back-off weights"), 1):
        weights = np.empty(table.history_count, np.float32)
        for block in table.iterate_blocks():
            masses, lower_masses = compute_backoff_masses(
                block,
                probabilities[index][block.rows],
                probabilities[index - 1][table.suffixes[block.rows]],
            )
            weights[block.history_rows] = masses / lower_masses
        backoff_weights.append(weights)
    return backoff_weights
