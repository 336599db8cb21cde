"""Choosing among models on dev, without deciding on noise."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.pipeline.tuning import count_dev_errors
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.scoring.significance import DevErrors, find_contenders


@dataclass(frozen=True, eq=False)
class ScoredModel:
    """A model, its errors on dev, and the round that trained it, or 0 for an input."""

    recognizer: Recognizer
    errors: DevErrors
    round_number: int = 0

    @property
    def dev_wer(self) -> float:
        """In percent."""
        return self.errors.wer


def score_model(
    recognizer: Recognizer, dev: DataDirectory, settings: Settings, round_number: int = 0
) -> ScoredModel:
    """Tune a model on dev, and count its errors there."""
    return ScoredModel(recognizer, count_dev_errors(recognizer, dev, settings), round_number)


def list_contenders(models: Sequence[ScoredModel]) -> list[ScoredModel]:
    """Return, in order, the models that dev cannot tell from the one with the fewest errors."""
    return [models[index] for index in find_contenders([model.errors for model in models])]


def choose_model(models: Sequence[ScoredModel]) -> ScoredModel:
    """Return the contender of the latest round, and then the one trained on the most speech.

    The earliest in `models` wins any remaining tie.
    """
    return max(
        list_contenders(models),
        key=lambda model: (model.round_number, model.recognizer.metadata.training_seconds),
    )
