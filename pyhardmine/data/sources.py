"""wav.scp entries: paths, shell commands, and the `pyhardmine to-wav` converter command."""

import os
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from pyhardmine.data.tables import read_table

AUDIO_SUFFIXES = frozenset({
    ".3g2", ".3ga", ".3gp", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".alaw", ".amr", ".ape",
    ".asf", ".au", ".avi", ".awb", ".bwf", ".caf", ".dss", ".flac", ".flv", ".g722", ".g729",
    ".gsm", ".m2ts", ".m4a", ".m4b", ".m4v", ".mka", ".mkv", ".mov", ".mp2", ".mp3", ".mp4",
    ".mpeg", ".mpg", ".mpga", ".mts", ".oga", ".ogg", ".ogv", ".opus", ".rf64", ".shn", ".sln",
    ".snd", ".sph", ".spx", ".ts", ".ulaw", ".w64", ".wav", ".wave", ".weba", ".webm", ".wma",
    ".wmv", ".wv", ".wv1", ".wv2",
})  # fmt: skip
"""The suffixes of audio and video files. A manifest or a wav.scp may name a file with any other."""

# Stored wav.scp files contain this command, so its syntax is a stored format.
_CONVERTER_COMMAND = re.compile(
    r"pyhardmine to-wav (?:--channel (?P<channel>\d+) )?(?P<path>.+) \|"
)
_CHANNEL_FILTER = re.compile(r"(?P<command>.+)\| pyhardmine to-wav --channel (?P<channel>\d+) - \|")
_CHANGE_DIRECTORY_PREFIX = "cd /"


class AudioSource(NamedTuple):
    """A parsed wav.scp entry.

    Attributes:
        path: The audio file, or None if the entry is a command other than the converter.
        channel: The zero-based channel, or None for the mean of all channels.
    """

    path: Path | None
    channel: int | None


def make_converter_source(path: Path, channel: int | None = None) -> str:
    """Return a wav.scp entry that converts `path` to the WAV encoding that Kaldi reads."""
    channel_option = "" if channel is None else f"--channel {channel} "
    return f"pyhardmine to-wav {channel_option}{shlex.quote(str(path))} |"


def parse_source(source: str) -> AudioSource:
    """Return the file and channel that a wav.scp entry refers to."""
    if not source.endswith("|"):
        return AudioSource(Path(source), None)
    if match := _CHANNEL_FILTER.fullmatch(source):
        return AudioSource(None, int(match["channel"]))
    match = _CONVERTER_COMMAND.fullmatch(source)
    if match is None:
        return AudioSource(None, None)
    try:
        (path,) = shlex.split(match["path"])
    except ValueError:  # Unbalanced quotes, or a longer pipeline.
        return AudioSource(None, None)
    channel = None if match["channel"] is None else int(match["channel"])
    return AudioSource(Path(path), channel)


def make_kaldi_source(path: Path, channel: int | None, *, is_kaldi_wav: bool) -> str:
    """Return a wav.scp entry that Kaldi's programs can read, with a converter only if needed."""
    return str(path) if is_kaldi_wav else make_converter_source(path, channel)


def select_channel(source: str, channel: int) -> str:
    """Return a wav.scp entry for one zero-based channel of an entry that selects none."""
    path = parse_source(source).path
    if path is None:
        return f"{source} pyhardmine to-wav --channel {channel} - |"
    return make_converter_source(path, channel)


def get_channel_suffix(channel: int) -> str:
    """Return what a zero-based channel adds to its recording's id: -A, -B and so on."""
    return f"-{ascii_uppercase[channel]}" if channel < len(ascii_uppercase) else f"-{channel}"


def get_channel_indices(names: Collection[str]) -> dict[str, int]:
    """Map the channel names of an RTTM, STM or CTM file to zero-based indices.

    Numbers count from 1, unless one of them is 0. A single number describes the mix of all
    channels, since a program that ran on the mix writes the same number on every line.
    """
    if all(re.fullmatch("[A-Za-z]", name) for name in names):
        return {name: ascii_uppercase.index(name.upper()) for name in names}
    if len(names) <= 1 or not all(re.fullmatch("[0-9]{1,2}", name) for name in names):
        return {}
    first_number = min(1, *map(int, names))
    return {name: int(name) - first_number for name in names}


def get_source_command(source: str) -> str:
    """Return the shell command that writes all channels of a piped entry."""
    match = _CHANNEL_FILTER.fullmatch(source)
    return match["command"] if match else source.removesuffix("|")


def make_source_absolute(source: str, root_directory: Path) -> str:
    """Rewrite an entry that is relative to `root_directory` to work from any directory."""
    path, channel = parse_source(source)
    if path is None:
        if source.startswith(_CHANGE_DIRECTORY_PREFIX):
            return source
        return f"cd {shlex.quote(str(root_directory))} && {source}"
    absolute_path = root_directory / os.path.expanduser(path)
    if source.endswith("|"):
        return make_converter_source(absolute_path, channel)
    return str(absolute_path)


def get_file_signatures(paths: Iterable[Path]) -> list[tuple[int, int]]:
    """Return the size and modification time (ns) of each of `paths` that is a file.

    A signature detects a replaced file without reading it.
    """
    statuses = (os.stat(path) for path in paths if os.path.isfile(path))
    return [(status.st_size, status.st_mtime_ns) for status in statuses]


def get_audio_signatures(
    directories: Iterable[Path], root_directory: Path
) -> list[tuple[int, int]]:
    """Return the signatures of the files that the wav.scp tables of `directories` refer to.

    Args:
        directories: Data directories. Those without a wav.scp are ignored.
        root_directory: The base of relative paths in the entries.
    """
    signatures = []
    for directory in directories:
        if (directory / "wav.scp").is_file():
            for source in read_table(directory / "wav.scp").values():
                signatures += get_source_signatures(source, root_directory)
    return signatures


def get_source_signatures(source: str, root_directory: Path) -> list[tuple[int, int]]:
    """Return the signatures of the files that one wav.scp entry refers to."""
    return get_file_signatures(_list_candidate_paths(source, root_directory))


def _list_candidate_paths(source: str, root_directory: Path) -> list[Path]:
    """Return the entry's file or, for a command, every argument as a possible path."""
    path = parse_source(source).path
    if path is not None:
        return [root_directory / path]
    try:
        arguments = shlex.split(source)
    except ValueError:
        return []
    if source.startswith(_CHANGE_DIRECTORY_PREFIX):
        root_directory = Path(arguments[1])
    return [root_directory / argument.rstrip("|") for argument in arguments]
