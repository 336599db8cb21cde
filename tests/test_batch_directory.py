"""The files that a transcriber receives."""

import re

import numpy as np
import pympi
import pytest
from batch_builders import write_test_batch
from helpers import read_tree

from pyhardmine.annotation.page.peaks import MAX_PEAK_COUNT, compute_peaks
from pyhardmine.annotation.records import AnnotationTask

CLIPS = [("pay <my> bill", 1.5), ("", 0.5)]
CONVENTIONS = "Write okay, never OK."


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "transcribe-1"


@pytest.fixture
def batch(directory):
    return write_test_batch(directory, AnnotationTask.TRANSCRIBE, CLIPS, conventions=CONVENTIONS)


def test_elan_file_has_independent_tiers_over_the_clip_and_a_relative_link(directory, batch):
    clip_id = batch.clips[0].id
    document = pympi.Elan.Eaf(str(directory / f"context/{clip_id}.eaf"))
    annotations = {
        name: document.get_annotation_data_for_tier(name) for name in document.get_tier_names()
    }
    assert annotations == {
        "hypothesis": [(1000, 2500, "[pay] [<my>] [bill]")],
        "transcript": [(1000, 2500, "")],
        "judgement": [(1000, 2500, "")],
    }
    assert not any("PARENT_REF" in document.get_parameters_for_tier(name) for name in annotations)
    (media,) = document.media_descriptors
    assert media["RELATIVE_MEDIA_URL"] == f"./{clip_id}.wav"
    assert media["MIME_TYPE"] == "audio/x-wav"


@pytest.mark.usefixtures("batch")
def test_no_file_names_a_recording_a_speaker_or_a_local_path(directory):
    for path, content in read_tree(directory).items():
        assert b"private-" not in content, path
        assert bytes(directory.parent) not in content, path


@pytest.mark.usefixtures("batch")
def test_page_loads_every_asset_and_nothing_from_the_network(directory):
    page_path = directory / "index.html"
    asset_paths = set((directory / "page").iterdir())
    urls = re.findall(r'(?:src|href)="([^"]*)"', page_path.read_text())
    assert {directory / url for url in urls} == asset_paths
    for path in [page_path, *asset_paths]:
        assert "://" not in path.read_text(), path


@pytest.mark.usefixtures("batch")
def test_project_conventions_follow_the_built_in_ones(directory):
    for name in ("README.txt", "index.html"):
        text = (directory / name).read_text()
        assert text.index("Spell out numbers") < text.index(CONVENTIONS)


def test_sheet_ends_with_the_answer_columns(directory, batch):
    header = (directory / "batch.csv").read_text("utf-8-sig").splitlines()[0]
    assert header.replace('"', "").endswith(",judgement,transcript")


def test_writing_a_batch_again_gives_the_same_files(directory, batch):
    def read_undated_files():
        files = read_tree(directory)
        return {path: re.sub(rb'DATE="[^"]*"', b"", content) for path, content in files.items()}

    first_files = read_undated_files()
    write_test_batch(directory, batch.task, CLIPS, conventions=CONVENTIONS)
    assert read_undated_files() == first_files


def test_peaks_show_where_the_sound_is():
    samples = np.zeros(8000, np.float32)
    samples[[150, 7999]] = [-0.5, 0.1]
    assert list(compute_peaks(samples, 8000)) == [0, 255, *[0] * 77, 51]


def test_peaks_of_silent_long_and_empty_audio():
    assert max(compute_peaks(np.full(8000, 1e-4, np.float32), 8000)) == 1
    assert len(compute_peaks(np.zeros(60 * 8000, np.float32), 8000)) == MAX_PEAK_COUNT
    assert compute_peaks(np.zeros(0, np.float32), 8000) == b""
