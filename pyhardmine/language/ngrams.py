"""Vectorized scoring of words under a back-off language model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhardmine.formats.arpa import ArpaNgram, read_arpa

type HashArray = NDArray[np.uint64]

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # an n-gram's key is a hash of its word ids
UNKNOWN_LOG_PROBABILITY = -7.0
LOG_PROBABILITY_FLOOR = -9


class _NgramTable(NamedTuple):
    """The n-grams of one order, sorted by key."""

    keys: HashArray
    log_probabilities: NDArray[np.float64]
    backoff_weights: NDArray[np.float64]

    def find_rows(self, keys: HashArray) -> NDArray[np.int64]:
        """Return the row of each key, or an arbitrary row for a key that the table lacks."""
        sort_order = keys.argsort()  # sorted queries stay in the processor's cache
        rows = np.zeros(len(keys), np.int64)
        rows[sort_order] = self.keys.searchsorted(keys[sort_order]).clip(max=len(self.keys) - 1)
        return rows


class NgramModel:
    """An ARPA model, loaded for look-ups that ignore letter case."""

    def __init__(self, path: Path) -> None:
        model = read_arpa(path)
        self._word_ids = {word.lower(): index for index, (_, word, _) in enumerate(model[0], 1)}
        self._tables = [
            self._build_table(ngrams, order) for order, ngrams in enumerate(model, 1) if ngrams
        ]

    def _build_table(self, ngrams: Sequence[ArpaNgram], order: int) -> _NgramTable:
        word_ids = self._encode_words([word for _, text, _ in ngrams for word in text.split(" ")])
        keys = np.zeros(len(ngrams), np.uint64)
        for column in word_ids.reshape(-1, order).T:
            keys = keys * HASH_MULTIPLIER + column
        log_probabilities = np.array([log_probability for log_probability, _, _ in ngrams])
        backoff_weights = np.array([float(backoff or 0) for _, _, backoff in ngrams])
        sort_order = keys.argsort()
        return _NgramTable(
            keys[sort_order], log_probabilities[sort_order], backoff_weights[sort_order]
        )

    def _encode_words(self, words: Sequence[str]) -> HashArray:
        """Return each word's id, which is 0 for an unknown word."""
        word_ids = {word: self._word_ids.get(word.lower(), 0) for word in set(words)}
        return np.fromiter(map(word_ids.__getitem__, words), np.uint64, len(words))

    def score_words(self, words: Sequence[str]) -> NDArray[np.float64]:
        """Score each word of a text whose sentences are delimited by <s> and </s>.

        Returns:
            Shape (words, 3): the log10 probability given the preceding words, the unigram log10
            probability, and the order of the longest matching n-gram.
        """
        word_ids = self._encode_words(words)
        keys = np.zeros_like(word_ids)
        history_backoffs = np.zeros(len(words))
        log_probabilities = np.full(len(words), UNKNOWN_LOG_PROBABILITY)
        unigram_log_probabilities = log_probabilities
        matched_orders = np.zeros(len(words))
        for order, table in enumerate(self._tables, 1):
            keys = np.roll(keys, 1) * HASH_MULTIPLIER + word_ids
            rows = table.find_rows(keys)
            is_match = table.keys[rows] == keys
            log_probabilities = np.where(
                is_match, table.log_probabilities[rows], log_probabilities + history_backoffs
            )
            history_backoffs = np.roll(np.where(is_match, table.backoff_weights[rows], 0), 1)
            matched_orders[is_match] = order
            if order == 1:
                unigram_log_probabilities = log_probabilities
        return np.column_stack(
            [
                log_probabilities.clip(LOG_PROBABILITY_FLOOR),
                unigram_log_probabilities.clip(LOG_PROBABILITY_FLOOR),
                matched_orders,
            ]
        )
