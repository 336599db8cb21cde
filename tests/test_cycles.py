"""Buying, retraining and buying again, over a growing pool."""

import random
import re
import shutil

import numpy as np
import pytest
from helpers import (
    ROOT,
    check_results,
    make_settings,
    make_words,
    read_results,
    read_tree,
    run_command,
    write_noise_audio,
    write_tables,
    write_text,
)
from scripted_backend import SENTENCE, ScriptedTrainer, write_corpus

import pyhardmine
from pyhardmine.annotation.annotators import Annotator
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.supervision import Origin, read_supervision
from pyhardmine.data.tables import read_table
from pyhardmine.formats.spreadsheets import write_sheet
from pyhardmine.pipeline.budget import compute_cycle_budget
from pyhardmine.pipeline.evaluation_sample import buy_evaluation_sets
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.registry import unregister_backend
from pyhardmine.reporting.metrics.cycles import estimate_next_hour_gain
from pyhardmine.selection.judgments import extract_transcript_judgments

PAGE_BLOCKS = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/cycles.md").read_text(), re.DOTALL)


def answer_latest_batch(ledger, sheet_path, get_text):
    batch = ledger.read_batches()[-1]
    write_sheet(
        sheet_path, [["id", "transcript"], *([clip.id, get_text(clip)] for clip in batch.clips)]
    )
    return batch


def read_status(work_directory):
    return run_command("pyhardmine", "status", work_directory).stdout


@pytest.mark.slow
def test_three_cycles_with_audio_added_between_them(tiny_run, tmp_path):
    """The page's commands, with transcribers who answer in whole utterances."""
    work_directory = shutil.copytree(tiny_run, tmp_path / "work", symlinks=True)
    for name in ("run.sh", "path.sh"):
        (tmp_path / name).symlink_to(ROOT / name)
    run_command("pyhardmine", "prepare-demo", ROOT / "downloads", tmp_path / "demo")
    used_sources = {
        utterance.source
        for name in ("labeled", "pool", "dev", "test")
        for utterance in DataDirectory(work_directory / "data" / name).values()
    }
    unused = [
        utterance
        for utterance in DataDirectory(tmp_path / "demo/pool").values()
        if utterance.source not in used_sources and 2 < utterance.duration < 6
    ]
    references = read_table(work_directory / "data/pool_references/text")
    ledger = Ledger(work_directory / "labels")

    def add_files(utterances, directory):
        directory.mkdir(exist_ok=True)
        for index, utterance in enumerate(utterances):
            shutil.copy(utterance.source, directory / f"call{index}.wav")

    def run_script(script, **options):
        script = script.replace("--budget-hours 1", "--budget-hours 0.008")
        return run_command("bash", "-ec", script, cwd=tmp_path, **options)

    def get_text(clip):
        return references.get(clip.utterance_id, "please enter the zebra")

    # The first cycle was simulated, so a transcriber takes over.
    run_script("./run.sh --stage 10 --work-dir work")
    fixed_files = read_tree(work_directory / "data/test") | read_tree(work_directory / "data/pool")
    assert "Cycle 1: finished" in read_status(work_directory)
    add_files(unused[:4], tmp_path / "week2")
    test_utterance = next(iter(DataDirectory(work_directory / "data/test").values()))
    shutil.copy(test_utterance.source, tmp_path / "week2/leak.wav")
    saved_settings = (work_directory / "settings.yaml").read_text()
    assert "lacks transcripts" in run_script(PAGE_BLOCKS[0], status=1).stderr
    assert (work_directory / "settings.yaml").read_text() == saved_settings
    assert "Cycle 1: finished" in read_status(work_directory)

    settings = "{simulate: false, strategy: least_confident, check_transcripts: false}"
    start_script = f"{PAGE_BLOCKS[0].strip()} --price-per-hour 90 --set 'mining={settings}'"
    assert "clips to transcribe" in run_script(start_script).stdout
    assert "Cycle 2 is unfinished, so it continues" in run_script(start_script).stderr
    assert len(ledger.read_batches()) == 1
    status = run_script(PAGE_BLOCKS[1]).stdout
    assert re.search(r"Cycle 2: stage 7 is next.*Open batch.*--stage 7", status, re.DOTALL)
    assert "unfinished" in run_command("local/report.py", work_directory, status=1).stderr
    answer_latest_batch(ledger, tmp_path / "returned/week2.csv", get_text)
    run_script(PAGE_BLOCKS[2].replace("transcribe-2", "transcribe-1"))
    second_wer = read_results(work_directory)["systems"]["final"]["wer"]

    # Next week's files have the same names, and one is a copy of last week's.
    first_addition = read_tree(work_directory / "data/added_pools/1")
    add_files(unused[4:8], tmp_path / "week3")
    shutil.copy(unused[0].source, tmp_path / "week3/again.wav")
    run_script(
        "./run.sh --next-cycle --add-pool week3 --set mining.strategy=default --work-dir work"
    )
    answer_latest_batch(ledger, work_directory / "labels/transcribe-2/answers.csv", get_text)
    run_script("./run.sh --next-cycle --work-dir work")

    assert read_tree(work_directory / "data/added_pools/1") == first_addition
    assert fixed_files.items() <= read_tree(work_directory / "data").items()
    pool = DataDirectory(work_directory / "data/merged_pool")
    recordings = {utterance.recording for utterance in pool.values()} - references.keys()
    assert recordings == {
        f"{prefix}call{index}" for prefix in ("", "added2-") for index in range(4)
    }
    added_features = read_table(work_directory / "data/added_pools/2/prepared/data/feats.scp")
    assert all(key.startswith("added2-") for key in added_features)
    assert added_features.items() <= read_table(pool.path / "feats.scp").items()

    results = check_results(work_directory)
    second, third = results["cycles"]  # the simulated one cost no money
    assert (second["cycle"], second["wer"]) == (2, second_wer)
    assert (third["cycle"], third["wer"]) == (3, results["systems"]["final"]["wer"])
    assert 0 < third["paid_hours"] - second["paid_hours"] <= 0.008
    assert third["money"] == pytest.approx(90 * third["paid_hours"])
    assert results["unpaid"]["pool_hours"] < second["pool_hours"] < third["pool_hours"]
    assert results["next_hour"]["advice"] in ("continue", "stop", "unclear")
    assert (work_directory / "exp/report/cycles.svg").exists()
    spans = read_supervision(work_directory / "exp/cycles/3/final/supervision.jsonl")
    trained_ids = {span.utterance_id for span in spans if span.origin is Origin.HUMAN}
    assert trained_ids == {label.clip.utterance_id for label in ledger.read_labels()}
    assert "Cycle 3: finished" in read_status(work_directory)
    assert "Training" not in run_script("./run.sh --preset tiny --work-dir work").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--add-pool", "."], 2, "add --next-cycle"),
        (["--next-cycle", "--stage", "7"], 2, "takes no --stage"),
        (["--next-cycle"], 1, "has no run to continue"),
    ],
)
def test_a_cycle_needs_a_run(tmp_path, arguments, status, message):
    assert message in run_command("run.sh", *arguments, status=status, cwd=tmp_path).stderr
    assert "has no run" in run_command("pyhardmine", "status", tmp_path, status=1).stderr


def test_the_api_runs_cycles_that_each_have_a_budget_and_one_pause(tmp_path, request):
    corpus = write_corpus(str(tmp_path / "data/{}"))
    for name in ("pool", "dev"):
        dataset = getattr(corpus, name)
        sources = {key: write_noise_audio(tmp_path / f"{key}.wav", 10, 8000) for key in dataset}
        write_text(dataset.path / "wav.scp", " / ".join(f"{k} {v}" for k, v in sources.items()))
    corpus = pyhardmine.Corpus(*corpus.paths)
    assignments = ["mining={budget_hours: 0.01, rounds: 0, check_transcripts: false}"]
    trainer = ScriptedTrainer([0.25, 0.15, 0.05], *assignments, "detector.epochs=1")
    request.addfinalizer(lambda: unregister_backend(trainer.name))
    seed = trainer.train_seed(corpus.labeled, tmp_path / "seed")
    state = pyhardmine.TrainingState.from_seed(seed)
    ledger = Ledger(tmp_path / "labels")

    def get_text(clip):
        return " ".join(SENTENCE[int(word.start)] for word in clip.hypothesis)

    for number in (1, 2):
        arguments = (state, corpus, ledger, tmp_path / f"cycle{number}")
        with pytest.raises(pyhardmine.AnnotationPending, match=f"transcribe-{number}"):
            pyhardmine.run_acquisition_cycle(*arguments, settings=trainer.settings)
        batch = answer_latest_batch(ledger, ledger.root / f"transcribe-{number}/a.csv", get_text)
        assert 30 < batch.cost <= 36
        state = pyhardmine.run_acquisition_cycle(*arguments, settings=trainer.settings)
        assert state.best.model_directory == tmp_path / f"cycle{number}/final/model"
    assert trainer.initial_model_names == [None, "seed", "model"]
    paid_spans = [span for span in trainer.spans_by_model[-1] if span.utterance_id in corpus.pool]
    assert sum(span.origin is Origin.HUMAN for span in paid_spans) == len(ledger.read_labels())


@pytest.mark.parametrize(("budget_hours", "expected_seconds"), [(0.01, 7.2), (0.1, 72), (50, 100)])
def test_the_minimum_batch_is_at_most_a_fifth_of_the_budget_and_of_the_pool(
    tmp_path, budget_hours, expected_seconds
):
    write_corpus(str(tmp_path / "data/{}"))
    settings = make_settings(f"mining.budget_hours={budget_hours}")
    budget = compute_cycle_budget(WorkDirectory(tmp_path), Annotator(Ledger(tmp_path)), settings)
    assert budget.min_batch_seconds == pytest.approx(expected_seconds)


def test_a_transcript_labels_each_word_that_was_shown(tmp_path):
    pool = write_corpus(str(tmp_path / "data/{}")).pool
    ledger = Ledger(tmp_path / "labels")
    ledger.create_batch(
        AnnotationTask.TRANSCRIBE,
        [Excerpt.from_utterance(pool["pool1"])],
        {"pool1": make_words("the cat sat down")},
        make_settings().mining,
        write_files=False,
    )
    answer_latest_batch(ledger, tmp_path / "answers.csv", lambda _: "The bat sat.")
    ledger.import_answers(tmp_path / "answers.csv")
    state = ledger.read_state()
    judgments = extract_transcript_judgments(state, ["transcribe-1"], pool.normalizer, by_word=True)
    assert [judgment.is_wrong for judgment in judgments] == [False, True, False, True]
    assert not extract_transcript_judgments(state, [], pool.normalizer, by_word=True)


@pytest.mark.parametrize("seed", range(5))
def test_the_forecast_continues_an_exact_power_law(seed):
    generator = random.Random(seed)
    exponent = generator.uniform(0.05, 0.5)
    hours = sorted(generator.uniform(0.2, 5) for _ in range(generator.randint(2, 5)))
    scales = np.array([30, *np.linspace(25, 35, 100)])
    gain = estimate_next_hour_gain(hours, [scales * value**-exponent for value in hours])
    expected_gain = 30 * (hours[-1] ** -exponent - (hours[-1] + 1) ** -exponent)
    assert gain.value == pytest.approx(expected_gain, rel=0.01)
    assert gain.interval[0] < gain.value < gain.interval[1]


def test_a_random_sample_becomes_dev_and_test(tmp_path):
    sources = [write_noise_audio(tmp_path / f"u{index}.wav", 2, 8000) for index in range(20)]
    pool = write_tables(tmp_path / "pool", wav_scp=" / ".join(f"{p.stem} {p}" for p in sources))
    work_directory = WorkDirectory(tmp_path / "work")
    mining_settings = make_settings("mining.budget_hours=0.01").mining
    arguments = (pool, work_directory, tmp_path, mining_settings)
    for _ in range(2):
        with pytest.raises(pyhardmine.AnnotationPending, match="6 clips to transcribe"):
            buy_evaluation_sets(*arguments)
    ledger = Ledger(work_directory.labels / "evaluation")
    (batch,) = ledger.read_batches()
    assert not any(clip.hypothesis for clip in batch.clips)
    answer_latest_batch(ledger, ledger.root / "transcribe-1/a.csv", lambda clip: clip.utterance_id)

    datasets = [DataDirectory(path) for path in buy_evaluation_sets(*arguments).values()]
    assert [len(dataset) for dataset in datasets] == [3, 3]
    utterances = [utterance for dataset in datasets for utterance in dataset.values()]
    assert all(utterance.text == utterance.recording for utterance in utterances)
    assert len({utterance.recording for utterance in utterances}) == 6


@pytest.mark.slow
def test_a_run_starts_without_transcripts_only_in_a_known_language(tiny_inputs, tmp_path):
    (tmp_path / "run.sh").symlink_to(ROOT / "run.sh")
    pool = DataDirectory(tiny_inputs / "pool")
    write_data_directory(tmp_path / "calls", pool)
    (tmp_path / "calls/text").unlink()
    script = f"{PAGE_BLOCKS[3].strip()} --hf-model openai/whisper-tiny --stop-stage 0"
    process = run_command("bash", "-c", f"{script} --language mdw", cwd=tmp_path, status=1)
    assert "does not know" in process.stderr
    resume_command = run_command("bash", "-c", script, cwd=tmp_path).stdout.splitlines()[-1]
    assert "stage 0 is next" in read_status(tmp_path / "new")
    ledger = Ledger(tmp_path / "new/labels/evaluation")
    batch = answer_latest_batch(
        ledger, ledger.root / "transcribe-1/a.csv", lambda clip: pool[clip.utterance_id].text
    )
    run_command("bash", "-c", f"{resume_command} --stop-stage 0")
    recordings = {
        name: {item.recording for item in DataDirectory(tmp_path / "new/data" / name).values()}
        for name in ("pool", "dev", "test")
    }
    assert recordings["dev"] | recordings["test"] == {clip.recording_id for clip in batch.clips}
    assert recordings["pool"].isdisjoint(recordings["dev"] | recordings["test"])
