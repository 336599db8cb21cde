"""What mining takes from a training state, whatever the strategy and the budget."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from pyhardmine.common.files import write_symlink
from pyhardmine.confidence.inputs import HypothesisPaths
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import copy_hypotheses, write_hypotheses
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.detection.workflow import DevSet
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, run_step
from pyhardmine.features.store import write_subset
from pyhardmine.language.lm import ARPA_FILE, find_language_model
from pyhardmine.pipeline.migration import compute_format_1_teacher_key, get_recognizer_paths
from pyhardmine.pipeline.pseudo_labels import label_pool
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.teachers import get_teachers_key, read_teacher_hypotheses, run_teachers
from pyhardmine.pipeline.tuning import (
    decode_for_labeling,
    get_decode_directory,
    get_tuning_key,
    tune_weights,
)
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.protocols import Recognizer, Teacher


def get_hypothesis_paths(directory: Path) -> HypothesisPaths:
    """Return the hypotheses in a directory that `copy_recognizer_hypotheses` wrote."""
    other_systems = sorted(directory.glob("other*"))
    return HypothesisPaths(directory, find_language_model(directory), other_systems)


def get_dev_set(work_directory: WorkDirectory) -> DevSet:
    """Return dev's references, with its collected hypotheses."""
    hypothesis_paths = get_hypothesis_paths(work_directory.dev_hypotheses)
    return DevSet(work_directory.corpus.dev.transcripts, hypothesis_paths)


def copy_recognizer_hypotheses(
    recognizers: Sequence[Recognizer],
    dataset: DataDirectory,
    output_directory: Path,
    language_model: Path | None = None,
) -> None:
    """Copy the first recognizer's hypotheses, with the others' and a language model beside.

    By default the language model is the first recognizer's.
    """
    best, *others = recognizers
    copy_hypotheses(get_decode_directory(best, dataset), output_directory)
    for number, other in enumerate(others, 1):
        copy_hypotheses(get_decode_directory(other, dataset), output_directory / f"other{number}")
    if language_model := language_model or find_language_model(best.lang_directory):
        write_symlink(output_directory / ARPA_FILE, language_model)


@dataclass(frozen=True, kw_only=True)
class CollectHypotheses(Step):
    """Gather all teachers' hypotheses for the pool and for dev.

    Attributes:
        language_model: For the detector's features, instead of the first recognizer's.
    """

    recognizers: Sequence[Recognizer]
    source_paths: Sequence[Path]
    teachers: Annotated[Sequence[Teacher], KeyedBy(get_teachers_key)]
    pool: DataDirectory
    dev: DataDirectory
    dev_output_directory: Annotated[Path, NOT_IN_KEY]
    teacher_cache: Annotated[Path, NOT_IN_KEY]
    settings: Annotated[Settings, KeyedBy(get_tuning_key)]
    language_model: Path | None = None

    @property
    @override
    def title(self) -> str:
        return "Collecting the pool's hypotheses"

    @override
    def run(self) -> None:
        shutil.rmtree(self.output_directory)  # an earlier run may have had more teachers
        self.output_directory.mkdir()
        for recognizer in self.recognizers:
            decode_for_labeling(recognizer, self.pool, self.dev, self.settings)
        self._write_hypotheses(self.pool, self.output_directory)
        self._write_hypotheses(self.dev, self.dev_output_directory)

    def _write_hypotheses(self, dataset: DataDirectory, directory: Path) -> None:
        copy_recognizer_hypotheses(self.recognizers, dataset, directory, self.language_model)
        teacher_paths = run_teachers(self.teachers, dataset, self.teacher_cache)
        for number, path in enumerate(teacher_paths, 1):
            write_hypotheses(directory / f"other_teacher{number}", read_teacher_hypotheses(path))

    @override
    def get_format_1_key(self) -> str | None:
        input_paths = [*get_recognizer_paths(self.recognizers), self.pool.path, self.dev.path]
        parameters = get_tuning_key(self.settings)
        return compute_format_1_teacher_key(input_paths, self.teachers, parameters)


def collect_hypotheses(
    state: TrainingState,
    work_directory: WorkDirectory,
    *,
    settings: Settings,
    teachers: Sequence[Teacher] = (),
) -> None:
    """Write the hypotheses of the last round's teachers to `work_directory.hypotheses`."""
    # Later language models contain the paid transcripts, and would give the detector's labels away.
    language_model = None
    if earlier_hypotheses := work_directory.earlier_hypotheses:
        language_model = find_language_model(earlier_hypotheses[0])
    step = CollectHypotheses(
        output_directory=work_directory.hypotheses,
        recognizers=state.teachers,
        source_paths=state.source_paths,
        teachers=teachers,
        pool=work_directory.corpus.pool,
        dev=work_directory.corpus.dev,
        dev_output_directory=work_directory.dev_hypotheses,
        teacher_cache=work_directory.teacher_cache,
        settings=settings,
        language_model=language_model,
    )
    run_step(step)


def collect_pseudo_labels(
    state: TrainingState,
    work_directory: WorkDirectory,
    *,
    settings: Settings,
    teachers: Sequence[Teacher] = (),
) -> Path:
    """Label the whole pool with the last round's teachers, and return the labels' directory."""
    corpus = work_directory.corpus
    initial_wer = state.initial_wer
    if initial_wer is None:
        initial_wer = tune_weights(state.best, corpus.dev, settings).wer
    label_pool(
        state.teachers,
        corpus.pool,
        corpus.dev,
        work_directory.pseudo_labels,
        settings=settings,
        initial_wer=initial_wer,
        teachers=teachers,
        teacher_cache=work_directory.teacher_cache,
    )
    return work_directory.pseudo_labels


@dataclass(frozen=True, kw_only=True)
class AttachReferences(Step):
    """Write a copy of the pool that has its references as `text`."""

    pool: DataDirectory
    references_path: Path
    copy_directory: Annotated[Path, NOT_IN_KEY]

    @override
    def run(self) -> None:
        write_subset(self.pool, list(self.pool), self.copy_directory)
        write_table(self.copy_directory / "text", read_table(self.references_path))

    @override
    def has_outputs(self) -> bool:
        return (self.copy_directory / "text").exists()

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key([self.pool.path, self.references_path])


def align_pool_references(state: TrainingState, work_directory: WorkDirectory) -> None:
    """Time the pool's references, so that the simulated transcriber can answer for a phrase."""
    output_directory = work_directory.aligned_references
    step = AttachReferences(
        output_directory=output_directory / "input",
        pool=work_directory.corpus.pool,
        references_path=work_directory.pool_references,
        copy_directory=output_directory / "data",
    )
    run_step(step)
    state.best.align(DataDirectory(step.copy_directory), output_directory)
