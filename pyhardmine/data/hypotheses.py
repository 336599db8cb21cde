"""Hypotheses: the timed, scored words that every recognizer outputs."""

import math
import shutil
from array import array
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count, pairwise
from pathlib import Path
from typing import Any, override

import msgspec
import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_atomically, write_lines
from pyhardmine.common.messages import format_names
from pyhardmine.data import ctm
from pyhardmine.data.shards import split_into_shards
from pyhardmine.data.tables import Seconds, read_rows, read_table, write_transcripts
from pyhardmine.data.utterances import Utterances

UNTIMED_FILE = "untimed"
"""In a decode directory, it lists the `HypothesisSet.untimed_ids`, if there are any."""

type Float64Array = NDArray[np.float64]
type IndexArray = NDArray[np.int64]


class Word(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A hypothesized word.

    Attributes:
        start: The offset from the start of the utterance.
        score: The recognizer's uncalibrated confidence from 0 to 1, if it gives one.
    """

    text: str
    start: Seconds
    duration: Seconds
    score: float | None = None

    @property
    def midpoint(self) -> Seconds:
        """The time halfway through the word."""
        return self.start + self.duration / 2


type Hypotheses = Mapping[str, list[Word]]
"""Words by utterance id: a `HypothesisSet`, or a dictionary for a few utterances."""


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisSet(Mapping[str, list[Word]]):
    """A read-only mapping of utterance id to words, stored as columns.

    The columns hold the words of all utterances end to end, so tens of millions fit in memory.
    Indexing creates the `Word` objects of one utterance.

    Attributes:
        utterance_indices: The index of each utterance id, in iteration order.
        word_counts: Shape (utterance_count,).
        texts: Shape (word_count,), like the other columns.
        starts: Seconds from the start of the word's utterance.
        durations: Seconds.
        scores: NaN for a word without a score.
        untimed_ids: The utterances whose word times are estimates, too rough to cut audio at.
    """

    utterance_indices: dict[str, int]
    word_counts: IndexArray
    texts: NDArray[np.object_]
    starts: Float64Array
    durations: Float64Array
    scores: Float64Array
    untimed_ids: frozenset[str] = frozenset()

    @staticmethod
    def from_items(items: Iterable[tuple[str, Sequence[Word]]]) -> HypothesisSet:
        """Build a set from pairs of a unique utterance id and its words, in one pass."""
        word_counts: dict[str, int] = {}
        texts: list[str] = []
        numbers = array("d")
        for utterance_id, words in items:
            if utterance_id in word_counts:
                raise ValueError(f"items has the utterance id {utterance_id!r} more than once.")
            word_counts[utterance_id] = len(words)
            for word in words:
                texts.append(word.text)
                score = math.nan if word.score is None else word.score
                numbers.extend((word.start, word.duration, score))
        starts, durations, scores = np.reshape(numbers, (-1, 3)).T
        return HypothesisSet(
            utterance_indices=dict(zip(word_counts, count())),
            word_counts=np.array(list(word_counts.values()), np.int64),
            texts=np.array(texts, object),
            starts=starts,
            durations=durations,
            scores=scores,
        )

    @staticmethod
    def from_mapping(hypotheses: Hypotheses) -> HypothesisSet:
        """Convert a mapping to a set. A `HypothesisSet` is returned without copying."""
        if isinstance(hypotheses, HypothesisSet):
            return hypotheses
        return HypothesisSet.from_items(hypotheses.items())

    @cached_property
    def word_offsets(self) -> IndexArray:
        """The column index of each utterance's first word, followed by the total word count."""
        return np.append(0, self.word_counts.cumsum())

    @cached_property
    def nonempty_ids(self) -> list[str]:
        """The ids of the utterances that have at least one word."""
        return list(compress(self.utterance_indices, self.word_counts.tolist()))

    @property
    def transcripts(self) -> dict[str, list[str]]:
        """A new dictionary of each utterance's word texts."""
        return dict(zip(self, self.split_by_utterance(self.texts), strict=True))

    def get_word_indices(self, ids: Sequence[str]) -> tuple[IndexArray, IndexArray]:
        """Return the column indices of the words of `ids`, and each utterance's word count."""
        indices = np.fromiter(map(self.utterance_indices.__getitem__, ids), np.int64, len(ids))
        word_counts = self.word_counts[indices]
        output_offsets = word_counts.cumsum() - word_counts
        shifts = np.repeat(self.word_offsets[indices] - output_offsets, word_counts)
        return shifts + np.arange(len(shifts)), word_counts

    def select_utterances(self, ids: Sequence[str]) -> HypothesisSet:
        """Return the hypotheses of `ids`, in that order."""
        if len(ids) == len(self) and ids == list(self):
            return self
        word_indices, word_counts = self.get_word_indices(ids)
        return HypothesisSet(
            utterance_indices=dict(zip(ids, count())),
            word_counts=word_counts,
            texts=self.texts[word_indices],
            starts=self.starts[word_indices],
            durations=self.durations[word_indices],
            scores=self.scores[word_indices],
            untimed_ids=self.untimed_ids,
        )

    def split_by_utterance(self, column: NDArray[Any]) -> Iterator[list[Any]]:
        """Split an array with one entry for each word into one list for each utterance."""
        return (column[start:end].tolist() for start, end in pairwise(self.word_offsets.tolist()))

    def iterate_shards(
        self, ids: Sequence[str] | None = None, *, shard_size: int | None = None
    ) -> Iterator[HypothesisSet]:
        """Yield consecutive subsets, which bound the memory of per-word computations.

        Args:
            ids: The utterances to include, in order. By default, all.
            shard_size: The number of utterances in a subset. By default, `SHARD_SIZE`.
        """
        for shard_ids in split_into_shards(list(self) if ids is None else ids, shard_size):
            yield self.select_utterances(shard_ids)

    @override
    def __getitem__(self, utterance_id: str) -> list[Word]:
        index = self.utterance_indices[utterance_id]
        start, end = self.word_offsets[index : index + 2].tolist()
        starts = self.starts[start:end].tolist()
        durations = self.durations[start:end].tolist()
        scores = [None if math.isnan(score) else score for score in self.scores[start:end].tolist()]
        return list(map(Word, self.texts[start:end], starts, durations, scores, strict=True))

    @override
    def __contains__(self, utterance_id: object) -> bool:
        return utterance_id in self.utterance_indices

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self.utterance_indices)

    @override
    def __len__(self) -> int:
        return len(self.utterance_indices)

    @override
    def __repr__(self) -> str:
        return f"<HypothesisSet: {len(self):,} utterances, {len(self.texts):,} words>"


def get_word_texts(words: Iterable[Word]) -> list[str]:
    """Return the text of each word."""
    return [word.text for word in words]


def get_transcripts(hypotheses: Hypotheses) -> dict[str, list[str]]:
    """Return the word texts of each utterance."""
    if isinstance(hypotheses, HypothesisSet):
        return hypotheses.transcripts
    return {utterance_id: get_word_texts(words) for utterance_id, words in hypotheses.items()}


def load_hypotheses(path: str | Path, dataset: Utterances) -> HypothesisSet:
    """Load a recognizer's output for a dataset.

    Args:
        path: A decode directory, or a CTM file with utterance ids and times from the start of
            each utterance. An utterance without a line in the CTM file has no words.
        dataset: The utterances that were decoded.

    Raises:
        UserError: The files are missing or malformed, or have an id that `dataset` lacks.
    """
    path = Path(path)
    advice = "local/import_hypotheses.py converts JSON and recording-level CTM files."
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a decode directory or a CTM file.")
    if path.is_dir():
        if missing_names := [name for name in ("text", "ctm") if not (path / name).is_file()]:
            raise UserError(
                f"{path} is not a decode directory: it lacks {format_names(missing_names)}. "
                f"{advice}"
            )
        hypotheses = read_hypotheses(path)
    elif path.suffix in (".json", ".jsonl"):
        raise UserError(f"{path} is not a decode directory or a CTM file. {advice}")
    else:
        hypotheses = _make_set(ctm.collect_columns(ctm.read_ctm_blocks(path), dataset))
    if unknown_ids := hypotheses.utterance_indices.keys() - dataset.keys():
        raise UserError(
            f"{path} has hypotheses for {format_names(unknown_ids)}, which the data lacks. "
            f"Give the data directory that was decoded. {advice}"
        )
    return hypotheses


def read_ctm(path: Path, utterance_ids: Container[str] | None = None) -> HypothesisSet:
    """Read an utterance-level CTM file in any line order, restricted to `utterance_ids`."""
    return _make_set(ctm.collect_columns(ctm.read_ctm_blocks(path, utterance_ids)))


def read_hypotheses(directory: Path, utterance_ids: Container[str] | None = None) -> HypothesisSet:
    """Read a decode directory, restricted to `utterance_ids` if given.

    The `text` file lists every utterance, and `ctm` has the words.
    """
    listed_ids = _read_listed_ids(directory)
    if utterance_ids is not None:
        listed_ids = filter(utterance_ids.__contains__, listed_ids)
    blocks = ctm.read_ctm_blocks(directory / "ctm", utterance_ids)
    untimed_path = directory / UNTIMED_FILE
    untimed_ids = frozenset(read_table(untimed_path) if untimed_path.exists() else ())
    columns = ctm.collect_columns(blocks, listed_ids)
    return HypothesisSet(**columns._asdict(), untimed_ids=untimed_ids)


def read_hypothesis_shards(
    directory: Path, *, shard_size: int | None = None
) -> Iterator[HypothesisSet]:
    """Yield the shards of `read_hypotheses(directory)`, with one shard's words in memory.

    This needs `ctm` and `text` in the same order, as `write_hypotheses` writes them. Any other
    directory is read whole, and gives the same shards.
    """
    utterance_indices = dict(zip(dict.fromkeys(_read_listed_ids(directory)), count()))
    if ctm.is_ordered_by_utterance(directory / "ctm", utterance_indices):
        shards = split_into_shards(list(utterance_indices), shard_size)
        yield from map(_make_set, ctm.read_column_shards(directory / "ctm", shards))
    else:
        yield from read_hypotheses(directory).iterate_shards(shard_size=shard_size)


def write_hypotheses(directory: Path, hypotheses: Hypotheses) -> None:
    """Write the `text` and `ctm` files of a decode directory, sorted by utterance id."""
    (directory / UNTIMED_FILE).unlink(missing_ok=True)
    write_transcripts(directory / "text", get_transcripts(hypotheses))
    write_lines(directory / "ctm", _format_ctm_lines(hypotheses))


def copy_hypotheses(source_directory: Path, output_directory: Path) -> None:
    """Copy the files of a decode directory."""
    for name in ("text", "ctm", "skipped"):
        with write_atomically(output_directory / name) as temporary_path:
            shutil.copy(source_directory / name, temporary_path)


def _make_set(columns: ctm.CtmColumns) -> HypothesisSet:
    return HypothesisSet(**columns._asdict())


def _read_listed_ids(directory: Path) -> Iterator[str]:
    return (utterance_id for _, utterance_id, _ in read_rows(directory / "text"))


def _format_ctm_lines(hypotheses: Hypotheses) -> Iterator[str]:
    for utterance_id in sorted(hypotheses):
        for word in hypotheses[utterance_id]:
            line = f"{utterance_id} 1 {word.start:.2f} {word.duration:.2f} {word.text}"
            yield line if word.score is None else f"{line} {word.score:.4f}"
