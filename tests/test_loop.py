"""Self-training, retraining and evaluation, driven by recognizers with scripted error rates."""

import json
import math
import shutil
from contextlib import suppress
from dataclasses import replace

import pytest
from helpers import make_settings, read_tree, write_text
from scripted_backend import (
    BEST_WEIGHTS,
    DeletingRecognizer,
    ScriptedTrainer,
    get_model_name,
    make_hypotheses,
    write_corpus,
)

from pyhardmine.annotation.annotators import Annotator
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.common.errors import UserError
from pyhardmine.execution.cache import compute_digest
from pyhardmine.execution.provenance import ProvenanceGraph
from pyhardmine.pipeline.budget import compute_cycle_budget
from pyhardmine.pipeline.commands import evaluate_systems, self_train_models
from pyhardmine.pipeline.evaluation import evaluate_recognizer, is_evaluated
from pyhardmine.pipeline.hypothesis_collection import collect_hypotheses
from pyhardmine.pipeline.pseudo_labels import SelectPseudoLabels
from pyhardmine.pipeline.retraining import run_retraining
from pyhardmine.pipeline.rounds import read_loop_summary
from pyhardmine.pipeline.self_training import SelfTrain, run_self_training
from pyhardmine.pipeline.state import STATE_FILE, TrainingState
from pyhardmine.pipeline.state_files import load_training_state
from pyhardmine.pipeline.tuning import get_decode_directory, tune_weights
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.registry import unregister_backend


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr("pyhardmine.pipeline.loop.MIN_SUBSET_SECONDS", 0)
    yield write_corpus(f"{tmp_path}/data/{{}}")
    for name in ("scripted", "other"):
        with suppress(UserError):
            unregister_backend(name)


def train_seed_state(trainer, corpus, directory):
    return TrainingState.from_seed(trainer.train_seed(corpus.labeled, directory))


def run_loop(trainer, state, corpus, directory, pool_fractions, **options):
    return run_self_training(
        state,
        corpus,
        directory,
        settings=trainer.settings,
        pool_fractions=pool_fractions,
        **options,
    )


def run_self_train_command(trainer, corpus, model_directories, directory, **options):
    lang_directory = directory / "unused"
    return self_train_models(
        corpus, lang_directory, model_directories, directory, settings=trainer.settings, **options
    )


def read_link_targets(directory, *names):
    return [(directory / name).resolve().name for name in names]


def get_automatic_spans(trainer):
    return [
        [span for span in spans if span.origin == "automatic"] for spans in trainer.spans_by_model
    ]


def count_word_errors(spans):
    return sum(span.words.count("x") for span in spans)


def buy_transcript(work_directory, utterance_id, transcript):
    ledger = Ledger(work_directory.labels)
    excerpt = Excerpt.from_utterance(work_directory.corpus.pool[utterance_id])
    batch = ledger.create_batch(
        AnnotationTask.TRANSCRIBE, [excerpt], {}, make_settings().mining, write_files=False
    )
    sheet = f"id,transcript / {batch.clips[0].id},{transcript}"
    ledger.import_answers(write_text(work_directory.root / "answers.csv", sheet))


def retrain(trainer, state, work_directory, directory):
    lang_directory = work_directory.data.get_lang_directory("large")
    return run_retraining(
        state, work_directory, directory, lang_directory=lang_directory, settings=trainer.settings
    )


@pytest.mark.parametrize(
    ("error_rates", "expected_best", "model_count"),
    [([0.5, 0.4, 0.3, 0.35, 0.1], "round2", 4), ([0.5, 0.6], "seed", 2)],
)
def test_best_round_on_dev_is_kept(corpus, tmp_path, error_rates, expected_best, model_count):
    trainer = ScriptedTrainer(error_rates)
    seed_state = train_seed_state(trainer, corpus, tmp_path / "seed")
    for _ in range(2):
        state = run_loop(trainer, seed_state, corpus, tmp_path / "loop", [1] * 9)
        assert get_model_name(state.best) == expected_best
    assert (tmp_path / "loop/best").resolve().name == expected_best
    assert len(read_loop_summary(tmp_path / "loop").rounds) == model_count
    assert len(trainer.spans_by_model) == model_count
    origins = {(span.utterance_id[:4], span.origin) for span in trainer.spans_by_model[-1]}
    assert origins == {("labe", "human"), ("pool", "automatic")}


def test_only_a_significant_loss_stops_the_loop_and_small_losses_do_not_add_up(corpus, tmp_path):
    trainer = ScriptedTrainer([0.4, 0.3, 0.3088, 0.313, 0.1])
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    state = run_loop(trainer, state, corpus, tmp_path / "loop", [1] * 4)
    _, *dev_wers = (summary.dev_wer for summary in read_loop_summary(tmp_path / "loop").rounds)
    assert dev_wers == sorted(set(dev_wers))
    assert trainer.initial_model_names == [None, "seed", "round1", "round2"]
    assert get_model_name(state.best) == "round2"


@pytest.mark.parametrize(("error_rate", "expected_best"), [(0.3088, "model"), (0.4, "round1")])
def test_paid_labels_are_kept_unless_significantly_worse(
    corpus, tmp_path, error_rate, expected_best
):
    work_directory = WorkDirectory(tmp_path)
    trainer = ScriptedTrainer([0.5, 0.3, error_rate], "mining.rounds=0")
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    state = run_loop(trainer, state, corpus, tmp_path / "loop", [1])
    buy_transcript(work_directory, "pool7", "paid")
    state = retrain(trainer, state, work_directory, tmp_path / "final")
    assert get_model_name(state.best) == expected_best


def test_loop_starts_from_the_best_candidate(corpus, tmp_path):
    trainer = ScriptedTrainer([0.5, 0.4, 0.3])
    models = [trainer.train_seed(corpus.labeled, tmp_path / name) for name in ("earlier", "seed")]
    run_loop(trainer, TrainingState.from_seed(*models), corpus, tmp_path / "loop", [1])
    assert read_link_targets(tmp_path / "loop", "teacher", "best") == ["seed", "round1"]


def test_summary_names_the_kept_model_after_a_tie(corpus, tmp_path):
    trainer = ScriptedTrainer([0.4, 0])
    earlier_student = trainer.train_seed(corpus.labeled, tmp_path / "earlier")
    seed = ScriptedTrainer([0], name="other").train_seed(corpus.labeled, tmp_path / "seed")
    state = TrainingState.from_seed(earlier_student, seed)
    state = run_loop(trainer, state, corpus, tmp_path / "loop", [1])
    summary = read_loop_summary(tmp_path / "loop")
    assert summary.rounds[0].dev_wer == summary.rounds[1].dev_wer
    assert get_model_name(state.best) == "round1"
    assert summary.best_round == 1


def test_loop_without_rounds_keeps_the_previous_last_round(corpus, tmp_path):
    """Retraining repeats that round, so that its gain is due to the paid labels alone."""
    trainer = ScriptedTrainer([0.5, 0.4, 0.3])
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    state = run_loop(trainer, state, corpus, tmp_path / "first", [1, 1])
    run_loop(trainer, state, corpus, tmp_path / "second", [])
    targets = read_link_targets(tmp_path / "second", "start", "teacher", "best")
    assert targets == ["round1", "round1", "round2"]


def test_subsets_accumulate_and_a_worse_student_does_not_end_the_loop(corpus, tmp_path):
    trainer = ScriptedTrainer([0.3, 0.4, 0.25, 0.2], "selection.max_repeats=99")
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    run_loop(trainer, state, corpus, tmp_path / "loop", [0.2, 0.2, 1])
    utterance_counts = [
        len({span.utterance_id for span in spans}) for spans in get_automatic_spans(trainer)
    ]
    assert utterance_counts == [0, 10, 20, 50]
    assert trainer.initial_model_names == [None, "seed", "seed", "round2"]
    assert read_loop_summary(tmp_path / "loop").best_round == 3


@pytest.mark.parametrize("has_second_teacher", [True, False])
def test_student_worse_than_the_seed_continues_and_teaches(corpus, tmp_path, has_second_teacher):
    state = train_seed_state(ScriptedTrainer([0.3], name="other"), corpus, tmp_path / "seed")
    trainer = ScriptedTrainer(
        [0.45, 0.4],
        "selection.max_repeats=99",
        f"self_training.second_teacher={has_second_teacher}",
    )
    state = run_loop(trainer, state, corpus, tmp_path / "first", [1])
    state = run_loop(trainer, state, corpus, tmp_path / "later", [1])
    assert trainer.initial_model_names == ["seed", "round1"]
    assert (tmp_path / "later/best").resolve() == tmp_path / "seed"

    teacher_directories = [teacher.model_directory for teacher in state.teachers]
    first_errors, later_errors = map(count_word_errors, get_automatic_spans(trainer))
    if has_second_teacher:
        assert teacher_directories == [tmp_path / "seed", tmp_path / "first/round1"]
        assert later_errors < 0.8 * first_errors
    else:
        assert teacher_directories == [tmp_path / "seed"]
        assert later_errors == first_errors


class CountingTeacher:
    name = "counting"

    def __init__(self, error_rate):
        self.error_rate = error_rate
        self.call_count = 0

    def get_cache_key(self):
        return self.error_rate

    def transcribe(self, dataset):
        self.call_count += 1
        return make_hypotheses(dataset, self.error_rate, self.name)


def test_external_teacher_improves_labels_and_runs_once_per_dataset(corpus, tmp_path):
    trainer = ScriptedTrainer([0.3, 0.4, 0.25, 0.4, 0.4], "selection.max_repeats=99")
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    teacher = CountingTeacher(0.1)
    run_loop(trainer, state, corpus, tmp_path / "loop", [1])
    run_loop(trainer, state, corpus, tmp_path / "loop", [1, 1], teachers=[teacher])
    errors = [count_word_errors(spans) for spans in get_automatic_spans(trainer)]
    assert errors[2] < 0.5 * errors[1]
    assert teacher.call_count == 2

    changed_teacher = CountingTeacher(0.2)
    run_loop(trainer, state, corpus, tmp_path / "loop", [1, 1], teachers=[changed_teacher])
    assert changed_teacher.call_count == 2


def test_teacher_that_omits_utterances_is_an_error(corpus, tmp_path):
    trainer = ScriptedTrainer([0.3])
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    teacher = CountingTeacher(0.1)
    teacher.transcribe = lambda _: {}
    with pytest.raises(UserError, match="Teacher counting returned nothing for pool0"):
        run_loop(trainer, state, corpus, tmp_path / "loop", [1], teachers=[teacher])


def test_state_is_relocatable_and_independent_of_symlinks(corpus, tmp_path):
    trainer = ScriptedTrainer([0.5, 0.4, 0.3])
    state = train_seed_state(trainer, corpus, tmp_path / "exp/seed")
    run_loop(trainer, state, corpus, tmp_path / "exp/loop", [1, 1])
    assert json.loads((tmp_path / "exp/loop" / STATE_FILE).read_text())["format"] == 1
    directory = (tmp_path / "exp").rename(tmp_path / "moved") / "loop"
    for path in directory.iterdir():
        if path.is_symlink():
            path.unlink()
    state = load_training_state(directory)
    assert state.best.model_directory == directory / "round2"
    assert state.initial_model.model_directory == directory / "round1"
    assert state.initial_wer == read_loop_summary(directory).rounds[0].dev_wer


@pytest.mark.parametrize("mining_rounds", [0, 1])
def test_states_are_reconstructed_from_symlinks(corpus, tmp_path, mining_rounds):
    work_directory = WorkDirectory(tmp_path)
    seed_trainer = ScriptedTrainer([0.3, 0.25], name="other")
    trainer = ScriptedTrainer([0.4, 0.35, 0.2, 0.1], f"mining.rounds={mining_rounds}")
    state = train_seed_state(seed_trainer, corpus, tmp_path / "seed")
    state = run_loop(trainer, state, corpus, tmp_path / "loop", [1, 1])
    buy_transcript(work_directory, "pool7", "paid")
    final_state = retrain(trainer, state, work_directory, tmp_path / "final")
    for expected_state in (state, final_state):
        digest = compute_digest(expected_state.directory)
        shutil.rmtree((expected_state.directory / STATE_FILE).parent)
        migrated_state = load_training_state(expected_state.directory, settings=trainer.settings)
        assert migrated_state == expected_state
        assert compute_digest(expected_state.directory) == digest


@pytest.mark.parametrize("input_name", ["best", "round1"])
def test_input_model_inside_the_output_directory_survives(corpus, tmp_path, input_name):
    trainer = ScriptedTrainer([0.5, 0.2, 0.6, 0.1])
    directory = tmp_path / "loop"
    trainer.train_seed(corpus.labeled, tmp_path / "seed")
    run_self_train_command(trainer, corpus, [tmp_path / "seed"], directory, round_count=1)
    digest = compute_digest(directory / "round1")
    for expected_best in ("round1", "round3"):
        state = run_self_train_command(
            trainer, corpus, [directory / input_name], directory, round_count=1
        )
        assert get_model_name(state.best) == expected_best
        assert (directory / "best").resolve().name == expected_best
        assert compute_digest(directory / "round1") == digest
    assert [summary.number for summary in read_loop_summary(directory).rounds] == [0, 3]


def test_earlier_loop_carries_over_only_when_named(corpus, tmp_path):
    trainer = ScriptedTrainer([0.5, 0.4, 0.3, 0.6, 0.6])
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    earlier_state = run_loop(trainer, state, corpus, tmp_path / "loop", [1, 1])
    models = [tmp_path / "loop/round1"]

    state = run_self_train_command(trainer, corpus, models, tmp_path / "fresh")
    assert trainer.initial_model_names[-1] == "round1"
    assert state.initial_wer == read_loop_summary(tmp_path / "loop").rounds[1].dev_wer

    state = run_self_train_command(
        trainer, corpus, models, tmp_path / "continued", previous_loop=tmp_path / "loop"
    )
    assert trainer.initial_model_names[-1] == "round2"
    assert state.initial_wer == earlier_state.initial_wer


def test_round_count_is_obeyed_with_expansion(corpus, tmp_path):
    trainer = ScriptedTrainer([0.5, 0.4, 0.3, 0.2], "self_training.expansion_rounds=3")
    trainer.train_seed(corpus.labeled, tmp_path / "seed")
    run_self_train_command(
        trainer, corpus, [tmp_path / "seed"], tmp_path / "loop", expansion=True, round_count=2
    )
    assert [summary.number for summary in read_loop_summary(tmp_path / "loop").rounds] == [0, 1, 2]


def test_datasets_with_the_same_base_name_do_not_collide(corpus, tmp_path):
    corpus = write_corpus(f"{tmp_path}/{{}}/data")
    trainer = ScriptedTrainer([0.5, 0.4])
    seed_state = train_seed_state(trainer, corpus, tmp_path / "seed")
    state = run_loop(trainer, seed_state, corpus, tmp_path / "loop", [1])
    assert get_model_name(state.best) == "round1"
    for dataset in (corpus.pool, corpus.dev):
        text_path = get_decode_directory(seed_state.best, dataset) / "text"
        assert [line.split()[0] for line in text_path.read_text().splitlines()] == list(dataset)


@pytest.mark.parametrize("step_class", [SelfTrain, SelectPseudoLabels])
def test_raising_a_step_version_runs_the_step_again(corpus, tmp_path, monkeypatch, step_class):
    trainer = ScriptedTrainer([0.5, 0.4, 0.4])
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    run_loop(trainer, state, corpus, tmp_path / "loop", [1])
    executed_steps = []
    run_step_body = step_class.run

    def record_execution(step):
        executed_steps.append(step)
        run_step_body(step)

    monkeypatch.setattr(step_class, "run", record_execution)
    run_loop(trainer, state, corpus, tmp_path / "loop", [1])
    assert not executed_steps
    monkeypatch.setattr(step_class, "version", step_class.version + 1)
    for _ in range(2):
        run_loop(trainer, state, corpus, tmp_path / "loop", [1])
        assert len(executed_steps) == 1


def test_results_are_stale_after_the_loop_chooses_other_models(corpus, tmp_path, monkeypatch):
    """The models that they came from are unchanged, so only the state can reveal this."""
    work_directory = WorkDirectory(tmp_path)
    shutil.copytree(corpus.dev.path, work_directory.test.path)
    loop_directory = work_directory.get_loop_directory("large")
    trainer = ScriptedTrainer([0.5, 0.4, 0.4, 0.3])
    seed_state = train_seed_state(trainer, corpus, work_directory.seed)
    state = run_loop(trainer, seed_state, corpus, loop_directory, [1])
    monkeypatch.setenv("PYHARDMINE_STAGE", "5")
    evaluate_systems(work_directory, None, ["self_trained"], settings=trainer.settings)
    monkeypatch.setenv("PYHARDMINE_STAGE", "6")
    collect_hypotheses(state, work_directory, settings=trainer.settings)
    monkeypatch.delenv("PYHARDMINE_STAGE")
    outputs = {5: work_directory.systems / "self_trained", 6: work_directory.hypotheses}
    ProvenanceGraph().validate_up_to_date(list(outputs.values()))

    run_loop(trainer, seed_state, corpus, loop_directory, [1, 1])
    for stage, directory in outputs.items():
        with pytest.raises(UserError, match=f"out of date.*--stage {stage}"):
            ProvenanceGraph().validate_up_to_date([directory])


def test_paid_labels_reach_a_seed_that_is_still_best(corpus, tmp_path):
    work_directory = WorkDirectory(tmp_path)
    seed_trainer = ScriptedTrainer([0.3, 0.1], name="other")
    student_trainer = ScriptedTrainer([0.5, 0.4], "mining.rounds=0")
    state = train_seed_state(seed_trainer, corpus, tmp_path / "seed")
    state = run_loop(student_trainer, state, corpus, tmp_path / "loop", [1])
    buy_transcript(work_directory, "pool7", "paid")
    retrain(student_trainer, state, work_directory, tmp_path / "final")
    assert (tmp_path / "final/best").resolve().name == "leader"
    for trainer in (student_trainer, seed_trainer):
        labels = {(span.utterance_id, span.words) for span in trainer.spans_by_model[-1]}
        assert ("pool7", ("paid",)) in labels


def test_retraining_continues_from_a_retrained_state_without_overwriting_it(corpus, tmp_path):
    work_directory = WorkDirectory(tmp_path)
    trainer = ScriptedTrainer([0.5, 0.4, 0.3, 0.2], "mining.rounds=0")
    state = train_seed_state(trainer, corpus, tmp_path / "seed")
    state = run_loop(trainer, state, corpus, tmp_path / "loop", [1])
    buy_transcript(work_directory, "pool7", "paid")
    state = retrain(trainer, state, work_directory, tmp_path / "final")
    buy_transcript(work_directory, "pool8", "more")

    for input_state in (state, replace(state, directory=None)):
        with pytest.raises(UserError, match="is an input, and retraining"):
            retrain(trainer, input_state, work_directory, tmp_path / "final")
    state = retrain(trainer, state, work_directory, tmp_path / "next")
    assert state.best.model_directory == tmp_path / "next/model"
    assert trainer.initial_model_names[-1] == "model"


def test_rounding_error_in_the_budget_is_not_an_increase(corpus, tmp_path):
    work_directory = WorkDirectory(tmp_path)
    ledger = Ledger(work_directory.labels)
    settings = make_settings()

    def get_budget_seconds(budget_settings):
        return compute_cycle_budget(
            work_directory, Annotator(ledger), budget_settings
        ).total_seconds

    sent_budget = math.nextafter(get_budget_seconds(settings), 0)
    ledger.create_batch(
        AnnotationTask.TRANSCRIBE,
        [Excerpt.from_utterance(corpus.pool["pool7"])],
        {},
        settings.mining,
        budget_seconds=sent_budget,
        write_files=False,
    )
    assert get_budget_seconds(settings) == sent_budget
    assert get_budget_seconds(make_settings("mining.budget_hours=1")) == 3600


def test_evaluation_depends_on_the_test_beam(corpus, tmp_path):
    seed = ScriptedTrainer([0.2]).train_seed(corpus.labeled, tmp_path / "seed")
    arguments = (seed, corpus.dev, corpus.labeled, tmp_path / "system")
    assert not is_evaluated(*arguments, settings=make_settings())
    evaluate_recognizer(*arguments, settings=make_settings())
    assert is_evaluated(*arguments, settings=make_settings())
    assert not is_evaluated(*arguments, settings=make_settings("decoding.test.beam=5"))


@pytest.mark.parametrize("output_name", ["data", "system"])
def test_evaluation_does_not_overwrite_its_inputs(corpus, tmp_path, output_name):
    test = WorkDirectory(tmp_path).test
    shutil.copytree(corpus.dev.path, test.path)
    model = ScriptedTrainer([0.2]).train_seed(corpus.labeled, tmp_path / "system/model")
    files_before = read_tree(tmp_path)
    with pytest.raises(UserError, match="both an input and an output"):
        evaluate_recognizer(
            model, corpus.dev, test, tmp_path / output_name, settings=make_settings()
        )
    assert read_tree(tmp_path) == files_before


@pytest.mark.parametrize("keep_length", [True, False])
def test_labeling_weights_penalize_deletions(corpus, tmp_path, keep_length):
    trainer = ScriptedTrainer(
        [0], f"self_training.keep_length={keep_length}", recognizer_class=DeletingRecognizer
    )
    seed = trainer.train_seed(corpus.labeled, tmp_path / "seed")
    result = tune_weights(seed, corpus.dev, trainer.settings)
    assert result.weights.insertion_bonus == 0
    assert result.labeling_weights.insertion_bonus == (1 if keep_length else 0)


def test_tuning_finds_the_best_weights(corpus, tmp_path):
    trainer = ScriptedTrainer([0.2])
    seed = trainer.train_seed(corpus.labeled, tmp_path / "seed")
    assert tune_weights(seed, corpus.dev, trainer.settings).weights == BEST_WEIGHTS
