"""Character error rate, and normalization before scoring."""

import json
import random
import unicodedata

import pytest
from helpers import run_command, write_text

from pyhardmine.scoring import levenshtein
from pyhardmine.scoring.cer import compute_cer, count_character_errors


def run_score(directory, references, hypotheses, *options, status=0):
    paths = [write_text(directory / "ref", references), write_text(directory / "hyp", hypotheses)]
    return run_command("local/score.py", *options, *paths, status=status)


def generate_sentences(seed, count):
    generator = random.Random(seed)
    return [
        " ".join(
            "".join(generator.choices("aábέω", k=generator.randint(1, 5)))
            for _ in range(generator.randint(1, 30))
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("pay bills", "paybill", (9, 2)),
        (" pay \t bills ", "pay\u00a0bills", (9, 0)),
        ("café", "cafe\u0301", (4, 0)),
        ("bána", "bana", (4, 1)),
        ("\u025b\u0301", "\u025b", (2, 1)),
        ("Yes", "yes", (3, 1)),
        ("今日は晴れ", "今日 は 晴れ", (5, 0)),
        ("用iPhone打", "用 iPhone 打", (8, 0)),
        ("สวัสดี ครับ", "สวัสดีครับ", (10, 0)),
        ("안녕 하세요", "안녕하세요", (6, 1)),
        ("", "no", (0, 2)),
    ],
)
def test_characters_follow_the_definition(reference, hypothesis, expected):
    assert compute_cer({"u1": reference}, {"u1": hypothesis}) == expected


def test_errors_are_the_edit_distance_in_any_unicode_form():
    for reference, hypothesis in zip(
        generate_sentences(0, 100), generate_sentences(1, 100), strict=True
    ):
        decomposed_words = unicodedata.normalize("NFD", hypothesis).split()
        errors = count_character_errors(reference.split(), decomposed_words)
        assert errors.total == sum(levenshtein.edit_distance(reference, hypothesis).values())
        assert errors.insertions - errors.deletions == len(hypothesis) - len(reference)


def test_cer_matches_jiwer():
    jiwer = pytest.importorskip("jiwer", reason="utils/setup.sh benchmark installs it")
    references = generate_sentences(2, 200)
    hypotheses = generate_sentences(3, 200)
    utterance_ids = list(map(str, range(200)))
    counts = compute_cer(
        dict(zip(utterance_ids, references, strict=True)),
        dict(zip(utterance_ids, hypotheses, strict=True)),
    )
    assert counts.cer == pytest.approx(100 * jiwer.cer(references, hypotheses))


def test_score_prints_cer_first(tmp_path):
    output = run_score(tmp_path, "u1 pay bills / u2 a", "u1 day bill / u2 a", "--cer").stdout
    assert output.splitlines()[:2] == [
        "%CER 20.00 [ 2 / 10, 0 ins, 1 del, 1 sub ]",
        "%SER 50.00 [ 1 / 2 ]",
    ]


@pytest.mark.parametrize(
    ("references", "hypotheses", "options", "expected"),
    [
        ("u1 Pay [noise] 25, please!", "u1 pay twenty five please", [], "%WER 0.00 [ 0 / 4,"),
        ("u1 CAFÉ.", "u1 cafe\u0301 <unk>", ["--cer"], "%CER 0.00 [ 0 / 4,"),
        ("u1 Tengo dos", "u1 tengo 2", ["--language", "es-MX"], "%WER 0.00 [ 0 / 2,"),
    ],
)
def test_normalize_applies_to_both_sides(tmp_path, references, hypotheses, options, expected):
    output = run_score(tmp_path, references, hypotheses, "--normalize", *options).stdout
    assert output.startswith(expected)


def test_language_requires_normalize(tmp_path):
    result = run_score(tmp_path, "u1 a", "u1 a", "--language", "es", status=2)
    assert "--normalize" in result.stderr


def test_compare_reports_cer_beside_wer(tmp_path):
    references = write_text(tmp_path / "ref", "u1 pay bills / u2 a")
    hypotheses = write_text(tmp_path / "hyp", "u1 day bill / u2 a")
    result = run_command(
        "local/compare.py", "--ref", references, "--system", "a", hypotheses, tmp_path / "out"
    )
    assert json.loads((tmp_path / "out/comparison.json").read_text())["systems"]["a"]["cer"] == 20
    lines = result.stdout.splitlines()
    header_index = next(index for index, line in enumerate(lines) if "CER %" in line)
    assert lines[header_index + 1].split()[-1] == "20.0"
