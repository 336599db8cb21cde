"""Comparing mining strategies: stages 6 to 8 for each, from one self-trained state."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from pyhardmine.common.json_files import write_json
from pyhardmine.config.loading import SettingsLayer, get_preset_path, read_layer
from pyhardmine.config.settings import NO_MISTAKES, Settings
from pyhardmine.execution.cache import compute_digest, compute_fingerprint
from pyhardmine.experiments.trials import (
    RANDOM_STRATEGY,
    TRIAL_FILE,
    Trial,
    get_baseline_hypotheses_path,
)
from pyhardmine.pipeline.configuration import load_saved_settings
from pyhardmine.pipeline.evaluation import evaluate_recognizer, is_evaluated
from pyhardmine.pipeline.mining import choose_annotator, request_judgments, request_transcriptions
from pyhardmine.pipeline.retraining import run_retraining
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.teaching import list_mining_teachers
from pyhardmine.pipeline.tuning import tune_weights
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.registry import create_trainer

logger = logging.getLogger(__name__)

PAPER_STRATEGIES = ("hard", "easy")
"""The hard-sample paper defines these, so they use its detector and its way of judging."""


def run_trials(
    state: TrainingState,
    work_directory: WorkDirectory,
    *,
    strategies: Sequence[str],
    budgets_hours: Sequence[float],
    random_draw_count: int,
    decode_test: bool = True,
    layers: Sequence[SettingsLayer] = (),
) -> None:
    """Spend each budget with each strategy and a simulated transcriber, and store the trials.

    The run's own ledger and models are left unchanged.

    Args:
        state: The self-trained state that every trial starts from.
        work_directory: A run whose pool has references.
        strategies: Values of the setting `mining.strategy`.
        budgets_hours: Budgets of paid time.
        random_draw_count: How many trials random selection gets at each budget.
        decode_test: If false, trials are scored on dev only, unless test is already decoded.
        layers: Settings to apply on top of the run's.
    """
    for budget_hours in budgets_hours:
        for strategy in strategies:
            draw_count = random_draw_count if strategy == RANDOM_STRATEGY else 1
            for draw in range(draw_count):
                trial_layers = _make_trial_layers(layers, strategy, budget_hours, draw)
                settings = load_saved_settings(work_directory, trial_layers)
                _run_trial(state, work_directory, budget_hours, settings, decode_test=decode_test)


def compute_training_fingerprint(settings: Settings) -> str:
    """Return the fingerprint of the settings that comparable trials must share.

    It is stored in `trial.json`, so any change here makes users' earlier trials incomparable.
    """
    mining = settings.mining
    training_settings = create_trainer(settings).training_settings
    sections = [training_settings, settings.selection, settings.decoding, settings.lm]
    values = [sections, mining.weight, mining.rounds, mining.clip_overhead, mining.judging_cost]
    if mining.control_share or settings.simulation != NO_MISTAKES:
        values += [mining.control_share, mining.check_transcripts, settings.simulation.to_layer()]
    return compute_fingerprint(values)


def _make_trial_layers(
    layers: Sequence[SettingsLayer], strategy: str, budget_hours: float, draw: int
) -> list[SettingsLayer]:
    mining_layer = {
        "strategy": strategy,
        "draw": draw,
        "simulate": True,
        "budget_hours": budget_hours,
        "budget_money": None,
    }
    if strategy not in PAPER_STRATEGIES:
        return [*layers, {"mining": mining_layer}]
    paper_layer = read_layer(get_preset_path("paper"))
    for name in ("judge", "judging_share", "min_batch_minutes"):
        mining_layer[name] = paper_layer["mining"][name]
    return [{"detector": paper_layer["detector"]}, *layers, {"mining": mining_layer}]


def _run_trial(
    state: TrainingState,
    run_directory: WorkDirectory,
    budget_hours: float,
    settings: Settings,
    *,
    decode_test: bool,
) -> None:
    strategy = settings.mining.strategy
    draw = settings.mining.draw
    trial_directory = run_directory.strategies / f"{strategy}_{budget_hours:g}h_{draw + 1}"
    work_directory = replace(run_directory, trial_directory=trial_directory)
    logger.info("\nStrategy %s, with %g h (%s)", strategy, budget_hours, trial_directory)
    (trial_directory / TRIAL_FILE).unlink(missing_ok=True)  # an interrupted trial must not count

    teachers = list_mining_teachers(run_directory, settings)
    request_judgments(state, work_directory, settings=settings, teachers=teachers)
    request_transcriptions(state, work_directory, settings=settings, teachers=teachers)
    retrained_state = run_retraining(
        state,
        work_directory,
        work_directory.final,
        lang_directory=work_directory.data.get_lang_directory("large"),
        settings=settings,
        teachers=teachers,
    )

    recognizer = retrained_state.best
    dev = work_directory.corpus.dev
    test = work_directory.test
    system_directory = trial_directory / "system"
    if decode_test:
        evaluate_recognizer(recognizer, dev, test, system_directory, settings=settings)
    hypothesis_path = None
    if decode_test or is_evaluated(recognizer, dev, test, system_directory, settings=settings):
        hypothesis_path = str((system_directory / "test/text").relative_to(work_directory.root))

    ledger_state = choose_annotator(work_directory, settings).ledger.read_state()
    trial = Trial(
        strategy=strategy,
        budget_hours=budget_hours,
        draw=draw,
        paid_hours=ledger_state.paid_seconds / 3600,
        dev_wer=tune_weights(recognizer, dev, settings).wer,
        hypothesis_path=hypothesis_path,
        baseline_digest=compute_digest(get_baseline_hypotheses_path(work_directory)),
        training_fingerprint=compute_training_fingerprint(settings),
    )
    write_json(trial_directory / TRIAL_FILE, trial)
