"""WER against paid hours for each mining strategy, as in table 2 of the hard-sample paper."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import msgspec
import numpy as np
from msgspec.structs import replace

from pyhardmine.experiments.trials import (
    RANDOM_STRATEGY,
    get_baseline_hypotheses_path,
    read_comparable_trials,
)
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.scoring.intervals import (
    BootstrapValues,
    Comparison,
    Estimate,
    compare_systems,
    compute_estimate,
)

_BASELINE_SYSTEM = "baseline"


class TrialMetrics(msgspec.Struct, frozen=True):
    """One trial. `wer` and `hypothesis_path` are None if test was not decoded."""

    strategy: str
    budget_hours: float
    paid_hours: float
    dev_wer: float
    wer: float | None
    hypothesis_path: str | None = msgspec.field(name="hyp")


class StrategyMetrics(msgspec.Struct, frozen=True):
    """The mean of a strategy's trials at one budget.

    Attributes:
        wer: The test WER in percent. It and the fields below are None unless every trial
            decoded test.
        gain: The WER reduction from the self-trained system, in percentage points.
        gain_over_random: The WER reduction from random selection with the same budget.
        random_hours: The budget that random selection needs for the same WER, if that is within
            the budgets that it was tried with.
    """

    strategy: str
    budget_hours: float = msgspec.field(name="hours")
    trial_count: int = msgspec.field(name="draws")
    dev_wer: float
    wer: float | None = None
    gain: Estimate | None = None
    gain_over_random: Estimate | None = msgspec.field(default=None, name="over_random")
    random_hours: float | None = None


class StrategyComparison(msgspec.Struct, frozen=True):
    """The content of `strategies.json`, ordered by budget and then by strategy."""

    trials: list[TrialMetrics] = msgspec.field(name="mining")
    strategies: list[StrategyMetrics]


def measure_strategies(work_directory: WorkDirectory) -> StrategyComparison:
    """Score the stored trials on the same resamples of test, and average them by condition."""
    trials = read_comparable_trials(work_directory)
    if not trials:
        return StrategyComparison([], [])
    # A trial's system is named by the path of its hypotheses.
    systems = {
        trial.hypothesis_path: work_directory.root / trial.hypothesis_path
        for trial in trials
        if trial.hypothesis_path
    }
    systems[_BASELINE_SYSTEM] = get_baseline_hypotheses_path(work_directory)
    test = work_directory.test
    comparison = compare_systems(test.transcripts, systems, speakers=test.speakers)

    trial_metrics = []
    for trial in trials:
        path = trial.hypothesis_path
        metrics = TrialMetrics(
            strategy=trial.strategy,
            budget_hours=trial.budget_hours,
            paid_hours=trial.paid_hours,
            dev_wer=trial.dev_wer,
            wer=comparison.estimate_wer(path).value if path else None,
            hypothesis_path=path,
        )
        trial_metrics.append(metrics)
    return StrategyComparison(trial_metrics, _average_trials(trial_metrics, comparison))


def _average_trials(
    trials: Sequence[TrialMetrics], comparison: Comparison
) -> list[StrategyMetrics]:
    trials_by_condition: dict[tuple[str, float], list[TrialMetrics]] = {}
    for trial in trials:
        trials_by_condition.setdefault((trial.strategy, trial.budget_hours), []).append(trial)
    mean_rates = {
        condition: _compute_mean_rates(condition_trials, comparison)
        for condition, condition_trials in trials_by_condition.items()
    }
    baseline_rates = comparison.get_error_rates(_BASELINE_SYSTEM)
    random_wers = {0.0: baseline_rates[0]}
    for (strategy, budget_hours), rates in mean_rates.items():
        if strategy == RANDOM_STRATEGY and rates is not None:
            random_wers[budget_hours] = rates[0]

    results = []
    for (strategy, budget_hours), condition_trials in trials_by_condition.items():
        dev_wer = fmean(trial.dev_wer for trial in condition_trials)
        metrics = StrategyMetrics(strategy, budget_hours, len(condition_trials), dev_wer)
        rates = mean_rates[strategy, budget_hours]
        if rates is not None:
            wer = float(rates[0])
            metrics = replace(metrics, wer=wer, gain=compute_estimate(baseline_rates - rates))
            random_rates = mean_rates.get((RANDOM_STRATEGY, budget_hours))
            if strategy != RANDOM_STRATEGY and random_rates is not None:
                metrics = replace(
                    metrics,
                    gain_over_random=compute_estimate(random_rates - rates),
                    random_hours=interpolate_budget(random_wers, wer),
                )
        results.append(metrics)
    return results


def _compute_mean_rates(
    trials: Sequence[TrialMetrics], comparison: Comparison
) -> BootstrapValues | None:
    """Average the trials' WERs on each resample, or return None if one did not decode test."""
    rates = []
    for trial in trials:
        if not trial.hypothesis_path:
            return None
        rates.append(comparison.get_error_rates(trial.hypothesis_path))
    return np.asarray(np.mean(rates, axis=0))


def interpolate_budget(wers_by_budget: Mapping[float, float], target_wer: float) -> float | None:
    """Return the budget at which the best WER so far reaches `target_wer`, or None if none does.

    Args:
        wers_by_budget: In ascending order of budget.
        target_wer: In the same unit as those WERs.
    """
    best_wers = np.minimum.accumulate(list(wers_by_budget.values()))
    # np.interp needs ascending x values, so the WERs are negated.
    budget = np.interp(-target_wer, -best_wers, list(wers_by_budget), right=np.nan)
    return None if np.isnan(budget) else float(budget)
