"""The report's section on WER against spending, and its advice on buying more."""

from pyhardmine.reporting.document import FigureSpec, ReportSection, SpendingChart, SpendingPoint
from pyhardmine.reporting.metrics.cycles import NextHourForecast
from pyhardmine.reporting.metrics.results import RunResults
from pyhardmine.reporting.sections.formatting import (
    MISSING_CELL,
    format_estimate,
    format_hours,
    format_interval,
    format_number,
)

METHOD_NOTE = (
    "Each row is that cycle's final system, and gains are paired. A gain includes that of "
    "added audio and of the cycle's further self-training. The forecast extends a power law of dev "
    "WER against transcribed hours, so it credits all of that to paid time. Its range leaves "
    "out training variation."
)


def describe_forecast(forecast: NextHourForecast) -> str:
    """Say what one more paid hour would gain, and whether to buy it."""
    price = f", for {forecast.price:,.2f}," if forecast.price else ""
    estimate = (
        f"One more paid hour{price} would gain about {forecast.gain.value:z.1f} points of WER "
        f"({format_interval(forecast.gain.interval)}), judging by dev."
    )
    threshold = f"{forecast.min_gain:g} points (report.min_gain)"
    match forecast.advice:
        case "continue":
            return f"{estimate} That is over {threshold}, so continue with ./run.sh --next-cycle."
        case "stop":
            return f"{estimate} That is under {threshold}, so stop buying."
        case "unclear":
            return (
                f"{estimate} Dev cannot tell whether that is over {threshold}. Try the free steps "
                "first; ./run.sh --next-cycle buys more."
            )


def make_cycle_sections(results: RunResults) -> list[ReportSection]:
    """Return a section on the cycles, unless there was only one, which paid for nothing."""
    cycles = [results.unpaid, *results.cycles] if results.unpaid else results.cycles
    if len(results.cycles) == 1 and not cycles[-1].paid_hours:
        return []
    has_money = all(cycle.money is not None for cycle in cycles)
    table = [["Cycle", "Pool", "Paid so far", "Money", "Test WER %", "95% interval", "Gain"]]
    points = []
    for cycle in cycles:
        table.append(
            [
                str(cycle.number or "unpaid"),
                format_hours(cycle.pool_hours),
                format_hours(cycle.paid_hours),
                MISSING_CELL if cycle.money is None else f"{cycle.money:,.2f}",
                format_number(cycle.wer),
                format_interval(cycle.interval),
                format_estimate(cycle.gain),
            ]
        )
        spending = (cycle.money or 0.0) if has_money else cycle.paid_hours
        points.append(SpendingPoint(spending, cycle.wer, cycle.interval))
    axis_label = "Money spent" if has_money else "Paid hours"
    figure = FigureSpec("cycles", "WER against spending", SpendingChart(axis_label, points))
    return [ReportSection("Cycles", table=table, paragraphs=[METHOD_NOTE], figures=[figure])]
