"""Commands that fit, evaluate and apply confidence, for any recogniser's hypotheses."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import (
    INPUT_DIRECTORY,
    OUTPUT_DIRECTORY,
    add_confidence_input_options,
    add_json_option,
    add_settings_options,
    print_json,
)
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.confidence import commands as confidence_commands
    from pyhardmine.confidence import inputs
    from pyhardmine.confidence.evaluation import ConfidenceEvaluation
    from pyhardmine.config.settings import Settings
    from pyhardmine.reporting import confidence as confidence_report
    from pyhardmine.selection import commands as selection_commands
else:
    confidence_commands = import_lazily("pyhardmine.confidence.commands")
    inputs = import_lazily("pyhardmine.confidence.inputs")
    confidence_report = import_lazily("pyhardmine.reporting.confidence")
    selection_commands = import_lazily("pyhardmine.selection.commands")


def _print_evaluation(evaluation: ConfidenceEvaluation | None) -> None:
    if evaluation is None:
        click.echo("Confidence cannot be measured: that needs both right and wrong words.")
        return
    for name, *cells in confidence_report.make_metrics_table(evaluation):
        click.echo(f"{name:<11}" + "".join(f"{cell:>18}" for cell in cells))
    click.echo(confidence_report.format_evaluation_set(evaluation))


@click.command("train-confidence")
@add_confidence_input_options
@click.argument("references", type=INPUT_DIRECTORY)
@click.argument("hypotheses", type=INPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def train_confidence(
    references: Path,
    hypotheses: Path,
    out_dir: Path,
    lm: Path | None,
    other_systems: tuple[Path, ...],
) -> None:
    """Fit word and utterance confidence on dev's data directory and its decode directory."""
    result = confidence_commands.train_confidence(
        references, inputs.HypothesisPaths(hypotheses, lm, other_systems), out_dir
    )
    click.echo(
        f"Fitted on dev, whose WER is {result.calibrator.dev_wer:.1%}: {result.calibrator_path}"
    )
    _print_evaluation(result.evaluation)


@click.command("score-confidence")
@add_confidence_input_options
@click.option(
    "--out", "out_dir", type=OUTPUT_DIRECTORY, help="Write the calibrated ctm and a diagram here."
)
@add_json_option
@click.argument("calibrator_dir", type=INPUT_DIRECTORY)
@click.argument("references", type=INPUT_DIRECTORY)
@click.argument("hypotheses", type=INPUT_DIRECTORY)
def score_confidence(
    calibrator_dir: Path,
    references: Path,
    hypotheses: Path,
    out_dir: Path | None,
    lm: Path | None,
    other_systems: tuple[Path, ...],
    *,
    as_json: bool,
) -> None:
    """Evaluate a calibrator on a set with references: ROC-AUC, PR-AUC, NCE and ECE."""
    evaluation = confidence_commands.score_confidence(
        calibrator_dir, references, inputs.HypothesisPaths(hypotheses, lm, other_systems), out_dir
    )
    if out_dir is not None and evaluation is not None:
        confidence_report.write_reliability_diagram(evaluation, out_dir)
    if as_json:
        print_json(evaluation)
    else:
        _print_evaluation(evaluation)


@click.command("select-confident")
@add_confidence_input_options
@add_settings_options(
    unit="selection.unit", target_wer="selection.target_wer", min_share="selection.min_share"
)
@click.argument("calibrator_dir", type=INPUT_DIRECTORY)
@click.argument("pool", type=INPUT_DIRECTORY)
@click.argument("hypotheses", type=INPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def select_confident(
    calibrator_dir: Path,
    pool: Path,
    hypotheses: Path,
    out_dir: Path,
    lm: Path | None,
    other_systems: tuple[Path, ...],
    settings: Settings,
) -> None:
    """Keep the utterances with P(WER < target) > 0.5, or weight their words, as supervision."""
    selection_commands.select_confident(
        calibrator_dir,
        pool,
        inputs.HypothesisPaths(hypotheses, lm, other_systems),
        out_dir,
        selection_settings=settings.selection,
    )
