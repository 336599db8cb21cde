"""The `pyhardmine NAME` command, and the same commands as local/NAME.py."""

import logging
import sys
from pathlib import Path
from typing import NoReturn

import click

from pyhardmine.cli import (
    annotation,
    confidence,
    corpora,
    data_directories,
    experiments,
    importing,
    language,
    ledger,
    mining,
    reporting,
    scoring,
    stages,
    status,
    training,
)
from pyhardmine.common.errors import AnnotationPending, UserError, format_error
from pyhardmine.execution.process import tune_process

COMMAND_MODULES = (
    annotation,
    confidence,
    corpora,
    data_directories,
    experiments,
    importing,
    language,
    ledger,
    mining,
    reporting,
    scoring,
    stages,
    status,
    training,
)
# The extra of pyproject.toml that utils/setup.sh needs for each module that may be missing.
EXTRAS_BY_MODULE = {
    "entmax": "recipe",
    "kaldialign": "recipe",
    "onnxruntime": "recipe",
    "torch": "recipe",
    "transformers": "hf",
}
ANNOTATION_PENDING_STATUS = 3


def _collect_commands() -> list[click.Command]:
    return [
        value
        for module in COMMAND_MODULES
        for value in vars(module).values()
        if isinstance(value, click.Command)
    ]


@click.group("pyhardmine", commands=_collect_commands())
@click.version_option(package_name="pyhardmine")
def command_group() -> None:
    """Self-training and hard-sample mining for speech recognition."""


def _exit_with_error(message: str) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(1)


def _run_command(command: click.Command) -> None:
    """Run a command with its log on stderr, and report users' errors without a traceback."""
    tune_process()
    logger = logging.getLogger("pyhardmine")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False  # a dependency may add a handler to the root logger
    try:
        command.main(help_option_names=["-h", "--help"])
    except AnnotationPending as pending:
        click.echo(pending)
        sys.exit(ANNOTATION_PENDING_STATUS)
    except (UserError, OSError) as error:
        _exit_with_error(format_error(error))
    except UnicodeEncodeError as error:
        _exit_with_error(f"{error.object[:200]!a} has a name that is not UTF-8. Rename it.")
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS_BY_MODULE:
            raise
        _exit_with_error(
            f"this needs {error.name}. In a recipe directory, which 'pyhardmine init DIR' "
            f"creates, run 'utils/setup.sh {EXTRAS_BY_MODULE[error.name]}' and '. ./path.sh', "
            "then try again."
        )


def main() -> None:
    """Run the command that the first argument names."""
    _run_command(command_group)


def run_tool(script_path: str) -> None:
    """Run the command that a script in local/ is named after."""
    _run_command(command_group.commands[Path(script_path).stem.replace("_", "-")])
