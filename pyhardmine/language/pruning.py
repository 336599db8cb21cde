"""Relative entropy pruning of a back-off language model (Stolcke, 1998)."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.messages import show_progress
from pyhardmine.formats.ngram_trie import NgramTable, NgramTrie
from pyhardmine.language.kneser_ney import compute_backoff_masses, compute_backoff_weights

type ScoreArray = NDArray[np.float32]


def prune_model(model: NgramTrie, max_ngram_count: int) -> NgramTrie:
    """Keep every unigram, and the most useful other n-grams, up to `max_ngram_count` in all."""
    capacity = max(0, max_ngram_count - int(model.has_unigram.sum()))
    if sum(map(len, model.tables)) <= capacity:
        return model
    tables = []
    probabilities = [model.probabilities[0]]
    lower_rows = np.arange(len(model.probabilities[0]))
    for index, rows in enumerate(_select_rows(_score_ngrams(model), capacity)):
        if len(rows) == 0:
            break
        histories = lower_rows.searchsorted(model.tables[index].histories[rows])
        suffixes = lower_rows.searchsorted(model.tables[index].suffixes[rows])
        tables.append(
            NgramTable(histories.astype(np.int32), suffixes.astype(np.int32), len(lower_rows))
        )
        probabilities.append(model.probabilities[index + 1][rows])
        lower_rows = rows
    return replace(
        model,
        tables=tables,
        probabilities=probabilities,
        backoff_weights=compute_backoff_weights(tables, probabilities),
    )


def _score_ngrams(model: NgramTrie) -> list[ScoreArray]:
    """Return the relative entropy that the removal of each n-gram would cause, bigrams first.

    An n-gram's history and suffix score at least as much as it does, so they are kept with it.
    """
    scores = []
    history_probabilities = model.probabilities[0].copy()
    history_probabilities[model.start_id] = history_probabilities[model.end_id]
    for index, table in enumerate(show_progress(model.tables, "pruning"), 1):
        table_scores = np.empty(len(table), np.float32)
        for block in table.iterate_blocks():
            probabilities = model.probabilities[index][block.rows].astype(np.float64)
            lower_probabilities = model.probabilities[index - 1][table.suffixes[block.rows]]
            masses, lower_masses = (
                values[block.histories]
                for values in compute_backoff_masses(block, probabilities, lower_probabilities)
            )
            new_weights = (masses + probabilities) / (lower_masses + lower_probabilities)
            entropies = probabilities * np.log(probabilities / (new_weights * lower_probabilities))
            entropies += masses * np.log(masses / (new_weights * lower_masses))
            table_scores[block.rows] = (
                history_probabilities[table.histories[block.rows]] * entropies
            )
        scores.append(table_scores)
        if index < len(model.tables):
            history_probabilities = history_probabilities[table.histories]
            history_probabilities *= model.probabilities[index]
    for index in reversed(range(1, len(scores))):
        np.maximum.at(scores[index - 1], model.tables[index].histories, scores[index])
        np.maximum.at(scores[index - 1], model.tables[index].suffixes, scores[index])
    return scores


def _select_rows(scores: list[ScoreArray], row_count: int) -> list[NDArray[np.intp]]:
    """Return the rows of each order with the `row_count` highest scores. Lower orders win ties."""
    all_scores = np.concatenate(scores)
    threshold_index = len(all_scores) - row_count - 1
    all_scores.partition(threshold_index)
    threshold = all_scores[threshold_index]
    tie_count = int(np.count_nonzero(all_scores[threshold_index + 1 :] == threshold))
    selected_rows = []
    for table_scores in scores:
        is_selected = table_scores > threshold
        tied_rows = np.flatnonzero(table_scores == threshold)[:tie_count]
        is_selected[tied_rows] = True
        tie_count -= len(tied_rows)
        selected_rows.append(np.flatnonzero(is_selected))
    return selected_rows
