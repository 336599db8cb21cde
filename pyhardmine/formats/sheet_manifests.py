"""Manifests that are spreadsheets, such as Common Voice's and LJSpeech's."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines
from pyhardmine.common.messages import format_names
from pyhardmine.data.sources import AUDIO_SUFFIXES, get_channel_indices
from pyhardmine.data.tables import Seconds, parse_time
from pyhardmine.formats.manifest_entries import AMBIGUOUS_CHANNEL, ManifestEntry, NumberedEntry
from pyhardmine.formats.spreadsheets import SheetRow, read_delimited_rows, read_sheet

COLUMN_ALIASES = {
    "path": ("path", "audio", "audio_filepath", "audio_path", "audio_file", "file", "filename",
             "file_name", "filepath", "file_path", "wav", "wav_path", "wav_filename",
             "audio_filename"),
    "text": ("text", "transcript", "transcription", "sentence"),
    "speaker": ("speaker", "speaker_id", "client_id", "spk", "spk_id", "speaker_name"),
    "id": ("id", "utterance", "utterance_id", "utt_id"),
    "channel": ("channel", "channel_id", "channel_index", "chan", "side"),
}  # fmt: skip
"""The accepted column names for each field of a spreadsheet, in order of precedence."""

_TIME_COLUMN = re.compile(
    r"(?:(?:seg|segment|utt|utterance|clip|time|t)_?)?"
    r"(?:(?P<start>start|begin|onset|offset|xmin|tmin)|(?P<end>end|stop|xmax|tmax)"
    r"|(?P<duration>duration|dur))"
    r"(?:_?time(?:stamp)?)?"
    r"[-_(\[]*(?:(?P<milliseconds>ms|msec|millis|milliseconds)|s|secs?|seconds|ss\.msec|hh:mm:ss\.ms)?[)\]]?"
)
_SUSPECT_COLUMN = re.compile(
    r"(?<![a-z])(?:start|begin|onset|offset|end(?![a-z])|stop|channel(?!s))"
)
_AUDIO_NAME = rf'[^,;\t|\n]+(?:{"|".join(map(re.escape, AUDIO_SUFFIXES))})"? *'
_HEADERLESS_ROW = re.compile(rf"{_AUDIO_NAME}(?P<delimiter>[,;\t|])", re.IGNORECASE)
_SWALLOWED_ROW = re.compile(rf"\n.*{_AUDIO_NAME}(?:[,;\t|]|$)", re.IGNORECASE | re.MULTILINE)
_CHANNEL_NAMES = {"left": "A", "l": "A", "right": "B", "r": "B"}
_LJSPEECH_DIRECTORY = "wavs"


def _is_used_column(name: str) -> bool:
    is_alias = any(name in aliases for aliases in COLUMN_ALIASES.values())
    return is_alias or bool(_TIME_COLUMN.fullmatch(name) or _SUSPECT_COLUMN.search(name))


def _read_ljspeech_rows(path: Path) -> Iterator[SheetRow]:
    """Read `id|text|normalized text`, in which quotes are ordinary characters."""
    for line_number, line in read_lines(path):
        name, *texts = line.strip().split("|")
        if name:
            text = next(filter(None, reversed(texts[:2])), "")
            yield line_number, {"path": f"{_LJSPEECH_DIRECTORY}/{name}.wav", "text": text}


def _read_rows(path: Path) -> Iterator[SheetRow]:
    """Read a sheet. A text file with only a path and a transcript per line needs no header."""
    if path.suffix.lower() != ".xlsx":
        first_line = next((line for _, line in read_lines(path) if line.strip()), "")
        if match := _HEADERLESS_ROW.match(first_line):
            return read_delimited_rows(path, match["delimiter"], ["path", "text"])
        name, separator, _ = first_line.strip().partition("|")
        if separator and os.path.isfile(path.parent / _LJSPEECH_DIRECTORY / f"{name}.wav"):
            return _read_ljspeech_rows(path)
    return read_sheet(path, COLUMN_ALIASES["path"], _is_used_column)


def _find_time_columns(path: Path, column_names: Collection[str]) -> dict[str, tuple[str, float]]:
    """Return the column of `start`, `end` and `duration`, with its unit in seconds."""
    columns: dict[str, tuple[str, float]] = {}
    # Beside an onset, an offset is the end.
    has_onset = any("onset" in name for name in column_names)
    for name in column_names:
        match = _TIME_COLUMN.fullmatch(name.replace("offset", "end") if has_onset else name)
        if match is None:
            if _SUSPECT_COLUMN.search(name) and name not in COLUMN_ALIASES["channel"]:
                raise UserError(
                    f"{path}: the column '{name}' seems to select a part of the audio, in a way "
                    "that is not understood. Name it start or end, in seconds, start_ms, end_ms or "
                    "channel; or else remove it."
                )
            continue
        field = next(field for field in ("start", "end", "duration") if match[field])
        columns.setdefault(field, (name, 0.001 if match["milliseconds"] else 1.0))
    return columns


def _parse_times(
    location: str, row: Mapping[str, str], columns: Mapping[str, tuple[str, float]]
) -> tuple[Seconds | None, Seconds | None]:
    """Return a row's offset and duration. Without a start or an end, it is the whole file."""
    filled_columns = {field: column for field, column in columns.items() if row.get(column[0])}
    if filled_columns.keys() <= {"duration"}:
        return None, None
    times = {}
    for field, (name, unit) in filled_columns.items():
        time = parse_time(row[name])
        if time is None:
            raise UserError(
                f"{location}: the time '{row[name]}' in the column '{name}' is not a number. "
                "Give seconds, or hours:minutes:seconds."
            )
        times[field] = time * unit
    start = times.get("start", 0.0)
    return start, times["end"] - start if "end" in times else times.get("duration")


def _index_channels(path: Path, names: Collection[str]) -> dict[str, int]:
    """Interpret a channel column: A and B, left and right, or numbers from 0 or from 1."""
    letters = {name: _CHANNEL_NAMES.get(name.lower(), name) for name in names if name}
    if set(letters.values()) == {"1"}:
        return dict.fromkeys(letters, AMBIGUOUS_CHANNEL)
    indices = get_channel_indices(
        {*letters.values(), *({"1"} if set(letters.values()) & {"0", "2"} else ())}
    )
    if not indices.keys() >= set(letters.values()):
        raise UserError(
            f"{path}: the column 'channel' has {format_names(letters)}. Write A or B, left or "
            "right, or numbers from 0; or else rename the column."
        )
    return {name: indices[letter] for name, letter in letters.items()}


def read_sheet_entries(path: Path) -> Iterator[NumberedEntry]:
    """Read the rows of a CSV, TSV or xlsx file."""
    rows = list(_read_rows(path))
    column_names = list(dict.fromkeys(name for _, row in rows for name in row))
    time_columns = _find_time_columns(path, column_names)

    def get_cell(row: Mapping[str, str], field: str) -> str:
        return next((row[alias] for alias in COLUMN_ALIASES[field] if alias in row), "")

    channel_indices = _index_channels(path, {get_cell(row, "channel") for _, row in rows})
    for line_number, row in rows:
        location = f"{path}:{line_number}"
        text = get_cell(row, "text")
        if "\n" in text and _SWALLOWED_ROW.search(text):
            raise UserError(
                f"{location}: a quote is not closed, so the transcript runs into the next rows. "
                "Close it, and double any quote inside."
            )
        offset, duration = _parse_times(location, row, time_columns)
        entry = ManifestEntry(
            audio_filepath=get_cell(row, "path"),
            text=text or None,
            offset=offset,
            duration=duration,
            speaker=get_cell(row, "speaker") or None,
            id=get_cell(row, "id") or None,
            channel=channel_indices.get(get_cell(row, "channel")),
        )
        yield line_number, entry
