"""Computing MFCCs and per-speaker CMVN statistics with Kaldi."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import override

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.common.paths import RECIPE_DIRECTORY
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.sources import get_audio_signatures
from pyhardmine.data.tables import read_table
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.execution.step import is_up_to_date, run_step
from pyhardmine.features.extraction import FeatureExtractionStep
from pyhardmine.features.store import (
    CMVN_FILE,
    FEATURES_FILE,
    KALDI_CACHE_NAME,
    copy_kaldi_tables,
    write_feature_index,
)


@dataclass(frozen=True, kw_only=True)
class ComputeMfcc(FeatureExtractionStep):
    """Writes a data directory's MFCC cache.

    Attributes:
        config_path: The options that steps/make_mfcc.sh reads.
    """

    config_path: Path

    @property
    @override
    def title(self) -> str:
        return f"Features at {self.sample_rate} Hz"

    @override
    def run(self) -> None:
        archive_directory = self.create_archive_directory()
        with open_scratch_directory(
            self.output_directory, self.job_settings, resumable=True
        ) as scratch_directory:
            shard_directory = scratch_directory.path / "shards"
            for shard_number, utterances in enumerate(self.split_by_recording(), 1):
                write_data_directory(shard_directory / str(shard_number), utterances)
            shutil.copy(self.dataset.path / "spk2utt", shard_directory)
            scratch_directory.run_script(
                "steps/make_mfcc.sh", "shards", "mfcc", sample_rate=self.sample_rate
            )

            result_directory = scratch_directory.path / "mfcc"
            write_feature_index(
                self.output_directory,
                feature_entries=_relocate_entries(
                    result_directory / FEATURES_FILE, archive_directory
                ),
                cmvn_entries=_relocate_entries(result_directory / CMVN_FILE, archive_directory),
                frame_counts=self._read_frame_counts(result_directory),
                sample_rate=self.sample_rate,
            )
            for archive in result_directory.glob("*.ark"):
                target = archive_directory / archive.name
                scratch_directory.move_output(f"mfcc/{archive.name}", target)

    @override
    def get_format_1_key(self) -> str:
        signatures = get_audio_signatures([self.dataset.path], Path())
        return compute_format_1_key(
            [*self.dataset.audio_table_paths, self.config_path],
            [self.sample_rate, str(self.output_directory.resolve()), signatures],
        )

    def _read_frame_counts(self, result_directory: Path) -> dict[str, str]:
        frame_counts: dict[str, str] = {}
        for path in result_directory.glob("frames.*"):
            frame_counts |= read_table(path)
        missing_ids = self.dataset.utterances.keys() - frame_counts.keys()
        if missing_ids:
            raise UserError(
                f"{self.dataset.path}: no features for {format_names(missing_ids)}. "
                f"See {result_directory / 'log'}."
            )
        return frame_counts


def prepare_mfcc(
    dataset: DataDirectory, cache_directory: Path, sample_rate: int, job_settings: JobSettings
) -> None:
    """Compute MFCCs unless they are up to date, and add Kaldi's tables to the data directory."""
    run_step(_make_step(dataset, cache_directory, sample_rate, job_settings))
    copy_kaldi_tables(cache_directory)


def add_kaldi_features(dataset: DataDirectory, sample_rate: int, job_settings: JobSettings) -> None:
    """Run `prepare_mfcc` on the default cache, and log nothing if it is up to date."""
    step = _make_step(dataset, dataset.path / KALDI_CACHE_NAME, sample_rate, job_settings)
    if not is_up_to_date(step):
        run_step(step)
    copy_kaldi_tables(step.output_directory)


def _make_step(
    dataset: DataDirectory, cache_directory: Path, sample_rate: int, job_settings: JobSettings
) -> ComputeMfcc:
    return ComputeMfcc(
        output_directory=cache_directory,
        dataset=dataset,
        sample_rate=sample_rate,
        config_path=RECIPE_DIRECTORY / "conf/mfcc.conf",
        job_settings=job_settings,
    )


def _relocate_entries(scp_path: Path, archive_directory: Path) -> dict[str, Path]:
    entries = read_table(scp_path)
    return {key: archive_directory / Path(entry).name for key, entry in entries.items()}
