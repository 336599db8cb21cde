"""Choosing decoding weights on dev, and decoding with them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import override

import msgspec
from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.config.settings import SearchSettings, Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet, read_hypotheses
from pyhardmine.data.tables import read_transcripts
from pyhardmine.decoding.metadata import DecodingWeights
from pyhardmine.execution.cache import compute_digest, compute_fingerprint, compute_format_1_key
from pyhardmine.execution.step import Step, run_step
from pyhardmine.pipeline.migration import find_named_decode_directory, get_recognizer_paths
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.scoring.significance import DevErrors, count_word_and_character_errors
from pyhardmine.scoring.wer import ErrorCounts, sum_error_counts

logger = logging.getLogger(__name__)

_RESULT_FILE = "best.json"
_DECODE_DIGEST_LENGTH = 12


class TuningResult(msgspec.Struct, frozen=True):
    """The weights that dev chose.

    Attributes:
        weights: Those with the fewest errors: in words, or in characters where dev needs CER.
        wer: The dev WER with `weights`, in percent.
        labeling_weights: Those for pseudo-labeling. They count deletions more heavily, because
            a student learns to omit what its teacher omitted.
    """

    weights: DecodingWeights
    wer: float
    labeling_weights: DecodingWeights = msgspec.field(name="labelling")


def get_decode_directory(recognizer: Recognizer, dataset: DataDirectory) -> Path:
    """Return where a recognizer's hypotheses for a dataset are cached, in its model directory."""
    lang_directory = recognizer.lang_directory
    lang_digest = compute_digest(lang_directory) if lang_directory else None
    digest = compute_fingerprint([lang_digest, dataset.digest])[:_DECODE_DIGEST_LENGTH]
    directory = recognizer.model_directory / f"decode_{digest}"
    if directory.exists():
        return directory
    return find_named_decode_directory(recognizer, dataset) or directory


def get_tuning_key(settings: Settings) -> list[object]:
    """Return the settings that affect tuning, and therefore the pool's hypotheses."""
    return [settings.decoding.pool, settings.decoding.tune, settings.self_training.keep_length]


def _minimize_weight(
    compute_cost: Callable[[DecodingWeights], int],
    weights: DecodingWeights,
    name: str,
    grid: Sequence[float],
) -> DecodingWeights:
    """Raise the weight `name` along an ascending grid while the cost falls, or else lower it."""
    initial_value = getattr(weights, name)
    higher_values = [value for value in grid if value > initial_value]
    lower_values = [value for value in reversed(grid) if value < initial_value]
    for values in (higher_values, lower_values):
        for value in values:
            candidate = replace(weights, **{name: float(value)})
            if compute_cost(candidate) >= compute_cost(weights):
                break
            weights = candidate
        if getattr(weights, name) != initial_value:
            break
    return weights


@dataclass(frozen=True, kw_only=True)
class TuneWeights(Step):
    """Search for weights on dev, which is decoded into the parent of `output_directory`."""

    recognizer: Recognizer
    dev: DataDirectory
    search_settings: SearchSettings
    is_enabled: bool
    keep_length: bool

    @override
    def run(self) -> None:
        count_errors = cache(self.count_errors)
        weights = self.recognizer.metadata.weights
        labeling_weights = weights
        if self.is_enabled:
            weights, labeling_weights = self._search_weights(count_errors, weights)
        wer = count_errors(weights).wer
        result = TuningResult(weights, wer, labeling_weights)
        write_json(self.output_directory / _RESULT_FILE, result)
        self.decode_dev(labeling_weights)
        paths = get_recognizer_paths([self.recognizer])
        description = " with ".join(str(path) for path in paths if path)
        logger.info("  dev WER %.1f%% for %s", wer, description)

    def decode_dev(self, weights: DecodingWeights) -> None:
        """Write the hypotheses for dev. Only the first call searches; later ones rescore."""
        self.recognizer.decode(
            self.dev,
            self.output_directory.parent,
            search_settings=self.search_settings,
            weights=weights,
        )

    def count_errors(self, weights: DecodingWeights) -> DevErrors:
        """Decode dev with some weights, and score it."""
        self.decode_dev(weights)
        hypotheses = read_transcripts(self.output_directory.parent / "text")
        if not any(self.dev.transcripts.values()):
            raise UserError(
                f"{self.dev.path / 'text'} has no words, so nothing can be tuned on it."
            )
        return count_word_and_character_errors(self.dev.transcripts, hypotheses)

    def _search_weights(
        self, count_errors: Callable[[DecodingWeights], DevErrors], weights: DecodingWeights
    ) -> tuple[DecodingWeights, DecodingWeights]:
        """Return the weights with the fewest errors, and those for labeling."""
        by_cer = count_errors(weights).needs_cer

        def sum_errors(candidate: DecodingWeights) -> ErrorCounts:
            return sum_error_counts(count_errors(candidate).get_counts(by_cer=by_cer))

        def count_total(candidate: DecodingWeights) -> int:
            return sum_errors(candidate).total

        def count_penalized(candidate: DecodingWeights) -> int:
            return sum_errors(candidate).deletion_penalized_total

        grid = self.recognizer.tuning_grid
        bonuses = grid.insertion_bonuses
        weights = _minimize_weight(count_total, weights, "lm_weight", grid.lm_weights)
        weights = _minimize_weight(count_total, weights, "insertion_bonus", bonuses)
        if not self.keep_length:
            return weights, weights
        return weights, _minimize_weight(count_penalized, weights, "insertion_bonus", bonuses)

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key(
            [*get_recognizer_paths([self.recognizer]), self.dev.path],
            [self.search_settings, self.is_enabled, self.keep_length],
        )


def _run_tuning(
    recognizer: Recognizer, dev: DataDirectory, settings: Settings
) -> tuple[TuneWeights, TuningResult]:
    step = TuneWeights(
        output_directory=get_decode_directory(recognizer, dev) / "tuning",
        recognizer=recognizer,
        dev=dev,
        search_settings=settings.decoding.pool,
        is_enabled=settings.decoding.tune,
        keep_length=settings.self_training.keep_length,
    )
    run_step(step)
    return step, read_json(step.output_directory / _RESULT_FILE, TuningResult)


def tune_weights(recognizer: Recognizer, dev: DataDirectory, settings: Settings) -> TuningResult:
    """Tune a recognizer on dev, with the pool's search settings.

    Dev's hypotheses under the labeling weights are left in `get_decode_directory`.
    """
    step, result = _run_tuning(recognizer, dev, settings)
    step.decode_dev(result.labeling_weights)
    return result


def count_dev_errors(recognizer: Recognizer, dev: DataDirectory, settings: Settings) -> DevErrors:
    """Tune a recognizer as `tune_weights` does, and return its errors with the best weights."""
    hypotheses = decode_dev_with_best_weights(recognizer, dev, settings)
    return count_word_and_character_errors(dev.transcripts, hypotheses.transcripts)


def decode_dev_with_best_weights(
    recognizer: Recognizer, dev: DataDirectory, settings: Settings
) -> HypothesisSet:
    """Tune a recognizer as `tune_weights` does, and return its hypotheses with the best weights."""
    step, result = _run_tuning(recognizer, dev, settings)
    step.decode_dev(result.weights)
    hypotheses = read_hypotheses(step.output_directory.parent)
    step.decode_dev(result.labeling_weights)
    return hypotheses


def decode_for_labeling(
    recognizer: Recognizer, dataset: DataDirectory, dev: DataDirectory, settings: Settings
) -> Path:
    """Decode with the labeling weights that dev chooses, and return the decode directory."""
    weights = tune_weights(recognizer, dev, settings).labeling_weights
    directory = get_decode_directory(recognizer, dataset)
    recognizer.decode(dataset, directory, search_settings=settings.decoding.pool, weights=weights)
    return directory
