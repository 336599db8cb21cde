"""The implementations of the select-confident, train-detector and mine-hard-samples commands."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from pyhardmine.annotation.costs import compute_budget
from pyhardmine.annotation.data_export import resolve_normalizer
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.common.files import validate_output_path
from pyhardmine.common.json_files import write_json
from pyhardmine.confidence.calibrator import read_calibrator
from pyhardmine.confidence.inputs import HypothesisPaths, read_references
from pyhardmine.config.settings import (
    DetectorSettings,
    MiningSettings,
    SelectionSettings,
    TextSettings,
)
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import NORMALIZER_FILE, read_normalizer
from pyhardmine.detection.workflow import DetectorValidation, DevSet, build_detector
from pyhardmine.selection.judgments import extract_judgments, plan_judging
from pyhardmine.selection.plan import AnnotationPlan
from pyhardmine.selection.planning import plan_transcription
from pyhardmine.selection.pool import load_pool
from pyhardmine.selection.pseudo_labels import SKIPPED_FILE, SelectionSummary, select_utterances


@dataclass(frozen=True)
class DetectorTrainingResult:
    """What a detector was trained on, and its validation on dev if that was possible."""

    judgment_count: int
    used_dev_labels: bool
    validation: DetectorValidation | None


@dataclass(frozen=True)
class MiningResult:
    """A plan, its file, and its price in money if `mining.price_per_hour` is set."""

    plan: AnnotationPlan
    plan_path: Path
    price: float | None


def select_confident(
    calibrator_directory: Path,
    pool_directory: Path,
    hypothesis_paths: HypothesisPaths,
    output_directory: Path,
    *,
    selection_settings: SelectionSettings,
) -> SelectionSummary:
    """Select pseudo-labels with a stored calibrator, and write them to `output_directory`.

    An unset `selection.unit` means `utterance` here, since few external trainers accept weights.
    """
    hypothesis_directory = hypothesis_paths.directory
    validate_output_path(
        output_directory, [pool_directory, hypothesis_directory, *hypothesis_paths.other_systems]
    )
    calibrator = read_calibrator(calibrator_directory)
    inputs = hypothesis_paths.load()
    pool = load_pool(pool_directory)
    if selection_settings.unit is None:
        selection_settings = msgspec.structs.replace(selection_settings, unit="utterance")
    selection = select_utterances(
        pool, inputs, calibrator, selection_settings, initial_wer=calibrator.dev_wer
    )
    if (hypothesis_directory / NORMALIZER_FILE).exists():
        write_json(output_directory / NORMALIZER_FILE, read_normalizer(hypothesis_directory))
    selection.write(output_directory)
    return selection.summary


def train_detector_from_ledger(
    labels_directory: Path,
    hypothesis_paths: HypothesisPaths,
    output_directory: Path,
    *,
    detector_settings: DetectorSettings,
    text_settings: TextSettings,
    use_gpu: bool = False,
    dev_directory: Path | None = None,
    dev_hypothesis_paths: HypothesisPaths | None = None,
) -> DetectorTrainingResult:
    """Train and write a detector, from the ledger's judgments, from dev, or from both.

    Args:
        labels_directory: The root of the ledger, which need not exist.
        hypothesis_paths: The pool's hypotheses.
        output_directory: Receives the detector.
        detector_settings: The architecture and the training options.
        text_settings: The normalization of annotators' corrections.
        use_gpu: Train on a GPU.
        dev_directory: A directory with reference transcripts in `text`.
        dev_hypothesis_paths: The hypotheses for `dev_directory`. Pass both or neither.
    """
    normalizer = resolve_normalizer(text_settings, hypothesis_paths.directory)
    judgments = extract_judgments(Ledger(labels_directory).read_state(), normalizer)
    dev_set = None
    if dev_directory is not None and dev_hypothesis_paths is not None:
        references = read_references(dev_directory, dev_hypothesis_paths.directory)
        dev_set = DevSet(references, dev_hypothesis_paths)
    validation = build_detector(
        judgments, hypothesis_paths, dev_set, detector_settings, output_directory, use_gpu=use_gpu
    )
    return DetectorTrainingResult(
        judgment_count=len(judgments),
        used_dev_labels=dev_set is not None and detector_settings.free_labels,
        validation=validation,
    )


def mine_hard_samples(
    pool_directory: Path,
    hypothesis_paths: HypothesisPaths,
    labels_directory: Path,
    output_directory: Path,
    *,
    mining_settings: MiningSettings,
    judging: bool = False,
    detector_directory: Path | None = None,
    selection_directory: Path | None = None,
) -> MiningResult:
    """Plan a batch within the budget of `mining_settings`, and write `plan.txt`.

    Args:
        pool_directory: The pool's data directory.
        hypothesis_paths: The pool's hypotheses.
        labels_directory: The root of the ledger, which need not exist.
        output_directory: Receives the plan.
        mining_settings: The budget, the strategy and the cost model.
        judging: Plan the sample to judge instead of the clips to transcribe.
        detector_directory: A trained detector. Without one, word scores are used.
        selection_directory: The output of `select_confident`, which decides what to skip.
    """
    pool = load_pool(pool_directory)
    ledger = Ledger(labels_directory)
    budget = compute_budget(pool, mining_settings)
    if judging:
        plan = plan_judging(pool, hypothesis_paths.directory, ledger, budget, mining_settings)
    else:
        skipped = None
        if selection_directory is not None:
            skipped = read_table(selection_directory / SKIPPED_FILE)
        plan = plan_transcription(
            pool,
            hypothesis_paths.load(),
            ledger,
            budget,
            mining_settings,
            detector=detector_directory,
            skipped=skipped,
        )
    price = None
    if mining_settings.price_per_hour is not None:
        price = plan.paid_seconds / 3600 * mining_settings.price_per_hour
    return MiningResult(plan, plan.write(output_directory), price)
