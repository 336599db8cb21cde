"""Files written by commit 91592bb still open, and give the results that it gave.

These tests use only documented commands and files, so that they outlive any reorganization of the
package. tests/stored/README.md describes the fixtures.
"""

import json
import os
from difflib import SequenceMatcher
from pathlib import Path

import pytest
from helpers import run_command
from stored.archives import acquire_capture_directory, extract_archive
from stored.commands import HF_DATASETS, MODEL_DIRECTORIES, TOOL_COMMANDS
from stored.toy_corpus import write_answers, write_corpus

MODEL_FILE_NAMES = {
    *("model.json", "final.mdl", "final.alimdl", "final.mat", "tree", "network.npz"),
    *("calibrator.json", "detector.json", "weights.npz", "units.model"),
}
PROSE_KEYS = {"notes", "claim", "measure"}
CPU_TIME_KEYS = {"cpu_seconds", "expansion_cpu_seconds"}
PAUSES = {6: "judge-1", 7: "transcribe-1"}

# One worker runs them all, so that no other waits for the lock on the capture directory.
pytestmark = pytest.mark.xdist_group("stored_formats")


@pytest.fixture(autouse=True)
def hide_gpus(monkeypatch):
    """The expected outputs were computed on a CPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    """The stored files that can be read from any path, with the corpus and expected outputs."""
    directory = tmp_path_factory.mktemp("stored")
    audio_digest = write_corpus(directory / "corpus")
    extract_archive("work_directories", "finished", directory / "work")
    for entry_name in ("calibrator", "expected"):
        extract_archive("tool_outputs", entry_name, directory / entry_name)
    for entry_name in (*HF_DATASETS, "expected"):
        extract_archive("hf_models", entry_name, directory / entry_name)
    expected_digest = (directory / "expected/audio.sha256").read_text().strip()
    assert audio_digest == expected_digest, "toy_corpus.py no longer generates the captured audio."
    return directory


@pytest.fixture
def restore_work_directory(fixture_directory):
    """A function that restores a snapshot, and its corpus, at the path where it was captured."""
    with acquire_capture_directory() as directory:
        write_corpus(directory / "corpus")
        yield lambda name: extract_archive("work_directories", name, directory / "work")


def has_cpu_bfloat16():
    cpu_info_path = Path("/proc/cpuinfo")
    return cpu_info_path.exists() and "avx512_bf16" in cpu_info_path.read_text()


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def read_rows(path):
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines()]


def compute_text_similarity(actual_directory, expected_directory):
    """Return the mean character similarity of two decode directories' utterances, from 0 to 1."""
    ratios = [
        SequenceMatcher(None, " ".join(actual[1:]), " ".join(expected[1:])).ratio()
        for actual, expected in zip(
            read_rows(actual_directory / "text"),
            read_rows(expected_directory / "text"),
            strict=True,
        )
    ]
    return sum(ratios) / len(ratios)


def read_results(work_directory):
    return read_json(work_directory / "exp/report/results.json")


def read_file_states(paths):
    """Return the mtime in nanoseconds and the content of each file, by path."""
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def list_model_files(work_directory):
    return [
        Path(directory, name)
        for directory, _, names in os.walk(work_directory / "exp")
        for name in MODEL_FILE_NAMES.intersection(names)
    ]


def list_files(directory):
    return [path for path in directory.rglob("[!.]*") if path.is_file()]


def assert_only_signatures_are_added(labels_directory, file_states):
    """Check that migration gave every clip a signature, and wrote nothing else."""
    added_paths = set(list_files(labels_directory)) - file_states.keys()
    assert {path.parent for path in added_paths} == {labels_directory / "ledger/signatures"}
    signed_ids = {key for path in added_paths for key in read_json(path)["signatures"]}
    batches = map(read_json, labels_directory.glob("ledger/*.sent.json"))
    assert signed_ids == {clip["id"] for batch in batches for clip in batch["clips"]}


def assert_files_unchanged(expected_states):
    assert expected_states
    actual_states = read_file_states(expected_states)
    assert [path for path, state in actual_states.items() if state != expected_states[path]] == []


def assert_json_matches(actual, expected, *, ignored_keys=frozenset(), location="$"):
    """Compare recursively, with a tolerance for floats. `actual` may have additional keys."""
    if isinstance(expected, dict):
        for key in expected.keys() - ignored_keys:
            assert key in actual, f"{location} lacks the key {key!r}."
            assert_json_matches(
                actual[key], expected[key], ignored_keys=ignored_keys, location=f"{location}.{key}"
            )
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, item in enumerate(expected):
            assert_json_matches(
                actual[index], item, ignored_keys=ignored_keys, location=f"{location}[{index}]"
            )
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=1e-3), location
    else:
        assert actual == expected, location


def assert_hypotheses_match(actual_directory, expected_directory, *, time_error, score_error):
    """Require equal words, with times (seconds) and scores within the given absolute errors."""
    assert read_rows(actual_directory / "text") == read_rows(expected_directory / "text")
    expected_rows = read_rows(expected_directory / "ctm")
    assert len(expected_rows) > 20
    for actual, expected in zip(read_rows(actual_directory / "ctm"), expected_rows, strict=True):
        assert (actual[:2], actual[4]) == (expected[:2], expected[4])
        for column, error in ((2, time_error), (3, time_error), (5, score_error)):
            expected_value = pytest.approx(float(expected[column]), abs=error)
            assert float(actual[column]) == expected_value, f"Expected the CTM row {expected}."


def assert_wers_match_hypotheses(work_directory):
    results = read_results(work_directory)
    assert {"seed", "expanded", "self_trained", "final"} <= results["systems"].keys()
    for system in results["systems"].values():
        output = run_command(
            "local/score.py", results["ref"], system["hyp"], cwd=work_directory
        ).stdout
        assert float(output.split()[1]) == pytest.approx(system["wer"], abs=0.006)
        assert (work_directory / system["model"] / "model.json").is_file()


def resume_recipe(work_directory, stage):
    run_command("run.sh", "--stage", stage, "--work-dir", work_directory, cwd=work_directory.parent)


@pytest.mark.parametrize("backend", MODEL_DIRECTORIES)
def test_hmm_model_transcribes_as_released(backend, fixture_directory, tmp_path):
    model_directory = fixture_directory / MODEL_DIRECTORIES[backend]
    assert read_json(model_directory / "model.json")["backend"] == backend
    run_command(
        "local/transcribe.py",
        "--nj",
        1,
        model_directory,
        fixture_directory / "corpus/test",
        tmp_path,
    )
    expected_directory = fixture_directory / "expected" / backend
    assert_hypotheses_match(tmp_path, expected_directory, time_error=0.031, score_error=0.01)


@pytest.mark.parametrize("architecture", HF_DATASETS)
def test_hf_model_transcribes_as_released(architecture, fixture_directory, tmp_path):
    arguments = [architecture, HF_DATASETS[architecture], tmp_path]
    run_command("local/transcribe.py", "--nj", 1, *arguments, cwd=fixture_directory)
    expected_directory = fixture_directory / "expected" / architecture
    if has_cpu_bfloat16():
        # The backend computes in bfloat16 on such a CPU, and the capture was in float32.
        assert compute_text_similarity(tmp_path, expected_directory) > 0.95
    else:
        assert_hypotheses_match(tmp_path, expected_directory, time_error=0.021, score_error=0.01)


def test_calibrator_scores_words_as_released(fixture_directory, tmp_path):
    run_command(*TOOL_COMMANDS["confidence"], tmp_path, cwd=fixture_directory)
    expected_directory = fixture_directory / "expected/confidence"
    assert_hypotheses_match(tmp_path, expected_directory, time_error=0, score_error=0.001)


def test_calibrator_selects_pseudo_labels_as_released(fixture_directory, tmp_path):
    options = ["--set", "selection.strict_wer=null"]
    run_command(*TOOL_COMMANDS["selection"], tmp_path, *options, cwd=fixture_directory)
    expected_spans = read_json_lines(fixture_directory / "expected/selection/supervision.jsonl")
    assert len({span["weight"] for span in expected_spans}) > 1
    assert_json_matches(read_json_lines(tmp_path / "supervision.jsonl"), expected_spans)


def test_detector_estimates_errors_as_released(fixture_directory, tmp_path):
    def read_estimates(path):
        """Return the numbers in the reason of each utterance that is not bought whole."""
        return {
            row[0]: [float(token) for token in row[5:] if token.replace(".", "").isdigit()]
            for row in read_rows(path)
            if row[1] != "transcribe"
        }

    run_command(*TOOL_COMMANDS["plan"], tmp_path, cwd=fixture_directory)
    assert any(row[1] == "transcribe" for row in read_rows(tmp_path / "plan.txt"))
    estimates = read_estimates(tmp_path / "plan.txt")
    expected_estimates = read_estimates(fixture_directory / "expected/plan/plan.txt")
    # The choice of clips may improve from one release to the next.
    shared_ids = estimates.keys() & expected_estimates.keys()
    assert len(shared_ids) > len(expected_estimates) / 2
    assert any(estimates[key] and estimates[key][0] > 0 for key in shared_ids)
    assert all(estimates[key] == expected_estimates[key] for key in shared_ids)


def test_ledger_exports_labels_as_released(fixture_directory, tmp_path):
    verdicts = {
        answer["verdict"]
        for path in fixture_directory.glob("work/labels/ledger/returned-*.json")
        for answer in read_json(path)["answers"].values()
    }
    assert verdicts == {"right", "wrong", "corrected", "no speech", "unintelligible", "skipped"}
    run_command(*TOOL_COMMANDS["export"], tmp_path, cwd=fixture_directory)
    expected_directory = fixture_directory / "expected/export"
    for name in ("kaldi/text", "kaldi/utt2spk", "kaldi/utt2origin", "kaldi/utt2weight"):
        assert read_rows(tmp_path / name) == read_rows(expected_directory / name)
    assert_json_matches(
        read_json_lines(tmp_path / "nemo.jsonl"),
        read_json_lines(expected_directory / "nemo.jsonl"),
        ignored_keys={"audio_filepath"},
    )


def test_stored_results_name_files_that_score_as_released(fixture_directory):
    assert_wers_match_hypotheses(fixture_directory / "work")


def test_report_has_the_released_figures(restore_work_directory):
    work_directory = restore_work_directory("finished")
    expected_results = read_results(work_directory)
    (work_directory / "exp/report/results.json").unlink()
    run_command("local/report.py", work_directory)
    assert_json_matches(read_results(work_directory), expected_results, ignored_keys=PROSE_KEYS)
    results = read_results(work_directory)
    for system in results["systems"].values():
        paths = (results["ref"], system["hyp"])
        output = run_command("local/score.py", "--cer", *paths, cwd=work_directory).stdout
        assert float(output.split()[1]) == pytest.approx(system["cer"], abs=0.006)


@pytest.mark.parametrize("stage", [0, 4])
def test_finished_work_directory_resumes_without_training(stage, restore_work_directory):
    work_directory = restore_work_directory("finished")
    expected_results = read_results(work_directory)
    (work_directory / "exp/report/results.json").unlink()
    model_states = read_file_states(list_model_files(work_directory))
    label_states = read_file_states(list_files(work_directory / "labels"))

    resume_recipe(work_directory, stage)

    assert_files_unchanged(model_states | label_states)
    assert set(list_model_files(work_directory)) == model_states.keys()
    assert_only_signatures_are_added(work_directory / "labels", label_states)
    ignored_keys = PROSE_KEYS | CPU_TIME_KEYS
    assert_json_matches(read_results(work_directory), expected_results, ignored_keys=ignored_keys)


@pytest.mark.parametrize("stage", PAUSES)
def test_paused_work_directory_pauses_on_the_same_batch(stage, restore_work_directory):
    work_directory = restore_work_directory(f"paused_stage_{stage}")
    model_states = read_file_states(list_model_files(work_directory))
    label_states = read_file_states(list_files(work_directory / "labels"))

    process = run_command("run.sh", "--stage", stage, "--work-dir", work_directory)

    assert str(work_directory / "labels" / PAUSES[stage]) in process.stdout + process.stderr
    assert not (work_directory / "exp/final").exists()
    assert_files_unchanged(model_states | label_states)
    assert set(list_model_files(work_directory)) == model_states.keys()
    assert_only_signatures_are_added(work_directory / "labels", label_states)


@pytest.mark.slow
@pytest.mark.parametrize("stage", [pytest.param(6, marks=pytest.mark.extended), 7])
def test_paused_work_directory_finishes_with_answers(
    stage, restore_work_directory, fixture_directory
):
    work_directory = restore_work_directory(f"paused_stage_{stage}")
    ledger_directory = work_directory / "labels/ledger"
    stored_states = read_file_states(
        list_model_files(work_directory) + list_files(ledger_directory)
    )

    for pause_stage, batch_name in PAUSES.items():
        if pause_stage >= stage:
            assert not (work_directory / "exp/report").exists()
            write_answers(work_directory / "labels", batch_name)
            resume_recipe(work_directory, pause_stage)

    assert_files_unchanged(stored_states)
    batch_names = {read_json(path)["name"] for path in ledger_directory.glob("*.sent.json")}
    assert batch_names == set(PAUSES.values())
    assert list(work_directory.glob("exp/final/*/network.npz"))
    assert_wers_match_hypotheses(work_directory)
    results = read_results(work_directory)
    expected_results = read_results(fixture_directory / "work")
    for name in ("seed", "expanded", "self_trained"):
        assert results["systems"][name]["wer"] == expected_results["systems"][name]["wer"]
    # The final network is trained anew, and so is the detector that plans after stage 6.
    assert results["systems"]["final"]["wer"] < expected_results["systems"]["final"]["wer"] + 20
    assert results["paid"]["simulated"] is False
    assert results["paid"]["judged"] == expected_results["paid"]["judged"]
    assert results["paid"]["transcribed"] > 0
    if stage == 7:
        assert_json_matches(results["paid"], expected_results["paid"])
