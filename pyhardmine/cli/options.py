"""Parameter types, options and output helpers that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    import msgspec

    from pyhardmine.config import loading
else:
    msgspec = import_lazily("msgspec")
    loading = import_lazily("pyhardmine.config.loading")

type Callback = Callable[..., None]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
INPUT_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
INPUT_PATH = click.Path(exists=True, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
OUTPUT_DIRECTORY = click.Path(file_okay=False, path_type=Path)
# It need not exist, since a backend without a lexicon ignores it.
LANG_DIRECTORY = click.Path(file_okay=False, path_type=Path)

JOB_SHORTCUTS = {"nj": "jobs.nj", "cmd": "jobs.cmd"}

add_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
add_labels_option = click.option(
    "--labels",
    type=OUTPUT_DIRECTORY,
    default="labels",
    show_default=True,
    help="The directory of the ledger and its batches.",
)


def add_confidence_input_options(callback: Callback) -> Callback:
    """Add `--lm` and `--other`, which give confidence features besides the hypotheses."""
    add_lm = click.option("--lm", type=INPUT_FILE, help="An ARPA model, such as LANG/lm.arpa.gz.")
    add_other = click.option(
        "--other",
        "other_systems",
        type=INPUT_DIRECTORY,
        multiple=True,
        help="Another system's hypotheses for the same utterances. May be repeated.",
    )
    return add_lm(add_other(callback))


def add_text_options(callback: Callback) -> Callback:
    """Add the options of normalization, for a tool that takes no settings file."""
    add_language = click.option("--language", metavar="CODE", help="For spelling numbers.")
    add_letters = click.option(
        "--letters", metavar="MARKS", help="Punctuation that is part of the spelling, such as :"
    )
    add_remove_marks = click.option(
        "--remove-marks", is_flag=True, help="Ignore optional vowel points and stress marks."
    )
    return add_language(add_letters(add_remove_marks(callback)))


def add_settings_options(**shortcuts: str) -> Callable[[Callback], Callback]:
    """Add `--settings` and `--set`, and pass the callback the resolved `settings`.

    Args:
        **shortcuts: Further options; `budget_hours="mining.budget_hours"` adds `--budget-hours`
            for that setting.
    """
    options = [
        click.option(f"--{name.replace('_', '-')}", metavar="VALUE", help=f"Sets {setting_name}.")
        for name, setting_name in shortcuts.items()
    ]
    options += [
        click.option(
            "--settings",
            "settings_path",
            type=INPUT_FILE,
            envvar="PYHARDMINE_SETTINGS",
            help="YAML that overrides conf/default.yaml.",
        ),
        click.option(
            "--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Change one setting."
        ),
    ]

    def decorate_callback(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def run_with_settings(
            settings_path: Path | None, assignments: tuple[str, ...], **parameters: Any
        ) -> None:
            layers = [loading.read_layer(settings_path)] if settings_path else []
            try:
                layers += map(loading.parse_assignment, assignments)
                for name, setting_name in shortcuts.items():
                    value = parameters.pop(name)
                    if value is not None:
                        layers.append(loading.make_layer(setting_name, value))
                settings = loading.resolve_settings(layers)
            except UserError as error:
                raise click.UsageError(str(error)) from None
            callback(settings=settings, **parameters)

        decorated_callback: Callback = run_with_settings
        for add_option in reversed(options):
            decorated_callback = add_option(decorated_callback)
        return decorated_callback

    return decorate_callback


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    click.echo(msgspec.json.format(msgspec.json.encode(value)))
