"""Creating a recipe directory from an installed package, for `pyhardmine init`."""

import shutil
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.common.paths import PACKAGE_DIRECTORY, RECIPE_DIRECTORY

RECIPE_ENTRIES = (
    ".python-version",
    "LICENSE",
    "README.md",
    "cmd.sh",
    "conf",
    "docs",
    "egs",
    "local",
    "path.sh",
    "pyproject.toml",
    "run.sh",
    "steps",
    "utils",
    "uv.lock",
)
# A checkout's egs/ may hold the output of runs.
_ignore_run_outputs = shutil.ignore_patterns("__pycache__", "data", "exp", "labels", "downloads")
_ignore_bundled_recipe = shutil.ignore_patterns("__pycache__", "recipe")


def copy_recipe(directory: Path) -> None:
    """Copy the recipe into a directory, with the package, so that its scripts and tools match."""
    names = (*RECIPE_ENTRIES, PACKAGE_DIRECTORY.name)
    if existing_names := [name for name in names if (directory / name).exists()]:
        raise UserError(
            f"{directory} already has {format_names(existing_names)}. Choose another directory."
        )
    directory.mkdir(parents=True, exist_ok=True)
    for name in RECIPE_ENTRIES:
        source = RECIPE_DIRECTORY / name
        if source.is_dir():
            shutil.copytree(source, directory / name, ignore=_ignore_run_outputs)
        else:
            shutil.copy(source, directory / name)
    package_copy = directory / PACKAGE_DIRECTORY.name
    shutil.copytree(PACKAGE_DIRECTORY, package_copy, ignore=_ignore_bundled_recipe)
