"""Waveform peaks for the page, which cannot decode audio that it loads from a `file:` URL."""

import math

import numpy as np

from pyhardmine.data.audio import Samples

PEAKS_PER_SECOND = 80
MAX_PEAK_COUNT = 400
MAX_PEAK_VALUE = 255
# Quieter audio is not scaled up to full height, so that silence does not look like speech.
_MIN_FULL_SCALE_AMPLITUDE = 0.02


def compute_peaks(samples: Samples, sample_rate: int) -> bytes:
    """Return the peak amplitude of each of a series of equal intervals that cover `samples`.

    Args:
        samples: Mono audio, of shape (frames,).
        sample_rate: In Hz.

    Returns:
        One byte for each interval, scaled so that the loudest is `MAX_PEAK_VALUE`.
    """
    if len(samples) == 0:
        return b""
    peak_count = min(math.ceil(len(samples) / sample_rate * PEAKS_PER_SECOND), MAX_PEAK_COUNT)
    start_indices = np.arange(peak_count) * len(samples) // peak_count
    peaks = np.maximum.reduceat(np.abs(samples), start_indices)
    full_scale = max(float(peaks.max()), _MIN_FULL_SCALE_AMPLITUDE)
    return bytes(np.rint(peaks / full_scale * MAX_PEAK_VALUE).astype(np.uint8))
