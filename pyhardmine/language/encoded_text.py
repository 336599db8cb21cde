"""Text as arrays of word ids, so that a large file is read and normalized only once."""

import io
import logging
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count
from pathlib import Path

import numpy as np

from pyhardmine.common.files import BLOCK_CHARACTERS, read_blocks
from pyhardmine.common.messages import show_progress
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.data.text_version_2 import NEEDS_CONTEXT
from pyhardmine.formats.ngram_trie import IndexArray

logger = logging.getLogger(__name__)

MIN_LOGGED_BYTES = 5_000_000
MAX_CACHED_TOKENS = 1 << 18
_MARKER_COUNT = 2  # the ids 0 and 1 start and end a sentence
_START_MARKER = array("i", [0]).tobytes()
_END_MARKER = array("i", [1]).tobytes()


class EncodedText:
    """Sentences in four bytes a word. Empty sentences are dropped."""

    def __init__(self, sentences: Iterable[Sequence[str]] = ()) -> None:
        self._word_ids: defaultdict[str, int] = defaultdict(count(_MARKER_COUNT).__next__)
        self._blocks: list[IndexArray] = []
        self._add_block(map(self._encode_words, sentences))

    def add_file(self, path: Path, normalizer: Normalizer) -> None:
        """Add the normalized words of each line of a text file, without tags."""

        def encode_text(text: str) -> bytes:
            return self._encode_words(remove_tags(normalizer(text)))

        encode_token = lru_cache(MAX_CACHED_TOKENS)(encode_text)

        def encode_line(line: str) -> bytes:
            if NEEDS_CONTEXT.search(line):
                return encode_text(line)
            return b"".join(map(encode_token, line.split()))

        byte_count = path.stat().st_size
        if byte_count >= MIN_LOGGED_BYTES:
            logger.info("  Reading %s.", path)
        block_count = None if path.suffix == ".gz" else math.ceil(byte_count / BLOCK_CHARACTERS)
        for _, block in show_progress(read_blocks(path), path.name, block_count):
            self._add_block(map(encode_line, io.StringIO(block)))

    def count_words(self) -> Counter[str]:
        """Return how often each word occurs."""
        counts = np.zeros(_MARKER_COUNT + len(self._word_ids), np.int64)
        for block in self._blocks:
            np.add.at(counts, block, 1)
        return Counter(dict(zip(self._word_ids, counts[_MARKER_COUNT:].tolist(), strict=True)))

    def iterate_symbol_ids(
        self, get_symbol_ids: Callable[[str], Sequence[int]], *, start_id: int, end_id: int
    ) -> Iterator[IndexArray]:
        """Yield the text in blocks, in the ids of another symbol table.

        Args:
            get_symbol_ids: Returns the ids of the one or more symbols that replace a word.
            start_id: Precedes each sentence.
            end_id: Follows each sentence.
        """
        replacements = [[start_id], [end_id], *map(get_symbol_ids, self._word_ids)]
        symbol_ids = np.fromiter(chain.from_iterable(replacements), np.int32)
        lengths = np.fromiter(map(len, replacements), np.intp)
        end_offsets = lengths.cumsum()
        for block in self._blocks:
            block_lengths = lengths[block]
            shifts = (end_offsets[block] - block_lengths.cumsum()).repeat(block_lengths)
            yield symbol_ids[shifts + np.arange(len(shifts))]

    def _encode_words(self, words: Iterable[str]) -> bytes:
        return array("i", map(self._word_ids.__getitem__, words)).tobytes()

    def _add_block(self, sentences: Iterable[bytes]) -> None:
        if content := (_END_MARKER + _START_MARKER).join(filter(None, sentences)):
            self._blocks.append(np.frombuffer(_START_MARKER + content + _END_MARKER, np.int32))
