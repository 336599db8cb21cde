"""Interoperability with the real third-party tools, which tests/interop/run.sh installs."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
from helpers import make_settings, make_utterance, make_words, run_command, write_noise_audio
from test_annotation_export import write_example_export

from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.formats.manifests import read_manifest

playwright_api = pytest.importorskip("playwright.sync_api")

ENVIRONMENTS_DIRECTORY = Path(os.environ.get("PYHARDMINE_INTEROP", ""))
LOOPBACK_ADDRESS = "127.0.0.1"
BROWSER_TIMEOUT_MS = 40_000
USERNAME = "user@example.com"
PASSWORD = "test-password"

pytestmark = pytest.mark.skipif(
    not ENVIRONMENTS_DIRECTORY.name, reason="needs tests/interop/run.sh"
)

# Each script prints the text, origin, weight and sample count of every exported utterance.
LHOTSE_SCRIPT = """
import json, lhotse

cuts = lhotse.load_manifest("out/lhotse_cuts.jsonl")
lhotse.validate(cuts, read_data=True)
print(json.dumps([
    [supervision.text, supervision.origin, supervision.weight, cut.load_audio().shape[1]]
    for cut in cuts
    for supervision in cut.supervisions
]))

call = lhotse.Recording.from_file("call.flac")
turn = lhotse.SupervisionSegment("turn", call.id, 1.5, 2.0, channel=1, text="hello", speaker="b")
recordings = lhotse.RecordingSet.from_recordings([call])
turns = lhotse.SupervisionSet.from_segments([turn])
recordings.to_file("x_recordings.jsonl.gz")
turns.to_file("x_supervisions.jsonl.gz")
lhotse.CutSet.from_manifests(recordings, turns).trim_to_supervisions().to_file("cuts.jsonl.gz")
"""
DATASETS_SCRIPT = """
import json, datasets

(rows,) = datasets.load_dataset("audiofolder", data_dir="out/audio", cache_dir="cache").values()
print(json.dumps([
    [row["text"], row["origin"], row["weight"], row["audio"].get_all_samples().data.shape[1]]
    for row in rows
]))
"""


def check_export_loads(directory, environment_name, script):
    """Export the example data, and check what a loader script reads from it."""
    write_example_export(directory)
    python_path = ENVIRONMENTS_DIRECTORY / environment_name / "bin/python"
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    result = run_command(python_path, "-c", script, cwd=directory, env=environment)
    assert json.loads(result.stdout) == [
        ["=1+1 typed", "human", 1.0, 16000],
        ["pay my bill", "automatic", 0.75, 16000],
        ["now", "automatic", 1.0, 8000],
    ]


def test_datasets_reads_the_export(tmp_path):
    check_export_loads(tmp_path, "datasets", DATASETS_SCRIPT)


def test_lhotse_reads_the_export_and_its_manifests_are_imported(tmp_path):
    check_export_loads(tmp_path, "lhotse", LHOTSE_SCRIPT)
    for name in ("x_supervisions.jsonl.gz", "cuts.jsonl.gz"):
        (utterance,) = read_manifest(tmp_path / name, tmp_path).values()
        assert (utterance.start, utterance.end) == (1.5, 3.5)
        assert (utterance.text, utterance.speaker, utterance.recording) == ("hello", "b", "call-B")


def find_free_port():
    with socket.create_server((LOOPBACK_ADDRESS, 0)) as listener:
        return listener.getsockname()[1]


def wait_for_server(server, port):
    """Block until the server accepts connections or exits."""
    while server.poll() is None:
        with socket.socket() as client:
            if client.connect_ex((LOOPBACK_ADDRESS, port)) == 0:
                return
        time.sleep(1)


def is_external_url(url):
    return url.startswith("http") and f"//{LOOPBACK_ADDRESS}" not in url


@pytest.fixture
def studio_page(tmp_path, browser):
    """A signed-in page on a private Label Studio server, with its telemetry disabled."""
    port = find_free_port()
    environment = os.environ | {
        "COLLECT_ANALYTICS": "0",
        "LATEST_VERSION_CHECK": "0",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(tmp_path / "labels/transcribe-1"),
    }
    command = [ENVIRONMENTS_DIRECTORY / "studio/bin/label-studio", "start", "--no-browser"]
    command += ["--data-dir", tmp_path, "--internal-host", LOOPBACK_ADDRESS, "--port", str(port)]
    command += ["--username", USERNAME, "--password", PASSWORD]
    with subprocess.Popen(command, env=environment, cwd=tmp_path) as server:
        try:
            wait_for_server(server, port)
            page = browser.new_page(base_url=f"http://{LOOPBACK_ADDRESS}:{port}")
            page.set_default_timeout(BROWSER_TIMEOUT_MS)
            page.route(is_external_url, lambda route: route.abort())
            page.goto("/user/login")
            page.fill("#email", USERNAME)
            page.fill("#password", PASSWORD)
            page.click("button[type=submit]")
            page.wait_for_url(lambda url: "login" not in url)
            yield page
        finally:
            server.terminate()


def create_project(api, batch_directory):
    """Set up a project as the batch's README.txt says, and return its id and task count."""
    files_directory = batch_directory / "label_studio"
    project = {"title": "batch", "label_config": (files_directory / "config.xml").read_text()}
    project_id = api.post("/api/projects", data=project).json()["id"]
    storage = {"project": project_id, "title": "clips", "path": str(batch_directory / "clips")}
    assert api.post("/api/storages/localfiles", data=storage).ok
    upload = {
        "name": "tasks.json",
        "mimeType": "application/json",
        "buffer": (files_directory / "tasks.json").read_bytes(),
    }
    response = api.post(f"/api/projects/{project_id}/import", multipart={"file": upload})
    return project_id, response.json()["task_count"]


def wait_for_task(page, expected_text):
    """Wait until the prefilled text and the 3 s of audio have loaded, and return the text box."""
    text_box = page.locator(".lsf-main-content textarea").last
    playwright_api.expect(text_box).to_have_value(expected_text, timeout=BROWSER_TIMEOUT_MS)
    page.wait_for_function(
        "[...document.querySelectorAll('input')].some(input => input.value.includes('00:03'))"
    )
    return text_box


def finish_task(page, button_name):
    def is_annotation_response(response):
        return "annotations" in response.url and response.request.method == "POST"

    with page.expect_response(is_annotation_response):
        page.get_by_role("button", name=button_name).first.click()


def test_label_studio_round_trip(studio_page, tmp_path):
    texts = ["pay <b>my</b> bill", "yes", "untouched", "skipped"]
    excerpts = []
    hypotheses = {}
    for index, text in enumerate(texts):
        audio_path = write_noise_audio(tmp_path / f"{index}.wav", 3, 8000)
        utterance = make_utterance(f"u{index}", 3.0, source=audio_path)
        excerpts.append(Excerpt.from_utterance(utterance))
        hypotheses[utterance.id] = make_words(text)
    ledger = Ledger(tmp_path / "labels")
    ledger.create_batch(AnnotationTask.TRANSCRIBE, excerpts, hypotheses, make_settings().mining)
    project_id, task_count = create_project(studio_page.request, ledger.root / "transcribe-1")
    assert task_count == 4

    studio_page.goto(f"/projects/{project_id}/data?labeling=1")
    text_box = wait_for_task(studio_page, texts[0])
    studio_page.screenshot(path=tmp_path / "studio.png")
    text_box.fill("=1+1 pay the bill")
    finish_task(studio_page, "submit")
    wait_for_task(studio_page, texts[1])
    studio_page.locator("input[name=right]").check()
    finish_task(studio_page, "submit")
    wait_for_task(studio_page, texts[2])
    finish_task(studio_page, "submit")
    wait_for_task(studio_page, texts[3])
    finish_task(studio_page, "skip")

    export_url = f"/api/projects/{project_id}/export?exportType=JSON&download_all_tasks=true"
    export_path = tmp_path / "export.json"
    export_path.write_bytes(studio_page.request.get(export_url).body())
    ledger.import_answers(export_path)
    assert [label.text for label in ledger.read_labels()] == ["=1+1 pay the bill", "yes"]
