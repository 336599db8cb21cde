"""Which error rate dev uses, and which differences it can resolve."""

import random
from dataclasses import dataclass

import pytest
from scripted_backend import SENTENCE, ScriptedRecognizer, ScriptedTrainer, write_corpus

from pyhardmine.data.hypotheses import Word, write_hypotheses
from pyhardmine.pipeline.tuning import tune_weights
from pyhardmine.recognizers.registry import unregister_backend
from pyhardmine.scoring.significance import count_word_and_character_errors, find_contenders


def count_errors(reference, hypothesis):
    utterance_ids = [f"u{number}" for number in range(20)]
    return count_word_and_character_errors(
        dict.fromkeys(utterance_ids, reference.split()),
        dict.fromkeys(utterance_ids, hypothesis.split()),
    )


def simulate_system(generator, error_rate):
    references = {f"u{number}": SENTENCE for number in range(60)}
    hypotheses = {
        utterance_id: ["x" if generator.random() < error_rate else word for word in SENTENCE]
        for utterance_id in references
    }
    return count_word_and_character_errors(references, hypotheses)


@pytest.mark.parametrize(
    ("error_rate", "expected_range"), [(0.3, range(11)), (0.45, range(95, 101))]
)
def test_equal_systems_are_rarely_separated_and_unequal_ones_usually(error_rate, expected_range):
    generator = random.Random(0)
    pairs = (
        [simulate_system(generator, 0.3), simulate_system(generator, error_rate)]
        for _ in range(100)
    )
    assert sum(len(find_contenders(pair)) == 1 for pair in pairs) in expected_range


@pytest.mark.parametrize(
    ("reference", "hypotheses", "expected_indices"),
    [
        ("alpha beta gamma", ["alpha beta xxxxx", "alpha betx gammx"], [0]),
        ("alpha beta gamma", ["xxxxx xxxx xxxxx", "alphx betx gammx"], [1]),
        ("alpha beta gamma", ["alpha beta xxxxx", "alphx betx gammx"], [0]),
        ("今天 天气 很 好", ["今天 天气 很 坏", "今天 天气 很好"], [1]),
    ],
)
def test_cer_decides_at_a_high_wer_and_in_unsegmented_scripts(
    reference, hypotheses, expected_indices
):
    systems = [count_errors(reference, hypothesis) for hypothesis in hypotheses]
    assert find_contenders(systems) == expected_indices


@dataclass(frozen=True, kw_only=True)
class MisspellingRecognizer(ScriptedRecognizer):
    """Every word is wrong, by fewer letters as `lm_weight` approaches 3."""

    def decode(self, dataset, output_directory, *, search_settings, weights):
        suffix = "x" * (1 + abs(round(weights.lm_weight) - 3))
        words = [Word(text + suffix, index, 1) for index, text in enumerate(SENTENCE)]
        write_hypotheses(output_directory, dict.fromkeys(dataset, words))


def test_weights_are_tuned_by_cer_when_every_word_is_wrong(tmp_path):
    corpus = write_corpus(f"{tmp_path}/{{}}")
    trainer = ScriptedTrainer([0], name="misspelling", recognizer_class=MisspellingRecognizer)
    try:
        seed = trainer.train_seed(corpus.labeled, tmp_path / "seed")
    finally:
        unregister_backend("misspelling")
    result = tune_weights(seed, corpus.dev, trainer.settings)
    assert (result.weights.lm_weight, result.wer) == (3, 100)
