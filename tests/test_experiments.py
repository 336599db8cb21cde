"""Stored trials, their averages and the sweep's subsets, without training a model."""

import json
import os
from typing import get_args

import pytest
from helpers import make_utterance, run_command, write_tables, write_text

from pyhardmine.cli.experiments import STRATEGIES
from pyhardmine.config.settings import Strategy
from pyhardmine.execution.cache import compute_digest
from pyhardmine.experiments.sweep import select_balanced_subset
from pyhardmine.experiments.trials import get_baseline_hypotheses_path, read_comparable_trials
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.reporting.metrics.strategies import interpolate_budget, measure_strategies


@pytest.fixture
def work_directory(tmp_path):
    """A run whose test set is one utterance of 10 words, with 4 baseline errors."""
    work_directory = WorkDirectory(tmp_path)
    write_tables(work_directory.test.path, wav_scp="u u.wav", utt2spk="u s")
    write_hypothesis(work_directory.test.path / "text", error_count=0)
    write_hypothesis(get_baseline_hypotheses_path(work_directory), error_count=4)
    return work_directory


def write_hypothesis(path, error_count):
    words = ["wrong" if index < error_count else f"w{index}" for index in range(10)]
    write_text(path, " ".join(["u", *words]))


def write_trial(work_directory, strategy, hours, draw=0, error_count=None, **overrides):
    """Write a trial.json that is newer than all others. Without errors, test is not decoded."""
    directory = work_directory.strategies / f"{strategy}_{hours}h_{draw + 1}"
    hypothesis_path = None
    if error_count is not None:
        write_hypothesis(directory / "text", error_count)
        hypothesis_path = str(directory.relative_to(work_directory.root) / "text")
    trial = {
        "strategy": strategy,
        "budget_hours": hours,
        "draw": draw,
        "paid_hours": hours,
        "dev_wer": 30,
        "hyp": hypothesis_path,
        "start": compute_digest(get_baseline_hypotheses_path(work_directory)),
        "training": "current",
    }
    path = write_text(directory / "trial.json", json.dumps(trial | overrides))
    modification_time = len(list(work_directory.strategies.iterdir()))
    os.utime(path, (modification_time, modification_time))


def test_the_command_offers_every_strategy_of_the_settings():
    assert get_args(Strategy.__value__) == STRATEGIES


def test_trials_with_another_baseline_or_other_training_are_left_out(work_directory):
    write_trial(work_directory, "easy", 1, training="earlier")
    write_trial(work_directory, "random", 1)
    write_trial(work_directory, "default", 1)
    write_trial(work_directory, "hard", 1, start="earlier")
    trials = read_comparable_trials(work_directory)
    assert [trial.strategy for trial in trials] == ["default", "random"]


def test_strategies_are_compared_with_the_mean_of_random_draws(work_directory):
    write_trial(work_directory, "default", 1, error_count=2)
    write_trial(work_directory, "hard", 1)
    write_trial(work_directory, "random", 1, draw=0, error_count=4)
    write_trial(work_directory, "random", 1, draw=1, error_count=2)
    write_trial(work_directory, "random", 3, error_count=1)
    default, hard, random, _ = measure_strategies(work_directory).strategies
    assert default.gain.value == 20
    assert default.gain_over_random.value == 10
    assert default.random_hours == 2
    assert hard.wer is None
    assert random.trial_count == 2
    assert random.wer == 30
    assert random.gain_over_random is None


def test_the_budget_of_random_selection_is_not_extrapolated():
    assert interpolate_budget({0: 40, 1: 30}, target_wer=29) is None


def test_subsets_are_nested_and_balanced_by_speaker():
    speakers = {f"u{number}": "rare" if number < 3 else "common" for number in range(30)}
    utterances = {
        utterance_id: make_utterance(utterance_id, 1.0, speaker)
        for utterance_id, speaker in speakers.items()
    }
    small_subset = select_balanced_subset(utterances, 6)
    assert sorted(map(speakers.get, small_subset)) == 3 * ["common"] + 3 * ["rare"]
    assert select_balanced_subset(utterances, 20)[:6] == small_subset


def test_a_sweep_rejects_a_backend_without_a_lexicon(tmp_path):
    write_text(tmp_path / "settings.yaml", "backend: hf")
    assert "backend hf lacks" in run_command("local/sweep.py", tmp_path, status=2).stderr


def test_a_comparison_requires_pool_references(tmp_path):
    result = run_command("local/compare_strategies.py", "--hours", 1, tmp_path, status=1)
    assert "has no transcripts" in result.stderr
