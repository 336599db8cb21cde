"""One round's pseudo-labels from one or more teachers: calibration, combination and selection."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pyhardmine.common.json_files import write_json
from pyhardmine.confidence.calibrator import Calibrator, fit_calibrator, fit_system_calibrator
from pyhardmine.confidence.combination import combine_systems, tune_word_cost
from pyhardmine.confidence.evaluation import cross_validate_calibrator
from pyhardmine.confidence.inputs import ConfidenceInputs, make_system_inputs
from pyhardmine.config.settings import SelectionSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet
from pyhardmine.data.tables import Transcripts
from pyhardmine.language.ngrams import NgramModel
from pyhardmine.selection.pseudo_labels import select_utterances

logger = logging.getLogger(__name__)

EVALUATION_FILE = "confidence.json"


def write_pseudo_labels(
    pool: DataDirectory,
    dev: DataDirectory,
    pool_hypotheses: Sequence[HypothesisSet],
    dev_hypotheses: Sequence[HypothesisSet],
    output_directory: Path,
    *,
    selection_settings: SelectionSettings,
    initial_wer: float,
    language_model: Path | None = None,
) -> None:
    """Calibrate each teacher on dev, combine them, and write the selected supervision.

    Args:
        pool: The untranscribed utterances.
        dev: The transcribed utterances on which confidence and combination are fitted.
        pool_hypotheses: Each teacher's output for `pool`, best teacher first.
        dev_hypotheses: Each teacher's output for `dev`, in the same order.
        output_directory: Receives the selection, and the best teacher's calibrator and its
            cross-validation.
        selection_settings: The selection rule.
        initial_wer: The seed model's dev WER, as a fraction.
        language_model: An ARPA file, for confidence features.
    """
    ngram_model = None if language_model is None else NgramModel(language_model)
    references = dev.transcripts
    dev_inputs = make_system_inputs(dev_hypotheses, ngram_model)
    pool_inputs = make_system_inputs(pool_hypotheses, ngram_model)
    calibrators = [fit_system_calibrator(references, inputs) for inputs in dev_inputs]
    calibrators[0].write(output_directory)
    evaluation = cross_validate_calibrator(references, dev_inputs[0], dev.speakers)
    write_json(output_directory / EVALUATION_FILE, evaluation)

    if len(calibrators) == 1:
        calibrator = calibrators[0]
        inputs = pool_inputs[0]
    else:
        calibrator, inputs = _combine_teachers(references, calibrators, dev_inputs, pool_inputs)
    selection = select_utterances(
        pool.utterances, inputs, calibrator, selection_settings, initial_wer=initial_wer
    )
    selection.write(output_directory)


def _combine_teachers(
    references: Transcripts,
    calibrators: Sequence[Calibrator],
    dev_inputs: Sequence[ConfidenceInputs],
    pool_inputs: Sequence[ConfidenceInputs],
) -> tuple[Calibrator, ConfidenceInputs]:
    """Return a calibrator for the combined system, and that system's inputs for the pool."""
    language_model = dev_inputs[0].language_model
    dev_systems = list(map(Calibrator.calibrate, calibrators, dev_inputs, strict=True))
    pool_systems = list(map(Calibrator.calibrate, calibrators, pool_inputs, strict=True))
    word_cost = tune_word_cost(references, dev_systems)
    combined_calibrator = fit_calibrator(
        references,
        combine_systems(dev_systems, word_cost),
        language_model=language_model,
        other_systems=dev_systems,
    )
    logger.info(
        "  teachers' dev WER: %s alone, %s combined",
        " and ".join(f"{calibrator.dev_wer:.1%}" for calibrator in calibrators),
        f"{combined_calibrator.dev_wer:.1%}",
    )
    combined_pool = combine_systems(pool_systems, word_cost)
    return combined_calibrator, ConfidenceInputs(combined_pool, language_model, pool_systems)
