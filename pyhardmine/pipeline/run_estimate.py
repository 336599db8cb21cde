"""The CPU time and the disk space that a whole run is expected to take."""

import logging
import math
import shutil
from pathlib import Path
from typing import NamedTuple

from pyhardmine.common.messages import format_duration
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.pipeline.work_directory import DATASET_NAMES, DataRoot
from pyhardmine.recognizers.registry import ENCODER_BACKEND_NAME

logger = logging.getLogger(__name__)

MEASURED_ENCODER = "openai/whisper-small"
TEACHER_CORE_SECONDS_PER_HOUR = 470
HEAD_CORE_SECONDS_PER_EPOCH_HOUR = 18
TESTED_SYSTEM_COUNT = 3
TEST_BEAM_FACTOR = 2


class _Rates(NamedTuple):
    """Per hour of audio, as in docs/clusters.md. Times are in core-seconds."""

    feature_seconds: float
    feature_megabytes: float
    decoding_seconds: float
    decoding_megabytes: float
    training_seconds: float


_RATES_BY_BACKEND = {
    ENCODER_BACKEND_NAME: _Rates(350, 284, 20, 6, 0),
    "nnet": _Rates(10, 8, 35 + 51 / 2, 12, 57),
    "gmm": _Rates(10, 8, 72, 17, 43),
}


class RunEstimate(NamedTuple):
    """What stages 1 to 8 take on a CPU. A pretrained teacher adds `teacher_core_seconds`."""

    core_seconds: float
    teacher_core_seconds: float
    megabytes: float


def estimate_run(hours: dict[str, float], settings: Settings) -> RunEstimate | None:
    """Extrapolate measured rates to the hours of each dataset, unless the model has no rates."""
    rates = _RATES_BY_BACKEND.get(settings.backend)
    encoder = settings.encoder
    is_encoder = settings.backend == ENCODER_BACKEND_NAME
    if rates is None or (
        is_encoder and (encoder.model != MEASURED_ENCODER or encoder.tuned_layers)
    ):
        return None
    loop_settings = settings.self_training
    round_count = loop_settings.get_round_count(small_dictionary=True)
    round_count += loop_settings.expansion_rounds
    if settings.mining.budget_hours != 0:
        round_count += 1 + settings.mining.rounds
    training_hours = hours["labeled"] + hours["pool"]
    seed_seconds = rates.training_seconds * hours["labeled"]
    student_seconds = rates.training_seconds * training_hours
    if is_encoder:
        # A head's epochs are divided by the square root of the hours.
        student_epochs = encoder.student_epochs or encoder.epochs
        seed_seconds = (
            HEAD_CORE_SECONDS_PER_EPOCH_HOUR * encoder.epochs * math.sqrt(hours["labeled"])
        )
        student_seconds = (
            HEAD_CORE_SECONDS_PER_EPOCH_HOUR * student_epochs * math.sqrt(training_hours)
        )
    decoded_hours = round_count * (hours["pool"] + hours["dev"])
    decoded_hours += TESTED_SYSTEM_COUNT * TEST_BEAM_FACTOR * hours["test"]
    total_hours = sum(hours.values())
    core_seconds = total_hours * rates.feature_seconds + decoded_hours * rates.decoding_seconds
    core_seconds += seed_seconds + round_count * student_seconds
    teacher_seconds = 0.0
    if is_encoder and settings.inputs.teacher_model is not None:
        teacher_seconds = TEACHER_CORE_SECONDS_PER_HOUR * (total_hours - hours["labeled"])
        teacher_seconds += student_seconds
    megabytes = total_hours * rates.feature_megabytes + decoded_hours * rates.decoding_megabytes
    return RunEstimate(core_seconds, teacher_seconds, megabytes)


def log_run_estimate(data_directory: Path, settings: Settings) -> None:
    """Log the estimate for the datasets that stage 0 has written, beside the free disk space."""
    data_root = DataRoot(data_directory)
    datasets = {
        name: DataDirectory(data_root.get_dataset_directory(name)) for name in DATASET_NAMES
    }
    hours = {
        name: 0.0 if dataset.is_empty else dataset.total_seconds / 3600
        for name, dataset in datasets.items()
    }
    estimate = estimate_run(hours, settings)
    if estimate is None:
        logger.info("This model's speed has not been measured, so the run's time is not estimated.")
        return
    teacher_note = ""
    if estimate.teacher_core_seconds:
        teacher_time = format_duration(estimate.teacher_core_seconds)
        teacher_note = f", and {teacher_time} more if Whisper knows the language"
    logger.info(
        "Expect roughly %s of CPU time over all cores, without a GPU%s. Features and lattices "
        "will take about %.1f GB, and %.0f GB is free.",
        format_duration(estimate.core_seconds),
        teacher_note,
        estimate.megabytes / 1000,
        shutil.disk_usage(data_directory).free / 1e9,
    )
