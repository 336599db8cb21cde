"""The files of a plain directory of audio: finding them all, and pairing audio with transcripts."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.sources import AUDIO_SUFFIXES
from pyhardmine.formats.elan import ELAN_SUFFIX, read_elan
from pyhardmine.formats.segmentations import RTTM_SUFFIX
from pyhardmine.formats.transcript_files import TIMED_SUFFIXES, TRANSCRIPT_SUFFIXES


def iterate_files(directory: Path, visited: set[Path] | None = None) -> Iterator[Path]:
    """Yield every file below a directory, except hidden ones, following each symlink once."""
    visited = set() if visited is None else visited
    real_directory = directory.resolve()
    if real_directory in visited:
        return
    visited.add(real_directory)
    # Real directories come first, so that their files are not named after a link to them.
    for entry in sorted(os.scandir(directory), key=lambda entry: (entry.is_symlink(), entry.name)):
        if entry.name.startswith("."):
            continue
        path = Path(entry.path)
        if path.is_dir():
            yield from iterate_files(path, visited)
        else:
            yield path


def is_audio_file(path: Path) -> bool:
    """Return whether a file is named as audio or video."""
    return path.suffix.lower() in AUDIO_SUFFIXES


def find_corpus_files(directory: Path, transcript_suffix: str | None = None) -> list[Path]:
    """Find the audio, transcript and RTTM files below a directory."""
    suffixes = (*AUDIO_SUFFIXES, *_list_suffixes(transcript_suffix), RTTM_SUFFIX)
    return sorted(path for path in iterate_files(directory) if path.name.lower().endswith(suffixes))


def _list_suffixes(transcript_suffix: str | None) -> Sequence[str]:
    if transcript_suffix is None:
        return TRANSCRIPT_SUFFIXES
    return [
        transcript_suffix.lower()
        if transcript_suffix[0] in "._-"
        else f".{transcript_suffix.lower()}"
    ]


def pair_transcripts(files: Sequence[Path], transcript_suffix: str | None) -> dict[Path, Path]:
    """Map audio files to their transcripts.

    A transcript is named as its audio is, with or without the audio's suffix or a language code,
    as in `talk.en.srt`. An ELAN file may instead link its audio by name. Of several audio files
    for one transcript, such as a video and its sound track, a WAV file is preferred.
    """
    audio_by_stem: dict[Path, Path] = {}
    audio_by_name = defaultdict(list)
    for path in sorted(
        filter(is_audio_file, files), key=lambda path: path.suffix.lower() != ".wav"
    ):
        audio_by_stem.setdefault(path.with_suffix(""), path)
        audio_by_stem[path] = path
        audio_by_name[path.name].append(path)

    def find_audio(path: Path, suffix: str) -> Path | None:
        stem = path.parent / path.name[: -len(suffix)]
        if stem in audio_by_stem or suffix not in TIMED_SUFFIXES:
            return audio_by_stem.get(stem)
        if suffix == ELAN_SUFFIX:
            for name in read_elan(path).media_origins:
                if len(audio_by_name[name]) == 1:
                    return audio_by_name[name][0]
        return audio_by_stem.get(stem.with_suffix(""))

    transcripts: dict[Path, Path] = {}
    for suffix in _list_suffixes(transcript_suffix):
        candidates = defaultdict(list)
        for path in files:
            if path.name.lower().endswith(suffix) and (audio_path := find_audio(path, suffix)):
                candidates[audio_path].append(path)
        for audio_path in candidates.keys() - transcripts.keys():
            paths = candidates[audio_path]
            paths = [path for path in paths if path.stem == audio_path.stem] or paths
            if len(paths) > 1:
                raise UserError(
                    f"{audio_path} has several transcripts: "
                    f"{format_names([path.name for path in paths])}. Remove all but one, or "
                    "choose with --transcript-suffix, such as --transcript-suffix .en.srt."
                )
            transcripts[audio_path] = paths[0]
    return transcripts
