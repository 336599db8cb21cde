"""Import of audio directories, recognizer output, segmentations, manifests and sheets."""

import json
import shutil
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import soundfile
from helpers import (
    ROOT,
    make_settings,
    make_utterance,
    read_tree,
    run_command,
    write_noise_audio,
    write_text,
)
from hypothesis import strategies

from pyhardmine.common.errors import UserError
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import load_dataset, write_data_directory
from pyhardmine.data.hypotheses import read_hypotheses
from pyhardmine.data.sources import make_converter_source
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import make_text_settings
from pyhardmine.data.utterances import Utterance
from pyhardmine.data.validation import find_violations
from pyhardmine.formats.audio_directory import import_audio_directory
from pyhardmine.formats.hypothesis_import import import_hypotheses
from pyhardmine.formats.spreadsheets import read_sheet, write_sheet
from pyhardmine.pipeline.preparation import prepare_data
from pyhardmine.recipes.demo import fetch_prompts

CALL_SAMPLE_RATE = 8000
# The channel, start time in seconds and prompt of each turn.
CALL_TURNS = [("A", 1, "agent-pass"), ("B", 6, "all-circuits-busy-now"), ("A", 10, "auth-thankyou")]


@pytest.fixture
def call_directory(tmp_path):
    """A directory with one two-channel mu-law call of real speech."""
    samples = np.zeros((13 * CALL_SAMPLE_RATE, 2))
    for channel, start, prompt in CALL_TURNS:
        speech, _ = soundfile.read(fetch_prompts(ROOT / "downloads") / f"{prompt}.wav")
        offset = start * CALL_SAMPLE_RATE
        samples[offset : offset + len(speech), "AB".index(channel)] = speech
    directory = tmp_path / "calls"
    directory.mkdir()
    soundfile.write(directory / "my call.WAV", samples, CALL_SAMPLE_RATE, subtype="ULAW")
    return directory


def read_utterances_by_start(directory):
    return sorted(load_dataset(directory).values(), key=lambda utterance: utterance.start)


def test_call_is_segmented_into_the_turns_of_each_channel(call_directory, tmp_path):
    result = import_audio_directory(call_directory, tmp_path / "out")
    assert result.utterance_count == 3
    assert "in 3 utterances" in str(result)
    utterances = read_utterances_by_start(tmp_path / "out")
    assert [(utterance.speaker, round(utterance.start)) for utterance in utterances] == [
        (f"my_call-{channel}", start) for channel, start, _ in CALL_TURNS
    ]
    assert find_violations(tmp_path / "out", require_features=False, require_text=False) == []
    import_audio_directory(call_directory, tmp_path / "short", max_segment_seconds=2)
    assert max(utterance.duration for utterance in load_dataset(tmp_path / "short").values()) <= 2


def test_every_audio_file_is_imported_or_listed_as_skipped(tmp_path):
    audio_directory = tmp_path / "in"
    output_directory = tmp_path / "out"
    for seconds, name in enumerate(["a b.wav", "a_b.flac", "sub/c.ogg", "d.mp3", "._d.wav"], 1):
        write_noise_audio(audio_directory / name, seconds)
    write_noise_audio(audio_directory / "e.sph", 0.5, format="NIST")
    soundfile.write(audio_directory / "same.wav", np.full((800, 2), 0.1), 8000)
    soundfile.write(audio_directory / "quiet.wav", np.zeros(800), 8000)
    shutil.copy(audio_directory / "a b.wav", audio_directory / "copy.wav")
    write_text(audio_directory / "broken.m4a", "not audio")

    run_command("local/import_audio.py", "--no-segment", audio_directory, output_directory)
    durations = read_table(output_directory / "utt2dur")
    assert sorted(round(float(value), 1) for value in durations.values()) == [0.1, 0.5, 1, 2, 3, 4]
    assert durations.keys() >= {"sub_c", "d", "e", "same"}
    skip_reasons = read_table(output_directory / "skipped")
    assert skip_reasons["quiet"] == "silent"
    assert skip_reasons["copy"].startswith("a duplicate of a_b")
    assert "not readable audio" in skip_reasons["broken"]

    write_text(output_directory / "text", "d typed by hand")
    with pytest.raises(UserError, match="would be lost"):
        import_audio_directory(audio_directory, output_directory, max_segment_seconds=None)


def test_stage_0_accepts_plain_audio_directories(call_directory, tmp_path):
    for index in range(8):
        audio_path = write_noise_audio(tmp_path / f"labeled/{index}.flac", 1 + index / 9)
        write_text(audio_path.with_suffix(".txt"), "Press / 1.")
    write_noise_audio(tmp_path / "labeled/untranscribed.flac", 3)
    input_files = read_tree(tmp_path)
    settings = make_settings(f"inputs.labeled={tmp_path}/labeled", f"inputs.pool={call_directory}")
    prepare_data(settings, tmp_path / "data")
    assert set(read_table(tmp_path / "data/labeled/text").values()) == {"press one"}
    assert read_table(tmp_path / "data/labeled/skipped").keys() == {"untranscribed"}
    assert len(load_dataset(tmp_path / "data/pool")) == 3
    assert input_files.items() <= read_tree(tmp_path).items()


def make_json_word(word, start, **score):
    return {"word": word, "start": start, "end": start + 0.5, **score}


def import_output(directory, file_name, content, utterances=None):
    """Import a file of text or JSON, and return each word's text, start and score."""
    utterances = utterances or {
        "u1": Utterance("u1", "s", "call", "/audio/the call.wav", 10, 14, 4),
        "u2": Utterance("u2", "s", "call", "/audio/the call.wav", 20, 22, 2),
    }
    write_data_directory(directory / "data", utterances)
    text = content if isinstance(content, str) else json.dumps(content)
    path = write_text(directory / file_name, text)
    import_hypotheses(
        [path], directory / "data", directory / "out", text_settings=make_text_settings("en")
    )
    return {
        utterance_id: [(word.text, word.start, word.score) for word in words]
        for utterance_id, words in read_hypotheses(directory / "out").items()
    }


WHISPER_WORDS = [
    make_json_word(" I", 11, probability=0.9),
    make_json_word(" paid", 11.5, probability=0.8),
    make_json_word(" $20.", 12),
]
WHISPERX_WORDS = [
    make_json_word("I", 11, score=0.9),
    make_json_word("paid", 11.5, score=0.8),
    {"word": "$20."},
]


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        (
            "the call.json",
            {"text": "unused", "segments": [{"id": 0, "start": 11, "words": WHISPER_WORDS}]},
        ),
        ("call.JSON", {"segments": [{"start": 11, "end": 12.5, "words": WHISPERX_WORDS}]}),
        ("a.jsonl", {"audio_filepath": "elsewhere/the call.wav", "words": WHISPER_WORDS}),
        (
            "a.ctm",
            "call A 12 0.5 $20. / call A 11 0.5 I 0.9 / call A 11.5 0.5 paid 0.8 / call A 17 1 um",
        ),
        ("ctm", "u1 1 1 0.5 I 0.9 / u1 1 1.5 0.5 PAID 0.8 / u1 1 2 0.5 $20 / u1 1 3 1 <unk> 1"),
    ],
)
def test_every_output_format_gives_the_same_hypotheses(tmp_path, file_name, content):
    assert import_output(tmp_path, file_name, content) == {
        "u1": [("i", 1.0, 0.9), ("paid", 1.5, 0.8), ("twenty", 2.0, None), ("dollars", 2.25, None)],
        "u2": [],
    }


def test_nemo_prediction_is_used_and_a_missing_result_is_not_an_empty_hypothesis(tmp_path):
    line = {"id": "u2", "text": "the reference", "pred_text": "Yes, please"}
    hypotheses = import_output(tmp_path, "a.jsonl", line)
    assert hypotheses == {"u2": [("yes", 0, None), ("please", 1, None)]}


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.ctm", "u1 1 11 0.5 late", "count from its start"),
        ("a.ctm", "other 1 0 1 word", "other is no utterance"),
        ("call.json", {"text": "no times"}, "cannot be divided"),
        ("call.json", {"words": [make_json_word("a", 11, score=1.7)]}, r"words\[0\]\.score"),
        ("call.json", "{", "call.json"),
        ("a.jsonl", '{"id": "u1", "text": "a"} / {"id": "u1", "text": "b"}', "a.jsonl:2"),
    ],
)
def test_invalid_output_is_rejected(tmp_path, file_name, content, message):
    with pytest.raises(UserError, match=message):
        import_output(tmp_path, file_name, content)


def test_ctm_with_the_wrong_frame_shift_is_rejected(tmp_path):
    utterances = {f"u{index}": make_utterance(f"u{index}", 9.0) for index in range(12)}
    ctm = " / ".join(f"{utterance_id} 1 2.5 0.4 last" for utterance_id in utterances)
    with pytest.raises(UserError, match="frame shift"):
        import_output(tmp_path, "ctm", ctm, utterances)


def test_words_from_a_downmixed_call_are_assigned_to_the_active_speaker(tmp_path):
    sources = [make_converter_source(Path("/audio/call.wav"), channel) for channel in (0, 1)]
    utterances = {
        "a": Utterance("a", "A", "call-A", sources[0], 3, 8, 5),
        "b": Utterance("b", "B", "call-B", sources[1], 0, 4, 4),
    }
    words = [make_json_word("hello", 1), make_json_word("there", 3.2), make_json_word("yes", 5)]
    assert import_output(tmp_path, "call.json", {"words": words}, utterances) == {
        "a": [("yes", 2, None)],
        "b": [("hello", 1, None), ("there", 3.2, None)],
    }


RTTM_TEMPLATE = (
    "SPEAKER my_call {} 0.9 3.5 <NA> <NA> agent <NA> <NA> / SPEAKER my_call {} 6 2 <NA> <NA> caller"
)


@pytest.mark.parametrize(
    ("file_name", "text", "expected_speakers"),
    [
        ("calls/my call.rttm", RTTM_TEMPLATE.format(1, 1), ["my_call-agent", "my_call-caller"]),
        (
            "turns.RTTM",
            ";; note / " + RTTM_TEMPLATE.format(1, 2),
            ["my_call-A-agent", "my_call-B-caller"],
        ),
        (
            "segments",
            "x my_call-A 0.9 4.4 / y my_call-B 6 8 / z my_call-B 12 19",
            ["my_call-A", "my_call-B"],
        ),
    ],
)
def test_user_segmentation_is_kept(call_directory, tmp_path, file_name, text, expected_speakers):
    output_directory = tmp_path / "out"
    path = write_text(tmp_path / file_name, text)
    segments_path = None if path.is_relative_to(call_directory) else path
    import_audio_directory(call_directory, output_directory, segments_path=segments_path)
    utterances = read_utterances_by_start(output_directory)
    assert [(utterance.speaker, utterance.start, utterance.end) for utterance in utterances] == [
        (expected_speakers[0], 0.9, 4.4),
        (expected_speakers[1], 6, 8),
    ]
    assert all(samples.std() > 0.01 for _, samples, _ in read_utterance_audio(utterances))
    assert ("z" in read_table(output_directory / "skipped")) == (file_name == "segments")

    unmatched_path = write_text(tmp_path / "unmatched", "u other 0 1")
    with pytest.raises(UserError, match="other matches no audio file"):
        import_audio_directory(call_directory, output_directory, segments_path=unmatched_path)


LONG_TEXTGRID = '''\
File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 2
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "Ann Lee"
        xmin = 0
        xmax = 2
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 0.5
            text = ""
        intervals [2]:
            xmin = 0.5
            xmax = 2
            text = "say ""café"""\x20
'''
SHORT_TEXTGRID = '''\
File type = "ooTextFile"
Object class = "TextGrid"

0
2
<exists>
1
"IntervalTier"
"Ann Lee"
0
2
2
0
0.5
""
0.5
2
"say ""café"""
'''


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", [LONG_TEXTGRID, SHORT_TEXTGRID], ids=["long", "short"])
def test_textgrid_is_read_in_every_format_and_encoding(tmp_path, text, encoding):
    if encoding == "utf-16-be":  # this codec writes no byte-order mark
        text = f"\ufeff{text}"
    audio_path = write_noise_audio(tmp_path / "in/a.wav", 2)
    audio_path.with_suffix(".TextGrid").write_text(text, encoding, newline="\r\n")
    import_audio_directory(tmp_path / "in", tmp_path / "out", max_segment_seconds=None)
    (utterance,) = load_dataset(tmp_path / "out").values()
    assert utterance.speaker == "a-Ann_Lee"
    assert (utterance.start, utterance.end) == (0.5, 2)
    assert utterance.text == 'say "café"'


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("a.csv", 'path,text / audio/a b.wav,"Pay, now" / audio/$(id).flac,null'),
        (
            "a.TSV",
            "\ufeffMy corpus /  / Sentence\tFile Name\r / "
            "Pay, now\taudio\\a b.wav\r / null\taudio/$(id).flac",
        ),
        ("metadata.txt", "audio/a b.wav|Pay, now / audio/$(id).flac|null"),
        (
            "a.json",
            '{"audio_filepath": "audio/a b.wav", "duration": 9, "text": "Pay, now"} / '
            '{"audio_filepath": "audio/$(id).flac", "offset": 0, "duration": 2, "text": "null"}',
        ),
    ],
)
def test_every_manifest_format_gives_the_same_data(tmp_path, file_name, text):
    write_noise_audio(tmp_path / "audio/a b.wav", 1)
    write_noise_audio(tmp_path / "audio/$(id).flac", 2)
    manifest_path = write_text(tmp_path / file_name, text)
    run_command("local/import_manifest.py", manifest_path, tmp_path / "out")
    utterances = load_dataset(tmp_path / "out").values()
    durations_and_texts = sorted((utterance.duration, utterance.text) for utterance in utterances)
    assert durations_and_texts == [(1, "Pay, now"), (2, "null")]
    pipe = next(utterance.source for utterance in utterances if utterance.source.endswith("|"))
    assert run_command("bash", "-c", f"{pipe} wc -c").stdout.split() == [str(44 + 64000)]


def test_sheet_path_is_never_run_as_a_command(tmp_path):
    sheet_path = write_text(tmp_path / "a.csv", "path,text / ; touch ran |,a")
    result = run_command("local/import_manifest.py", sheet_path, "out", status=1, cwd=tmp_path)
    assert "does not exist" in result.stderr
    assert not (tmp_path / "ran").exists()


CELL_TEXT = strategies.text(strategies.sampled_from('aé0=- ,;"\n\t'), max_size=9).map(str.strip)


@hypothesis.settings(suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture])
@hypothesis.given(strategies.lists(CELL_TEXT, max_size=5))
def test_sheet_cells_survive_a_round_trip(tmp_path, cells):
    path = tmp_path / "sheet.csv"
    write_sheet(path, [["id", "text"], *(["007", cell] for cell in cells)])
    rows = [row for _, row in read_sheet(path, ["id"], bool)]
    assert rows == [{"id": "007", "text": cell} for cell in cells]
