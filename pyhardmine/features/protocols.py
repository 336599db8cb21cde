"""The interface of an acoustic front end."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from pyhardmine.config.settings import JobSettings
    from pyhardmine.data.data_directory import DataDirectory


class FrontEnd(Protocol):
    """Computes features from audio, and caches them in a subdirectory of the data directory.

    To write one in Python, subclass `pyhardmine.features.waveform.WaveformFrontEnd`.
    """

    @property
    def name(self) -> str:
        """The name of the cache subdirectory. Front ends whose features differ need their own."""

    @property
    def frame_seconds(self) -> float:
        """The frame shift of the features."""

    def prepare_features(
        self, dataset: DataDirectory, sample_rate: int, job_settings: JobSettings
    ) -> None:
        """Write the tables that `FeatureCache` reads, unless they are up to date."""
