"""Stage 0 without any transcripts: buying a random sample of the pool, as dev and test."""

import random
from pathlib import Path

from msgspec.structs import replace

from pyhardmine.annotation.annotators import Annotator, SimulatedAnnotator
from pyhardmine.annotation.costs import compute_budget
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.overlay import make_clip_utterance
from pyhardmine.annotation.records import AnnotationTask, Verdict
from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_duration
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.measurement import measure_utterances
from pyhardmine.data.utterances import Utterance
from pyhardmine.pipeline.budget import EVALUATION_LEDGER_NAME
from pyhardmine.pipeline.separation import HELD_OUT_NAMES
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.selection.utterance_sampling import select_within_budget

SAMPLE_FRACTION = 0.5
"""The most that the sample takes of the first cycle's budget, and of the pool."""
MAX_SAMPLE_SECONDS = 3600.0


def buy_evaluation_sets(
    pool_directory: Path,
    work_directory: WorkDirectory,
    audio_root: Path,
    mining_settings: MiningSettings,
) -> dict[str, Path]:
    """Have a random sample transcribed, and return the data directories of dev and test.

    The sample has a ledger of its own, so that nothing trains on it.

    Raises:
        AnnotationPending: The sample has no answers yet.
    """
    utterances = DataDirectory(pool_directory).utterances
    pool = DataDirectory(work_directory.data.evaluation_sample)
    measure_utterances(utterances, pool_directory, audio_root).write(pool.path)
    annotator = _choose_annotator(work_directory, pool, mining_settings)
    annotator.import_answers()
    state = annotator.ledger.read_state()
    if not state.list_open_batches() and not state.list_labels():
        _send_sample(pool, annotator, mining_settings)
    annotator.collect_answers(AnnotationTask.TRANSCRIBE, require_answers=True)

    datasets = _split_answers(annotator.ledger, pool, mining_settings)
    directories = {}
    for name, dataset in datasets.items():
        if not any(utterance.text for utterance in dataset.values()):
            raise UserError(
                f"The answers in {annotator.ledger.root} give the {name} set no words. Have more "
                "of its clips transcribed, and run again."
            )
        directories[name] = work_directory.data.imported / name
        write_data_directory(directories[name], dataset)
    return directories


def _choose_annotator(
    work_directory: WorkDirectory, pool: DataDirectory, mining_settings: MiningSettings
) -> Annotator:
    ledger = Ledger(work_directory.labels / EVALUATION_LEDGER_NAME)
    has_references = all(utterance.text is not None for utterance in pool.values())
    if not (mining_settings.simulate and has_references) or ledger.directory.exists():
        return Annotator(ledger)
    return SimulatedAnnotator(
        Ledger(work_directory.simulated_labels / EVALUATION_LEDGER_NAME),
        pool=pool,
        references_path=pool.path / "text",
        alignment_directory=work_directory.aligned_references,
    )


def _send_sample(
    pool: DataDirectory, annotator: Annotator, mining_settings: MiningSettings
) -> None:
    """Send whole utterances without hypotheses, which would bias the references toward a model."""
    budget_seconds = compute_budget(pool, mining_settings)
    sample_seconds = SAMPLE_FRACTION * min(budget_seconds, pool.total_seconds)
    sample = select_within_budget(
        random.Random(0).sample(list(pool.values()), len(pool)),
        min(sample_seconds, MAX_SAMPLE_SECONDS),
        mining_settings,
    )
    if len(sample) < len(HELD_OUT_NAMES):
        raise UserError(
            f"With a budget of {format_duration(budget_seconds)} and a pool of "
            f"{format_duration(pool.total_seconds)}, dev and test cannot be bought. Raise "
            "--budget-hours, add audio, or give --dev and --test."
        )
    annotator.ledger.create_batch(
        AnnotationTask.TRANSCRIBE,
        [Excerpt.from_utterance(utterance) for utterance in sample],
        {},
        mining_settings,
        write_files=not annotator.is_simulated,
    )


def _split_answers(
    ledger: Ledger, pool: DataDirectory, mining_settings: MiningSettings
) -> dict[str, dict[str, Utterance]]:
    """Give the clips to dev and test in turn, so that a late answer moves no other clip."""
    state = ledger.match_pool(pool, allow_unmatched=mining_settings.allow_unmatched)
    clip_indices = {clip_id: index for index, clip_id in enumerate(state.clips)}
    datasets: dict[str, dict[str, Utterance]] = {name: {} for name in HELD_OUT_NAMES}
    for label in state.list_labels():
        clip = label.clip
        is_usable = label.text is not None and label.answer.verdict is not Verdict.UNINTELLIGIBLE
        if is_usable and clip.utterance_id in pool:
            name = HELD_OUT_NAMES[clip_indices[clip.id] % len(HELD_OUT_NAMES)]
            utterance = make_clip_utterance(clip, pool[clip.utterance_id])
            datasets[name][clip.id] = replace(utterance, text=" ".join((label.text or "").split()))
    return datasets
