"""The audio files of a plain directory: their ids, and the turns that a user gives for them."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.formats.segmentations import Turn, read_turns
from pyhardmine.formats.transcript_files import STM_SUFFIX, read_stm

_DIGEST_LENGTH = 6
_NAME_WITH_CHANNEL = re.compile(r"(?P<name>.*)-(?P<channel>[A-Z])", re.DOTALL)


def make_file_ids(directory: Path, audio_paths: Sequence[Path]) -> dict[Path, str]:
    """Derive an id for each file from its relative path.

    A digest is appended only where the id could collide with that of another file, or with the
    recording id of one of another file's channels.
    """
    names = {
        path: re.sub(r"[\s/]+", "_", str(path.relative_to(directory).with_suffix("")))
        for path in audio_paths
    }
    name_counts = Counter(names.values())
    file_ids = {}
    for path, name in names.items():
        file_id = name if name.isprintable() else ascii(name)
        match = _NAME_WITH_CHANNEL.fullmatch(name)
        if name_counts[name] > 1 or (match and match["name"] in name_counts):
            digest = hashlib.sha256(os.fsencode(path.relative_to(directory))).hexdigest()
            file_id += f"-{digest[:_DIGEST_LENGTH]}"
        file_ids[path] = file_id
    return file_ids


def read_turns_by_file(
    file_ids: Mapping[Path, str], segmentation_paths: Sequence[Path]
) -> dict[Path, list[Turn]]:
    """Read RTTM, STM or `segments` files, and match their recording names to audio files.

    A recording may be named by its file's id, stem or name, with an optional channel suffix such
    as `-A`. A segmentation of one recording belongs to the audio file with the same path stem.
    """
    paths_by_name: dict[str, set[Path]] = defaultdict(set)
    for path, file_id in file_ids.items():
        for name in (file_id, path.stem, path.name):
            paths_by_name[name].add(path)
    audio_by_stem_path = {path.with_suffix(""): path for path in file_ids}
    turns_by_file: dict[Path, list[Turn]] = defaultdict(list)
    for segmentation_path in segmentation_paths:
        is_stm = segmentation_path.suffix.lower() == STM_SUFFIX
        turns_by_name = read_stm(segmentation_path) if is_stm else read_turns(segmentation_path)
        sibling_audio = audio_by_stem_path.get(segmentation_path.with_suffix(""))
        for name, turns in turns_by_name.items():
            matching_paths = paths_by_name.get(name, set())
            channel = None
            match = _NAME_WITH_CHANNEL.fullmatch(name)
            if not matching_paths and match:
                matching_paths = paths_by_name.get(match["name"], set())
                channel = match["channel"]
            if len(turns_by_name) == 1 and sibling_audio is not None:
                matching_paths = {sibling_audio}
            if len(matching_paths) != 1:
                matches = format_names([str(path) for path in matching_paths]) or "no audio file"
                raise UserError(
                    f"{segmentation_path}: the recording {name} matches {matches}. Rename it."
                )
            (audio_path,) = matching_paths
            turns_by_file[audio_path] += [
                turn._replace(channel=channel or turn.channel) for turn in turns
            ]
    return dict(turns_by_file)
