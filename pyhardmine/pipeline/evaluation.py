"""Evaluating a recognizer: tune it on dev, decode test, and export it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from pyhardmine.common.files import validate_output_path
from pyhardmine.common.json_files import write_json
from pyhardmine.confidence.calibrator import CALIBRATOR_FILE, fit_system_calibrator
from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import copy_hypotheses
from pyhardmine.decoding.metadata import COMBINATION_FILE, METADATA_FILE, read_metadata
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import KeyedBy, Step, is_up_to_date, run_step
from pyhardmine.pipeline.migration import get_recognizer_paths
from pyhardmine.pipeline.tuning import get_decode_directory, tune_weights
from pyhardmine.recognizers.protocols import Recognizer

TUNING_FILE = "dev.json"


def _holds_other_kind_of_model(model_directory: Path, recognizer: Recognizer) -> bool:
    """Return whether exporting into a directory could leave files of an earlier model there."""
    if not (model_directory / METADATA_FILE).exists():
        return False
    is_combination = (model_directory / COMBINATION_FILE).exists()
    return is_combination or read_metadata(model_directory).backend != recognizer.name


@dataclass(frozen=True, kw_only=True)
class EvaluateRecognizer(Step):
    """Write `model/`, with the weights that dev chose, and its hypotheses in `test/`."""

    recognizer: Recognizer
    dev: DataDirectory
    test: DataDirectory
    settings: Annotated[Settings, KeyedBy(lambda settings: settings.decoding)]
    source_paths: Sequence[Path] = ()

    @property
    @override
    def title(self) -> str:
        return "Testing"

    @override
    def run(self) -> None:
        result = tune_weights(self.recognizer, self.dev, self.settings)
        model_directory = self.output_directory / "model"
        if _holds_other_kind_of_model(model_directory, self.recognizer):
            shutil.rmtree(model_directory)
        self.recognizer.export(model_directory, weights=result.weights)
        self._write_calibrator(model_directory)
        # Systems that turn out to be the same model share this decoding.
        decode_directory = get_decode_directory(self.recognizer, self.test)
        self.recognizer.decode(
            self.test,
            decode_directory,
            search_settings=self.settings.decoding.test,
            weights=result.weights,
        )
        copy_hypotheses(decode_directory, self.output_directory / "test")
        write_json(self.output_directory / TUNING_FILE, result)

    def _write_calibrator(self, model_directory: Path) -> None:
        """Let the model give calibrated word confidences, unless dev is too small to fit them."""
        (model_directory / CALIBRATOR_FILE).unlink(missing_ok=True)
        inputs = ConfidenceInputs(get_decode_directory(self.recognizer, self.dev))
        if inputs.sources.has_scores:
            fit_system_calibrator(self.dev.transcripts, inputs).write(model_directory)

    @override
    def has_outputs(self) -> bool:
        return all((self.output_directory / name).exists() for name in ("model", "test/text"))

    @override
    def get_format_1_key(self) -> str | None:
        input_paths = [*get_recognizer_paths([self.recognizer]), self.dev.path, self.test.path]
        return compute_format_1_key(input_paths, self.settings.decoding)


def evaluate_recognizer(
    recognizer: Recognizer,
    dev: DataDirectory,
    test: DataDirectory,
    output_directory: Path,
    *,
    settings: Settings,
    source_paths: Sequence[Path] = (),
) -> None:
    """Tune a recognizer on dev, decode test, and export it.

    Args:
        recognizer: The model, with the lang directory to test.
        dev: Chooses the decoding weights.
        test: Is only decoded.
        output_directory: Receives `model/`, `test/` and `dev.json`.
        settings: The decoding settings.
        source_paths: `TrainingState.source_paths`, if the recognizer was taken from a state.

    Raises:
        UserError: `model/` or `test/` would overwrite an input.
    """
    input_paths = [dev.path, test.path, recognizer.model_directory]
    if recognizer.lang_directory is not None:
        input_paths.append(recognizer.lang_directory)
    for name in ("model", "model/lang", "test"):
        validate_output_path(output_directory / name, input_paths)
    step = EvaluateRecognizer(
        output_directory=output_directory,
        recognizer=recognizer,
        dev=dev,
        test=test,
        settings=settings,
        source_paths=tuple(source_paths),
    )
    run_step(step)


def is_evaluated(
    recognizer: Recognizer,
    dev: DataDirectory,
    test: DataDirectory,
    output_directory: Path,
    *,
    settings: Settings,
) -> bool:
    """Return whether `evaluate_recognizer` would find its results up to date."""
    step = EvaluateRecognizer(
        output_directory=output_directory,
        recognizer=recognizer,
        dev=dev,
        test=test,
        settings=settings,
    )
    return is_up_to_date(step)


def get_small_system_directory(system_directory: Path) -> Path:
    """Return where the same model is evaluated with the small dictionary."""
    return system_directory.with_name(f"{system_directory.name}_small")
