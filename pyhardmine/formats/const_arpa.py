"""Writing and editing Kaldi's ConstArpaLm files (G.carpa), without expanding them to ARPA text.

The n-grams form a trie in one int32 array. A state holds its log probability and back-off weight,
as float32 bits in natural log, then its child count, and a (word id, link) pair for each child,
sorted by id. An even link is a leaf's log probability. An odd one is twice the child's offset from
its parent plus one or, negated, likewise an index into the overflow table. That table and the
unigram table hold addresses: a state's index plus one, or zero for none.
"""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_atomically
from pyhardmine.common.messages import show_progress
from pyhardmine.formats.ngram_trie import (
    BLOCK_ROW_COUNT,
    NgramTrie,
    ProbabilityArray,
    compute_log10,
)

MAX_LINK_OFFSET = 2**30 - 1
_NO_UNKNOWN_WORD = -1
_STATE_HEADER_SIZE = 3
_FILE_PREFIX = b"\0B<ConstArpaLm> <LmInfo> "
_FILE_SUFFIX = b"</LmOverflow> </ConstArpaLm> "
_STATES_PREFIX = b"</LmInfo> <LmStates> "
_UNIGRAMS_PREFIX = b"</LmStates> <LmUnigram> "
_OVERFLOW_PREFIX = b"</LmUnigram> <LmOverflow> "
# Kaldi writes each integer after a byte with its size.
_INFO = struct.Struct("<" + 4 * "bi")
_INT32 = struct.Struct("<bi")
_INT64 = struct.Struct("<bq")


def _encode_float(value: float) -> int:
    return int(np.float32(value).view(np.int32))


def _decode_float(bits: int) -> float:
    return float(np.int32(bits).view(np.float32))


def _encode_logarithms(probabilities: ProbabilityArray) -> NDArray[np.int32]:
    return (compute_log10(probabilities) * math.log(10)).astype(np.float32).view(np.int32)


def _write_file(
    path: Path,
    info: Sequence[int],
    *,
    state_size: int,
    state_blocks: Iterable[NDArray[np.integer]],
    unigrams: NDArray[np.integer],
    overflow_blocks: Sequence[NDArray[np.integer]],
) -> None:
    """Write a model atomically.

    Args:
        path: The file.
        info: The ids of <s>, </s> and the unknown word, and the order.
        state_size: The total length of `state_blocks`.
        state_blocks: The array of states, in parts.
        unigrams: The unigram table.
        overflow_blocks: The overflow table, in parts. It is read after `state_blocks`.
    """
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        stream.write(_FILE_PREFIX + _INFO.pack(*(field for value in info for field in (4, value))))
        stream.write(_STATES_PREFIX + _INT64.pack(8, state_size))
        stream.writelines(block.astype("<i4", copy=False).data for block in state_blocks)
        stream.write(_UNIGRAMS_PREFIX + _INT32.pack(4, len(unigrams)))
        stream.write(unigrams.astype("<i8", copy=False).data)
        stream.write(_OVERFLOW_PREFIX + _INT32.pack(4, sum(map(len, overflow_blocks))))
        stream.writelines(block.astype("<i8", copy=False).data for block in overflow_blocks)
        stream.write(_FILE_SUFFIX)


def write_const_arpa(path: Path, model: NgramTrie) -> None:
    """Write a model of order 2 or more atomically, with its own word ids."""
    _StateEncoder(model).write(path)


class _StateEncoder:
    """Lays out a trie's states one order after another, so that they can be written in blocks.

    Every word id has a state, and so has every n-gram with children.
    """

    def __init__(self, model: NgramTrie) -> None:
        self._model = model
        self._overflow_blocks: list[NDArray[np.int64]] = []
        self._state_sizes = []  # by row, for each order but the highest; 0 for a leaf
        for table in model.tables:
            sizes = np.empty(table.history_count, np.int32)
            for block in table.iterate_blocks():
                child_counts = block.sum_by_history()
                has_state = (child_counts > 0) | (table is model.tables[0])
                sizes[block.history_rows] = np.where(
                    has_state, _STATE_HEADER_SIZE + 2 * child_counts, 0
                )
            self._state_sizes.append(sizes)

    def write(self, path: Path) -> None:
        model = self._model
        unigram_sizes = self._state_sizes[0]
        _write_file(
            path,
            [model.start_id, model.end_id, _NO_UNKNOWN_WORD, model.order],
            state_size=sum(int(sizes.sum()) for sizes in self._state_sizes),
            state_blocks=show_progress(
                self._iterate_blocks(),
                path.name,
                sum(math.ceil(len(table) / BLOCK_ROW_COUNT) for table in model.tables),
            ),
            unigrams=np.where(model.has_unigram, unigram_sizes.cumsum() - unigram_sizes + 1, 0),
            overflow_blocks=self._overflow_blocks,
        )

    def _iterate_blocks(self) -> Iterator[NDArray[np.int32]]:
        model = self._model
        block_start = 0
        child_start = int(self._state_sizes[0].sum())
        for order, table in enumerate(model.tables, 1):
            for block in table.iterate_blocks():
                sizes = self._state_sizes[order - 1][block.history_rows]
                offsets = sizes.cumsum() - sizes
                states = np.empty(sizes.sum(), np.int32)
                rows = np.flatnonzero(sizes)
                for field, values in enumerate([model.probabilities, model.backoff_weights]):
                    state_values = values[order - 1][block.history_rows][rows]
                    states[offsets[rows] + field] = _encode_logarithms(state_values)
                states[offsets[rows] + 2] = (sizes[rows] - _STATE_HEADER_SIZE) // 2

                links = _encode_logarithms(model.probabilities[order][block.rows]) & ~1
                if order < len(model.tables):
                    child_sizes = self._state_sizes[order][block.rows]
                    children = np.flatnonzero(child_sizes)
                    links[children] = self._encode_links(
                        block_start + offsets[block.histories[children]],
                        child_start + (child_sizes.cumsum() - child_sizes)[children],
                    )
                    child_start += int(child_sizes.sum())
                header_counts = (sizes > 0).cumsum()[block.histories]
                pair_offsets = _STATE_HEADER_SIZE * header_counts + 2 * np.arange(len(links))
                states[pair_offsets] = model.get_last_words(order + 1, block.rows)
                states[pair_offsets + 1] = links
                block_start += len(states)
                yield states

    def _encode_links(
        self, parent_states: NDArray[np.int64], child_states: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Return the links between states, adding distant children to the overflow table."""
        offsets = child_states - parent_states
        links = 2 * offsets + 1
        distant_rows = np.flatnonzero(offsets > MAX_LINK_OFFSET)
        if len(distant_rows) > 0:
            first_index = sum(map(len, self._overflow_blocks))
            links[distant_rows] = -(2 * (first_index + np.arange(len(distant_rows))) + 1)
            self._overflow_blocks.append(child_states[distant_rows] + 1)
        return links


class _Reader:
    """Reads the sections of a file in order, and raises ValueError if one is malformed."""

    def __init__(self, content: bytearray) -> None:
        self._content = content
        self._offset = 0

    def skip_tokens(self, tokens: bytes) -> None:
        if not self._content.startswith(tokens, self._offset):
            raise ValueError(f"expected {tokens!r} at byte {self._offset}")
        self._offset += len(tokens)

    def read_integers(self, layout: struct.Struct) -> list[int]:
        values = layout.unpack_from(self._content, self._offset)
        self._offset += layout.size
        return list(values[1::2])

    def read_array(self, prefix: bytes, size_layout: struct.Struct, dtype: str) -> NDArray[np.int_]:
        self.skip_tokens(prefix)
        (size,) = self.read_integers(size_layout)
        array = np.frombuffer(self._content, dtype, size, self._offset)
        self._offset += array.nbytes
        return array


class ConstArpaModel:
    """A model whose unigrams and bigrams can be added or made more probable.

    New and enlarged states are appended, so that no other state moves.
    """

    def __init__(self, path: Path) -> None:
        reader = _Reader(bytearray(path.read_bytes()))
        try:
            reader.skip_tokens(_FILE_PREFIX)
            *self._special_word_ids, self._order = reader.read_integers(_INFO)
            self._states = reader.read_array(_STATES_PREFIX, _INT64, "<i4")
            self._unigrams = reader.read_array(_UNIGRAMS_PREFIX, _INT32, "<i8")
            self._overflow = reader.read_array(_OVERFLOW_PREFIX, _INT32, "<i8")
            reader.skip_tokens(_FILE_SUFFIX)
        except (ValueError, struct.error) as error:
            raise UserError(
                f"{path} is not a complete ConstArpaLm file: {error}. Copy the model again."
            ) from None

    def increase_unigrams(self, log_probabilities: Mapping[int, float]) -> None:
        """Give each word id at least this natural log probability, adding it if it is missing."""
        missing_count = max(log_probabilities, default=0) + 1 - len(self._unigrams)
        self._unigrams = np.pad(self._unigrams, (0, max(0, missing_count)))
        new_states: list[int] = []
        for word_id, log_probability in log_probabilities.items():
            if self._unigrams[word_id]:
                self._increase_state(int(self._unigrams[word_id]) - 1, log_probability)
            else:
                self._unigrams[word_id] = len(self._states) + len(new_states) + 1
                new_states += [_encode_float(log_probability), 0, 0]
        self._states = np.append(self._states, np.array(new_states, "<i4"))

    def increase_bigrams(self, log_probabilities: Mapping[int, Mapping[int, float]]) -> None:
        """Give bigrams of existing unigrams at least these natural log probabilities.

        Args:
            log_probabilities: By the first word's id, and then by the second's.
        """
        new_states: list[int] = []
        unigrams = self._unigrams.copy()
        overflow = self._overflow.tolist()
        for word_id, successors in log_probabilities.items():
            state = int(self._unigrams[word_id]) - 1
            links = self._increase_children(state, successors)
            unigrams[word_id] = len(self._states) + len(new_states) + 1
            new_states += [int(self._states[state]), int(self._states[state + 1]), len(links)]
            for child_id, link in sorted(links.items()):
                if link > 0 and link % 2:  # offsets cannot point backward from the appended copy
                    new_states += [child_id, -(2 * len(overflow) + 1)]
                    overflow.append(self._resolve_link(state, link) + 1)
                else:
                    new_states += [child_id, link]
            self._order = max(self._order, 2)
        self._states = np.append(self._states, np.array(new_states, "<i4"))
        self._unigrams = unigrams
        self._overflow = np.array(overflow, "<i8")

    def write(self, path: Path) -> None:
        """Write the model atomically."""
        _write_file(
            path,
            [*self._special_word_ids, self._order],
            state_size=len(self._states),
            state_blocks=[self._states],
            unigrams=self._unigrams,
            overflow_blocks=[self._overflow],
        )

    def _increase_state(self, state: int, log_probability: float) -> None:
        if log_probability > _decode_float(self._states[state]):
            self._states[state] = _encode_float(log_probability)

    def _increase_children(self, state: int, successors: Mapping[int, float]) -> dict[int, int]:
        """Return a unigram state's links by word id, with `successors` as lower bounds."""
        start = state + _STATE_HEADER_SIZE
        pairs = self._states[start : start + 2 * int(self._states[state + 2])]
        links = dict(zip(pairs[::2].tolist(), pairs[1::2].tolist(), strict=True))
        backoff_weight = _decode_float(self._states[state + 1])
        for word_id, log_probability in successors.items():
            link = links.get(word_id)
            if link is not None and link % 2:
                self._increase_state(self._resolve_link(state, link), log_probability)
                continue
            if link is None:
                unigram_state = self._unigrams[word_id] - 1
                current = backoff_weight + _decode_float(self._states[unigram_state])
            else:
                current = _decode_float(link)
            if log_probability > current:
                links[word_id] = _encode_float(log_probability) & ~1
        return links

    def _resolve_link(self, parent_state: int, link: int) -> int:
        """Return the index of the state that an odd link points to."""
        if link > 0:
            return parent_state + link // 2
        return int(self._overflow[-link // 2]) - 1
