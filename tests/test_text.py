"""Normalization in any script, and text that is compared without it."""

import msgspec
import pytest
from helpers import make_settings, run_command, write_text
from hypothesis import given
from hypothesis import strategies as st

from pyhardmine.data.tags import RESERVED_SYMBOLS
from pyhardmine.data.text import Normalizer, make_normalizer, make_text_settings, parse_language
from pyhardmine.formats.arpa import read_arpa
from pyhardmine.formats.lexicons import read_lexicon
from pyhardmine.language.ngrams import NgramModel
from pyhardmine.recognizers.preparation import resolve_text_settings
from pyhardmine.scoring.wer import compute_wer


def normalize_text(text, language=None, **options):
    return " ".join(make_normalizer(make_text_settings(language, **options))(text))


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("am", "ሰላም፡ዓለም።", "ሰላም ዓለም"),
        ("ar", "مرحبا،عالم", "مرحبا عالم"),
        ("hy", "Ինչո՞ւ", "ինչու"),
        ("ja", "明日は、iPhoneです。", "明 日 は iphone で す"),
        ("th", "น้ำดี", "น้ำ ดี"),
        ("fa", "می\u200cروم\u200f", "می\u200cروم"),
        ("tr", "IŞIK İçin", "ışık için"),
        ("en", "“Don’t”—x-ray,U.S. R&D <s>", "don't x-ray u.s r&d"),
        (
            "en",
            "[ Background Noise ] ♪♪ (inaudible) hi *laughs*",
            "[background_noise] [inaudible] hi [laughs]",
        ),
        ("en", "it was (as I said) late", "it was as i said late"),
        (
            "en",
            "-5 .5 3.14 21st 007",
            "minus five point five three point one four twenty first zero zero seven",
        ),
        ("en", "in 1999, the 1980s", "in nineteen ninety nine the nineteen eighties"),
        (
            "en",
            "$20.50 or $0.01, $5 million",
            "twenty dollars fifty cents or one cent five million dollars",
        ),
        ("en", "1,200 is 2.5%", "one thousand two hundred is two point five percent"),
        ("en", "at 10:30 call 5551234567 1/2", "at 10:30 call 5551234567 1/2"),
        ("fr", "1 000 ou 2\u202f000 ou 3,5", "mille ou deux mille ou 3,5"),
        ("de", "1.000", "eintausend"),
        ("am", "ዋጋው 1250 ብር 999999999", "ዋጋው 1250 ብር 999999999"),
        ("pl", "-5", "-5"),
        ("sw", "-5 12", "-5 12"),
    ],
)
def test_text_is_normalized_as_it_is_said(language, text, expected):
    assert normalize_text(text, language) == expected


def test_marks_are_kept_or_removed_as_requested():
    assert normalize_text("kata: sewa'") == "kata sewa"
    assert normalize_text("Kata:, sewa’.", letters=":'") == "kata: sewa'"
    assert normalize_text("ذَهَبَ سَرِيعـًا", remove_marks=True) == "ذهب سريعا"
    assert normalize_text("ذَهَبَ", remove_marks=False) == "ذَهَبَ"
    assert normalize_text("мо\u0301й é", remove_marks=True) == "мой é"


def test_a_lexicon_names_its_letters_and_its_words(tmp_path):
    path = write_text(tmp_path / "lexicon", "kata: k a t aa / 明日 a s u")
    normalizer = make_normalizer(resolve_text_settings(make_settings(f"inputs.lexicon={path}")))
    assert normalizer("kata: 明日 sewa'") == ["kata:", "明日", "sewa"]


@given(
    st.text(st.sampled_from("aÉß'’-.,<>[](){}#$%0 19s/明ก\u0e31\u00a0\u0301"), max_size=20),
    st.sampled_from(["en", "fr", None]),
)
def test_normalization_is_idempotent_and_its_spans_agree(text, language):
    normalizer = make_normalizer(make_text_settings(language))
    words = normalizer(text)
    assert normalizer(" ".join(words)) == words
    assert [word for span in normalizer.iterate_spans(text) for word in span.words] == words
    assert RESERVED_SYMBOLS.isdisjoint(words)


def test_a_stored_normalizer_keeps_its_version():
    stored = b'{"language":"en","enabled":true}'
    normalizer = msgspec.json.decode(stored, type=Normalizer)
    assert normalizer("-5 明日") == ["five", "明日"]
    assert msgspec.json.encode(normalizer) == stored
    assert Normalizer("am")("1250") == ["1250"]


@pytest.mark.parametrize(
    ("tag", "expected"),
    [("EN_us", "en"), ("eng", "en"), ("mdw", "mdw"), ("cmn-script_simplified",) * 2],
)
def test_language_tags_become_codes(tag, expected):
    assert parse_language(tag) == expected


def test_composition_is_not_an_error():
    assert compute_wer({"u": "caf\u00e9 noir"}, {"u": "cafe\u0301 noir"}).total == 0


def test_scoring_names_the_option_that_normalizes(tmp_path):
    paths = [
        write_text(tmp_path / "ref", "u Good evening. / v 明日は雨"),
        write_text(tmp_path / "hyp", "u good evening / v 明 日 は 雨"),
    ]
    assert "--normalize" in run_command("local/score.py", *paths).stderr
    assert "%WER 0.00 [ 0 / 6" in run_command("local/score.py", "--normalize", *paths).stdout


def test_a_unicode_space_is_part_of_an_arpa_word(tmp_path):
    text = "\\1-grams: / -1 </s> / -99 <s> -0.3 / -1 1\u00a0000 / -1 \u3000 / "
    text += "\\2-grams: / -0.3 <s> \u3000 / \\end\\"
    path = write_text(tmp_path / "lm.arpa", text)
    assert [word for _, word, _ in read_arpa(path)[0]][2:] == ["1\u00a0000", "\u3000"]
    NgramModel(path).score_words(["<s>", "a"])


def test_a_tab_separates_a_phrase_from_its_phones(tmp_path):
    path = write_text(
        tmp_path / "lexicon", "new york\tN UW Y AO R K / new 0.5\tN UW / a AH\t# note"
    )
    assert read_lexicon(path) == {
        "new york": [("N", "UW", "Y", "AO", "R", "K")],
        "new": [("N", "UW")],
        "a": [("AH",)],
    }
