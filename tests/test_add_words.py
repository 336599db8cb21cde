"""Adding words to a trained model: word lists, pronunciations, language models and the tool."""

import itertools
import math
import random
import shutil

import pytest
from helpers import make_settings, read_tree, run_command, write_text
from stored.archives import extract_archive
from stored.commands import MODEL_DIRECTORIES
from stored.toy_corpus import write_corpus

from pyhardmine import UserError, load_recognizer
from pyhardmine.common.files import write_lines
from pyhardmine.data.tables import read_table, read_transcripts
from pyhardmine.data.text import Normalizer
from pyhardmine.formats.arpa import format_arpa_lines, read_arpa
from pyhardmine.formats.const_arpa import ConstArpaModel
from pyhardmine.formats.lexicons import read_cmudict
from pyhardmine.formats.word_lists import read_word_list
from pyhardmine.language import lang_extension
from pyhardmine.language.dictionary import collect_phones, create_dictionary
from pyhardmine.language.lang import read_lang_dictionary, read_symbols, write_lang
from pyhardmine.language.lm import estimate_language_model
from pyhardmine.language.new_pronunciations import pronounce_entries
from pyhardmine.recognizers.word_addition import add_words
from pyhardmine.scoring.wer import align_words

PHONES = {"K", "AA0", "AA1", "L", "D", "IY0", "IY1", "B", "M", "T", "V", "R"}
KALDI_ENTRY = ("kaldi", "K AA1 L D IY0")
REMOVED_WORDS = ("mito", "teki", "sami")


def parse_word_list(directory, text):
    entries = read_word_list(write_text(directory / "words", text), Normalizer("en"), PHONES)
    return [(" ".join(entry.words), " ".join(entry.pronunciation or ())) for entry in entries]


@pytest.mark.parametrize(
    "text",
    [
        "Kaldi K AA1 L D IY0",
        "\ufeffKALDI(2)  K AA1 L D IY0 # a toolkit\r / \r",
        "# names / kaldi\t1.0\tK AA1 L D IY0",
        'Word,Pronunciation / "Kaldi","K AA1 L D IY0", / ,,',
        "Customers /  / Notes,Phones,Name / new,K AA1 L D IY0,Kaldi",
        "sep=; / Kaldi;k aa l d iy",
    ],
)
def test_a_pronunciation_is_read_in_any_layout(tmp_path, text):
    assert parse_word_list(tmp_path, text) == [KALDI_ENTRY]


@pytest.mark.parametrize(
    ("text", "expected_phrases"),
    [
        ("Names / 1. New York / • O’Brien", ["new york", "o'brien"]),
        ("Alice, Bob,Carol / Jose\u0301;Zoë", ["alice", "bob", "carol", "josé", "zoë"]),
        ("Vitamin B / M T V / George R R Martin", ["vitamin b", "m t v", "george r r martin"]),
        ('"Audi TT RS" / Route 66', ["audi tt rs", "route sixty six"]),
    ],
)
def test_phrases_are_not_mistaken_for_pronunciations(tmp_path, text, expected_phrases):
    assert parse_word_list(tmp_path, text) == [(phrase, "") for phrase in expected_phrases]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a / kaldi K AX1 L D IY0", "words:2: the model lacks the phones AX1"),
        ("kaldi QQ ZZ", "lacks the phones QQ, ZZ"),
        ("Nguyen\twin", "lacks the phones win"),
        ("New York\tK AA1", "'New York' is 2 words"),
        ("# only a comment / ", "has no words"),
    ],
)
def test_a_malformed_word_list_is_rejected(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        parse_word_list(tmp_path, text)


def test_a_header_word_with_phones_is_an_entry(tmp_path):
    assert parse_word_list(tmp_path, "term\tT R M") == [("term", "T R M")]


def test_english_words_come_from_the_list_the_model_cmudict_or_g2p(tmp_path):
    dictionary = create_dictionary(collect_phones(read_cmudict()))
    dictionary.lexicon["data"] = [("D", "AA1", "T", "AH0")]
    path = write_text(tmp_path / "words", "kaldi K AA1 L D IY0 / data / Zoë / data-blorkman")
    normalizer = Normalizer("en")
    entries = read_word_list(path, normalizer, dictionary.phones)
    words = pronounce_entries(entries, dictionary, normalizer)
    assert [word.source for word in words.values()] == ["list", "model", "lexicon", "g2p"]
    assert words["zoë"].pronunciations == [("Z", "OW1", "IY0")]
    assert " ".join(words["data-blorkman"].pronunciations[0]).startswith("D AA1 T AH0 B L")


def generate_arpa_model(generator, order):
    """Return a model of the word ids 1 to 6, where 1 is <s> and 2 is </s>."""
    model = []
    texts = list("123456")
    for size in range(1, order + 1):
        model.append(
            [
                (
                    -generator.uniform(0.5, 3),
                    text,
                    f"{-generator.random():.3f}" if size < order else "",
                )
                for text in texts
            ]
        )
        histories = [text for text in texts if not text.endswith("2")]
        texts = [f"{text} {word}" for text in histories for word in generator.sample("23456", 2)]
    return model


def compile_const_arpa(model, path):
    write_lines(path.with_suffix(".arpa"), format_arpa_lines(model))
    options = ("--bos-symbol=1", "--eos-symbol=2")
    run_command("arpa-to-const-arpa", *options, path.with_suffix(".arpa"), path)
    return path


def score_sentences_with_kaldi(model_path, sentences):
    lattices = ""
    for index, words in enumerate(sentences):
        arcs = "".join(f"{state} {state + 1} {word} 0,0,1\n" for state, word in enumerate(words))
        lattices += f"u{index} \n{arcs}{len(words)} 0,0,\n\n"
    command = ("lattice-lmrescore-const-arpa", "ark,t:-", model_path, "ark,t:-")
    return [
        sum(float(field.split(",")[0]) for field in lattice.split() if "," in field)
        for lattice in run_command(*command, input=lattices).stdout.strip().split("\n\n")
    ]


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_an_edited_const_arpa_scores_like_the_recompiled_model(tmp_path, order):
    generator = random.Random(order)
    model = generate_arpa_model(generator, order)
    edited_path = compile_const_arpa(model, tmp_path / "edited.carpa")
    for vocabulary in ("345678", "3456789"):  # the second edit follows links that the first made
        unigrams = {word: -generator.uniform(0.5, 3) for word in vocabulary}
        bigrams = {
            word: {second: -generator.uniform(0, 3) for second in generator.sample(vocabulary, 3)}
            for word in vocabulary
        }
        lang_extension.increase_unigrams(model, unigrams)
        lang_extension.increase_bigrams(model, bigrams)
        edited_model = ConstArpaModel(edited_path)
        edited_model.increase_unigrams(convert_scores(unigrams))
        edited_model.increase_bigrams(
            {int(word): convert_scores(bigrams[word]) for word in bigrams}
        )
        edited_model.write(edited_path)

    sentences = list(itertools.product("3456789", repeat=3))
    expected_path = compile_const_arpa(model, tmp_path / "expected.carpa")
    expected_costs = score_sentences_with_kaldi(expected_path, sentences)
    assert len(set(expected_costs)) > 100
    actual_costs = score_sentences_with_kaldi(edited_path, sentences)
    assert actual_costs == pytest.approx(expected_costs, abs=1e-3)


def convert_scores(scores):
    return {int(word): score * math.log(10) for word, score in scores.items()}


def test_a_long_list_shares_a_limited_probability_mass():
    unigrams = [(-2.0, f"w{index}", "") for index in range(100)]
    assert lang_extension.choose_log_probability(unigrams, 5, 1) == pytest.approx(-2)
    assert lang_extension.choose_log_probability(unigrams, 5, 10) == pytest.approx(-1)
    probability = 10 ** lang_extension.choose_log_probability(unigrams, 10_000, 1)
    assert 10_000 * probability == pytest.approx(lang_extension.MAX_ADDED_MASS)


@pytest.fixture(scope="module")
def stored_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored")
    write_corpus(directory / "corpus")
    extract_archive("work_directories", "finished", directory / "work")
    extract_archive("hf_models", "ctc", directory / "ctc")
    return directory


def transcribe_test_set(model_directory, stored_directory, output_directory):
    data_directory = stored_directory / "corpus/test"
    run_command("local/transcribe.py", "--nj", 1, model_directory, data_directory, output_directory)
    return read_transcripts(output_directory / "text")


@pytest.mark.xdist_group("add_words")
class TestStoredModels:
    def test_removed_words_are_recognized_again(self, stored_directory, tmp_path):
        model = shutil.copytree(stored_directory / MODEL_DIRECTORIES["gmm"], tmp_path / "model")
        dictionary = read_lang_dictionary(model / "lang")
        for word in REMOVED_WORDS:
            del dictionary.lexicon[word]
        shutil.rmtree(model / "lang")
        settings = make_settings()
        write_lang(dictionary, "<unk>", model / "lang", settings.jobs)
        sentences = read_transcripts(stored_directory / "corpus/labeled/text").values()
        estimate_language_model(
            sentences, list(dictionary.lexicon), model / "lang", settings.lm, settings.jobs
        )
        input_files = read_tree(model)

        words = write_text(tmp_path / "words", "Mito / teki t e k i")
        output = run_command("local/add_words.py", model, words, tmp_path / "first").stdout
        assert "2 new words" in output
        assert read_tree(model) == input_files
        words = write_text(tmp_path / "words", "Sami Mito")
        add_words(load_recognizer(tmp_path / "first"), words, tmp_path / "second")
        moved_model = (tmp_path / "second").rename(tmp_path / "moved")
        shutil.rmtree(tmp_path / "first")
        shutil.rmtree(model)

        graphs = read_tree(next(moved_model.rglob("graph_*")))
        hypotheses = transcribe_test_set(moved_model, stored_directory, tmp_path / "decode")
        references = read_transcripts(stored_directory / "corpus/test/text")
        pairs = [
            pair
            for utterance_id, reference in references.items()
            for pair in align_words(reference, hypotheses[utterance_id])
            if pair[0] in REMOVED_WORDS
        ]
        assert [reference == hypothesis for reference, hypothesis in pairs] == [True] * 4
        assert read_tree(next(moved_model.rglob("graph_*"))) == graphs
        assert read_table(moved_model / "lang/added_words.txt") == {
            "mito": "spelling m i t o",
            "sami": "spelling s a m i",
            "teki": "list t e k i",
        }
        assert "sami mito" in [text for _, text, _ in read_arpa(moved_model / "lang/lm.arpa.gz")[1]]
        assert not list(tmp_path.glob(".*"))

    @pytest.mark.parametrize("backend", MODEL_DIRECTORIES)
    def test_a_released_model_keeps_its_ids_and_hypotheses(
        self, backend, stored_directory, tmp_path
    ):
        model = stored_directory / MODEL_DIRECTORIES[backend]
        input_files = read_tree(model)
        output = tmp_path / "out"
        write_text(output / "lang/added_words.txt", "earlier list e")
        add_words(load_recognizer(model), write_text(tmp_path / "words", "Akimosé"), output)

        assert read_tree(model) == input_files
        assert read_table(output / "lang/added_words.txt") == {"akimosé": "spelling a k i m o s e"}
        assert (
            read_symbols(output / "lang/words.txt").items()
            > read_symbols(model / "lang/words.txt").items()
        )
        for name in (
            "model.json",
            "lang/topo",
            "lang/phones/roots.int",
            "lang/phones/extra_questions.int",
        ):
            assert (output / name).read_text() == (model / name).read_text()
        expected_directory = extract_archive("tool_outputs", "expected", tmp_path / "expected")
        hypotheses = transcribe_test_set(output, stored_directory, tmp_path / "decode")
        assert hypotheses == read_transcripts(expected_directory / backend / "text")

    def test_unpronounceable_words_are_all_listed(self, stored_directory, tmp_path):
        words = write_text(tmp_path / "words", "kim / zulu / k9")
        model = stored_directory / MODEL_DIRECTORIES["gmm"]
        error = run_command("local/add_words.py", model, words, tmp_path / "out", status=1).stderr
        assert "words:2: 'zulu' cannot be pronounced" in error
        assert "words:3: 'k9' cannot be pronounced" in error
        assert list(tmp_path.iterdir()) == [words]

    def test_inputs_and_other_directories_are_not_overwritten(self, stored_directory, tmp_path):
        model = stored_directory / MODEL_DIRECTORIES["gmm"]
        words = write_text(tmp_path / "words", "kim")
        for output in (model, model / "extended", model.parent, tmp_path):
            with pytest.raises(UserError, match="overlaps the input"):
                add_words(load_recognizer(model), words, output)
        with pytest.raises(UserError, match="is not empty"):
            add_words(load_recognizer(model), words, stored_directory / "corpus")

    def test_a_model_without_a_dictionary_is_rejected(self, stored_directory, tmp_path):
        words = write_text(tmp_path / "words", "kim")
        arguments = (stored_directory / "ctc", words, tmp_path / "out")
        error = run_command("local/add_words.py", *arguments, status=1).stderr
        assert "backend hf, which has no dictionary" in error
