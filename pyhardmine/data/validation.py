"""Validation of a data directory against Kaldi's rules. `operations` repairs one."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pyhardmine.common.errors import raise_errors
from pyhardmine.common.messages import format_names
from pyhardmine.data.table_set import (
    CHANNEL_TABLE,
    TABLE_NAMES,
    TableSet,
    get_row_key,
    group_ids_by_speaker,
)
from pyhardmine.data.tables import parse_number, read_rows
from pyhardmine.data.tags import RESERVED_SYMBOLS
from pyhardmine.data.utterance_parsing import parse_segment

_FIX_ADVICE = "Run utils/fix_data_dir.sh."
_MIN_WARP_FACTOR = 0.5
_MAX_WARP_FACTOR = 1.5


class _ValueRule(NamedTuple):
    is_valid: Callable[[str], bool]
    expected: str


def _is_segment(value: str) -> bool:
    segment = parse_segment(value)
    return segment is not None and 0 <= segment.start < segment.end


def _is_warp_factor(value: str) -> bool:
    return _MIN_WARP_FACTOR < (parse_number(value) or 0) < _MAX_WARP_FACTOR


def _is_positive(value: str) -> bool:
    return (parse_number(value) or 0) > 0


def _is_printable(character: str) -> bool:
    return character in " \t" or not (character.isspace() or character < " ")


_DEFAULT_RULE = _ValueRule(bool, "a value")
_DURATION_RULE = _ValueRule(_is_positive, "a positive number")
_WARP_RULE = _ValueRule(
    _is_warp_factor, f"a number between {_MIN_WARP_FACTOR} and {_MAX_WARP_FACTOR}"
)
_VALUE_RULES = {
    "utt2spk": _ValueRule(lambda value: len(value.split()) == 1, "exactly one speaker"),
    "text": _ValueRule(
        lambda value: RESERVED_SYMBOLS.isdisjoint(value.split()), "none of <s> </s> <eps> #0"
    ),
    "wav.scp": _ValueRule(
        lambda value: value[:1] not in ("", "~"), "a command, or a path without ~"
    ),
    "segments": _ValueRule(_is_segment, "a recording, a start from 0 and a later end"),
    CHANNEL_TABLE: _ValueRule(
        lambda value: value.split()[1:] in (["A"], ["B"], ["1"]), "a file and the channel A or B"
    ),
    "spk2gender": _ValueRule(lambda value: value in ("m", "f"), "m or f"),
    "spk2warp": _WARP_RULE,
    "utt2warp": _WARP_RULE,
    "utt2dur": _DURATION_RULE,
    "reco2dur": _DURATION_RULE,
    "utt2num_frames": _ValueRule(
        lambda value: value.isdecimal() and _is_positive(value), "a positive count"
    ),
}


def validate_data_directory(
    directory: Path,
    *,
    require_features: bool = True,
    require_text: bool = True,
    require_audio: bool = True,
    require_speaker_order: bool = True,
    require_printable: bool = True,
) -> None:
    """Raise one `UserError` that lists the violations which `find_violations` finds."""
    violations = find_violations(
        directory,
        require_features=require_features,
        require_text=require_text,
        require_audio=require_audio,
        require_speaker_order=require_speaker_order,
        require_printable=require_printable,
    )
    raise_errors(violations)


def find_violations(
    directory: Path,
    *,
    require_features: bool = True,
    require_text: bool = True,
    require_audio: bool = True,
    require_speaker_order: bool = True,
    require_printable: bool = True,
) -> list[str]:
    """Return an error message for each violation of Kaldi's rules.

    Args:
        directory: The data directory.
        require_features: Whether feats.scp must exist.
        require_text: Whether `text` must exist.
        require_audio: Whether wav.scp must exist even without `segments`.
        require_speaker_order: Whether sorting by utterance must also sort by speaker.
        require_printable: Whether `text` must be free of control characters and unusual spaces.
    """
    is_required = {
        "utt2spk": True,
        "spk2utt": True,
        "feats.scp": require_features,
        "text": require_text,
        "wav.scp": require_audio or (directory / "segments").exists(),
    }
    violations: list[str] = []
    tables: TableSet = {}
    for name in (*TABLE_NAMES, "spk2utt"):
        path = directory / name
        if path.exists():
            violations += _find_line_ending_violations(path)
            tables[name], row_violations = _read_and_check_rows(
                path, require_printable=require_printable and name == "text"
            )
            violations += row_violations
        elif is_required.get(name):
            violations.append(f"{path} is missing.")

    speakers = tables.get("utt2spk")
    if not speakers:
        return violations or [f"{directory / 'utt2spk'} is empty."]
    if "spk2utt" in tables:
        ids_by_speaker = {speaker: ids.split() for speaker, ids in tables.pop("spk2utt").items()}
        if ids_by_speaker != group_ids_by_speaker(speakers):
            violations.append(f"{directory / 'spk2utt'} does not match utt2spk. {_FIX_ADVICE}")
    speaker_sequence = [speakers[utterance_id] for utterance_id in sorted(speakers)]
    if require_speaker_order and speaker_sequence != sorted(speaker_sequence):
        violations.append(
            f"{directory / 'utt2spk'}: sorting by utterance and by speaker disagree. "
            "Start each utterance id with its speaker and a dash, or give --no-spk-sort."
        )
    violations += _find_key_violations(directory, tables)
    return violations


def _find_line_ending_violations(path: Path) -> Iterator[str]:
    content = path.read_bytes()
    has_empty_line = content.startswith(b"\n") or b"\n\n" in content
    if b"\r" in content or content.startswith(codecs.BOM_UTF8):
        yield f"{path} has Windows line endings or a byte-order mark. {_FIX_ADVICE}"
    elif content and (has_empty_line or not content.endswith(b"\n")):
        yield f"{path} has an empty line, or no final newline. {_FIX_ADVICE}"


def _read_and_check_rows(
    path: Path, *, require_printable: bool
) -> tuple[dict[str, str], list[str]]:
    """Return a table, and the violations in its keys, order and values."""
    rule = _VALUE_RULES.get(path.name, _DEFAULT_RULE)
    table: dict[str, str] = {}
    violations = []
    previous_key = ""
    is_sorted = True
    for line_number, key, value in read_rows(path):
        reasons = []
        if key in table:
            reasons.append("is repeated. Keep one line.")
        elif is_sorted and key < previous_key:
            is_sorted = False
            reasons.append(f"should come before {previous_key}. {_FIX_ADVICE}")
        if not rule.is_valid(value):
            reasons.append(f"should have {rule.expected}, not '{value}'.")
        if require_printable and not all(map(_is_printable, set(value))):
            reasons.append("has a control character or an unusual space.")
        violations += [f"{path}:{line_number}: {key} {reason}" for reason in reasons]
        table[key] = value
        previous_key = key
    return table, violations


def _find_key_violations(directory: Path, tables: TableSet) -> Iterator[str]:
    """Compare each table's keys with those that the utterances in utt2spk need."""
    for name, table in tables.items():
        expected_keys = {
            get_row_key(tables, name, utterance_id) for utterance_id in tables["utt2spk"]
        }
        expected_keys.discard("")
        if missing_keys := expected_keys - table.keys():
            yield f"{directory / name} lacks {format_names(missing_keys)}. {_FIX_ADVICE}"
        if unused_keys := table.keys() - expected_keys:
            yield (
                f"{directory / name} has {format_names(unused_keys)}, which no utterance uses. "
                f"{_FIX_ADVICE}"
            )
