"""A student and its teacher, whose hypotheses are combined word by word.

The model directory is the student's, with combination.json and the teacher's model directory added.
"""

import shutil
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

from msgspec.structs import replace

from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.confidence.combiner import Combiner
from pyhardmine.config.settings import JobSettings, SearchSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import read_hypotheses, write_hypotheses
from pyhardmine.decoding.metadata import COMBINATION_FILE, TEACHER_DIRECTORY, DecodingWeights
from pyhardmine.execution.executor import submit_job
from pyhardmine.execution.step import Step, run_step
from pyhardmine.language.lm import find_language_model
from pyhardmine.language.ngrams import NgramModel
from pyhardmine.recognizers.base import BaseRecognizer
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.speech_filter import decode_spoken_words


@dataclass(frozen=True, kw_only=True)
class CombineHypotheses(Step):
    """Writes `text`, `ctm` and `skipped` from a student's and a teacher's decode directories."""

    combination_path: Path
    student_directory: Path
    teacher_directory: Path
    language_model: Path | None
    job_settings: JobSettings

    @override
    def run(self) -> None:
        submit_job(self._write_hypotheses, self.output_directory, self.job_settings)
        shutil.copy(self.student_directory / "skipped", self.output_directory)

    def _write_hypotheses(self) -> None:
        systems = [read_hypotheses(self.student_directory), read_hypotheses(self.teacher_directory)]
        ngram_model = NgramModel(self.language_model) if self.language_model else None
        combiner = read_json(self.combination_path, Combiner)
        write_hypotheses(self.output_directory, combiner.combine_hypotheses(systems, ngram_model))


@dataclass(frozen=True, kw_only=True)
class CombinedRecognizer(BaseRecognizer):
    """Decodes with both models. Aligning, training and `with_lang` use the student alone."""

    student: Recognizer
    teacher: Recognizer

    @property
    @override
    def lang_directory(self) -> Path | None:
        return self.student.lang_directory

    @override
    def get_cache_key(self) -> object:
        return [self.student, self.teacher]

    @override
    def get_trainable_model(self) -> Recognizer:
        return self.student

    @override
    def with_lang(self, lang_directory: Path) -> Any:
        return self.student.with_lang(lang_directory)

    @override
    def prepare_features(self, dataset: DataDirectory) -> None:
        self.student.prepare_features(dataset)
        self.teacher.prepare_features(dataset)

    @override
    def decode(
        self,
        dataset: DataDirectory,
        output_directory: Path,
        *,
        search_settings: SearchSettings,
        weights: DecodingWeights,
    ) -> None:
        student_directory = output_directory / "student"
        self.student.decode(
            dataset, student_directory, search_settings=search_settings, weights=weights
        )
        teacher_directory = decode_spoken_words(
            self.teacher, dataset, output_directory / "teacher", search_settings, self.job_settings
        )
        step = CombineHypotheses(
            output_directory=output_directory,
            combination_path=self.model_directory / COMBINATION_FILE,
            student_directory=student_directory,
            teacher_directory=teacher_directory,
            language_model=find_language_model(self.lang_directory),
            job_settings=self.job_settings,
        )
        run_step(step)

    @override
    def align(self, dataset: DataDirectory, output_directory: Path) -> None:
        self.student.align(dataset, output_directory)

    @override
    def export(self, output_directory: Path, *, weights: DecodingWeights) -> None:
        self.student.export(output_directory, weights=weights)
        add_teacher(output_directory, self.teacher, self.model_directory / COMBINATION_FILE)


def add_teacher(
    model_directory: Path,
    teacher: Recognizer,
    combination_path: Path,
    new_words: Set[str] = frozenset(),
) -> None:
    """Turn a student's exported model directory into that of a combination.

    Where the student recognizes one of `new_words`, it overrules the teacher.
    """
    teacher.export(model_directory / TEACHER_DIRECTORY, weights=teacher.metadata.weights)
    combiner = read_json(combination_path, Combiner)
    preferred_words = sorted({*combiner.preferred_words, *new_words})
    write_json(
        model_directory / COMBINATION_FILE, replace(combiner, preferred_words=preferred_words)
    )
