"""The cached steps of stages 6 and 7."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, override

from pyhardmine.annotation.annotators import Annotator
from pyhardmine.annotation.controls import load_control_source
from pyhardmine.annotation.costs import compute_cost
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.common.errors import InsufficientJudgmentsError
from pyhardmine.common.messages import format_duration
from pyhardmine.confidence.inputs import HypothesisPaths
from pyhardmine.config.settings import (
    NO_MISTAKES,
    DetectorSettings,
    JobSettings,
    MiningSettings,
    SimulationSettings,
)
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import Seconds, read_table, read_transcripts
from pyhardmine.detection import DETECTOR_FILE
from pyhardmine.detection.examples import Judgment
from pyhardmine.detection.workflow import DevSet, build_detector
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.executor import submit_job
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step
from pyhardmine.pipeline.hypothesis_collection import get_dev_set, get_hypothesis_paths
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.selection.judgments import plan_judging
from pyhardmine.selection.planning import plan_transcription

logger = logging.getLogger(__name__)


def _get_control_key(mining_settings: MiningSettings) -> list[object]:
    return [mining_settings.control_share] if mining_settings.control_share else []


def _get_judging_key(mining_settings: MiningSettings) -> list[object]:
    return [mining_settings.judging_cost, mining_settings.judge, *_get_control_key(mining_settings)]


def _get_planning_key(mining_settings: MiningSettings) -> list[object]:
    key = [mining_settings.strategy, mining_settings.draw, mining_settings.clip_overhead]
    return key + _get_control_key(mining_settings)


def _send_batch(
    work_directory: WorkDirectory,
    annotator: Annotator,
    task: AnnotationTask,
    excerpts: Sequence[Excerpt],
    mining_settings: MiningSettings,
    budget_seconds: Seconds,
) -> None:
    """Send the excerpts, if there are any, with control clips from dev."""
    if not excerpts:
        return
    control_source = None
    if mining_settings.control_share:
        control_source = load_control_source(
            work_directory.corpus.dev.path, work_directory.dev_hypotheses
        )
    annotator.send_batch(
        task, excerpts, work_directory.hypotheses, mining_settings, budget_seconds, control_source
    )


def _compute_sentence_accuracy(dev_set: DevSet) -> float:
    hypotheses = read_transcripts(dev_set.hypothesis_paths.directory / "text")
    correct_count = sum(
        hypotheses[utterance_id] == words for utterance_id, words in dev_set.references.items()
    )
    return correct_count / len(dev_set.references)


@dataclass(frozen=True, kw_only=True)
class SendJudgingSample(Step):
    """Plan the sample to judge, and send it unless the ledger already has a batch.

    Human annotators judge once. After any later change the detector learns from the same answers.

    Attributes:
        input_paths: What the sample and its simulated answers depend on.
        judging_seconds: The part of `budget_seconds` that is spent on judgments.
    """

    work_directory: Annotated[WorkDirectory, NOT_IN_KEY]
    annotator: Annotated[Annotator, NOT_IN_KEY]
    input_paths: Sequence[Path | None]
    budget_seconds: Annotated[Seconds, NOT_IN_KEY]
    judging_seconds: Seconds
    mining_settings: Annotated[MiningSettings, KeyedBy(_get_judging_key)]
    simulation_settings: Annotated[SimulationSettings, KeyedBy(SimulationSettings.to_layer)] = (
        NO_MISTAKES
    )

    @override
    def run(self) -> None:
        self.annotator.discard_simulated_batches(*AnnotationTask)
        if not self.judging_seconds or self.annotator.ledger.read_batches():
            return
        plan = plan_judging(
            self.work_directory.corpus.pool,
            self.work_directory.hypotheses,
            self.annotator.ledger,
            self.budget_seconds,
            self.mining_settings,
            sentence_accuracy=_compute_sentence_accuracy(get_dev_set(self.work_directory)),
        )
        plan.write(self.output_directory)
        _send_batch(
            self.work_directory,
            self.annotator,
            AnnotationTask.JUDGE,
            plan.excerpts,
            self.mining_settings,
            self.budget_seconds,
        )

    @override
    def has_outputs(self) -> bool:
        if not self.judging_seconds:
            return True
        return bool(self.annotator.ledger.read_batches(AnnotationTask.JUDGE))

    @override
    def get_format_1_key(self) -> str | None:
        if self.simulation_settings != NO_MISTAKES:
            return None
        parameters = [self.judging_seconds, *_get_judging_key(self.mining_settings)]
        return compute_format_1_key(self.input_paths, parameters)


@dataclass(frozen=True, kw_only=True)
class TrainDetector(Step):
    """Train the error detector. With too few examples, the directory is left without one.

    Attributes:
        earlier_hypotheses: Those that the annotators of earlier cycles were shown.
    """

    judgments: Sequence[Judgment]
    pool_hypotheses: HypothesisPaths
    dev_hypotheses: HypothesisPaths
    dev: DataDirectory
    detector_settings: DetectorSettings
    job_settings: JobSettings
    earlier_hypotheses: Sequence[HypothesisPaths] = ()

    @property
    @override
    def title(self) -> str:
        return "Training the detector"

    @override
    def run(self) -> None:
        shutil.rmtree(self.output_directory)  # an earlier detector must not survive a failure
        self.output_directory.mkdir()
        train_detector = partial(
            build_detector,
            self.judgments,
            self.pool_hypotheses,
            DevSet(self.dev.transcripts, self.dev_hypotheses),
            self.detector_settings,
            self.output_directory,
            earlier_hypotheses=self.earlier_hypotheses,
            use_gpu=bool(self.job_settings.gpu),
        )
        try:
            validation = submit_job(
                train_detector, self.output_directory, self.job_settings, neural=True
            )
        except InsufficientJudgmentsError as error:
            logger.info("  %s", error)
            return
        if validation is not None:
            logger.info(
                "  On dev, the detector finds word errors with a ROC-AUC of %.2f, and the "
                "recognizer's own scores with %.2f. Chance is 0.5.",
                validation.detector_roc_auc,
                validation.score_roc_auc,
            )

    @override
    def get_format_1_key(self) -> str:
        input_paths = [*self.pool_hypotheses.paths, *self.dev_hypotheses.paths, self.dev.path]
        return compute_format_1_key(input_paths, [self.judgments, self.detector_settings])


def _write_transcription_plan(
    work_directory: WorkDirectory,
    labels_directory: Path,
    ledger: Ledger,
    budget_seconds: Seconds,
    mining_settings: MiningSettings,
) -> list[Excerpt]:
    """Write `plan.txt`, and return the excerpts to transcribe. It runs as a job."""
    has_detector = (work_directory.detector / DETECTOR_FILE).exists()
    plan = plan_transcription(
        work_directory.corpus.pool,
        get_hypothesis_paths(work_directory.hypotheses).load(),
        ledger,
        budget_seconds,
        mining_settings,
        detector=work_directory.detector if has_detector else None,
        skipped=read_table(labels_directory / "skipped"),
    )
    plan.write(work_directory.plan)
    return plan.excerpts


@dataclass(frozen=True, kw_only=True)
class SendTranscriptionBatch(Step):
    """Plan and send one batch, if the budget is higher than that of the cycle's uncancelled ones.

    Attributes:
        input_paths: What the plan and its simulated answers depend on.
        label_pool: Returns the directory of the pool's pseudo-labels. It is costly, so it is
            called only if a batch is planned.
        min_batch_seconds: Less paid time than this is not worth a batch.
        cancelled_count: The number of cancelled clips, whose budget can be spent again.
    """

    work_directory: Annotated[WorkDirectory, NOT_IN_KEY]
    annotator: Annotated[Annotator, NOT_IN_KEY]
    input_paths: Sequence[Path | None]
    label_pool: Annotated[Callable[[], Path], NOT_IN_KEY]
    budget_seconds: Seconds
    mining_settings: Annotated[MiningSettings, KeyedBy(_get_planning_key)]
    job_settings: JobSettings
    simulation_settings: Annotated[SimulationSettings, KeyedBy(SimulationSettings.to_layer)] = (
        NO_MISTAKES
    )
    min_batch_seconds: Seconds = 0.0
    cancelled_count: int = 0

    @override
    def run(self) -> None:
        self.annotator.discard_simulated_batches(AnnotationTask.TRANSCRIBE)
        if self.annotator.is_simulated:
            self.annotator.collect_answers(AnnotationTask.JUDGE)
        batches = self.annotator.exclude_earlier_batches(
            self.annotator.ledger.read_state().list_open_batches(AnnotationTask.TRANSCRIBE)
        )
        planned_seconds = max((batch.budget_seconds or 0.0 for batch in batches), default=0.0)
        if self.budget_seconds <= planned_seconds:
            return
        write_plan = partial(
            _write_transcription_plan,
            self.work_directory,
            self.label_pool(),
            self.annotator.ledger,
            self.budget_seconds,
            self.mining_settings,
        )
        excerpts = submit_job(write_plan, self.output_directory, self.job_settings)
        cost = sum(
            compute_cost(AnnotationTask.TRANSCRIBE, excerpt.duration, self.mining_settings)
            for excerpt in excerpts
        )
        if cost < self.min_batch_seconds:
            logger.info(
                "Transcribing %s is not worth a round trip (mining.min_batch_minutes), so nothing "
                "is sent.",
                format_duration(cost),
            )
            return
        _send_batch(
            self.work_directory,
            self.annotator,
            AnnotationTask.TRANSCRIBE,
            excerpts,
            self.mining_settings,
            self.budget_seconds,
        )

    @override
    def has_outputs(self) -> bool:
        batches = self.annotator.ledger.read_batches(AnnotationTask.TRANSCRIBE)
        return bool(self.annotator.exclude_earlier_batches(batches))

    @override
    def get_format_1_key(self) -> str | None:
        if self.simulation_settings != NO_MISTAKES or self.cancelled_count:
            return None
        parameters = [self.budget_seconds, *_get_planning_key(self.mining_settings)]
        return compute_format_1_key(self.input_paths, parameters)
