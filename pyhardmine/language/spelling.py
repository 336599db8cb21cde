"""Choosing the subword units of an open vocabulary, for a language whose phones are its letters."""

import io
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping
from typing import TYPE_CHECKING

from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.shards import sample_evenly
from pyhardmine.formats.lexicons import Lexicon
from pyhardmine.language.pronunciations import spell_word
from pyhardmine.language.subwords import RESERVED_CHARACTERS, format_units, parse_symbol

if TYPE_CHECKING:
    import sentencepiece
else:
    sentencepiece = import_lazily("sentencepiece")

MAX_TRAINING_WORDS = 50_000
MAX_UNIT_LETTERS = 6
MAX_WORD_LETTERS = 1000

type Spellings = dict[str, list[str]]
"""The units of each word."""


def find_rare_words(
    word_counts: Counter[str], dictionary_words: Container[str], supplied_words: Container[str]
) -> list[str]:
    """Return the words of a text that stand for unknown words, by leaving one out.

    Args:
        word_counts: Of the language model's text.
        dictionary_words: A word that is not among these is rare.
        supplied_words: Those that the dictionary would have without the text. Any other word that
            occurs once is rare.
    """
    return sorted(
        word
        for word, count in word_counts.items()
        if word not in dictionary_words or (count == 1 and word not in supplied_words)
    )


def learn_spellings(words: Iterable[str], letters: set[str], unit_count: int) -> Spellings:
    """Split each word that consists of two or more of `letters` into two or more units.

    Args:
        words: The words to split, from which sentencepiece also learns the units.
        letters: The phone set.
        unit_count: The maximum number of units, apart from single letters and word positions.
    """
    words = [word for word in words if _is_splittable(word, letters)]
    if not words:
        return {}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sample_evenly(words, MAX_TRAINING_WORDS)),
        model_writer=model,
        vocab_size=len(set("".join(words))) + unit_count + 1,
        hard_vocab_limit=False,
        max_sentencepiece_length=MAX_UNIT_LETTERS,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        split_by_unicode_script=False,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    spellings = {}
    for word, learned_pieces in zip(words, processor.encode(words, out_type=str), strict=True):
        pieces = _attach_silent_pieces(learned_pieces)
        if len(pieces) == 1:
            pieces = _attach_silent_pieces(word)
        spellings[word] = format_units(pieces)
    return spellings


def make_unit_lexicon(spellings: Mapping[str, list[str]], letters: Collection[str]) -> Lexicon:
    """Pronounce the units of `spellings`, and each letter in each position of a word."""
    units = {unit for word_units in spellings.values() for unit in word_units}
    for letter in set(letters) - RESERVED_CHARACTERS:
        units.update(format_units([letter] * 3))
    return {unit: spell_word(parse_symbol(unit).text) for unit in sorted(units)}


def _is_splittable(word: str, letters: set[str]) -> bool:
    return RESERVED_CHARACTERS.isdisjoint(word) and any(
        1 < len(phones) <= MAX_WORD_LETTERS and letters.issuperset(phones)
        for phones in spell_word(word)
    )


def _attach_silent_pieces(pieces: Iterable[str]) -> list[str]:
    """Join each piece without a phone, such as an apostrophe, to a neighbor."""
    joined_pieces: list[str] = []
    for piece in pieces:
        if joined_pieces and not (spell_word(piece) and spell_word(joined_pieces[-1])):
            joined_pieces[-1] += piece
        else:
            joined_pieces.append(piece)
    return joined_pieces
