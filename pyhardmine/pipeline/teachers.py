"""External teachers: systems that label the pool alongside the loop's own models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import override

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json_lines, write_json_lines
from pyhardmine.common.messages import format_names
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet, Word
from pyhardmine.execution.step import Step, run_step
from pyhardmine.recognizers.imported import ImportedTeacher
from pyhardmine.recognizers.protocols import Teacher

# JSON keeps times and scores exactly, which a CTM would round.
_HYPOTHESES_FILE = "hypotheses.jsonl"


def get_imported_teachers(settings: Settings) -> list[Teacher]:
    """Return the teacher of `inputs.teacher`, if there is one."""
    return [ImportedTeacher(Path(settings.inputs.teacher))] if settings.inputs.teacher else []


@dataclass(frozen=True, kw_only=True)
class RunTeacher(Step):
    """Store a teacher's hypotheses for a dataset, so that it runs once for all rounds."""

    teacher: Teacher
    teacher_name: str
    dataset: DataDirectory

    @override
    def run(self) -> None:
        hypotheses = HypothesisSet.from_mapping(self.teacher.transcribe(self.dataset))
        if missing_ids := self.dataset.keys() - hypotheses.keys():
            raise UserError(
                f"Teacher {self.teacher_name} returned nothing for {format_names(missing_ids)} of "
                f"{self.dataset.path}. Return an empty list for an utterance without words."
            )
        rows = ((utterance_id, hypotheses[utterance_id]) for utterance_id in self.dataset)
        write_json_lines(self.output_directory / _HYPOTHESES_FILE, rows)


def run_teachers(
    teachers: Sequence[Teacher], dataset: DataDirectory, cache_directory: Path
) -> list[Path]:
    """Have each teacher transcribe a dataset, and return paths for `read_teacher_hypotheses`."""
    paths = []
    for number, teacher in enumerate(teachers, 1):
        directory = cache_directory / f"teacher{number}_{dataset.digest}"
        run_step(
            RunTeacher(
                output_directory=directory,
                teacher=teacher,
                teacher_name=teacher.name,
                dataset=dataset,
            )
        )
        paths.append(directory / _HYPOTHESES_FILE)
    return paths


def read_teacher_hypotheses(path: Path) -> HypothesisSet:
    """Read a file that `run_teachers` wrote."""
    rows = read_json_lines(path, tuple[str, list[Word]], "Delete the file, and run again.")
    return HypothesisSet.from_items(row for _, row in rows)


def get_teachers_key(teachers: Sequence[Teacher]) -> list[object]:
    """Return the cache key of a list of teachers."""
    return [[teacher.name, teacher] for teacher in teachers]
