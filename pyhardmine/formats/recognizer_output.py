"""The output files of other recognizers: CTM, JSON and JSON lines."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_document, read_lines
from pyhardmine.data.ctm import read_ctm_blocks
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.sources import get_channel_indices
from pyhardmine.data.tables import Seconds
from pyhardmine.data.text import NORMALIZER_FILE
from pyhardmine.data.timed_text import join_pieces
from pyhardmine.formats.recognizer_json import ADVICE, OutputSegment, convert_result

JSON_SUFFIXES = (".json", ".jsonl")

_OUTPUT_NAME_ENDINGS = (*JSON_SUFFIXES, "ctm")  # Kaldi's file is named `ctm`, without a suffix
_NOT_WHITESPACE = re.compile(r"\S")
# WhisperX writes NaN, which is not JSON, for a word that it could not align.
_JSON_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


class RecognizerResult(msgspec.Struct, kw_only=True):
    """The output for one utterance, recording or audio file.

    Attributes:
        location: The file and line, for messages.
        channel: The zero-based channel that was decoded, if the output tells channels apart.
        offset: With `duration`, the part of the file that was decoded, from which times count.
    """

    name: str
    location: str
    segments: list[OutputSegment]
    channel: int | None = None
    offset: Seconds | None = None
    duration: Seconds | None = None


class _ResultHeader(msgspec.Struct):
    id: str | int | None = None
    audio_filepath: str | None = None
    channel_selector: int | str | None = None
    offset: Seconds | None = None
    duration: Seconds | None = None
    start: Seconds | None = None

    @property
    def name(self) -> str | None:
        """The id or the audio path. A number beside a start time only counts a file's segments."""
        if self.id is None or (isinstance(self.id, int) and self.start is not None):
            return self.audio_filepath
        return str(self.id)


def _iterate_documents(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location and value of each JSON object: alone, in an array or in a series."""
    blocks: Iterable[tuple[int, str]] = read_lines(path)
    if path.suffix.lower() == ".json":
        blocks = [(1, read_document(path))]
    for line_number, text in blocks:
        start = end = 0
        while match := _NOT_WHITESPACE.search(text, end):
            line_number += text.count("\n", start, match.start())  # noqa: PLW2901
            start = match.start()
            location = f"{path}:{line_number}"
            try:
                value, end = _JSON_DECODER.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                raise UserError(f"{location}: not valid JSON ({error}). {ADVICE}") from None
            for document in value if isinstance(value, list) else [value]:
                if not isinstance(document, dict):
                    raise UserError(f"{location}: expected a JSON object. {ADVICE}")
                yield location, document


def _read_json_results(path: Path) -> Iterator[RecognizerResult]:
    """Objects that name no audio are consecutive parts of the one that the file is named after."""
    file_result = None
    for location, document in _iterate_documents(path):
        try:
            header = msgspec.convert(document, _ResultHeader, strict=False)
        except msgspec.ValidationError as error:
            raise UserError(f"{location}: {error}. {ADVICE}") from None
        segments = convert_result(document, location)
        if header.name is None:
            if file_result is None:
                file_result = RecognizerResult(name=path.stem, location=str(path), segments=[])
            file_result.segments += segments
            continue
        yield RecognizerResult(
            name=header.name,
            location=location,
            segments=segments,
            channel=header.channel_selector if isinstance(header.channel_selector, int) else None,
            offset=header.offset,
            duration=header.duration,
        )
    if file_result is not None:
        yield file_result


def _read_ctm_results(path: Path) -> Iterator[RecognizerResult]:
    words: defaultdict[tuple[str, str], list[Word]] = defaultdict(list)
    for rows in read_ctm_blocks(path):
        for key, key_rows in groupby(rows.tolist(), lambda row: row[:2]):
            words[key] += [
                Word(text, start, duration, None if math.isnan(score) else score)
                for _, _, start, duration, text, score, _ in key_rows
            ]
    channel_indices = get_channel_indices({channel for _, channel in words})
    for name, channel in list(words):
        pieces = sorted(words.pop((name, channel)), key=attrgetter("start"))
        yield RecognizerResult(
            name=name,
            location=str(path),
            segments=[OutputSegment(join_pieces(pieces), has_word_times=True)],
            channel=channel_indices.get(channel) if len(channel_indices) > 1 else None,
        )


def read_recognizer_output(path: Path) -> Iterator[RecognizerResult]:
    """Read a `.json` or `.jsonl` file, or a CTM under any other name."""
    if path.suffix.lower() in JSON_SUFFIXES:
        return _read_json_results(path)
    return _read_ctm_results(path)


def find_output_files(paths: Iterable[Path]) -> list[Path]:
    """Return `paths`, with each directory replaced by the recognizer output files below it."""
    output_files = []
    for path in paths:
        if not path.is_dir():
            output_files.append(path)
            continue
        output_files += [
            file
            for file in sorted(path.rglob("[!.]*"))
            if file.name.lower().endswith(_OUTPUT_NAME_ENDINGS)
            and file.name != NORMALIZER_FILE
            and file.is_file()
        ]
    return output_files


def is_ctm_output(output_files: Sequence[Path]) -> bool:
    """Return whether all files are CTMs, in which a missing utterance is an empty hypothesis."""
    return all(file.suffix.lower() not in JSON_SUFFIXES for file in output_files)
