"""The files that the model directories of all acoustic models have in common."""

import shutil
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.language.lang import read_symbols

PHONES_FILE = "phones.txt"
VTLN_FILE = "vtln.json"
OPTIONAL_FILES = (VTLN_FILE, "splice_opts", "cmvn_opts")
"""Files that change a model's feature pipeline if they exist."""


def validate_lang_directory(lang_directory: Path | None) -> Path:
    """Return the path if it is a lang directory, and raise a `UserError` otherwise."""
    if lang_directory is None or not (lang_directory / "L.fst").is_file():
        raise UserError(
            f"This backend needs a lang directory, and lang_directory={lang_directory} has no "
            "L.fst. Build one with stage 1 or local/make_lang.py."
        )
    return lang_directory


def validate_phone_sets(model_directory: Path, lang_directory: Path) -> None:
    """Raise a `UserError` unless a model and a lang directory give each phone the same id."""
    differences = _read_phone_ids(model_directory).items() ^ _read_phone_ids(lang_directory).items()
    if differences:
        phones = {phone for phone, _ in differences}
        raise UserError(
            f"{lang_directory} and {model_directory} disagree on the phones "
            f"{format_names(phones)}. Extend the model's dictionary with local/expand_dict.py, "
            "or train again from stage 3."
        )


def list_optional_files(model_directory: Path) -> list[Path]:
    """List those of `OPTIONAL_FILES` that a model directory has."""
    paths = [model_directory / name for name in OPTIONAL_FILES]
    return [path for path in paths if path.exists()]


def remove_optional_files(model_directory: Path) -> None:
    """Remove any of `OPTIONAL_FILES` that an earlier model left."""
    for name in OPTIONAL_FILES:
        (model_directory / name).unlink(missing_ok=True)


def copy_optional_files(source_directory: Path, output_directory: Path) -> None:
    """Give `output_directory` exactly those of `OPTIONAL_FILES` that `source_directory` has."""
    remove_optional_files(output_directory)
    for path in list_optional_files(source_directory):
        shutil.copy(path, output_directory)


def _read_phone_ids(directory: Path) -> dict[str, int]:
    """Read phones.txt without the disambiguation symbols, which depend on the lexicon."""
    symbols = read_symbols(directory / PHONES_FILE)
    return {phone: phone_id for phone, phone_id in symbols.items() if not phone.startswith("#")}
