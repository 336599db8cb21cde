"""Spelling unknown words from subword units, through real graphs and lattices."""

import random
from itertools import product

import numpy as np
import pytest
from helpers import make_settings, make_utterance, run_command, write_noise_audio, write_text
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle_model import write_oracle_model

from pyhardmine.common.json_files import write_json
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.hypotheses import Word, read_hypotheses
from pyhardmine.data.supervision import Origin, Span
from pyhardmine.data.tables import write_transcripts
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer
from pyhardmine.decoding.graphs import build_graph
from pyhardmine.language.build import build_lang
from pyhardmine.language.lang import SymbolTable, count_words
from pyhardmine.language.pool_words import add_pool_words, has_pool_words
from pyhardmine.language.spelling import learn_spellings, make_unit_lexicon
from pyhardmine.language.subwords import join_units
from pyhardmine.recognizers.word_addition import add_words
from pyhardmine.reporting.metrics.vocabulary import measure_dictionary

SYLLABLES = ["".join(letters) for letters in product("ktmnw", "aiuω")]
UNKNOWN_WORDS = ["wωwωkikitata", "nunumamakωkω"]


def write_sentences(directory, sentences):
    """Write a data directory that has the transcripts, and 3 s of noise for each."""
    audio_path = write_noise_audio(directory / "noise.wav", 3)
    transcripts = {f"u{number:04d}": sentence for number, sentence in enumerate(sentences)}
    utterances = {key: make_utterance(key, 3.0, source=audio_path) for key in transcripts}
    write_data_directory(directory, utterances)
    write_transcripts(directory / "text", transcripts)
    write_json(directory / NORMALIZER_FILE, Normalizer())
    return DataDirectory(directory)


def generate_sentences(syllables, count):
    generator = random.Random(0)
    words = ["".join(generator.choices(syllables, k=generator.randint(1, 4))) for _ in range(600)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [generator.choices(words, weights, k=5) for _ in range(count)]


def make_lang(labeled, directory, *assignments):
    lang_settings = make_settings("jobs.nj=1", *assignments)
    build_lang(labeled, directory / "dict", directory, size=1000, settings=lang_settings)
    return directory


@pytest.fixture(scope="module")
def labeled(tmp_path_factory):
    return write_sentences(tmp_path_factory.mktemp("labeled"), generate_sentences(SYLLABLES, 200))


@pytest.fixture(scope="module")
def open_lang(labeled, tmp_path_factory):
    return make_lang(labeled, tmp_path_factory.mktemp("lang"))


@settings(max_examples=30)
@given(st.lists(st.text("abω\u0301'-+<.1", min_size=1, max_size=8), unique=True))
def test_the_units_of_a_word_join_into_it_and_have_pronunciations(words):
    letters = set("abω\u0301+<1")
    spellings = learn_spellings(words, letters, unit_count=5)
    lexicon = make_unit_lexicon(spellings, letters)
    assert spellings.keys() >= {word for word in words if len(word) > 1 and word.isalpha()}
    for word, units in spellings.items():
        assert len(units) > 1
        assert all(lexicon[unit] for unit in units)
        assert [joined.text for joined in join_units(Word(unit, 0, 1) for unit in units)] == [word]


def test_joined_words_span_their_units_even_if_one_is_missing():
    symbols = ["<a+>", "<+b+>", "<+c>", "<d+>", "word", "<+e>", "<unk>", "c++", "<f+>"]
    scores = [0.9, 0.4, 0.8, 1, 1, 1, 1, 1, 1]
    words = list(join_units(map(Word, symbols, range(9), [1] * 9, scores, strict=True)))
    assert [word.text for word in words] == ["abc", "d", "word", "e", "<unk>", "c++", "f"]
    assert words[0] == Word("abc", 0, 3, 0.4)


def test_unknown_words_are_decoded_and_aligned_only_with_units(labeled, open_lang, tmp_path):
    known_words = labeled.transcripts["u0000"][:2]
    sentence = [known_words[0], UNKNOWN_WORDS[0], known_words[1], UNKNOWN_WORDS[1]]
    test = write_sentences(tmp_path / "test", [sentence])
    recognizer = write_oracle_model(tmp_path / "model", open_lang, test, sentence)
    recognizer.align(test, tmp_path / "aligned")
    aligned_words = read_hypotheses(tmp_path / "aligned")["u0000"]
    decoded_words = recognizer.transcribe(test)["u0000"]
    expected_starts = 0.04 * np.cumsum([0, *(2 * len(word) for word in sentence[:-1])])
    for words in (aligned_words, decoded_words):
        assert [word.text for word in words] == sentence
        assert [word.start for word in words] == pytest.approx(expected_starts, abs=0.05)

    closed_lang = make_lang(labeled, tmp_path / "closed", "dictionary.subword_units=0")
    assert count_words(closed_lang) == count_words(open_lang)
    closed_words = recognizer.with_lang(closed_lang).transcribe(test)["u0000"]
    assert not {word.text for word in closed_words} & set(UNKNOWN_WORDS)

    add_words(recognizer, write_text(tmp_path / "names", UNKNOWN_WORDS[0]), tmp_path / "added")
    extended_words = recognizer.with_lang(tmp_path / "added/lang").transcribe(test)["u0000"]
    assert [word.text for word in extended_words] == sentence


def test_confident_and_repeated_pool_words_join_the_dictionary(labeled, open_lang, tmp_path):
    known_word = labeled.transcripts["u0000"][0]
    repeated, doubtful = UNKNOWN_WORDS
    spans = [
        Span("a", 0, 1, (repeated, "kakakakaka", "kakakakaka", doubtful), Origin.AUTOMATIC),
        Span("a", 1, 2, (known_word,), Origin.AUTOMATIC),
        Span("b", 0, 1, (repeated, known_word), Origin.AUTOMATIC),
        Span("b", 1, 2, (doubtful,), Origin.AUTOMATIC, weight=0.4),
    ]
    expanded_lang = tmp_path / "expanded"
    assert not add_pool_words(spans[:2], open_lang, expanded_lang, make_settings())
    assert add_pool_words(spans, open_lang, expanded_lang, make_settings())
    assert SymbolTable(expanded_lang).ids.keys() - SymbolTable(open_lang).ids.keys() == {repeated}
    assert len(SymbolTable(expanded_lang).encode_word(repeated)) == 1
    assert len(SymbolTable(open_lang).encode_word(repeated)) == len(repeated)
    assert (has_pool_words(expanded_lang), has_pool_words(open_lang)) == (True, False)


def test_the_report_tells_an_open_vocabulary_from_a_closed_one(labeled, open_lang, tmp_path):
    closed_lang = make_lang(labeled, tmp_path, "dictionary.subword_units=0")
    for lang_directory in (open_lang, closed_lang):
        metrics = measure_dictionary(lang_directory / "dict", lang_directory, UNKNOWN_WORDS)
        assert (metrics.test_oov_rate, metrics.is_open) == (100, lang_directory == open_lang)


def test_the_graph_of_a_250_symbol_syllabary_stays_small(tmp_path):
    arc_counts = []
    for symbol_count in (25, 250):
        directory = tmp_path / str(symbol_count)
        symbols = [chr(0xA000 + index) for index in range(symbol_count)]  # Yi syllables
        dataset = write_sentences(directory / "data", generate_sentences(symbols, 300))
        lang_directory = make_lang(dataset, directory / "lang")
        recognizer = write_oracle_model(directory / "model", lang_directory, dataset, [])
        graph_directory = build_graph(
            recognizer.acoustic_model, lang_directory, directory, recognizer.job_settings
        )
        output = run_command("fstinfo", graph_directory / "HCLG.fst").stdout
        arc_counts.append(int(output.partition("# of arcs")[2].split()[0]))
    assert arc_counts[1] < 2 * arc_counts[0]
