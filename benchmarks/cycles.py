"""Spend a budget over several cycles, and compare the result with one purchase of the same total.

usage: python -m benchmarks.cycles WORK_DIR --hours TOTAL [--cycles N] [--set NAME=VALUE]...

WORK_DIR is a run that has finished stage 5, and whose pool has references. The one purchase is the
trial of local/compare_strategies.py with the default plan, so give both the same --set options.
Unlike run.sh, this lets them differ from the settings that self-training had.
"""

import logging
import os
from pathlib import Path

import click

from pyhardmine import compare_systems
from pyhardmine.config.loading import parse_assignment
from pyhardmine.config.settings import Settings
from pyhardmine.pipeline import commands
from pyhardmine.pipeline.configuration import load_saved_settings
from pyhardmine.pipeline.cycle_results import record_cycle_results
from pyhardmine.pipeline.cycles import start_next_cycle
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.reporting.metrics.cycles import measure_cycles


def run_cycle(work_directory: WorkDirectory, settings: Settings) -> None:
    """Run stages 6 to 8."""
    large_lang = work_directory.data.get_lang_directory("large")
    final = work_directory.final
    commands.judge_sample(work_directory, None, settings=settings)
    commands.buy_transcriptions(work_directory, None, settings=settings)
    commands.retrain_model(work_directory, None, large_lang, final, settings=settings)
    commands.evaluate_systems(work_directory, final, ["retrained", "final"], settings=settings)
    record_cycle_results(work_directory, settings)


@click.command(help=__doc__)
@click.option("--hours", type=float, required=True)
@click.option("--cycles", "cycle_count", default=3)
@click.option("--set", "assignments", multiple=True)
@click.argument("root", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(root: Path, hours: float, cycle_count: int, assignments: tuple[str, ...]) -> None:
    """Run the cycles in WORK_DIR, and print each one's test WER and the paired difference."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    os.chdir(root)
    run = WorkDirectory(Path()).open_current_cycle()
    budget_layer = {"mining": {"budget_hours": hours / cycle_count}}
    settings = load_saved_settings(run, [*map(parse_assignment, assignments), budget_layer])
    run_cycle(run, settings)
    while run.cycle.number < cycle_count:
        start_next_cycle(run, saved_settings=settings, settings=settings)
        run = run.open_current_cycle()
        run_cycle(run, settings)

    history = measure_cycles(run, settings)
    for cycle in history.cycles:
        print(f"cycle {cycle.number}: {cycle.paid_hours:.2f} paid hours, WER {cycle.wer:.2f}")
    print(history.forecast)
    hypotheses = {
        "one purchase": run.strategies / f"default_{hours:g}h_1/system/test/text",
        "cycles": run.systems / "final/test/text",
    }
    comparison = compare_systems(run.test, hypotheses, speakers=run.test.speakers)
    print("gain over one purchase:", comparison.estimate_gain(*hypotheses))


if __name__ == "__main__":
    main()
