"""Export of supervised audio for other toolkits: Kaldi, NeMo, Lhotse and Hugging Face."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_lines
from pyhardmine.common.json_files import write_json_lines
from pyhardmine.data.audio import encode_wav, read_utterance_audio
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.supervision import Origin, Span, get_words_and_weights, group_contiguous_spans
from pyhardmine.data.tables import Seconds, write_table
from pyhardmine.data.utterances import Utterance, Utterances

_MARKER_FILE = ".export"  # marks a directory that a later export may overwrite
_AUDIO_DIRECTORY = "audio"
_KALDI_DIRECTORY = "kaldi"
_NEMO_MANIFEST = "nemo.jsonl"
_LHOTSE_MANIFEST = "lhotse_cuts.jsonl"
_END_TOLERANCE_SECONDS = 0.01


@dataclass(frozen=True)
class DataExportResult:
    """The number of exported utterances, and their duration by origin."""

    utterance_count: int
    human_seconds: Seconds
    automatic_seconds: Seconds


class _ExportMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """Describes one exported utterance. The field names are the manifests' JSON keys."""

    id: str
    speaker: str
    text: str
    duration: Seconds
    origin: Origin
    """Human only if every word is."""
    weight: float
    """The duration-weighted mean over the spans."""
    word_weights: list[float]
    source_utterance: str


class _ExportedFile(NamedTuple):
    metadata: _ExportMetadata
    path: Path
    sample_count: int
    sample_rate: int


def _make_segments(
    utterances: Utterances, spans: Sequence[Span]
) -> Iterator[tuple[Utterance, _ExportMetadata]]:
    """Yield the audio segment and the metadata of each group of contiguous spans with words."""
    for group in group_contiguous_spans(spans, utterances):
        utterance = utterances[group[0].utterance_id]
        start = group[0].start
        end = min(group[-1].end, utterance.duration)
        words, word_weights = get_words_and_weights(group)
        if end <= start or not words:
            continue
        name = utterance.id
        if start > 0 or end < utterance.duration - _END_TOLERANCE_SECONDS:
            name += f"-{start * 100:06.0f}"
        # Kaldi sorts by utterance and by speaker, and requires the two orders to agree.
        speaker = utterance.speaker.replace("-", "_")
        weighted_seconds = sum(span.weight * (span.end - span.start) for span in group)
        is_human = all(span.origin is Origin.HUMAN for span in group)
        metadata = _ExportMetadata(
            id=f"{speaker}-{name.removeprefix(f'{utterance.speaker}-')}",
            speaker=speaker,
            text=" ".join(words),
            duration=end - start,
            origin=Origin.HUMAN if is_human else Origin.AUTOMATIC,
            weight=round(weighted_seconds / (group[-1].end - start), 4),
            word_weights=word_weights,
            source_utterance=utterance.id,
        )
        yield replace(utterance, start=utterance.start + start, end=utterance.start + end), metadata


def _remove_previous_export(output_directory: Path) -> None:
    for name in (_AUDIO_DIRECTORY, _KALDI_DIRECTORY):
        shutil.rmtree(output_directory / name, ignore_errors=True)
    for name in (_NEMO_MANIFEST, _LHOTSE_MANIFEST):
        (output_directory / name).unlink(missing_ok=True)


def _write_audio(
    segments: Iterable[Utterance],
    metadata_by_id: dict[str, _ExportMetadata],
    audio_directory: Path,
    sample_rate: int | None,
) -> list[_ExportedFile]:
    audio_directory.mkdir()
    files = []
    segment_audio = read_utterance_audio(segments, sample_rate)
    for file_number, (segment, samples, file_rate) in enumerate(segment_audio, 1):
        # Files are numbered, because Hugging Face assigns a file named "test" to a test split.
        path = audio_directory / f"{file_number:08d}.wav"
        path.write_bytes(encode_wav(samples, file_rate))
        metadata = replace(metadata_by_id[segment.id], duration=len(samples) / file_rate)
        files.append(_ExportedFile(metadata, path, len(samples), file_rate))
    return files


def _make_lhotse_cut(file: _ExportedFile) -> dict[str, object]:
    metadata = file.metadata
    interval = {"id": metadata.id, "start": 0.0, "duration": metadata.duration, "channel": 0}
    supervision = {
        **interval,
        "recording_id": metadata.id,
        "text": metadata.text,
        "speaker": metadata.speaker,
        "custom": {
            "origin": metadata.origin,
            "weight": metadata.weight,
            "word_weights": metadata.word_weights,
            "source_utterance": metadata.source_utterance,
        },
    }
    recording = {
        "id": metadata.id,
        "sources": [{"type": "file", "channels": [0], "source": str(file.path)}],
        "sampling_rate": file.sample_rate,
        "num_samples": file.sample_count,
        "duration": metadata.duration,
        "channel_ids": [0],
    }
    return {**interval, "supervisions": [supervision], "recording": recording, "type": "MonoCut"}


def _write_kaldi_directory(directory: Path, files: Sequence[_ExportedFile]) -> None:
    utterances = {}
    origins = {}
    weights = {}
    for file in files:
        metadata = file.metadata
        utterances[metadata.id] = Utterance(
            id=metadata.id,
            speaker=metadata.speaker,
            recording=metadata.id,
            source=str(file.path),
            duration=metadata.duration,
            text=metadata.text,
        )
        origins[metadata.id] = metadata.origin
        weights[metadata.id] = metadata.weight
    write_data_directory(directory, utterances)
    write_table(directory / "utt2origin", origins)
    write_table(directory / "utt2weight", weights)


def _sum_seconds(files: Sequence[_ExportedFile], origin: Origin) -> Seconds:
    return sum(file.metadata.duration for file in files if file.metadata.origin is origin)


def write_training_data(
    supervised_sets: Iterable[tuple[Utterances, Sequence[Span]]],
    output_directory: Path,
    sample_rate: int | None = None,
) -> DataExportResult:
    """Write one WAV file for each supervised segment, and a manifest for each toolkit.

    Args:
        supervised_sets: Each dataset with its supervision.
        output_directory: Must be absent, empty or an earlier export, which is replaced.
        sample_rate: The rate to resample to, in Hz. By default, each recording's own.
    """
    has_files = output_directory.exists() and any(output_directory.iterdir())
    if has_files and not (output_directory / _MARKER_FILE).exists():
        raise UserError(
            f"{output_directory} is not empty, and holds no earlier export. "
            "Choose another directory."
        )
    segments: list[Utterance] = []
    metadata_by_id: dict[str, _ExportMetadata] = {}
    for utterances, spans in supervised_sets:
        for segment, metadata in _make_segments(utterances, spans):
            unique_id = metadata.id
            if unique_id in metadata_by_id:
                unique_id += f"-{len(segments)}"
            metadata_by_id[unique_id] = replace(metadata, id=unique_id)
            segments.append(replace(segment, id=unique_id))
    if not segments:
        raise UserError("There is nothing to export: no transcripts, selection or labels.")

    write_lines(output_directory / _MARKER_FILE, [])
    _remove_previous_export(output_directory)
    audio_directory = output_directory.absolute() / _AUDIO_DIRECTORY
    files = _write_audio(segments, metadata_by_id, audio_directory, sample_rate)
    write_json_lines(
        audio_directory / "metadata.jsonl",
        ({"file_name": file.path.name, **asdict(file.metadata)} for file in files),
    )
    write_json_lines(
        output_directory / _NEMO_MANIFEST,
        ({"audio_filepath": str(file.path), **asdict(file.metadata)} for file in files),
    )
    write_json_lines(output_directory / _LHOTSE_MANIFEST, map(_make_lhotse_cut, files))
    _write_kaldi_directory(output_directory / _KALDI_DIRECTORY, files)
    return DataExportResult(
        utterance_count=len(files),
        human_seconds=_sum_seconds(files, Origin.HUMAN),
        automatic_seconds=_sum_seconds(files, Origin.AUTOMATIC),
    )
