"""The error detector: examples, training, inference and metrics."""

import random

import msgspec
import numpy as np
import pytest
import torch
from helpers import make_overconfident_hypotheses, make_settings, make_words, run_command
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from pyhardmine.common.errors import InsufficientJudgmentsError, UserError
from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.hypotheses import write_hypotheses
from pyhardmine.data.tables import write_transcripts
from pyhardmine.detection.detector import load_detector
from pyhardmine.detection.evaluation import (
    ReferenceLabels,
    compute_detector_metrics,
    find_best_threshold,
)
from pyhardmine.detection.examples import (
    Bag,
    LabeledBags,
    label_bags,
    make_utterance_bags,
    split_into_phrases,
)
from pyhardmine.detection.training import train_detector

VOCABULARY = ["pay", "my", "bill", "now", "please", "the", "number", "is", "five", "call"]


def make_sentence_examples(seed, count):
    """Return sentences, every second one with a misspelled word, and those words' indices."""
    generator = random.Random(seed)
    hypotheses = {}
    labels = {}
    error_indices = []
    for number in range(count):
        texts = generator.sample(VOCABULARY, generator.randint(4, 9))
        is_wrong = number % 2 == 1
        if is_wrong:
            error_index = generator.randrange(len(texts))
            texts[error_index] = "zqx"
            error_indices.append(error_index)
        hypotheses[str(number)] = make_words(" ".join(texts))
        labels[Bag(str(number), 0, len(texts))] = is_wrong
    return LabeledBags(ConfidenceInputs(hypotheses), labels), np.array(error_indices)


def make_phrase_labels(seed):
    """Return labeled phrases whose words all have one spelling, so only scores are informative."""
    _, references, hypotheses = make_overconfident_hypotheses(seed)
    speakers = dict.fromkeys(hypotheses, "s")
    labels = ReferenceLabels(references, ConfidenceInputs(hypotheses), speakers, by_phrase=True)
    labels.inputs = ConfidenceInputs(
        {
            utterance_id: [msgspec.structs.replace(word, text="w") for word in words]
            for utterance_id, words in hypotheses.items()
        }
    )
    return labels


def train_small_detector(examples, **overrides):
    values = {"width": 32, "epochs": 4} | overrides
    settings = make_settings(*(f"detector.{name}={value}" for name, value in values.items()))
    return train_detector(examples, [], settings.detector)


@pytest.fixture(scope="module")
def noisy_or_detector():
    labels = make_phrase_labels(0)
    bag_labels = dict(zip(labels.bags, labels.bag_errors, strict=True))
    return train_small_detector(LabeledBags(labels.inputs, bag_labels), epochs=8)


@pytest.mark.parametrize(
    ("pooling", "two_stage", "window"),
    [("max", False, 5), ("attention", False, 3), ("sparse", True, 7), ("gated_sparse", True, 3)],
)
def test_paper_models_locate_errors_from_sentence_labels(pooling, two_stage, window):
    training_examples, _ = make_sentence_examples(0, 200)
    detector = train_small_detector(
        training_examples, pooling=pooling, two_stage=two_stage, window=window, features=False
    )
    examples, error_indices = make_sentence_examples(1, 100)
    bags = list(examples.labels)
    output = detector.predict(examples.inputs, bags)
    assert ((output.bag_log_odds > 0) == list(examples.labels.values())).mean() >= 0.95

    batch = detector.make_batch(detector.encode_bags(examples.inputs, bags), np.arange(1, 100, 2))
    _, attention = detector.network.embed_bags(batch)
    assert torch.allclose(attention.sum(-1), torch.ones(50))
    assert (attention[~batch.mask] == 0).all()
    if pooling != "max":
        is_sparse = (attention[batch.mask] == 0).float().mean() > 0.1
        assert is_sparse == (pooling != "attention")
        distances = abs(attention.argmax(-1).numpy() - error_indices)
        assert (distances <= detector.context_size).mean() > 0.9


def test_phrase_labels_give_calibrated_word_probabilities(noisy_or_detector):
    labels = make_phrase_labels(1)
    is_wrong = labels.word_errors
    bag_log_odds, probabilities = noisy_or_detector.predict(labels.inputs, labels.bags)
    for tercile in np.array_split(probabilities.argsort(), 3):
        assert probabilities[tercile].mean() == pytest.approx(is_wrong[tercile].mean(), abs=0.15)

    threshold = find_best_threshold(is_wrong, probabilities, "f1")
    metrics = compute_detector_metrics(
        labels, bag_log_odds, probabilities, bag_threshold=0, word_threshold=threshold
    )
    assert metrics.roc_auc.value == pytest.approx(100 * roc_auc_score(is_wrong, probabilities))
    assert metrics.f1.value == pytest.approx(100 * f1_score(is_wrong, probabilities > threshold))
    for fixed_threshold in (0.3, 0.5):
        assert metrics.f1.value >= 100 * f1_score(is_wrong, probabilities > fixed_threshold)
    assert 75 < metrics.roc_auc.interval[0] < metrics.roc_auc.value


@pytest.mark.parametrize(
    ("labels", "expected_accuracy"), [("0011", 1.0), ("0101", 0.75), ("1111", 1.0)]
)
def test_best_threshold_maximizes_accuracy(labels, expected_accuracy):
    is_wrong = np.array([label == "1" for label in labels])
    scores = np.array([0.1, 0.2, 0.3, 0.4])
    threshold = find_best_threshold(is_wrong, scores, "accuracy")
    assert accuracy_score(is_wrong, scores > threshold) == expected_accuracy


def test_predictions_are_independent_of_batching_and_serialization(noisy_or_detector, tmp_path):
    hypotheses = {
        "a": make_words("ünseen", 0.2),
        "b": make_words("one two three", 0.6),
        "c": make_words("w w", None),
    }
    inputs = ConfidenceInputs(hypotheses)
    bags = make_utterance_bags(inputs.hypotheses)
    noisy_or_detector.write(tmp_path)
    unbatched = [
        load_detector(tmp_path).predict(inputs, [bag]).word_probabilities for bag in bags[:2]
    ]
    batched = noisy_or_detector.predict(inputs, bags).word_probabilities
    assert np.concatenate(unbatched) == pytest.approx(batched[:4], abs=1e-5)
    with pytest.raises(UserError, match="word scores"):
        noisy_or_detector.predict(inputs, bags[2:])
    with pytest.raises(UserError, match="0 --other"):
        noisy_or_detector.predict(ConfidenceInputs(hypotheses, other_systems=[hypotheses]), bags)


def test_training_loading_and_inference_restore_torch_state(tmp_path):
    examples, _ = make_sentence_examples(0, 20)
    original_thread_count = torch.get_num_threads()
    rng_state = torch.get_rng_state()
    torch.set_num_threads(3)
    try:
        train_small_detector(examples, epochs=1).write(tmp_path)
        load_detector(tmp_path).predict(examples.inputs, list(examples.labels))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(original_thread_count)
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_training_requires_both_classes():
    inputs = ConfidenceInputs({"u": make_words("a b c")})
    labels = {Bag("u", index, index + 1): True for index in range(3)}
    with pytest.raises(InsufficientJudgmentsError, match="has 0 and 3"):
        train_small_detector(LabeledBags(inputs, labels))


def test_a_deletion_makes_only_the_bags_that_span_it_wrong():
    bags = [Bag("u", 0, 2), Bag("u", 1, 3), Bag("u", 2, 4), Bag("u", 0, 4)]
    labels = label_bags(["a", "b", "c", "d", "e"], make_words("a b d e"), bags)
    assert list(labels.values()) == [False, True, False, True]


@given(st.integers(1, 200))
def test_phrases_partition_the_utterance(word_count):
    bags = split_into_phrases("u", make_words("w " * word_count))
    assert [0] + [bag.end for bag in bags] == [bag.start for bag in bags] + [word_count]
    assert all(min(3, word_count) <= bag.word_count <= 7 for bag in bags)


def test_detector_trained_on_dev_alone_mines_errors(tmp_path):
    utterances, references, hypotheses = make_overconfident_hypotheses(0, 100)
    write_data_directory(tmp_path / "data", utterances)
    write_transcripts(tmp_path / "data/text", references)
    write_hypotheses(tmp_path / "hyp", hypotheses)
    arguments = ["--dev", "data", "hyp", "hyp", "detector"]
    output = run_command("local/train_detector.py", *arguments, cwd=tmp_path).stdout
    assert "ROC-AUC of 1.00" in output

    arguments = ["--detector", "detector", "--budget-hours", 0.01, "data", "hyp", "out"]
    run_command("local/mine_hard_samples.py", *arguments, cwd=tmp_path)
    lines = (tmp_path / "out/plan.txt").read_text().splitlines()
    mined_words = " ".join(line.partition(": ")[2] for line in lines).split()
    # Half of the pool's words are wrong.
    assert mined_words.count("bad") > 0.7 * len(mined_words) > 0
