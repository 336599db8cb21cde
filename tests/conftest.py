"""Fixtures that several test modules share."""

import logging
import shutil

import hypothesis
import pytest
from helpers import run_command

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send the tests that need the run of preset tiny to one process, so that it runs once."""
    for item in items:
        if "tiny_run" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("tiny"))


@pytest.fixture(autouse=True)
def _capture_progress(caplog):
    caplog.set_level(logging.INFO, logger="pyhardmine")


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished work directory of preset tiny, whose name a shell or a launcher could mangle."""
    work_directory = tmp_path_factory.mktemp("tiny") / 'it\'s a "JOB" $(id) é'
    run_command("run.sh", "--preset", "tiny", "--work-dir", work_directory)
    return work_directory


@pytest.fixture
def tiny_inputs(tiny_run, tmp_path):
    """A copy of the tiny run's four input directories and its text."""
    return shutil.copytree(tiny_run / "data/local/demo", tmp_path / "inputs")


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
