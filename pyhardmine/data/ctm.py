"""Parsing CTM files into arrays, one block of lines at a time."""

import re
import sys
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_blocks, read_lines
from pyhardmine.data.tables import parse_number

type CtmRows = NDArray[np.void]
"""One `_ROW_DTYPE` record for each line."""

_ROW_DTYPE = np.dtype(
    [
        ("utterance_id", "O"),
        ("channel", "O"),
        ("start", "f8"),
        ("duration", "f8"),
        ("text", "O"),
        ("score", "f8"),
        ("token_type", "U8"),
    ]
)
_USED_FIELDS = range(7)
_SCORE_FIELD = 5
_MAX_SCORE = 1.001  # Posteriors can exceed 1 through rounding.
_SENTINEL = "-"
# The seventh field, in the long form of NIST's format, which NeMo writes.
_TOKEN_TYPES = (
    _SENTINEL,
    "lex",
    "frag",
    "fp",
    "un-lex",
    "for-lex",
    "non-lex",
    "misc",
    "noscore",
    "NA",
)
_COMMENT_PREFIX = ";;"
_BLANK_OR_COMMENT_LINE = re.compile(rf"\n[^\S\n]*(?:{_COMMENT_PREFIX}.*)?(?=\n)")
_EXPECTED_FORMAT = "expected 'utterance channel start duration word [score]'"


class CtmColumns(NamedTuple):
    """The words of a CTM file, sorted by utterance index and then by start time.

    Attributes:
        word_counts: Shape (utterance_count,). The other arrays have one entry for each word.
        scores: NaN for a word without a score.
    """

    utterance_indices: dict[str, int]
    word_counts: NDArray[np.int64]
    texts: NDArray[np.object_]
    starts: NDArray[np.float64]
    durations: NDArray[np.float64]
    scores: NDArray[np.float64]


def read_ctm_blocks(path: Path, utterance_ids: Container[str] | None = None) -> Iterator[CtmRows]:
    """Yield the lines of a CTM file in blocks, restricted to `utterance_ids` if given.

    Raises:
        UserError: A line is malformed.
    """
    for first_line_number, block in read_blocks(path):
        try:
            rows = _parse_block(block)
        except ValueError:
            _validate_lines(path, first_line_number, block)
            raise
        if utterance_ids is not None:
            rows = rows[[utterance_id in utterance_ids for utterance_id in rows["utterance_id"]]]
        yield rows


def collect_columns(blocks: Iterable[CtmRows], known_ids: Iterable[str] = ()) -> CtmColumns:
    """Concatenate and sort blocks of CTM lines, which may be in any order.

    Args:
        blocks: From `read_ctm_blocks`.
        known_ids: Utterances that are included even without words. They come first, and the
            others follow in order of appearance.
    """
    known_indices = dict(zip(dict.fromkeys(known_ids), count()))
    # Looking up a new id assigns it the next index.
    utterance_indices = defaultdict(count(len(known_indices)).__next__, known_indices)
    parts: dict[str, list[NDArray[Any]]] = {
        "utterance_index": [np.zeros(0, np.int32)],
        "text": [np.zeros(0, object)],
        "start": [np.zeros(0)],
        "duration": [np.zeros(0)],
        "score": [np.zeros(0)],
    }
    for rows in blocks:
        indices = map(utterance_indices.__getitem__, rows["utterance_id"])
        parts["utterance_index"].append(np.fromiter(indices, np.int32))
        # Interning stores each spelling once, and copying lets the block's strings be freed.
        parts["text"].append(np.fromiter(map(sys.intern, rows["text"]), object))
        for name in ("start", "duration", "score"):
            parts[name].append(rows[name].copy())
    # Popping frees each column's parts before the next column is allocated.
    columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    row_utterances = columns.pop("utterance_index")
    if not _is_sorted(row_utterances, columns["start"]):
        order = np.lexsort((columns["start"], row_utterances))
        for name in columns:
            columns[name] = columns[name][order]
    return CtmColumns(
        utterance_indices=dict(utterance_indices),
        word_counts=np.bincount(row_utterances, minlength=len(utterance_indices)),
        texts=columns["text"],
        starts=columns["start"],
        durations=columns["duration"],
        scores=columns["score"],
    )


def is_ordered_by_utterance(path: Path, utterance_indices: Mapping[str, int]) -> bool:
    """Return whether a CTM file has only the given utterances, in order of their indices."""
    previous_index = 0
    for _, line in read_lines(path):
        fields = line.split(maxsplit=1)
        if not fields or fields[0].startswith(_COMMENT_PREFIX):
            continue
        index = utterance_indices.get(fields[0])
        if index is None or index < previous_index:
            return False
        previous_index = index
    return True


def read_column_shards(path: Path, shards: Iterable[Iterable[str]]) -> Iterator[CtmColumns]:
    """Yield the columns of each shard of utterance ids, in one pass over a CTM file.

    The file must list the utterances in the order of `shards`: see `is_ordered_by_utterance`.
    """
    blocks = read_ctm_blocks(path)
    unread_rows: CtmRows | None = np.zeros(0, _ROW_DTYPE)
    for shard in shards:
        shard_ids = dict.fromkeys(shard)
        shard_blocks = []
        while unread_rows is not None:
            row_count = sum(map(shard_ids.__contains__, unread_rows["utterance_id"]))
            shard_blocks.append(unread_rows[:row_count])
            if row_count < len(unread_rows):
                unread_rows = unread_rows[row_count:]
                break
            unread_rows = next(blocks, None)
        yield collect_columns(shard_blocks, shard_ids)


def _is_sorted(row_utterances: NDArray[np.int32], starts: NDArray[np.float64]) -> bool:
    if (row_utterances[1:] < row_utterances[:-1]).any():
        return False
    is_same_utterance = row_utterances[1:] == row_utterances[:-1]
    return not (is_same_utterance & (starts[1:] < starts[:-1])).any()


@lru_cache(maxsize=1 << 14)
def _parse_score(text: str) -> float:
    """Return the score, NaN if `text` is not a number, or infinity if it is out of range."""
    score = parse_number(text)
    if score is None:
        return np.nan
    return score if 0 <= score <= _MAX_SCORE else np.inf


def _parse_block(block: str) -> CtmRows:
    """Parse whole lines with NumPy, or raise `ValueError` with the reason.

    Two sentinels are appended to each line. The first stands in for an absent score, and the
    seventh field is a sentinel if the line has five or six fields.
    """
    content = _BLANK_OR_COMMENT_LINE.sub("", f"\n{block}\n").removeprefix("\n")
    lines = content.replace("\n", f" {_SENTINEL} {_SENTINEL}\n").split("\n")[:-1]
    if not lines:
        return np.zeros(0, _ROW_DTYPE)
    try:
        rows = np.loadtxt(
            lines,
            _ROW_DTYPE,
            comments=None,
            converters={_SCORE_FIELD: _parse_score},
            usecols=_USED_FIELDS,
            ndmin=1,
        )
    except ValueError:
        raise ValueError(_EXPECTED_FORMAT) from None
    has_valid_times = np.isfinite(rows["start"] + rows["duration"]) & (rows["duration"] >= 0)
    if not has_valid_times.all() or not np.isin(rows["token_type"], _TOKEN_TYPES).all():
        raise ValueError(_EXPECTED_FORMAT)
    is_out_of_range = np.isinf(rows["score"])
    if is_out_of_range.any():
        score = lines[is_out_of_range.argmax()].split()[_SCORE_FIELD]
        raise ValueError(f"the score {score} is not between 0 and 1")
    return rows


def _validate_lines(path: Path, first_line_number: int, block: str) -> None:
    """Parse a rejected block line by line, to raise `UserError` with the line number."""
    for line_number, line in enumerate(block.split("\n"), first_line_number):
        try:
            _parse_block(line)
        except ValueError as error:
            raise UserError(f"{path}:{line_number}: {error}.") from None
