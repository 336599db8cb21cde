"""Feature archives, with Kaldi's 16-bit matrix format, which kaldi_io lacks."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pyhardmine.formats.archives import FloatArray, read_matrix

COMPRESSED_TOKEN = b"\0BCM2 "
COMPRESSED_HEADER = struct.Struct("<ffii")  # minimum, range, row count, column count
CODE_TYPE = np.dtype("<u2")
MAX_CODE = 65535
SCP_ENTRY = re.compile(r"(?P<archive>.+):(?P<offset>\d+)(\[(?P<first>\d+):(?P<last>\d+)\])?")


def write_compressed_matrix(stream: BinaryIO, matrix: FloatArray) -> None:
    """Write a matrix without a key, quantized uniformly to 16 bits between its extremes."""
    minimum = float(matrix.min()) if matrix.size else 0.0
    maximum = float(matrix.max()) if matrix.size else 0.0
    value_range = (maximum - minimum) or 1.0
    codes = np.rint((matrix - minimum) * (MAX_CODE / value_range)).astype(CODE_TYPE)
    stream.write(COMPRESSED_TOKEN + COMPRESSED_HEADER.pack(minimum, value_range, *matrix.shape))
    stream.write(codes.tobytes())


def read_feature_entry(entry: str) -> FloatArray:
    """Read an scp entry: `ARCHIVE:OFFSET`, and optionally the inclusive rows `[FIRST:LAST]`."""
    match = SCP_ENTRY.fullmatch(entry)
    if match is None:
        raise ValueError(f"entry={entry!r} is not of the form ARCHIVE:OFFSET[FIRST:LAST].")
    rows = slice(None)
    if match["first"] is not None:
        rows = slice(int(match["first"]), int(match["last"]) + 1)
    with Path(match["archive"]).open("rb") as stream:
        stream.seek(int(match["offset"]))
        return _read_rows(stream, rows)


def scan_archive(path: Path) -> Iterator[tuple[str, int, FloatArray]]:
    """Yield the key, the byte offset and the matrix of each entry in an archive."""
    with path.open("rb") as stream:
        while key := _read_key(stream):
            offset = stream.tell()
            yield key, offset, _read_rows(stream, slice(None))


def _read_key(stream: BinaryIO) -> str:
    key = bytearray()
    while (character := stream.read(1)) not in (b" ", b""):
        key += character
    return key.decode()


def _read_rows(stream: BinaryIO, rows: slice) -> FloatArray:
    """Read consecutive rows of the matrix at the stream's position."""
    start_offset = stream.tell()
    if stream.read(len(COMPRESSED_TOKEN)) != COMPRESSED_TOKEN:
        stream.seek(start_offset)
        return read_matrix(stream)[rows]
    header = COMPRESSED_HEADER.unpack(stream.read(COMPRESSED_HEADER.size))
    minimum, value_range, row_count, column_count = header
    selected_rows = range(row_count)[rows]
    row_size = column_count * CODE_TYPE.itemsize
    stream.seek(selected_rows.start * row_size, os.SEEK_CUR)
    codes = np.frombuffer(stream.read(len(selected_rows) * row_size), CODE_TYPE)
    matrix = codes.reshape(len(selected_rows), column_count).astype(np.float32)
    matrix *= value_range / MAX_CODE
    matrix += minimum
    return matrix
