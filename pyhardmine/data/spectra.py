"""Band energies of short windows of audio."""

import numpy as np
from numpy.typing import NDArray

from pyhardmine.data.audio import Samples

type Matrix = NDArray[np.float32]


def make_triangular_bands(
    edges: NDArray[np.floating], window_size: int, sample_rate: int
) -> Matrix:
    """Return weights of shape (FFT bins, bands). A band spans three adjacent `edges`, in Hz."""
    frequencies = np.fft.rfftfreq(window_size, 1 / sample_rate)
    bands = [
        np.interp(frequencies, edges[index : index + 3], [0, 1, 0])
        for index in range(len(edges) - 2)
    ]
    return np.array(bands, np.float32).T


def compute_band_energies(samples: Samples, bands: Matrix, hop_size: int) -> Matrix:
    """Return shape (windows, bands). Audio that is shorter than one window is padded to it."""
    window_size = 2 * (len(bands) - 1)
    samples = np.pad(samples, (0, max(0, window_size - len(samples))))
    windows = np.lib.stride_tricks.sliding_window_view(samples, window_size)[::hop_size]
    spectra = np.fft.rfft(windows * np.hanning(window_size).astype(np.float32))
    energies: Matrix = (np.square(spectra.real) + np.square(spectra.imag)) @ bands
    return energies
