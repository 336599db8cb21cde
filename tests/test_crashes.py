"""Preset tiny, killed at seeded times or left without disk space, and then run again.

PYHARDMINE_CRASHES=RUNSxKILLS sets how many runs there are, and how often each is killed.
"""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from helpers import ROOT, read_results, run_command, wait_until

pytestmark = pytest.mark.slow

RUN_COUNT, KILLS_PER_RUN = map(int, os.environ.get("PYHARDMINE_CRASHES", "1x4").split("x"))
COMMAND = [ROOT / "run.sh", "--preset", "tiny"]


def read_outcome(work_directory):
    results = read_results(work_directory)
    hypotheses = {
        name: (work_directory / system["hyp"]).read_text()
        for name, system in results["systems"].items()
    }
    return results["paid"], hypotheses


def count_logs(work_directory):
    """Measure a run's progress, independently of the machine's speed."""
    return sum(name.endswith(".log") for _, _, names in os.walk(work_directory) for name in names)


@pytest.mark.extended
@pytest.mark.parametrize("run_index", range(RUN_COUNT))
def test_killed_run_resumes_to_the_same_result(tiny_run, tmp_path, run_index):
    generator = random.Random(run_index)
    total_log_count = count_logs(tiny_run)
    for kill_index in range(KILLS_PER_RUN):
        # The kills of all runs together are spread evenly over a run.
        position = kill_index * RUN_COUNT + run_index + generator.random()
        target_log_count = total_log_count * position / (RUN_COUNT * KILLS_PER_RUN)
        with subprocess.Popen(COMMAND, cwd=tmp_path, start_new_session=True) as process:
            while count_logs(tmp_path) < target_log_count and process.poll() is None:
                time.sleep(0.2)
            time.sleep(generator.random())
            assert process.poll() is None
            os.killpg(process.pid, signal.SIGKILL)
    run_command(*COMMAND, cwd=tmp_path)
    assert read_outcome(tmp_path) == read_outcome(tiny_run)


@pytest.mark.skipif(RUN_COUNT < 2 or os.geteuid(), reason="in the long version, as root")
def test_run_resumes_after_a_full_disk(tiny_run, tmp_path):
    size_kilobytes = 200
    run_command("mount", "-t", "tmpfs", "-o", f"size={size_kilobytes}k", "tmpfs", tmp_path)
    try:
        failure_count = 0
        while True:
            result = subprocess.run(COMMAND, cwd=tmp_path, capture_output=True, check=False)
            if result.returncode == 0:
                break
            assert shutil.disk_usage(tmp_path).free < 5e6, result.stderr
            failure_count += 1
            size_kilobytes = int(size_kilobytes * 1.35)
            run_command("mount", "-o", f"remount,size={size_kilobytes}k", tmp_path)
        assert failure_count > 5
        assert read_outcome(tmp_path) == read_outcome(tiny_run)
    finally:
        run_command("umount", tmp_path)


def test_killed_detector_training_leaves_no_detector_and_is_reproducible(tiny_run, tmp_path):
    hypotheses = tiny_run / "exp/mining/hypotheses"
    command = [ROOT / "local/train_detector.py", "--settings", tiny_run / "settings.yaml"]
    command += ["--labels", tiny_run / "exp/simulated_labels", "--lm", hypotheses / "lm.arpa.gz"]
    command += ["--dev", tiny_run / "data/dev", hypotheses / "dev", hypotheses, tmp_path]
    with subprocess.Popen([*command, "--set", "detector={width: 999, epochs: 99}"]) as process:
        memory_map = Path(f"/proc/{process.pid}/maps")
        has_started = wait_until(lambda: "sentencepiece" in memory_map.read_text())
        time.sleep(2)
        is_running = process.poll() is None
        process.kill()
    assert has_started
    assert is_running
    assert not (tmp_path / "detector.json").exists()
    run_command(*command)
    for name in ("weights.npz", "units.model"):
        expected_path = tiny_run / "exp/mining/detector" / name
        assert (tmp_path / name).read_bytes() == expected_path.read_bytes()
