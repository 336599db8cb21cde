"""Energy envelopes, which are all that a format 1 ledger stores of a clip's audio."""

import math

import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.data.audio import Samples, read_utterance_audio
from pyhardmine.data.utterances import Utterance

# Ledgers store envelopes, so these three must not change.
_WINDOW_COUNT = 24
_DYNAMIC_RANGE_DB = 30
_ENERGY_FLOOR = 1e-9


def compute_energy_envelope(samples: Samples) -> list[int]:
    """Return the energy of each of 24 equal windows, in whole decibels below the loudest."""
    windows = np.array_split(samples, _WINDOW_COUNT)
    energies = np.array([window @ window + _ENERGY_FLOOR for window in windows])
    attenuations = 10 * np.log10(energies.max() / energies)
    return [min(round(attenuation), _DYNAMIC_RANGE_DB) for attenuation in attenuations]


def measure_envelope_distance(utterance: Utterance, expected_envelope: list[int]) -> float:
    """Return the mean difference in decibels, or infinity if the audio cannot be read."""
    try:
        ((_, samples, _),) = read_utterance_audio([utterance])
    except UserError:
        return math.inf
    differences = np.subtract(compute_energy_envelope(samples), expected_envelope)
    return float(np.abs(differences).mean())
