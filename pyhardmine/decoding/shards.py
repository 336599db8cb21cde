"""The per-job tables that the scripts of steps/hmm and steps/gmm read."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.shards import compute_shard_count, partition_by_size, sample_evenly
from pyhardmine.data.tables import write_table
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.decoding.model_files import VTLN_FILE, copy_optional_files
from pyhardmine.decoding.segments import FeatureSegment, SupervisedSegments
from pyhardmine.decoding.shard_keys import format_segment_key, format_speaker_key
from pyhardmine.execution.scratch import ScratchDirectory
from pyhardmine.language.lang import SymbolTable

if TYPE_CHECKING:
    import numpy as np

    from pyhardmine.formats import archives
else:
    np = import_lazily("numpy")
    archives = import_lazily("pyhardmine.formats.archives")

type Shard = dict[str, FeatureSegment]
"""The segments of one job, by key."""

SHARD_DIRECTORY = "shards"
TRAINING_SAMPLE_SECONDS = 60  # per speaker


def write_shards(
    directory: Path,
    segments: Sequence[FeatureSegment],
    *,
    frame_seconds: float,
    sample_seconds: float,
) -> list[Shard]:
    """Write shards of about equal duration into `directory`/1, /2 and so on.

    Args:
        directory: Where to write them.
        segments: The segments to divide. A speaker's stay together, unless they exceed a shard.
        frame_seconds: The frame shift of the features.
        sample_seconds: The duration per speaker in sample.scp, from which models adapt.
    """
    frame_count = sum(segment.frame_count for segment in segments)
    shard_count = compute_shard_count(frame_count * frame_seconds)
    speakers = _group_by_speaker(segments, frames_per_shard=frame_count / shard_count)
    speaker_sizes = {key: _count_frames(group) for key, group in speakers.items()}
    return [
        _write_shard(
            directory / str(shard_number),
            {key: speakers[key] for key in speaker_keys},
            sample_frames=sample_seconds / frame_seconds,
        )
        for shard_number, speaker_keys in enumerate(
            partition_by_size(speaker_sizes, shard_count), 1
        )
    ]


def write_training_shards(
    directory: Path, data: SupervisedSegments, lang_directory: Path
) -> list[Shard]:
    """Write shards that also have the tables `text.int`, `weights` and `human`."""
    symbols = SymbolTable(lang_directory)
    shards = write_shards(
        directory,
        data.segments,
        frame_seconds=data.frame_seconds,
        sample_seconds=TRAINING_SAMPLE_SECONDS,
    )
    for shard_number, shard in enumerate(shards, 1):
        shard_directory = directory / str(shard_number)
        transcripts = {
            key: " ".join(
                str(index) for word in segment.words for index in symbols.encode_word(word)
            )
            for key, segment in shard.items()
        }
        write_table(shard_directory / "text.int", transcripts)
        human_ranges = {
            key: " ".join(f"{start} {end}" for start, end in segment.human_ranges)
            for key, segment in shard.items()
            if segment.human_ranges
        }
        write_table(shard_directory / "human", human_ranges)
        with (shard_directory / "weights").open("wb") as stream:
            for key, segment in shard.items():
                archives.write_vector(stream, key, expand_frame_weights(segment))
    return shards


def expand_frame_weights(segment: FeatureSegment) -> archives.FloatArray:
    """Return the training weight of each of a segment's frames."""
    weights, run_lengths = zip(*segment.weight_runs, strict=True)
    return np.repeat(np.array(weights, np.float32), run_lengths)


def configure_shards(scratch_directory: ScratchDirectory, model: AcousticModel) -> None:
    """Add the model's feature options, VTLN warps and Python class to the written shards.

    Args:
        scratch_directory: Has the shards in `shards`, and the inputs `lang` and `model`.
        model: The model that the input `model` links to.
    """
    shard_directory = scratch_directory.path / SHARD_DIRECTORY
    _write_model_class(shard_directory / "model_class", type(model))
    copy_optional_files(model.model_directory, shard_directory / "1")
    if (model.model_directory / VTLN_FILE).exists():
        scratch_directory.run_script(
            "steps/gmm/estimate_warps.sh", SHARD_DIRECTORY, "lang", "model", "warp"
        )


def get_feature_options(model: AcousticModel) -> dict[str, str]:
    """Return the options with which steps/hmm/{align,decode}.sh prepare a model's features."""
    return {
        "feature_transform": model.feature_transform,
        "speaker_sample": "true" if model.uses_speaker_sample else "false",
    }


def _write_model_class(path: Path, model_class: type[AcousticModel]) -> None:
    """Record a class's module, its name, and the directory from which a job can import it."""
    module_name = model_class.__module__
    module_file = getattr(sys.modules[module_name], "__file__", None)
    if module_name == "__main__" or module_file is None or "." in model_class.__qualname__:
        raise UserError(
            f"Decoding jobs cannot import {module_name}.{model_class.__qualname__}. Define the "
            "acoustic model at the top level of a module, and import it from there."
        )
    module_path = Path(module_file).absolute()
    if module_path.stem == "__init__":
        module_path = module_path.parent
    import_root = module_path.parents[module_name.count(".")]
    path.write_text(f"{module_name}\n{model_class.__name__}\n{import_root}", "utf-8")


def _count_frames(segments: Shard) -> int:
    return sum(segment.frame_count for segment in segments.values())


def _group_by_speaker(
    segments: Sequence[FeatureSegment], *, frames_per_shard: float
) -> dict[str, Shard]:
    """Assign keys to speakers and segments. A speaker who exceeds a shard becomes several."""
    segments_by_speaker = defaultdict(list)
    for segment in segments:
        segments_by_speaker[segment.cmvn_entry].append(segment)

    speakers: dict[str, Shard] = {}
    for speaker_segments in segments_by_speaker.values():
        frame_count = sum(segment.frame_count for segment in speaker_segments)
        part_count = min(len(speaker_segments), max(1, round(frame_count / frames_per_shard)))
        for part_index in range(part_count):
            speaker_key = format_speaker_key(len(speakers))
            speakers[speaker_key] = {
                format_segment_key(speaker_key, segment_index): segment
                for segment_index, segment in enumerate(speaker_segments[part_index::part_count])
            }
    return speakers


def _write_shard(directory: Path, speakers: Mapping[str, Shard], *, sample_frames: float) -> Shard:
    shard: Shard = {}
    sample_entries = {}
    utt2spk: dict[str, str] = {}
    spk2utt = {}
    cmvn_entries = {}
    for speaker_key, segments in speakers.items():
        keys = list(segments)
        shard |= segments
        utt2spk |= dict.fromkeys(keys, speaker_key)
        spk2utt[speaker_key] = " ".join(keys)
        cmvn_entries[speaker_key] = segments[keys[0]].cmvn_entry
        sample_fraction = sample_frames / _count_frames(segments)
        for key in sample_evenly(keys, max(1, round(len(keys) * sample_fraction))):
            sample_entries[key] = segments[key].feature_entry

    feature_entries = {key: segment.feature_entry for key, segment in shard.items()}
    write_table(directory / "feats.scp", feature_entries)
    write_table(directory / "sample.scp", sample_entries)
    write_table(directory / "utt2spk", utt2spk)
    write_table(directory / "spk2utt", spk2utt)
    write_table(directory / "cmvn.scp", cmvn_entries)
    return shard
