"""Expanding a user's Kaldi dict directory, for local/expand_dict.py."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pyhardmine.common.files import validate_output_path
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.tables import read_transcripts, write_table
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer, make_normalizer, make_text_settings
from pyhardmine.execution.resources import LOCAL_LAUNCHER, has_program
from pyhardmine.formats.lexicons import Lexicon, add_pronunciations, read_lexicon
from pyhardmine.language import g2p, vocabulary
from pyhardmine.language.dictionary import Dictionary, read_dictionary, write_dictionary
from pyhardmine.language.pronunciations import look_up_pronunciations

logger = logging.getLogger(__name__)

G2P_JOB_SETTINGS = JobSettings(nj=None, cmd=LOCAL_LAUNCHER, retries=0, gpu=False, threads=1)

type CaseConverter = Callable[[str], str]


@dataclass(frozen=True, kw_only=True)
class ExpansionResult:
    """What `expand_dictionary` did.

    Attributes:
        original_word_count: Words before.
        word_count: Words after.
        predicted_count: Added words whose pronunciation G2P predicted.
        predictions_path: The file that lists those.
        skipped_count: Candidates that could not be added.
        skipped_path: The file that lists those, with reasons.
        oov_rates: The out-of-vocabulary rate before and after, in percent, if it was requested.
    """

    original_word_count: int
    word_count: int
    predicted_count: int
    predictions_path: Path
    skipped_count: int
    skipped_path: Path
    oov_rates: tuple[float, float] | None


def expand_dictionary(
    input_directory: Path,
    output_directory: Path,
    *,
    lexicon_path: Path,
    size: int | None = None,
    words_path: Path | None = None,
    rank_text_path: Path | None = None,
    language: str = "en",
    oov_text_path: Path | None = None,
    use_g2p: bool = True,
) -> ExpansionResult:
    """Add words to a dict directory, keeping its phone set and its letter case.

    With neither `size` nor `words_path`, the whole lexicon is added.

    Args:
        input_directory: The dict directory to start from, which is not modified.
        output_directory: The new dict directory.
        lexicon_path: The source of pronunciations.
        size: Add the lexicon's most frequent words until there are this many.
        words_path: Words to add, whatever the size.
        rank_text_path: Text whose word frequencies rank the lexicon's words.
        language: The language whose general frequencies rank the remaining words.
        oov_text_path: A Kaldi text file on which to measure the out-of-vocabulary rate.
        use_g2p: Predict pronunciations for those of `words_path` that the lexicon lacks.
    """
    validate_output_path(output_directory, [input_directory])
    if lexicon_path.name == "lexicon.txt":
        validate_output_path(output_directory, [lexicon_path.parent])
    original_dictionary = read_dictionary(input_directory)
    convert_case = _detect_case(original_dictionary)
    lexicon: Lexicon = {}
    for word, pronunciations in read_lexicon(lexicon_path).items():
        add_pronunciations(lexicon, convert_case(word), pronunciations)
    look_up = partial(look_up_pronunciations, lexicon=lexicon)

    dictionary = original_dictionary
    skipped_words: dict[str, str] = {}
    predictions: Lexicon = {}
    if words_path is not None:
        phrases = vocabulary.read_keywords(words_path, Normalizer(enabled=False))
        requested_words = [convert_case(word) for phrase in phrases for word in phrase]
        if use_g2p:
            unknown_words = {word for word in requested_words if not look_up(word)}
            predictions = _predict_new_words(unknown_words, lexicon, dictionary, output_directory)
        dictionary, skipped_words = vocabulary.extend_dictionary(
            dictionary, requested_words, lambda word: predictions.get(word) or look_up(word)
        )
    if size is not None:
        candidates = _rank_lexicon(lexicon, rank_text_path, language, convert_case)
    else:
        candidates = iter(lexicon if words_path is None else ())
    dictionary, skipped_candidates = vocabulary.extend_dictionary(
        dictionary, candidates, look_up, size
    )
    skipped_words |= skipped_candidates

    skipped_path = output_directory / vocabulary.SKIPPED_WORDS_FILE
    used_predictions = {word: predictions[word] for word in predictions.keys() & dictionary.lexicon}
    write_dictionary(output_directory, dictionary)
    write_table(skipped_path, skipped_words)
    g2p.write_predictions(output_directory, used_predictions)

    oov_rates = None
    if oov_text_path is not None:
        transcripts = read_transcripts(oov_text_path).values()
        tokens = [convert_case(word) for words in transcripts for word in remove_tags(words)]
        oov_rates = (
            vocabulary.compute_oov_rate(tokens, original_dictionary.lexicon),
            vocabulary.compute_oov_rate(tokens, dictionary.lexicon),
        )
    return ExpansionResult(
        original_word_count=original_dictionary.word_count,
        word_count=dictionary.word_count,
        predicted_count=len(used_predictions),
        predictions_path=output_directory / g2p.PREDICTIONS_FILE,
        skipped_count=len(skipped_words),
        skipped_path=skipped_path,
        oov_rates=oov_rates,
    )


def _detect_case(dictionary: Dictionary) -> CaseConverter:
    """Return the conversion to the dictionary's letter case, or the identity if that is mixed."""
    text = "".join(word for word in remove_tags(dictionary.lexicon) if not word.startswith("!"))
    if text.isupper():
        return str.upper
    if text.islower():
        return str.lower
    return str


def _predict_new_words(
    words: set[str], lexicon: Lexicon, dictionary: Dictionary, log_directory: Path
) -> Lexicon:
    if not has_program("baumwelchtrain"):
        logger.warning("OpenGrm is not on PATH, so no pronunciation will be predicted.")
        return {}
    new_words = words - dictionary.lexicon.keys()
    training_lexicon = lexicon | dictionary.lexicon
    return g2p.predict_pronunciations(new_words, training_lexicon, log_directory, G2P_JOB_SETTINGS)


def _rank_lexicon(
    lexicon: Lexicon, rank_text_path: Path | None, language: str, convert_case: CaseConverter
) -> Iterator[str]:
    """Yield the lexicon's words by frequency in the text, then in the language, then the rest."""
    text_ranking = []
    if rank_text_path is not None:
        normalizer = make_normalizer(make_text_settings(language))
        text_ranking = vocabulary.rank_file_words(rank_text_path, normalizer)
    for ranking in (text_ranking, vocabulary.iterate_common_words(language)):
        yield from (word for word in map(convert_case, ranking) if word in lexicon)
    yield from lexicon
