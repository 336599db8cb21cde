"""A pretrained encoder as a front end."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, override

from pyhardmine.acoustic.encoder.reference import FRAME_SECONDS, EncoderReference
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.loading import load_settings
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.audio import Samples
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.execution.step import NOT_IN_KEY, is_up_to_date, run_step
from pyhardmine.features.waveform import ComputeWaveformFeatures, WaveformFrontEnd
from pyhardmine.formats.archives import FloatArray

if TYPE_CHECKING:
    from pyhardmine.acoustic.encoder import extraction, sources
else:
    extraction = import_lazily("pyhardmine.acoustic.encoder.extraction")
    sources = import_lazily("pyhardmine.acoustic.encoder.sources")

REVISION_PREFIX_LENGTH = 8


@dataclass(frozen=True, kw_only=True)
class EncoderFrontEnd(WaveformFrontEnd):
    """The output of one encoder layer, with pairs of frames stacked.

    Attributes:
        reference: `name` has all of it that affects the features.
        job_settings: The device and the threads, which `prepare_features` supplies.
    """

    reference: Annotated[EncoderReference, NOT_IN_KEY]
    job_settings: JobSettings | None = None

    @override
    def prepare_features(
        self, dataset: DataDirectory, sample_rate: int, job_settings: JobSettings
    ) -> None:
        front_end = replace(self, job_settings=job_settings)
        step = ComputeWaveformFeatures(
            output_directory=dataset.path / self.name,
            front_end=front_end,
            dataset=dataset,
            sample_rate=sample_rate,
            job_settings=job_settings,
        )
        if not is_up_to_date(step):
            sources.fetch_encoder(self.reference)  # here, since a cluster's nodes may be offline
        run_step(step)

    @override
    def compute_features(
        self, waveforms: Iterator[Samples], sample_rate: int
    ) -> Iterator[FloatArray]:
        return extraction.encode_waveforms(
            sources.fetch_encoder(self.reference),
            self.reference,
            waveforms,
            sample_rate,
            self.job_settings or load_settings().jobs,
        )


def make_front_end(reference: EncoderReference) -> EncoderFrontEnd:
    """Return the front end of an encoder, whose cache is named after its revision and layers."""
    name = f"encoder_{reference.revision[:REVISION_PREFIX_LENGTH]}_{reference.layers}"
    return EncoderFrontEnd(
        name=f"{name}_packed" if reference.pack else name,
        frame_seconds=FRAME_SECONDS,
        is_compressed=True,
        reference=reference,
    )
