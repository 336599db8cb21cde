"""An acoustic model that the package does not know, shaped like a head on a frozen encoder.

It has its own cached features with 40 ms frames, its own HMM topology, and no fMLLR.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyhardmine.acoustic.frame_targets import make_frame_targets
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.features.waveform import WaveformFrontEnd

ONE_PDF_HMM = (
    "<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>"
)


@dataclass(frozen=True, kw_only=True)
class BandEnergyFrontEnd(WaveformFrontEnd):
    """Log band energies of each half of a frame, less their mean over the utterance."""

    band_count: int = 16

    def compute_features(self, waveforms, sample_rate):
        window_length = round(self.frame_seconds * sample_rate / 2)
        band_starts = np.geomspace(8, 8 + window_length // 2, self.band_count, endpoint=False) - 8
        for samples in waveforms:
            frame_count = len(samples) // (2 * window_length)
            windows = samples[: frame_count * 2 * window_length].reshape(-1, window_length)
            spectra = np.abs(np.fft.rfft(windows * np.hanning(window_length))) ** 2
            energies = np.log(np.add.reduceat(spectra, band_starts.astype(int), axis=1) + 1e-6)
            yield (energies - energies.mean(axis=0)).reshape(frame_count, -1)


class LinearAcousticModel(AcousticModel):
    """One Gaussian per phone, with a shared covariance matrix: a linear classifier."""

    front_end = BandEnergyFrontEnd(name="band_energies", frame_seconds=0.04)
    frame_seconds = 0.04
    model_files = ("final.mdl", "tree", "head.npz")

    @classmethod
    def train(cls, request):
        targets = make_frame_targets(request, cls.front_end, hmm_states=ONE_PDF_HMM)
        features = np.vstack([batch.features for batch in targets])
        pdf_ids = np.concatenate([batch.pdf_ids for batch in targets])
        one_hot = np.eye(targets.pdf_count)[pdf_ids]
        means = one_hot.T @ features / (one_hot.sum(axis=0)[:, None] + 1)
        weight = np.linalg.solve(np.cov((features - means[pdf_ids]).T), means.T)
        bias = -0.5 * (means.T * weight).sum(axis=0)
        np.savez(request.output_directory / "head.npz", weight=weight, bias=bias)

    def compute_log_likelihoods(self, features):
        return features @ self.head["weight"] + self.head["bias"]

    @cached_property
    def head(self):
        return dict(np.load(self.model_directory / "head.npz"))
