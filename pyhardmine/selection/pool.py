"""Loading, validation and hashing of the pool, shared by selection and planning."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet, IndexArray
from pyhardmine.data.utterances import Utterances

type PoolLike = Utterances | str | Path
"""Utterances with known durations, or the path of their data directory."""

EMPTY_HYPOTHESIS_REASON = "no words were decoded"


def load_pool(pool: PoolLike) -> Utterances:
    """Return the utterances of `pool`. A data directory must have every duration."""
    if isinstance(pool, str | Path):
        pool = DataDirectory(pool)
    if isinstance(pool, DataDirectory):
        pool.validate_durations()
        return pool.utterances
    return pool


def validate_pool_ids(pool: Utterances, utterance_ids: Iterable[str]) -> None:
    """Raise UserError if any of the hypotheses' `utterance_ids` is not in `pool`."""
    unknown_ids = [utterance_id for utterance_id in utterance_ids if utterance_id not in pool]
    if unknown_ids:
        raise UserError(
            f"There are hypotheses for {format_names(unknown_ids)}, which are not in the pool. "
            "Pass the data directory that was decoded."
        )


def hash_transcripts(hypotheses: HypothesisSet) -> IndexArray:
    """Return a 64-bit hash of each non-empty transcript, for finding duplicates.

    The values differ between processes, so only their equality is meaningful.
    """
    transcripts = hypotheses.split_by_utterance(hypotheses.texts)
    return np.fromiter((hash(tuple(words)) for words in transcripts if words), np.int64)
