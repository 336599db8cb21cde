"""Stages 6 and 7: have a sample judged, train the detector, and have hard samples transcribed."""

import logging
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pyhardmine.annotation.annotators import Annotator, SimulatedAnnotator
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.maintenance import rebuild_batch
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.annotation.transcriber_quality import format_quality_summary
from pyhardmine.common.errors import AnnotationPending, UserError
from pyhardmine.common.messages import format_duration
from pyhardmine.config.settings import Settings
from pyhardmine.detection import DETECTOR_FILE
from pyhardmine.execution.cache import read_cache_record
from pyhardmine.execution.step import run_step
from pyhardmine.pipeline.budget import compute_cycle_budget
from pyhardmine.pipeline.hypothesis_collection import (
    align_pool_references,
    collect_hypotheses,
    collect_pseudo_labels,
    get_hypothesis_paths,
)
from pyhardmine.pipeline.mining_steps import (
    SendJudgingSample,
    SendTranscriptionBatch,
    TrainDetector,
)
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.transcript_checks import check_transcripts
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.protocols import Teacher
from pyhardmine.selection.judgments import extract_judgments, extract_transcript_judgments

logger = logging.getLogger(__name__)


def choose_annotator(work_directory: WorkDirectory, settings: Settings) -> Annotator:
    """Return human annotators, unless they can be simulated and have not been sent a batch."""
    ledger = Ledger(work_directory.labels)
    can_simulate = settings.mining.simulate and work_directory.pool_references.exists()
    if not can_simulate or ledger.directory.exists():
        return Annotator(ledger, work_directory.cycle.find_earlier_batches(ledger))
    simulated_ledger = Ledger(work_directory.simulated_labels)
    return SimulatedAnnotator(
        simulated_ledger,
        work_directory.cycle.find_earlier_batches(simulated_ledger),
        pool=work_directory.corpus.pool,
        references_path=work_directory.pool_references,
        alignment_directory=work_directory.aligned_references,
        simulation_settings=settings.simulation,
    )


def match_labels(
    work_directory: WorkDirectory, annotator: Annotator, settings: Settings
) -> LedgerState:
    """Match the ledger to the pool. Simulated labels cost nothing, so they never stop a run."""
    allow_unmatched = settings.mining.allow_unmatched or annotator.is_simulated
    return annotator.ledger.match_pool(work_directory.corpus.pool, allow_unmatched=allow_unmatched)


def _prepare_ledger(work_directory: WorkDirectory, settings: Settings) -> Annotator:
    """Choose the annotator. Check a real ledger against the pool, before anything is bought."""
    annotator = choose_annotator(work_directory, settings)
    if not annotator.is_simulated:
        annotator.import_answers()
        match_labels(work_directory, annotator, settings)
    return annotator


def collect_answers(
    work_directory: WorkDirectory,
    annotator: Annotator,
    task: AnnotationTask,
    *,
    require_answers: bool,
) -> None:
    """Do as `Annotator.collect_answers`, and rebuild an awaited batch whose directory is lost."""
    try:
        annotator.collect_answers(task, require_answers=require_answers)
    except AnnotationPending:
        batch = annotator.ledger.read_state().list_open_batches(task)[-1]
        if not annotator.ledger.get_sheet_path(batch).parent.exists():
            corpus = work_directory.corpus
            rebuild_batch(annotator.ledger, batch.name, corpus.pool, corpus.dev)
        raise


def request_sample_judgments(
    work_directory: WorkDirectory, annotator: Annotator, *, settings: Settings
) -> None:
    """Send a sample of the collected hypotheses to be judged, and import the answers.

    Later cycles judge nothing, since their detector learns from the earlier transcripts.

    Raises:
        AnnotationPending: The sample has no answers yet.
    """
    budget = compute_cycle_budget(work_directory, annotator, settings)
    judging_seconds = budget.cycle_seconds * settings.mining.judging_share
    if not settings.mining.uses_detector or annotator.earlier_batches:
        judging_seconds = 0.0
    elif 0 < judging_seconds < budget.min_batch_seconds:
        logger.info(
            "Judging %s is not worth a round trip (mining.min_batch_minutes), so that time goes "
            "to transcription.",
            format_duration(judging_seconds),
        )
        judging_seconds = 0.0
    step = SendJudgingSample(
        output_directory=work_directory.sample,
        work_directory=work_directory,
        annotator=annotator,
        input_paths=[
            work_directory.hypotheses,
            annotator.references_path,
            work_directory.aligned_references,
        ],
        budget_seconds=budget.total_seconds,
        judging_seconds=judging_seconds,
        mining_settings=settings.mining,
        simulation_settings=settings.simulation,
    )
    run_step(step)
    collect_answers(
        work_directory, annotator, AnnotationTask.JUDGE, require_answers=judging_seconds > 0
    )


def fit_detector(
    work_directory: WorkDirectory,
    annotator: Annotator,
    output_directory: Path,
    *,
    settings: Settings,
) -> None:
    """Train the detector on dev and all answers so far. With too few examples, none is written."""
    corpus = work_directory.corpus
    normalizer = corpus.labeled.normalizer
    state = match_labels(work_directory, annotator, settings)
    judgments = extract_judgments(state, normalizer)
    earlier_hypotheses = tuple(map(get_hypothesis_paths, work_directory.earlier_hypotheses))
    if earlier_hypotheses:
        by_word = settings.detector.pooling == "noisy_or"
        judgments += extract_transcript_judgments(
            state, annotator.earlier_batches, normalizer, by_word=by_word
        )
    step = TrainDetector(
        output_directory=output_directory,
        judgments=judgments,
        earlier_hypotheses=earlier_hypotheses,
        pool_hypotheses=get_hypothesis_paths(work_directory.hypotheses),
        dev_hypotheses=get_hypothesis_paths(work_directory.dev_hypotheses),
        dev=corpus.dev,
        detector_settings=settings.detector,
        job_settings=settings.jobs,
    )
    run_step(step)


def _discard_mining_outputs(work_directory: WorkDirectory, annotator: Annotator) -> None:
    for directory in (work_directory.sample, work_directory.detector, work_directory.plan):
        shutil.rmtree(directory, ignore_errors=True)
    work_directory.sample.mkdir(parents=True)  # stage 7 requires it
    annotator.discard_simulated_batches(*AnnotationTask)


def request_judgments(
    state: TrainingState,
    work_directory: WorkDirectory,
    *,
    settings: Settings,
    teachers: Sequence[Teacher] = (),
) -> None:
    """Run stage 6: collect the pool's hypotheses, have a sample judged, and train the detector.

    Raises:
        AnnotationPending: The sample has no answers yet.
    """
    annotator = _prepare_ledger(work_directory, settings)
    if not compute_cycle_budget(work_directory, annotator, settings).cycle_seconds:
        logger.info("The budget is zero, so nothing is judged.")
        _discard_mining_outputs(work_directory, annotator)
        return

    collect_hypotheses(state, work_directory, settings=settings, teachers=teachers)
    if annotator.is_simulated and settings.mining.uses_detector:
        align_pool_references(state, work_directory)
    request_sample_judgments(work_directory, annotator, settings=settings)
    if not settings.mining.uses_detector:
        shutil.rmtree(work_directory.detector, ignore_errors=True)
        return
    fit_detector(work_directory, annotator, work_directory.detector, settings=settings)
    if not (work_directory.detector / DETECTOR_FILE).exists():
        logger.info("  There is no detector, so mining will use the recognizer's word scores.")


def request_transcriptions(
    state: TrainingState,
    work_directory: WorkDirectory,
    *,
    settings: Settings,
    teachers: Sequence[Teacher] = (),
) -> None:
    """Run stage 7: send one batch for each increase of the budget, and import the answers.

    Raises:
        AnnotationPending: The latest batch has no answers yet.
    """
    annotator = _prepare_ledger(work_directory, settings)
    budget = compute_cycle_budget(work_directory, annotator, settings)
    input_paths: list[Path | None] = []
    if budget.cycle_seconds:
        if read_cache_record(work_directory.sample) is None:
            raise UserError(
                "Mining needs the pool's hypotheses, which stage 6 makes. Use --stage 6."
            )
        input_paths = [
            work_directory.hypotheses,
            work_directory.detector,
            annotator.references_path,
        ]
    step = SendTranscriptionBatch(
        output_directory=work_directory.plan,
        work_directory=work_directory,
        annotator=annotator,
        input_paths=input_paths,
        label_pool=partial(
            collect_pseudo_labels, state, work_directory, settings=settings, teachers=teachers
        ),
        budget_seconds=budget.total_seconds if budget.cycle_seconds else 0.0,
        min_batch_seconds=budget.min_batch_seconds,
        mining_settings=settings.mining,
        job_settings=settings.jobs,
        simulation_settings=settings.simulation,
        cancelled_count=len(annotator.ledger.read_state().cancelled_ids),
    )
    run_step(step)
    logger.info(
        "%s is committed, of a budget of %s.",
        format_duration(annotator.ledger.get_committed_seconds() - budget.earlier_seconds),
        format_duration(budget.cycle_seconds),
    )
    collect_answers(
        work_directory,
        annotator,
        AnnotationTask.TRANSCRIBE,
        require_answers=budget.cycle_seconds > 0,
    )


def review_answers(
    state: TrainingState, work_directory: WorkDirectory, annotator: Annotator, *, settings: Settings
) -> LedgerState:
    """Check the imported answers, log each transcriber's quality, and return the matched ledger."""
    if settings.mining.check_transcripts:
        check_transcripts(
            annotator.ledger,
            match_labels(work_directory, annotator, settings),
            state.best.get_trainable_model(),
            work_directory,
        )
    elif annotator.ledger.directory.exists():
        annotator.ledger.record_failed_checks([])
    ledger_state = match_labels(work_directory, annotator, settings)
    for line in format_quality_summary(ledger_state):
        logger.info("  %s", line)
    return ledger_state
