"""WER, bootstrap intervals, WER recovery and word categories."""

import json
import random
import sys

import pytest
from helpers import make_words, run_command, write_tables, write_text

from pyhardmine.common.errors import UserError
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.hypotheses import HypothesisSet
from pyhardmine.scoring.intervals import compare_systems
from pyhardmine.scoring.wer import ErrorCounts, compute_wer

REFERENCES = {f"{speaker:02d}-{index}": ["a"] * 10 for speaker in range(20) for index in range(20)}
SPEAKERS = {utterance_id: utterance_id[:2] for utterance_id in REFERENCES}


def run_score(directory, references, hypotheses, status=0):
    reference_path = write_text(directory / "ref", references)
    hypothesis_path = write_text(directory / "hyp", hypotheses)
    return run_command("local/score.py", reference_path, hypothesis_path, status=status)


def simulate_hypotheses(error_rate, seed):
    """Substitute words of `REFERENCES`, at one rate or at a rate by utterance id."""
    generator = random.Random(seed)
    hypotheses = {}
    for utterance_id, words in REFERENCES.items():
        rate = error_rate[utterance_id] if isinstance(error_rate, dict) else error_rate
        hypotheses[utterance_id] = ["x" if generator.random() < rate else word for word in words]
    return hypotheses


@pytest.mark.parametrize("seed", range(12))
def test_score_output_matches_kaldi(tmp_path, seed):
    generator = random.Random(seed)
    utterance_count = generator.choice([3, 40, 400])
    vocabulary = "abcd"[: 2 + seed % 3]

    def generate_text():
        lines = []
        for index in range(utterance_count):
            words = generator.choices(vocabulary, k=generator.randint(0, 12))
            lines.append(f"u{index} {' '.join(words)}")
        return " / ".join(lines)

    actual = run_score(tmp_path, generate_text(), generate_text())
    expected = run_command("compute-wer", f"ark:{tmp_path / 'ref'}", f"ark:{tmp_path / 'hyp'}")
    assert actual.stdout == expected.stdout


@pytest.mark.parametrize(
    ("references", "hypotheses", "expected"),
    [
        ("\ufeffu1 pay my bill\r / u2 yes\r", "u1 pay my bill / u2 yes", "0.00 [ 0 / 4,"),
        ("u1 pay\u00a0my bill", "u1\tpay my bill /  / ", "0.00 [ 0 / 3,"),
        ("u1 / u2 yes please", "u1 thank you / u2 yes please", "100.00 [ 2 / 2, 2 ins"),
        ("u1 pay my bill / u2 yes", "u2 yes / u1", "75.00 [ 3 / 4, 0 ins, 3 del"),
        ("u1", "u1 café", "undefined"),
    ],
)
def test_score_accepts_irregular_formatting(tmp_path, references, hypotheses, expected):
    assert run_score(tmp_path, references, hypotheses).stdout.startswith(f"%WER {expected}")


def test_score_rejects_a_missing_hypothesis(tmp_path):
    assert "no line for u1" in run_score(tmp_path, "u1 a / u2 b", "u2 b", status=1).stderr


def test_score_reports_conflicting_lines(tmp_path):
    assert "hyp:2: u1" in run_score(tmp_path, "u1 a", "u1 a / u1 b", status=1).stderr


def test_score_rejects_an_utterance_too_long_to_align(tmp_path):
    process = run_score(tmp_path, "u " + "a " * 30_001, "u b", status=1)
    assert "over 30,000 words" in process.stderr


def test_score_does_not_import_numpy(tmp_path):
    path = write_text(tmp_path / "text", "u1 a")
    process = run_command(
        sys.executable, "-X", "importtime", "-m", "pyhardmine", "score", path, path
    )
    assert "kaldialign" in process.stderr
    assert "numpy" not in process.stderr


def test_compute_wer_accepts_every_form_of_transcripts(tmp_path):
    write_tables(tmp_path, wav_scp="u1 one.wav", text="u1 pay my bill now")
    forms = [
        {"u1": "pay my  bill now"},
        {"u1": ["pay", "my", "bill", "now"]},
        {"u1": ("pay", "my", "bill", "now")},
        {"u1": make_words("pay my bill now")},
        HypothesisSet.from_mapping({"u1": make_words("pay my bill now")}),
        load_dataset(tmp_path),
        tmp_path,
        str(tmp_path / "text"),
    ]
    for form in forms:
        assert compute_wer(form, {"u1": "pay the bill", "u2": "extra"}) == ErrorCounts(4, 0, 1, 1)
        assert compute_wer({"u1": "pay my bill"}, form) == ErrorCounts(3, 1, 0, 0)
        assert compare_systems(form, {"same": form}).estimate_wer("same").value == 0


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        ({"u2": "yes"}, "hypotheses has no entry for u1"),
        ({"u1": None}, r"hypotheses\['u1'\] is None"),
        ({"u1": [1, 2]}, r"hypotheses\['u1'\] is \[1, 2\]"),
        ({1: "yes"}, "ids must be strings"),
        (["yes"], "hypotheses has type list"),
        ("yes please", "hypotheses='yes please' is not the path"),
        ("yes " * 100, "is not the path"),
    ],
)
def test_compute_wer_rejects_invalid_hypotheses(hypotheses, message):
    with pytest.raises(UserError, match=message):
        compute_wer({"u1": "yes"}, hypotheses)


def test_compare_systems_errors_identify_the_argument():
    references = {"u1": "yes"}
    with pytest.raises(UserError, match="systems has type list"):
        compare_systems(references, [references])
    with pytest.raises(UserError, match=r"systems\['seed'\] has no entry for u1"):
        compare_systems(references, {"seed": {}})
    with pytest.raises(UserError, match="no speaker for u1"):
        compare_systems(references, {"seed": references}, speakers={})
    with pytest.raises(UserError, match=r"system='final' was not compared\. Give one of seed"):
        compare_systems(references, {"seed": references}).estimate_wer("final")


def test_recovery_is_the_fraction_of_the_wer_gap(tmp_path):
    error_counts = {"ref": 0, "initial": 6, "self-trained": 5, "supervised": 2}
    options = []
    for name, error_count in error_counts.items():
        words = "x " * error_count + "a " * (10 - error_count)
        text = " / ".join(f"u{index} {words}" for index in range(30))
        options += [f"--{name}", write_text(tmp_path / name, text)]
    result = json.loads(run_command("local/wer_recovery.py", *options, "--json").stdout)
    assert result["recovery"] == pytest.approx(25)
    assert result["interval"] == pytest.approx([25, 25])


def test_recovery_is_undefined_when_the_gap_is_not_significant():
    systems = {name: simulate_hypotheses(0.4, seed) for seed, name in enumerate("ius")}
    assert compare_systems(REFERENCES, systems).estimate_recovery("i", "u", "s").recovery is None


def test_resampling_speakers_reflects_their_variance():
    error_rates = {utterance_id: int(speaker) / 25 for utterance_id, speaker in SPEAKERS.items()}
    systems = {"a": simulate_hypotheses(error_rates, 0)}
    by_speaker = compare_systems(REFERENCES, systems, speakers=SPEAKERS)
    by_utterance = compare_systems(REFERENCES, systems)
    assert by_speaker.resampling_unit == "speakers"
    assert by_utterance.resampling_unit == "utterances"
    speaker_lower, speaker_upper = by_speaker.estimate_wer("a").interval
    utterance_lower, utterance_upper = by_utterance.estimate_wer("a").interval
    assert speaker_upper - speaker_lower > 3 * (utterance_upper - utterance_lower)
    two_speakers = {utterance_id: utterance_id[0] for utterance_id in REFERENCES}
    comparison = compare_systems(REFERENCES, systems, speakers=two_speakers)
    assert comparison.resampling_unit == "utterances"


def test_recovery_interval_covers_the_true_value():
    covered_count = 0
    for trial in range(40):
        systems = {
            name: simulate_hypotheses(error_rate, f"{trial}{name}")
            for name, error_rate in {"i": 0.5, "u": 0.4, "s": 0.25}.items()
        }
        comparison = compare_systems(REFERENCES, systems, speakers=SPEAKERS)
        lower, upper = comparison.estimate_recovery("i", "u", "s").interval
        if lower <= 40 <= upper:
            covered_count += 1
        assert upper - lower < 25
    assert covered_count >= 34


def test_both_resampling_methods_give_the_same_interval(monkeypatch):
    generator = random.Random(0)
    references = {f"u{index}": ["a"] * generator.randint(1, 9) for index in range(300)}
    hypotheses = {
        utterance_id: [generator.choice("ab") for _ in words]
        for utterance_id, words in references.items()
    }
    multinomial = compare_systems(references, {"x": hypotheses}).estimate_wer("x")
    monkeypatch.setattr("pyhardmine.scoring.intervals.MAX_MULTINOMIAL_ROWS", 0)
    direct = compare_systems(references, {"x": hypotheses}).estimate_wer("x")
    assert direct.interval == pytest.approx(multinomial.interval, abs=0.2)


def test_word_categories_ignore_insertions(tmp_path):
    texts = {
        "ref": "u1 the cat sat / u2 the zebra",
        "hyp": "u1 oh the cat sad / u2 the zebra too",
        "labeled-text": "cat the",
        "pool-text": "p1 the cat sat",
    }
    options = []
    for name, text in texts.items():
        options += [f"--{name}", write_text(tmp_path / name, text)]
    assert json.loads(run_command("local/word_categories.py", *options, "--json").stdout) == {
        "labeled": {"types": 1, "tokens": 2, "accuracy": 100},
        "unlabeled": {"types": 2, "tokens": 2, "accuracy": 50},
        "oot": {"types": 1, "tokens": 1, "accuracy": 100},
    }
