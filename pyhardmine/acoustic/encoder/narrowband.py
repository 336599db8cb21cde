"""Features of some training audio at 8 kHz, from which a wideband head learns telephone speech."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import override

import numpy as np
import soxr

from pyhardmine.acoustic.encoder.batches import CtcExample
from pyhardmine.acoustic.encoder.front_ends import EncoderFrontEnd, make_front_end
from pyhardmine.acoustic.encoder.reference import EncoderReference
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.audio import Samples
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.shards import sample_evenly
from pyhardmine.data.utterances import Utterance
from pyhardmine.execution.step import run_step
from pyhardmine.features.sample_rate import NARROWBAND_HZ
from pyhardmine.features.store import FeatureCache
from pyhardmine.features.waveform import ComputeWaveformFeatures
from pyhardmine.formats.archives import FloatArray

UTTERANCE_FRACTION = 0.5
MAX_SECONDS = 1800
"""Limits the fraction, so that the cost does not grow with the data."""


def limit_bandwidth(samples: Samples, sample_rate: int) -> Samples:
    """Resample to `NARROWBAND_HZ` and back, keeping the length."""
    narrowband_samples = soxr.resample(samples, sample_rate, NARROWBAND_HZ)
    restored_samples = soxr.resample(narrowband_samples, NARROWBAND_HZ, sample_rate)[: len(samples)]
    return np.pad(restored_samples, (0, len(samples) - len(restored_samples)))


@dataclass(frozen=True, kw_only=True)
class NarrowbandFrontEnd(EncoderFrontEnd):
    """The encoder's output for audio that has passed through `limit_bandwidth`."""

    @override
    def compute_features(
        self, waveforms: Iterator[Samples], sample_rate: int
    ) -> Iterator[FloatArray]:
        limited_waveforms = (limit_bandwidth(samples, sample_rate) for samples in waveforms)
        return super().compute_features(limited_waveforms, sample_rate)


@dataclass(frozen=True, kw_only=True)
class ComputeNarrowbandFeatures(ComputeWaveformFeatures):
    """Writes a feature cache that has only an even sample of the utterances."""

    @override
    def split_by_recording(self) -> list[dict[str, Utterance]]:
        fraction = min(UTTERANCE_FRACTION, MAX_SECONDS / self.dataset.total_seconds)
        utterance_count = max(1, int(fraction * len(self.dataset)))
        selected_ids = set(sample_evenly(list(self.dataset), utterance_count))
        shards = [
            {key: utterance for key, utterance in shard.items() if key in selected_ids}
            for shard in super().split_by_recording()
        ]
        return [shard for shard in shards if shard]


def add_narrowband_features(
    examples: Sequence[CtcExample],
    dataset: DataDirectory,
    reference: EncoderReference,
    job_settings: JobSettings,
) -> list[CtcExample]:
    """Set `narrowband_entry` for a sample of one training set, unless its features are narrowband.

    The features are cached in the data directory, so every model that trains on it shares them.
    """
    front_end = make_front_end(reference)
    index = FeatureCache(dataset, front_end).read_index()
    if index.sample_rate <= NARROWBAND_HZ:
        return list(examples)
    narrowband_front_end = NarrowbandFrontEnd(
        name=f"{front_end.name}_narrowband",
        frame_seconds=front_end.frame_seconds,
        is_compressed=front_end.is_compressed,
        reference=reference,
        job_settings=job_settings,
    )
    cache = FeatureCache(dataset, narrowband_front_end)
    run_step(
        ComputeNarrowbandFeatures(
            output_directory=cache.directory,
            front_end=narrowband_front_end,
            dataset=dataset,
            sample_rate=index.sample_rate,
            job_settings=job_settings,
        )
    )
    # Entries identify the utterances, since two training sets may use the same id.
    narrowband_entries = {
        index.feature_entries[utterance_id]: entry
        for utterance_id, entry in cache.read_index().feature_entries.items()
    }

    def add_entry(example: CtcExample) -> CtcExample:
        utterance_entry, _, frame_range = example.segment.feature_entry.rpartition("[")
        entry = narrowband_entries.get(utterance_entry)
        return replace(example, narrowband_entry=f"{entry}[{frame_range}") if entry else example

    return list(map(add_entry, examples))
