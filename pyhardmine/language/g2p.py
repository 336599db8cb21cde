"""Grapheme-to-phoneme conversion, with a pair n-gram model that OpenGrm trains on a lexicon."""

import random
import unicodedata
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, compress, count
from pathlib import Path

from pyhardmine.common.files import write_lines
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.tables import read_transcripts
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.formats.lexicons import Lexicon

PREDICTIONS_FILE = "guessed_words.txt"
MIN_TRAINING_WORDS = 100
RANDOM_TRAINING_WORDS = 1500
LETTER_NGRAM_ORDERS = (1, 4, 6)
TRAINING_WORDS_PER_NGRAM = 4
MAX_WORD_LENGTH = 50
EPSILON_ARC_COST = 3  # of a letter without a phone, or a phone without a letter
LINE_NUMBER_DIGITS = 8  # at the start of each key that steps/g2p.sh writes


def predict_pronunciations(
    words: Collection[str], lexicon: Lexicon, log_directory: Path, job_settings: JobSettings
) -> Lexicon:
    """Predict one pronunciation for each word whose letters all occur in the lexicon.

    Args:
        words: The words to pronounce.
        lexicon: The training data. With under `MIN_TRAINING_WORDS`, nothing is predicted.
        log_directory: Receives the scratch directory and `log/`.
        job_settings: Where to train.
    """
    words = sorted(filter(_is_alphabetic, words))
    if not words:
        return {}
    training_words = select_training_words(words, lexicon)
    letters = sorted({letter for word in training_words for letter in word})
    words = [word for word in words if set(word).issubset(letters)]
    if not words or len(training_words) < MIN_TRAINING_WORDS:
        return {}
    training_pronunciations = [lexicon[word][0] for word in training_words]
    phones = sorted({phone for variant in training_pronunciations for phone in variant})

    phone_ids = range(1, len(phones) + 1)
    lines_by_file = {
        "letters": _encode_sequences(training_words, letters),
        "phones": _encode_sequences(training_pronunciations, phones),
        "wanted": _encode_sequences(words, letters),
        "symbols": (f"{index} {index}" for index in range(max(len(letters), len(phones)) + 1)),
        "pairs.txt": _format_alignment_fst(len(letters), len(phones)),
        "any.txt": [*(f"0 0 {phone_id} {phone_id}" for phone_id in phone_ids), "0"],
    }
    with open_scratch_directory(log_directory, job_settings) as scratch_directory:
        for name, lines in lines_by_file.items():
            write_lines(scratch_directory.path / "g2p" / name, lines)
        scratch_directory.run_script("steps/g2p.sh", "g2p")
        labels_by_key = read_transcripts(scratch_directory.path / "g2p/guessed")

    predictions: Lexicon = {}
    for key, labels in labels_by_key.items():
        word = words[int(key[:LINE_NUMBER_DIGITS]) - 1]
        if pronunciation := tuple(phones[int(label) - 1] for label in labels if label != "0"):
            predictions[word] = [pronunciation]
    return predictions


def write_predictions(dict_directory: Path, predictions: Lexicon) -> None:
    """List predicted pronunciations as lexicon lines, for the user to check."""
    path = dict_directory / PREDICTIONS_FILE
    write_lines(path, (" ".join((word, *predictions[word][0])) for word in sorted(predictions)))


def select_training_words(words: Collection[str], lexicon: Lexicon) -> list[str]:
    """Select lexicon entries that share letter n-grams with the words, and some random ones.

    They predict these words about as well as a whole large lexicon, and train in seconds.
    """
    entries = sorted(filter(_is_alphabetic, lexicon))
    random.Random(0).shuffle(entries)
    # One string lets the n-gram scan below run in C. Spaces mark word boundaries.
    padded_entries = [f" {entry} \n" for entry in entries]
    text = "".join(padded_entries)
    end_offsets = list(accumulate(map(len, padded_entries)))
    selected_indices = set(range(min(RANDOM_TRAINING_WORDS, len(entries))))
    for order in LETTER_NGRAM_ORDERS:
        # The entries found so far for each n-gram that still needs more.
        pending_ngrams: dict[tuple[str, ...], set[int]] = {
            ngram: set() for word in words for ngram in _iterate_ngrams(f" {word} ", order)
        }
        is_pending = map(pending_ngrams.__contains__, _iterate_ngrams(text, order))
        for offset in compress(count(), is_pending):
            ngram = tuple(text[offset : offset + order])
            entry_index = bisect(end_offsets, offset)
            selected_indices.add(entry_index)
            pending_ngrams[ngram].add(entry_index)
            if len(pending_ngrams[ngram]) == TRAINING_WORDS_PER_NGRAM:
                del pending_ngrams[ngram]
                if not pending_ngrams:
                    break
    selected_words = [entries[index] for index in sorted(selected_indices)]
    random.Random(0).shuffle(selected_words)
    return selected_words


def _is_alphabetic(word: str) -> bool:
    """Return whether a word is read from its letters, as digits and symbols are not."""
    if len(word) > MAX_WORD_LENGTH:
        return False
    return word.isalpha() or all(
        unicodedata.category(character)[0] in "LM" or character in "'-" for character in word
    )


def _iterate_ngrams(text: str, order: int) -> Iterator[tuple[str, ...]]:
    return zip(*(text[offset:] for offset in range(order)), strict=False)


def _encode_sequences(sequences: Iterable[Iterable[str]], symbols: Sequence[str]) -> Iterator[str]:
    """Format each sequence as a line of symbol ids, from 1."""
    symbol_ids = {symbol: str(index) for index, symbol in enumerate(symbols, 1)}
    return (" ".join(symbol_ids[symbol] for symbol in sequence) for sequence in sequences)


def _format_alignment_fst(letter_count: int, phone_count: int) -> Iterator[str]:
    """Yield a one-state FST in text form that pairs any letter, or epsilon, with any phone."""
    for letter_id in range(letter_count + 1):
        for phone_id in range(phone_count + 1):
            if letter_id and phone_id:
                yield f"0 0 {letter_id} {phone_id} 0"
            elif letter_id or phone_id:
                yield f"0 0 {letter_id} {phone_id} {EPSILON_ARC_COST}"
    yield "0"
