"""Choosing the one sample rate at which a run computes its features."""

from collections.abc import Sequence

from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import read_table

SAMPLE_RATES_FILE = "reco2rate"
WIDEBAND_HZ = 16000
NARROWBAND_HZ = 8000
MIN_NARROWBAND_PERCENT = 10


def choose_sample_rate(datasets: Sequence[DataDirectory]) -> int:
    """Return 8 kHz if at least 10% of the audio is narrowband, and 16 kHz otherwise.

    Wideband audio can be downsampled to match narrowband audio, but not the reverse.
    """
    narrowband_centiseconds = 0
    total_centiseconds = 0
    for dataset in datasets:
        sample_rates = read_table(dataset.path / SAMPLE_RATES_FILE)
        for utterance in dataset.values():
            centiseconds = round(utterance.duration * 100)
            total_centiseconds += centiseconds
            if int(sample_rates[utterance.recording]) < WIDEBAND_HZ:
                narrowband_centiseconds += centiseconds
    if narrowband_centiseconds * 100 >= total_centiseconds * MIN_NARROWBAND_PERCENT:
        return NARROWBAND_HZ
    return WIDEBAND_HZ
