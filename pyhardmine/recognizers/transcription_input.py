"""What local/transcribe.py takes: an audio file, a directory, a manifest or a data directory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.config.settings import InputSettings
from pyhardmine.data.data_directory import MAX_SEGMENT_SECONDS, DataDirectory, write_data_directory
from pyhardmine.data.sources import parse_source
from pyhardmine.data.tables import Seconds, read_table, write_table
from pyhardmine.data.utterances import Utterances
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, run_step
from pyhardmine.formats.audio_directory import import_files, read_audio_directory
from pyhardmine.formats.audio_files import make_file_ids
from pyhardmine.formats.corpus_files import find_corpus_files, is_audio_file
from pyhardmine.formats.import_options import ImportOptions
from pyhardmine.formats.inputs import convert_input, get_file_list_key, is_data_directory
from pyhardmine.formats.recording_import import AudioFile, RecordingImporter
from pyhardmine.formats.segmentations import RTTM_SUFFIX
from pyhardmine.recognizers.long_utterances import merge_segments
from pyhardmine.recognizers.transcription import DECODE_DIRECTORY_NAME
from pyhardmine.speakers.estimation import estimate_speakers, find_unknown_speakers

logger = logging.getLogger(__name__)

INPUT_COPY_NAME = ".input"
_MEDIA_FILE = "media.json"


class Media(msgspec.Struct, frozen=True):
    """The subject of one output file: an audio file, or a recording of a data directory."""

    name: str
    path: str | None
    duration: Seconds
    recording_ids: list[str]


@dataclass(frozen=True)
class TranscriptionInput:
    """The utterances to decode, and the audio files that were imported to get them, if any."""

    dataset: DataDirectory
    media: list[Media] | None = None

    @property
    def output_names(self) -> set[str]:
        """The names that output files get."""
        if self.media is None:
            return {utterance.recording for utterance in self.dataset.values()}
        return {file.name for file in self.media}

    def copy_tables(self, output_directory: Path) -> None:
        """Say, beside the hypotheses of audio files, what each utterance is and what was unused."""
        if self.media is None:
            return
        for name in ("segments", "utt2spk"):
            path = self.dataset.path / name
            write_table(output_directory / name, read_table(path) if path.exists() else {})
        skipped_path = output_directory / "skipped"
        skipped = read_table(self.dataset.path / "skipped")
        undecoded = read_table(output_directory / DECODE_DIRECTORY_NAME / "skipped")
        write_table(skipped_path, undecoded | skipped)
        if skipped:
            logger.warning(
                "Some files or channels were not used (%d): see %s.", len(skipped), skipped_path
            )


def _add_speakers(utterances: Utterances) -> Utterances:
    return {**utterances, **estimate_speakers(find_unknown_speakers(utterances), by_recording=True)}


@dataclass(frozen=True, kw_only=True)
class ImportMedia(Step):
    """Writes a data directory of the speech in one audio file, or in a directory of them."""

    input_path: Annotated[Path, NOT_IN_KEY]
    files: Annotated[Sequence[Path], KeyedBy(get_file_list_key)]
    options: ImportOptions
    cluster_speakers: bool
    whole_sentences: bool

    @property
    @override
    def title(self) -> str:
        return f"Finding the speech in {self.input_path}"

    @override
    def run(self) -> None:
        path = self.input_path.absolute()
        importer = RecordingImporter(max_segment_seconds=MAX_SEGMENT_SECONDS, keeps_copies=True)
        if path.is_dir():
            files = read_audio_directory(path, importer)
        else:
            files = [AudioFile(path=path, id=make_file_ids(path.parent, [path])[path])]
            import_files(importer, files, str(path))
        if not importer.durations:
            reason = importer.skip_reasons[files[0].id] if files else "it has no audio files"
            raise UserError(f"{self.input_path} cannot be transcribed: {reason}.")

        utterances: Utterances = self.options.assign_speakers(importer.utterances)
        if self.cluster_speakers:
            utterances = _add_speakers(utterances)
        if self.whole_sentences:
            utterances = {segment.id: segment for segment in merge_segments(utterances.values())}
        write_data_directory(self.output_directory, utterances)
        if not utterances:
            write_table(self.output_directory / "wav.scp", {})
        write_table(self.output_directory / "skipped", importer.skip_reasons)
        recording_ids: dict[Path | None, set[str]] = {file.path: set() for file in files}
        for utterance in utterances.values():
            recording_ids[parse_source(utterance.source).path].add(utterance.recording)
        media = [
            Media(
                file.id,
                str(file.path),
                importer.durations[file.id],
                sorted(recording_ids[file.path]),
            )
            for file in files
            if file.id in importer.durations
        ]
        write_json(self.output_directory / _MEDIA_FILE, media)


def load_transcription_input(
    input_path: Path,
    output_directory: Path,
    inputs: InputSettings,
    *,
    align: bool,
    whole_sentences: bool,
) -> TranscriptionInput:
    """Convert an input, under `output_directory`, unless it is a data directory already.

    With `align`, a directory of audio is read with the transcripts that it has. With
    `whole_sentences`, segments of speech are joined across short pauses.
    """
    if not input_path.exists():
        raise UserError(f"{input_path} does not exist.")
    copy_directory = output_directory / INPUT_COPY_NAME
    options = ImportOptions.from_settings(inputs)
    is_manifest = input_path.is_file() and not is_audio_file(input_path)
    if align and input_path.is_file() and not is_manifest:
        raise UserError(
            f"--align needs transcripts. Give the directory of {input_path}, or a manifest."
        )
    if is_data_directory(input_path) or is_manifest or align:
        directory = convert_input(
            input_path,
            copy_directory,
            audio_root=Path.cwd(),
            options=options,
            max_segment_seconds=None,
        )
        return TranscriptionInput(DataDirectory(directory))
    files = [input_path.absolute()]
    if input_path.is_dir():
        files = [
            path
            for path in find_corpus_files(input_path.absolute())
            if is_audio_file(path) or path.suffix.lower() == RTTM_SUFFIX
        ]
    step = ImportMedia(
        output_directory=copy_directory,
        input_path=input_path,
        files=files,
        options=options,
        cluster_speakers=inputs.cluster_speakers,
        whole_sentences=whole_sentences,
    )
    run_step(step)
    return TranscriptionInput(
        DataDirectory(copy_directory), read_json(copy_directory / _MEDIA_FILE, list[Media])
    )
