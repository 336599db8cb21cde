"""The implementations of the train-confidence and score-confidence commands."""

from dataclasses import dataclass
from pathlib import Path

from pyhardmine.common.files import validate_output_path
from pyhardmine.confidence.calibrator import Calibrator, fit_calibrator, read_calibrator
from pyhardmine.confidence.evaluation import (
    ConfidenceEvaluation,
    cross_validate_calibrator,
    evaluate_calibrator,
)
from pyhardmine.confidence.inputs import HypothesisPaths, read_references
from pyhardmine.data.hypotheses import write_hypotheses
from pyhardmine.data.tables import read_table


@dataclass(frozen=True)
class ConfidenceTrainingResult:
    """A fitted calibrator, its file, and its cross-validation if the data allows one."""

    calibrator: Calibrator
    calibrator_path: Path
    evaluation: ConfidenceEvaluation | None


def train_confidence(
    reference_directory: Path, hypothesis_paths: HypothesisPaths, output_directory: Path
) -> ConfidenceTrainingResult:
    """Fit a calibrator on dev, write it, and cross-validate it.

    Args:
        reference_directory: A directory with `text`, and optionally `utt2spk`.
        hypothesis_paths: The hypotheses for its utterances.
        output_directory: Receives `calibrator.json`.
    """
    references = read_references(reference_directory, hypothesis_paths.directory)
    inputs = hypothesis_paths.load()
    calibrator = fit_calibrator(
        references,
        inputs.hypotheses,
        language_model=inputs.language_model,
        other_systems=inputs.other_systems,
    )
    calibrator_path = calibrator.write(output_directory)
    speakers_path = reference_directory / "utt2spk"
    speakers = read_table(speakers_path) if speakers_path.exists() else {}
    evaluation = cross_validate_calibrator(references, inputs, speakers)
    return ConfidenceTrainingResult(calibrator, calibrator_path, evaluation)


def score_confidence(
    calibrator_directory: Path,
    reference_directory: Path,
    hypothesis_paths: HypothesisPaths,
    output_directory: Path | None = None,
) -> ConfidenceEvaluation | None:
    """Evaluate a stored calibrator on a transcribed set.

    Args:
        calibrator_directory: A directory with `calibrator.json`.
        reference_directory: A directory with `text`.
        hypothesis_paths: The hypotheses for its utterances.
        output_directory: If given, receives the hypotheses with calibrated scores.

    Returns:
        None unless there are both correct and incorrect words.
    """
    calibrator = read_calibrator(calibrator_directory)
    inputs = hypothesis_paths.load()
    references = read_references(reference_directory, hypothesis_paths.directory)
    evaluation = evaluate_calibrator(calibrator, references, inputs)
    if output_directory is not None:
        validate_output_path(
            output_directory,
            [reference_directory, hypothesis_paths.directory, *hypothesis_paths.other_systems],
        )
        write_hypotheses(output_directory, calibrator.calibrate(inputs))
    return evaluation
