"""Pseudo-label selection, system combination and supervision spans."""

import numpy as np
import pytest
from helpers import (
    make_overconfident_hypotheses,
    make_settings,
    make_utterance,
    make_words,
    run_command,
)
from hypothesis import given
from hypothesis import strategies as st

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json
from pyhardmine.confidence.calibrator import fit_calibrator
from pyhardmine.confidence.combination import WORD_COSTS, combine_systems, tune_word_cost
from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.hypotheses import HypothesisSet, Word, get_word_texts, write_hypotheses
from pyhardmine.data.supervision import read_supervision
from pyhardmine.data.tables import read_table, read_transcripts, write_transcripts
from pyhardmine.scoring.wer import compute_wer, count_errors
from pyhardmine.selection.calibrated_pool import CalibratedPool
from pyhardmine.selection.pseudo_labels import (
    SelectionSummary,
    select_pseudo_labels,
    select_utterances,
)
from pyhardmine.selection.spans import make_weighted_spans

WORD_STRATEGY = st.builds(
    Word, st.sampled_from("abc"), st.floats(0, 5), st.just(0.1), st.floats(0, 1)
)


@pytest.fixture(scope="module")
def calibrator():
    _, references, hypotheses = make_overconfident_hypotheses(0)
    return fit_calibrator(references, hypotheses)


def test_utterance_confidence_is_calibrated_on_unseen_data(calibrator):
    pool, references, hypotheses = make_overconfident_hypotheses(1)
    calibrated_pool = CalibratedPool(pool, ConfidenceInputs(hypotheses), calibrator)
    _, probabilities = calibrated_pool.relax_target(0.3, min_fraction=0)
    wers = [
        count_errors(references[utterance_id], get_word_texts(hypotheses[utterance_id])).wer
        for utterance_id in calibrated_pool.utterance_ids
    ]
    meets_target = np.array(wers) < 30
    is_selected = probabilities > 0.5
    assert probabilities.sum() == pytest.approx(meets_target.sum(), rel=0.15)
    assert (meets_target & is_selected).sum() > 0.75 * max(is_selected.sum(), meets_target.sum())


@pytest.mark.parametrize("min_fraction", [0.5, 0.8, 1.0])
def test_target_is_relaxed_and_selected_wer_is_estimated(calibrator, min_fraction, tmp_path):
    pool, references, hypotheses = make_overconfident_hypotheses(1)
    settings = make_settings(
        "selection.unit=utterance",
        f"selection.min_share={min_fraction}",
        "selection.max_repeats=999",
    )
    inputs = ConfidenceInputs(hypotheses)
    select_utterances(pool, inputs, calibrator, settings.selection, initial_wer=0.9).write(tmp_path)
    selected = read_transcripts(tmp_path / "text")
    assert min_fraction <= len(selected) / len(pool) <= min_fraction + 0.12
    assert selected.keys() | read_table(tmp_path / "skipped").keys() == pool.keys()

    summary = read_json(tmp_path / "selection.json", SelectionSummary)
    selected_references = {utterance_id: references[utterance_id] for utterance_id in selected}
    expected_wer = compute_wer(selected_references, selected).wer
    assert summary.kept.estimated_wer == pytest.approx(expected_wer, abs=3)
    assert summary.curve == sorted(summary.curve, key=lambda point: point.estimated_wer)


def test_duplicate_transcripts_are_limited_to_max_repeats(calibrator, tmp_path):
    pool, _, hypotheses = make_overconfident_hypotheses(1, 60)
    hypotheses |= {f"u{number}": make_words("w00 w01 w02", 0.999) for number in range(30)}
    settings = make_settings("selection.max_repeats=3")
    inputs = ConfidenceInputs(hypotheses)
    select_utterances(pool, inputs, calibrator, settings.selection, initial_wer=0.5).write(tmp_path)
    assert list(read_table(tmp_path / "text").values()).count("w00 w01 w02") == 3


def test_selection_is_independent_of_shard_size_and_input_order(calibrator, monkeypatch):
    pool, _, hypotheses = make_overconfident_hypotheses(1, 40)
    hypotheses["u7"] = []
    settings = make_settings()
    expected = list(select_pseudo_labels(pool, hypotheses, calibrator, settings=settings))
    monkeypatch.setattr("pyhardmine.data.shards.SHARD_SIZE", 3)
    reordered = dict(reversed(hypotheses.items()))
    assert list(select_pseudo_labels(pool, reordered, calibrator, settings=settings)) == expected
    assert expected


def test_hypotheses_outside_the_pool_are_rejected_before_iteration(calibrator):
    pool, _, hypotheses = make_overconfident_hypotheses(1, 5)
    del pool["u3"]
    with pytest.raises(UserError, match="u3, which are not in the pool"):
        select_pseudo_labels(pool, hypotheses, calibrator, settings=make_settings())


def test_combination_has_lower_wer_than_either_system(calibrator):
    _, references, first_hypotheses = make_overconfident_hypotheses(1)
    _, _, second_hypotheses = make_overconfident_hypotheses(2)
    systems = [
        calibrator.calibrate(ConfidenceInputs(hypotheses))
        for hypotheses in (first_hypotheses, second_hypotheses)
    ]
    combined = combine_systems(systems, tune_word_cost(references, systems))
    best_single_wer = min(compute_wer(references, system).wer for system in systems)
    assert compute_wer(references, combined).wer < best_single_wer - 10


@given(
    st.lists(st.lists(WORD_STRATEGY, max_size=6), min_size=2, max_size=3),
    st.sampled_from(WORD_COSTS),
)
def test_combination_has_only_input_words_in_time_order(word_lists, word_cost):
    systems = [{"u": words} for words in word_lists]
    combined = combine_systems(systems, word_cost)["u"]
    assert set(get_word_texts(combined)) <= {word.text for words in word_lists for word in words}
    assert [word.start for word in combined] == sorted(word.start for word in combined)
    self_combined = combine_systems([systems[0], systems[0]], word_cost)["u"]
    assert get_word_texts(self_combined) == get_word_texts(word_lists[0])


@given(st.lists(st.tuples(st.floats(0, 6), st.floats(0, 2), st.floats(0, 1)), min_size=1))
def test_weighted_spans_partition_the_utterance(rows):
    words = [
        Word(f"w{index}", start, duration, confidence)
        for index, (start, duration, confidence) in enumerate(sorted(rows))
    ]
    # The preceding utterance must not affect the result.
    pool = {"previous": make_utterance("previous", 30), "u": make_utterance("u", 5.0)}
    hypotheses = HypothesisSet.from_mapping(
        {"previous": make_words("a b c d e f g h i"), "u": words}
    )
    all_spans = make_weighted_spans(pool, hypotheses, weight=1, by_word=True)
    spans = [span for span in all_spans if span.utterance_id == "u"]
    assert [span.start for span in spans] + [5.0] == [0.0] + [span.end for span in spans]
    assert all(span.start <= span.end for span in spans)
    assert [text for span in spans for text in span.words] == get_word_texts(words)
    weights = [span.weight for span in spans for _ in span.words]
    expected_weights = [1 if word.score > 0.5 else word.score for word in words]
    assert weights == pytest.approx(expected_weights, abs=0.006)


def test_weights_are_strict_only_under_the_dev_wer_in_the_settings():
    pool, references, hypotheses = make_overconfident_hypotheses(0, 60)
    calibrator = fit_calibrator(references, hypotheses)

    def list_weights(strict_wer):
        settings = make_settings(f"selection.strict_wer={strict_wer}")
        spans = select_pseudo_labels(pool, hypotheses, calibrator, settings=settings)
        return np.array([span.weight for span in spans for _ in span.words])

    plain_weights = list_weights("null")
    assert np.array_equal(list_weights(calibrator.dev_wer - 0.01), plain_weights)
    strict_weights = list_weights(calibrator.dev_wer + 0.01)
    assert set(strict_weights[plain_weights < 1]) == {0}
    assert 0 < np.median(strict_weights[plain_weights == 1]) < 1


@pytest.mark.parametrize("unit", ["utterance", "word"])
def test_commands_select_without_a_recognizer_and_match_the_api(tmp_path, unit):
    pool, references, hypotheses = make_overconfident_hypotheses(0, 60)
    write_data_directory(tmp_path / "data", pool)
    write_transcripts(tmp_path / "data/text", references)
    write_hypotheses(tmp_path / "hyp", hypotheses | {"u0": []})
    output = run_command("local/train_confidence.py", "data", "hyp", "conf", cwd=tmp_path).stdout
    assert "NCE" in output

    options = ["--unit", unit, "--target-wer", 0.3, "--min-share", 0]
    run_command("local/select_confident.py", *options, "conf", "data", "hyp", "out", cwd=tmp_path)
    spans = read_supervision(tmp_path / "out/supervision.jsonl")
    assert {span.origin for span in spans} == {"automatic"}
    if unit == "word":
        assert min(span.weight for span in spans) < 0.5 < max(span.weight for span in spans)
    else:
        assert 5 < len(spans) < 30
        for span in spans:
            assert list(span.words) == get_word_texts(hypotheses[span.utterance_id])

    settings = make_settings(
        f"selection.unit={unit}", "selection.target_wer=0.3", "selection.min_share=0"
    )
    api_spans = select_pseudo_labels(
        tmp_path / "data", tmp_path / "hyp", tmp_path / "conf", settings=settings
    )
    assert list(api_spans) == spans
