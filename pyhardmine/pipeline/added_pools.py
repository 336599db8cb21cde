"""Audio that later cycles add to the pool.

Each addition is a data directory with features of its own. The merged pool only indexes them, so
nothing is computed again for the audio that a run already had.
"""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import write_json
from pyhardmine.common.messages import format_count, format_duration
from pyhardmine.config.settings import InputSettings, Settings
from pyhardmine.data.data_directory import MAX_SEGMENT_SECONDS, DataDirectory
from pyhardmine.data.measurement import MeasuredDataset, measure_utterances
from pyhardmine.data.overlap import HeldOutAudio, find_shared_intervals
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.data.text import NORMALIZER_FILE
from pyhardmine.data.utterances import Utterance, Utterances, sum_durations
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.features.sample_rate import SAMPLE_RATES_FILE
from pyhardmine.features.store import write_union
from pyhardmine.formats.import_options import ImportOptions
from pyhardmine.formats.inputs import convert_input
from pyhardmine.pipeline.datasets import normalize_references
from pyhardmine.pipeline.separation import find_placeholder_speakers
from pyhardmine.pipeline.work_directory import AddedPool, WorkDirectory
from pyhardmine.recognizers.api import add_features
from pyhardmine.speakers.estimation import estimate_speakers

logger = logging.getLogger(__name__)

REFERENCES_FILE = "references"


def _get_audio_tables(datasets: Sequence[DataDirectory]) -> list[list[Path]]:
    return [dataset.audio_table_paths for dataset in datasets]


def _read_utterances(datasets: Sequence[DataDirectory]) -> dict[str, Utterance]:
    return {
        utterance_id: utterance
        for dataset in datasets
        if not dataset.is_empty
        for utterance_id, utterance in dataset.items()
    }


def import_added_pool(
    path: Path, work_directory: WorkDirectory, added_pool: AddedPool, inputs: InputSettings
) -> None:
    """Write `added_pool.source`: the audio at `path` that the current pool lacks.

    It is never imported again, so a directory may gain files, and then be added once more.

    Raises:
        UserError: `path` is invalid, or has no new audio.
    """
    if work_directory.root.resolve().is_relative_to(path.resolve()):
        raise UserError(f"The work directory is inside --add-pool {path}. Name a subdirectory.")
    if path.resolve().is_relative_to(added_pool.path.resolve()):
        raise UserError(f"--add-pool {path} is where the recipe writes its own copy. Move it.")
    shutil.rmtree(added_pool.path, ignore_errors=True)
    directory = convert_input(
        path,
        added_pool.imported,
        audio_root=Path.cwd(),
        options=ImportOptions.from_settings(inputs),
        max_segment_seconds=MAX_SEGMENT_SECONDS,
    )
    dataset = measure_utterances(DataDirectory(directory).utterances, directory, Path.cwd())
    for utterance_id in find_shared_intervals(work_directory.corpus.pool, dataset.utterances):
        del dataset.utterances[utterance_id]
    if not dataset.utterances:
        raise UserError(f"The pool already has all audio of {path}. Omit --add-pool.")
    imported_names = ["pool"] if directory == added_pool.imported else []
    placeholders = find_placeholder_speakers({"pool": dataset}, imported_names).get("pool", [])
    if inputs.cluster_speakers:
        estimated = estimate_speakers(placeholders, by_recording=True, prefix="pool-")
        placeholders = list(estimated.values())
    # Unlike a given name, a placeholder does not identify a person in another part of the pool.
    for utterance in placeholders:
        speaker = added_pool.id_prefix + utterance.speaker
        dataset.utterances[utterance.id] = replace(utterance, speaker=speaker)
    dataset.write(added_pool.source.path)


@dataclass(frozen=True, kw_only=True)
class PrepareAddedPool(Step):
    """Write a part of the pool that shares no audio with any other set, and no id with the pool.

    Attributes:
        earlier_parts: The first pool, and the parts that were added before this one.
        id_prefix: Starts every id of this part, if any of them is already in use.
        replace_path: As in `ImportOptions`, for audio that has moved since it was imported.
    """

    source: DataDirectory
    earlier_parts: Annotated[Sequence[DataDirectory], KeyedBy(_get_audio_tables)]
    labeled: DataDirectory
    dev: DataDirectory
    test: DataDirectory
    id_prefix: str
    replace_path: str | None

    @override
    def run(self) -> None:
        dataset = self._read_source()
        earlier_utterances = _read_utterances(self.earlier_parts)
        known_sets = {"the pool": earlier_utterances, "labeled": _read_utterances([self.labeled])}
        for name, utterances in known_sets.items():
            for utterance_id in find_shared_intervals(utterances, dataset.utterances):
                dataset.skip_utterance(utterance_id, f"a duplicate of audio in {name}")
        held_out_audio = HeldOutAudio()
        held_out_audio.add_set("test", self.test)
        held_out_audio.add_set("dev", self.dev)
        for name, shared_ids in held_out_audio.find_shared_ids(dataset.utterances).items():
            for utterance_id in shared_ids & dataset.utterances.keys():
                dataset.skip_utterance(utterance_id, f"a duplicate of audio in {name}")
        if _list_ids(dataset.utterances) & _list_ids(earlier_utterances):
            self._prefix_ids(dataset)
        self._write_dataset(dataset)

    def _read_source(self) -> MeasuredDataset:
        options = ImportOptions(replace_path=self.replace_path)
        sample_rates = read_table(self.source.path / SAMPLE_RATES_FILE)
        return MeasuredDataset(
            utterances={
                utterance_id: replace(utterance, source=options.relocate_source(utterance.source))
                for utterance_id, utterance in self.source.items()
            },
            sample_rates={recording: int(rate) for recording, rate in sample_rates.items()},
        )

    def _prefix_ids(self, dataset: MeasuredDataset) -> None:
        prefix = self.id_prefix
        dataset.sample_rates = {prefix + key: rate for key, rate in dataset.sample_rates.items()}
        dataset.utterances = {
            prefix + key: replace(
                utterance, id=prefix + key, recording=prefix + utterance.recording
            )
            for key, utterance in dataset.utterances.items()
        }

    def _write_dataset(self, dataset: MeasuredDataset) -> None:
        """Write the audio without transcripts, and any complete transcripts apart from it."""
        normalizer = self.dev.normalizer
        utterances = dataset.utterances
        references = normalize_references(utterances, normalizer)
        references_path = self.output_directory / REFERENCES_FILE
        if len(references) == len(utterances):
            write_table(references_path, references)
        else:
            references_path.unlink(missing_ok=True)
        dataset.utterances = {key: replace(value, text=None) for key, value in utterances.items()}
        dataset.write(self.output_directory / "data")
        write_json(self.output_directory / "data" / NORMALIZER_FILE, normalizer)
        logger.info(
            "Added to the pool: %s, %s",
            format_count(len(utterances), "utterance"),
            format_duration(sum_durations(utterances.values())),
        )

    @override
    def has_outputs(self) -> bool:
        return (self.output_directory / "data/wav.scp").exists()


def _list_ids(utterances: Utterances) -> set[str]:
    return {*utterances, *(utterance.recording for utterance in utterances.values())}


def prepare_added_pools(work_directory: WorkDirectory, inputs: InputSettings) -> None:
    """Check each added pool against the run's present datasets, and write its data directory."""
    corpus = work_directory.first_cycle.corpus
    parts = [corpus.pool]
    for added_pool in work_directory.added_pools:
        step = PrepareAddedPool(
            output_directory=added_pool.prepared,
            source=added_pool.source,
            earlier_parts=tuple(parts),
            labeled=corpus.labeled,
            dev=corpus.dev,
            test=work_directory.test,
            id_prefix=added_pool.id_prefix,
            replace_path=inputs.replace_path,
        )
        run_step(step)
        parts.append(added_pool.dataset)


def read_all_pool_utterances(work_directory: WorkDirectory) -> Utterances:
    """Return the utterances of the first pool, and of each prepared addition."""
    return _read_utterances(work_directory.pool_parts)


def list_reference_paths(work_directory: WorkDirectory) -> list[Path]:
    """List where each part of the pool has its references, if it has any."""
    added_paths = [pool.prepared / REFERENCES_FILE for pool in work_directory.added_pools]
    return [work_directory.data.pool_references, *added_paths]


def merge_added_pools(work_directory: WorkDirectory, sample_rate: int, settings: Settings) -> None:
    """Compute the features of the prepared additions, and write the merged pool."""
    parts = work_directory.pool_parts
    add_features(parts[1:], sample_rate, settings=settings)
    write_union(parts, work_directory.data.merged_pool)
    reference_paths = list_reference_paths(work_directory)
    if all(path.exists() for path in reference_paths):
        references = {
            key: text for path in reference_paths for key, text in read_table(path).items()
        }
        write_table(work_directory.pool_references, references)
    else:
        work_directory.pool_references.unlink(missing_ok=True)
