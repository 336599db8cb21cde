"""Adding words and phrases to a compiled lang directory, without its language model's text.

Probabilities are only ever added or increased. The models are not renormalized, so every other
n-gram keeps its score, and the decoding weights that were tuned on dev remain valid.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

from pyhardmine.common.files import read_document, write_lines
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.data.tags import RESERVED_SYMBOLS, is_tag
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.formats.arpa import ArpaModel, ArpaNgram, format_arpa_lines, read_arpa
from pyhardmine.formats.const_arpa import ConstArpaModel
from pyhardmine.language.dictionary import Dictionary
from pyhardmine.language.lang import read_symbols, write_lang
from pyhardmine.language.lm import ARPA_FILE, RESCORING_FILE
from pyhardmine.language.new_pronunciations import PronouncedWord, PronunciationSource

ADDED_WORDS_FILE = "added_words.txt"
UNIGRAM_MASS_QUANTILE = 0.35
"""A new word is as probable as the word at which the most probable ones reach this mass."""
MAX_ADDED_MASS = 0.2
"""Of all the new unigrams together, before `boost`."""
MAX_SUCCESSOR_MASS = 0.5
"""Of the bigrams that are added after one word."""

type BigramLogProbabilities = dict[str, dict[str, float]]
"""Log10 probabilities by the first word, and then by the second."""


def extend_lang(
    input_directory: Path,
    output_directory: Path,
    *,
    dictionary: Dictionary,
    words: Mapping[str, PronouncedWord],
    phrases: Collection[tuple[str, ...]],
    boost: float,
    job_settings: JobSettings,
) -> None:
    """Write a lang directory with more words. Existing words and phones keep their ids.

    Args:
        input_directory: The lang directory to start from, which is not modified.
        output_directory: The new lang directory.
        dictionary: That of `input_directory`.
        words: Every word of `phrases`.
        phrases: Single words, or sequences that also get bigrams.
        boost: Multiplies the probability of each of `phrases`.
        job_settings: Where to compile.
    """
    lexicon = dict(dictionary.lexicon)
    for word, (pronunciations, _) in words.items():
        lexicon[word] = list(dict.fromkeys([*lexicon.get(word, []), *pronunciations]))

    model = read_arpa(input_directory / ARPA_FILE)
    log_probability = choose_log_probability(model[0], len(words), boost)
    unigrams = dict.fromkeys(words, log_probability)
    increase_unigrams(model, unigrams)
    bigrams = _choose_bigrams(model[0], phrases, log_probability)
    increase_bigrams(model, bigrams)
    write_extended_lang(
        input_directory,
        output_directory,
        dictionary=replace(dictionary, lexicon=lexicon),
        model=model,
        unigrams=unigrams,
        bigrams=bigrams,
        job_settings=job_settings,
    )
    _record_words(input_directory, output_directory, words)


def write_extended_lang(
    input_directory: Path,
    output_directory: Path,
    *,
    dictionary: Dictionary,
    model: ArpaModel,
    unigrams: Mapping[str, float],
    bigrams: BigramLogProbabilities,
    job_settings: JobSettings,
) -> None:
    """Compile an extended dictionary and first-pass model, with the input's word ids.

    `model` already has the log10 probabilities `unigrams` and `bigrams`. They are added to the
    input's rescoring model, if it has one.
    """
    write_lang(
        dictionary,
        read_document(input_directory / "oov.txt").strip(),
        output_directory,
        job_settings,
        existing_symbols=list(read_symbols(input_directory / "words.txt")),
    )
    _compile_grammar(model, output_directory, job_settings)
    (output_directory / RESCORING_FILE).unlink(missing_ok=True)
    if (input_directory / RESCORING_FILE).exists():
        _extend_rescoring_model(input_directory, output_directory, unigrams, bigrams)


def choose_log_probability(unigrams: Sequence[ArpaNgram], word_count: int, boost: float) -> float:
    """Return the log10 unigram probability for each of `word_count` new words.

    A quantile adapts to the size of the model's vocabulary and text, where a constant would not.
    """
    probabilities = sorted(
        (
            10**score
            for score, word, _ in unigrams
            if word not in RESERVED_SYMBOLS and not is_tag(word)
        ),
        reverse=True,
    )
    remaining_mass = UNIGRAM_MASS_QUANTILE * sum(probabilities)
    quantile = MAX_ADDED_MASS
    for quantile in probabilities:
        remaining_mass -= quantile
        if remaining_mass <= 0:
            break
    probability = boost * min(quantile, MAX_ADDED_MASS / word_count)
    return math.log10(min(probability, MAX_ADDED_MASS))


def increase_unigrams(model: ArpaModel, log_probabilities: Mapping[str, float]) -> None:
    """Give each word at least this log10 probability, in place, adding it if it is missing."""
    missing_words = dict(log_probabilities)
    model[0] = [
        (max(score, missing_words.pop(word, score)), word, backoff)
        for score, word, backoff in model[0]
    ]
    model[0] += [(score, word, "") for word, score in missing_words.items()]


def increase_bigrams(model: ArpaModel, log_probabilities: BigramLogProbabilities) -> None:
    """Give bigrams of existing unigrams at least these log10 probabilities, in place."""
    missing_bigrams = {
        f"{first} {second}": score
        for first, successors in log_probabilities.items()
        for second, score in successors.items()
    }
    bigrams = [
        (max(score, missing_bigrams.pop(text, score)), text, backoff)
        for score, text, backoff in chain.from_iterable(model[1:2])
    ]
    scores = {word: score for score, word, _ in model[0]}
    backoff_weights = {word: backoff for _, word, backoff in model[0]}
    for text, score in missing_bigrams.items():
        first, second = text.split()
        if score > float(backoff_weights[first] or 0) + scores[second]:
            bigrams.append((score, text, ""))
    if bigrams:
        model[1:2] = [bigrams]


def _choose_bigrams(
    unigrams: Sequence[ArpaNgram], phrases: Collection[tuple[str, ...]], log_probability: float
) -> BigramLogProbabilities:
    """Make each pair of adjacent words about as probable as a single new word."""
    successors: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for first, second in chain.from_iterable(map(pairwise, phrases)):
        successors[first][second] = None
    bigrams = {}
    for score, word, _ in unigrams:
        if word in successors:
            limit = math.log10(MAX_SUCCESSOR_MASS / len(successors[word]))
            bigrams[word] = dict.fromkeys(successors[word], min(limit, log_probability - score))
    return bigrams


def _compile_grammar(model: ArpaModel, lang_directory: Path, job_settings: JobSettings) -> None:
    inputs = {"lang": lang_directory}
    with open_scratch_directory(lang_directory, job_settings, inputs=inputs) as scratch_directory:
        write_lines(scratch_directory.path / "lm/lm.arpa", format_arpa_lines(model))
        scratch_directory.run_script("steps/compile_arpa.sh", "lang", "lm")
        for name in (ARPA_FILE, "G.fst"):
            scratch_directory.move_output(f"lm/{name}", lang_directory / name)


def _extend_rescoring_model(
    input_directory: Path,
    output_directory: Path,
    unigrams: Mapping[str, float],
    bigrams: BigramLogProbabilities,
) -> None:
    word_ids = read_symbols(output_directory / "words.txt")

    def convert_scores(scores: Mapping[str, float]) -> dict[int, float]:
        return {word_ids[word]: score * math.log(10) for word, score in scores.items()}

    model = ConstArpaModel(input_directory / RESCORING_FILE)
    model.increase_unigrams(convert_scores(unigrams))
    model.increase_bigrams({word_ids[word]: convert_scores(bigrams[word]) for word in bigrams})
    model.write(output_directory / RESCORING_FILE)


def _record_words(
    input_directory: Path, output_directory: Path, words: Mapping[str, PronouncedWord]
) -> None:
    """List each word with its source and first pronunciation, after any earlier additions."""
    earlier_path = input_directory / ADDED_WORDS_FILE
    rows = read_table(earlier_path) if earlier_path.exists() else {}
    for word, (pronunciations, source) in words.items():
        if word not in rows or source is not PronunciationSource.MODEL:
            rows[word] = " ".join((source, *pronunciations[0]))
    write_table(output_directory / ADDED_WORDS_FILE, rows)
