"""The interfaces of teachers, recognizers and trainers.

The fourth interface, `AcousticModel`, is in `pyhardmine.decoding.acoustic_model`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

if TYPE_CHECKING:
    from pyhardmine.config.settings import SearchSettings
    from pyhardmine.data.data_directory import DataDirectory
    from pyhardmine.data.hypotheses import HypothesisSet, Word
    from pyhardmine.data.supervision import TrainingSet
    from pyhardmine.decoding.acoustic_model import TuningGrid
    from pyhardmine.decoding.metadata import DecodingWeights, ModelMetadata


class Teacher(Protocol):
    """A source of hypotheses for self-training: imported output, or any model."""

    @property
    def name(self) -> str:
        """A short name, for messages and directory names."""

    def get_cache_key(self) -> object:
        """Return a JSON-encodable value that changes whenever the hypotheses would.

        A `Path` in it stands for that file's or directory's content.
        """

    def transcribe(self, dataset: DataDirectory) -> Mapping[str, list[Word]]:
        """Return the timed words of every utterance, by utterance id."""


class Recognizer(Teacher, Protocol):
    """A model directory, with its lang directory if it has a lexicon. Its name is its backend's.

    Recognizers are immutable and picklable. `decode`, `align` and `export` skip work that is up to
    date. The first two need a prepared data directory, and list in `skipped` what they cannot use.
    """

    @property
    def model_directory(self) -> Path:
        """The directory that holds model.json."""

    @property
    def lang_directory(self) -> Path | None:
        """Its lexicon and language model, or None if the backend has no lexicon."""

    @property
    def metadata(self) -> ModelMetadata:
        """The contents of model.json."""

    @property
    def tuning_grid(self) -> TuningGrid:
        """The decoding weights to try on dev."""

    def get_trainable_model(self) -> Recognizer:
        """Return the model that training continues from: of a combination, its student."""

    def with_lang(self, lang_directory: Path) -> Self:
        """Return the same model with another lang directory, if the backend has a lexicon."""

    def prepare_features(self, dataset: DataDirectory) -> None:
        """Add the features that this model needs to a data directory with measured durations."""

    def transcribe(
        self, dataset: DataDirectory, output_directory: str | Path | None = None
    ) -> HypothesisSet:
        """Decode any data directory, which is left unchanged.

        Args:
            dataset: The utterances to decode. Unusable ones get an empty hypothesis.
            output_directory: Keeps `text`, `ctm`, `skipped` and the intermediate results. By
                default, a temporary directory, which a cluster's jobs may be unable to reach.
        """

    def decode(
        self,
        dataset: DataDirectory,
        output_directory: Path,
        *,
        search_settings: SearchSettings,
        weights: DecodingWeights,
    ) -> None:
        """Write `text`, with a line for every utterance, and `ctm`.

        Tuning repeats this with the same `output_directory` and other weights, which must be cheap.
        """

    def align(self, dataset: DataDirectory, output_directory: Path) -> None:
        """Write `text` and `ctm` for the data directory's own transcripts."""

    def export(self, output_directory: Path, *, weights: DecodingWeights) -> None:
        """Write a model directory that holds everything decoding needs, and can be moved."""


class Trainer(Protocol):
    """Trains one backend's recognizers, unless they are up to date. Immutable and picklable."""

    @property
    def name(self) -> str:
        """The name of the backend."""

    @property
    def lang_directory(self) -> Path | None:
        """The lang directory to train with, or None if the backend has no lexicon."""

    @property
    def training_settings(self) -> object:
        """The backend's name and settings, which determine what `train` produces."""

    def get_cache_key(self) -> object:
        """Return `training_settings` and the lang directory."""

    def with_lang(self, lang_directory: Path) -> Self:
        """Return the same trainer with another lang directory, if the backend has a lexicon."""

    def prepare_features(self, dataset: DataDirectory, sample_rate: int) -> None:
        """Add the features that its models and their seed need to a measured data directory."""

    def train(
        self,
        training_sets: Sequence[TrainingSet],
        output_directory: Path,
        *,
        initial_model: Recognizer | None = None,
    ) -> Recognizer:
        """Write a model directory, aligning with or continuing from `initial_model` if given."""

    def train_seed(self, labeled: DataDirectory, output_directory: Path) -> Recognizer:
        """Write the model that self-training starts from, which may be of another backend."""
