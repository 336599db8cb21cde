"""The functions behind the commands that run an experiment and report on it.

Each takes a run's work directory and `--set` assignments that apply to the experiment alone,
holds the lock that run.sh takes, and returns the sections of the report that it wrote.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from pyhardmine.common.files import acquire_lock
from pyhardmine.config.loading import parse_assignment
from pyhardmine.experiments.detectors import compare_detectors
from pyhardmine.experiments.strategies import run_trials
from pyhardmine.experiments.sweep import SweepGrid, run_sweep
from pyhardmine.experiments.trials import load_baseline_state, validate_simulation
from pyhardmine.pipeline.configuration import load_saved_settings
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.reporting.document import ReportSection
from pyhardmine.reporting.metrics.strategies import measure_strategies
from pyhardmine.reporting.output import write_report
from pyhardmine.reporting.sections.experiments import (
    make_detector_section,
    make_strategy_section,
    make_sweep_section,
)


def _lock_work_directory(work_directory: WorkDirectory) -> AbstractContextManager[int]:
    busy_message = f"Another run is using {work_directory.root}. Wait for it."
    return acquire_lock(work_directory.lock_file, busy_message)


def report_sweep(
    root: Path, grid: SweepGrid, *, assignments: Sequence[str] = ()
) -> list[ReportSection]:
    """Self-train in each cell of a grid, and write `exp/sweep/report`."""
    work_directory = WorkDirectory(root)
    settings = load_saved_settings(work_directory, map(parse_assignment, assignments))
    with _lock_work_directory(work_directory):
        cells = run_sweep(work_directory, grid, settings=settings)
        sections = [make_sweep_section(cells)]
        write_report(sections, cells, work_directory.sweep / "report", "cells.json")
    return sections


def report_strategies(
    root: Path,
    *,
    strategies: Sequence[str],
    budgets_hours: Sequence[float],
    random_draw_count: int,
    decode_test: bool = True,
    assignments: Sequence[str] = (),
) -> list[ReportSection]:
    """Run trials as `run_trials` does, and write `exp/strategies/report`, with earlier ones too."""
    work_directory = WorkDirectory(root)
    layers = [parse_assignment(assignment) for assignment in assignments]
    validate_simulation(work_directory)
    with _lock_work_directory(work_directory):
        run_trials(
            load_baseline_state(work_directory, layers),
            work_directory,
            strategies=strategies,
            budgets_hours=budgets_hours,
            random_draw_count=random_draw_count,
            decode_test=decode_test,
            layers=layers,
        )
        comparison = measure_strategies(work_directory)
        sections = [make_strategy_section(comparison.strategies)]
        write_report(sections, comparison, work_directory.strategies / "report", "strategies.json")
    return sections


def report_detectors(
    root: Path, *, judged_hours: float, assignments: Sequence[str] = ()
) -> list[ReportSection]:
    """Compare detectors as `compare_detectors` does, and write `exp/detectors/report`."""
    work_directory = WorkDirectory(root)
    layers = [parse_assignment(assignment) for assignment in assignments]
    validate_simulation(work_directory)
    with _lock_work_directory(work_directory):
        state = load_baseline_state(work_directory, layers)
        studies = compare_detectors(state, work_directory, judged_hours=judged_hours, layers=layers)
        sections = [make_detector_section(study) for study in studies]
        write_report(sections, studies, work_directory.detectors / "report", "detectors.json")
    return sections
