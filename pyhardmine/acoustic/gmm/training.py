"""GMM training: monophones, triphones, LDA+MLLT, and then speaker-adaptive training."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from pyhardmine.common.messages import format_duration
from pyhardmine.config.settings import GmmSettings
from pyhardmine.decoding.acoustic_model import TrainingRequest
from pyhardmine.decoding.alignment import (
    ALIGNMENT_DIRECTORY,
    align_shards,
    write_skipped_utterances,
)
from pyhardmine.decoding.model_files import copy_optional_files
from pyhardmine.decoding.shards import SHARD_DIRECTORY, write_training_shards
from pyhardmine.execution.scratch import ScratchDirectory, open_scratch_directory

logger = logging.getLogger(__name__)

MIN_STATE_COUNT = 150
MAX_STATE_COUNT = 7000
MIN_GAUSSIAN_COUNT = 300
MAX_GAUSSIAN_COUNT = 150_000
MAX_MONOPHONE_GAUSSIAN_COUNT = 1000


class GmmSize(NamedTuple):
    """The upper limits of a GMM's size."""

    state_count: int
    gaussian_count: int


def choose_gmm_size(training_seconds: float, scale: float) -> GmmSize:
    """Return 700 states and 5,000 Gaussians for one hour, growing by a power law, times `scale`."""
    hours = training_seconds / 3600
    state_count = round(scale * 700 * hours**0.4)
    gaussian_count = round(scale * 5000 * hours**0.5)
    return GmmSize(
        state_count=min(MAX_STATE_COUNT, max(MIN_STATE_COUNT, state_count)),
        gaussian_count=min(MAX_GAUSSIAN_COUNT, max(MIN_GAUSSIAN_COUNT, gaussian_count)),
    )


def train_gmm(request: TrainingRequest[GmmSettings], model_files: Sequence[str]) -> None:
    """Train a speaker-adapted GMM from the initial model's alignments, or from a flat start.

    Args:
        request: Its initial model, if any, is a GMM, whose projection and VTLN are kept.
        model_files: The files to move into the output directory.
    """
    data = request.data
    initial_model = request.initial_model
    initial_directory = None if initial_model is None else initial_model.model_directory
    size = choose_gmm_size(data.seconds, request.settings.size)
    logger.info(
        "  %s of speech: up to %s states and %s Gaussians",
        format_duration(data.seconds),
        f"{size.state_count:,}",
        f"{size.gaussian_count:,}",
    )
    inputs = {"lang": request.lang_directory, "model": initial_directory}
    with open_scratch_directory(
        request.output_directory, request.job_settings, inputs=inputs, resumable=True
    ) as scratch_directory:
        scratch_path = scratch_directory.path
        shards = write_training_shards(scratch_path / SHARD_DIRECTORY, data, request.lang_directory)
        if initial_model is None:
            source_name = _train_from_flat_start(scratch_directory, request, size)
        else:
            logger.info("  alignment")
            align_shards(scratch_directory, initial_model)
            source_name = ALIGNMENT_DIRECTORY

        logger.info("  speaker-adaptive training")
        options = _get_triphone_options(size, request.settings)
        _run_gmm_script(scratch_directory, "train_sat.sh", source_name, "sat", **options)
        write_skipped_utterances(request.output_directory, data, shards, scratch_path / "sat")
        for name in model_files:
            scratch_directory.move_output(f"sat/{name}", request.output_directory / name)
        copy_optional_files(initial_directory or scratch_path / "warp", request.output_directory)


def _train_from_flat_start(
    scratch_directory: ScratchDirectory, request: TrainingRequest[GmmSettings], size: GmmSize
) -> str:
    """Train up to LDA+MLLT, and return the name of that model's directory."""
    if request.settings.vtln:
        logger.info("  VTLN warp factors")
        sample_rate = request.data.sample_rate
        _run_gmm_script(
            scratch_directory, "estimate_warps.sh", "warp", "warp", fit_sample_rate=sample_rate
        )
    logger.info("  monophones")
    _run_gmm_script(
        scratch_directory,
        "train_mono.sh",
        "mono",
        gaussians=min(MAX_MONOPHONE_GAUSSIAN_COUNT, size.gaussian_count // 2),
        iterations=request.settings.iterations * 3 // 2,
    )
    options = _get_triphone_options(size, request.settings)
    logger.info("  triphones")
    _run_gmm_script(scratch_directory, "train_deltas.sh", "mono", "deltas", **options)
    logger.info("  LDA+MLLT")
    _run_gmm_script(scratch_directory, "train_lda_mllt.sh", "deltas", "lda_mllt", **options)
    return "lda_mllt"


def _get_triphone_options(size: GmmSize, gmm_settings: GmmSettings) -> dict[str, int]:
    return {
        "states": size.state_count,
        "gaussians": size.gaussian_count,
        "iterations": gmm_settings.iterations,
    }


def _run_gmm_script(
    scratch_directory: ScratchDirectory, script_name: str, *directory_names: str, **options: int
) -> None:
    scratch_directory.run_script(
        f"steps/gmm/{script_name}", SHARD_DIRECTORY, "lang", *directory_names, **options
    )
