"""Counting, smoothing, pruning and writing language models, against OpenGrm and Kaldi."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from helpers import make_settings, run_command, write_text
from hypothesis import given, settings
from hypothesis import strategies as st
from test_add_words import compile_const_arpa, score_sentences_with_kaldi

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_lines
from pyhardmine.data.text import Normalizer, make_normalizer, make_text_settings
from pyhardmine.formats import const_arpa, ngram_trie
from pyhardmine.formats.arpa import read_arpa
from pyhardmine.formats.ngram_trie import NgramTrie
from pyhardmine.language import ngram_counts
from pyhardmine.language.encoded_text import EncodedText
from pyhardmine.language.kneser_ney import compute_backoff_weights, estimate_probabilities
from pyhardmine.language.lm import estimate_language_model
from pyhardmine.language.pruning import prune_model
from pyhardmine.language.vocabulary import read_sentences

SYMBOLS = ["<eps>", "<s>", "</s>", *map(str, range(3, 400))]


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(ngram_trie, "BLOCK_ROW_COUNT", 50)
    monkeypatch.setattr(ngram_counts, "MIN_PARTITION_TOKENS", 50)


def generate_sentences(seed, sentence_count, word_count):
    """Return sentences of words with Zipf's distribution."""
    generator = random.Random(seed)
    words = SYMBOLS[3 : 3 + word_count]
    weights = [1 / rank for rank in range(1, word_count + 1)]
    return [
        generator.choices(words, weights, k=generator.randint(1, 9)) for _ in range(sentence_count)
    ]


def estimate_model(sentences, order):
    """Estimate from counts of a higher order, as the first-pass model is."""
    blocks = EncodedText(sentences).iterate_symbol_ids(
        lambda word: [int(word)], start_id=1, end_id=2
    )
    ngrams = ngram_counts.count_ngrams(
        np.concatenate(list(blocks)), order=max(order, 4), symbol_count=len(SYMBOLS), end_id=2
    )
    tables = ngrams.tables[: order - 1]
    probabilities = estimate_probabilities(ngrams, order)
    return NgramTrie(tables, probabilities, compute_backoff_weights(tables, probabilities), 1, 2)


def estimate_with_opengrm(directory, sentences, order, pruning_command="cat"):
    write_lines(directory / "text", map(" ".join, sentences))
    write_lines(directory / "symbols", (f"{word} {word}" for word in ["0", *SYMBOLS[3:]]))
    commands = [
        "farcompilestrings --fst_type=compact --generate_keys=9 --symbols=symbols "
        "--keep_symbols text",
        f"ngramcount --order={order}",
        "ngrammake --method=kneser_ney --bins=3",
        pruning_command,
        "ngramprint --ARPA >lm.arpa",
    ]
    run_command("bash", "-o", "pipefail", "-c", " | ".join(commands), cwd=directory)
    return read_arpa(directory / "lm.arpa")


def index_ngrams(model):
    """Return the log probabilities and the back-off weights, by n-gram."""
    ngrams = list(itertools.chain.from_iterable(model))
    return (
        {text: score for score, text, _ in ngrams},
        {text: float(backoff or 0) for _, text, backoff in ngrams},
    )


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    sentence_count=st.sampled_from([1, 2, 4, 10, 30, 300]),
    word_count=st.sampled_from([2, 5, 30, 300]),
    order=st.integers(2, 5),
)
def test_probabilities_equal_opengrms(tmp_path_factory, seed, sentence_count, word_count, order):
    # If every word follows one history, OpenGrm gives its back-off mass to one of them.
    sentences = [*generate_sentences(seed, sentence_count, word_count), ["398", "399"]]
    directory = tmp_path_factory.mktemp("opengrm")
    expected_scores, _ = index_ngrams(estimate_with_opengrm(directory, sentences, order))
    scores, _ = index_ngrams(estimate_model(sentences, order).to_arpa(SYMBOLS))
    assert scores == pytest.approx(expected_scores, abs=1e-4)


@pytest.mark.parametrize(("order", "max_ngram_count"), [(2, 900), (3, 600), (3, 2000), (4, 2000)])
def test_pruning_keeps_the_ngrams_that_opengrm_keeps(tmp_path, order, max_ngram_count):
    sentences = generate_sentences(order, 1000, 200)
    command = f"ngramshrink --method=relative_entropy --target_number_of_ngrams={max_ngram_count}"
    expected_scores, _ = index_ngrams(estimate_with_opengrm(tmp_path, sentences, order, command))
    model = prune_model(estimate_model(sentences, order), max_ngram_count)
    scores, _ = index_ngrams(model.to_arpa(SYMBOLS))
    assert len(scores) == max_ngram_count
    assert len(scores.keys() ^ expected_scores.keys()) <= 0.01 * max_ngram_count


@pytest.mark.parametrize("max_ngram_count", [1, 60, 200, 10**6])
def test_a_pruned_model_sums_to_one(max_ngram_count):
    model = prune_model(estimate_model(generate_sentences(0, 100, 30), 4), max_ngram_count)
    scores, backoffs = index_ngrams(model.to_arpa(SYMBOLS))
    words = [text for text in scores if " " not in text]
    assert len(words) == 32

    def compute_score(*ngram):
        if " ".join(ngram) in scores:
            return scores[" ".join(ngram)]
        return backoffs.get(" ".join(ngram[:-1]), 0) + compute_score(*ngram[1:])

    for history in scores:
        total = sum(10 ** compute_score(*history.split(), word) for word in words)
        assert total == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("order", "max_link_offset"), [(2, 10**9), (4, 10**9), (5, 1500)])
def test_a_written_const_arpa_scores_like_kaldis(tmp_path, monkeypatch, order, max_link_offset):
    monkeypatch.setattr(const_arpa, "MAX_LINK_OFFSET", max_link_offset)
    sentences = generate_sentences(order, 200, 12)
    model = estimate_model(sentences, order)
    const_arpa.write_const_arpa(tmp_path / "written.carpa", model)
    arpa_model = model.to_arpa(list(map(str, range(len(SYMBOLS)))))
    expected_path = compile_const_arpa(arpa_model, tmp_path / "expected.carpa")
    sentences += generate_sentences(0, 200, 12)
    assert score_sentences_with_kaldi(tmp_path / "written.carpa", sentences) == pytest.approx(
        score_sentences_with_kaldi(expected_path, sentences), abs=1e-3
    )


TEXT_PARTS = ["Pay", "bill,", "$2 million", "1 000", "[door closing]", "<s>", "(laughs)", "你好"]
NORMALIZERS = [
    Normalizer("en"),
    Normalizer(enabled=False),
    make_normalizer(make_text_settings("en")),
    make_normalizer(make_text_settings("fr")),
]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([*TEXT_PARTS, "\n", "\r", " ", "\u00a0", "\u2028"])),
    st.sampled_from(NORMALIZERS),
)
def test_an_encoded_file_has_the_normalized_sentences(tmp_path_factory, parts, normalizer):
    path = tmp_path_factory.getbasetemp() / "encoded.txt"
    path.write_text("".join(parts))
    sentences = [["first"], *filter(None, read_sentences(path, normalizer))]
    text = EncodedText([["first"], []])
    text.add_file(path, normalizer)
    assert text.count_words() == Counter(itertools.chain.from_iterable(sentences))
    blocks = text.iterate_symbol_ids(
        lambda word: list(map(ord, word + " ")), start_id=ord("^"), end_id=ord("\n")
    )
    expected_text = "".join(f"^{' '.join(sentence)} \n" for sentence in sentences)
    assert "".join(map(chr, np.concatenate(list(blocks)))) == expected_text


def test_a_text_without_words_is_rejected(tmp_path):
    write_text(tmp_path / "words.txt", "<eps> 0 / <unk> 1 / <s> 2 / </s> 3")
    defaults = make_settings()
    with pytest.raises(UserError, match="text has 0 words"):
        estimate_language_model([[]], ["<unk>"], tmp_path, defaults.lm, defaults.jobs)
