"""Deterministic sharding, sampling and ordering of utterances and speakers."""

import heapq
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256

from pyhardmine.data.tables import Seconds

SHARD_SIZE = 2000
"""The default number of utterances that are processed in memory at once."""
MIN_SPLIT_SECONDS = 30
"""Less audio than this is decoded in the time that a second shard's programs take to start."""


def compute_shard_count(seconds: Seconds) -> int:
    """Return the number of job shards for `seconds` of audio.

    The count is a power of two near the square root of the duration in minutes. It depends
    only on the data, so `--nj` cannot change a result.
    """
    if seconds < MIN_SPLIT_SECONDS:
        return 1
    minutes = max(seconds / 60, 1)
    return 1 << max(1, int(math.log2(minutes) / 2))


def split_into_shards[T](ids: Sequence[T], shard_size: int | None = None) -> Iterator[Sequence[T]]:
    """Split `ids` into consecutive slices of `shard_size` items, by default `SHARD_SIZE`."""
    if shard_size is None:
        shard_size = SHARD_SIZE
    if shard_size < 1:
        raise ValueError(f"shard_size={shard_size} must be at least 1.")
    return (ids[start : start + shard_size] for start in range(0, len(ids), shard_size))


def partition_by_size(sizes: Mapping[str, float], group_count: int) -> list[list[str]]:
    """Partition keys into at most `group_count` sorted, non-empty groups of similar total size.

    Each key, largest first, joins the group with the smallest total.
    """
    groups: list[list[str]] = [[] for _ in range(min(group_count, len(sizes)))]
    # The member count breaks ties, so that keys of size zero leave no group empty.
    heap = [(0.0, 0, group_index) for group_index in range(len(groups))]
    for key in sorted(sizes, key=lambda key: (-sizes[key], key)):
        total_size, member_count, group_index = heap[0]
        groups[group_index].append(key)
        heapq.heapreplace(heap, (total_size + sizes[key], member_count + 1, group_index))
    return [sorted(group) for group in groups]


def sample_evenly[T](items: Sequence[T], count: int) -> list[T]:
    """Return the middle item of each of `count` equal intervals, or all items if they are fewer."""
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def sort_by_hash(keys: Iterable[str]) -> list[str]:
    """Return `keys` in a pseudo-random order in which adding a key does not reorder the others."""
    return sorted(keys, key=lambda key: sha256(key.encode()).digest())
