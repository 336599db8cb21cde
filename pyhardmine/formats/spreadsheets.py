"""Spreadsheets: CSV with any common delimiter, and xlsx. Every cell is read as text."""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines, write_atomically
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    import openpyxl
else:
    openpyxl = import_lazily("openpyxl")

type SheetRow = tuple[int, dict[str, str]]
"""The line number, and the cells by normalized column name (lower case, with underscores)."""

type _Worksheet = list[tuple[Any, ...]]

SHEET_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx"})

_UNSUPPORTED_SUFFIXES = frozenset({".xls", ".ods", ".numbers"})
_DELIMITERS = ",;\t|"
_UNQUOTED_DELIMITERS = "\t|"
_MAX_HEADER_LINE_NUMBER = 50  # titles may precede the header
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_PLAIN_NUMBER_FORMAT = re.compile(r'(?i)general|@|(?:#,##)?0(?:\.[0#]+)?|"true";"true";"false"')
_PERCENT_FORMAT = re.compile(r"0(?:\.0+)?\\? ?%")
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_CELL_REFERENCE = re.compile(r"\b[A-Z]{1,3}\$?\d+\b")


def _escape_formula(cell: str) -> str:
    """Prepend an apostrophe where a spreadsheet program would evaluate the cell as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_PREFIXES) else cell


def _unescape_formula(cell: str) -> str:
    """Strip whitespace and reverse `_escape_formula`."""
    cell = cell.strip()
    if cell.startswith("'") and cell[1:].startswith(_FORMULA_PREFIXES):
        return cell[1:]
    return cell


def write_sheet(path: Path, rows: Iterable[Sequence[str]]) -> None:
    """Write a CSV file in which no cell is evaluated as a formula."""
    # Excel needs the byte-order mark to detect UTF-8.
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", newline="") as stream,
    ):
        csv.writer(stream).writerows(map(_escape_formula, row) for row in rows)


def _normalize_column_names(cells: Iterable[object]) -> list[str]:
    names = (str(cell or "").strip().strip('"').lower() for cell in cells)
    return ["_".join(name.split()) for name in names]


def _is_header(location: str, column_names: list[str], key_columns: Collection[str]) -> bool:
    if len(column_names) < 2 or set(key_columns).isdisjoint(column_names):
        return False
    duplicates = {name for name in column_names if name and column_names.count(name) > 1}
    if duplicates:
        raise UserError(f"{location}: two columns are named '{min(duplicates)}'. Rename one.")
    return True


def _make_missing_header_error(path: Path, key_columns: Sequence[str]) -> UserError:
    return UserError(
        f"{path} has no header row with a column '{key_columns[0]}'. Add or restore it."
    )


def _quote_stray_quotes(lines: Sequence[str], delimiter: str, column_count: int) -> Iterator[str]:
    """Make quotes ordinary characters, as in Common Voice, unless they enclose a whole cell.

    A line with another number of cells, or whose quote closes in a line that has, is left as it
    is, since it may belong to a cell with a delimiter or a line break.
    """
    is_complete = [line.count(delimiter) == column_count - 1 for line in lines]
    next_is_complete = True
    results = []
    for line, has_all_cells in zip(reversed(lines), reversed(is_complete), strict=True):
        is_continued = line.count('"') % 2 and not next_is_complete
        if '"' in line and has_all_cells and not is_continued:
            cells = [cell.strip() for cell in line.split(delimiter)]
            quoted_cells = (
                cell if _QUOTED_CELL.fullmatch(cell) else '"' + cell.replace('"', '""') + '"'
                for cell in cells
            )
            results.append(delimiter.join(quoted_cells) + "\n")
        else:
            results.append(line)
        if line.strip():
            next_is_complete = has_all_cells
    return reversed(results)


def read_delimited_rows(
    path: Path, delimiter: str, column_names: list[str], *, header_line_number: int = 0
) -> Iterator[SheetRow]:
    """Yield the rows of a delimited text file, skipping blank rows and repeated headers.

    Args:
        path: The file to read.
        delimiter: The character between cells.
        column_names: The normalized name of each column.
        header_line_number: The last line to skip, counted from 1. 0 if there is no header.
    """
    lines = [line for _, line in islice(read_lines(path), header_line_number, None)]
    if delimiter in _UNQUOTED_DELIMITERS:
        lines = list(_quote_stray_quotes(lines, delimiter, len(column_names)))
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    # A quoted cell can span lines, so a row is numbered by its first line.
    row_line_number = header_line_number + 1
    try:
        for raw_cells in reader:
            cells = [_unescape_formula(cell) for cell in raw_cells]
            if any(cells[len(column_names) :]):
                raise UserError(
                    f"{path}:{row_line_number}: more cells than the header has. "
                    f"Put text that contains {delimiter!r} in double quotes."
                )
            if any(cells) and _normalize_column_names(cells) != column_names:
                row = dict.fromkeys(column_names, "")
                row.update(zip(column_names, cells, strict=False))
                yield row_line_number, row
            row_line_number = header_line_number + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}:{row_line_number}: a broken quote ({error}). "
            "Close it, and double any quote inside."
        ) from None


def _format_number(location: str, cell: Any, number: float) -> str:
    """Undo the conversion of typed text, such as `50%`, to a number with a format."""
    if _PLAIN_NUMBER_FORMAT.fullmatch(cell.number_format):
        return str(number)
    if _PERCENT_FORMAT.fullmatch(cell.number_format):
        return f"{100 * number:.12g}%"
    raise UserError(
        f"{location}: the spreadsheet turned cell {cell.coordinate} into the number {number}, "
        f"shown as {cell.number_format}. Format the column as text, and type it again."
    )


def _get_cell_text(location: str, cell: Any, cached_value: object) -> str:
    """Return the cell as typed. A formula that references other cells yields its saved result."""
    content = cell.value
    if isinstance(content, str) and content.startswith("=") and _CELL_REFERENCE.search(content):
        if cached_value is None:
            raise UserError(f"{location}: a formula with no saved result. Paste it as a value.")
        content = cached_value
    if content is None:
        return ""
    if not isinstance(content, str | int | float):
        raise UserError(
            f"{location}: the spreadsheet turned cell {cell.coordinate} into the date or time "
            f"{content}. "
            "Format the column as text, and type it again."
        )
    if not isinstance(content, str):
        return _format_number(location, cell, content)
    return _unescape_formula(content)


def _load_worksheets(path: Path, *, cached_values: bool) -> list[_Worksheet]:
    """Load every worksheet. With `cached_values`, formulas are replaced by their saved results."""
    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=cached_values)
            for worksheet in workbook.worksheets:
                worksheet.reset_dimensions()  # some programs declare too small a range
            return [list(sheet.iter_rows()) for sheet in workbook.worksheets]
    except Exception as error:  # openpyxl propagates any exception of its zip and XML readers
        raise UserError(f"{path} is not a readable xlsx file ({error}). Save it again.") from None


def _read_workbook_rows(
    path: Path, key_columns: Sequence[str], is_used_column: Callable[[str], bool]
) -> Iterator[SheetRow]:
    """Yield the rows of every worksheet that has a header."""
    worksheets = _load_worksheets(path, cached_values=False)
    cached_worksheets = _load_worksheets(path, cached_values=True)
    has_header = False
    for worksheet, cached_worksheet in zip(worksheets, cached_worksheets, strict=True):
        column_names: list[str] = []
        rows = zip(worksheet, cached_worksheet, strict=True)
        for row_number, (cells, cached_values) in enumerate(rows, 1):
            location = f"{path}:{row_number}"
            cells_as_names = _normalize_column_names(cell.value for cell in cells)
            if not column_names:
                if _is_header(location, cells_as_names, key_columns):
                    column_names = cells_as_names
                    has_header = True
                continue
            if cells_as_names == column_names:
                continue
            row = dict.fromkeys(column_names, "")
            for name, cell, cached_value in zip(column_names, cells, cached_values, strict=False):
                if name in key_columns or is_used_column(name):
                    row[name] = _get_cell_text(location, cell, cached_value.value)
            if any(row.values()):
                yield row_number, row
    if not has_header:
        raise _make_missing_header_error(path, key_columns)


def read_sheet(
    path: Path, key_columns: Sequence[str], is_used_column: Callable[[str], bool]
) -> Iterator[SheetRow]:
    """Read the rows below the header of a CSV, TSV or xlsx file.

    Args:
        path: The file to read.
        key_columns: The header is the first row that has one of these column names.
        is_used_column: Selects the other columns to read from a workbook. The rest are returned
            empty, so that a date or a formula in a notes column causes no error.
    """
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return _read_workbook_rows(path, key_columns, is_used_column)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise UserError(f"{path}: {suffix} workbooks are not supported. Save it as xlsx or CSV.")
    for line_number, line in islice(read_lines(path), _MAX_HEADER_LINE_NUMBER):
        for delimiter in _DELIMITERS:
            column_names = _normalize_column_names(line.split(delimiter))
            if _is_header(f"{path}:{line_number}", column_names, key_columns):
                return read_delimited_rows(
                    path, delimiter, column_names, header_line_number=line_number
                )
    raise _make_missing_header_error(path, key_columns)
