"""One round's supervision: decode the pool, calibrate on dev, combine the teachers, select."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, override

from pyhardmine.config.settings import JobSettings, SelectionSettings, Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet, read_hypotheses
from pyhardmine.execution.executor import submit_job
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, run_step
from pyhardmine.language.lm import find_language_model
from pyhardmine.pipeline.migration import compute_format_1_teacher_key
from pyhardmine.pipeline.teachers import get_teachers_key, read_teacher_hypotheses, run_teachers
from pyhardmine.pipeline.tuning import decode_for_labeling, get_decode_directory
from pyhardmine.recognizers.protocols import Recognizer, Teacher
from pyhardmine.selection.teachers import write_pseudo_labels


@dataclass(frozen=True)
class _TeacherOutputs:
    """Where all teachers' hypotheses for one dataset are stored."""

    dataset: DataDirectory
    decode_directories: Sequence[Path]
    external_paths: Sequence[Path]

    def read_hypotheses(self) -> list[HypothesisSet]:
        return [
            *map(read_hypotheses, self.decode_directories),
            *map(read_teacher_hypotheses, self.external_paths),
        ]


def _select_labels(
    pool: _TeacherOutputs,
    dev: _TeacherOutputs,
    output_directory: Path,
    *,
    selection_settings: SelectionSettings,
    initial_wer: float,
    language_model: Path | None,
) -> None:
    """Read the hypotheses and select from them. It runs as a job, since pools are large."""
    write_pseudo_labels(
        pool.dataset,
        dev.dataset,
        pool.read_hypotheses(),
        dev.read_hypotheses(),
        output_directory,
        selection_settings=selection_settings,
        initial_wer=initial_wer / 100,
        language_model=language_model,
    )


@dataclass(frozen=True, kw_only=True)
class SelectPseudoLabels(Step):
    """Select supervision from decoded hypotheses and from those of external teachers."""

    pool: DataDirectory
    dev: DataDirectory
    pool_decode_directories: Sequence[Path]
    dev_decode_directories: Sequence[Path]
    language_model: Path | None
    teachers: Annotated[Sequence[Teacher], KeyedBy(get_teachers_key)]
    teacher_cache: Annotated[Path, NOT_IN_KEY]
    initial_wer: float
    selection_settings: SelectionSettings
    job_settings: JobSettings

    @override
    def run(self) -> None:
        select_labels = partial(
            _select_labels,
            self._collect_outputs(self.pool, self.pool_decode_directories),
            self._collect_outputs(self.dev, self.dev_decode_directories),
            self.output_directory,
            selection_settings=self.selection_settings,
            initial_wer=self.initial_wer,
            language_model=self.language_model,
        )
        submit_job(select_labels, self.output_directory, self.job_settings)

    def _collect_outputs(
        self, dataset: DataDirectory, decode_directories: Sequence[Path]
    ) -> _TeacherOutputs:
        external_paths = run_teachers(self.teachers, dataset, self.teacher_cache)
        return _TeacherOutputs(dataset, decode_directories, external_paths)

    @override
    def get_format_1_key(self) -> str | None:
        input_paths = [
            *self.pool_decode_directories,
            *self.dev_decode_directories,
            self.dev.path / "text",
            self.pool.path,
            self.language_model,
        ]
        parameters = [self.selection_settings, self.initial_wer]
        return compute_format_1_teacher_key(input_paths, self.teachers, parameters)


def label_pool(
    recognizers: Sequence[Recognizer],
    pool: DataDirectory,
    dev: DataDirectory,
    output_directory: Path,
    *,
    settings: Settings,
    initial_wer: float,
    teachers: Sequence[Teacher],
    teacher_cache: Path,
) -> None:
    """Write pseudo-labels for the pool to `supervision.jsonl` and `text` in `output_directory`.

    Args:
        recognizers: The loop's own teachers, best first. They are tuned on dev.
        pool: The utterances to label.
        dev: The set on which confidence is calibrated.
        output_directory: Also receives the calibrator and its evaluation.
        settings: The decoding, selection and job settings.
        initial_wer: The seed's dev WER, in percent.
        teachers: External teachers, whose hypotheses are combined with those of `recognizers`.
        teacher_cache: Where the external teachers' hypotheses are kept.
    """
    pool_directories = [decode_for_labeling(model, pool, dev, settings) for model in recognizers]
    step = SelectPseudoLabels(
        output_directory=output_directory,
        pool=pool,
        dev=dev,
        pool_decode_directories=pool_directories,
        dev_decode_directories=[get_decode_directory(model, dev) for model in recognizers],
        language_model=find_language_model(recognizers[0].lang_directory),
        teachers=teachers,
        teacher_cache=teacher_cache,
        initial_wer=initial_wer,
        selection_settings=settings.selection,
        job_settings=settings.jobs,
    )
    run_step(step)
