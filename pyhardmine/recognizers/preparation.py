"""Preparing a user's data directory for a recognizer or a trainer, without changing it."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pyhardmine.common.json_files import write_json
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.settings import Settings, TextSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.measurement import MeasuredDataset, measure_utterances
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer, is_transliterated, make_normalizer
from pyhardmine.data.utterances import Utterances
from pyhardmine.features.sample_rate import SAMPLE_RATES_FILE, choose_sample_rate
from pyhardmine.features.store import find_cached_sample_rate
from pyhardmine.formats.lexicons import find_letter_marks, read_lexicon
from pyhardmine.recognizers.protocols import Trainer

if TYPE_CHECKING:
    from pyhardmine.language import pronunciations
else:
    pronunciations = import_lazily("pyhardmine.language.pronunciations")

logger = logging.getLogger(__name__)


def choose_normalizer(utterances: Utterances, text_settings: TextSettings) -> Normalizer:
    """Return the configured normalizer, inferring each null setting from the transcripts."""
    transcripts = [utterance.text or "" for utterance in utterances.values()]
    is_enabled = text_settings.normalise
    if is_enabled is None:
        is_enabled = not is_transliterated(word for text in transcripts for word in text.split())
        if not is_enabled:
            logger.info(
                "The transcripts look transliterated, with capitals as distinct letters, so they "
                "are kept as written. See text.normalise."
            )
    language = text_settings.language
    if language is None:
        language = _detect_language(transcripts)
    return make_normalizer(replace(text_settings, language=language, normalise=is_enabled))


def _detect_language(transcripts: list[str]) -> str | None:
    normalizer = Normalizer()
    words = [word for text in transcripts for word in remove_tags(normalizer(text))]
    if pronunciations.is_english(words):
        logger.info("The transcripts look like English. --language CODE overrides this.")
        return "en"
    logger.info("The transcripts do not look like English. --language CODE overrides this.")
    return None


def resolve_text_settings(settings: Settings) -> TextSettings:
    """Fill in the null text settings that depend on the user's lexicon or language model."""
    text_settings = settings.text
    inputs = settings.inputs
    if text_settings.version == 1:
        return text_settings
    if text_settings.split_characters is None and (inputs.lexicon or inputs.arpa):
        text_settings = replace(text_settings, split_characters=False)
    if text_settings.letters is None and inputs.lexicon:
        letters = find_letter_marks(read_lexicon(Path(inputs.lexicon)))
        text_settings = replace(text_settings, letters=letters or None)
    return text_settings


def is_prepared(dataset: DataDirectory) -> bool:
    """Return whether prepare-data wrote a data directory, or it is a subset that has features."""
    return _has_sample_rates(dataset) or find_cached_sample_rate(dataset) is not None


def write_normalized_copy(
    dataset: MeasuredDataset, normalizer: Normalizer, output_directory: Path
) -> DataDirectory:
    """Write measured utterances as a data directory, with normalized transcripts."""
    utterances = dataset.utterances
    for utterance_id, utterance in utterances.items():
        if utterance.text is not None:
            utterances[utterance_id] = replace(utterance, text=" ".join(normalizer(utterance.text)))
    dataset.write(output_directory)
    write_json(output_directory / NORMALIZER_FILE, normalizer)
    return DataDirectory(output_directory)


def prepare_dataset(
    dataset: DataDirectory, normalizer: Normalizer, copy_directory: Path
) -> DataDirectory:
    """Return the data directory if it is prepared, and otherwise a measured, normalized copy.

    Relative audio paths start at the working directory. Unusable utterances are left out, and
    listed in the copy's `skipped`.
    """
    if is_prepared(dataset):
        return dataset
    measured_dataset = measure_utterances(dataset.utterances, dataset.path, Path.cwd())
    return write_normalized_copy(measured_dataset, normalizer, copy_directory)


def add_missing_features(
    datasets: Sequence[DataDirectory], trainer: Trainer, sample_rate: int | None = None
) -> None:
    """Add a trainer's features to prepared data directories.

    Args:
        datasets: One that already has features keeps their rate, since other models may need it.
        trainer: Selects the front ends.
        sample_rate: The rate for the others. By default, that of any existing features, or else
            one that suits the audio.
    """
    cached_rates = [find_cached_sample_rate(dataset) for dataset in datasets]
    if sample_rate is None:
        sample_rate = next(filter(None, cached_rates), None) or choose_sample_rate(datasets)
    for dataset, cached_rate in zip(datasets, cached_rates, strict=True):
        if _has_sample_rates(dataset):  # otherwise it is a subset, which shares its features
            trainer.prepare_features(dataset, cached_rate or sample_rate)


def _has_sample_rates(dataset: DataDirectory) -> bool:
    return (dataset.path / SAMPLE_RATES_FILE).exists()
