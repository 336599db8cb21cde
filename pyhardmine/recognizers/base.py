"""The part of the `Recognizer` protocol that is the same for every backend."""

import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pyhardmine.config.settings import JobSettings, SearchSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet, read_hypotheses
from pyhardmine.decoding.acoustic_model import TuningGrid
from pyhardmine.decoding.metadata import DecodingWeights, ModelMetadata, read_metadata
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.transcription import write_transcription


@dataclass(frozen=True, kw_only=True)
class BaseRecognizer(ABC):
    """A `Recognizer` with no lexicon, features or decoding weights, unless a subclass adds them.

    Attributes:
        model_directory: The directory that holds model.json.
        job_settings: The launcher, its limits, and the device.
        search_settings: The search that `transcribe` uses.
    """

    model_directory: Path
    job_settings: JobSettings
    search_settings: SearchSettings

    @property
    def name(self) -> str:
        """The name of the backend."""
        return self.metadata.backend

    @property
    def metadata(self) -> ModelMetadata:
        """The contents of model.json."""
        return read_metadata(self.model_directory)

    @property
    def lang_directory(self) -> Path | None:
        """Its lexicon and language model, or None if the backend has no lexicon."""
        return None

    @property
    def tuning_grid(self) -> TuningGrid:
        """The decoding weights to try on dev."""
        return TuningGrid()

    def get_cache_key(self) -> object:
        """Return the directories that determine its output."""
        return [self.model_directory, self.lang_directory]

    def get_trainable_model(self) -> Recognizer:
        """Return the model that training continues from: of a combination, its student."""
        return self

    def with_lang(self, lang_directory: Path) -> Self:
        """Return the same model with another lang directory, if the backend has a lexicon."""
        return self

    def prepare_features(self, dataset: DataDirectory) -> None:  # noqa: B027
        """Add the features that this model needs to a data directory, if it needs any."""

    def transcribe(
        self, dataset: DataDirectory, output_directory: str | Path | None = None
    ) -> HypothesisSet:
        """Decode any data directory. See `Recognizer.transcribe`."""
        if output_directory is None:
            with tempfile.TemporaryDirectory(prefix="pyhardmine-") as temporary_directory:
                return self.transcribe(dataset, temporary_directory)
        write_transcription(
            self, dataset, Path(output_directory), self.search_settings, self.job_settings
        )
        hypotheses = read_hypotheses(Path(output_directory))
        if len(hypotheses) == len(dataset):
            return hypotheses
        return HypothesisSet.from_items((key, hypotheses.get(key, [])) for key in dataset)

    @abstractmethod
    def decode(
        self,
        dataset: DataDirectory,
        output_directory: Path,
        *,
        search_settings: SearchSettings,
        weights: DecodingWeights,
    ) -> None:
        """Write `text`, `ctm` and `skipped`. See `Recognizer.decode`."""

    @abstractmethod
    def align(self, dataset: DataDirectory, output_directory: Path) -> None:
        """Write `text`, `ctm` and `skipped` for the data directory's own transcripts."""

    @abstractmethod
    def export(self, output_directory: Path, *, weights: DecodingWeights) -> None:
        """Write a model directory that holds everything decoding needs, and can be moved."""
