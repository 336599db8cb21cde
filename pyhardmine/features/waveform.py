"""Front ends that compute their features in Python, such as a pretrained encoder."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO, override

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.messages import show_progress
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.audio import Samples, read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.utterances import Utterance
from pyhardmine.execution.executor import map_shards
from pyhardmine.execution.step import run_step
from pyhardmine.features.archives import scan_archive, write_compressed_matrix
from pyhardmine.features.extraction import FeatureExtractionStep
from pyhardmine.features.store import write_feature_index
from pyhardmine.formats.archives import FloatArray, write_matrix

type CmvnStatistics = NDArray[np.float64]
"""Kaldi's layout, 2 by (dimension + 1): sums and then the frame count; sums of squares."""


@dataclass(frozen=True, kw_only=True)
class WaveformFrontEnd(ABC):
    """A `FrontEnd` for which a subclass implements only `compute_features`.

    Subclasses are frozen dataclasses. Their fields are the cache key of their features.

    Attributes:
        name: The name of the cache subdirectory.
        frame_seconds: The frame shift of the features.
        is_compressed: Whether to cache each value in 16 bits instead of 32.
    """

    name: str
    frame_seconds: float
    is_compressed: bool = False

    @abstractmethod
    def compute_features(
        self, waveforms: Iterator[Samples], sample_rate: int
    ) -> Iterator[FloatArray]:
        """Yield a matrix of shape (frames, dimension) for each waveform, in order.

        This is called once per shard, in a neural job, so it can load a model and form batches.
        """

    def prepare_features(
        self, dataset: DataDirectory, sample_rate: int, job_settings: JobSettings
    ) -> None:
        """Compute and cache the features of a data directory, unless they are up to date."""
        run_step(
            ComputeWaveformFeatures(
                output_directory=dataset.path / self.name,
                front_end=self,
                dataset=dataset,
                sample_rate=sample_rate,
                job_settings=job_settings,
            )
        )


@dataclass
class _ShardIndex:
    """What one job wrote, by utterance, and its CMVN statistics, by speaker."""

    feature_entries: dict[str, str] = field(default_factory=dict)
    frame_counts: dict[str, int] = field(default_factory=dict)
    statistics: dict[str, CmvnStatistics] = field(default_factory=dict)

    def add_statistics(self, speaker: str, statistics: CmvnStatistics) -> None:
        self.statistics[speaker] = self.statistics.get(speaker, 0.0) + statistics


@dataclass(frozen=True, kw_only=True)
class ComputeWaveformFeatures(FeatureExtractionStep):
    """Writes the feature cache of a `WaveformFrontEnd`."""

    front_end: WaveformFrontEnd

    @property
    @override
    def title(self) -> str:
        return f"Features of {self.front_end.name} at {self.sample_rate} Hz"

    @override
    def run(self) -> None:
        archive_directory = self.create_archive_directory()
        shards = [
            (archive_directory / f"feats.{shard_number}.ark", list(utterances.values()))
            for shard_number, utterances in enumerate(self.split_by_recording(), 1)
        ]
        shard_indexes = map_shards(
            partial(_compute_shard, self.front_end, self.sample_rate),
            shards,
            self.output_directory,
            self.job_settings,
            neural=True,
        )

        index = _ShardIndex()
        for shard_index in shard_indexes:
            index.feature_entries |= shard_index.feature_entries
            index.frame_counts |= shard_index.frame_counts
            for speaker, statistics in shard_index.statistics.items():
                index.add_statistics(speaker, statistics)
        with (archive_directory / "cmvn.ark").open("wb") as stream:
            cmvn_entries = {
                speaker: _append_matrix(stream, speaker, statistics.astype(np.float32))
                for speaker, statistics in index.statistics.items()
            }
        write_feature_index(
            self.output_directory,
            feature_entries=index.feature_entries,
            cmvn_entries=cmvn_entries,
            frame_counts=index.frame_counts,
            sample_rate=self.sample_rate,
        )


def _compute_shard(
    front_end: WaveformFrontEnd, sample_rate: int, shard: tuple[Path, list[Utterance]]
) -> _ShardIndex:
    """Write a shard's archive unless an interrupted run completed it, and index it."""
    archive_path, utterances = shard
    if not archive_path.exists():
        partial_path = archive_path.with_suffix(".partial")
        with partial_path.open("wb") as stream:
            _write_features(front_end, sample_rate, utterances, stream)
        partial_path.replace(archive_path)

    speakers = {utterance.id: utterance.speaker for utterance in utterances}
    index = _ShardIndex()
    for utterance_id, offset, features in scan_archive(archive_path):
        index.feature_entries[utterance_id] = f"{archive_path}:{offset}"
        index.frame_counts[utterance_id] = len(features)
        index.add_statistics(speakers[utterance_id], _compute_cmvn_statistics(features))
    return index


def _write_features(
    front_end: WaveformFrontEnd, sample_rate: int, utterances: list[Utterance], stream: BinaryIO
) -> None:
    pending_utterances: deque[Utterance] = deque()  # read, but not yet returned by the front end

    def read_waveforms() -> Iterator[Samples]:
        for utterance, samples, _ in read_utterance_audio(utterances, sample_rate):
            pending_utterances.append(utterance)
            yield samples

    matrix_count = 0
    matrices = front_end.compute_features(read_waveforms(), sample_rate)
    for matrix in show_progress(matrices, "features", len(utterances)):
        stream.write(f"{pending_utterances.popleft().id} ".encode())
        features = np.ascontiguousarray(matrix, np.float32)
        if front_end.is_compressed:
            write_compressed_matrix(stream, features)
        else:
            write_matrix(stream, "", features)
        matrix_count += 1
    if matrix_count != len(utterances):
        raise ValueError(
            f"{type(front_end).__name__}.compute_features yielded {matrix_count} "
            f"matrices for {len(utterances)} waveforms. It must yield one for each."
        )


def _append_matrix(stream: BinaryIO, key: str, matrix: FloatArray) -> str:
    """Write a matrix to an archive file, and return its scp entry."""
    stream.write(f"{key} ".encode())
    entry = f"{stream.name}:{stream.tell()}"
    write_matrix(stream, "", matrix)
    return entry


def _compute_cmvn_statistics(features: FloatArray) -> CmvnStatistics:
    statistics = np.zeros((2, features.shape[1] + 1))
    statistics[0, :-1] = features.sum(axis=0, dtype=np.float64)
    statistics[0, -1] = len(features)
    statistics[1, :-1] = np.square(features).sum(axis=0, dtype=np.float64)
    return statistics
