"""Adding words to a trained hybrid model, for local/add_words.py."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.confidence.calibrator import CALIBRATOR_FILE
from pyhardmine.decoding.export import EXPORTED_LANG_NAME
from pyhardmine.decoding.metadata import COMBINATION_FILE
from pyhardmine.formats.word_lists import read_word_list
from pyhardmine.language.lang import read_lang_dictionary
from pyhardmine.language.lang_extension import ADDED_WORDS_FILE, extend_lang
from pyhardmine.language.lm import ARPA_FILE
from pyhardmine.language.new_pronunciations import PronouncedWord, pronounce_entries
from pyhardmine.recognizers.combined import CombinedRecognizer, add_teacher
from pyhardmine.recognizers.hybrid import HybridRecognizer
from pyhardmine.recognizers.protocols import Recognizer

REQUIRED_LANG_FILES = (ARPA_FILE, "words.txt", "oov.txt", "phones/align_lexicon.txt")


@dataclass(frozen=True, kw_only=True)
class WordAdditionResult:
    """What `add_words` did.

    Attributes:
        words: Every word of the list.
        new_word_count: Those that the model lacked.
        phrase_count: The entries with several words.
        listing_path: The file that lists the words with their pronunciations.
    """

    words: dict[str, PronouncedWord]
    new_word_count: int
    phrase_count: int
    listing_path: Path


def add_words(
    recognizer: Recognizer,
    words_path: Path,
    output_directory: Path,
    *,
    lexicon_path: Path | None = None,
    boost: float = 1.0,
) -> WordAdditionResult:
    """Export a copy of a model that also recognizes the words and phrases of a list.

    Args:
        recognizer: A model with a lexicon, whose directory is not modified.
        words_path: The list. See `read_word_list`.
        output_directory: Appears atomically. It must be new, empty, or an earlier output.
        lexicon_path: A lexicon to look words up in. By default, CMUdict for English.
        boost: Multiplies the words' language model probability.
    """
    if not 0 < boost < math.inf:
        raise UserError(f"boost={boost} is out of range. Give a positive number.")
    whole_model = recognizer
    recognizer = whole_model.get_trainable_model()
    if not isinstance(recognizer, HybridRecognizer) or recognizer.lang_directory is None:
        raise UserError(
            f"{recognizer.model_directory} has backend {recognizer.name}, which has no dictionary "
            "to add words to. Fine-tune it on speech that has the words, or use a hybrid model."
        )
    lang_directory = recognizer.lang_directory
    _validate_lang_files(lang_directory)
    input_paths = [recognizer.model_directory, lang_directory, words_path]
    _validate_output_directory(output_directory, [*input_paths, *filter(None, [lexicon_path])])

    dictionary = read_lang_dictionary(lang_directory)
    metadata = recognizer.metadata
    entries = read_word_list(words_path, metadata.normalizer, set(dictionary.speech_phones))
    words = pronounce_entries(entries, dictionary, metadata.normalizer, lexicon_path)
    new_words = words.keys() - dictionary.lexicon.keys()
    phrases = list(dict.fromkeys(entry.words for entry in entries))

    with _open_staging_directory(output_directory.resolve()) as staging_directory:
        extend_lang(
            lang_directory,
            staging_directory / "lang",
            dictionary=dictionary,
            words=words,
            phrases=phrases,
            boost=boost,
            job_settings=recognizer.job_settings,
        )
        # Export caches the graph in the model's directory, so it runs on links to the input.
        _link_model(recognizer.model_directory, staging_directory / "input")
        staged_recognizer = replace(recognizer, model_directory=staging_directory / "input")
        staged_recognizer.with_lang(staging_directory / "lang").export(
            staging_directory / "output", weights=metadata.weights
        )
        if (recognizer.model_directory / CALIBRATOR_FILE).exists():
            shutil.copy(recognizer.model_directory / CALIBRATOR_FILE, staging_directory / "output")
        if isinstance(whole_model, CombinedRecognizer):
            combination_path = whole_model.model_directory / COMBINATION_FILE
            add_teacher(
                staging_directory / "output", whole_model.teacher, combination_path, new_words
            )
    return WordAdditionResult(
        words=words,
        new_word_count=len(new_words),
        phrase_count=sum(len(phrase) > 1 for phrase in phrases),
        listing_path=output_directory / EXPORTED_LANG_NAME / ADDED_WORDS_FILE,
    )


def _validate_lang_files(lang_directory: Path) -> None:
    missing_names = [name for name in REQUIRED_LANG_FILES if not (lang_directory / name).is_file()]
    if missing_names:
        raise UserError(
            f"{lang_directory} lacks {format_names(missing_names)}. Give a whole exported model, "
            "such as exp/systems/final/model."
        )


def _validate_output_directory(output_directory: Path, input_paths: list[Path]) -> None:
    resolved_output = output_directory.resolve()
    for path in input_paths:
        resolved_input = path.resolve()
        if (
            resolved_output.is_relative_to(resolved_input)
            or resolved_output in resolved_input.parents
        ):
            raise UserError(
                f"The output {output_directory} overlaps the input {path}. Choose another output."
            )
    is_earlier_output = (output_directory / EXPORTED_LANG_NAME / ADDED_WORDS_FILE).exists()
    if output_directory.exists() and any(output_directory.iterdir()) and not is_earlier_output:
        raise UserError(f"{output_directory} is not empty. Remove it, or choose another output.")


def _link_model(model_directory: Path, link_directory: Path) -> None:
    link_directory.mkdir()
    for path in model_directory.iterdir():
        if not path.name.startswith((".", "graph_")):
            (link_directory / path.name).symlink_to(path.resolve())


@contextmanager
def _open_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a directory whose subdirectory `output` replaces `output_directory` on success."""
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(prefix=".add_words.", dir=output_directory.parent))
    try:
        yield directory
        if output_directory.exists():
            output_directory.rename(directory / "previous")
        (directory / "output").rename(output_directory)
    except BaseException as error:
        has_logs = isinstance(error, UserError) and str(directory) in str(error)
        if not has_logs:  # a failed script's message refers to its logs
            shutil.rmtree(directory, ignore_errors=True)
        raise
    shutil.rmtree(directory, ignore_errors=True)
