"""Loading, training and running recognizers: the public functions, and those of the commands."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import validate_output_path
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.loading import load_settings
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import TrainingSet
from pyhardmine.data.text import Normalizer, make_normalizer
from pyhardmine.decoding.metadata import METADATA_FILE
from pyhardmine.execution.cache import compute_fingerprint
from pyhardmine.features.sample_rate import choose_sample_rate
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.registry import (
    create_trainer,
    get_backend,
    open_recognizer,
)

if TYPE_CHECKING:
    from pyhardmine.features import mfcc
    from pyhardmine.language import build
    from pyhardmine.recognizers import (
        long_utterances,
        preparation,
        pretrained,
        transcript_files,
        transcription,
        transcription_input,
    )
else:
    pretrained = import_lazily("pyhardmine.recognizers.pretrained")
    long_utterances = import_lazily("pyhardmine.recognizers.long_utterances")
    mfcc = import_lazily("pyhardmine.features.mfcc")
    build = import_lazily("pyhardmine.language.build")
    preparation = import_lazily("pyhardmine.recognizers.preparation")
    transcription = import_lazily("pyhardmine.recognizers.transcription")
    transcript_files = import_lazily("pyhardmine.recognizers.transcript_files")
    transcription_input = import_lazily("pyhardmine.recognizers.transcription_input")

HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
TRANSFORMERS_CONFIG_FILE = "config.json"


def load_recognizer(
    path_or_name: str | Path,
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    settings: Settings | None = None,
    lang_directory: str | Path | None = None,
) -> Recognizer:
    """Open a trained or pretrained recognizer.

    Args:
        path_or_name: A model directory; or a Whisper or CTC model, as a Hugging Face hub name or
            a directory that transformers saved. The latter is converted once, into
            `$XDG_CACHE_HOME/pyhardmine/models`.
        device: Where a pretrained model runs. "auto" follows `settings.jobs.gpu`. WFST decoding
            always runs on the CPU.
        settings: Supplies `jobs` and `decoding.test`. By default, the default preset.
        lang_directory: A lexicon and language model to use instead of the model's own.

    Example:
        >>> recognizer = load_recognizer("exp/systems/final/model")
        >>> hypotheses = recognizer.transcribe(load_dataset("data/test"))
    """
    settings = _select_device(settings or load_settings(), device)
    if _is_pretrained_model(path_or_name):
        return _load_pretrained_model(path_or_name, settings)
    lang_path = None if lang_directory is None else Path(lang_directory)
    return open_recognizer(Path(path_or_name), settings, lang_path)


def train_recognizer(
    training_sets: Sequence[TrainingSet | DataDirectory | str | Path],
    output_directory: str | Path,
    *,
    settings: Settings,
    initial_model: Recognizer | str | Path | None = None,
    lang_directory: str | Path | None = None,
) -> Recognizer:
    """Train a model of `settings.backend`, unless the output directory is up to date.

    A data directory that prepare-data wrote gains any features that it lacks. Any other is left
    unchanged, and is prepared under `output_directory/data`.

    Args:
        training_sets: Data directories with transcripts, or `TrainingSet`s with other supervision.
        output_directory: The model directory to write.
        settings: The backend, and its settings.
        initial_model: A model to align with or to continue from, as `load_recognizer` takes it.
        lang_directory: By default, the initial model's. Without either, one is built from the
            first set's transcripts, in `output_directory/lang`.
    """
    if not training_sets:
        raise UserError("training_sets is empty. Give at least one data directory.")
    output_path = Path(output_directory)
    input_sets = [_make_training_set(training_set) for training_set in training_sets]
    validate_output_path(output_path, [training_set.dataset.path for training_set in input_sets])
    trainer = create_trainer(settings)
    if isinstance(initial_model, str | Path):
        initial_model = load_recognizer(initial_model, settings=settings)

    if initial_model is None:
        normalizer = _choose_normalizer(input_sets[0].dataset, settings)
        sample_rate = settings.features.sample_rate
    else:
        normalizer = initial_model.metadata.normalizer
        sample_rate = initial_model.metadata.sample_rate
        lang_directory = lang_directory or initial_model.lang_directory
    prepared_sets = [
        TrainingSet(
            preparation.prepare_dataset(
                training_set.dataset, normalizer, output_path / "data" / str(set_number)
            ),
            training_set.supervision_path,
        )
        for set_number, training_set in enumerate(input_sets, 1)
    ]
    datasets = [training_set.dataset for training_set in prepared_sets]
    preparation.add_missing_features(datasets, trainer, sample_rate)

    if get_backend(trainer.name).uses_lexicon:
        if lang_directory is None:
            lang_directory = _build_default_lang(datasets[0], output_path, settings)
        validate_output_path(output_path, [Path(lang_directory)])
        trainer = trainer.with_lang(Path(lang_directory))
    return trainer.train(prepared_sets, output_path, initial_model=initial_model)


def make_features(data_directories: Sequence[str | Path], *, settings: Settings) -> int:
    """Add the backend's features to prepared data directories, and return their sample rate."""
    datasets = [DataDirectory(path) for path in data_directories]
    nonempty_datasets = [dataset for dataset in datasets if not dataset.is_empty]
    sample_rate = settings.features.sample_rate or choose_sample_rate(nonempty_datasets)
    add_features(datasets, sample_rate, settings=settings)
    return sample_rate


def add_features(
    datasets: Sequence[DataDirectory], sample_rate: int, *, settings: Settings
) -> None:
    """Add the backend's features at `sample_rate`, in Hz, to prepared data directories."""
    trainer = create_trainer(settings)
    for dataset in datasets:
        trainer.prepare_features(dataset, sample_rate)
        # run.sh and Kaldi's tools expect feats.scp, whichever features the backend reads.
        if get_backend(settings.backend).uses_lexicon:
            mfcc.add_kaldi_features(dataset, sample_rate, settings.jobs)


def train_model(
    labeled: Path,
    lang_directory: Path,
    output_directory: Path,
    *,
    settings: Settings,
    initial_model: Path | None = None,
    additional_sets: Sequence[tuple[Path, Path]] = (),
) -> Recognizer:
    """Train on data directories that have features. With neither optional input, train a seed.

    Args:
        labeled: A data directory with transcripts.
        lang_directory: Ignored by a backend without a lexicon.
        output_directory: The model directory to write.
        settings: The backend, and its settings.
        initial_model: A model directory to align with or to continue from.
        additional_sets: Pairs of a data directory and its supervision file.
    """
    training_sets = [TrainingSet(DataDirectory(labeled))]
    for data_directory, supervision_path in additional_sets:
        training_sets.append(TrainingSet(DataDirectory(data_directory), supervision_path))
    input_paths = [lang_directory, *(training_set.dataset.path for training_set in training_sets)]
    if initial_model is not None:
        input_paths.append(initial_model)
    validate_output_path(output_directory, input_paths)

    trainer = create_trainer(settings, lang_directory)
    if initial_model is not None:
        recognizer = open_recognizer(initial_model, settings)
        return trainer.train(training_sets, output_directory, initial_model=recognizer)
    if additional_sets:
        return trainer.train(training_sets, output_directory)
    return trainer.train_seed(training_sets[0].dataset, output_directory)


def transcribe_input(
    model_directory: Path,
    input_path: Path,
    output_directory: Path,
    *,
    settings: Settings,
    align: bool = False,
    formats: Collection[str] = (),
) -> None:
    """Write `text`, `ctm` and `skipped` for an input, which is left unchanged.

    Args:
        model_directory: Any model.
        input_path: An audio file, a directory of them, a manifest or a data directory.
        output_directory: For audio files, it also gets `segments` and `utt2spk`.
        settings: The jobs, the search, and the options of `inputs` that describe a corpus.
        align: Time the words of the input's transcripts, instead of decoding.
        formats: Of srt, vtt, json, textgrid and eaf, in which to write each recording too.
    """
    recognizer = open_recognizer(model_directory, settings)
    transcription.validate_output_directory(output_directory, input_path)
    source = transcription_input.load_transcription_input(
        input_path,
        output_directory,
        settings.inputs,
        align=align,
        whole_sentences=long_utterances.needs_whole_sentences(recognizer),
    )
    if formats:
        transcript_files.validate_no_overwriting(output_directory, source.output_names, formats)
    transcription.write_transcription(
        recognizer,
        source.dataset,
        output_directory,
        settings.decoding.test,
        settings.jobs,
        align=align,
    )
    source.copy_tables(output_directory)
    if formats:
        transcript_files.write_transcript_files(recognizer, output_directory, source.media, formats)


def _select_device(settings: Settings, device: str) -> Settings:
    if device == "auto":
        return settings
    if device not in ("cpu", "cuda"):
        raise UserError(f"device={device!r} is not supported. Use 'auto', 'cpu' or 'cuda'.")
    return replace(settings, jobs=replace(settings.jobs, gpu=device == "cuda"))


def _is_pretrained_model(path_or_name: str | Path) -> bool:
    path = Path(path_or_name)
    if path.exists():
        return (path / TRANSFORMERS_CONFIG_FILE).is_file() and not (path / METADATA_FILE).exists()
    return isinstance(path_or_name, str) and HUB_NAME_PATTERN.fullmatch(path_or_name) is not None


def _load_pretrained_model(path_or_name: str | Path, settings: Settings) -> Recognizer:
    path = Path(path_or_name)
    model_name = str(path.resolve()) if path.exists() else str(path_or_name)
    normalizer = make_normalizer(settings.text)
    cache_root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory_name = f"{Path(model_name).name}-{compute_fingerprint([model_name, normalizer])}"
    model_directory = cache_root / "pyhardmine/models" / directory_name
    return pretrained.fetch_pretrained_recognizer(model_name, model_directory, settings, normalizer)


def _make_training_set(source: TrainingSet | DataDirectory | str | Path) -> TrainingSet:
    if isinstance(source, TrainingSet):
        return source
    if isinstance(source, DataDirectory):
        return TrainingSet(source)
    return TrainingSet(DataDirectory(source))


def _choose_normalizer(dataset: DataDirectory, settings: Settings) -> Normalizer:
    if preparation.is_prepared(dataset):
        return dataset.normalizer
    return preparation.choose_normalizer(
        dataset.utterances, preparation.resolve_text_settings(settings)
    )


def _build_default_lang(labeled: DataDirectory, output_directory: Path, settings: Settings) -> Path:
    lang_directory = output_directory / "lang"
    build.build_lang(
        labeled,
        output_directory / "dict",
        lang_directory,
        size=settings.dictionary.large,
        settings=settings,
    )
    return lang_directory
