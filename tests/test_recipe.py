"""run.sh from end to end, on real speech and real Kaldi."""

import fcntl
import json
import re
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from helpers import (
    ROOT,
    check_results,
    make_tiny_options,
    read_prompt,
    read_results,
    run_command,
    write_tables,
    write_text,
)

from pyhardmine.data.hypotheses import read_hypotheses
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.data.validation import find_violations

pytestmark = pytest.mark.slow


def read_record_times(work_directory):
    return {path: path.stat().st_mtime_ns for path in work_directory.rglob(".record.json")}


@pytest.mark.extended
def test_demo_improves_on_its_seed(tmp_path):
    # test_pretrained_teacher.py covers the teacher, with a smaller Whisper.
    process = run_command("run.sh", "--set", "inputs.teacher_model=null", cwd=tmp_path)
    results = check_results(tmp_path)
    assert results["systems"]["final"]["wer"] < results["systems"]["seed"]["wer"]
    assert results["paid"]["budget_hours"] <= results["data"]["pool"]["hours"] / 5 + 1e-9
    assert results["detector"]
    output = " ".join(process.stdout.split())
    assert "proves very little" in output
    assert "transcriber was simulated" in output


def test_tiny_runs_every_stage(tiny_run):
    assert check_results(tiny_run)["systems"].keys() >= {
        "seed",
        "self_trained",
        "final",
        "supervised",
    }
    for name in ("labeled", "pool", "dev", "test"):
        assert find_violations(tiny_run / "data" / name, require_text=False) == []
    assert not list(tiny_run.rglob(".scratch"))


@pytest.mark.parametrize("arguments", [["--preset", "tiny"], ["--stage", "4"]])
def test_second_run_skips_everything(tiny_run, arguments):
    times_before = read_record_times(tiny_run)
    process = run_command("run.sh", *arguments, "--work-dir", tiny_run)
    assert read_record_times(tiny_run) == times_before
    assert "exp/self_train_small is up to date: skipped" in process.stderr
    assert ("Stage 3" in process.stderr) == ("--stage" not in arguments)


def test_changed_setting_of_an_earlier_stage_is_refused(tiny_run):
    process = run_command(
        "run.sh", "--stage", 4, "--set", "lm.order=2", "--work-dir", tiny_run, status=1
    )
    assert "lm.order has changed, and stage 1 depends on it" in process.stderr


def test_two_runs_do_not_share_a_work_directory(tiny_run):
    with (tiny_run / "exp/.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert (
            "another run"
            in run_command("run.sh", "--stage", 10, "--work-dir", tiny_run, status=1).stderr
        )


def test_missing_inputs_name_their_stage(tiny_inputs, tmp_path):
    assert (
        "Stage 0 makes them" in run_command("run.sh", "--stage", 4, status=1, cwd=tmp_path).stderr
    )
    run_command("run.sh", *make_tiny_options(tiny_inputs), "--stop-stage", 0, cwd=tmp_path)
    assert (
        "which stage 1 makes" in run_command("run.sh", "--stage", 4, status=1, cwd=tmp_path).stderr
    )


def test_pseudo_labels_depend_on_neither_pool_references_nor_nj(tiny_run, tiny_inputs, tmp_path):
    write_table(
        tiny_inputs / "pool/text", dict.fromkeys(read_table(tiny_inputs / "pool/text"), "zebra yak")
    )
    launcher = write_text(
        tmp_path / "custom.pl", f'#!/bin/sh / echo "$@" >>{tmp_path}/calls / exec run.pl "$@"'
    )
    launcher.chmod(0o755)
    run_command(
        "run.sh",
        *make_tiny_options(tiny_inputs),
        "--nj",
        3,
        "--cmd",
        f"{launcher} --mem 1G",
        "--stop-stage",
        4,
        cwd=tmp_path,
    )
    assert "--mem 1G --max-jobs-run 3 JOB=1:2" in (tmp_path / "calls").read_text()
    for name in ("round1_labels/supervision.jsonl", "round1/final.mdl"):
        expected_bytes = (tiny_run / "exp/self_train_small" / name).read_bytes()
        assert expected_bytes
        assert (tmp_path / "exp/self_train_small" / name).read_bytes() == expected_bytes


@pytest.mark.extended
def test_paper_preset_and_sweep(tiny_inputs, tmp_path):
    """Preset paper's own settings, at tiny's size, with every option of the loop and the report."""
    assignments = [
        "selection.unit=word",
        "self_training.language_model=true",
        "self_training.rounds=1",
    ]
    assignments += ["self_training.expansion_rounds=1", "mining.budget_hours=0"]
    keywords = write_text(tmp_path / "keywords", "pound key, <script>, voicemail")
    options = [
        *make_tiny_options(tiny_inputs),
        "--config",
        ROOT / "conf/paper.yaml",
        "--keywords",
        keywords,
    ]
    for assignment in assignments:
        options += ["--set", assignment]
    run_command("run.sh", *options, cwd=tmp_path)
    results = read_results(tmp_path)
    assert results["systems"].keys() >= {"seed_small", "expanded_small", "supervised_small"}
    assert len(results["findings"]) == 3
    assert [keyword["text"] for keyword in results["keywords"]] == ["pound key", "voicemail"]
    assert (
        results["self_training"]["large"]["rounds"][0]["dev_wer"]
        == results["systems"]["seed"]["dev_wer"]
    )
    assert (tmp_path / "exp/self_train_large/round1_lang/G.carpa").exists()
    assert (tmp_path / "exp/systems/final/model/vtln.json").exists()

    seed_time = (tmp_path / "exp/seed/.record.json").stat().st_mtime_ns
    without_lm = ["--set", "self_training.language_model=false"]
    process = run_command(
        "local/sweep.py", "--pool-hours", 0.01, "--no-text", *without_lm, tmp_path
    )
    assert "labeled transcripts alone" in process.stdout
    assert (tmp_path / "exp/seed/.record.json").stat().st_mtime_ns == seed_time
    run_command("local/report.py", tmp_path)
    (cell,) = read_results(tmp_path)["sweep"]
    assert cell["pool_hours"] == pytest.approx(0.01, abs=0.005)
    assert cell["gain"]["value"] == pytest.approx(cell["seed"] - cell["self_trained"])


def test_strategies_and_detectors_are_compared(tiny_run, tmp_path):
    work_directory = shutil.copytree(tiny_run, tmp_path / "work_directory", symlinks=True)
    strategies = ["--strategy", "default", "--strategy", "random", "--draws", 1]
    assert (
        "Over random"
        in run_command(
            "local/compare_strategies.py", *strategies, "--hours", 0.01, work_directory
        ).stdout
    )
    run_command("local/report.py", work_directory)
    results = read_results(work_directory)
    assert [trial["strategy"] for trial in results["mining"]] == ["default", "random"]
    for trial in results["mining"]:
        line = run_command(
            "local/score.py", results["ref"], trial["hyp"], cwd=work_directory
        ).stdout
        assert float(line.split()[1]) == pytest.approx(trial["wer"], abs=0.006)
        assert 0.005 < trial["paid_hours"] <= 0.01
    gain = results["strategies"][0]["over_random"]["value"]
    assert gain == pytest.approx(results["mining"][1]["wer"] - results["mining"][0]["wer"])
    assert results["paid"] == read_results(tiny_run)["paid"]
    output = run_command(
        "local/compare_detectors.py", "--set", "detector.epochs=1", work_directory
    ).stdout
    assert re.search(
        r"(?s)judged sentences.*always wrong.*TextCNN.*judged phrases.*noisy-or", output
    )


def test_report_renders_in_a_narrow_browser(tiny_run, browser):
    page = browser.new_page(viewport={"width": 360, "height": 800})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tiny_run / "exp/report/report.html").as_uri())
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth && image.width)")
    assert len(widths) >= 5
    assert min(widths) > 300
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(requests) == 1
    assert page.locator("h2").first.inner_text() == "Summary"


def test_all_input_errors_are_reported_together_with_line_numbers(tiny_inputs, tmp_path):
    write_text(
        tiny_inputs / "labeled/text", (tiny_inputs / "labeled/text").read_text() + "ghost hello"
    )
    write_text(tiny_inputs / "dev/segments", "u nowhere 0 1")
    options = ["--lexicon", write_text(tmp_path / "lexicon", "a AH / b"), "--cmd", "nowhere.pl"]
    (tiny_inputs / "lm.txt").write_bytes(b"caf\xe9")
    process = run_command(
        "run.sh", *make_tiny_options(tiny_inputs), *options, status=1, cwd=tmp_path
    )
    for expected in (
        r"text:\d+: no audio for ghost",
        "segments:1:",
        "lexicon:2:",
        "lm.txt:1: not UTF-8",
        "nowhere.pl",
    ):
        assert re.search(expected, process.stderr)
    config = write_text(tmp_path / "custom.yaml", "lm: /   order: 9 / gmm: /   sise: 2")
    process = run_command(
        "run.sh", *make_tiny_options(tiny_inputs), "--config", config, status=2, cwd=tmp_path
    )
    assert re.search(r"(?s)custom.yaml:2: lm.order.*custom.yaml:4: gmm.sise", process.stderr)


def test_held_out_transcripts_in_the_text_are_refused(tiny_inputs, tmp_path):
    write_text(tiny_inputs / "lm.txt", (tiny_inputs / "dev/text").read_text())
    assert (
        "the dev set's phrases"
        in run_command("run.sh", *make_tiny_options(tiny_inputs), status=1, cwd=tmp_path).stderr
    )


def test_a_moved_work_directory_resumes_without_retraining(tiny_run, tmp_path):
    copy = shutil.copytree(tiny_run, tmp_path / "copy", symlinks=True)
    run_command("run.sh", "--stage", 10, "--work-dir", copy)
    work_directory = copy.rename(tmp_path / "moved")
    times_before = read_record_times(work_directory)
    run_command("run.sh", "--stage", 2, "--work-dir", work_directory)
    assert read_record_times(work_directory) == times_before
    run_command("feat-to-dim", f"scp:{work_directory}/data/pool/feats.scp", "-")


def test_a_long_recording_is_one_utterance_with_calibrated_confidences(tiny_run, tmp_path):
    """It is over the 600 s that an utterance may last in training."""
    speech = read_prompt("vm-instructions")
    samples = np.r_[speech, np.zeros(610 * 8000), speech]
    soundfile.write(tmp_path / "talk.wav", soxr.resample(samples, 8000, 7000), 7000)
    data_directory = write_tables(tmp_path / "data", wav_scp=f"talk {tmp_path}/talk.wav")
    model = tiny_run / "exp/systems/final/model"
    result = run_command("local/transcribe.py", model, data_directory, tmp_path, "--format", "JSON")
    assert "the audio of talk has a lower rate" in result.stderr
    words = read_hypotheses(tmp_path)["talk"]
    assert words[0].start < 2 < 610 < words[-1].start
    document = json.loads((tmp_path / "talk.json").read_text())
    json_words = [word for segment in document["segments"] for word in segment["words"]]
    assert [word["start"] for word in json_words] == pytest.approx(
        [word.start for word in words], abs=0.02
    )
    assert document["calibrated"]
    assert np.mean([word["probability"] for word in json_words]) < np.mean(
        [word.score for word in words]
    )


def test_a_lexicon_of_syllables_gets_a_graph_of_biphones(tiny_inputs, tmp_path):
    words = {
        word for text in read_table(tiny_inputs / "labeled/text").values() for word in text.split()
    }
    entries = [
        f"{word} {' '.join(word[index : index + 2] + 'x' for index in range(len(word)))}"
        for word in sorted(filter(str.isalpha, words))
    ]
    options = [
        *make_tiny_options(tiny_inputs),
        "--lexicon",
        write_text(tmp_path / "lexicon", " / ".join(entries)),
    ]
    run_command("run.sh", *options, "--stop-stage", 3, cwd=tmp_path)
    assert [path.name for path in tmp_path.glob("data/lang_large/clg_*")] == ["clg_2_1"]


def test_report_refuses_results_older_than_a_repeated_stage(tiny_run, tmp_path):
    work_directory = shutil.copytree(tiny_run, tmp_path / "work", symlinks=True)
    options = ["--work-dir", work_directory, "--set", "self_training.expansion_start=seed"]
    run_command("run.sh", "--stage", 5, "--stop-stage", 5, *options)
    process = run_command("run.sh", "--stage", 10, *options, status=1)
    assert re.search("is out of date.*Run again with --stage 6", process.stderr)
