"""A data directory as unparsed tables, so that operations preserve every value verbatim."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.data.tables import read_table, write_table

UTTERANCE_TABLES = (
    "utt2spk",
    "text",
    "segments",
    "feats.scp",
    "utt2dur",
    "utt2num_frames",
    "utt2warp",
    "vad.scp",
    "utt2lang",
    "utt2uniq",
)
SPEAKER_TABLES = ("cmvn.scp", "spk2gender", "spk2warp")
CHANNEL_TABLE = "reco2file_and_channel"
RECORDING_TABLES = ("wav.scp", CHANNEL_TABLE, "reco2dur", "reco2rate")
TABLE_NAMES = UTTERANCE_TABLES + SPEAKER_TABLES + RECORDING_TABLES

type TableSet = dict[str, dict[str, str]]
"""Tables by file name. spk2utt is not among them, because it is derived from utt2spk."""


def read_table_set(directory: Path) -> TableSet:
    """Read the tables in `directory`, which must include utt2spk."""
    if not (directory / "utt2spk").exists():
        raise UserError(f"{directory} has no utt2spk. Write 'utterance speaker' on each line.")
    return {
        name: read_table(directory / name) for name in TABLE_NAMES if (directory / name).exists()
    }


def write_table_set(directory: Path, tables: TableSet, utterance_ids: Sequence[str]) -> None:
    """Write the rows that `utterance_ids` use, and remove the tables that `tables` lacks."""
    for name in TABLE_NAMES:
        if name not in tables:
            (directory / name).unlink(missing_ok=True)
            continue
        table = tables[name]
        keys = {get_row_key(tables, name, utterance_id) for utterance_id in utterance_ids}
        write_table(directory / name, {key: table[key] for key in keys & table.keys()})
    speakers = {utterance_id: tables["utt2spk"][utterance_id] for utterance_id in utterance_ids}
    ids_by_speaker = group_ids_by_speaker(speakers)
    write_table(
        directory / "spk2utt", {speaker: " ".join(ids) for speaker, ids in ids_by_speaker.items()}
    )


def get_row_key(tables: TableSet, table_name: str, utterance_id: str) -> str:
    """Return the key of an utterance's row in a table, or "" if it cannot be determined."""
    if table_name in SPEAKER_TABLES:
        return tables["utt2spk"].get(utterance_id, "")
    if table_name in RECORDING_TABLES and "segments" in tables:
        fields = tables["segments"].get(utterance_id, "").split()
        return fields[0] if fields else ""
    return utterance_id


def group_ids_by_speaker(speakers: Mapping[str, str]) -> dict[str, list[str]]:
    """Invert an utt2spk table into each speaker's sorted utterance ids."""
    ids_by_speaker: dict[str, list[str]] = {}
    for utterance_id in sorted(speakers):
        ids_by_speaker.setdefault(speakers[utterance_id], []).append(utterance_id)
    return ids_by_speaker
