"""WER against spending over the cycles, and what one more paid hour would gain."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from pyhardmine.common.json_files import read_json
from pyhardmine.config.settings import Settings
from pyhardmine.pipeline.cycle_results import (
    DEV_HYPOTHESES_FILE,
    RESULT_FILE,
    TEST_HYPOTHESES_FILE,
    CycleResult,
    measure_cycle,
)
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.scoring.intervals import (
    BootstrapValues,
    Estimate,
    Interval,
    compare_systems,
    compute_estimate,
)

MIN_INITIAL_HOURS = 0.25
"""What a pretrained model without a labeled set is taken to have been trained on."""

type Advice = Literal["continue", "stop", "unclear"]


class CycleMetrics(msgspec.Struct, frozen=True):
    """The final system of one cycle.

    Attributes:
        number: 0 is the system before anything was paid.
        paid_hours: Of this cycle and all earlier ones, as is `money`.
        money: None unless every cycle so far had a price.
        wer: On test, in percent.
        gain: The reduction of `wer` from the cycle before, if that was tested.
    """

    number: int = msgspec.field(name="cycle")
    paid_hours: float
    money: float | None
    pool_hours: float
    wer: float
    interval: Interval
    gain: Estimate | None
    hypothesis_path: str = msgspec.field(name="hyp")


class NextHourForecast(msgspec.Struct, frozen=True):
    """The dev WER points that one more paid hour would gain.

    Attributes:
        min_gain: The setting `report.min_gain`.
        advice: `continue` or `stop` if the interval is wholly above or below `min_gain`.
        price: That of the hour, if there is one.
    """

    gain: Estimate
    min_gain: float
    advice: Advice
    price: float | None


class CycleHistory(NamedTuple):
    """The tested cycles, oldest first, and the forecast if anything was paid."""

    cycles: list[CycleMetrics]
    forecast: NextHourForecast | None


class _StoredCycle(NamedTuple):
    number: int
    result: CycleResult
    money: float | None
    dev_path: Path
    test_path: Path


def _read_cycles(work_directory: WorkDirectory, settings: Settings) -> list[_StoredCycle]:
    """Read the cycles that were scored on the present dev and test, with the present ledger."""
    current_result = measure_cycle(work_directory, settings)
    cycles = []
    money: float | None = 0.0
    paid_hours = 0.0
    for number in range(work_directory.cycle.number + 1):
        directory = work_directory.get_result_directory(number)
        test_path = directory / TEST_HYPOTHESES_FILE
        if number == work_directory.cycle.number:
            result = current_result
            test_path = work_directory.systems / "final/test/text"
        elif (directory / RESULT_FILE).exists():
            result = read_json(directory / RESULT_FILE, CycleResult)
        else:
            continue
        if result.paid_hours and result.is_simulated != current_result.is_simulated:
            continue
        price = result.price_per_hour or settings.mining.price_per_hour
        if money is not None:
            money = money + (result.paid_hours - paid_hours) * price if price else None
        paid_hours = result.paid_hours
        if result.evaluation_digest == current_result.evaluation_digest:
            dev_path = directory / DEV_HYPOTHESES_FILE
            cycles.append(_StoredCycle(number, result, money, dev_path, test_path))
    return cycles


def _score_on_test(
    cycles: Sequence[_StoredCycle], work_directory: WorkDirectory
) -> list[CycleMetrics]:
    test = work_directory.test
    systems = {str(cycle.number): cycle.test_path for cycle in cycles if cycle.test_path.exists()}
    comparison = compare_systems(test.transcripts, systems, speakers=test.speakers)
    metrics = []
    for cycle in cycles:
        name = str(cycle.number)
        previous_name = str(cycle.number - 1)
        if name not in systems:
            continue
        wer = comparison.estimate_wer(name)
        gain = comparison.estimate_gain(previous_name, name) if previous_name in systems else None
        metrics.append(
            CycleMetrics(
                number=cycle.number,
                paid_hours=cycle.result.paid_hours,
                money=cycle.money,
                pool_hours=cycle.result.pool_hours,
                wer=wer.value,
                interval=wer.interval,
                gain=gain,
                hypothesis_path=os.path.relpath(cycle.test_path, work_directory.root),
            )
        )
    return metrics


def estimate_next_hour_gain(
    transcribed_hours: Sequence[float], wers: Sequence[BootstrapValues]
) -> Estimate:
    """Fit a power law of WER against hours to each resample, and extend it by one hour.

    Args:
        transcribed_hours: Labeled and paid hours of each system, with at least two distinct values.
        wers: Each system's WER, in percent. The last system is the one that is extended.
    """
    # The offset keeps the logarithm finite on a resample that has no error.
    log_wers = np.log(np.nan_to_num(np.array(wers)) + 0.01)
    exponents = np.polyfit(np.log(transcribed_hours), log_wers, 1)[0]
    growth = 1 + 1 / transcribed_hours[-1]
    return compute_estimate(wers[-1] * (1 - growth**exponents))


def _forecast_on_dev(
    cycles: Sequence[_StoredCycle], work_directory: WorkDirectory, settings: Settings
) -> NextHourForecast | None:
    cycles = [cycle for cycle in cycles if cycle.dev_path.exists()]
    if len({cycle.result.paid_hours for cycle in cycles}) < 2:
        return None
    labeled = work_directory.corpus.labeled
    dev = work_directory.corpus.dev
    initial_hours = MIN_INITIAL_HOURS if labeled.is_empty else labeled.total_seconds / 3600
    systems = {str(cycle.number): cycle.dev_path for cycle in cycles}
    comparison = compare_systems(dev.transcripts, systems, speakers=dev.speakers)
    gain = estimate_next_hour_gain(
        [initial_hours + cycle.result.paid_hours for cycle in cycles],
        [comparison.get_error_rates(name) for name in systems],
    )
    min_gain = settings.report.min_gain
    advice: Advice = "unclear"
    if gain.interval[0] >= min_gain:
        advice = "continue"
    elif gain.interval[1] < min_gain:
        advice = "stop"
    return NextHourForecast(gain, min_gain, advice, settings.mining.price_per_hour)


def measure_cycles(work_directory: WorkDirectory, settings: Settings) -> CycleHistory:
    """Score every cycle on test. The forecast decides when to stop, so it uses dev alone."""
    cycles = _read_cycles(work_directory, settings)
    return CycleHistory(
        _score_on_test(cycles, work_directory), _forecast_on_dev(cycles, work_directory, settings)
    )
