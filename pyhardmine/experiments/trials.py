"""The baseline that strategies and detectors are compared from, and the stored trials."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json
from pyhardmine.config.loading import SettingsLayer
from pyhardmine.execution.cache import compute_digest
from pyhardmine.pipeline.configuration import load_saved_settings
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.state_files import load_training_state
from pyhardmine.pipeline.teaching import get_mining_state_directory, is_taught
from pyhardmine.pipeline.work_directory import WorkDirectory

TRIAL_FILE = "trial.json"
RANDOM_STRATEGY = "random"


class Trial(msgspec.Struct, frozen=True):
    """The content of `trial.json`: the result of one strategy at one budget.

    Attributes:
        draw: The seed of random selection, counted from 0.
        dev_wer: In percent.
        hypothesis_path: Test's hypotheses, relative to the work directory; None if test was not
            decoded.
        baseline_digest: The digest of the self-trained system's hypotheses for test.
        training_fingerprint: That of the settings that comparable trials must share.
    """

    strategy: str
    budget_hours: float
    draw: int
    paid_hours: float
    dev_wer: float
    hypothesis_path: str | None = msgspec.field(name="hyp")
    baseline_digest: str = msgspec.field(name="start")
    training_fingerprint: str = msgspec.field(name="training")


def get_baseline_hypotheses_path(work_directory: WorkDirectory) -> Path:
    """Return the self-trained system's hypotheses for test."""
    name = "taught" if is_taught(work_directory) else "self_trained"
    return work_directory.systems / name / "test/text"


def validate_simulation(work_directory: WorkDirectory) -> None:
    """Raise a `UserError` unless a run has pool references, and has finished stage 5."""
    root = work_directory.root
    if not work_directory.pool_references.exists():
        raise UserError(
            f"The pool of {root} has no transcripts, and a comparison needs them to simulate the "
            "transcriber. Use a run whose pool is transcribed."
        )
    if not get_baseline_hypotheses_path(work_directory).exists():
        raise UserError(f"{root} is not self-trained. Run the recipe with --stop-stage 5.")


def load_baseline_state(
    work_directory: WorkDirectory, layers: Sequence[SettingsLayer] = ()
) -> TrainingState:
    """Load the result of stage 5, with `layers` applied to the run's settings."""
    settings = load_saved_settings(work_directory, layers)
    return load_training_state(get_mining_state_directory(work_directory), settings=settings)


def read_comparable_trials(work_directory: WorkDirectory) -> list[Trial]:
    """Read the trials that start from the present baseline and were trained as the latest was.

    Returns:
        The trials in order of budget, strategy and draw.
    """
    paths = sorted(
        work_directory.strategies.glob(f"*/{TRIAL_FILE}"), key=lambda path: path.stat().st_mtime_ns
    )
    baseline_digest = compute_digest(get_baseline_hypotheses_path(work_directory))
    trials = [read_json(path, Trial) for path in paths]
    trials = [trial for trial in trials if trial.baseline_digest == baseline_digest]
    if not trials:
        return []
    latest_fingerprint = trials[-1].training_fingerprint
    return sorted(
        (trial for trial in trials if trial.training_fingerprint == latest_fingerprint),
        key=lambda trial: (trial.budget_hours, trial.strategy, trial.draw),
    )
