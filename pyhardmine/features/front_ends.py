"""The built-in front end. Decoding jobs import this module, so it loads nothing else."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.config.settings import JobSettings
    from pyhardmine.data.data_directory import DataDirectory
    from pyhardmine.features import mfcc
else:
    mfcc = import_lazily("pyhardmine.features.mfcc")

MFCC_FRAME_SECONDS = 0.01
CEPSTRUM_COUNT = 23
"""The dimension of the stored MFCCs: one per mel band, so that VTLN can recover the spectrum."""
GMM_CEPSTRUM_COUNT = 13
"""The number of leading cepstra that a GMM uses."""


@dataclass(frozen=True)
class MfccFrontEnd:
    """Kaldi's MFCCs, with the options in conf/mfcc.conf."""

    name = "mfcc"
    frame_seconds = MFCC_FRAME_SECONDS

    def prepare_features(
        self, dataset: DataDirectory, sample_rate: int, job_settings: JobSettings
    ) -> None:
        """Compute the MFCCs, and add feats.scp and cmvn.scp to the data directory."""
        mfcc.prepare_mfcc(dataset, dataset.path / self.name, sample_rate, job_settings)


MFCC_FRONT_END = MfccFrontEnd()
