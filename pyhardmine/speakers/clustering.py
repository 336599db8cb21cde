"""Clustering speaker embeddings, without knowing the number of speakers."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.spectra import Matrix

if TYPE_CHECKING:
    from sklearn import cluster, metrics
else:
    cluster = import_lazily("sklearn.cluster")
    metrics = import_lazily("sklearn.metrics")

type Indices = NDArray[np.int64]

MIN_SILHOUETTE = 0.21
"""A group whose best split scores lower is one speaker."""
MIN_LARGE_GROUP_SILHOUETTE = 0.15
"""The threshold from `LARGE_GROUP_SIZE`, since many speakers are closer together than two."""
LARGE_GROUP_SIZE = 100
MIN_CLUSTER_SIZE = 3
TRIED_PARTITION_COUNT = 30
MAX_SAMPLE_SIZE = 4000
MIN_RELIABLE_CHUNK_COUNT = 2


def _split_group(embeddings: Matrix) -> Indices | None:
    """Return the labels of the best of Ward's partitions, or None if it has one speaker."""
    if len(embeddings) < 2 * MIN_CLUSTER_SIZE:
        return None
    distances = metrics.pairwise_distances(embeddings)
    merges = cluster.ward_tree(embeddings)[0]
    members = [[index] for index in range(len(embeddings))]
    for left, right in merges:
        members.append(members[left] + members[right])
    best_labels = None
    best_score = (
        MIN_SILHOUETTE if len(embeddings) < LARGE_GROUP_SIZE else MIN_LARGE_GROUP_SILHOUETTE
    )
    labels = np.zeros(len(embeddings), np.int64)
    max_count = len(embeddings) // MIN_CLUSTER_SIZE
    tried_counts = set(np.geomspace(2, max_count, TRIED_PARTITION_COUNT).round().astype(int))
    # Undoing the last merges gives the partitions into 2, 3 and more clusters.
    for cluster_count, (left, _) in zip(range(2, max_count + 1), merges[::-1], strict=False):
        labels[members[left]] = cluster_count - 1
        if cluster_count not in tried_counts or (np.bincount(labels) >= MIN_CLUSTER_SIZE).sum() < 2:
            continue
        score = metrics.silhouette_score(distances, labels, metric="precomputed")
        if score > best_score:
            best_labels, best_score = labels.copy(), score
    return best_labels


def _find_centroids(embeddings: Matrix) -> list[Matrix]:
    """Split groups until each has one speaker. Outliers form no group."""
    centroids = []
    groups = [embeddings]
    while groups:
        group = groups.pop()
        labels = _split_group(group)
        if labels is None:
            centroids.append(group.mean(0))
        else:
            parts = (group[labels == label] for label in np.unique(labels))
            groups += [part for part in parts if len(part) >= MIN_CLUSTER_SIZE]
    return centroids


def cluster_embeddings(embeddings: Matrix, chunk_counts: Indices) -> list[int]:
    """Return a speaker for each row, numbered from 1 in order of appearance.

    Speakers are found among a sample of the longer utterances, and each utterance then goes to the
    nearest one.
    """
    reliable = embeddings[chunk_counts >= MIN_RELIABLE_CHUNK_COUNT]
    if not len(reliable):
        return [1] * len(embeddings)
    sample = reliable[:: 1 + len(reliable) // MAX_SAMPLE_SIZE]
    labels = metrics.pairwise_distances_argmin(
        embeddings, np.array(_find_centroids(sample))
    ).tolist()
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels), 1)}
    return [numbers[label] for label in labels]
