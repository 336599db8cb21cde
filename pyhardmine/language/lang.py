"""Kaldi lang directories: the word tables and the lexicon transducers."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_document, write_lines
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.tables import read_rows, read_table
from pyhardmine.data.tags import RESERVED_SYMBOLS, remove_tags
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.formats.lexicons import Lexicon, Pronunciation
from pyhardmine.language.dictionary import Dictionary, read_dictionary
from pyhardmine.language.phone_tables import (
    add_position_suffixes,
    read_phone_tables,
    remove_position_suffix,
    write_phone_tables,
)
from pyhardmine.language.pronunciations import spell_word
from pyhardmine.language.subwords import format_units, is_unit, parse_symbol

SILENCE_PROBABILITY = 0.5
START_STATE = 0
LOOP_STATE = 1
SILENCE_STATE = 2

type LexiconEntry = tuple[str, Pronunciation]


def read_symbols(path: Path) -> dict[str, int]:
    """Read a symbol table, such as words.txt or phones.txt."""
    return {symbol: int(index) for symbol, index in read_table(path).items()}


class SymbolTable:
    """A lang directory's words.txt, for encoding transcripts."""

    def __init__(self, lang_directory: Path) -> None:
        self.ids = read_symbols(lang_directory / "words.txt")
        self._oov_word = read_document(lang_directory / "oov.txt").strip()

    @property
    def has_units(self) -> bool:
        """Whether the vocabulary is open."""
        return any(map(is_unit, self.ids))

    def encode_word(self, word: str) -> list[int]:
        """Return the id of a word, or else those of its letters, or else that of the OOV word."""
        if word in self.ids:
            return [self.ids[word]]
        for letters in spell_word(word):
            units = format_units(letters)
            if all(unit in self.ids for unit in units):
                return [self.ids[unit] for unit in units]
        return [self.ids[self._oov_word]]


def count_words(lang_directory: Path) -> int:
    """Return the size of a lang directory's dictionary, without tags and reserved symbols."""
    return len(remove_tags(read_symbols(lang_directory / "words.txt").keys() - RESERVED_SYMBOLS))


def read_lang_dictionary(lang_directory: Path) -> Dictionary:
    """Recover the dictionary that `write_lang` compiled into a lang directory."""
    lexicon: Lexicon = {}
    for _, word, value in read_rows(lang_directory / "phones/align_lexicon.txt"):
        if word != "<eps>":
            phones = value.split()[1:]
            lexicon.setdefault(word, []).append(tuple(map(remove_position_suffix, phones)))
    return replace(read_phone_tables(lang_directory), lexicon=lexicon)


def prepare_lang(
    dict_directory: Path, oov_word: str, lang_directory: Path, job_settings: JobSettings
) -> None:
    """Compile any Kaldi dict directory. See `write_lang`."""
    write_lang(read_dictionary(dict_directory), oov_word, lang_directory, job_settings)


def write_lang(
    dictionary: Dictionary,
    oov_word: str,
    lang_directory: Path,
    job_settings: JobSettings,
    *,
    existing_symbols: Sequence[str] = (),
) -> None:
    """Write a lang directory, except G.fst. Phone ids do not depend on the dictionary's words.

    `existing_symbols` are those of an earlier words.txt, in order, which keep their ids.
    """
    if oov_word not in dictionary.lexicon:
        raise UserError(f"The lexicon lacks the word for unknown words, {oov_word}. Add it.")
    words = sorted(dictionary.lexicon)
    entries = [entry for word in words for entry in _make_entries(word, dictionary.lexicon[word])]
    disambiguated_entries, max_homophone_count = _disambiguate_homophones(entries)
    # #0 is the language model's back-off symbol, and the last one follows optional silence.
    disambiguation_symbols = [f"#{index}" for index in range(max_homophone_count + 2)]
    phone_ids = write_phone_tables(lang_directory, dictionary, disambiguation_symbols)
    silence = dictionary.optional_silence
    symbols = list(dict.fromkeys([*existing_symbols, "<eps>", *words, "#0", "<s>", "</s>"]))
    _write_word_tables(
        lang_directory, symbols, oov_word, [("<eps>", (silence,)), *entries], phone_ids
    )

    transducers = {
        "L": _format_lexicon_fst(entries, [silence]),
        "L_disambig": _format_lexicon_fst(
            disambiguated_entries, [silence, disambiguation_symbols[-1]]
        ),
    }
    inputs = {"lang": lang_directory}
    with open_scratch_directory(lang_directory, job_settings, inputs=inputs) as scratch_directory:
        for name, lines in transducers.items():
            write_lines(scratch_directory.path / f"fst/{name}.txt", lines)
        scratch_directory.run_script("steps/compile_lexicon.sh", "lang", "fst")
        for name in transducers:
            scratch_directory.move_output(f"fst/{name}.fst", lang_directory / f"{name}.fst")


def _make_entries(symbol: str, pronunciations: Sequence[Pronunciation]) -> Iterator[LexiconEntry]:
    _, starts_word, ends_word = parse_symbol(symbol)
    for phones in pronunciations:
        yield symbol, add_position_suffixes(phones, starts_word=starts_word, ends_word=ends_word)


def _write_word_tables(
    lang_directory: Path,
    symbols: Sequence[str],
    oov_word: str,
    alignment_entries: Sequence[LexiconEntry],
    phone_ids: Mapping[str, int],
) -> None:
    word_ids = {word: index for index, word in enumerate(symbols)}
    lines_by_file = {
        "words.txt": (f"{word} {index}" for word, index in word_ids.items()),
        "oov.txt": [oov_word],
        "oov.int": [str(word_ids[oov_word])],
        "phones/wdisambig.txt": ["#0"],
        "phones/wdisambig_phones.int": [str(phone_ids["#0"])],
        "phones/wdisambig_words.int": [str(word_ids["#0"])],
        "phones/align_lexicon.txt": (
            " ".join((word, word, *phones)) for word, phones in alignment_entries
        ),
        "phones/align_lexicon.int": (
            " ".join(map(str, (word_ids[word], word_ids[word], *map(phone_ids.get, phones))))
            for word, phones in alignment_entries
        ),
    }
    for name, lines in lines_by_file.items():
        write_lines(lang_directory / name, lines)


def _disambiguate_homophones(entries: list[LexiconEntry]) -> tuple[list[LexiconEntry], int]:
    """Append #1, #2, ... to homophones, and return the entries and the highest number used.

    A unit that does not end a word gets one too. Position suffixes keep any other pronunciation
    from being a prefix.
    """
    word_counts = Counter(phones for _, phones in entries)
    symbol_numbers: Counter[Pronunciation] = Counter()
    disambiguated_entries = []
    for word, phones in entries:
        if word_counts[phones] > 1 or not parse_symbol(word).ends_word:
            symbol_numbers[phones] += 1
            disambiguated_entries.append((word, (*phones, f"#{symbol_numbers[phones]}")))
        else:
            disambiguated_entries.append((word, phones))
    return disambiguated_entries, max(symbol_numbers.values(), default=0)


def _format_lexicon_fst(
    entries: list[LexiconEntry], silence_symbols: Sequence[str]
) -> Iterator[str]:
    """Yield a phone-to-word FST in text form, with optional silence before and after each word."""
    new_states = count(SILENCE_STATE + 1)
    silence_cost = f"{-math.log(SILENCE_PROBABILITY):.6f}"
    no_silence_cost = f"{-math.log(1 - SILENCE_PROBABILITY):.6f}"
    yield f"{START_STATE} {LOOP_STATE} <eps> <eps> {no_silence_cost}"
    yield f"{START_STATE} {SILENCE_STATE} <eps> <eps> {silence_cost}"

    state = SILENCE_STATE
    for symbol in silence_symbols[:-1]:
        next_state = next(new_states)
        yield f"{state} {next_state} {symbol} <eps>"
        state = next_state
    yield f"{state} {LOOP_STATE} {silence_symbols[-1]} <eps>"

    has_units = any(is_unit(word) for word, _ in entries)
    inside_word_state = next(new_states) if has_units else LOOP_STATE
    for word, phones in entries:
        subword = parse_symbol(word)
        state = LOOP_STATE if subword.starts_word else inside_word_state
        output_label = word
        for phone in phones[:-1]:
            next_state = next(new_states)
            yield f"{state} {next_state} {phone} {output_label}"
            state = next_state
            output_label = "<eps>"
        if subword.ends_word:
            yield f"{state} {LOOP_STATE} {phones[-1]} {output_label} {no_silence_cost}"
            yield f"{state} {SILENCE_STATE} {phones[-1]} {output_label} {silence_cost}"
        else:
            yield f"{state} {inside_word_state} {phones[-1]} {output_label}"
    yield f"{LOOP_STATE} 0"
