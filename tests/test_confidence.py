"""Confidence features, calibration and metrics."""

import json
import random
import re
import sys

import msgspec
import numpy as np
import pytest
from helpers import make_overconfident_hypotheses, make_words, run_command, write_text
from sklearn import linear_model, metrics, preprocessing

from pyhardmine.common.errors import UserError
from pyhardmine.confidence.calibrator import fit_calibrator, read_calibrator
from pyhardmine.confidence.classifier import fit_classifier
from pyhardmine.confidence.evaluation import cross_validate_calibrator, evaluate_calibrator
from pyhardmine.confidence.features import compute_word_features
from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.confidence.metrics import compute_confidence_metrics
from pyhardmine.data.hypotheses import Word, get_word_texts, read_ctm, write_hypotheses
from pyhardmine.data.tables import write_transcripts
from pyhardmine.execution.resources import has_program


def make_other_system(references, seed):
    """Return hypotheses without scores, in which a fifth of the words are substituted."""
    generator = random.Random(seed)
    hypotheses = {}
    for utterance_id, reference in references.items():
        texts = [word if generator.random() < 0.8 else "eh" for word in reference]
        hypotheses[utterance_id] = make_words(" ".join(texts), score=None)
    return hypotheses


def make_transcribed_set(seed, count=400):
    """Return references, and hypotheses whose errors cannot be identified by their spelling."""
    _, references, hypotheses = make_overconfident_hypotheses(seed, count)
    for words in hypotheses.values():
        words[:] = [
            msgspec.structs.replace(word, text=word.text.replace("bad", "w99")) for word in words
        ]
    return references, hypotheses


def test_calibration_improves_on_raw_scores_and_agreement_improves_on_calibration():
    dev_references, dev_hypotheses = make_transcribed_set(0)
    test_references, test_hypotheses = make_transcribed_set(1)
    nces = []
    for system_count in (0, 1):
        dev_systems = [make_other_system(dev_references, 0) for _ in range(system_count)]
        test_systems = [make_other_system(test_references, 1) for _ in range(system_count)]
        calibrator = fit_calibrator(dev_references, dev_hypotheses, other_systems=dev_systems)
        test_inputs = ConfidenceInputs(test_hypotheses, other_systems=test_systems)
        models = evaluate_calibrator(calibrator, test_references, test_inputs).models
        assert models["calibrated"].ece < 0.03 < 0.2 < models["raw"].ece
        nces.append(models["calibrated"].nce)
    assert 0.2 < nces[0] < nces[1] - 0.2
    with pytest.raises(UserError, match="1 --other systems, and 0"):
        calibrator.calibrate(ConfidenceInputs(test_hypotheses))


def test_agreement_features_calibrate_hypotheses_without_scores():
    references, scored_hypotheses = make_transcribed_set(0, 80)
    hypotheses = {
        utterance_id: make_words(" ".join(get_word_texts(words)), score=None)
        for utterance_id, words in scored_hypotheses.items()
    }
    inputs = ConfidenceInputs(hypotheses, other_systems=[make_other_system(references, 0)])
    evaluation = cross_validate_calibrator(references, inputs, {})
    assert evaluation.models["calibrated"].roc_auc > 0.85
    assert "raw" not in evaluation.models


def test_cross_validation_by_speaker_exposes_speaker_overfitting():
    """Each speaker's accuracy is predictable only from a word duration unique to that speaker."""
    references = {}
    hypotheses = {}
    speakers = {}
    for number in range(400):
        utterance_id = f"u{number}"
        speaker = number % 2
        references[utterance_id] = ["a" if speaker == 1 or number % 10 == 0 else "b"]
        hypotheses[utterance_id] = [Word("a", 0, 0.2 + speaker, 0.5 + number % 7 / 100)]
        speakers[utterance_id] = str(speaker)
    inputs = ConfidenceInputs(hypotheses)
    assert cross_validate_calibrator(references, inputs, {}).models["calibrated"].nce > 0.3
    assert cross_validate_calibrator(references, inputs, speakers).models["calibrated"].nce < 0


def test_word_features_are_independent_of_other_utterances():
    _, _, hypotheses = make_overconfident_hypotheses(0, 3)
    inputs = ConfidenceInputs(hypotheses | {"short": make_words("a")})
    utterance_ids = list(inputs.hypotheses)
    expected = np.vstack(
        [
            compute_word_features(inputs, [utterance_id], inputs.sources)
            for utterance_id in utterance_ids
        ]
    )
    assert compute_word_features(inputs, utterance_ids, inputs.sources) == pytest.approx(expected)


def test_metrics_match_a_worked_example():
    confidences = np.array([0.9, 0.9, 0.6, 0.2])
    result = compute_confidence_metrics(confidences, np.array([True, False, True, False]))
    assert (result.roc_auc, result.error_pr_auc, result.ece) == pytest.approx((0.625, 0.75, 0.35))
    assert result.nce == pytest.approx(1 + np.log2(0.9 * 0.1 * 0.6 * 0.8) / 4)


@pytest.mark.skipif(not has_program("sctk"), reason="needs Debian's sctk")
def test_nce_matches_sclite(tmp_path):
    dev_references, dev_hypotheses = make_transcribed_set(0)
    references, hypotheses = make_transcribed_set(1, 100)
    fit_calibrator(dev_references, dev_hypotheses).write(tmp_path / "conf")
    write_transcripts(tmp_path / "data/text", references)
    write_hypotheses(tmp_path / "hyp", hypotheses)
    arguments = ["--json", "--out", "out", "conf", "data", "hyp"]
    result = json.loads(run_command("local/score_confidence.py", *arguments, cwd=tmp_path).stdout)

    stm_lines = [
        f"{utterance_id} 1 s 0 9 {' '.join(references[utterance_id])}"
        for utterance_id in sorted(references)
    ]
    write_text(tmp_path / "stm", " / ".join(stm_lines))
    command = "sctk sclite -r stm stm -h out/ctm ctm -o sum stdout"
    sclite_output = run_command(*command.split(), cwd=tmp_path).stdout
    expected_nce = float(re.search(r"Sum/Avg.*\| *(\S+) *\|", sclite_output)[1])
    assert result["models"]["calibrated"]["nce"] == pytest.approx(expected_nce, abs=0.001)
    assert (tmp_path / "out/reliability.png").stat().st_size > 5000


@pytest.mark.parametrize("score", [1.0, None])
def test_constant_or_missing_scores_are_rejected(score):
    with pytest.raises(UserError, match="missing or constant"):
        fit_calibrator({"u": ["a", "b"]}, {"u": make_words("a c", score)})
    _, references, hypotheses = make_overconfident_hypotheses(0, 20)
    calibrator = fit_calibrator(references, hypotheses)
    inputs = ConfidenceInputs({"u": make_words("a b", score), "v": make_words("a b", score)})
    with pytest.raises(UserError, match="missing or constant"):
        calibrator.calibrate(inputs)


@pytest.mark.parametrize("seed", range(5))
def test_logistic_regression_and_metrics_match_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    features = preprocessing.scale(generator.normal(size=(10 * 3**seed, 3)))
    is_correct = features[:, 0] + generator.normal(0, seed / 2, len(features)) > 0
    classifier = fit_classifier(features, is_correct, linear=True)
    probabilities = classifier.predict_probabilities(features)
    reference_model = linear_model.LogisticRegression(tol=1e-9).fit(features, is_correct)
    assert probabilities == pytest.approx(reference_model.predict_proba(features)[:, 1], abs=1e-5)

    tied_confidences = probabilities.round(1).clip(0.1, 0.9)
    result = compute_confidence_metrics(tied_confidences, is_correct)
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(is_correct, tied_confidences))
    expected_precision = metrics.average_precision_score(~is_correct, -tied_confidences)
    assert result.error_pr_auc == pytest.approx(expected_precision)
    prior_loss = metrics.log_loss(is_correct, np.full(len(is_correct), is_correct.mean()))
    model_loss = metrics.log_loss(is_correct, tied_confidences)
    assert result.nce == pytest.approx(1 - model_loss / prior_loss)


def test_fit_calibrator_accepts_paths_and_round_trips(tmp_path):
    references, hypotheses = make_transcribed_set(0, 30)
    write_transcripts(tmp_path / "dev/text", references)
    write_hypotheses(tmp_path / "hyp", hypotheses)
    expected = fit_calibrator(references, hypotheses)
    for hypothesis_path in (tmp_path / "hyp", tmp_path / "hyp/ctm"):
        calibrator = fit_calibrator(str(tmp_path / "dev"), str(hypothesis_path))
        assert calibrator.dev_wer == expected.dev_wer
    assert read_calibrator(expected.write(tmp_path / "conf").parent) == expected


def test_importing_the_commands_loads_neither_scikit_learn_nor_torch():
    program = (
        "import sys, pyhardmine.confidence.commands, pyhardmine.selection.commands;"
        "print(sorted({'sklearn', 'torch'} & sys.modules.keys()))"
    )
    assert run_command(sys.executable, "-c", program).stdout == "[]\n"


def test_ctm_scores_are_optional_and_range_checked(tmp_path):
    content = ";; note / u 1 0.5 0.1 b nan / u 1 0.0 0.1 a 0.9 / u 1 0.7 0.1 c"
    words = read_ctm(write_text(tmp_path / "ctm", content))["u"]
    assert [(word.text, word.score) for word in words] == [("a", 0.9), ("b", None), ("c", None)]
    with pytest.raises(UserError, match=r"ctm:1: the score 1\.7"):
        read_ctm(write_text(tmp_path / "ctm", "u 1 0 0.1 a 1.7"))


@pytest.mark.parametrize(
    "invalid_line", ["u 1 0 0.1", "u 1 0 0.1 a 0.5 x", "u 1 inf 1 a", "u 1 0 -1 a"]
)
def test_invalid_ctm_line_is_located_in_any_block(tmp_path, monkeypatch, invalid_line):
    monkeypatch.setattr("pyhardmine.common.files.BLOCK_CHARACTERS", 40)
    lines = [";; note", "", *(f"u\t1  {index} 0.1 #w{index} NA " for index in range(20))]
    hypotheses = read_ctm(write_text(tmp_path / "ctm", " / ".join(lines)))
    assert hypotheses["u"][-1] == Word("#w19", 19, 0.1)
    lines.insert(15, invalid_line)
    with pytest.raises(UserError, match="ctm:16: expected"):
        read_ctm(write_text(tmp_path / "ctm", " / ".join(lines)))
