"""Stage 0: from the user's inputs to validated, normalized data directories."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from pyhardmine.common.errors import ErrorCollector, UserError
from pyhardmine.common.files import write_lines
from pyhardmine.config.settings import InputSettings, Settings, TextSettings
from pyhardmine.data.data_directory import (
    AUDIO_TABLES,
    MAX_SEGMENT_SECONDS,
    load_dataset,
)
from pyhardmine.data.sources import get_audio_signatures
from pyhardmine.data.table_set import CHANNEL_TABLE
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import read_normalizer
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, run_step
from pyhardmine.formats.import_options import ImportOptions
from pyhardmine.formats.inputs import convert_input, is_data_directory
from pyhardmine.pipeline.datasets import SplitOptions, write_prepared_datasets
from pyhardmine.pipeline.evaluation_sample import buy_evaluation_sets
from pyhardmine.pipeline.pretrained_teacher import get_named_teacher
from pyhardmine.pipeline.run_estimate import log_run_estimate
from pyhardmine.pipeline.validation import (
    get_input_paths,
    validate_input_files,
    validate_inputs_against_data,
)
from pyhardmine.pipeline.work_directory import (
    DATASET_NAMES,
    TRANSCRIBED_NAMES,
    DataRoot,
    WorkDirectory,
)
from pyhardmine.recognizers.hf.source import validate_known_language, validate_source
from pyhardmine.recognizers.preparation import resolve_text_settings
from pyhardmine.recognizers.pretrained import has_encoder_recognizer
from pyhardmine.recognizers.registry import (
    get_backend,
    validate_backend_settings,
)

logger = logging.getLogger(__name__)

_EARLIER_OPTIONS = SplitOptions()
"""Those of saved settings that lack them, which leave the cache key unchanged."""
_INPUT_TABLES = (*AUDIO_TABLES, "text", CHANNEL_TABLE)


def _get_table_paths(input_directories: Mapping[str, Path]) -> dict[str, list[Path]]:
    return {
        name: [directory / table for table in _INPUT_TABLES]
        for name, directory in input_directories.items()
    }


@dataclass(frozen=True, kw_only=True)
class PrepareDatasets(Step):
    """Write the four datasets under `data_root`, and the notes about them."""

    data_root: Annotated[DataRoot, NOT_IN_KEY]
    input_directories: Annotated[Mapping[str, Path], KeyedBy(_get_table_paths)]
    audio_root: Annotated[Path, KeyedBy(str)]
    audio_signatures: Sequence[tuple[int, int]]
    text_settings: TextSettings
    options: SplitOptions = _EARLIER_OPTIONS

    @override
    def run(self) -> None:
        notes = write_prepared_datasets(
            self.input_directories,
            self.data_root,
            self.audio_root,
            self.text_settings,
            self.options,
        )
        for name, directory in self.input_directories.items():
            skipped_path = directory / "skipped"
            is_imported = directory.is_relative_to(self.data_root.imported)
            if is_imported and skipped_path.exists() and (skipped := read_table(skipped_path)):
                notes.append(
                    f"{len(skipped)} {name} files or segments were not imported: {skipped_path}."
                )
        for note in notes:
            logger.info("%s", note)
        write_lines(self.data_root.notes, notes)

    @override
    def has_outputs(self) -> bool:
        directories = map(self.data_root.get_dataset_directory, DATASET_NAMES)
        return all(is_data_directory(directory) for directory in directories)

    @override
    def get_format_1_key(self) -> str | None:
        if self.options != _EARLIER_OPTIONS:
            return None
        table_paths = _get_table_paths(self.input_directories)
        return compute_format_1_key(
            [path for paths in table_paths.values() for path in paths],
            [list(table_paths), self.text_settings, str(self.audio_root), self.audio_signatures],
        )


def _needs_evaluation_sample(settings: Settings, input_paths: Mapping[str, Path]) -> bool:
    is_pretrained = get_backend(settings.backend).is_pretrained
    return is_pretrained and input_paths.keys().isdisjoint(TRANSCRIBED_NAMES)


def _validate_required_datasets(settings: Settings, input_paths: Mapping[str, Path]) -> None:
    required_names = ["labeled", "pool"]
    if _needs_evaluation_sample(settings, input_paths):
        required_names = ["pool"]
        if settings.text.language is None:
            raise UserError(
                "There are no transcripts. Give --dev DIR and --test DIR, or give --language CODE "
                "to have a sample of the pool transcribed for them."
            )
        validate_known_language(settings.hf.model, settings.text.language)
    elif get_backend(settings.backend).is_pretrained and "labeled" not in input_paths:
        required_names = ["pool", "dev", "test"]
    for name in required_names:
        if name not in input_paths:
            raise UserError(f"There is no {name} data. Give --{name} DIR.")


def _validate_inputs_outside(data_root: DataRoot, input_paths: Mapping[str, Path]) -> None:
    output_directories = [
        *map(data_root.get_dataset_directory, DATASET_NAMES),
        data_root.imported,
        data_root.pool_references.parent,
    ]
    for name, path in input_paths.items():
        if any(path.resolve().is_relative_to(output.resolve()) for output in output_directories):
            raise UserError(
                f"--{name} {path} is where the recipe writes its own copy, and inputs are "
                "never changed. Choose another --work-dir, or move the input."
            )


def _validate_no_foreign_datasets(data_root: DataRoot) -> None:
    if data_root.notes.parent.exists():
        return
    for directory in map(data_root.get_dataset_directory, DATASET_NAMES):
        if is_data_directory(directory):
            raise UserError(
                f"{directory} exists, and this recipe did not write it. "
                "Choose another --work-dir, or move it."
            )


def _convert_input(name: str, path: Path, data_root: DataRoot, inputs: InputSettings) -> Path:
    """Return a data directory for an input. Of plain audio, only the pool is cut at pauses."""
    is_audio = path.is_dir() and not is_data_directory(path)
    if is_audio and data_root.path.resolve().is_relative_to(path.resolve()):
        raise UserError(f"The work directory is inside --{name} {path}. Choose another --work-dir.")
    return convert_input(
        path,
        data_root.imported / name,
        audio_root=_get_audio_root(inputs),
        options=ImportOptions.from_settings(inputs),
        max_segment_seconds=MAX_SEGMENT_SECONDS if name == "pool" else None,
    )


def _get_audio_root(inputs: InputSettings) -> Path:
    return Path(inputs.audio_root or ".").absolute()


def _convert_inputs(
    input_paths: Mapping[str, Path],
    data_root: DataRoot,
    inputs: InputSettings,
    errors: ErrorCollector,
) -> dict[str, Path]:
    """Convert all inputs, cheapest first, so that errors are found before any audio is imported."""
    audio_names = {
        name for name, path in input_paths.items() if path.is_dir() and not is_data_directory(path)
    }
    directories = dict(input_paths)
    for name in sorted(input_paths, key=lambda name: (name in audio_names, name == "pool")):
        if errors.messages and name in audio_names:
            continue
        with errors:
            directories[name] = _convert_input(name, input_paths[name], data_root, inputs)
            # Otherwise the next step parses it at once, or skips it if it is unchanged.
            if errors.messages or audio_names:
                load_dataset(directories[name])
    return directories


def prepare_data(settings: Settings, output_directory: Path, *, fetch_model: bool = False) -> None:
    """Validate all inputs, and write normalized copies of the four datasets.

    The inputs are left unchanged. The pool's transcripts, if any, are stored apart from the pool.
    With `fetch_model`, any pretrained encoder is downloaded and validated too.

    Raises:
        UserError: It lists the errors of all inputs.
        AnnotationPending: There are no transcripts, and the sample for dev and test has none yet.
    """
    validate_backend_settings(settings)
    data_root = DataRoot(output_directory)
    input_paths = get_input_paths(settings.inputs, DATASET_NAMES)
    _validate_required_datasets(settings, input_paths)
    _validate_inputs_outside(data_root, input_paths)

    audio_root = _get_audio_root(settings.inputs)
    errors = ErrorCollector()
    validate_input_files(settings, data_root, errors)
    fetch_inputs = get_backend(settings.backend).fetch_inputs
    if fetch_model and fetch_inputs is not None:
        with errors:
            fetch_inputs(settings)
    if fetch_model and (teacher_name := get_named_teacher(settings)):
        with errors:
            validate_source(teacher_name, settings.text.language)
    input_directories = _convert_inputs(input_paths, data_root, settings.inputs, errors)
    errors.raise_errors()

    _validate_no_foreign_datasets(data_root)
    is_sampled = _needs_evaluation_sample(settings, input_paths)
    if is_sampled:
        work_directory = WorkDirectory(output_directory.parent)
        input_directories |= buy_evaluation_sets(
            input_directories["pool"], work_directory, audio_root, settings.mining
        )
    step = PrepareDatasets(
        output_directory=data_root.notes.parent,
        data_root=data_root,
        input_directories=input_directories,
        audio_root=audio_root,
        audio_signatures=get_audio_signatures(input_directories.values(), audio_root),
        text_settings=resolve_text_settings(settings),
        options=SplitOptions(
            drop_overlap=settings.inputs.drop_overlap or is_sampled,
            unseen_sentences=settings.inputs.unseen_sentences,
            cluster_speakers=settings.inputs.cluster_speakers,
        ),
    )
    run_step(step)
    validate_inputs_against_data(settings, output_directory)
    if fetch_model:
        _fetch_teacher(settings, read_normalizer(data_root.get_dataset_directory("dev")).language)
        log_run_estimate(output_directory, settings)


def _fetch_teacher(settings: Settings, language: str | None) -> None:
    """Fail before any training if the teacher cannot be downloaded, or cannot take `language`."""
    if teacher_name := get_named_teacher(settings):
        validate_source(teacher_name, language)
    elif settings.inputs.teacher_model is not None:
        has_encoder_recognizer(settings, language)
