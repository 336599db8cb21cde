"""What every feature extraction step shares: its cache key, its shards and its archives."""

import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pyhardmine.config.settings import JobSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.shards import compute_shard_count, partition_by_size
from pyhardmine.data.sources import get_audio_signatures
from pyhardmine.data.utterances import Utterance
from pyhardmine.execution.relocation import get_original_path
from pyhardmine.execution.step import KeyedBy, Step, get_running_key

ARCHIVE_KEY_LENGTH = 8


def _get_dataset_key(dataset: DataDirectory) -> object:
    # The location counts too, because scp files hold absolute paths.
    signatures = get_audio_signatures([dataset.path], Path())
    return [dataset.audio_table_paths, signatures, get_original_path(dataset.path)]


@dataclass(frozen=True, kw_only=True)
class FeatureExtractionStep(Step):
    """The base class of the steps that write a feature cache.

    Attributes:
        dataset: A data directory with measured durations.
        sample_rate: The rate at which to read the audio, in Hz.
    """

    dataset: Annotated[DataDirectory, KeyedBy(_get_dataset_key)]
    sample_rate: int
    job_settings: JobSettings

    def split_by_recording(self) -> list[dict[str, Utterance]]:
        """Return shards of about equal duration, so that each recording is decoded only once."""
        utterances = self.dataset.utterances
        recording_seconds: defaultdict[str, float] = defaultdict(float)
        for utterance in utterances.values():
            recording_seconds[utterance.recording] += utterance.duration
        groups = partition_by_size(
            recording_seconds, compute_shard_count(self.dataset.total_seconds)
        )
        shard_indices = {
            recording: index for index, recordings in enumerate(groups) for recording in recordings
        }
        shards: list[dict[str, Utterance]] = [{} for _ in groups]
        for utterance_id, utterance in utterances.items():
            shards[shard_indices[utterance.recording]][utterance_id] = utterance
        return shards

    def create_archive_directory(self) -> Path:
        """Remove the archives of other cache keys, and return the directory for this key's.

        The directory is named after the key, so feats.scp changes whenever the features do.
        """
        key_prefix = get_running_key()[:ARCHIVE_KEY_LENGTH]
        archive_directory = self.output_directory.resolve() / f"ark-{key_prefix}"
        for directory in archive_directory.parent.glob("ark-*"):
            if directory != archive_directory:
                shutil.rmtree(directory)
        archive_directory.mkdir(exist_ok=True)
        return archive_directory
