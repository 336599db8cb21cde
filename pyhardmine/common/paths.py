"""Locations of the installed package and of the recipe's scripts and presets."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent

# A wheel carries the recipe inside the package; a checkout has it beside the package.
if (PACKAGE_DIRECTORY / "recipe").is_dir():
    RECIPE_DIRECTORY = PACKAGE_DIRECTORY / "recipe"
else:
    RECIPE_DIRECTORY = PACKAGE_DIRECTORY.parent
