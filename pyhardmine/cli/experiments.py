"""Commands that compare data conditions, strategies or detectors in a work directory."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import INPUT_DIRECTORY, INPUT_FILE
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.experiments import sweep
    from pyhardmine.pipeline import configuration
    from pyhardmine.reporting import experiment_reports, rendering
else:
    sweep = import_lazily("pyhardmine.experiments.sweep")
    configuration = import_lazily("pyhardmine.pipeline.configuration")
    experiment_reports = import_lazily("pyhardmine.reporting.experiment_reports")
    rendering = import_lazily("pyhardmine.reporting.rendering")

# The values of config.settings.Strategy, which is too slow to import for --help. A test compares
# the two.
STRATEGIES = ("default", "random", "least_confident", "hard", "easy")
HOURS = click.FloatRange(0, min_open=True)

add_set_option = click.option(
    "--set", "assignments", multiple=True, metavar="NAME=VALUE", help="For this experiment alone."
)
add_work_directory_argument = click.argument("work_dir", type=INPUT_DIRECTORY, default=".")


@click.command("sweep")
@click.option("--labeled-hours", type=HOURS, multiple=True, help="By default, all.")
@click.option("--pool-hours", type=HOURS, multiple=True, help="By default, all.")
@click.option(
    "--lm-text", type=INPUT_FILE, multiple=True, help="Text beside the labeled transcripts."
)
@click.option("--no-text", is_flag=True, help="The labeled transcripts, and their words, alone.")
@click.option("--dev-hours", type=HOURS, help="Tune on a subset, to save time.")
@click.option("--test-hours", type=HOURS, help="Test on a subset, to save time.")
@add_set_option
@add_work_directory_argument
def run_sweep(
    work_dir: Path,
    labeled_hours: tuple[float, ...],
    pool_hours: tuple[float, ...],
    lm_text: tuple[Path, ...],
    dev_hours: float | None,
    test_hours: float | None,
    assignments: tuple[str, ...],
    *,
    no_text: bool,
) -> None:
    """Self-train under each combination, in a work directory that has reached stage 2.

    The first three options may be repeated. With no text option, the saved text is used.
    """
    grid = sweep.SweepGrid(
        labeled_hours=labeled_hours,
        pool_hours=pool_hours,
        text_paths=lm_text,
        include_no_text=no_text,
        dev_hours=dev_hours,
        test_hours=test_hours,
    )
    try:
        sections = experiment_reports.report_sweep(work_dir, grid, assignments=assignments)
    except configuration.OptionError as error:
        raise click.UsageError(str(error)) from None
    click.echo(rendering.render_text(sections))


@click.command("compare-strategies")
@click.option(
    "--strategy",
    "strategies",
    type=click.Choice(STRATEGIES),
    multiple=True,
    help="By default, all.",
)
@click.option("--hours", type=HOURS, multiple=True, required=True, help="Budgets of paid time.")
@click.option("--draws", type=click.IntRange(1), default=3, show_default=True, help="For random.")
@click.option("--dev-only", is_flag=True, help="Do not decode test, while choosing settings.")
@add_set_option
@add_work_directory_argument
def compare_strategies(
    work_dir: Path,
    strategies: tuple[str, ...],
    hours: tuple[float, ...],
    draws: int,
    assignments: tuple[str, ...],
    *,
    dev_only: bool,
) -> None:
    """Spend each budget with each strategy, after stage 5 on a pool with transcripts.

    The first two options may be repeated. Trials accumulate from one command to the next.
    """
    sections = experiment_reports.report_strategies(
        work_dir,
        strategies=strategies or STRATEGIES,
        budgets_hours=hours,
        random_draw_count=draws,
        decode_test=not dev_only,
        assignments=assignments,
    )
    click.echo(rendering.render_text(sections))


@click.command("compare-detectors")
@click.option("--hours", type=HOURS, default=5, show_default=True, help="Of audio to judge.")
@add_set_option
@add_work_directory_argument
def compare_detectors(work_dir: Path, hours: float, assignments: tuple[str, ...]) -> None:
    """Train and test every kind of detector, after stage 5 on a pool with transcripts."""
    sections = experiment_reports.report_detectors(
        work_dir, judged_hours=hours, assignments=assignments
    )
    click.echo(rendering.render_text(sections))
