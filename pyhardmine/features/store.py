"""Feature caches: the tables that every front end writes into a data directory."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import override

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import write_json
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.data.text import NORMALIZER_FILE
from pyhardmine.data.utterances import Utterances
from pyhardmine.execution.cache import compute_format_1_key, read_cache_record
from pyhardmine.execution.step import Step, run_step
from pyhardmine.features.protocols import FrontEnd

FEATURES_FILE = "feats.scp"
CMVN_FILE = "cmvn.scp"
FRAME_COUNTS_FILE = "utt2num_frames"
INFO_FILE = "info"
KALDI_CACHE_NAME = "mfcc"
"""The cache whose scp files are copied into the data directory, where Kaldi looks for them."""


@dataclass(frozen=True, kw_only=True)
class FeatureIndex:
    """The location and length of each utterance's features.

    Attributes:
        utterances: The utterances of the data directory.
        feature_entries: The feats.scp entry of each utterance.
        cmvn_entries: The cmvn.scp entry of each speaker.
        frame_counts: The number of frames in each utterance.
        sample_rate: The rate at which the audio was read, in Hz.
        frame_seconds: The frame shift.
    """

    utterances: Utterances
    feature_entries: Mapping[str, str]
    cmvn_entries: Mapping[str, str]
    frame_counts: Mapping[str, int]
    sample_rate: int
    frame_seconds: float


@dataclass(frozen=True)
class FeatureCache:
    """The features that one front end has computed for one data directory."""

    dataset: DataDirectory
    front_end: FrontEnd

    @property
    def directory(self) -> Path:
        """The subdirectory that holds the tables and the archives."""
        return self.dataset.path / self.front_end.name

    def get_cache_key(self) -> Path:
        """Return feats.scp, which identifies the features: archives are named by their key."""
        self._validate_complete()
        return self.directory / FEATURES_FILE

    def read_index(self, expected_sample_rate: int | None = None) -> FeatureIndex:
        """Read the cache's tables.

        Raises:
            UserError: There are no features, or they are not at `expected_sample_rate`.
        """
        self._validate_complete()
        sample_rate = _read_sample_rate(self.directory)
        if expected_sample_rate not in (None, sample_rate):
            raise UserError(
                f"{self.dataset.path} has features at {sample_rate} Hz, but the model needs "
                f"{expected_sample_rate} Hz. Compute them again with "
                f"--set features.sample_rate={expected_sample_rate}."
            )
        frame_counts = read_table(self.directory / FRAME_COUNTS_FILE)
        return FeatureIndex(
            utterances=self.dataset.utterances,
            feature_entries=read_table(self.directory / FEATURES_FILE),
            cmvn_entries=read_table(self.directory / CMVN_FILE),
            frame_counts={key: int(count) for key, count in frame_counts.items()},
            sample_rate=sample_rate,
            frame_seconds=self.front_end.frame_seconds,
        )

    def _validate_complete(self) -> None:
        is_complete = read_cache_record(self.directory) is not None
        if self.directory.name == KALDI_CACHE_NAME:
            is_complete = is_complete and (self.dataset.path / FEATURES_FILE).exists()
        if not is_complete:
            raise UserError(
                f"{self.dataset.path} has no features in {self.front_end.name}/. "
                "Compute them with stage 2 or local/make_features.py."
            )


def write_feature_index(
    cache_directory: Path,
    *,
    feature_entries: Mapping[str, object],
    cmvn_entries: Mapping[str, object],
    frame_counts: Mapping[str, object],
    sample_rate: int,
) -> None:
    """Write the tables of a feature cache. See `FeatureIndex` for their contents."""
    write_table(cache_directory / FEATURES_FILE, feature_entries)
    write_table(cache_directory / CMVN_FILE, cmvn_entries)
    write_table(cache_directory / FRAME_COUNTS_FILE, frame_counts)
    write_table(cache_directory / INFO_FILE, {"sample_rate": sample_rate})


def copy_kaldi_tables(cache_directory: Path) -> None:
    """Copy a cache's feats.scp and cmvn.scp into its data directory."""
    for name in (FEATURES_FILE, CMVN_FILE):
        write_table(cache_directory.parent / name, read_table(cache_directory / name))


def find_cached_sample_rate(dataset: DataDirectory) -> int | None:
    """Return the sample rate of a data directory's features, or None if it has none."""
    cache_directories = _list_cache_directories(dataset)
    return _read_sample_rate(cache_directories[0]) if cache_directories else None


def write_subset(
    dataset: DataDirectory, utterance_ids: Sequence[str], output_directory: Path
) -> DataDirectory:
    """Write some utterances as a data directory that shares all of the original's features."""
    write_data_directory(output_directory, {key: dataset[key] for key in utterance_ids})
    write_json(output_directory / NORMALIZER_FILE, dataset.normalizer)
    for cache_directory in _list_cache_directories(dataset):
        cached_ids = read_table(cache_directory / FRAME_COUNTS_FILE)
        if not all(utterance_id in cached_ids for utterance_id in utterance_ids):
            continue  # left by another front end, before the data changed
        step = SubsetFeatures(
            output_directory=output_directory / cache_directory.name,
            features_path=cache_directory / FEATURES_FILE,
            utt2spk_path=output_directory / "utt2spk",
        )
        run_step(step)
        if cache_directory.name == KALDI_CACHE_NAME:
            copy_kaldi_tables(step.output_directory)
    return DataDirectory(output_directory)


@dataclass(frozen=True, kw_only=True)
class SubsetFeatures(Step):
    """Writes the tables of a feature cache for some utterances, without copying the archives.

    Attributes:
        features_path: The feats.scp of the complete cache.
        utt2spk_path: Lists the utterances to keep.
    """

    features_path: Path
    utt2spk_path: Path

    @override
    def run(self) -> None:
        source_directory = self.features_path.parent
        utterance_ids = read_table(self.utt2spk_path)
        feature_entries = read_table(self.features_path)
        frame_counts = read_table(source_directory / FRAME_COUNTS_FILE)
        write_feature_index(
            self.output_directory,
            feature_entries={key: feature_entries[key] for key in utterance_ids},
            cmvn_entries=read_table(source_directory / CMVN_FILE),
            frame_counts={key: frame_counts[key] for key in utterance_ids},
            sample_rate=_read_sample_rate(source_directory),
        )

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key([self.features_path, self.utt2spk_path])


def write_union(parts: Sequence[DataDirectory], output_directory: Path) -> None:
    """Write the union of data directories with distinct ids, which shares the parts' features."""
    utterances = {key: utterance for part in parts for key, utterance in part.items()}
    write_data_directory(output_directory, utterances)
    write_json(output_directory / NORMALIZER_FILE, parts[0].normalizer)
    cache_names = [{path.name for path in _list_cache_directories(part)} for part in parts]
    for name in sorted(set.intersection(*cache_names)):
        step = MergeFeatures(
            output_directory=output_directory / name,
            features_paths=[part.path / name / FEATURES_FILE for part in parts],
        )
        run_step(step)
        if name == KALDI_CACHE_NAME:
            copy_kaldi_tables(step.output_directory)


@dataclass(frozen=True, kw_only=True)
class MergeFeatures(Step):
    """Writes the tables of several feature caches as one, without copying the archives.

    A speaker who is in several keeps the CMVN statistics of the first.
    """

    features_paths: Sequence[Path]

    @override
    def run(self) -> None:
        write_feature_index(
            self.output_directory,
            feature_entries=self._merge_tables(FEATURES_FILE),
            cmvn_entries=self._merge_tables(CMVN_FILE),
            frame_counts=self._merge_tables(FRAME_COUNTS_FILE),
            sample_rate=_read_sample_rate(self.features_paths[0].parent),
        )

    def _merge_tables(self, name: str) -> dict[str, str]:
        return dict(ChainMap(*(read_table(path.with_name(name)) for path in self.features_paths)))


def _list_cache_directories(dataset: DataDirectory) -> list[Path]:
    directories = sorted(path.parent for path in dataset.path.glob(f"*/{INFO_FILE}"))
    return [directory for directory in directories if read_cache_record(directory) is not None]


def _read_sample_rate(cache_directory: Path) -> int:
    return int(read_table(cache_directory / INFO_FILE)["sample_rate"])
