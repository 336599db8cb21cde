"""The steps that write a pretrained model's directory: fetching, fine-tuning and exporting."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, override

from pyhardmine.common.files import write_lines
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.settings import HfSettings, JobSettings
from pyhardmine.data.sources import get_audio_signatures, get_file_signatures
from pyhardmine.data.supervision import TrainingSet
from pyhardmine.data.text import Normalizer
from pyhardmine.decoding.metadata import (
    METADATA_FILE,
    DecodingWeights,
    ModelMetadata,
    write_metadata,
)
from pyhardmine.execution.cache import compute_digest, compute_format_1_key
from pyhardmine.execution.executor import submit_job
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.execution.step import KeyedBy, Step
from pyhardmine.recognizers.hf.constants import WEIGHTS_DIGEST_FILE, WEIGHTS_DIRECTORY
from pyhardmine.recognizers.hf.shared_model import fetch_weights
from pyhardmine.recognizers.hf.source import get_cached_revision
from pyhardmine.recognizers.hf.transcription import write_skipped_utterances

if TYPE_CHECKING:
    import torch

    from pyhardmine.language import vocabulary
    from pyhardmine.recognizers.hf import examples, fine_tuning, loading
    from pyhardmine.recognizers.hf.pretrained_model import TrainableModel
else:
    vocabulary = import_lazily("pyhardmine.language.vocabulary")
    examples = import_lazily("pyhardmine.recognizers.hf.examples")
    fine_tuning = import_lazily("pyhardmine.recognizers.hf.fine_tuning")
    loading = import_lazily("pyhardmine.recognizers.hf.loading")


def _get_model_signatures(model_name: str) -> list[tuple[int, int]]:
    """Return the signatures of a local model's files. A name on the hub has none."""
    return get_file_signatures(sorted(Path(model_name).glob("*")))


def _get_model_key(model_name: str) -> object:
    return [model_name, _get_model_signatures(model_name)]


def _list_training_files(training_sets: Sequence[TrainingSet]) -> list[Path]:
    return [
        path
        for training_set in training_sets
        for path in (*training_set.dataset.audio_table_paths, training_set.labels_path)
    ]


def _get_training_audio_signatures(training_sets: Sequence[TrainingSet]) -> list[tuple[int, int]]:
    directories = [training_set.dataset.path for training_set in training_sets]
    return get_audio_signatures(directories, Path())


def _get_training_data_key(training_sets: Sequence[TrainingSet]) -> object:
    return [_list_training_files(training_sets), _get_training_audio_signatures(training_sets)]


def make_metadata(
    backend_name: str, sample_rate: int, normalizer: Normalizer, training_seconds: float
) -> ModelMetadata:
    """Return the model.json of a model that has no lexicon or language model."""
    return ModelMetadata(
        backend=backend_name,
        sample_rate=sample_rate,
        normalizer=normalizer,
        lang=None,
        weights=DecodingWeights(lm_weight=0),
        training_seconds=round(training_seconds, 2),
    )


@dataclass(frozen=True, kw_only=True)
class TrainPretrainedModel(Step):
    """Writes a model directory from a pretrained model, fine-tuned if there is training data.

    Attributes:
        backend_name: The backend to record in model.json.
        model_name: A name on the hub, or a directory that transformers saved.
        initial_directory: A model directory to start from, instead of `model_name`.
        training_sets: Non-empty data directories, and their supervision.
        fine_tuning_settings: None if there are no training sets.
        normalizer: Applied to the model's output.
        keywords_path: The words and phrases that decoding favors.
    """

    backend_name: str
    model_name: Annotated[str, KeyedBy(_get_model_key)]
    initial_directory: Path | None
    training_sets: Annotated[Sequence[TrainingSet], KeyedBy(_get_training_data_key)]
    fine_tuning_settings: HfSettings | None
    normalizer: Normalizer
    job_settings: JobSettings
    keywords_path: Path | None = None

    @property
    @override
    def title(self) -> str:
        return "Training" if self.training_sets else f"Fetching {self.model_name}"

    @override
    def run(self) -> None:
        # The scratch directory keeps the checkpoint only for a run with the same key.
        with open_scratch_directory(
            self.output_directory, self.job_settings, resumable=True, requires_kaldi=False
        ) as scratch_directory:
            job_directory = scratch_directory.path / "fit"
            job_directory.mkdir(exist_ok=True)
            job = partial(self._run_job, job_directory)
            submit_job(job, job_directory, self.job_settings, neural=True)

    @override
    def has_outputs(self) -> bool:
        return (self.output_directory / WEIGHTS_DIRECTORY).is_dir()

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key(
            [self.initial_directory, *_list_training_files(self.training_sets)],
            [
                self.fine_tuning_settings or self.model_name,
                self.normalizer,
                _get_model_signatures(self.model_name),
                _get_training_audio_signatures(self.training_sets),
            ],
        )

    def _run_job(self, job_directory: Path) -> None:
        weights_directory = self.output_directory / WEIGHTS_DIRECTORY
        training_seconds = 0.0
        with loading.configure_libraries(self.job_settings) as device:
            model = self._load_initial_model(device)
            if self.fine_tuning_settings is not None:
                dataset = examples.write_clip_dataset(
                    self.training_sets, model, job_directory / "audio"
                )
                write_skipped_utterances(self.output_directory, dataset.skipped)
                fine_tuning.fine_tune_model(
                    model, dataset, self.fine_tuning_settings, job_directory / "checkpoint"
                )
                training_seconds = dataset.seconds
            if self.keywords_path is not None:
                model.set_keywords(vocabulary.read_keywords(self.keywords_path, self.normalizer))
            shutil.rmtree(weights_directory, ignore_errors=True)
            model.save_weights(weights_directory)

        write_lines(
            self.output_directory / WEIGHTS_DIGEST_FILE, [compute_digest(weights_directory)]
        )
        metadata = make_metadata(
            self.backend_name, model.sample_rate, self.normalizer, training_seconds
        )
        write_metadata(self.output_directory, metadata)

    def _load_initial_model(self, device: torch.device) -> TrainableModel:
        """Load the model to start from. Its config, which is saved with it, records its origin."""
        if self.initial_directory is not None:
            source = str(fetch_weights(self.initial_directory))
            return loading.load_pretrained_model(source, self.normalizer, device)
        model = loading.import_pretrained_model(self.model_name, self.normalizer, device)
        config = model.network.config
        config.source_model = self.model_name
        config.source_revision = get_cached_revision(self.model_name)
        return model


@dataclass(frozen=True, kw_only=True)
class ExportPretrainedModel(Step):
    """Copies the files that decoding needs."""

    model_directory: Path

    @override
    def run(self) -> None:
        weights_directory = self.output_directory / WEIGHTS_DIRECTORY
        shutil.rmtree(weights_directory, ignore_errors=True)
        shutil.copytree(self.model_directory / WEIGHTS_DIRECTORY, weights_directory)
        for name in (METADATA_FILE, WEIGHTS_DIGEST_FILE):
            shutil.copy(self.model_directory / name, self.output_directory)

    @override
    def has_outputs(self) -> bool:
        return (self.output_directory / WEIGHTS_DIRECTORY).is_dir()

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key([self.model_directory])
