"""Commands that train the error detector and plan annotation."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import (
    INPUT_DIRECTORY,
    OUTPUT_DIRECTORY,
    add_confidence_input_options,
    add_labels_option,
    add_settings_options,
)
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_count, format_duration

if TYPE_CHECKING:
    from pyhardmine.confidence import inputs
    from pyhardmine.config.settings import Settings
    from pyhardmine.selection import commands
else:
    inputs = import_lazily("pyhardmine.confidence.inputs")
    commands = import_lazily("pyhardmine.selection.commands")


@click.command("train-detector")
@add_labels_option
@add_confidence_input_options
@click.option(
    "--dev",
    type=(INPUT_DIRECTORY, INPUT_DIRECTORY),
    metavar="DATA HYPOTHESES",
    help="Also learn from a transcribed set, and validate the detector on it.",
)
@click.option(
    "--dev-other",
    "dev_other_systems",
    type=INPUT_DIRECTORY,
    multiple=True,
    help="Each --other system's hypotheses for dev.",
)
@add_settings_options(language="text.language")
@click.argument("hypotheses", type=INPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def train_detector(
    hypotheses: Path,
    out_dir: Path,
    labels: Path,
    lm: Path | None,
    other_systems: tuple[Path, ...],
    dev: tuple[Path, Path] | None,
    dev_other_systems: tuple[Path, ...],
    settings: Settings,
) -> None:
    """Train the detector on the ledger's judgements of the pool's HYPOTHESES, on dev, or both."""
    expected_count = len(other_systems) if dev else 0
    if len(dev_other_systems) != expected_count:
        raise click.UsageError("With --dev, give one --dev-other for each --other.")
    dev_directory = None
    dev_hypothesis_paths = None
    if dev is not None:
        dev_directory, dev_hypotheses = dev
        dev_hypothesis_paths = inputs.HypothesisPaths(dev_hypotheses, lm, dev_other_systems)
    result = commands.train_detector_from_ledger(
        labels,
        inputs.HypothesisPaths(hypotheses, lm, other_systems),
        out_dir,
        detector_settings=settings.detector,
        text_settings=settings.text,
        use_gpu=bool(settings.jobs.gpu),
        dev_directory=dev_directory,
        dev_hypothesis_paths=dev_hypothesis_paths,
    )
    training_data = f"{result.judgment_count} judgements"
    if result.used_dev_labels:
        training_data += " and dev"
    click.echo(f"Trained on {training_data}: {out_dir}")
    if result.validation is not None:
        click.echo(result.validation)


@click.command("mine-hard-samples")
@add_labels_option
@click.option("--judging", is_flag=True, help="Plan the sample to judge instead.")
@click.option("--detector", type=INPUT_DIRECTORY, help="Without one, word scores rank the errors.")
@click.option("--selection", type=INPUT_DIRECTORY, help="select_confident's output: what to skip.")
@add_confidence_input_options
@add_settings_options(
    budget_hours="mining.budget_hours",
    budget_money="mining.budget_money",
    price_per_hour="mining.price_per_hour",
    strategy="mining.strategy",
)
@click.argument("pool", type=INPUT_DIRECTORY)
@click.argument("hypotheses", type=INPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def mine_hard_samples(
    pool: Path,
    hypotheses: Path,
    out_dir: Path,
    detector: Path | None,
    selection: Path | None,
    lm: Path | None,
    other_systems: tuple[Path, ...],
    labels: Path,
    settings: Settings,
    *,
    judging: bool,
) -> None:
    """Plan what to transcribe, pseudo-label and skip, within the uncommitted budget."""
    result = commands.mine_hard_samples(
        pool,
        inputs.HypothesisPaths(hypotheses, lm, other_systems),
        labels,
        out_dir,
        mining_settings=settings.mining,
        judging=judging,
        detector_directory=detector,
        selection_directory=selection,
    )
    plan = result.plan
    summary = (
        f"{format_count(len(plan.requests), 'clip')} to {plan.task}, "
        f"{format_duration(plan.paid_seconds)} of paid time"
    )
    if result.price is not None:
        summary += f", costing {result.price:.2f}"
    click.echo(f"{summary}: {result.plan_path}")
