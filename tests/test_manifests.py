"""Manifests as their programs write them, and as people type them."""

import gzip
import json

import numpy as np
import openpyxl
import pytest
import soundfile
from helpers import write_noise_audio, write_tables, write_text

from pyhardmine.common.errors import UserError
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.formats.import_options import ImportOptions
from pyhardmine.formats.inputs import convert_input
from pyhardmine.formats.manifests import import_manifest


@pytest.fixture
def audio_directory(tmp_path):
    """Mono files a.wav, b.wav and c.wav, and call.wav, with constant channels. Each lasts 4 s."""
    for name in "abc":
        write_noise_audio(tmp_path / f"{name}.wav", 4, 8000)
    soundfile.write(tmp_path / "call.wav", np.tile([0.5, -0.25], (32000, 1)), 8000)
    return tmp_path


def import_text(audio_directory, text, name="a.csv", **options):
    path = write_text(audio_directory / name, text if isinstance(text, str) else json.dumps(text))
    import_manifest(path, audio_directory / "out", options=ImportOptions(**options))
    return list(load_dataset(audio_directory / "out").values())


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (['"Come in," she said.', "Late.", "Go."], None),
        (['"It is open', "Late.", 'It is closed."'], None),
        (['"He said ""no"""', '"a\tb"', '"two\nlines"'], ['He said "no"', "a b", "two lines"]),
    ],
)
def test_quotes_in_a_tsv_never_merge_rows(audio_directory, rows, expected):
    lines = [f"c\t{name}.wav\t{row}\ten" for name, row in zip("abc", rows, strict=True)]
    text = " / ".join(["client_id\tpath\tsentence\tlocale", *lines])
    assert [item.text for item in import_text(audio_directory, text, "a.tsv")] == (expected or rows)


@pytest.mark.parametrize(
    "text",
    [
        "id,path,start_time,end_time,text / u,a.wav,1.5,3,hi",
        "path,start_ms,end_ms,text / a.wav,1500,3000,hi",
        "path;Begin Time (ms);Duration (s);text / a.wav;1500;1,5;hi",
        "path,onset,offset,text / a.wav,00:00:01.5,0:03,hi",
    ],
)
def test_time_columns_are_used(audio_directory, text):
    (utterance,) = import_text(audio_directory, text)
    assert (utterance.start, utterance.end) == (1.5, 3)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "path,channel,text / call.wav,0,x / call.wav,1,y"),
        ("a.csv", "path,channel,text / call.wav,1,x / call.wav,2,y"),
        ("a.csv", "path,Side,text / call.wav,Left,x / call.wav,right,y"),
        ("a.stm", ";; note / call A s 0 1 <o,f0> {x/z} / call B t 0 1 y"),
        (
            "a.json",
            '{"audio_filepath": "call.wav", "channel_selector": 0, "text": "x"} / '
            '{"audio_filepath": "call.wav", "channel_selector": [1], "text": "y"}',
        ),
    ],
)
def test_the_named_channel_is_used(audio_directory, name, text):
    audio = read_utterance_audio(import_text(audio_directory, text, name))
    assert {item.text: samples[0] for item, samples, _ in audio} == {"x": 0.5, "y": -0.25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,start_sample,text / a.wav,8000,hi", "column 'start_sample'"),
        ("path,channel,text / a.wav,agent,hi", "column 'channel'"),
        ("path,channel,text / call.wav,1,hi", "the first or the second"),
        ("id,path,text / u,a.wav,hi / v,./a.wav,bye", "a.csv:3: .* transcript differs"),
        ('path,text / a.wav,"open / b.wav,late / c.wav,closed"', "a.csv:2: a quote is not closed"),
    ],
)
def test_ambiguous_sheets_are_refused(audio_directory, text, message):
    with pytest.raises(UserError, match=message):
        import_text(audio_directory, text)


def test_a_file_that_is_listed_twice_is_kept_once(audio_directory, caplog):
    assert len(import_text(audio_directory, "id,path / u,a.wav / v,./a.wav")) == 1
    assert "left out 1 line" in caplog.text


@pytest.mark.parametrize(("duration", "expected"), [(2.5, 2.5), (3.97, 4), (9, 4), (0, 4)])
def test_nemo_duration_without_an_offset_counts_from_the_start(audio_directory, duration, expected):
    (utterance,) = import_text(
        audio_directory, {"audio_filepath": "a.wav", "duration": duration}, "a.json"
    )
    assert (utterance.id, utterance.duration) == ("a", expected)


def make_cut(source_type="file", source="a.wav", transform="Resample"):
    recording = {
        "id": "r",
        "sources": [{"type": source_type, "channels": [0], "source": source}],
        "transforms": [{"name": transform, "kwargs": {}}],
    }
    supervision = {"id": "s", "recording_id": "r", "start": 1, "duration": 2, "text": "hi"}
    return {
        "id": "c",
        "start": 0.5,
        "duration": 3,
        "recording": recording,
        "supervisions": [supervision],
    }


def test_lhotse_arrays_and_resampled_recordings_are_imported(audio_directory):
    path = audio_directory / "cuts.json.gz"
    path.write_bytes(gzip.compress(json.dumps([make_cut()], indent=2).encode()))
    import_manifest(path, audio_directory / "out")
    (utterance,) = load_dataset(audio_directory / "out").values()
    assert (utterance.start, utterance.end, utterance.text) == (1.5, 3.5, "hi")
    with pytest.raises(UserError, match="not a plain file"):
        import_text(audio_directory, make_cut(transform="Speed"), "cuts.jsonl")


def test_lhotse_commands_run_only_if_allowed(audio_directory):
    cut = make_cut("command", f"touch {audio_directory}/ran; cat {audio_directory}/a.wav")
    with pytest.raises(UserError, match="--allow-commands"):
        import_text(audio_directory, cut, "cuts.jsonl")
    assert not (audio_directory / "ran").exists()
    assert import_text(audio_directory, cut, "cuts.jsonl", allow_commands=True)[0].duration == 2


def test_ljspeech_gives_its_normalized_text(audio_directory):
    write_noise_audio(audio_directory / "wavs/LJ-1.wav")
    (utterance,) = import_text(
        audio_directory, 'LJ-1|"In 1455, it|"In fourteen fifty-five, it', "metadata.csv"
    )
    assert utterance.text == '"In fourteen fifty-five, it'


def test_moved_audio_and_speakers_in_file_names(tmp_path):
    for name in ("ann_1", "bob_1", "bob_2"):
        write_noise_audio(tmp_path / f"new audio/{name}.wav")
    entries = r"a /old/ann_1.wav / b cat /old/bob_1.wav | / c cat '/old/bob_2.wav' |"
    options = ImportOptions(replace_path=f"/old/={tmp_path}/new audio", speaker_pattern="^[^_]+")
    audio_directory = convert_input(
        write_tables(tmp_path / "in", wav_scp=entries),
        tmp_path / "out",
        audio_root=tmp_path,
        options=options,
        max_segment_seconds=None,
    )
    dataset = load_dataset(audio_directory)
    assert [len(samples) for _, samples, _ in read_utterance_audio(dataset.values())] == [16000] * 3
    assert dataset["a"].speaker == "ann"


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [(0.5, "0%", "50%"), (0.075, "0.00%", "7.5%"), (12, "General", "12"), (20.5, '"$"0.00', None)],
)
def test_a_formatted_cell_is_read_as_typed_or_named(
    audio_directory, value, number_format, expected
):
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "text"])
    workbook.active.append(["a.wav", value])
    workbook.active["B2"].number_format = number_format
    workbook.save(audio_directory / "a.xlsx")
    if expected is None:
        with pytest.raises(UserError, match="cell B2"):
            import_manifest(audio_directory / "a.xlsx", audio_directory / "out")
    else:
        import_manifest(audio_directory / "a.xlsx", audio_directory / "out")
        assert load_dataset(audio_directory / "out")["a"].text == expected
