"""The trainer of any acoustic model: its cache key, its seed model and its metadata."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self, override

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import validate_output_path, write_lines
from pyhardmine.config.settings import JobSettings, SearchSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import TrainingSet
from pyhardmine.decoding.acoustic_model import AcousticModel, TrainingRequest
from pyhardmine.decoding.metadata import (
    DecodingWeights,
    ModelMetadata,
    read_metadata,
    write_metadata,
)
from pyhardmine.decoding.model_files import (
    PHONES_FILE,
    remove_optional_files,
    validate_lang_directory,
    validate_phone_sets,
)
from pyhardmine.decoding.segments import load_supervised_segments
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.features.protocols import FrontEnd
from pyhardmine.features.store import FeatureCache
from pyhardmine.recognizers.hybrid import HybridRecognizer
from pyhardmine.recognizers.protocols import Recognizer, Trainer


@dataclass(frozen=True, kw_only=True)
class HybridTrainer:
    """The `Trainer` of a `HybridRecognizer`.

    Attributes:
        name: The name of the backend.
        model_class: Implements the training itself.
        model_settings: What `model_class.train` receives as its settings.
        job_settings: The launcher, and its limits.
        search_settings: The search with which the trained recognizers transcribe.
        seed_trainer: Trains the seed, and the initial model when none is given. Without one,
            `model_class` must train from a flat start.
        lang_directory: Needed by `train` and `train_seed`.
    """

    name: str
    model_class: type[AcousticModel]
    model_settings: object
    job_settings: JobSettings
    search_settings: SearchSettings
    seed_trainer: Trainer | None = None
    lang_directory: Path | None = None

    @property
    def training_settings(self) -> object:
        """The backend's name and settings, which determine what `train` produces."""
        return [self.name, self.model_settings]

    @property
    def front_end(self) -> FrontEnd:
        """The front end of the models that it trains."""
        return self.model_class.get_training_front_end(self.model_settings)

    def get_cache_key(self) -> object:
        """Return `training_settings` and the lang directory."""
        return [self.training_settings, self.lang_directory]

    def with_lang(self, lang_directory: Path) -> Self:
        """Return the same trainer with another lang directory."""
        seed_trainer = self.seed_trainer
        if seed_trainer is not None:
            seed_trainer = seed_trainer.with_lang(lang_directory)
        return replace(self, lang_directory=lang_directory, seed_trainer=seed_trainer)

    def prepare_features(self, dataset: DataDirectory, sample_rate: int) -> None:
        """Add the features that its models and their seed need to a measured data directory."""
        seed_trainer = self.seed_trainer
        if seed_trainer is not None:
            seed_trainer.prepare_features(dataset, sample_rate)
        if not isinstance(seed_trainer, HybridTrainer) or seed_trainer.front_end != self.front_end:
            self.front_end.prepare_features(dataset, sample_rate, self.job_settings)

    def train(
        self,
        training_sets: Sequence[TrainingSet],
        output_directory: Path,
        *,
        initial_model: Recognizer | None = None,
    ) -> HybridRecognizer:
        """Write a model directory, aligning with or continuing from `initial_model` if given."""
        if initial_model is not None:
            validate_output_path(output_directory, [initial_model.model_directory])
        front_end = self.front_end
        run_step(
            TrainAcousticModel(
                output_directory=output_directory,
                trainer=self,
                lang_directory=validate_lang_directory(self.lang_directory),
                training_sets=tuple(training_sets),
                features=tuple(
                    FeatureCache(training_set.dataset, front_end) for training_set in training_sets
                ),
                initial_model=None if initial_model is None else _get_acoustic_model(initial_model),
            )
        )
        return self.open_recognizer(output_directory)

    def train_seed(self, labeled: DataDirectory, output_directory: Path) -> Recognizer:
        """Write the model that self-training starts from."""
        if self.seed_trainer is not None:
            return self.seed_trainer.train_seed(labeled, output_directory)
        return self.train([TrainingSet(labeled)], output_directory)

    def open_recognizer(self, model_directory: Path) -> HybridRecognizer:
        """Return a model of this backend, with the trainer's lang directory."""
        return HybridRecognizer(
            model_directory=model_directory,
            model_class=self.model_class,
            lang_override=self.lang_directory,
            job_settings=self.job_settings,
            search_settings=self.search_settings,
        )

    def write_model_metadata(
        self,
        model_directory: Path,
        dataset: DataDirectory,
        *,
        sample_rate: int,
        training_seconds: float,
    ) -> None:
        """Write phones.txt, and model.json with the normalizer of `dataset`."""
        lang_directory = validate_lang_directory(self.lang_directory)
        phone_lines = (lang_directory / PHONES_FILE).read_text("utf-8").splitlines()
        write_lines(model_directory / PHONES_FILE, phone_lines)
        metadata = ModelMetadata(
            backend=self.name,
            sample_rate=sample_rate,
            normalizer=dataset.normalizer,
            lang=os.path.relpath(lang_directory.resolve(), model_directory.resolve()),
            weights=DecodingWeights(self.model_class.default_lm_weight),
            training_seconds=round(training_seconds, 2),
        )
        write_metadata(model_directory, metadata)


def _get_acoustic_model(recognizer: Recognizer) -> AcousticModel:
    recognizer = recognizer.get_trainable_model()
    if not isinstance(recognizer, HybridRecognizer):
        raise UserError(
            f"{recognizer.model_directory} is a model of backend {recognizer.name}, which has no "
            "phone alignments to train from. Give another initial model, or change the backend."
        )
    return recognizer.acoustic_model


def _list_lexicon_files(lang_directory: Path) -> list[Path]:
    return [lang_directory / name for name in ("L.fst", "words.txt", PHONES_FILE)]


def _list_label_files(training_sets: Sequence[TrainingSet]) -> list[Path]:
    return [training_set.labels_path for training_set in training_sets]


@dataclass(frozen=True, kw_only=True)
class TrainAcousticModel(Step):
    """Writes a model directory. A change of the language model alone does not repeat it.

    Attributes:
        features: The features of each of `training_sets`.
    """

    trainer: Annotated[HybridTrainer, KeyedBy(lambda trainer: trainer.training_settings)]
    lang_directory: Annotated[Path, KeyedBy(_list_lexicon_files)]
    training_sets: Annotated[Sequence[TrainingSet], KeyedBy(_list_label_files)]
    features: Sequence[FeatureCache]
    initial_model: AcousticModel | None

    @property
    @override
    def title(self) -> str:
        return "Training"

    @override
    def run(self) -> None:
        trainer = self.trainer
        initial_model = self.initial_model or self._train_initial_model()
        sample_rate = None
        if initial_model is not None:
            validate_phone_sets(initial_model.model_directory, self.lang_directory)
            sample_rate = read_metadata(initial_model.model_directory).sample_rate
        data = load_supervised_segments(self.training_sets, trainer.front_end, sample_rate)

        remove_optional_files(self.output_directory)
        trainer.model_class.train(
            TrainingRequest(
                training_sets=self.training_sets,
                data=data,
                lang_directory=self.lang_directory,
                output_directory=self.output_directory,
                initial_model=initial_model,
                settings=trainer.model_settings,
                job_settings=trainer.job_settings,
            )
        )
        trainer.write_model_metadata(
            self.output_directory,
            self.training_sets[0].dataset,
            sample_rate=data.sample_rate,
            training_seconds=data.seconds,
        )

    @override
    def get_format_1_key(self) -> str:
        input_paths = _list_lexicon_files(self.lang_directory)
        if self.initial_model is not None:
            input_paths.append(self.initial_model.model_directory)
        for features, training_set in zip(self.features, self.training_sets, strict=True):
            input_paths += [features.get_cache_key(), training_set.labels_path]
        return compute_format_1_key(input_paths, self.trainer.training_settings)

    def _train_initial_model(self) -> AcousticModel | None:
        seed_trainer = self.trainer.seed_trainer
        if seed_trainer is None:
            return None
        output_directory = self.output_directory / seed_trainer.name
        return _get_acoustic_model(seed_trainer.train(self.training_sets, output_directory))
