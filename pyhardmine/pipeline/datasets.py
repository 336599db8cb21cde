"""Measuring, splitting and normalizing the four datasets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pyhardmine.common.errors import ErrorCollector
from pyhardmine.common.json_files import write_json
from pyhardmine.common.messages import format_count, format_duration, format_names
from pyhardmine.config.settings import TextSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.measurement import MeasuredDataset, measure_utterances
from pyhardmine.data.tables import write_table
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer
from pyhardmine.data.utterances import Utterances, group_by_speaker, sum_durations
from pyhardmine.features.sample_rate import WIDEBAND_HZ
from pyhardmine.pipeline.separation import (
    find_placeholder_speakers,
    hold_out_missing_datasets,
    list_overlap_notes,
    replace_placeholder_speakers,
    separate_datasets,
)
from pyhardmine.pipeline.work_directory import DATASET_NAMES, DataRoot
from pyhardmine.recognizers.preparation import choose_normalizer

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    """The settings of the same names in the section `inputs` of conf/default.yaml."""

    drop_overlap: bool = False
    unseen_sentences: bool = False
    cluster_speakers: bool = False


def write_prepared_datasets(
    input_directories: Mapping[str, Path],
    data_root: DataRoot,
    audio_root: Path,
    text_settings: TextSettings,
    options: SplitOptions,
) -> list[str]:
    """Write each of `DATASET_NAMES`, and return notes for the report.

    Args:
        input_directories: Data directories by name. A missing dev or test set is held out of the
            labeled set.
        data_root: Where the datasets are written.
        audio_root: The base of relative paths in `wav.scp`.
        text_settings: What is left unset is inferred from the transcripts.
        options: How the sets are held out and kept apart.
    """
    datasets = _measure_datasets(input_directories, audio_root)
    labeled = datasets.setdefault("labeled", MeasuredDataset())
    normalizer = choose_normalizer(labeled.utterances or datasets["dev"].utterances, text_settings)
    imported_names = {
        name for name, path in input_directories.items() if path.is_relative_to(data_root.imported)
    }
    unknown_speakers = find_placeholder_speakers(datasets, imported_names)
    notes = replace_placeholder_speakers(
        datasets, unknown_speakers, cluster=options.cluster_speakers
    )
    speaker_noun = "speaker"
    if "labeled" in unknown_speakers:
        speaker_noun = "voice cluster" if options.cluster_speakers else "recording"
    notes += hold_out_missing_datasets(
        datasets, normalizer if options.unseen_sentences else None, speaker_noun
    )
    supplied_names = [] if options.drop_overlap else list(input_directories)
    notes += separate_datasets(datasets, supplied_names)
    notes += list_overlap_notes(datasets, normalizer)
    notes += _list_sample_rate_notes(datasets)
    notes += _write_pool_references(datasets["pool"].utterances, normalizer, data_root)
    for name in DATASET_NAMES:
        dataset = datasets[name]
        directory = data_root.get_dataset_directory(name)
        _write_dataset(name, dataset, normalizer, directory)
        if dataset.skipped:
            notes.append(
                f"{len(dataset.skipped)} {name} utterances could not be used: {directory}/skipped."
            )
    return notes


def _measure_datasets(
    input_directories: Mapping[str, Path], audio_root: Path
) -> dict[str, MeasuredDataset]:
    """Measure the audio, and drop untranscribed utterances from every set but the pool."""
    errors = ErrorCollector()
    datasets = {}
    for name, directory in input_directories.items():
        with errors:
            utterances = DataDirectory(directory).utterances
            datasets[name] = measure_utterances(utterances, directory, audio_root)
    for name in sorted(datasets.keys() - {"pool"}):
        dataset = datasets[name]
        for utterance in list(dataset.utterances.values()):
            if utterance.text is None:
                dataset.skip_utterance(utterance.id, "has no line in text")
        if not any(utterance.text for utterance in dataset.utterances.values()):
            errors.add(
                f"{input_directories[name]} has no transcripts. Add a file named text, a column "
                "named text, or, in a directory of audio, NAME.txt beside each file."
            )
    errors.raise_errors()
    return datasets


def _list_sample_rate_notes(datasets: Mapping[str, MeasuredDataset]) -> list[str]:
    """Note the sets that are narrowband where the labeled set is not."""

    def is_narrowband(dataset: MeasuredDataset) -> bool:
        rates = [
            dataset.sample_rates[utterance.recording] for utterance in dataset.utterances.values()
        ]
        return 2 * sum(rate < WIDEBAND_HZ for rate in rates) > len(rates)

    names = [name for name, dataset in datasets.items() if is_narrowband(dataset)]
    if not names or "labeled" in names or not datasets["labeled"].utterances:
        return []
    return [
        f"Most audio of {format_names(names)} is sampled under {WIDEBAND_HZ} Hz, unlike the "
        "labeled set's. If that is what you will transcribe, set features.sample_rate=8000."
    ]


def normalize_references(pool: Utterances, normalizer: Normalizer) -> dict[str, str]:
    """Return the normalized transcript of each utterance that has one."""
    return {
        utterance_id: " ".join(normalizer(utterance.text))
        for utterance_id, utterance in pool.items()
        if utterance.text is not None
    }


def _write_pool_references(
    pool: Utterances, normalizer: Normalizer, data_root: DataRoot
) -> list[str]:
    """Store the pool's transcripts if every utterance has one, and return notes."""
    references = normalize_references(pool, normalizer)
    has_words = any(references.values())
    if has_words and len(references) == len(pool):
        write_table(data_root.pool_references, references)
        return []
    data_root.pool_references.unlink(missing_ok=True)
    if not has_words:
        return []
    return [
        f"Only {len(references)} of the pool's {len(pool)} utterances have transcripts, "
        "so none was used. Move them to the labeled data to train on them."
    ]


def _normalize_transcript(
    dataset_name: str, text: str | None, normalizer: Normalizer
) -> str | None:
    """Tags such as [noise] are trained on, but not scored. The pool keeps no transcripts."""
    if dataset_name == "pool":
        return None
    words = normalizer(text or "")
    return " ".join(words if dataset_name == "labeled" else remove_tags(words))


def _write_dataset(
    name: str, dataset: MeasuredDataset, normalizer: Normalizer, directory: Path
) -> None:
    dataset.utterances = {
        utterance_id: replace(
            utterance, text=_normalize_transcript(name, utterance.text, normalizer)
        )
        for utterance_id, utterance in dataset.utterances.items()
    }
    utterances = dataset.utterances.values()
    logger.info(
        "%s: %s utterances, %s, %s",
        name,
        f"{len(utterances):,}",
        format_duration(sum_durations(utterances)),
        format_count(len(group_by_speaker(utterances)), "speaker"),
    )
    dataset.write(directory)
    write_json(directory / NORMALIZER_FILE, normalizer)
