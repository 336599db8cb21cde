"""Giving speakers to utterances whose inputs name none."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pyhardmine.data.audio_passes import map_audio_batches
from pyhardmine.data.sources import parse_source
from pyhardmine.data.utterances import Utterance, Utterances, group_by_recording
from pyhardmine.speakers.clustering import MIN_CLUSTER_SIZE, cluster_embeddings
from pyhardmine.speakers.embeddings import compute_speaker_statistics, merge_statistics


def find_unknown_speakers(utterances: Utterances) -> list[Utterance]:
    """Return the utterances whose speaker is only a placeholder: their recording, or themselves.

    Each side of a call counts as one known speaker.
    """
    channels_by_path = defaultdict(set)
    paths = {}
    for source in {utterance.source for utterance in utterances.values()}:
        path, channel = parse_source(source)
        paths[source] = path or source
        channels_by_path[paths[source]].add(channel)
    return [
        utterance
        for utterance in utterances.values()
        if utterance.speaker in (utterance.recording, utterance.id)
        and len(channels_by_path[paths[utterance.source]]) == 1
    ]


def _group_by_prefix(utterances: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    """Group by the prefix of the speakers' names. Recordings too short to cluster share one."""
    groups: defaultdict[str, list[Utterance]] = defaultdict(list)
    for recording, members in group_by_recording(utterances).items():
        groups[f"{recording}-" if len(members) >= 2 * MIN_CLUSTER_SIZE else ""] += members
    return groups


def estimate_speakers(
    utterances: Sequence[Utterance], *, by_recording: bool, prefix: str = ""
) -> dict[str, Utterance]:
    """Return utterances, by id, whose speakers are clusters of similar voices.

    Args:
        utterances: Measured utterances. Each gets one speaker, even if it has several.
        by_recording: Cluster each long recording apart, which is more accurate, but gives one
            person a different name in each.
        prefix: Starts the names of the speakers that are not of one recording.
    """
    if not utterances:
        return {}
    statistics = merge_statistics(
        map_audio_batches(compute_speaker_statistics, utterances, "speakers")
    )
    embeddings = statistics.compute_embeddings()
    groups = _group_by_prefix(utterances) if by_recording else {"": list(utterances)}
    estimated = {}
    for group_prefix, members in groups.items():
        numbers = cluster_embeddings(
            np.array([embeddings[utterance.id] for utterance in members]),
            np.array([statistics.chunk_counts[utterance.id] for utterance in members]),
        )
        for utterance, number in zip(members, numbers, strict=True):
            speaker = f"{group_prefix or prefix}speaker{number}"
            estimated[utterance.id] = replace(utterance, speaker=speaker)
    return estimated
