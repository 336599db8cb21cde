"""What each cycle leaves for the report, since the next one replaces `exp/systems/final`."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, override

import msgspec

from pyhardmine.common.json_files import write_json
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import write_transcripts
from pyhardmine.execution.cache import compute_digest, compute_fingerprint
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.pipeline.combination import transcribe_dev
from pyhardmine.pipeline.mining import choose_annotator
from pyhardmine.pipeline.pretrained_teacher import PretrainedTeacher, load_pretrained_teacher
from pyhardmine.pipeline.state_files import load_training_state
from pyhardmine.pipeline.teaching import get_mining_state_directory, uses_pretrained_teacher
from pyhardmine.pipeline.tuning import get_tuning_key
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.protocols import Recognizer

RESULT_FILE = "result.json"
DEV_HYPOTHESES_FILE = "dev.txt"
TEST_HYPOTHESES_FILE = "test.txt"


class CycleResult(msgspec.Struct, frozen=True, kw_only=True):
    """The content of `result.json`.

    Attributes:
        paid_hours: Of this cycle and all earlier ones.
        price_per_hour: When the cycle ran, if it was given.
        evaluation_digest: Identifies the dev and test sets that the hypotheses are for.
    """

    format: Literal[1] = 1
    paid_hours: float
    is_simulated: bool
    price_per_hour: float | None
    pool_hours: float
    evaluation_digest: str


def compute_evaluation_digest(work_directory: WorkDirectory) -> str:
    """Return a digest of the transcripts of dev and test."""
    datasets = (work_directory.corpus.dev, work_directory.test)
    return compute_fingerprint([compute_digest(dataset.path / "text") for dataset in datasets])


def measure_cycle(work_directory: WorkDirectory, settings: Settings) -> CycleResult:
    """Return the present spending and pool size of a work directory."""
    annotator = choose_annotator(work_directory, settings)
    return CycleResult(
        paid_hours=annotator.ledger.read_state().paid_seconds / 3600,
        is_simulated=annotator.is_simulated,
        price_per_hour=settings.mining.price_per_hour,
        pool_hours=work_directory.corpus.pool.total_seconds / 3600,
        evaluation_digest=compute_evaluation_digest(work_directory),
    )


@dataclass(frozen=True, kw_only=True)
class RecordCycleResult(Step):
    """Write `result`, and the hypotheses of the system that dev chooses.

    Attributes:
        test_path: That system's hypotheses for test, if it was tested.
        source_paths: The stored state, which changes with the answers that `result` counts.
    """

    result: Annotated[CycleResult, KeyedBy(lambda result: result.evaluation_digest)]
    student: Recognizer
    teacher: PretrainedTeacher | None
    dev: DataDirectory
    test_path: Path | None
    source_paths: list[Path]
    settings: Annotated[Settings, KeyedBy(get_tuning_key)]

    @override
    def run(self) -> None:
        transcripts = transcribe_dev(self.student, self.teacher, self.dev, self.settings)
        write_transcripts(self.output_directory / DEV_HYPOTHESES_FILE, transcripts)
        if self.test_path is None:
            (self.output_directory / TEST_HYPOTHESES_FILE).unlink(missing_ok=True)
        else:
            shutil.copy(self.test_path, self.output_directory / TEST_HYPOTHESES_FILE)
        write_json(self.output_directory / RESULT_FILE, self.result)


def record_cycle_results(work_directory: WorkDirectory, settings: Settings) -> None:
    """Record the cycle that stage 8 has finished. The first also records cycle 0, the unpaid."""
    teacher = None
    if uses_pretrained_teacher(work_directory, settings):
        teacher = load_pretrained_teacher(work_directory, settings)

    def record_result(
        number: int, result: CycleResult, state_directory: Path, test_path: Path | None
    ) -> None:
        state = load_training_state(state_directory, settings=settings)
        step = RecordCycleResult(
            output_directory=work_directory.get_result_directory(number),
            result=result,
            student=state.best,
            teacher=teacher,
            dev=work_directory.corpus.dev,
            test_path=test_path,
            source_paths=state.source_paths,
            settings=settings,
        )
        run_step(step)

    result = measure_cycle(work_directory, settings)
    number = work_directory.cycle.number
    if number == 1:
        # With a teacher, the unpaid system would be a combination, which is not tested.
        test_path = None if teacher else work_directory.systems / "self_trained/test/text"
        unpaid_result = msgspec.structs.replace(result, paid_hours=0.0)
        record_result(0, unpaid_result, get_mining_state_directory(work_directory), test_path)
    record_result(number, result, work_directory.final, work_directory.systems / "final/test/text")
