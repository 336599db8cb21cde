"""The recognizer that composes any acoustic model with the WFST decoder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, override

from pyhardmine.common.files import validate_output_path
from pyhardmine.config.settings import SearchSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.decoding.acoustic_model import AcousticModel, TuningGrid
from pyhardmine.decoding.alignment import AlignTranscripts
from pyhardmine.decoding.export import ExportAcousticModel
from pyhardmine.decoding.metadata import DecodingWeights
from pyhardmine.decoding.model_files import validate_lang_directory
from pyhardmine.decoding.search import DecodeFeatures
from pyhardmine.execution.step import run_step
from pyhardmine.features.store import FeatureCache
from pyhardmine.recognizers.base import BaseRecognizer


@dataclass(frozen=True, kw_only=True)
class HybridRecognizer(BaseRecognizer):
    """An acoustic model, with a lexicon and an n-gram language model.

    Attributes:
        model_class: The class that reads the model directory.
        lang_override: A lang directory to use instead of the one in model.json.
    """

    model_class: type[AcousticModel]
    lang_override: Path | None = None

    @property
    def acoustic_model(self) -> AcousticModel:
        """The acoustic model, whose parameters are not yet loaded."""
        return self.model_class(self.model_directory)

    @property
    @override
    def lang_directory(self) -> Path | None:
        if self.lang_override is not None:
            return self.lang_override
        relative_path = self.metadata.lang
        return None if relative_path is None else self.model_directory / relative_path

    @property
    @override
    def tuning_grid(self) -> TuningGrid:
        return self.model_class.tuning_grid

    @override
    def with_lang(self, lang_directory: Path) -> Self:
        return replace(self, lang_override=lang_directory)

    @override
    def prepare_features(self, dataset: DataDirectory) -> None:
        front_end = self.acoustic_model.front_end
        front_end.prepare_features(dataset, self.metadata.sample_rate, self.job_settings)

    @override
    def decode(
        self,
        dataset: DataDirectory,
        output_directory: Path,
        *,
        search_settings: SearchSettings,
        weights: DecodingWeights,
    ) -> None:
        model = self.acoustic_model
        run_step(
            DecodeFeatures(
                output_directory=output_directory,
                model=model,
                lang_directory=validate_lang_directory(self.lang_directory),
                features=FeatureCache(dataset, model.front_end),
                search_settings=search_settings,
                weights=weights,
                job_settings=self.job_settings,
            )
        )

    @override
    def align(self, dataset: DataDirectory, output_directory: Path) -> None:
        model = self.acoustic_model
        run_step(
            AlignTranscripts(
                output_directory=output_directory,
                model=model,
                lang_directory=validate_lang_directory(self.lang_directory),
                features=FeatureCache(dataset, model.front_end),
                text_path=dataset.path / "text",
                job_settings=self.job_settings,
            )
        )

    @override
    def export(self, output_directory: Path, *, weights: DecodingWeights) -> None:
        lang_directory = validate_lang_directory(self.lang_directory)
        validate_output_path(output_directory, [self.model_directory, lang_directory.parent])
        run_step(
            ExportAcousticModel(
                output_directory=output_directory,
                model=self.acoustic_model,
                lang_directory=lang_directory,
                weights=weights,
                job_settings=self.job_settings,
            )
        )
