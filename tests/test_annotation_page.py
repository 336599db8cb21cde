"""A batch's page, opened from its directory in Chromium and in Firefox."""

import json
import shutil
from contextlib import closing
from datetime import datetime, timedelta

import pytest
from batch_builders import write_test_batch
from browser_drivers import ChromiumDriver, FirefoxDriver
from helpers import make_settings, make_utterance, make_words, write_noise_audio
from page_actions import AUDIO, AnnotationPage

from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.records import AnnotationTask

MARKUP_TEXT = "</script><script>document.title='ran'</script> <img src=x onerror=alert(1)> $(id)"
ARABIC_TEXT = "مرحبا بكم"
SHORT_SECONDS = 0.1
LONG_SECONDS = 120.0  # no test lasts long enough to play it to its end
BATCHES = {
    "short": (AnnotationTask.TRANSCRIBE, [(text, SHORT_SECONDS) for text in "abcde"]),
    "long": (
        AnnotationTask.TRANSCRIBE,
        [("a", SHORT_SECONDS), ("b", LONG_SECONDS), ("c", LONG_SECONDS)],
    ),
    "judge": (
        AnnotationTask.JUDGE,
        [
            (MARKUP_TEXT, SHORT_SECONDS),
            (ARABIC_TEXT, SHORT_SECONDS),
            ("word " * 80, SHORT_SECONDS),
            ("", SHORT_SECONDS),
        ],
    ),
}
DESKTOP_SIZE = (1280, 720)
PHONE_SIZE = (390, 720)

with_every_device = pytest.mark.parametrize("device", ["keyboard", "mouse", "touch"])


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("chromium", "firefox")
    ],
)
def driver(request, tmp_path_factory):
    download_directory = tmp_path_factory.mktemp("downloads")
    if request.param == "chromium":
        driver = ChromiumDriver(request.getfixturevalue("browser"), download_directory)
    else:
        program = shutil.which("firefox-esr") or shutil.which("firefox")
        if program is None:
            pytest.skip("needs firefox on PATH")
        driver = FirefoxDriver(program, tmp_path_factory.mktemp("profile"), download_directory)
    with closing(driver):
        yield driver


@pytest.fixture(scope="module")
def page_paths(tmp_path_factory):
    paths = {}
    for name, (task, clips) in BATCHES.items():
        directory = tmp_path_factory.mktemp(name) / "a batch #1 é"
        write_test_batch(directory, task, clips, conventions=MARKUP_TEXT)
        paths[name] = directory / "index.html"
    return paths


@pytest.fixture
def make_page(driver, page_paths):
    """Create a page with empty storage. Any script error on it fails the test."""

    def create_page(name_or_path, device="keyboard"):
        driver.set_viewport(*(PHONE_SIZE if device == "touch" else DESKTOP_SIZE))
        return AnnotationPage(driver, page_paths.get(name_or_path, name_or_path), device)

    yield create_page
    errors = driver.evaluate_script(
        f"() => {{ {AUDIO}.pause(); window.localStorage.clear(); return window.scriptErrors; }}"
    )
    assert errors == []


@with_every_device
def test_typing_is_only_text_and_right_saves_a_correction(make_page, driver, device):
    page = make_page("long", device)
    page.start_session()
    page.listen()
    page.type_text("x")
    assert driver.get_text("[data-command=accept]") == "Save correction Enter"
    page.run_action("accept")
    page.release_timers()
    driver.type_text(" rwn")
    page.run_action("togglePlayback")
    assert page.has_focus("#transcript")
    driver.type_text("us1")
    driver.press_keys("Enter")
    assert "Listen to the end" in driver.get_text("#message")
    assert page.get_state() == (2, "not saved", "b rwnus1")
    page.run_action("previous")
    assert page.get_state() == (1, "corrected", "ax")


@with_every_device
def test_each_answer_takes_one_deliberate_action_and_can_be_undone(make_page, driver, device):
    page = make_page("short", device)
    page.start_session()
    page.answer("accept")
    page.listen()
    page.run_action("accept")  # the second half of a double click
    assert page.get_state() == (2, "not done", "b")
    page.release_timers()
    driver.press_keys("Enter")
    driver.press_keys("Enter")
    assert page.get_state() == (2, "not done", "b")

    page.type_text("x")
    page.answer("markNoSpeech")
    assert page.get_state() == (3, "not done", "c")
    page.run_action("undo")
    assert page.get_state() == (2, "not saved", "bx")
    page.run_action("undo")
    assert page.get_state() == (1, "not done", "a")


@with_every_device
def test_unfinished_clips_are_listed_and_drafts_are_not_downloaded(make_page, driver, device):
    page = make_page("short", device)
    page.start_session()
    page.answer("markUnintelligible")
    page.answer("skip")
    page.type_text("x")
    rows = page.download_rows()
    assert [row["judgement"] for row in rows] == ["unintelligible", "skipped", "", "", ""]
    assert {row["transcript"] for row in rows} == {""}
    summary = driver.get_text("#review-summary")
    assert summary.startswith("1 of 5 clips")
    assert "Unfinished: 1 skipped, 1 not saved, 2 not done." in summary
    page.activate("#unfinished-only", " ")
    assert page.list_reviewed_clips() == [
        (2, "skipped", "b"),
        (3, "not saved", "cx"),
        (4, "not done", "d"),
        (5, "not done", "e"),
    ]
    page.release_timers()
    page.activate("#clip-list button")
    page.run_action("skip")  # the second half of a double click on the row
    assert page.get_state() == (2, "skipped", "b")


@with_every_device
def test_a_tab_that_missed_a_change_does_not_overwrite_it(make_page, driver, device):
    page = make_page("short", device)
    page.start_session()
    # A tab gets no storage event for its own write, as a suspended tab gets none for another's.
    record = json.dumps({"verdict": "corrected", "transcript": "newer"})
    key = "pyhardmine transcribe-1-abcd-0001"
    driver.evaluate_script("(key, value) => window.localStorage.setItem(key, value)", key, record)
    page.answer("accept")
    assert page.get_state() == (1, "corrected", "newer")
    assert "another tab" in driver.get_text("#message")


@with_every_device
def test_context_is_played_with_the_clip_boundaries_marked(make_page, driver, device):
    page = make_page("short", device)
    page.start_session()
    edges = driver.evaluate_script(
        """() => {
            const waveform = document.querySelector("#waveform").getBoundingClientRect();
            const {left, right} = document.querySelector("#clip-region").getBoundingClientRect();
            return [left, right].map(edge => (edge - waveform.left) / waveform.width);
        }"""
    )
    context_seconds = 1 + SHORT_SECONDS + 1
    expected_edges = [1 / context_seconds, (1 + SHORT_SECONDS) / context_seconds]
    assert edges == pytest.approx(expected_edges, abs=0.01)
    assert (
        driver.evaluate_script("() => document.querySelector('#waveform path').getBBox().height")
        > 0
    )
    page.run_action("playContext")
    driver.wait_for(f"{AUDIO}.currentSrc.includes('/context/') && {AUDIO}.currentTime > 0")
    if device != "keyboard":
        driver.click("#waveform", is_touch=device == "touch", width_fraction=0.9)
        driver.wait_for("document.querySelector('#position').textContent === 'After the clip'")


@with_every_device
def test_speed_loop_and_rewind_work_while_typing(make_page, driver, device):
    page = make_page("long", device)
    page.start_session()
    page.type_text("x")
    page.run_action("toggleLoop")
    driver.evaluate_script(
        f"() => {{ window.endCount = 0; {AUDIO}.onended = () => window.endCount += 1; }}"
    )
    driver.wait_for("window.endCount >= 2")
    for command in ("speedUp", "slowDown", "slowDown", "next"):
        page.run_action(command)
    assert driver.get_property("audio", "playbackRate") == 0.9

    driver.wait_for(f"{AUDIO}.currentTime > 0")
    driver.evaluate_script(
        f"""() => {{
            {AUDIO}.pause();
            {AUDIO}.currentTime = 60;
            {AUDIO}.onplay = () => {AUDIO}.pause();
        }}"""
    )
    page.run_action("rewind")
    assert driver.get_property("audio", "currentTime") == pytest.approx(58, abs=0.9)
    driver.type_text("y")
    assert page.get_state() == (2, "not saved", "by")


def test_name_settings_answers_and_drafts_persist_across_a_reload(make_page, driver):
    page = make_page("short")
    page.load()
    driver.type_text("Ana")
    page.activate("#rewind-seconds", "5")
    page.activate("#start")
    page.answer("accept")
    driver.type_text("x")
    page.run_action("speedUp")
    page.run_action("toggleLoop")
    first_rows = page.download_rows()
    assert first_rows[0]["transcriber"] == "Ana"
    assert datetime.fromisoformat(first_rows[0]["answered_at"]).utcoffset() == timedelta(0)

    page.start_session()
    assert driver.get_property(".transcriber", "value") == "Ana"
    assert driver.get_property("#rewind-seconds", "value") == "5"
    assert driver.get_property("audio", "playbackRate") == 1.1
    assert driver.get_property("[data-command=toggleLoop]", "ariaPressed") == "true"
    assert page.get_state() == (2, "not saved", "bx")
    page.run_action("previous")
    page.run_action("accept")  # the same answer again keeps its time
    assert page.download_rows() == first_rows


def test_a_second_tab_is_shown_and_its_work_is_not_undone(make_page, driver):
    page = make_page("short")
    page.start_session()
    page.answer("accept")
    with driver.use_second_tab():
        page.start_session()
        page.run_action("previous")
        driver.type_text("x")
        page.answer("accept")
        driver.type_text("y")
    driver.wait_for("document.querySelector('#transcript').value === 'by'")
    page.run_action("undo")
    page.run_action("previous")
    assert page.get_state() == (1, "corrected", "ax")


def test_shortcuts_are_physical_keys_and_never_take_a_character(make_page, driver):
    page = make_page("short")
    page.start_session()
    page.listen()
    driver.press_keys("ق", code="KeyR")
    driver.press_keys("AltGraph+#", code="Digit3")
    assert page.get_state() == (1, "not saved", "aق#")
    driver.press_keys("Control+Alt+#", code="Digit3")  # AltGr on Windows
    driver.press_keys("Alt+¡", code="Digit1")  # Option on macOS
    assert page.get_state()[:2] == (1, "not saved")
    driver.press_keys("Control+٣", code="Digit3")  # Arabic
    page.listen()
    page.release_timers()
    driver.press_keys("Control+&", code="Digit1")  # French
    assert page.list_finished_statuses() == ["no speech", "right"]


def test_typing_reaches_the_text_box_from_a_button_and_a_held_key_acts_once(make_page, driver):
    page = make_page("short")
    page.start_session()
    page.listen()
    driver.press_keys("Tab")
    assert page.has_focus("[data-command=accept]")
    driver.type_text(" x")
    assert page.get_state() == (1, "not saved", "a x")
    driver.click("#progress")
    assert page.has_focus("#transcript")
    driver.click("[data-command=resetText]")
    assert page.get_state() == (1, "not done", "a")
    page.run_action("undo")
    assert page.get_state() == (1, "not saved", "a x")
    driver.press_keys("PageDown", repeat_count=3)
    driver.press_keys("Control+z")
    assert page.get_state() == (2, "not done", "b")


def test_enter_that_commits_a_composition_does_not_answer(make_page, driver):
    page = make_page("short", "mouse")
    page.start_session()
    page.listen()
    driver.compose_text("にほん")
    driver.commit_composition("日本")
    assert page.get_state() == (1, "not saved", "a日本")
    # Like an on-screen keyboard's Enter, this reaches the page only as a line break.
    driver.press_keys("Shift+Enter")

    # An on-screen keyboard is still composing the last word when Save is pressed.
    driver.compose_text("한")
    page.answer("accept")
    assert page.get_state() == (3, "not done", "c")
    page.run_action("openReview")
    expected_rows = [(1, "corrected", "a日本"), (2, "corrected", "b한")]
    assert page.list_reviewed_clips()[:2] == expected_rows


@pytest.mark.parametrize("device", ["mouse", "touch"])
def test_judging_shows_any_text_safely_and_no_button_moves(make_page, driver, device):
    def get_layout():
        return driver.evaluate_script(
            """() => Array.from(document.querySelectorAll("[data-command]"), button => {
                const {left, top, right, bottom} = button.getBoundingClientRect();
                return [left, top + scrollY, right, bottom + scrollY];
            })"""
        )

    page = make_page("judge", device)
    page.start_session()
    assert driver.get_text("#hypothesis") == MARKUP_TEXT
    assert driver.get_text("aside .conventions").endswith(MARKUP_TEXT)
    assert driver.evaluate_script("() => [document.title, document.images.length]") == [
        "judge-1",
        0,
    ]
    assert driver.evaluate_script("() => document.querySelectorAll('#hypothesis mark').length") == 5
    layout = get_layout()
    width, height = PHONE_SIZE if device == "touch" else DESKTOP_SIZE
    for left, top, right, bottom in layout:
        assert 0 <= left < right <= width
        assert top + 43 <= bottom <= height

    page.answer("reject")
    for selector in ("#hypothesis", "#transcript"):
        assert driver.evaluate_script(
            f"() => document.querySelector('{selector}').matches(':dir(rtl)')"
        )
    for command in ("accept", "reject"):
        page.answer(command)
        assert get_layout() == layout
    page.answer("accept")
    assert "The text is empty" in driver.get_text("#message")
    page.answer("markNoSpeech")
    assert "Every clip is done" in driver.get_text("#message")
    assert page.has_focus("#transcript") == (device != "touch")
    assert page.list_finished_statuses() == ["wrong", "right", "wrong", "no speech"]


def test_downloaded_answers_are_imported_and_hold_no_formula(make_page, driver, tmp_path):
    ledger = Ledger(tmp_path / "la bels")
    excerpts = []
    for name in "ab":
        audio_path = write_noise_audio(tmp_path / f"{name}.wav", 0.3)
        excerpts.append(Excerpt.from_utterance(make_utterance(name, 0.3, source=audio_path)))
    hypotheses = {name: make_words("yes") for name in "ab"}
    batch = ledger.create_batch(AnnotationTask.JUDGE, excerpts, hypotheses, make_settings().mining)
    page = make_page(ledger.root / batch.name / "index.html")
    page.start_session("@Ana", hold_timers=False)
    driver.press_keys("Control+a")
    driver.type_text('=1+1, "é"')
    page.listen()
    driver.press_keys("Enter")
    page.listen()
    driver.wait_for("document.querySelector('[data-command=reject]').ariaDisabled === 'false'")
    page.run_action("reject")

    path = page.download_answers()
    assert path.name == "judge-1-answers.csv"
    header, first_row, _ = path.read_text("utf-8-sig").splitlines()
    assert header == '"id","judgement","transcript","transcriber","answered_at"'
    assert '''"corrected","'=1+1, ""é""","'@Ana"''' in first_row
    ledger.import_answers(path)
    answers = [(answer.verdict, answer.transcript) for answer in ledger.read_answers().values()]
    assert answers == [("corrected", '=1+1, "é"'), ("wrong", "")]


def test_2000_clips_with_missing_audio_and_full_storage(make_page, driver, page_paths, tmp_path):
    source_path = page_paths["long"]
    (tmp_path / "page").symlink_to(source_path.with_name("page"))
    head, start_tag, tail = source_path.read_text().partition('id="batch-data">')
    batch_json, end_tag, tail = tail.partition("</script>")
    batch = json.loads(batch_json)
    batch["clips"] = [
        batch["clips"][1] | {"id": f"clip-{index}", "duration": 3} for index in range(2000)
    ]
    path = tmp_path / "index.html"
    path.write_text(head + start_tag + json.dumps(batch) + end_tag + tail)

    page = make_page(path, "mouse")
    page.load()
    # The record is in the format of the first release of the page.
    script = "() => window.localStorage.setItem('pyhardmine clip-0', '{\"verdict\":\"right\"}')"
    driver.evaluate_script(script)
    page.start_session()
    assert driver.get_text("#progress") == "1 of 2000 clips · 0:03 min done, 99:57 min left"
    driver.wait_for("document.querySelector('#playback-error').textContent.includes('Unpack')")
    page.run_action("accept")
    assert page.get_state() == (2, "not done", "b")

    driver.evaluate_script(
        "() => { window.Storage.prototype.setItem = () => { throw new Error(); }; }"
    )
    page.run_action("skip")
    assert "not keeping your work" in driver.get_text("#warning")
    judgments = [row["judgement"] for row in page.download_rows()]
    assert judgments == ["right", "skipped", *[""] * 1998]
    assert len(page.list_reviewed_clips()) == 2000
    driver.evaluate_script("() => { window.onbeforeunload = null; }")
