"""Kaldi's binary archives. This is the only module that imports kaldi_io."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float32]


@contextlib.contextmanager
def _preserve_environment() -> Iterator[None]:
    """Revert the environment variables that the block adds or changes, and touch no others."""
    original_environment = dict(os.environ)
    try:
        yield
    finally:
        for name, value in list(os.environ.items()):
            if name not in original_environment:
                del os.environ[name]
            elif value != original_environment[name]:
                os.environ[name] = original_environment[name]


# On import, kaldi_io prints a banner and modifies PATH and KALDI_ROOT.
with _preserve_environment(), contextlib.redirect_stderr(io.StringIO()):
    import kaldi_io


def read_matrix(stream: BinaryIO) -> FloatArray:
    """Read the one matrix, without a key, at the stream's position, such as an scp offset."""
    matrix: FloatArray = kaldi_io.read_mat(stream)
    return matrix


def read_matrices(stream: BinaryIO) -> Iterator[tuple[str, FloatArray]]:
    """Yield the key and matrix of each entry in an uncompressed archive."""
    yield from kaldi_io.read_mat_ark(stream)


def read_vectors(stream: BinaryIO) -> Iterator[tuple[str, FloatArray]]:
    """Yield the key and float vector of each entry in an archive."""
    yield from kaldi_io.read_vec_flt_ark(stream)


def read_integer_vectors(stream: BinaryIO) -> Iterator[tuple[str, NDArray[np.int32]]]:
    """Yield the key and integer vector of each entry in an archive, such as an alignment."""
    yield from kaldi_io.read_vec_int_ark(stream)


def write_matrix(stream: BinaryIO, key: str, matrix: FloatArray) -> None:
    """Append a matrix to an archive."""
    kaldi_io.write_mat(stream, matrix, key=key)


def write_vector(stream: BinaryIO, key: str, vector: FloatArray) -> None:
    """Append a float vector to an archive."""
    kaldi_io.write_vec_flt(stream, vector, key=key)
