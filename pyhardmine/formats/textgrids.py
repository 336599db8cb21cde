"""Praat TextGrids in the long or short text format, encoded as UTF-8 or UTF-16."""

import codecs
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.tables import Seconds
from pyhardmine.formats.tiers import TierInterval

if TYPE_CHECKING:
    from praatio import textgrid
else:
    textgrid = import_lazily("praatio.textgrid")

TEXTGRID_SUFFIX = ".textgrid"
"""Lower case, for comparison with `path.suffix.lower()`."""

# Both formats are one series of strings and numbers. Labels, indices and comments are ignored.
_VALUE = re.compile(
    r'"(?P<string>(?:[^"]|"")*+)"|!.*|\[[^\]\n]*\]'
    r"|(?<![^\s=])(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?!\S)"
)


def _parse_tiers(text: str) -> Iterator[tuple[str, list[TierInterval]]]:
    """Yield the interval tiers, or raise `ValueError`."""
    values = (match for match in _VALUE.finditer(text) if match.lastgroup)

    def read_value(kind: str) -> str:
        match = next(values, None)
        if match is None or match.lastgroup != kind:
            line_number = text.count("\n", 0, match.start() if match else None) + 1
            raise ValueError(f"line {line_number} should have a {kind}")
        return match[kind].replace('""', '"')

    def read_numbers(count: int) -> list[float]:
        numbers = [float(read_value("number")) for _ in range(count)]
        if not all(map(math.isfinite, numbers)):
            raise ValueError("a time is infinite")
        return numbers

    if not read_value("string").startswith("ooTextFile") or read_value("string") != "TextGrid":
        raise ValueError("it lacks the header")
    for _ in range(int(read_numbers(3)[-1])):
        time_count = 2 if read_value("string") == "IntervalTier" else 1
        name = read_value("string")
        entries = [
            (read_numbers(time_count), " ".join(read_value("string").split()))
            for _ in range(int(read_numbers(3)[-1]))
        ]
        if time_count == 2:
            yield name, [(start, end, label) for (start, end), label in entries if label]
    if next(values, None):
        raise ValueError("it has more intervals than it declares")


def read_textgrid(path: Path) -> dict[str, list[TierInterval]]:
    """Return the non-empty intervals of each interval tier, by tier name, made unique."""
    content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    tiers: dict[str, list[TierInterval]] = {}
    try:
        for name, intervals in _parse_tiers(content.decode("utf-16" if is_utf16 else "utf-8-sig")):
            tiers[f"{name}_{len(tiers) + 1}" if name in tiers else name] = intervals
    except ValueError as error:
        raise UserError(
            f"{path} is not a readable TextGrid ({error}). In Praat, use Save as text file."
        ) from None
    return tiers


def write_textgrid(
    path: Path, tiers: Mapping[str, Sequence[TierInterval]], duration: Seconds
) -> None:
    """Write interval tiers that span `duration` seconds, in the long text format."""
    grid = textgrid.Textgrid(0, duration)
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, list(intervals), 0, duration))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
