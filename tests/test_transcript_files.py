"""ELAN files, TextGrids, subtitles and STM, as labeled data and as output."""

import json

import pympi
import pytest
from helpers import write_noise_audio, write_text
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from praatio import textgrid

from pyhardmine.common.errors import UserError
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import make_normalizer, make_text_settings
from pyhardmine.formats.audio_directory import import_audio_directory
from pyhardmine.formats.import_options import ImportOptions
from pyhardmine.formats.textgrids import write_textgrid
from pyhardmine.formats.transcript_export import (
    Segment,
    Transcript,
    arrange_segments,
    get_transcript_file_name,
    write_transcript,
)
from pyhardmine.formats.transcript_files import read_transcript_turns

EXPECTED_TURNS = [(1, 2.5, "good evening"), (3, 4, "yes")]


@pytest.fixture
def audio_directory(tmp_path):
    return write_noise_audio(tmp_path / "in/a.wav", 6).parent


def import_turns(audio_directory, **options):
    output_directory = audio_directory.parent / "out"
    import_audio_directory(
        audio_directory,
        output_directory,
        max_segment_seconds=None,
        options=ImportOptions(**options),
    )
    return sorted(
        (item.start, item.end, item.text) for item in load_dataset(output_directory).values()
    )


def write_elan_with_pympi(path, tier_names, time_origin=0):
    """Write a tier of ids or transcripts, and then dependent tiers, each under the previous one."""
    document = pympi.Eaf()
    document.remove_tier("default")
    document.add_linked_file("file:///C:/field/a.wav", "./a.wav", time_origin=time_origin)
    document.add_linguistic_type("dependent", "Symbolic_Association", timealignable=False)
    for index, name in enumerate(tier_names):
        parent = tier_names[index - 1] if index else None
        document.add_tier(name, "dependent" if parent else "default-lt", parent, part="Ann")
        for start, end, text in EXPECTED_TURNS:
            value = text if name in ("tx@A", "Mboshi") else "something else"
            times = [round(1000 * time) - time_origin for time in (start, end)]
            if parent:
                document.add_ref_annotation(name, parent, times[0] + 1, value)
            else:
                document.add_annotation(name, *times, value)
    document.to_file(path)


@pytest.mark.parametrize(
    ("name", "tier_names", "time_origin"),
    [
        ("a.eaf", ["tx@A", "ft@A"], 0),
        ("a.EAF", ["Mboshi", "French"], 700),
        ("final version.eaf", ["ref@A", "tx@A", "ge@A"], 0),
    ],
)
def test_elan_gives_its_transcription_tier(audio_directory, name, tier_names, time_origin):
    write_elan_with_pympi(audio_directory / name, tier_names, time_origin)
    assert import_turns(audio_directory) == EXPECTED_TURNS
    assert set(read_table(audio_directory.parent / "out/utt2spk").values()) == {"Ann"}


def write_tiers(audio_directory, names):
    other_turns = [(start, end, "something else") for start, end, _ in EXPECTED_TURNS]
    tiers = {name: other_turns if index else EXPECTED_TURNS for index, name in enumerate(names)}
    write_textgrid(audio_directory / "a.TextGrid", dict(reversed(tiers.items())), 6)


@pytest.mark.parametrize(
    "names", [["Ann", "Translation", "phones"], ["orthography", "English"], ["Ann", "Ann - words"]]
)
def test_textgrid_gives_its_transcription_tier(audio_directory, names):
    write_tiers(audio_directory, names)
    assert import_turns(audio_directory) == EXPECTED_TURNS


def test_ambiguous_tiers_are_listed_and_can_be_selected(audio_directory):
    write_tiers(audio_directory, ["Mboshi", "French"])
    with pytest.raises(UserError, match=r"'French', 'Mboshi'.*--tiers"):
        import_turns(audio_directory)
    assert import_turns(audio_directory, tiers="mbo*, other") == EXPECTED_TURNS
    with pytest.raises(UserError, match="matches none of 'French'"):
        import_turns(audio_directory, tiers="tx")


def test_alternating_tiers_are_speakers_and_times_may_have_exponents(audio_directory):
    path = audio_directory / "a.TextGrid"
    write_textgrid(path, {"Ann": [(1, 2.5, "good evening")], "Bob": [(2.5, 4, "yes")]}, 6)
    path.write_text(path.read_text().replace("= 2.5", "= 25e-01"))
    assert import_turns(audio_directory) == [(1, 2.5, "good evening"), (2.5, 4, "yes")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.srt",
            "\ufeff1\r / 00:00:01,000 --> 00:00:02,500\r / ANN: <i>good\r / evening</i>\r / \r / "
            "2\r / 00:00:03,000 --> 00:00:04,000\r / {\\an8}yes",
        ),
        (
            "a.en.vtt",
            "WEBVTT /  / first / 00:01.000 --> 00:02.500 align:start / <v Ann>good&nbsp;evening</v>"
            " /  / NOTE a comment /  / 9f-2 / 00:03.000 --> 00:04.000 / yes",
        ),
        (
            "a.vtt",
            "WEBVTT /  / 0:01.0 --> 0:02.5 / Ann Lee: good evening /  / cue-b / "
            "0:03.0 --> 0:04.0 / Bob: yes",
        ),
        (
            "all.stm",
            "a 1 ann 1 2.5 <o,f0> good evening / a 1 gap 2.5 3 IGNORE_TIME_SEGMENT_IN_SCORING / "
            "a 1 bob 3 4 yes",
        ),
    ],
)
def test_subtitles_and_stm_give_their_cues(audio_directory, name, text):
    write_text(audio_directory / name, text)
    assert import_turns(audio_directory) == EXPECTED_TURNS


def test_a_suffix_selects_among_transcripts(audio_directory):
    write_text(audio_directory / "a.mb.cleaned", "wa bo")
    write_text(audio_directory / "a.fr.cleaned", "bonsoir")
    assert import_turns(audio_directory, transcript_suffix=".mb.cleaned") == [(0, -1, "wa bo")]
    assert read_table(audio_directory.parent / "out/skipped").keys() == {"a.fr.cleaned"}
    for language in ("en", "fr"):
        write_text(audio_directory / f"a.{language}.srt", "1 / 0:01,0 --> 0:02,0 / yes")
    with pytest.raises(UserError, match="--transcript-suffix"):
        import_turns(audio_directory)


def export_transcript(audio_directory, segments, format_name):
    transcript = Transcript(
        name="a",
        duration=30,
        segments=arrange_segments(segments),
        media_path=audio_directory / "a.wav",
        normalizer=make_normalizer(make_text_settings()),
        is_calibrated=True,
    )
    path = audio_directory / get_transcript_file_name("a", format_name)
    write_transcript(path, transcript, format_name)
    return path


WORDS = st.lists(
    st.builds(
        Word,
        st.sampled_from(["a", "r&d", 'é"x', "incomprehensibly"]),
        st.floats(0, 9),
        st.floats(0, 2),
        st.just(0.5),
    ),
    min_size=1,
    max_size=20,
).map(lambda words: sorted(words, key=lambda word: word.start))


@pytest.mark.parametrize("format_name", ["srt", "vtt", "textgrid", "eaf"])
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(words=WORDS)
def test_exported_words_are_imported_again(tmp_path, format_name, words):
    segments = [Segment("a-A", 0, 10, words), Segment("a-B", 20, 22, [Word("yes", 20.5, 1, 0.9)])]
    turns = read_transcript_turns(
        export_transcript(tmp_path, segments, format_name), tmp_path / "a.wav", None
    )
    assert " ".join(turn.text for turn in turns).split() == [*(word.text for word in words), "yes"]
    assert {turn.speaker[-1] for turn in turns} == {"A", "B"}
    assert all(turn.start < turn.end for turn in turns)


def test_other_programs_read_the_exports(tmp_path):
    words = [Word("明", 1, 0.5, 0.25), Word("日", 1.5, 0.5, 0.75), Word("<b>", 2, 0.5, 1)]
    segments = [Segment("a", 0.5, 3, words)]
    (segment,) = json.loads(export_transcript(tmp_path, segments, "json").read_text())["segments"]
    assert segment["text"] == "明日 <b>"
    assert segment["words"][1] == {"word": "日", "start": 1.5, "end": 2, "probability": 0.75}
    document = pympi.Eaf(export_transcript(tmp_path, segments, "eaf"))
    assert document.get_annotation_data_for_tier("tx@speaker1") == [(500, 3000, "明日 <b>")]
    assert document.get_linked_files()[0]["RELATIVE_MEDIA_URL"] == "./a.wav"
    grid = textgrid.openTextgrid(
        export_transcript(tmp_path, segments, "textgrid"), includeEmptyIntervals=False
    )
    assert tuple(grid.getTier("speaker1 - confidence").entries[0]) == (1, 1.5, "0.25")
    for format_name in ("srt", "vtt"):
        assert "<b>" not in export_transcript(tmp_path, segments, format_name).read_text()
