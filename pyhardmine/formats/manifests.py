"""Conversion of a manifest (a list of audio files and transcripts) into utterances."""

import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyhardmine.common.errors import UserError, raise_errors
from pyhardmine.common.messages import format_count
from pyhardmine.data.audio import AudioInfo, measure_audio
from pyhardmine.data.measurement import measure_utterances
from pyhardmine.data.sources import (
    get_channel_indices,
    get_channel_suffix,
    make_converter_source,
    parse_source,
    select_channel,
)
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import END_OF_RECORDING, Utterance, make_segment_id, sum_durations
from pyhardmine.formats.corpus_files import is_audio_file, iterate_files
from pyhardmine.formats.import_options import DEFAULT_OPTIONS, ImportOptions
from pyhardmine.formats.lhotse import LHOTSE_KEYS, read_lhotse_entries
from pyhardmine.formats.manifest_entries import (
    AMBIGUOUS_CHANNEL,
    CommandEntry,
    ManifestEntry,
    NumberedEntry,
    read_json_entries,
)
from pyhardmine.formats.sheet_manifests import read_sheet_entries
from pyhardmine.formats.transcript_files import STM_SUFFIX, read_stm

logger = logging.getLogger(__name__)

_DURATION_TOLERANCE_SECONDS = 0.1
"""A manifest's duration that is this close to the file's was only rounded."""
_MAX_STEM_LENGTH = 80
_DIGEST_LENGTH = 6


@dataclass(frozen=True)
class ManifestImportResult:
    """The size of an imported data directory."""

    utterance_count: int
    total_seconds: Seconds


def _sanitize_id(name: str | int | None) -> str:
    """Return `name` as a key for a Kaldi table, or "" for None."""
    if name is None:
        return ""
    return re.sub(r"[\s/\0]+", "_", str(name).strip())


def _make_recording_ids(audio_paths: Iterable[str]) -> dict[str, str]:
    """Name each recording after its file's stem, with a digest where stems collide."""
    stems = {path: _sanitize_id(Path(path).stem)[-_MAX_STEM_LENGTH:] for path in audio_paths}
    stem_counts = Counter(stems.values())
    recording_ids = {}
    for path, stem in stems.items():
        if stem and stem_counts[stem] == 1:
            recording_ids[path] = stem
        else:
            digest = hashlib.sha256(path.encode()).hexdigest()[:_DIGEST_LENGTH]
            recording_ids[path] = f"{stem}-{digest}"
    return recording_ids


def _find_audio_file(audio_path: str, manifest_path: Path, audio_root: Path) -> Path:
    """Search the manifest's directory, its `clips` (as in Common Voice), then `audio_root`."""
    audio_path = os.path.expanduser(audio_path.replace("\\", "/"))
    directories = (manifest_path.parent, manifest_path.parent / "clips", audio_root)
    candidates = [(directory / audio_path).absolute() for directory in directories]
    return next(filter(os.path.isfile, candidates), candidates[0])


def _read_stm_entries(path: Path) -> Iterator[NumberedEntry]:
    """Read an STM file, whose recordings are the audio files below its directory."""
    turns_by_name = read_stm(path)
    audio_paths: dict[str, Path] = {}
    directory = path.absolute().parent
    # TED-LIUM keeps stm/ beside sph/.
    for audio_path in filter(
        is_audio_file, iterate_files(directory.parent if directory.name == "stm" else directory)
    ):
        audio_paths.setdefault(audio_path.stem, audio_path)
    for name, turns in turns_by_name.items():
        audio_filepath = str(audio_paths.get(name, name))
        channel_indices = get_channel_indices({turn.channel or "" for turn in turns})
        for number, turn in enumerate(turns, 1):
            entry = ManifestEntry(
                audio_filepath,
                turn.text,
                turn.start,
                turn.end - turn.start,
                turn.speaker,
                channel=channel_indices.get(turn.channel or ""),
            )
            yield number, entry


def _read_entries(path: Path) -> Iterator[NumberedEntry]:
    """Parse a manifest, detecting its kind from its suffixes and its first entry."""
    if path.suffix.lower() == STM_SUFFIX:
        return _read_stm_entries(path)
    if not any(suffix.lower() in (".json", ".jsonl") for suffix in path.suffixes):
        return read_sheet_entries(path)
    _, first_entry = next(read_json_entries(path, dict[str, Any]), (0, {}))
    if "audio_filepath" in first_entry or LHOTSE_KEYS.isdisjoint(first_entry):
        return read_json_entries(path, ManifestEntry)
    return read_lhotse_entries(path, first_entry.keys())


def _find_source(
    entry: ManifestEntry, manifest_path: Path, audio_root: Path, options: ImportOptions
) -> str:
    """Return a wav.scp entry. A path that could be read as a command, such as `a |`, is quoted."""
    if not entry.audio_filepath.strip() or not entry.audio_filepath.isprintable():
        raise UserError("the audio path is blank or has a line break. Correct it.")
    if isinstance(entry, CommandEntry):
        if not options.allow_commands:
            raise UserError(
                f"the audio comes from the shell command {entry.audio_filepath!r}. If you trust "
                "the manifest, give --allow-commands, or run.sh --set inputs.allow_commands=true."
            )
        return options.relocate_source(f"{entry.audio_filepath} |")
    file = _find_audio_file(
        options.relocate_source(entry.audio_filepath), manifest_path, audio_root
    )
    return str(file) if str(file)[-1].isalnum() else make_converter_source(file)


def _measure_file(source: str) -> AudioInfo | None:
    """Measure a file, if it can be read. One that cannot is skipped, and listed, later."""
    with suppress(UserError):
        if parse_source(source).path is not None:
            return measure_audio(source)
    return None


def _find_channel(entry: ManifestEntry, source: str) -> int | None:
    match entry.channel if entry.channel_selector is None else entry.channel_selector:
        case None | "average":
            return None
        case int(channel) | [int(channel)]:
            info = _measure_file(source)
            if info is not None and info.channel_count == 1 and channel <= 0:
                return None
            if channel == AMBIGUOUS_CHANNEL and info is not None:
                raise UserError("channel 1 may be the first or the second. Write A or B.")
            return max(channel, 0)
        case selector:
            raise UserError(
                f"channel_selector={selector} is not one channel. Give its index, or 'average'."
            )


def _make_utterance(entry: ManifestEntry, recording_id: str, source: str) -> Utterance:
    start = entry.offset or 0.0
    end = END_OF_RECORDING
    # NeMo reads only `duration` seconds, even without an offset. Zero means all.
    if entry.offset is not None and entry.duration is not None:
        end = start + entry.duration
    elif entry.duration:
        info = _measure_file(source)
        if info is not None and entry.duration < info.duration - _DURATION_TOLERANCE_SECONDS:
            end = entry.duration
    if (channel := _find_channel(entry, source)) is not None:
        recording_id += get_channel_suffix(channel)
        source = select_channel(source, channel)
    default_id = recording_id
    if entry.offset is not None and end != END_OF_RECORDING:
        default_id = make_segment_id(recording_id, start, end)
    speaker = entry.speaker_id if entry.speaker is None else entry.speaker
    words = (entry.text or "").replace("\0", " ").split()
    return Utterance(
        id=_sanitize_id(entry.id) or default_id,
        speaker=_sanitize_id(speaker) or recording_id,
        recording=recording_id,
        source=source,
        start=start,
        end=end,
        text=" ".join(words) or None,
    )


class _UtteranceCollector:
    """Keeps one copy of each piece of audio, however its path is spelled."""

    def __init__(self) -> None:
        self.utterances: dict[str, Utterance] = {}
        self.duplicate_count = 0
        self._by_audio: dict[object, Utterance] = {}

    def add_utterance(self, utterance: Utterance) -> None:
        path, channel = parse_source(utterance.source)
        file = utterance.source if path is None else os.path.realpath(path)
        original = self._by_audio.setdefault(
            (file, channel, utterance.start, utterance.end), utterance
        )
        if original is utterance:
            if self.utterances.setdefault(utterance.id, utterance) != utterance:
                raise UserError(f"{utterance.id} differs from an earlier line's. Keep one.")
        elif original.text == utterance.text:
            self.duplicate_count += 1
        else:
            raise UserError(
                f"{utterance.id} has the same audio as {original.id} on an earlier line, and its "
                "transcript differs. Keep one, or give each a start and an end in seconds."
            )


def read_manifest(
    path: Path, audio_root: Path, options: ImportOptions = DEFAULT_OPTIONS
) -> dict[str, Utterance]:
    """Read a spreadsheet, an STM file, or a NeMo or Lhotse manifest, without running any command.

    An entry without a speaker uses its recording id, and a blank transcript becomes None.

    Args:
        path: The manifest.
        audio_root: The base of relative audio paths that are not found beside the manifest.
        options: Where the audio and the speakers are, and whether commands are allowed.
    """
    entries = list(_read_entries(path))
    if not entries:
        raise UserError(f"{path} lists no audio.")
    recording_ids = _make_recording_ids(_get_audio_name(entry) for _, entry in entries)
    collector = _UtteranceCollector()
    errors = []
    for line_number, entry in entries:
        try:
            source = _find_source(entry, path, audio_root, options)
            collector.add_utterance(
                _make_utterance(entry, recording_ids[_get_audio_name(entry)], source)
            )
        except UserError as error:
            errors.append(f"{path}:{line_number}: {error}")
    raise_errors(errors)
    if collector.duplicate_count:
        repeats = format_count(collector.duplicate_count, "line")
        logger.warning("%s: left out %s whose audio an earlier line has.", path, repeats)
    return options.assign_speakers(collector.utterances)


def _get_audio_name(entry: ManifestEntry) -> str:
    """Return what a recording's id is derived from."""
    return f"{entry.audio_filepath} |" if isinstance(entry, CommandEntry) else entry.audio_filepath


def import_manifest(
    manifest_path: str | Path,
    output_directory: str | Path,
    *,
    audio_root: str | Path | None = None,
    options: ImportOptions = DEFAULT_OPTIONS,
) -> ManifestImportResult:
    """Write a data directory, with measured durations, from a manifest.

    Args:
        manifest_path: A spreadsheet of paths and transcripts, or a NeMo or Lhotse manifest.
        output_directory: The data directory to write. It may hold an earlier import.
        audio_root: The base of relative audio paths that are not found beside the manifest. By
            default, the current directory.
        options: See `read_manifest`.
    """
    manifest_path = Path(manifest_path)
    output_directory = Path(output_directory)
    audio_root = Path.cwd() if audio_root is None else Path(audio_root).absolute()
    text_path = output_directory / "text"
    is_earlier_import = (output_directory / "reco2rate").exists()
    if text_path.exists() and not is_earlier_import:
        raise UserError(f"{text_path} would be lost. Choose another output directory.")
    utterances = read_manifest(manifest_path, audio_root, options)
    measured = measure_utterances(utterances, manifest_path, audio_root)
    measured.write(output_directory)
    return ManifestImportResult(
        utterance_count=len(measured.utterances),
        total_seconds=sum_durations(measured.utterances.values()),
    )
