"""Data augmentation on cepstra: tempo, frequency warping, masking and noise.

The limits here apply at an augmentation strength of 1.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pyhardmine.acoustic.nnet.adaptation import apply_transform
from pyhardmine.acoustic.nnet.constants import SUBSAMPLING_FACTOR
from pyhardmine.acoustic.nnet.examples import FrameArray
from pyhardmine.acoustic.nnet.plan import CHUNK_FRAMES, TrainingPlan
from pyhardmine.features.front_ends import CEPSTRUM_COUNT
from pyhardmine.features.vtln import compute_cosine_basis, compute_warped_band_positions
from pyhardmine.formats.archives import FloatArray

MAX_TEMPO_CHANGE = 0.15
MAX_WARP_CHANGE = 0.08
MAX_FREQUENCY_MASK_BANDS = 4
MAX_TIME_MASK_COUNT = 3
MAX_TIME_MASK_FRAMES = 12
UNADAPTED_FRACTION = 0.15
"""The chunks that get no speaker transform, as in the first pass of adaptation in decoding."""

WARM_START_MIXING_STD = 0.06
WARM_START_NOISE_STD = 0.2
WARM_START_TIME_MASK_FACTOR = 3

SOURCE_CHUNK_FRAMES = round(CHUNK_FRAMES * (1 + MAX_TEMPO_CHANGE)) + 2
"""The stored frames that fill one chunk at the highest tempo."""

# The approximate standard deviation of each cepstral coefficient in speech. Multiplying by it
# undoes variance normalization, so that the inverse DCT gives a mel spectrum.
_CEPSTRAL_STD = 1 / (1 + np.arange(CEPSTRUM_COUNT))


class AugmentedChunk(NamedTuple):
    """One training sequence.

    Attributes:
        cepstra: Shape (`CHUNK_FRAMES` * `SUBSAMPLING_FACTOR`, `CEPSTRUM_COUNT`).
        transition_ids: Shape (`CHUNK_FRAMES`,).
        weights: Shape (`CHUNK_FRAMES`,).
    """

    cepstra: FloatArray
    transition_ids: NDArray[np.int32]
    weights: FloatArray


def augment_chunk(
    frames: FrameArray,
    speaker_transforms: Mapping[int, FloatArray],
    plan: TrainingPlan,
    generator: Generator,
) -> AugmentedChunk:
    """Make one training sequence from `SOURCE_CHUNK_FRAMES` stored frames."""
    tempo = 1 + plan.augmentation_strength * generator.uniform(-MAX_TEMPO_CHANGE, MAX_TEMPO_CHANGE)
    offset = generator.uniform(0, SUBSAMPLING_FACTOR)
    # The fractional position, in stored input frames, of each of the chunk's input frames.
    positions = offset + tempo * np.arange(CHUNK_FRAMES * SUBSAMPLING_FACTOR)

    cepstra = frames["cepstra"].astype(np.float32)
    if generator.random() > UNADAPTED_FRACTION:
        _apply_speaker_transforms(cepstra, frames["speaker_index"], speaker_transforms)
    cepstra = cepstra.reshape(-1, CEPSTRUM_COUNT)[positions.round().astype(int)]
    cepstra = cepstra @ _sample_spectral_transform(plan, generator).T
    _add_noise_and_time_masks(cepstra, plan, generator)

    middle_positions = positions[SUBSAMPLING_FACTOR // 2 :: SUBSAMPLING_FACTOR]
    source_indices = ((middle_positions + 0.5) // SUBSAMPLING_FACTOR).astype(int)
    return AugmentedChunk(
        cepstra,
        _resample_alignment(frames["transition_id"], source_indices),
        frames["weight"][source_indices].astype(np.float32),
    )


def _apply_speaker_transforms(
    cepstra: FloatArray,
    speaker_indices: NDArray[np.int32],
    speaker_transforms: Mapping[int, FloatArray],
) -> None:
    """Transform the frames in place. A chunk may cross from one speaker to the next."""
    for speaker_index in set(speaker_indices.tolist()):
        is_speaker = speaker_indices == speaker_index
        transform = speaker_transforms[speaker_index]
        cepstra[is_speaker] = apply_transform(cepstra[is_speaker], transform)


def _sample_spectral_transform(plan: TrainingPlan, generator: Generator) -> FloatArray:
    """Return a matrix over normalized cepstra that warps the spectrum and masks some bands."""
    strength = plan.augmentation_strength
    warp_factor = 1 + strength * generator.uniform(-MAX_WARP_CHANGE, MAX_WARP_CHANGE)
    inverse_dct = compute_cosine_basis(compute_warped_band_positions(warp_factor, plan.sample_rate))
    if generator.random() < strength:
        start_band = generator.integers(-1, CEPSTRUM_COUNT)
        end_band = start_band + generator.integers(MAX_FREQUENCY_MASK_BANDS + 1)
        inverse_dct[max(0, start_band) : max(0, end_band)] = 0
    dct = compute_cosine_basis(np.arange(CEPSTRUM_COUNT, dtype=np.float32)).T
    transform = dct @ inverse_dct * _CEPSTRAL_STD / _CEPSTRAL_STD[:, None]
    if plan.is_warm_start:
        transform += generator.normal(0, WARM_START_MIXING_STD * strength, transform.shape)
    return np.asarray(transform, np.float32)


def _add_noise_and_time_masks(
    cepstra: FloatArray, plan: TrainingPlan, generator: Generator
) -> None:
    """Zero some ranges of input frames in place, after adding noise if this is a warm start."""
    mask_count = generator.binomial(MAX_TIME_MASK_COUNT, plan.augmentation_strength)
    if plan.is_warm_start:
        noise_std = WARM_START_NOISE_STD * plan.augmentation_strength
        channel_offset = generator.normal(0, noise_std, CEPSTRUM_COUNT)
        frame_noise = generator.normal(0, noise_std, cepstra.shape)
        cepstra += channel_offset + frame_noise
        mask_count *= WARM_START_TIME_MASK_FACTOR
    for start in generator.integers(len(cepstra), size=mask_count):
        cepstra[start : start + generator.integers(MAX_TIME_MASK_FRAMES + 1)] = 0


def _resample_alignment(
    transition_ids: NDArray[np.int32], source_indices: NDArray[np.int64]
) -> NDArray[np.int32]:
    """Select frames of an alignment, so that each phone still starts with one entry transition.

    In the single-state topology, Kaldi numbers each state's transitions in pairs, from 1: the odd
    id is the self-loop, and the following even id enters the state.
    """
    phone_numbers = np.cumsum(transition_ids % 2 == 0)
    first_index = source_indices[0]
    previous_phone_number = phone_numbers[first_index - 1] if first_index > 0 else 0
    is_entry = np.diff(phone_numbers[source_indices], prepend=previous_phone_number) > 0
    source_ids = transition_ids[source_indices]
    self_loop_ids = source_ids - 1 + source_ids % 2
    return np.where(is_entry, self_loop_ids + 1, self_loop_ids)
