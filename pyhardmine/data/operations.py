"""Fixing, subsetting, combining and splitting data directories."""

import logging
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import validate_output_path
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_names
from pyhardmine.data.shards import partition_by_size, sample_evenly, sort_by_hash
from pyhardmine.data.table_set import (
    TABLE_NAMES,
    UTTERANCE_TABLES,
    TableSet,
    get_row_key,
    group_ids_by_speaker,
    read_table_set,
    write_table_set,
)
from pyhardmine.data.tables import parse_number, read_rows
from pyhardmine.data.utterance_parsing import parse_segment

if TYPE_CHECKING:
    from pyhardmine.data import audio
else:
    audio = import_lazily("pyhardmine.data.audio")

logger = logging.getLogger(__name__)


class SubsetRule(StrEnum):
    """How `subset_by_count` selects utterances."""

    EVEN = "even"
    """At equal intervals in id order."""
    FIRST = "first"
    LAST = "last"
    SHORTEST = "shortest"
    PER_SPEAKER = "per-spk"
    """Up to the count for each speaker."""
    SPEAKERS = "speakers"
    """Whole speakers, until there are at least as many utterances as the count."""


@dataclass(frozen=True)
class RepairResult:
    """The utterance counts after and before a repair, and the location of the old tables."""

    kept_count: int
    original_count: int
    backup_directory: Path


@dataclass(frozen=True)
class SubsetResult:
    """The size of a subset, and the requested ids that the input directory lacks."""

    utterance_count: int
    missing_ids: frozenset[str] = frozenset()


@dataclass(frozen=True)
class CombinationResult:
    """The size of a combined directory, and the tables that only some inputs had."""

    utterance_count: int
    omitted_tables: tuple[str, ...]


def fix_data_directory(directory: Path) -> RepairResult:
    """Back up and sort the tables, keeping only the utterances that all of them have."""
    tables = read_table_set(directory)
    original_ids = {key for name in UTTERANCE_TABLES for key in tables.get(name, ())}
    kept_ids = [
        utterance_id
        for utterance_id in tables["utt2spk"]
        if all(get_row_key(tables, name, utterance_id) in table for name, table in tables.items())
    ]
    if not kept_ids:
        raise UserError(
            f"{directory}: no utterance is in all of {', '.join(tables)}. Nothing changed."
        )
    backup_directory = directory / ".backup"
    if backup_directory.exists():  # It may hold the only copy of what an earlier repair removed.
        backup_directory /= str(time.time_ns())
    backup_directory.mkdir()
    for name in (*tables, "spk2utt"):
        if (directory / name).exists():
            shutil.copy(directory / name, backup_directory)
    write_table_set(directory, tables, kept_ids)
    return RepairResult(len(kept_ids), len(original_ids), backup_directory)


def subset_by_list(
    directory: Path, output_directory: Path, list_path: Path, *, by_speaker: bool = False
) -> SubsetResult:
    """Copy the utterances, or with `by_speaker` the speakers, in column 1 of `list_path`."""
    validate_output_path(output_directory, [directory])
    tables = read_table_set(directory)
    requested_ids = {key for _, key, _ in read_rows(list_path)}
    matched_ids = set()
    kept_ids = []
    for utterance_id, speaker in tables["utt2spk"].items():
        key = speaker if by_speaker else utterance_id
        if key in requested_ids:
            matched_ids.add(key)
            kept_ids.append(utterance_id)
    if not kept_ids:
        raise UserError(f"{directory} has none of the ids in {list_path}.")
    missing_ids = frozenset(requested_ids - matched_ids)
    if missing_ids:
        logger.warning("%s lacks %s.", directory, format_names(missing_ids))
    write_table_set(output_directory, tables, kept_ids)
    return SubsetResult(len(kept_ids), missing_ids)


def subset_by_count(
    directory: Path, output_directory: Path, count: int, rule: SubsetRule = SubsetRule.EVEN
) -> SubsetResult:
    """Copy `count` utterances, selected by `rule`."""
    validate_output_path(output_directory, [directory])
    tables = read_table_set(directory)
    utterance_ids = sorted(tables["utt2spk"])
    if rule != SubsetRule.PER_SPEAKER and count > len(utterance_ids):
        raise UserError(f"{directory} has only {len(utterance_ids)} utterances, not {count}.")
    ids_by_speaker = group_ids_by_speaker(tables["utt2spk"])
    kept_ids: list[str] = []
    match SubsetRule(rule):
        case SubsetRule.EVEN:
            kept_ids = sample_evenly(utterance_ids, count)
        case SubsetRule.FIRST:
            kept_ids = utterance_ids[:count]
        case SubsetRule.LAST:
            kept_ids = utterance_ids[-count:]
        case SubsetRule.SHORTEST:
            lengths = _get_utterance_lengths(tables)
            if lengths is None:
                raise UserError(
                    f"{directory} needs utt2dur, utt2num_frames or segments for --shortest."
                )
            kept_ids = sorted(utterance_ids, key=lengths.__getitem__)[:count]
        case SubsetRule.PER_SPEAKER:
            for speaker_ids in ids_by_speaker.values():
                kept_ids += sample_evenly(speaker_ids, count)
        case SubsetRule.SPEAKERS:
            for speaker in sort_by_hash(ids_by_speaker):
                if len(kept_ids) < count:
                    kept_ids += ids_by_speaker[speaker]
    write_table_set(output_directory, tables, kept_ids)
    return SubsetResult(len(kept_ids))


def split_data_directory(
    directory: Path, part_count: int, *, per_utterance: bool = False
) -> list[Path]:
    """Split a data directory into parts of similar duration, and return their paths.

    Args:
        directory: The parts are written to its subdirectory splitN, or splitNutt.
        part_count: The number of parts, N.
        per_utterance: Whether a speaker may span several parts.
    """
    tables = read_table_set(directory)
    lengths = _get_utterance_lengths(tables) or dict.fromkeys(tables["utt2spk"], 1.0)
    if per_utterance:
        groups = {utterance_id: [utterance_id] for utterance_id in lengths}
    else:
        groups = group_ids_by_speaker(tables["utt2spk"])
    if part_count > len(groups):
        unit = "utterances" if per_utterance else "speakers"
        advice = "Request fewer parts" + ("." if per_utterance else ", or give --per-utt.")
        raise UserError(
            f"{directory} has {len(groups)} {unit}, too few for {part_count} parts. {advice}"
        )
    sizes = {key: sum(map(lengths.__getitem__, ids)) for key, ids in groups.items()}
    split_name = f"split{part_count}utt" if per_utterance else f"split{part_count}"
    part_directories = []
    for part_number, keys in enumerate(partition_by_size(sizes, part_count), 1):
        part_directory = directory / split_name / str(part_number)
        part_ids = [utterance_id for key in keys for utterance_id in groups[key]]
        write_table_set(part_directory, tables, part_ids)
        part_directories.append(part_directory)
    return part_directories


def combine_data_directories(
    directories: Iterable[Path], output_directory: Path
) -> CombinationResult:
    """Merge data directories, omitting each table that some of them lack.

    If any input has a `segments` table, each whole recording of the others becomes a segment.

    Raises:
        UserError: An id has two different values, or a recording's duration cannot be found.
    """
    inputs = {directory: read_table_set(directory) for directory in directories}
    validate_output_path(output_directory, inputs)
    combined: TableSet = {}
    omitted_tables = []
    for name in TABLE_NAMES:
        if name == "segments":
            continue
        lacking = [str(directory) for directory, tables in inputs.items() if name not in tables]
        if not lacking:
            combined[name] = _merge_tables(inputs, name)
        elif len(lacking) < len(inputs):
            omitted_tables.append(name)
            logger.warning("%s is omitted, because %s has none.", name, format_names(lacking))
    # Segments come last, so that conflicting ids are reported before any audio is opened.
    if any("segments" in tables for tables in inputs.values()):
        for directory, tables in inputs.items():
            if "segments" not in tables:
                tables["segments"] = {
                    recording: f"{recording} 0 {_find_end_time(directory, tables, recording)}"
                    for recording in tables["utt2spk"]
                }
        combined["segments"] = _merge_tables(inputs, "segments")
    write_table_set(output_directory, combined, list(combined["utt2spk"]))
    return CombinationResult(len(combined["utt2spk"]), tuple(omitted_tables))


def _merge_tables(inputs: dict[Path, TableSet], name: str) -> dict[str, str]:
    merged: dict[str, str] = {}
    for directory, tables in inputs.items():
        for key, value in tables[name].items():
            # A speaker in two directories has CMVN statistics in each, and either is usable.
            if merged.setdefault(key, value) != value and name != "cmvn.scp":
                raise UserError(
                    f"{directory / name}: {key} is '{value}' here, but '{merged[key]}' in an "
                    "earlier directory. Rename one of the two."
                )
    return merged


def _find_end_time(directory: Path, tables: TableSet, recording: str) -> str:
    """Return an unsegmented recording's duration in seconds, from a table or else its audio."""
    for name in ("utt2dur", "reco2dur"):
        duration = tables.get(name, {}).get(recording, "")
        if (parse_number(duration) or 0) > 0:
            return duration
    try:
        source = tables.get("wav.scp", {}).get(recording)
        if source is None:
            raise UserError("wav.scp has no entry for it")
        seconds = round(audio.measure_audio(source).duration, 3)
        if seconds == 0:
            raise UserError(f"{source} is empty")
    except UserError as error:
        raise UserError(
            f"{directory}: {recording} needs a duration to be combined with segmented data, but "
            f"{str(error).rstrip('.')}. Correct wav.scp, or add the duration to utt2dur."
        ) from None
    return f"{seconds:.3f}"


def _get_utterance_lengths(tables: TableSet) -> dict[str, float] | None:
    """Return each utterance's length in seconds or in frames, or None if no table has it."""
    lengths = dict.fromkeys(tables["utt2spk"], 0.0)
    for name in ("utt2dur", "utt2num_frames"):
        if name in tables:
            for utterance_id in lengths:
                lengths[utterance_id] = parse_number(tables[name].get(utterance_id, "")) or 0.0
            return lengths
    if "segments" not in tables:
        return None
    for utterance_id in lengths:
        if segment := parse_segment(tables["segments"].get(utterance_id, "")):
            lengths[utterance_id] = max(0.0, segment.end - segment.start)
    return lengths
