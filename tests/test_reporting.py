"""Report metrics, rendering and figures, without training a model."""

import json
import os
import sys
from itertools import combinations, product
from types import SimpleNamespace

import matplotlib
import pytest
from helpers import read_tree, run_command, write_tables

from pyhardmine.reporting import figures
from pyhardmine.reporting.document import (
    FigureSpec,
    RecoveryBar,
    RecoveryChart,
    ReportSection,
    StrategyChart,
)
from pyhardmine.reporting.metrics.breakdowns import compute_keyword_metrics
from pyhardmine.reporting.plotting import draw_chart
from pyhardmine.reporting.rendering import render_html, render_markdown, render_text
from pyhardmine.reporting.sections.summary import (
    SIMULATION_NOTE,
    describe_gain,
    make_summary_section,
)
from pyhardmine.scoring.intervals import Estimate, Recovery

STRATEGY_CHART = StrategyChart({"random": [(0.0, 20.0), (1.0, 18.0)]})


@pytest.fixture
def compare_command(tmp_path):
    """Three systems with 2, 1 and 0 errors in each of 30 utterances of 4 words."""
    texts = {"ref": "a b c d", "seed": "a <i> y d", "self_trained": "a b y d"}
    texts["supervised"] = texts["ref"]
    tables = {
        name: " / ".join(f"u{number} {text}" for number in range(30))
        for name, text in texts.items()
    }
    utt2spk = " / ".join(f"u{number} s{number % 2}" for number in range(30))
    write_tables(tmp_path, utt2spk=utt2spk, keywords="a b, zebra", **tables)
    command = ["local/compare.py", "--ref", "ref", "--utt2spk", "utt2spk", "--keywords", "keywords"]
    for name in ("seed", "self_trained", "supervised"):
        command += ["--system", name, name]
    return [*command, "out"]


def test_compare_writes_its_documented_json(compare_command, tmp_path):
    assert "WER recovery: 50.0%" in run_command(*compare_command, cwd=tmp_path).stdout
    results = json.loads((tmp_path / "out/comparison.json").read_text())
    expected_seed = {"wer": 50, "interval": [50, 50], "cer": pytest.approx(400 / 7)}
    assert results["systems"]["seed"] == expected_seed
    assert [gain["points"]["value"] for gain in results["gains"]] == [25, 25]
    assert results["keywords"][0] == {
        "text": "a b",
        "said": 30,
        "found": {"seed": 0, "self_trained": 30, "supervised": 30},
        "false_alarms": {"seed": 0, "self_trained": 0, "supervised": 0},
    }
    assert results["speakers"][0] == {
        "name": "s0",
        "words": 60,
        "wer": {"seed": 50, "self_trained": 25, "supervised": 0},
    }
    assert results["errors"] == []


def test_an_up_to_date_report_does_not_import_matplotlib(compare_command, tmp_path):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    first_run = run_command(*compare_command, cwd=tmp_path, env=environment)
    assert "matplotlib" in first_run.stderr
    second_run = run_command(*compare_command, cwd=tmp_path, env=environment)
    assert "matplotlib" not in second_run.stderr
    assert second_run.stdout == first_run.stdout


def test_transcripts_are_escaped_in_html_and_markdown(compare_command, tmp_path):
    run_command("local/compare.py", "--ref", "ref", "--system", "x", "seed", "out", cwd=tmp_path)
    results = json.loads((tmp_path / "out/comparison.json").read_text())
    assert {"said": "b", "heard": "<i>", "count": 30} in results["errors"]
    assert "&lt;i&gt;" in (tmp_path / "out/report.html").read_text()
    assert r"\<i>" in (tmp_path / "out/report.md").read_text()


def test_compare_rejects_a_repeated_system_name(compare_command, tmp_path):
    result = run_command(*compare_command, "--system", "seed", "ref", status=2, cwd=tmp_path)
    assert "same name, 'seed'" in result.stderr


def test_a_keyword_with_an_inserted_word_is_not_a_hit():
    references = {"u1": ["pound", "key"], "u2": ["hello", "there"]}
    hypotheses = {"u1": ["pound", "uh", "key"], "u2": ["pound", "key"]}
    (keyword,) = compute_keyword_metrics([["pound", "key"]], references, {"x": hypotheses})
    assert keyword.reference_count == 1
    assert keyword.hits == {"x": 0}
    assert keyword.false_alarms == {"x": 1}


@pytest.mark.parametrize(
    ("value", "interval", "expected"),
    [
        (0, (0, 0), "no change"),
        (2, (1, 3), "a gain of 2.0 points (95% interval 1.0 to 3.0)"),
        (-2, (-4, -1), "a loss of 2.0 points (95% interval 1.0 to 4.0)"),
        (1, (-1, 3), "a gain of 1.0 points (95% interval -1.0 to 3.0), which may be chance"),
    ],
)
def test_a_gain_is_described_with_its_direction_and_significance(value, interval, expected):
    assert describe_gain(Estimate(value, interval)) == expected


def test_text_columns_align_left_and_numbers_right():
    sections = [
        ReportSection("WER", table=[["System", "Test"], ["a", "1.0"]]),
        ReportSection("Detail", paragraphs=["Only in files."], show_in_terminal=False),
    ]
    assert render_text(sections) == "\nWER\n---\nSystem  Test\na        1.0"
    lines = render_markdown(sections)
    assert "| ------ | ---: |" in lines
    assert lines[-1] == "Only in files."


def test_one_figure_is_drawn_in_process_without_changing_matplotlib(tmp_path, monkeypatch):
    monkeypatch.delattr(figures, "ProcessPoolExecutor")
    monkeypatch.delitem(sys.modules, "matplotlib.pyplot", raising=False)
    parameters = matplotlib.rcParams.copy()
    backend = matplotlib.get_backend(auto_select=False)
    figures.write_figures([FigureSpec("a", "", STRATEGY_CHART)], tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"a.png", "a.svg"}
    assert matplotlib.get_backend(auto_select=False) == backend
    assert dict.items(matplotlib.rcParams) == dict.items(parameters)  # items() selects a backend
    assert "matplotlib.pyplot" not in sys.modules


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_figures_have_the_same_bytes_serially_and_in_parallel(tmp_path):
    specs = [FigureSpec(name, "", STRATEGY_CHART) for name in ("a", "b")]
    for spec in specs:
        figures.write_figures([spec], tmp_path)
    serial_files = read_tree(tmp_path)
    figures.write_figures(specs, tmp_path)
    assert read_tree(tmp_path) == serial_files


@pytest.mark.parametrize(
    ("is_simulated", "paid_hours", "expects_note"),
    [(True, 1.0, True), (True, 0.0, False), (False, 1.0, False)],
)
def test_summary_opens_with_any_simulation_and_explains_recovery(
    is_simulated, paid_hours, expects_note
):
    wers = {"seed": 30.0, "self_trained": 25.0, "final": 24.0, "supervised": 20.0}
    results = SimpleNamespace(
        systems={name: SimpleNamespace(wer=wer, same_as=None) for name, wer in wers.items()},
        spending=SimpleNamespace(is_simulated=is_simulated, hours=paid_hours),
        recovery=Recovery(50.0, (40.0, 60.0)),
        get_gain=lambda before, after: Estimate(wers[before] - wers[after], (0.5, 6.0)),
        dictionaries={},
        cycles=[],
        unpaid_name="self_trained",
        retrained_name="final",
        student_name="final",
        test_word_count=10_000,
    )
    paragraphs = make_summary_section(results).paragraphs
    assert (paragraphs[0] == SIMULATION_NOTE) == expects_note
    recovery_paragraph = paragraphs[2 if expects_note else 1]
    assert recovery_paragraph.startswith("WER recovery: 50.0% [40.0, 60.0]. Recovery is")
    assert "transcribing the whole pool, which gives 20.0% WER" in recovery_paragraph


def test_no_label_of_a_recovery_chart_covers_a_marker_or_another_label():
    values = [(49.3, 48.1, 51.4), (45.7, 46.9, 45.0), (90.5, 90.5, 90.5), (91.0, 94.0, 92.5)]
    bars = [
        RecoveryBar(label="Words", note="recovery", seed=seed, self_trained=ours, supervised=best)
        for seed, ours, best in [*values, (60.0, 60.1, None)]
    ]
    figure = draw_chart(RecoveryChart("Title", "Accuracy", bars))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    label_boxes = [text.get_window_extent() for text in axes.texts]
    marker_boxes = [line.get_window_extent() for line in axes.lines if line.get_marker() != "None"]
    assert (len(label_boxes), len(marker_boxes)) == (19, 14)
    for first, second in [*product(label_boxes, marker_boxes), *combinations(label_boxes, 2)]:
        assert not first.overlaps(second)


def test_every_table_fits_a_phone_and_keeps_its_column_names(browser, tmp_path):
    systems = ["pretrained", "seed", "expanded", "self-trained", "retrained", "final", "supervised"]
    tables = [
        [["Speaker", "Words", *systems], ["7902", "2,080", *["18.9"] * len(systems)]],
        [["Reference", "Decoded", "Count"], ["x" * 60, "(nothing)", "1"]],
        [
            ["From", "To", "Verdict", "Points gained", "95% interval"],
            ["self-trained", "supervised", "unclear", "-18.9", "-24.7 to -13.7"],
        ],
    ]
    sections = [ReportSection("Title", table=table) for table in tables]
    (tmp_path / "results.json").write_text("{}")
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        page.set_content(render_html(sections, tmp_path, "results.json"))
        right_edges = page.locator("td, table").evaluate_all(
            "elements => elements.map(element => element.getBoundingClientRect().right)"
        )
        assert max(right_edges) <= 390 - 16
        last_speaker_cell = page.locator("table").first.locator("td").last
        column_name = last_speaker_cell.evaluate("td => getComputedStyle(td, '::before').content")
        assert column_name == '"supervised"'
        assert page.get_by_role("cell", name="-18.9").is_visible()
        assert page.locator("th", has_text="Points gained").is_visible()
