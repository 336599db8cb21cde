"""The recognizer and the trainer of pretrained models. Importing them does not import torch."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, override

from pyhardmine.acoustic.encoder.front_ends import make_front_end
from pyhardmine.common.errors import UserError
from pyhardmine.common.files import validate_output_path
from pyhardmine.config.settings import HfSettings, JobSettings, SearchSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import TrainingSet
from pyhardmine.data.text import Normalizer
from pyhardmine.decoding.metadata import DecodingWeights
from pyhardmine.execution.step import Step, run_step
from pyhardmine.recognizers.base import BaseRecognizer
from pyhardmine.recognizers.hf.model_directory import ExportPretrainedModel, TrainPretrainedModel
from pyhardmine.recognizers.hf.shared_model import WriteSharedModel, find_shared_encoder
from pyhardmine.recognizers.hf.transcription import RunPretrainedModel
from pyhardmine.recognizers.protocols import Recognizer

logger = logging.getLogger(__name__)

DEFAULT_LANGUAGE = "en"


@dataclass(frozen=True, kw_only=True)
class HfRecognizer(BaseRecognizer):
    """A Whisper or CTC model. It decodes greedily, and so ignores search settings and weights."""

    @override
    def prepare_features(self, dataset: DataDirectory) -> None:
        if reference := find_shared_encoder(self.model_directory):
            front_end = make_front_end(reference)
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
        self._run_model(dataset, output_directory, text_path=None)

    @override
    def align(self, dataset: DataDirectory, output_directory: Path) -> None:
        self._run_model(dataset, output_directory, text_path=dataset.path / "text")

    @override
    def export(self, output_directory: Path, *, weights: DecodingWeights) -> None:
        validate_output_path(output_directory, [self.model_directory])
        step: Step = ExportPretrainedModel(
            output_directory=output_directory, model_directory=self.model_directory
        )
        if reference := find_shared_encoder(self.model_directory):
            step = WriteSharedModel(
                output_directory=output_directory, reference=reference, metadata=self.metadata
            )
        run_step(step)

    def _run_model(
        self, dataset: DataDirectory, output_directory: Path, *, text_path: Path | None
    ) -> None:
        run_step(
            RunPretrainedModel(
                output_directory=output_directory,
                model_directory=self.model_directory,
                dataset=dataset,
                text_path=text_path,
                job_settings=self.job_settings,
            )
        )


@dataclass(frozen=True, kw_only=True)
class HfTrainer:
    """The `Trainer` that fine-tunes a pretrained model.

    Attributes:
        name: The name of the backend.
        hf_settings: The pretrained model, and the length and learning rate of fine-tuning.
        job_settings: The launcher, its limits, and the device.
        search_settings: Passed on to the recognizers that it returns.
        keywords_path: The words and phrases that those recognizers favor.
    """

    name: str
    hf_settings: HfSettings
    job_settings: JobSettings
    search_settings: SearchSettings
    keywords_path: Path | None = None

    @property
    def lang_directory(self) -> None:
        """None, because these models have no lexicon."""
        return None

    @property
    def training_settings(self) -> object:
        """The backend's name and settings, which determine what `train` produces."""
        return [self.name, self.hf_settings]

    def get_cache_key(self) -> object:
        """Return `training_settings` and the lang directory."""
        return [self.training_settings, self.lang_directory]

    def with_lang(self, lang_directory: Path) -> Self:
        """Return this trainer, which has no use for a lang directory."""
        return self

    def prepare_features(self, dataset: DataDirectory, sample_rate: int) -> None:
        """Do nothing, because these models read the audio itself."""

    def train(
        self,
        training_sets: Sequence[TrainingSet],
        output_directory: Path,
        *,
        initial_model: Recognizer | None = None,
    ) -> HfRecognizer:
        """Fine-tune `initial_model`, or else `hf.model`. If every set is empty, copy it."""
        initial_directory = None
        if initial_model is not None:
            initial_directory = initial_model.model_directory
            if not isinstance(initial_model.get_trainable_model(), HfRecognizer):
                raise UserError(
                    f"{initial_directory} is not a pretrained model, so backend {self.name} cannot "
                    "continue from it. Give another initial model, or change the backend."
                )
            validate_output_path(output_directory, [initial_directory])
        return self._write_model(
            output_directory,
            training_sets[0].dataset.normalizer,
            [training_set for training_set in training_sets if not training_set.dataset.is_empty],
            initial_directory,
        )

    def train_seed(self, labeled: DataDirectory, output_directory: Path) -> HfRecognizer:
        """Write the pretrained model, fine-tuned on `labeled` unless that is empty."""
        return self.train([TrainingSet(labeled)], output_directory)

    def fetch_pretrained(self, output_directory: Path, normalizer: Normalizer) -> HfRecognizer:
        """Write a model directory for `hf.model` as it is, with a normalizer for its output.

        Whisper needs a language, and there are no transcripts here to infer one from. A normalizer
        without a language therefore gets `DEFAULT_LANGUAGE`, with a warning.
        """
        if normalizer.language is None:
            logger.warning(
                "text.language is not set, so %s assumes %r. Set it for other speech.",
                self.hf_settings.model,
                DEFAULT_LANGUAGE,
            )
            normalizer = normalizer.with_language(DEFAULT_LANGUAGE)
        return self._write_model(output_directory, normalizer, [], None)

    def _write_model(
        self,
        output_directory: Path,
        normalizer: Normalizer,
        training_sets: Sequence[TrainingSet],
        initial_directory: Path | None,
    ) -> HfRecognizer:
        run_step(
            TrainPretrainedModel(
                output_directory=output_directory,
                backend_name=self.name,
                model_name=self.hf_settings.model,
                initial_directory=initial_directory,
                training_sets=tuple(training_sets),
                fine_tuning_settings=self.hf_settings if training_sets else None,
                normalizer=normalizer,
                keywords_path=self.keywords_path,
                job_settings=self.job_settings,
            )
        )
        return HfRecognizer(
            model_directory=output_directory,
            job_settings=self.job_settings,
            search_settings=self.search_settings,
        )
