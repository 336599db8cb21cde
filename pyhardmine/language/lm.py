"""A lang directory's language model. Words without text get only back-off probability."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from math import log10
from pathlib import Path

import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_lines
from pyhardmine.common.messages import show_progress
from pyhardmine.config.settings import JobSettings, LanguageModelSettings
from pyhardmine.data.tags import UNKNOWN_WORD, remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.execution.executor import submit_job
from pyhardmine.execution.scratch import ScratchDirectory, open_scratch_directory
from pyhardmine.formats.arpa import MIN_LOG_PROBABILITY, ArpaModel, format_arpa_lines
from pyhardmine.formats.const_arpa import write_const_arpa
from pyhardmine.formats.ngram_trie import NgramTrie
from pyhardmine.language.encoded_text import EncodedText
from pyhardmine.language.kneser_ney import compute_backoff_weights, estimate_probabilities
from pyhardmine.language.lang import read_symbols
from pyhardmine.language.ngram_counts import MAX_TOKEN_COUNT, NgramCounts, count_ngrams
from pyhardmine.language.pruning import prune_model

logger = logging.getLogger(__name__)

ARPA_FILE = "lm.arpa.gz"
RESCORING_FILE = "G.carpa"
SENTENCE_MARKERS = ("<s>", "</s>")
MAX_UNSEEN_MASS = 0.5
ZIPF_EXPONENT = -1.5
MIN_LOGGED_SIZE = 1_000_000
"""From this many tokens or n-grams, each phase is logged."""
_TEXT_FILE = "text.int32"


def estimate_language_model(
    text: EncodedText | Iterable[Sequence[str]],
    vocabulary: Sequence[str],
    lang_directory: Path,
    lm_settings: LanguageModelSettings,
    job_settings: JobSettings,
    *,
    spellings: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Add a Kneser-Ney model to a lang directory.

    Args:
        text: The sentences. Words outside `vocabulary` count as <unk>.
        vocabulary: The lang directory's words, most frequent first.
        lang_directory: Has words.txt, and receives the models.
        lm_settings: The orders, and the size limit.
        job_settings: Where to estimate and compile.
        spellings: The subword units that replace some words of `text`.
    """
    if not isinstance(text, EncodedText):
        text = EncodedText(text)
    inputs = {"lang": lang_directory}
    with open_scratch_directory(lang_directory, job_settings, inputs=inputs) as scratch_directory:
        lm_directory = scratch_directory.path / "lm"
        lm_directory.mkdir()
        symbol_ids = read_symbols(lang_directory / "words.txt")
        _write_text(lm_directory / _TEXT_FILE, text, vocabulary, spellings or {}, symbol_ids)
        job = partial(_estimate_models, lm_directory, vocabulary, symbol_ids, lm_settings)
        submit_job(job, lm_directory, job_settings)
        scratch_directory.run_script("steps/compile_arpa.sh", "lang", "lm")
        _move_models(scratch_directory, lang_directory, lm_settings)


def _write_text(
    path: Path,
    text: EncodedText,
    vocabulary: Sequence[str],
    spellings: Mapping[str, Sequence[str]],
    symbol_ids: Mapping[str, int],
) -> None:
    """Write the input of `count_ngrams`, as raw int32."""
    word_ids = {word: symbol_ids[word] for word in vocabulary}

    def get_symbol_ids(word: str) -> list[int]:
        symbols = spellings.get(word, [word])
        return [word_ids.get(symbol, symbol_ids[UNKNOWN_WORD]) for symbol in symbols]

    token_count = 0
    with path.open("wb") as stream:
        for block in text.iterate_symbol_ids(
            get_symbol_ids, start_id=symbol_ids["<s>"], end_id=symbol_ids["</s>"]
        ):
            stream.write(block.data)
            token_count += len(block)
    if not 0 < token_count <= MAX_TOKEN_COUNT:
        raise UserError(
            f"The language model's text has {token_count:,} words and sentence markers, but needs "
            f"from 1 to {MAX_TOKEN_COUNT:,}. Give another --lm-text, or a model with --arpa."
        )


def _estimate_models(
    lm_directory: Path,
    vocabulary: Sequence[str],
    symbol_ids: Mapping[str, int],
    lm_settings: LanguageModelSettings,
) -> None:
    """Count the text in `lm_directory` once, and write both models there."""
    text = np.fromfile(lm_directory / _TEXT_FILE, np.int32)
    log_level = _get_log_level(len(text))
    logger.log(log_level, "  Counting the n-grams of %s tokens.", f"{len(text):,}")
    ngrams = count_ngrams(
        text,
        order=max(lm_settings.order, lm_settings.rescoring_order or 0),
        symbol_count=len(symbol_ids),
        end_id=symbol_ids["</s>"],
    )
    del text
    estimate_model = partial(_estimate_model, ngrams, vocabulary, symbol_ids, lm_settings)
    if lm_settings.rescoring_order is not None:
        logger.log(log_level, "  Estimating the %d-gram model.", lm_settings.rescoring_order)
        write_const_arpa(lm_directory / RESCORING_FILE, estimate_model(lm_settings.rescoring_order))
    logger.log(log_level, "  Estimating and pruning the %d-gram model.", lm_settings.order)
    model = prune_model(estimate_model(lm_settings.order), lm_settings.max_ngrams)
    write_lines(lm_directory / "lm.arpa", format_arpa_lines(model.to_arpa(list(symbol_ids))))


def _get_log_level(size: int) -> int:
    return logging.INFO if size >= MIN_LOGGED_SIZE else logging.DEBUG


def _estimate_model(
    ngrams: NgramCounts,
    vocabulary: Sequence[str],
    symbol_ids: Mapping[str, int],
    lm_settings: LanguageModelSettings,
    order: int,
) -> NgramTrie:
    """Estimate an unpruned model, with unigrams for the words that the text lacks."""
    word_counts = ngrams.counts[0][[symbol_ids[word] for word in vocabulary]]
    unseen_probabilities = _estimate_unseen_probabilities(
        list(compress(vocabulary, word_counts == 0)),
        seen_count=int(np.count_nonzero(word_counts)),
        singleton_count=int(np.count_nonzero(word_counts == 1)),
        singleton_probability=1 / len(ngrams.tables[0]),  # Kneser-Ney unigrams count bigram types
        lm_settings=lm_settings,
    )
    probabilities = estimate_probabilities(ngrams, order)
    probabilities[0] *= 1 - sum(unseen_probabilities.values())
    unseen_ids = [symbol_ids[word] for word in unseen_probabilities]
    probabilities[0][unseen_ids] = list(unseen_probabilities.values())
    tables = ngrams.tables[: order - 1]
    return NgramTrie(
        tables,
        probabilities,
        compute_backoff_weights(tables, probabilities),
        start_id=symbol_ids["<s>"],
        end_id=symbol_ids["</s>"],
    )


def map_arpa_spellings(model: ArpaModel, normalizer: Normalizer) -> dict[str, str]:
    """Map a model's words to their normalized spellings, most probable first.

    Of words with one normalized spelling, such as "The" and "the", only the most probable is kept.
    """
    words_by_spelling: dict[str, str] = {}
    for _, word, _ in sorted(model[0], key=lambda unigram: -unigram[0]):
        spellings = remove_tags(normalizer(word))
        if len(spellings) == 1 and word.split() == [word]:
            words_by_spelling.setdefault(spellings[0], word)
    return {word: spelling for spelling, word in words_by_spelling.items()}


def import_language_model(
    model: ArpaModel,
    spellings: Mapping[str, str],
    vocabulary: Sequence[str],
    lang_directory: Path,
    lm_settings: LanguageModelSettings,
    job_settings: JobSettings,
) -> None:
    """Add a user's model to a lang directory, restricted and extended to the vocabulary.

    `spellings` comes from `map_arpa_spellings`. Rescoring, when it is set, uses the unpruned
    model, whatever its order.
    """
    dictionary_words = set(vocabulary)
    kept_spellings = {
        word: spelling for word, spelling in spellings.items() if spelling in dictionary_words
    }
    for _, word, _ in model[0]:
        if word.lower() in SENTENCE_MARKERS:
            kept_spellings[word] = word.lower()
    modeled_words = set(kept_spellings.values())
    probabilities = _estimate_unseen_probabilities(
        [word for word in vocabulary if word not in modeled_words],
        seen_count=len(spellings),
        # The model has no counts. In most text, about half of the distinct words occur once.
        singleton_count=len(spellings) // 2,
        singleton_probability=min(
            10**log_probability
            for log_probability, word, _ in model[0]
            if word in spellings and log_probability > MIN_LOG_PROBABILITY
        ),
        lm_settings=lm_settings,
    )
    extended_model = _add_unigrams(_respell_ngrams(model, kept_spellings), probabilities)
    ngram_count = sum(map(len, extended_model))
    log_level = _get_log_level(ngram_count)
    inputs = {"lang": lang_directory}
    with open_scratch_directory(lang_directory, job_settings, inputs=inputs) as scratch_directory:
        logger.log(log_level, "  Renormalizing and pruning %s n-grams.", f"{ngram_count:,}")
        lines = show_progress(format_arpa_lines(extended_model), "n-grams", ngram_count)
        write_lines(scratch_directory.path / "lm/extended.arpa", lines)
        scratch_directory.run_script("steps/prune_arpa.sh", "lm", max_ngrams=lm_settings.max_ngrams)
        scratch_directory.run_script("steps/compile_arpa.sh", "lang", "lm")
        if lm_settings.rescoring_order is not None:
            logger.log(log_level, "  Compiling the rescoring model.")
            scratch_directory.run_script("steps/compile_rescoring_lm.sh", "lang", "lm")
        _move_models(scratch_directory, lang_directory, lm_settings)


def _respell_ngrams(model: ArpaModel, spellings: Mapping[str, str]) -> ArpaModel:
    """Respell the n-grams whose words all have a spelling, and drop the others."""
    respelled_model = []
    for ngrams in model:
        respelled_ngrams = []
        for log_probability, text, backoff in ngrams:
            words = text.split(" ")
            if all(map(spellings.__contains__, words)):
                respelled_text = " ".join(map(spellings.__getitem__, words))
                respelled_ngrams.append((log_probability, respelled_text, backoff))
        if respelled_ngrams:
            respelled_model.append(respelled_ngrams)
    return respelled_model


def _estimate_unseen_probabilities(
    unseen_words: Sequence[str],
    *,
    seen_count: int,
    singleton_count: int,
    singleton_probability: float,
    lm_settings: LanguageModelSettings,
) -> dict[str, float]:
    """Return unigram probabilities for the dictionary's words that the model lacks, except <unk>.

    By Good-Turing, unseen words together are as probable as the words seen once. They share that
    mass by Zipf's law or uniformly, and none is more probable than a word seen once.

    Args:
        unseen_words: Most frequent first.
        seen_count: The number of distinct words that the model has, which outrank these.
        singleton_count: The number of words seen once.
        singleton_probability: The probability of each of those.
        lm_settings: `added_words` chooses between Zipf's law and a uniform distribution.
    """
    words = [word for word in unseen_words if word != UNKNOWN_WORD]
    if not words:
        return {}
    equivalent_singletons = min(max(1, singleton_count), len(words))
    mass = min(equivalent_singletons * singleton_probability, MAX_UNSEEN_MASS)
    if lm_settings.added_words == "ranked":
        weights = [(seen_count + rank) ** ZIPF_EXPONENT for rank in range(len(words))]
    else:
        weights = [1.0] * len(words)
    scale = mass / sum(weights)
    return {
        word: min(weight * scale, singleton_probability)
        for word, weight in zip(words, weights, strict=True)
    }


def _add_unigrams(model: ArpaModel, probabilities: Mapping[str, float]) -> ArpaModel:
    """Add unigrams and renormalize the others. Compilation recomputes the back-off weights."""
    total = sum(10**log_probability for log_probability, word, _ in model[0] if word != "<s>")
    log_scale = log10((1 - sum(probabilities.values())) / total)
    unigrams = [(log10(probability), word, "") for word, probability in probabilities.items()]
    for log_probability, word, backoff in model[0]:
        if word == "<s>":
            unigrams.append((log_probability, word, backoff))
        else:
            unigrams.append((log_probability + log_scale, word, backoff))
    return [unigrams, *model[1:]]


def _move_models(
    scratch_directory: ScratchDirectory, lang_directory: Path, lm_settings: LanguageModelSettings
) -> None:
    (lang_directory / RESCORING_FILE).unlink(missing_ok=True)
    names = [ARPA_FILE, "G.fst"]
    if lm_settings.rescoring_order is not None:
        names.append(RESCORING_FILE)
    for name in names:
        scratch_directory.move_output(f"lm/{name}", lang_directory / name)


def find_language_model(directory: Path | None) -> Path | None:
    """Return the ARPA file in a lang or hypothesis directory, if there is one."""
    if directory is None or not (directory / ARPA_FILE).exists():
        return None
    return directory / ARPA_FILE
