"""Import of a plain directory of audio files as a data directory."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import override

from pyhardmine.common.errors import ErrorCollector, UserError, raise_errors
from pyhardmine.common.files import read_document, validate_output_path
from pyhardmine.common.messages import format_count, format_duration, show_progress
from pyhardmine.data.audio_passes import get_audio_thread_count
from pyhardmine.data.data_directory import MAX_SEGMENT_SECONDS, write_data_directory
from pyhardmine.data.tables import Seconds, write_table
from pyhardmine.data.utterances import sum_durations
from pyhardmine.formats.audio_files import make_file_ids, read_turns_by_file
from pyhardmine.formats.corpus_files import is_audio_file, iterate_files, pair_transcripts
from pyhardmine.formats.import_options import DEFAULT_OPTIONS, ImportOptions
from pyhardmine.formats.recording_import import AudioFile, RecordingImporter
from pyhardmine.formats.segmentations import RTTM_SUFFIX
from pyhardmine.formats.transcript_files import (
    STM_SUFFIX,
    TIMED_SUFFIXES,
    TRANSCRIPT_SUFFIXES,
    read_transcript_turns,
)


@dataclass(frozen=True, kw_only=True)
class AudioImportResult:
    """What an import read and kept. `str()` gives a one-line summary."""

    file_count: int
    audio_seconds: Seconds
    """The duration of all readable recordings. Each channel of a call counts separately."""
    utterance_count: int
    kept_seconds: Seconds
    skipped_count: int
    """The number of files, recordings and segments listed in `skipped_path`."""
    skipped_path: Path

    @property
    def dropped_seconds(self) -> Seconds:
        """The duration of the audio that is in no utterance."""
        return max(0.0, self.audio_seconds - self.kept_seconds)

    @override
    def __str__(self) -> str:
        summary = (
            f"{format_count(self.file_count, 'file')} with {format_duration(self.audio_seconds)} "
            f"of audio: kept {format_duration(self.kept_seconds)} in "
            f"{format_count(self.utterance_count, 'utterance')}, and dropped "
            f"{format_duration(self.dropped_seconds)}."
        )
        if self.skipped_count:
            summary += f" {self.skipped_path} lists {self.skipped_count} unused."
        return summary


def _read_transcripts(
    files: Sequence[AudioFile], transcript_paths: Mapping[Path, Path], tier_patterns: str | None
) -> list[AudioFile]:
    """Add each file's transcript, reporting the errors of all before any audio is decoded."""
    errors = ErrorCollector()
    transcribed_files = []
    for file in files:
        path = transcript_paths.get(file.path)
        with errors:
            if path is None:
                transcribed_files.append(file)
            elif path.suffix.lower() in TIMED_SUFFIXES:
                turns = read_transcript_turns(path, file.path, tier_patterns)
                transcribed_files.append(AudioFile(path=file.path, id=file.id, turns=turns))
            else:
                text = " ".join(read_document(path).split())
                transcribed_files.append(
                    AudioFile(path=file.path, id=file.id, turns=file.turns, text=text)
                )
    raise_errors(errors.messages)
    return transcribed_files


def _explain_unused_file(path: Path, *, reads_transcripts: bool) -> str:
    suffix = path.suffix.lower()
    if suffix == RTTM_SUFFIX:
        return "a segmentation, which is not read with --no-segment or --segments"
    if suffix not in TRANSCRIPT_SUFFIXES:
        return "not named as audio, or as a transcript (see --transcript-suffix)"
    if reads_transcripts:
        return "a transcript with no audio of its name, or whose audio has another transcript"
    return "a transcript, which is read only with --no-segment, or as labeled data"


def import_files(importer: RecordingImporter, files: Sequence[AudioFile], title: str) -> None:
    """Decode several files at once, and add them in order."""
    thread_count = get_audio_thread_count()
    with ThreadPoolExecutor(thread_count) as executor:
        summaries = executor.map(importer.scan_file, files, buffersize=2 * thread_count)
        for file, summary in zip(files, show_progress(summaries, title, len(files)), strict=True):
            importer.add_file(file, summary)


def read_audio_directory(
    audio_directory: Path, importer: RecordingImporter, options: ImportOptions = DEFAULT_OPTIONS
) -> list[AudioFile]:
    """Give an importer every file in and below a directory, and return the audio files."""
    paths = sorted(iterate_files(audio_directory))
    transcript_paths: dict[Path, Path] = {}
    reads_transcripts = importer.segments_path is None and importer.max_segment_seconds is None
    if importer.segments_path is not None:
        segmentation_paths = [importer.segments_path]
    elif reads_transcripts:
        transcript_paths = pair_transcripts(paths, options.transcript_suffix)
        # An STM file that is not named after one recording may describe many.
        unpaired_paths = sorted(set(paths).difference(transcript_paths.values()))
        segmentation_paths = [path for path in unpaired_paths if path.suffix.lower() == STM_SUFFIX]
    else:
        segmentation_paths = [path for path in paths if path.suffix.lower() == RTTM_SUFFIX]

    file_ids = make_file_ids(audio_directory, list(filter(is_audio_file, paths)))
    turns_by_file = read_turns_by_file(file_ids, segmentation_paths)
    files = [
        AudioFile(path=path, id=file_id, turns=turns_by_file.get(path))
        for path, file_id in file_ids.items()
    ]
    import_files(
        importer, _read_transcripts(files, transcript_paths, options.tiers), str(audio_directory)
    )

    for path in set(paths).difference(file_ids, transcript_paths.values(), segmentation_paths):
        name = "_".join(str(path.relative_to(audio_directory)).split())
        reason = _explain_unused_file(path, reads_transcripts=reads_transcripts)
        importer.skip_reasons[name if name.isprintable() else ascii(name)] = reason
    return files


def import_audio_directory(
    audio_directory: str | Path,
    output_directory: str | Path,
    *,
    max_segment_seconds: Seconds | None = MAX_SEGMENT_SECONDS,
    segments_path: str | Path | None = None,
    options: ImportOptions = DEFAULT_OPTIONS,
) -> AudioImportResult:
    """Write a data directory for the audio files in and below a directory.

    Each distinct channel becomes a recording. Unless a segmentation or `options` names speakers,
    each recording is its own speaker.

    Args:
        audio_directory: The audio, with optional transcripts or RTTM files.
        output_directory: The data directory to write. Its `skipped` table explains each omission.
        max_segment_seconds: Segment recordings at pauses, or by the RTTM files in
            `audio_directory`, to at most this duration. None keeps each file whole, or cuts it as
            its transcript does.
        segments_path: An RTTM, STM or Kaldi `segments` file to use instead. Recordings that it does
            not list are skipped.
        options: Where the transcripts and the speakers are.
    """
    if max_segment_seconds is not None and max_segment_seconds <= 0:
        raise UserError(f"max_segment_seconds={max_segment_seconds} must be positive, or None.")
    output_directory = Path(output_directory)
    validate_output_path(output_directory, [Path(audio_directory)])
    audio_directory = Path(audio_directory).absolute()
    importer = RecordingImporter(
        max_segment_seconds=max_segment_seconds,
        segments_path=None if segments_path is None else Path(segments_path),
    )
    files = read_audio_directory(audio_directory, importer, options)
    utterances = options.assign_speakers(importer.utterances)

    text_path = output_directory / "text"
    if text_path.exists() and all(utterance.text is None for utterance in utterances.values()):
        raise UserError(f"{text_path} would be lost. Choose another output directory.")
    if not utterances:
        reasons = {key: reason for key, reason in importer.skip_reasons.items() if files}
        first_key = min(reasons, key=lambda key: ("." in key, key), default=None)
        reason = (
            "it has no audio files" if first_key is None else f"{first_key} {reasons[first_key]}"
        )
        raise UserError(f"{audio_directory} has neither a wav.scp nor usable audio: {reason}.")
    skipped_path = output_directory / "skipped"
    write_data_directory(output_directory, utterances)
    write_table(skipped_path, importer.skip_reasons)
    return AudioImportResult(
        file_count=len(files),
        audio_seconds=importer.audio_seconds,
        utterance_count=len(utterances),
        kept_seconds=sum_durations(utterances.values()),
        skipped_count=len(importer.skip_reasons),
        skipped_path=skipped_path,
    )
