"""Alignment in NumPy: in batches, and for Python versions without a wheel of kaldialign."""

import random
import sys
from unittest.mock import patch

import kaldialign
import pytest
from helpers import run_command
from hypothesis import given, settings, strategies

from pyhardmine.common.errors import UserError
from pyhardmine.data.tables import LazyTranscripts, write_table
from pyhardmine.scoring import batch_levenshtein, levenshtein, wer

# A vocabulary of three words makes ties frequent.
word_lists = strategies.lists(strategies.sampled_from(["a", "b", "c"]), max_size=15)


@settings(max_examples=1000)
@given(word_lists, word_lists)
def test_alignments_and_counts_equal_those_of_kaldialign(reference, hypothesis):
    expected_counts = kaldialign.edit_distance(reference, hypothesis)
    assert levenshtein.edit_distance(reference, hypothesis) == {
        name: expected_counts[name] for name in ("ins", "del", "sub")
    }
    assert levenshtein.align(reference, hypothesis, "") == kaldialign.align(
        reference, hypothesis, ""
    )


def assert_batches_count_like_kaldialign(directory, pairs):
    """Score pairs of texts as files, with the hypotheses in another order."""
    write_table(directory / "ref", {f"u{index:03}": pair[0] for index, pair in enumerate(pairs)})
    lines = [f"u{index:03} {pair[1]}\n" for index, pair in enumerate(pairs)]
    (directory / "hyp").write_text("".join(["extra a\n", *reversed(lines)]))
    sides = [LazyTranscripts(directory / name) for name in ("ref", "hyp")]
    with (
        patch.object(wer, "MIN_BATCHED_UTTERANCES", 1),
        patch.multiple(batch_levenshtein, UTTERANCES_PER_BLOCK=7, WORDS_PER_BATCH=40),
    ):
        counts = wer.count_errors_by_utterance(*sides)
        summary = wer.score_transcripts(*sides)
    assert counts == [wer.count_errors(*map(str.split, pair)) for pair in pairs]
    assert summary == wer.summarize_errors(counts)


# Words of about 8 and 16 bytes, two encodings of one letter, and spaces of several kinds.
TEXT_PARTS = [
    "a",
    "b",
    "aaaaaaa",
    "\u00e0",
    "a\u0300",
    "\u0445",
    " ",
    " ",
    " ",
    "\t",
    "\x1f",
    "\xa0",
]
texts = strategies.lists(strategies.sampled_from(TEXT_PARTS), max_size=30).map("".join)
any_texts = texts | word_lists.map(" ".join)


@settings(max_examples=40)
@given(strategies.lists(strategies.tuples(any_texts, any_texts), min_size=1, max_size=20))
def test_batched_counts_equal_those_of_kaldialign(tmp_path_factory, pairs):
    assert_batches_count_like_kaldialign(tmp_path_factory.getbasetemp(), pairs)


@pytest.mark.parametrize("length", [6, 7, 126, 127, 300])
def test_batched_counts_do_not_overflow(tmp_path, length):
    generator = random.Random(length)
    text = " ".join(generator.choices("abc", k=length))
    pairs = [(text, ""), ("", text), (text, text.upper()), (text, text[::-1])]
    assert_batches_count_like_kaldialign(tmp_path, pairs)


def test_long_words_that_differ_in_one_or_two_letters_are_errors(tmp_path):
    word = "a" * 25
    variants = [f"{word[:index]}b{word[index + 1 :]}" for index in range(len(word))]
    pairs = [(" ".join([variant] * len(variants)), " ".join(variants)) for variant in variants]
    assert_batches_count_like_kaldialign(tmp_path, pairs)


def test_batches_keep_the_limit_on_length(tmp_path, monkeypatch):
    monkeypatch.setattr(wer, "MAX_UTTERANCE_WORDS", 2)
    assert_batches_count_like_kaldialign(tmp_path, [("a", "b"), ("a b c", "a b c")])
    with pytest.raises(UserError, match="over 2 words"):
        assert_batches_count_like_kaldialign(tmp_path, [("a", "b"), ("a", "a b c")])


def test_scoring_works_without_kaldialign():
    program = """
import sys
sys.modules["kaldialign"] = None
from pyhardmine.scoring.wer import count_errors
print(*count_errors("a b c d".split(), "a x c d e".split()))
"""
    assert run_command(sys.executable, "-c", program).stdout == "4 1 0 1\n"
