"""Validating a run's inputs before the long stages, and reporting all errors at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from pyhardmine.common.errors import ErrorCollector, UserError
from pyhardmine.common.files import read_lines
from pyhardmine.config.settings import InputSettings, Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.sources import get_file_signatures
from pyhardmine.data.tags import remove_tags
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.resources import get_launcher, has_program
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.formats.arpa import read_arpa
from pyhardmine.formats.lexicons import read_lexicon
from pyhardmine.formats.recognizer_output import read_recognizer_output
from pyhardmine.language.dictionary import read_model_phones
from pyhardmine.language.pronunciations import (
    load_source_lexicon,
    look_up_pronunciations,
    validate_coverage,
)
from pyhardmine.pipeline.text_leakage import validate_no_leakage
from pyhardmine.pipeline.work_directory import DataRoot
from pyhardmine.recognizers.imported import ImportedTeacher

_FILE_INPUTS = ("lexicon", "arpa", "seed_model", "lm_text", "rank_text", "keywords")


def get_input_paths(input_settings: InputSettings, names: Sequence[str]) -> dict[str, Path]:
    """Return the paths of those of the named inputs that are set."""
    values = {name: getattr(input_settings, name) for name in names}
    return {name: Path(value) for name, value in values.items() if value}


def _get_imported_teacher(input_settings: InputSettings) -> ImportedTeacher | None:
    return ImportedTeacher(Path(input_settings.teacher)) if input_settings.teacher else None


def _get_teacher_signatures(teacher: ImportedTeacher | None) -> list[tuple[int, int]]:
    return get_file_signatures(teacher.files if teacher else [])


def _validate_input_file(name: str, path: Path) -> None:
    match name:
        case "lexicon":
            read_lexicon(path)
        case "arpa":
            read_arpa(path)
        case "seed_model":
            read_model_phones(path)
        case _:
            # Counting reads every line, which also finds encoding errors.
            line_count = sum(1 for _, line in read_lines(path) if line.strip())
            if not line_count:
                raise UserError(f"{path} is empty. Fill it, or drop --{name.replace('_', '-')}.")


@dataclass(frozen=True, kw_only=True)
class ValidateInputFiles(Step):
    """Parse each input other than the datasets. The only output is the cache record."""

    input_paths: Mapping[str, Path]
    teacher: Annotated[ImportedTeacher | None, KeyedBy(_get_teacher_signatures)]

    @override
    def run(self) -> None:
        errors = ErrorCollector()
        for name, path in self.input_paths.items():
            with errors:
                _validate_input_file(name, path)
        if self.teacher is not None:
            for path in self.teacher.files:
                with errors:
                    list(read_recognizer_output(path))
        errors.raise_errors()

    @override
    def get_format_1_key(self) -> str:
        parameters = [list(self.input_paths), _get_teacher_signatures(self.teacher)]
        return compute_format_1_key(self.input_paths.values(), parameters)


def validate_input_files(settings: Settings, data_root: DataRoot, errors: ErrorCollector) -> None:
    """Add to `errors` what is wrong with the launcher, or with any input other than a dataset."""
    launcher = get_launcher(settings.jobs).split()[0]
    if not has_program(launcher):
        errors.add(f"The launcher {launcher} is not on PATH. Give --cmd its absolute path.")
    step = ValidateInputFiles(
        output_directory=data_root.validation / "files",
        input_paths=get_input_paths(settings.inputs, _FILE_INPUTS),
        teacher=_get_imported_teacher(settings.inputs),
    )
    if step.input_paths or step.teacher:
        with errors:
            run_step(step)


def _validate_lexicon_coverage(lexicon_path: Path, labeled: DataDirectory) -> None:
    lexicon = load_source_lexicon(lexicon_path, labeled.normalizer)
    tokens = (word for words in labeled.transcripts.values() for word in remove_tags(words))
    is_covered = [bool(look_up_pronunciations(word, lexicon)) for word in tokens]
    validate_coverage(lexicon_path, is_covered, labeled.path / "text")


def _get_dataset_tables(data_root: DataRoot) -> list[Path]:
    text_paths = [
        data_root.get_dataset_directory(name) / "text" for name in ("labeled", "dev", "test")
    ]
    return [*text_paths, data_root.get_dataset_directory("pool") / "utt2dur"]


@dataclass(frozen=True, kw_only=True)
class ValidateInputsAgainstData(Step):
    """Compare other inputs with the prepared datasets. The only output is the cache record."""

    data_root: Annotated[DataRoot, KeyedBy(_get_dataset_tables)]
    input_paths: Mapping[str, Path]
    teacher: Annotated[ImportedTeacher | None, KeyedBy(_get_teacher_signatures)]

    @override
    def run(self) -> None:
        errors = ErrorCollector()
        labeled = DataDirectory(self.data_root.get_dataset_directory("labeled"))
        if "lexicon" in self.input_paths:
            with errors:
                _validate_lexicon_coverage(self.input_paths["lexicon"], labeled)
        if "lm_text" in self.input_paths:
            with errors:
                validate_no_leakage(self.input_paths["lm_text"], self.data_root, labeled.normalizer)
        if self.teacher is not None:
            for name in ("pool", "dev"):
                with errors:
                    dataset = DataDirectory(self.data_root.get_dataset_directory(name))
                    self.teacher.transcribe(dataset)
        errors.raise_errors()

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key(
            [*self.input_paths.values(), *_get_dataset_tables(self.data_root)],
            [list(self.input_paths), _get_teacher_signatures(self.teacher)],
        )


def validate_inputs_against_data(settings: Settings, data_directory: Path) -> None:
    """Check the lexicon, the text and the teacher against what `prepare_data` wrote."""
    data_root = DataRoot(data_directory)
    step = ValidateInputsAgainstData(
        output_directory=data_root.validation / "fit",
        data_root=data_root,
        input_paths=get_input_paths(settings.inputs, ("lexicon", "lm_text")),
        teacher=_get_imported_teacher(settings.inputs),
    )
    if step.input_paths or step.teacher:
        run_step(step)
