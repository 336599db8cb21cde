"""The shards and the cache key of steps that run a neural model on audio."""

from operator import attrgetter
from pathlib import Path

from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.shards import compute_shard_count
from pyhardmine.data.sources import get_audio_signatures
from pyhardmine.data.utterances import Utterance, Utterances, sum_durations

MIN_SHARD_SECONDS = 1800
"""Enough audio that a job's imports and model loading are a small part of its time."""


def make_shards(utterances: Utterances) -> list[list[Utterance]]:
    """Split utterances into shards of similar duration, in the order in which audio is read.

    The composition of a batch can change rounding, so the shards depend only on the data.
    """
    total_seconds = sum_durations(utterances.values())
    shard_count = min(compute_shard_count(total_seconds), int(total_seconds // MIN_SHARD_SECONDS))
    shards: list[list[Utterance]] = [[] for _ in range(max(1, shard_count))]
    elapsed_seconds = 0.0
    for utterance in sorted(utterances.values(), key=attrgetter("recording", "start", "id")):
        shard_index = int(len(shards) * elapsed_seconds / total_seconds)
        shards[min(shard_index, len(shards) - 1)].append(utterance)
        elapsed_seconds += utterance.duration
    return [shard for shard in shards if shard]


def get_audio_key(dataset: DataDirectory) -> object:
    """Return a cache key that covers a dataset's audio, and not its transcripts or features."""
    return [dataset.audio_table_paths, get_audio_signatures([dataset.path], Path())]
