"""Kaldi data directories as mappings of typed utterances."""

from collections import defaultdict
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from functools import cached_property
from pathlib import Path
from typing import Self, override

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.shards import split_into_shards
from pyhardmine.data.tables import (
    Seconds,
    read_transcripts,
    write_table,
)
from pyhardmine.data.text import Normalizer, read_normalizer
from pyhardmine.data.utterance_parsing import read_utterances
from pyhardmine.data.utterances import (
    Utterance,
    Utterances,
    group_by_speaker,
    sum_durations,
)
from pyhardmine.execution.cache import compute_digest, compute_fingerprint

AUDIO_TABLES = ("wav.scp", "segments", "utt2spk", "utt2dur")
"""The tables that identify the audio of a data directory, apart from its text and features."""
MAX_SEGMENT_SECONDS = 20.0
"""The default limit on a segment's duration when recordings are cut at pauses."""


class DataDirectory(Mapping[str, Utterance]):
    """A Kaldi data directory: a read-only mapping of id to `Utterance`, sorted by id.

    The tables are parsed once, on first access, which raises `UserError` if they are missing,
    malformed or empty. Create a new instance after rewriting them. Instances are equal if their
    paths are, and only the path is pickled.
    """

    def __init__(self, path: str | Path) -> None:
        """Refer to the directory at `path` without reading it."""
        self.path = Path(path)

    @cached_property
    def utterances(self) -> dict[str, Utterance]:
        """The parsed utterances. The dictionary is shared, so callers must not modify it."""
        return read_utterances(self.path)

    @cached_property
    def transcripts(self) -> dict[str, list[str]]:
        """The words of each utterance in the `text` table."""
        text_path = self.path / "text"
        if not text_path.exists():
            raise UserError(f"{text_path} does not exist. Give a data directory with transcripts.")
        return read_transcripts(text_path)

    @cached_property
    def speakers(self) -> dict[str, str]:
        """The speaker of each utterance."""
        return {utterance.id: utterance.speaker for utterance in self.values()}

    @cached_property
    def total_seconds(self) -> Seconds:
        """The sum of the utterances' durations."""
        return sum_durations(self.values())

    @property
    def normalizer(self) -> Normalizer:
        """The normalizer that was applied to the transcripts, or the default one."""
        return read_normalizer(self.path)

    @property
    def audio_table_paths(self) -> list[Path]:
        """The paths of the `AUDIO_TABLES`, whether or not they exist."""
        return [self.path / name for name in AUDIO_TABLES]

    @property
    def digest(self) -> str:
        """A digest of the audio tables. Transcripts and features do not affect it."""
        return compute_fingerprint([compute_digest(path) for path in self.audio_table_paths])

    @property
    def is_empty(self) -> bool:
        """Whether wav.scp is empty, as it is when a pretrained model needs no labeled set."""
        source_table = self.path / "wav.scp"
        return source_table.is_file() and source_table.stat().st_size == 0

    def validate_durations(self) -> None:
        """Raise `UserError` unless every utterance has a duration in utt2dur."""
        missing_ids = [utterance.id for utterance in self.values() if utterance.duration <= 0]
        if missing_ids:
            raise UserError(
                f"{self.path / 'utt2dur'} has no duration for {format_names(missing_ids)}. "
                "Use a directory that stage 0, or local/prepare_data.py, wrote."
            )

    def iterate_shards(self, shard_size: int | None = None) -> Iterator[dict[str, Utterance]]:
        """Yield the utterances in order, `shard_size` at a time (by default `SHARD_SIZE`)."""
        for shard in split_into_shards(list(self.values()), shard_size):
            yield {utterance.id: utterance for utterance in shard}

    def get_cache_key(self) -> Path:
        """Return the path, whose content stands for this directory in a step's cache key."""
        return self.path

    @override
    def __getitem__(self, utterance_id: str) -> Utterance:
        return self.utterances[utterance_id]

    @override
    def __contains__(self, utterance_id: object) -> bool:
        return utterance_id in self.utterances

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self.utterances)

    @override
    def __len__(self) -> int:
        return len(self.utterances)

    # The views that Mapping provides would call __getitem__ once per utterance.
    @override
    def keys(self) -> KeysView[str]:
        return self.utterances.keys()

    @override
    def values(self) -> ValuesView[Utterance]:
        return self.utterances.values()

    @override
    def items(self) -> ItemsView[str, Utterance]:
        return self.utterances.items()

    @override
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DataDirectory):
            return NotImplemented
        return self.path == other.path

    @override
    def __hash__(self) -> int:
        return hash(self.path)

    @override
    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        return type(self), (self.path,)

    @override
    def __repr__(self) -> str:
        return f"DataDirectory({str(self.path)!r})"


def load_dataset(
    path: str | Path, *, require_durations: bool = False, allow_empty: bool = False
) -> DataDirectory:
    """Load and validate a Kaldi data directory.

    Only wav.scp is required, and lines may be in any order. Without utt2spk, each utterance is
    its own speaker.

    Args:
        path: The data directory.
        require_durations: Whether utt2dur must have a duration for every utterance.
        allow_empty: Whether to accept an empty wav.scp. Test `is_empty` on the result.

    Raises:
        UserError: A table is missing or malformed, or the tables disagree.
    """
    dataset = DataDirectory(path)
    if allow_empty and dataset.is_empty:
        return dataset
    _ = dataset.utterances  # Parsing validates the tables.
    if require_durations:
        dataset.validate_durations()
    return dataset


def write_data_directory(directory: Path, utterances: Utterances) -> None:
    """Write the tables of `utterances`, and remove the existing tables that would be stale."""
    ordered = [utterances[utterance_id] for utterance_id in sorted(utterances)]
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    is_segmented = not all(utterance.is_whole_recording for utterance in ordered)
    for utterance in ordered:
        tables["wav.scp"][utterance.recording] = utterance.source
        tables["utt2spk"][utterance.id] = utterance.speaker
        if is_segmented:
            times = f"{utterance.start:.3f} {utterance.resolved_end:.3f}"
            tables["segments"][utterance.id] = f"{utterance.recording} {times}"
        if utterance.duration:
            tables["utt2dur"][utterance.id] = f"{utterance.duration:.3f}"
        if utterance.text is not None:
            tables["text"][utterance.id] = utterance.text
    for speaker, speaker_utterances in group_by_speaker(ordered).items():
        tables["spk2utt"][speaker] = " ".join(utterance.id for utterance in speaker_utterances)
    for name in (*AUDIO_TABLES, "spk2utt", "text", "feats.scp", "cmvn.scp"):
        if name in tables:
            write_table(directory / name, tables[name])
        else:
            (directory / name).unlink(missing_ok=True)
