"""Choosing on dev between a student, its pretrained teacher and their combination."""

import logging
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Annotated, override

from msgspec.structs import replace

from pyhardmine.common.json_files import write_json
from pyhardmine.confidence.combiner import fit_combiner
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import copy_hypotheses, read_hypotheses, write_hypotheses
from pyhardmine.data.tables import Transcripts, read_transcripts
from pyhardmine.decoding.metadata import COMBINATION_FILE
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.language.lm import find_language_model
from pyhardmine.language.ngrams import NgramModel
from pyhardmine.pipeline.evaluation import TUNING_FILE, EvaluateRecognizer
from pyhardmine.pipeline.pretrained_teacher import PretrainedTeacher
from pyhardmine.pipeline.tuning import (
    count_dev_errors,
    decode_dev_with_best_weights,
    get_decode_directory,
    get_tuning_key,
    tune_weights,
)
from pyhardmine.recognizers.combined import CombineHypotheses, add_teacher
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.scoring.significance import (
    DevErrors,
    count_word_and_character_errors,
    find_fewest_errors,
)

logger = logging.getLogger(__name__)

MIN_NONEMPTY_UTTERANCES = 2
"""Cross-validation needs something to fit on, and something to hold out."""


class SystemChoice(Enum):
    """What can transcribe best, in ascending order of cost."""

    STUDENT = auto()
    TEACHER = auto()
    COMBINATION = auto()


@dataclass(frozen=True, kw_only=True)
class FitCombination(Step):
    """Writes combination.json, and cross-validated hypotheses for dev, if dev is large enough."""

    student: Recognizer
    teacher: PretrainedTeacher
    dev: DataDirectory
    settings: Annotated[Settings, KeyedBy(get_tuning_key)]

    @override
    def run(self) -> None:
        (self.output_directory / COMBINATION_FILE).unlink(missing_ok=True)
        systems = [
            decode_dev_with_best_weights(self.student, self.dev, self.settings),
            read_hypotheses(self.teacher.write_hypotheses(self.dev)),
        ]
        if any(len(system.nonempty_ids) < MIN_NONEMPTY_UTTERANCES for system in systems):
            return
        arpa_path = find_language_model(self.student.lang_directory)
        combiner, hypotheses = fit_combiner(
            self.dev.transcripts,
            systems,
            NgramModel(arpa_path) if arpa_path else None,
            self.dev.speakers,
            self.teacher.fit_respelling(),
        )
        write_json(self.output_directory / COMBINATION_FILE, combiner)
        write_hypotheses(self.output_directory, hypotheses)


def fit_combination(
    student: Recognizer, teacher: PretrainedTeacher, dev: DataDirectory, settings: Settings
) -> Path:
    """Run `FitCombination`, and return its directory."""
    step = FitCombination(
        output_directory=get_decode_directory(student, dev) / "combination",
        student=student,
        teacher=teacher,
        dev=dev,
        settings=settings,
    )
    run_step(step)
    return step.output_directory


def choose_system(
    student: Recognizer, teacher: PretrainedTeacher, dev: DataDirectory, settings: Settings
) -> SystemChoice:
    """Return the cheapest of the systems with the fewest errors on dev."""
    errors = {
        SystemChoice.STUDENT: count_dev_errors(student, dev, settings),
        SystemChoice.TEACHER: count_dev_errors(teacher.recognizer, dev, settings),
    }
    directory = fit_combination(student, teacher, dev, settings)
    if (directory / COMBINATION_FILE).exists():
        errors[SystemChoice.COMBINATION] = _count_held_out_errors(directory, dev)
    logger.info(
        "  dev WER: %s",
        ", ".join(f"{choice.name.lower()} {errors[choice].wer:.1f}%" for choice in errors),
    )
    return list(errors)[find_fewest_errors(list(errors.values()))]


def transcribe_dev(
    student: Recognizer, teacher: PretrainedTeacher | None, dev: DataDirectory, settings: Settings
) -> Transcripts:
    """Return dev's transcripts by the system of `choose_system`, or else by the student."""
    recognizer = student
    if teacher is not None:
        choice = choose_system(student, teacher, dev, settings)
        if choice is SystemChoice.COMBINATION:
            return read_transcripts(fit_combination(student, teacher, dev, settings) / "text")
        if choice is SystemChoice.TEACHER:
            recognizer = teacher.recognizer
    return decode_dev_with_best_weights(recognizer, dev, settings).transcripts


def _count_held_out_errors(combination_directory: Path, dev: DataDirectory) -> DevErrors:
    hypotheses = read_transcripts(combination_directory / "text")
    return count_word_and_character_errors(dev.transcripts, hypotheses)


@dataclass(frozen=True, kw_only=True)
class EvaluateCombination(EvaluateRecognizer):
    """Evaluates the combination of `recognizer` and `teacher`, reusing what each has decoded."""

    teacher: PretrainedTeacher

    @override
    def run(self) -> None:
        super().run()
        directory = fit_combination(self.recognizer, self.teacher, self.dev, self.settings)
        combination_path = directory / COMBINATION_FILE
        add_teacher(self.output_directory / "model", self.teacher.recognizer, combination_path)
        step = CombineHypotheses(
            output_directory=self.output_directory / "combined_test",
            combination_path=combination_path,
            student_directory=get_decode_directory(self.recognizer, self.test),
            teacher_directory=self.teacher.write_hypotheses(self.test),
            language_model=find_language_model(self.recognizer.lang_directory),
            job_settings=self.settings.jobs,
        )
        run_step(step)
        copy_hypotheses(step.output_directory, self.output_directory / "test")
        student_result = tune_weights(self.recognizer, self.dev, self.settings)
        dev_wer = _count_held_out_errors(directory, self.dev).wer
        write_json(self.output_directory / TUNING_FILE, replace(student_result, wer=dev_wer))

    @override
    def get_format_1_key(self) -> None:
        return None
