"""Converting any kind of input to a data directory."""

import dataclasses
import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from msgspec.structs import replace

from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.sources import get_file_signatures
from pyhardmine.data.table_set import CHANNEL_TABLE
from pyhardmine.execution.cache import RECORD_FILE, compute_format_1_key
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, run_step
from pyhardmine.formats.audio_directory import import_audio_directory
from pyhardmine.formats.corpus_files import find_corpus_files
from pyhardmine.formats.import_options import DEFAULT_OPTIONS, ImportOptions
from pyhardmine.formats.manifests import read_manifest

logger = logging.getLogger(__name__)


def is_data_directory(path: Path) -> bool:
    """Return whether a path is a Kaldi data directory."""
    return (path / "wav.scp").exists()


def get_file_list_key(paths: Sequence[Path]) -> list[object]:
    """Identify files by name, size and time. `ascii` escapes names that are not UTF-8."""
    return [[ascii(path) for path in paths], get_file_signatures(paths)]


@dataclass(frozen=True, kw_only=True)
class ImportAudio(Step):
    """Write a data directory for a directory of audio files."""

    audio_directory: Annotated[Path, NOT_IN_KEY]
    files: Annotated[Sequence[Path], KeyedBy(get_file_list_key)]
    max_segment_seconds: float | None
    options: ImportOptions = DEFAULT_OPTIONS

    @property
    @override
    def title(self) -> str:
        return f"Importing {self.audio_directory}"

    @override
    def run(self) -> None:
        (self.output_directory / "text").unlink(missing_ok=True)
        result = import_audio_directory(
            self.audio_directory,
            self.output_directory,
            max_segment_seconds=self.max_segment_seconds,
            options=self.options,
        )
        logger.info("  %s", result)

    @override
    def get_format_1_key(self) -> str | None:
        if self.options != DEFAULT_OPTIONS:
            return None
        return compute_format_1_key([], [*get_file_list_key(self.files), self.max_segment_seconds])


def convert_input(
    path: Path,
    output_directory: Path,
    *,
    audio_root: Path,
    options: ImportOptions,
    max_segment_seconds: float | None,
) -> Path:
    """Return a data directory for a manifest, a directory of audio, or a data directory.

    Args:
        path: The input, which is returned if it needs no conversion.
        output_directory: Where a conversion is written.
        audio_root: The base of relative paths in a manifest.
        options: The layout of the corpus.
        max_segment_seconds: See `import_audio_directory`.
    """
    if is_data_directory(path) and not (options.replace_path or options.speaker_pattern):
        return path
    (output_directory / CHANNEL_TABLE).unlink(missing_ok=True)
    if path.is_dir() and not is_data_directory(path):
        step = ImportAudio(
            output_directory=output_directory,
            audio_directory=path,
            files=find_corpus_files(path.absolute(), options.transcript_suffix),
            max_segment_seconds=max_segment_seconds,
            options=dataclasses.replace(options, replace_path=None, allow_commands=False),
        )
        run_step(step)
        return output_directory

    for name in (RECORD_FILE, "skipped"):  # of an earlier ImportAudio
        (output_directory / name).unlink(missing_ok=True)
    if path.is_file():
        write_data_directory(output_directory, read_manifest(path, audio_root, options))
        return output_directory
    utterances = {
        utterance_id: replace(utterance, source=options.relocate_source(utterance.source))
        for utterance_id, utterance in DataDirectory(path).items()
    }
    write_data_directory(output_directory, options.assign_speakers(utterances))
    if (path / CHANNEL_TABLE).exists():
        shutil.copyfile(path / CHANNEL_TABLE, output_directory / CHANNEL_TABLE)
    return output_directory
