"""Commands that run.sh calls to configure a work directory and to run its stages."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import (
    INPUT_DIRECTORY,
    INPUT_FILE,
    LANG_DIRECTORY,
    OUTPUT_DIRECTORY,
    add_settings_options,
)
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.config.settings import Settings
    from pyhardmine.pipeline import (
        commands,
        configuration,
        cycle_results,
        preparation,
        validation,
        work_directory,
    )
    from pyhardmine.recognizers import registry
else:
    commands = import_lazily("pyhardmine.pipeline.commands")
    configuration = import_lazily("pyhardmine.pipeline.configuration")
    cycle_results = import_lazily("pyhardmine.pipeline.cycle_results")
    preparation = import_lazily("pyhardmine.pipeline.preparation")
    validation = import_lazily("pyhardmine.pipeline.validation")
    work_directory = import_lazily("pyhardmine.pipeline.work_directory")
    registry = import_lazily("pyhardmine.recognizers.registry")


add_state_option = click.option(
    "--state",
    "state_dir",
    type=OUTPUT_DIRECTORY,
    help="The directory whose training state to use; by default that of the cycle.",
)


def _get_current_work_directory() -> work_directory.WorkDirectory:
    return work_directory.WorkDirectory(Path())


def _open_current_cycle() -> work_directory.WorkDirectory:
    return _get_current_work_directory().open_current_cycle()


@click.command("configure", hidden=True)
@click.option("--stage", type=int, required=True)
@click.option("--next-cycle", type=bool, default=False)
@click.option("--add-pool", default="")
@click.option("--preset", default="")
@click.option("--hf-model", default="")
@click.option("--config", "config_paths", multiple=True, type=INPUT_FILE)
@click.option("--set", "assignments", multiple=True)
@click.option("--path", "input_paths", multiple=True, nargs=2)
@click.option("--value", "values", multiple=True, nargs=2)
@click.argument("work_dir", type=OUTPUT_DIRECTORY)
def configure_run(
    work_dir: Path,
    stage: int,
    preset: str,
    hf_model: str,
    config_paths: tuple[Path, ...],
    assignments: tuple[str, ...],
    input_paths: tuple[tuple[str, str], ...],
    values: tuple[tuple[str, str], ...],
    add_pool: str,
    *,
    next_cycle: bool,
) -> None:
    """Save run.sh's options as the work directory's settings. Empty values are ignored.

    Prints whether the backend uses a lexicon, the current cycle's directory, and then the
    arguments that utils/setup.sh needs.
    """
    try:
        settings = configuration.configure_run(
            work_dir,
            stage=stage,
            preset=preset,
            hf_model=hf_model,
            config_paths=config_paths,
            assignments=assignments,
            input_paths=dict(input_paths),
            values=dict(values),
            next_cycle=next_cycle,
            added_pool=add_pool,
        )
    except configuration.OptionError as error:
        raise click.UsageError(str(error)) from None
    backend = registry.get_backend(settings.backend)
    setup_arguments = []
    if backend.uses_lexicon:
        setup_arguments.append("--require-kaldi")
    if settings.jobs.gpu:
        setup_arguments.append("--cuda")
    cycle_directory = work_directory.WorkDirectory(work_dir).open_current_cycle().cycle_directory
    has_lexicon = "true" if backend.uses_lexicon else "false"
    click.echo(
        " ".join([has_lexicon, str(cycle_directory.relative_to(work_dir)), *setup_arguments])
    )


@click.command("prepare-data")
@click.option("--fetch-model", is_flag=True, help="Also download and check the pretrained encoder.")
@add_settings_options(
    labeled="inputs.labeled",
    pool="inputs.pool",
    dev="inputs.dev",
    test="inputs.test",
    lexicon="inputs.lexicon",
    lm_text="inputs.lm_text",
    arpa="inputs.arpa",
    language="text.language",
)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def prepare_data(out_dir: Path, settings: Settings, *, fetch_model: bool) -> None:
    """Check all inputs, and write the sets' normalised copies, less pool references."""
    preparation.prepare_data(settings, out_dir, fetch_model=fetch_model)


@click.command("check-inputs", hidden=True)
@add_settings_options()
@click.argument("data_dir", type=INPUT_DIRECTORY)
def check_inputs(data_dir: Path, settings: Settings) -> None:
    """Check the inputs that may have changed since prepare-data wrote DATA_DIR."""
    validation.validate_inputs_against_data(settings, data_dir)


@click.command("match-labels", hidden=True)
@add_settings_options()
def match_labels(settings: Settings) -> None:
    """In a work directory: fail unless the pool has the audio of every paid transcript."""
    commands.match_pool_labels(_open_current_cycle(), settings=settings)


@click.command("teach")
@add_settings_options()
def teach_student(settings: Settings) -> None:
    """Stage 5, in a work directory: test any pretrained teacher, and learn from it."""
    commands.teach_student(_get_current_work_directory(), settings=settings)


@click.command("judge")
@add_state_option
@add_settings_options()
def judge_sample(state_dir: Path | None, settings: Settings) -> None:
    """Stage 6, in a work directory: have a sample judged, and train the detector."""
    commands.judge_sample(_open_current_cycle(), state_dir, settings=settings)


@click.command("buy")
@add_state_option
@add_settings_options()
def buy_transcriptions(state_dir: Path | None, settings: Settings) -> None:
    """Stage 7, in a work directory: mine within the budget, and export the batch."""
    commands.buy_transcriptions(_open_current_cycle(), state_dir, settings=settings)


@click.command("retrain")
@add_state_option
@add_settings_options()
@click.argument("lang", type=LANG_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def retrain_model(lang: Path, out_dir: Path, state_dir: Path | None, settings: Settings) -> None:
    """Stage 8, in a work directory: import the answers, and train the final model."""
    commands.retrain_model(_open_current_cycle(), state_dir, lang, out_dir, settings=settings)


@click.command("evaluate-systems", hidden=True)
@add_state_option
@add_settings_options()
@click.argument("names", nargs=-1, required=True)
def evaluate_systems(names: tuple[str, ...], state_dir: Path | None, settings: Settings) -> None:
    """In a work directory: evaluate the named systems, into exp/systems."""
    commands.evaluate_systems(_open_current_cycle(), state_dir, names, settings=settings)


@click.command("record-cycle", hidden=True)
@add_settings_options()
def record_cycle(settings: Settings) -> None:
    """End stage 8, in a work directory: keep the cycle's spending and hypotheses."""
    cycle_results.record_cycle_results(_open_current_cycle(), settings)


@click.command("train-supervised", hidden=True)
@add_state_option
@add_settings_options()
def train_supervised(state_dir: Path | None, settings: Settings) -> None:
    """Stage 9, in a work directory: train on the pool's references."""
    commands.train_supervised(_get_current_work_directory(), state_dir, settings=settings)
