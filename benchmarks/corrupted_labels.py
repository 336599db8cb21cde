"""Measure quality control: buy one batch, corrupt a fifth of it, and retrain with what is not held.

usage: python -m benchmarks.corrupted_labels WORK_DIR [--budget-hours H] [--no-retraining]

WORK_DIR is a run that has finished stage 5, and whose pool has references. Every arm starts from
its self-trained model, with no pretrained teacher to hide a student's errors, and retrains once.
"""

import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path

import click

from pyhardmine import compare_systems
from pyhardmine.annotation.annotators import SimulatedAnnotator
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.maintenance import approve_answers, retract_answers
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.config.settings import Settings
from pyhardmine.pipeline.configuration import load_saved_settings
from pyhardmine.pipeline.evaluation import evaluate_recognizer
from pyhardmine.pipeline.mining import (
    choose_annotator,
    request_judgments,
    request_transcriptions,
    review_answers,
)
from pyhardmine.pipeline.retraining import run_retraining
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.state_files import load_training_state
from pyhardmine.pipeline.work_directory import WorkDirectory

MISTAKES = {"shifted": 0.11, "nonsense": 0.11}


def report_held_answers(annotator: SimulatedAnnotator) -> list[str]:
    """Print how many answers of each kind are held, and return the corrupted clips' ids."""
    state = annotator.ledger.read_state()
    (batch,) = state.list_open_batches(AnnotationTask.TRANSCRIBE)
    outcomes: dict[str, list[bool]] = {"correct": [], "corrupted": []}
    corrupted_ids = []
    for clip, expected in zip(batch.clips, annotator.make_correct_answers(batch), strict=True):
        (label,) = state.list_answers(clip.id)
        is_correct = label.answer.has_same_content(expected)
        if not is_correct:
            corrupted_ids.append(clip.id)
        if not clip.is_control:
            outcomes["correct" if is_correct else "corrupted"].append(
                label.key in state.hold_reasons
            )
    for kind, is_held in outcomes.items():
        print(f"{kind}: {sum(is_held)} of {len(is_held)} held, {sum(is_held) / len(is_held):.1%}")
    return corrupted_ids


def retrain_and_decode(state: TrainingState, trial: WorkDirectory, settings: Settings) -> Path:
    """Run stage 8 for one arm, and return the path of its test hypotheses."""
    lang_directory = trial.data.get_lang_directory("large")
    recognizer = run_retraining(
        state, trial, trial.final, lang_directory=lang_directory, settings=settings
    ).best
    system_directory = trial.final.with_name("system")
    evaluate_recognizer(
        recognizer, trial.corpus.dev, trial.test, system_directory, settings=settings
    )
    return system_directory / "test/text"


@click.command(help=__doc__)
@click.option("--budget-hours", default=1.0)
@click.option("--retraining/--no-retraining", default=True)
@click.argument("root", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(root: Path, budget_hours: float, *, retraining: bool) -> None:
    """Run both arms in WORK_DIR/exp/corrupted_labels."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    os.chdir(root)
    run = WorkDirectory(Path())
    mining_layer = {"budget_hours": budget_hours, "rounds": 0, "control_share": 0.03}
    layer = {"mining": mining_layer, "simulation": MISTAKES}
    settings = load_saved_settings(run, [layer])
    state = load_training_state(run.get_loop_directory("large"), settings=settings)

    checked = replace(run, trial_directory=Path("exp/corrupted_labels/checked"))
    request_judgments(state, checked, settings=settings)
    request_transcriptions(state, checked, settings=settings)
    annotator = choose_annotator(checked, settings)
    assert isinstance(annotator, SimulatedAnnotator)
    review_answers(state, checked, annotator, settings=settings)
    corrupted_ids = report_held_answers(annotator)
    if not retraining:
        return

    # The same purchase, with exactly the corrupted answers removed and nothing else.
    clean = replace(run, trial_directory=Path("exp/corrupted_labels/clean"))
    if not clean.simulated_labels.exists():
        shutil.copytree(checked.simulated_labels, clean.simulated_labels)
        shutil.copytree(checked.plan, clean.plan)
        retract_answers(Ledger(clean.simulated_labels), corrupted_ids)
        if Ledger(clean.simulated_labels).read_state().list_held_answers():
            approve_answers(Ledger(clean.simulated_labels), ["transcribe-1"])
    hypotheses = {
        "checked": retrain_and_decode(state, checked, settings),
        "clean": retrain_and_decode(state, clean, settings),
        "unpaid": run.systems / "self_trained/test/text",
    }
    comparison = compare_systems(run.test, hypotheses, speakers=run.test.speakers)
    for name in hypotheses:
        print(f"{name}: WER {comparison.estimate_wer(name).value:.2f}")
    print(f"clean minus checked: {comparison.estimate_gain('clean', 'checked')}")


if __name__ == "__main__":
    main()
