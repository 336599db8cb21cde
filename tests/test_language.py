"""Lexicons, dictionaries, lang directories and language models."""

import gzip
import re
from unittest.mock import patch

import pytest
from helpers import make_settings, read_tree, run_command, write_tables, write_text
from hypothesis import given
from hypothesis import strategies as st

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import write_json
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import Normalizer
from pyhardmine.formats.lexicons import read_lexicon
from pyhardmine.language import g2p
from pyhardmine.language.build import build_lang
from pyhardmine.language.dictionary import read_dictionary
from pyhardmine.language.ngrams import NgramModel


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            ";;; note / read R IY1 D / read(2) R EH1 D # past / b12 B IY1 T W EH1 L V",
            {"read": ["R IY1 D", "R EH1 D"], "b12": ["B IY1 T W EH1 L V"]},
        ),
        ("red\t1\t0.1\t1.0\t1.0\tR EH D / a\tAH", {"red": ["R EH D"], "a": ["AH"]}),
        ("\ufeffa 1.0 AH\r /  / a 0.5 EY\r / a 1.0 AH", {"a": ["AH", "EY"]}),
        ("yn 1 n / ty t 1", {"yn": ["1 n"], "ty": ["t 1"]}),
    ],
)
def test_lexicon_layouts(tmp_path, text, expected):
    lexicon = read_lexicon(write_text(tmp_path / "lexicon", text))
    assert {
        word: [" ".join(phones) for phones in variants] for word, variants in lexicon.items()
    } == expected


def test_lexicon_errors_are_reported_together(tmp_path):
    with pytest.raises(UserError, match=r"(?s)lexicon:2: b has no phones.*lexicon:3: .*K_B"):
        read_lexicon(write_text(tmp_path / "lexicon", "a AH / b / c K_B"))


def build_test_lang(
    tmp_path,
    name,
    size,
    *assignments,
    text="u1 pay my bill / u2 pay my two bills too qzx / u3",
    language="en",
):
    labeled = write_tables(tmp_path / "labeled", text=text)
    write_json(labeled / "normaliser.json", Normalizer(language))
    settings = make_settings(*assignments)
    build_lang(
        DataDirectory(labeled),
        tmp_path / f"dict_{name}",
        tmp_path / name,
        size=size,
        settings=settings,
    )
    return tmp_path / name, read_dictionary(tmp_path / f"dict_{name}")


class ReferenceModel:
    """A direct implementation of ARPA back-off, to check the product against."""

    def __init__(self, lang):
        rows = [
            line.split("\t")
            for line in gzip.decompress((lang / "lm.arpa.gz").read_bytes()).decode().splitlines()
        ]
        self.probabilities = {
            tuple(row[1].split()): 10 ** float(row[0]) for row in rows if len(row) > 1
        }
        self.backoffs = {tuple(row[1].split()): 10 ** float(row[2]) for row in rows if len(row) > 2}
        self.words = [
            ngram[0] for ngram in self.probabilities if len(ngram) == 1 and ngram != ("<s>",)
        ]

    def compute_probability(self, *ngram):
        return self.probabilities.get(ngram) or self.backoffs.get(
            ngram[:-1], 1
        ) * self.compute_probability(*ngram[1:])


@pytest.mark.parametrize(
    "setting", ["lm.added_words=ranked", "lm.added_words=uniform", "lm.max_ngrams=310"]
)
def test_added_words_get_back_off_mass_and_all_sums_to_one(tmp_path, setting):
    lang, dictionary = build_test_lang(tmp_path, "lang", 300, setting, "dictionary.g2p=false")
    model = ReferenceModel(lang)
    assert set(model.words) == {*dictionary.lexicon, "</s>"}
    assert [ngram for ngram in model.probabilities if "people" in ngram] == [("people",)]
    for history in [(), *model.backoffs]:
        total = sum(model.compute_probability(*history, word) for word in model.words)
        assert total == pytest.approx(1, abs=1e-4)


USER_ARPA = """made by another tool / \\data\\ / ngram 1=9 / ngram 2=3 /  / \\1-grams:
-1.0 </s> / -99 <s> -0.3 / -0.7\tPAY\t-0.2 / -0.7 MY -0.2 / -1.0 BILL / -2 Pay / -1.2 <UNK>
-1.3 ZEBRA / -1.3 QQQQ /  / \\2-grams: / -0.3 <s> PAY / -0.2 PAY MY / -0.5 MY QQQQ / \\end\\"""


def test_a_users_arpa_model_is_kept_extended_and_sums_to_one(tmp_path):
    arpa_setting = f"inputs.arpa={write_text(tmp_path / 'user.arpa', USER_ARPA)}"
    lang, dictionary = build_test_lang(
        tmp_path, "lang", 40, arpa_setting, "lm.rescoring_order=4", "dictionary.g2p=false"
    )
    model = ReferenceModel(lang)
    assert list(dictionary.lexicon)[7] == "zebra"
    assert set(model.words) == {*dictionary.lexicon, "</s>"} - {"<unk>"}
    assert model.compute_probability("pay", "my") == pytest.approx(10**-0.2, rel=1e-3)
    assert model.compute_probability("two") <= model.compute_probability("zebra") * 1.5
    for history in [(), *model.backoffs]:
        assert sum(model.compute_probability(*history, w) for w in model.words) == pytest.approx(
            1, abs=1e-4
        )
    assert (lang / "G.carpa").stat().st_size
    with pytest.raises(UserError, match="truncated"):
        write_text(tmp_path / "user.arpa", USER_ARPA[:-9])
        build_test_lang(tmp_path, "lang", 40, arpa_setting)


def test_vectorized_scoring_backs_off_as_the_model_does(tmp_path):
    lang, _ = build_test_lang(tmp_path, "lang", 30, "dictionary.g2p=false")
    text = ["<s>", "pay", "my", "bill", "my", "two", "the", "pay", "my", "</s>"]
    model = ReferenceModel(lang)
    scores = NgramModel(lang / "lm.arpa.gz").score_words(text)
    expected = [
        model.compute_probability(*text[max(0, i - 2) : i + 1]) for i in range(1, len(text))
    ]
    assert 10 ** scores[1:, 0] == pytest.approx(expected, rel=1e-4)
    assert list(scores[1:5, 2]) == [2, 3, 3, 1]


def test_words_in_no_lexicon_are_predicted_and_listed(tmp_path):
    keywords = (
        f"inputs.keywords={write_text(tmp_path / 'keywords', 'Zebra crossing; Blenting / r2d9')}"
    )
    _, dictionary = build_test_lang(
        tmp_path,
        "lang",
        0,
        keywords,
        "dictionary.small=0",
        "dictionary.large=0",
        text="u1 pay my stroppet bill",
    )
    predictions = read_table(tmp_path / "dict_lang/guessed_words.txt")
    assert predictions.keys() == {"stroppet", "blenting"}
    assert re.fullmatch(r"B L EH\d N T IH\d NG", predictions["blenting"])
    assert predictions["stroppet"].startswith("S T R")
    assert dictionary.lexicon.keys() >= {"zebra", "crossing", *predictions}
    assert read_table(tmp_path / "dict_lang/missing_words.txt").keys() == {"r2d9"}


SPELLINGS = st.text("abé", min_size=1, max_size=7)


@given(st.sets(SPELLINGS, min_size=1, max_size=3), st.sets(SPELLINGS, max_size=60))
def test_g2p_trains_on_the_entries_that_share_letter_ngrams(words, entries):
    with patch.object(g2p, "RANDOM_TRAINING_WORDS", 0):
        selected = g2p.select_training_words(words, dict.fromkeys(entries, ()))
    ngrams = {
        f" {word} "[offset : offset + order]
        for word in words
        for order in g2p.LETTER_NGRAM_ORDERS
        for offset in range(len(word) + 3 - order)
    }
    assert len(selected) == len(set(selected)) <= len(ngrams) * g2p.TRAINING_WORDS_PER_NGRAM
    for ngram in ngrams:
        available_count = sum(ngram in f" {entry} " for entry in entries)
        selected_count = sum(ngram in f" {entry} " for entry in selected)
        assert selected_count >= min(available_count, g2p.TRAINING_WORDS_PER_NGRAM)


def test_dictionaries_grow_in_order_and_keep_their_phones(tmp_path):
    text = (
        f"inputs.lm_text={write_text(tmp_path / 'lm.txt', 'Zebra, ZEBRA yak. /  / emu yak zebra')}"
    )
    ranking = f"inputs.rank_text={write_text(tmp_path / 'rank.txt', 'koala')}"
    assignments = (text, ranking, "dictionary.g2p=false")
    small, small_dictionary = build_test_lang(tmp_path, "8", 8, *assignments)
    large, large_dictionary = build_test_lang(tmp_path, "11", 11, *assignments)
    assert list(small_dictionary.lexicon)[-2:] == ["zebra", "yak"]
    assert list(large_dictionary.lexicon) == [*small_dictionary.lexicon, "emu", "koala", "the"]
    assert read_table(tmp_path / "dict_8/missing_words.txt") == {"qzx": "no pronunciation"}
    assert (small / "topo").read_text() == (large / "topo").read_text()
    assert (small / "phones/sets.int").read_text() == (large / "phones/sets.int").read_text()


def test_kaldi_compiles_a_graph_from_letters(tmp_path):
    lang, dictionary = build_test_lang(
        tmp_path, "lang", 50, text="u1 año a-b ab / u2 да 10 01", language=None
    )
    assert dictionary.lexicon["año"] == [("a", "ñ", "o")]
    assert dictionary.lexicon["10"] == [("1", "0")]
    run_command(
        "gmm-init-mono", "--shared-phones=phones/sets.int", "topo", 13, "0.mdl", "tree", cwd=lang
    )
    run_command(
        "compile-graph",
        "--read-disambig-syms=phones/disambig.int",
        "tree",
        "0.mdl",
        "L_disambig.fst",
        "G.fst",
        "HCLG.fst",
        cwd=lang,
    )
    assert (lang / "HCLG.fst").stat().st_size > 1000


def test_a_lexicon_for_other_words_is_rejected(tmp_path):
    with pytest.raises(UserError, match="only 22% of the words"):
        build_test_lang(
            tmp_path, "lang", 9, f"inputs.lexicon={write_text(tmp_path / 'lexicon', 'PAY P EY')}"
        )


@pytest.fixture
def expand_dictionary(tmp_path):
    source = tmp_path / "in"
    files = {
        "lexicon": "<unk> SPN / a AH",
        "silence_phones": "SIL / SPN",
        "optional_silence": "SIL",
        "nonsilence_phones": "AH / D / DH / EH / IY / R",
    }
    for name, text in files.items():
        write_text(source / f"{name}.txt", text)
    lexicon = write_text(
        tmp_path / "big", "DEED D IY1 D / READ R IY1 D / READ(2) R EH1 D / THE DH AH0 / ZOO Z UW1"
    )

    def run_expansion(*options):
        before = read_tree(source)
        result = run_command(
            "local/expand_dict.py", "--lexicon", lexicon, *options, source, tmp_path / "out"
        )
        write_text(tmp_path / "printed", result.stdout)
        assert read_tree(source) == before
        return (tmp_path / "out/lexicon.txt").read_text().splitlines()[2:]

    return run_expansion


def test_expansion_follows_the_dictionarys_case_and_stress(expand_dictionary, tmp_path):
    assert expand_dictionary() == ["deed D IY D", "read R IY D", "read R EH D", "the DH AH"]
    assert "lacks the phones UW Z" in read_table(tmp_path / "out/missing_words.txt")["zoo"]
    for name in ("in", "out"):
        run_command("utils/prepare_lang.sh", tmp_path / name, tmp_path / f"lang_{name}")
    assert len({(lang / "phones.txt").read_text() for lang in tmp_path.glob("lang_*")}) == 1


def test_expansion_by_frequency_and_by_list(expand_dictionary, tmp_path):
    assert expand_dictionary("--size", 2) == ["the DH AH"]
    assert expand_dictionary("--words", write_text(tmp_path / "words", "Deed\r / nope")) == [
        "deed D IY D"
    ]
    assert read_table(tmp_path / "out/missing_words.txt") == {"nope": "no pronunciation"}
    expand_dictionary("--oov-text", write_text(tmp_path / "text", "u1 a zoo / u2 THE deed"))
    assert "from 75.00% to 25.00%" in (tmp_path / "printed").read_text()
