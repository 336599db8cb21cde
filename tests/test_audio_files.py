"""Compressed audio, video and channels."""

import shutil
import sys

import numpy as np
import pytest
import soundfile
from helpers import (
    encode_audio,
    read_prompt,
    run_command,
    write_noise_audio,
    write_tables,
    write_text,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from pyhardmine.data.audio import measure_audio, open_audio, read_utterance_audio
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.measurement import measure_utterances
from pyhardmine.data.tables import read_table
from pyhardmine.data.utterances import Utterance, make_segment_id
from pyhardmine.data.vad import FRAME_SECONDS, SpeechDetector, find_speech_segments
from pyhardmine.formats.audio_directory import import_audio_directory
from pyhardmine.recognizers.long_utterances import merge_segments


@pytest.fixture(scope="module")
def speech_samples():
    return read_prompt("agent-pass")


def read_durations(directory):
    return {key: float(value) for key, value in read_table(directory / "utt2dur").items()}


def test_every_codec_is_read_and_every_other_file_is_listed(tmp_path, speech_samples):
    audio = tmp_path / "in"
    for name, codec, sample_rate in [
        ("aac.m4a", "aac", 16000),
        ("video.MP4", "aac", 44100),
        ("windows.wma", "wmav2", 16000),
        ("browser.webm", "libopus", 48000),
        ("apple.caf", "alac", 8000),
        ("g726.wav", "g726", 8000),
    ]:
        encode_audio(audio / name, speech_samples, codec, sample_rate)
    soundfile.write(audio / "gsm.wav", speech_samples, 8000, "GSM610")
    soundfile.write(audio / "voicemail.gsm", speech_samples, 8000, "GSM610", format="RAW")
    soundfile.write(audio / "exchange.ulaw", speech_samples, 8000, "ULAW", format="RAW")
    write_noise_audio(tmp_path / "elsewhere/linked.wav", len(speech_samples) / 8000)
    (audio / "link").symlink_to(tmp_path / "elsewhere")
    (audio / "loop").symlink_to(audio)
    write_text(audio / "read me.pdf", "not audio")
    write_text(audio / "playlist.mp3", f"ffconcat version 1.0 / file {audio}/gsm.wav")

    result = import_audio_directory(audio, tmp_path / "out", max_segment_seconds=None)
    durations = read_durations(tmp_path / "out")
    assert len(durations) == 10
    assert list(durations.values()) == pytest.approx([len(speech_samples) / 8000] * 10, abs=0.15)
    assert read_table(tmp_path / "out/skipped").keys() == {"read_me.pdf", "playlist"}
    assert "lists 2 unused" in str(result)


@pytest.mark.parametrize(
    ("suffix", "codec", "second_rate"), [(".mp3", "libmp3lame", 22050), (".ogg", "libopus", 16000)]
)
def test_concatenated_files_have_their_decoded_length(
    tmp_path, speech_samples, suffix, codec, second_rate
):
    first = encode_audio(tmp_path / f"a{suffix}", speech_samples, codec, 16000)
    second = encode_audio(tmp_path / f"b{suffix}", speech_samples, codec, second_rate)
    joined = tmp_path / f"joined{suffix}"
    joined.write_bytes(first.read_bytes() + second.read_bytes())
    assert measure_audio(str(joined)).duration == pytest.approx(
        2 * len(speech_samples) / 8000, abs=0.2
    )


def test_variable_bit_rate_without_a_header_has_its_decoded_length(tmp_path, speech_samples):
    path = tmp_path / "a.mp3"
    samples = np.r_[speech_samples, np.zeros(80000)]
    soundfile.write(path, samples, 8000, bitrate_mode="VARIABLE", compression_level=0.2)
    path.write_bytes(path.read_bytes().replace(b"Xing", bytes(4)))
    assert measure_audio(str(path)).duration == pytest.approx(len(samples) / 8000, abs=0.3)


@pytest.fixture(scope="module")
def compressed_audio(tmp_path_factory, speech_samples):
    path = encode_audio(
        tmp_path_factory.mktemp("audio") / "a.m4a", np.tile(speech_samples, 4), "aac"
    )
    with open_audio(str(path)) as decoder:
        return str(path), np.concatenate(list(decoder.iterate_blocks()))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 120_000), st.integers(0, 50_000)), max_size=4))
def test_ranges_in_any_order_equal_those_of_the_whole_audio(compressed_audio, ranges):
    source, frames = compressed_audio
    with open_audio(source) as decoder:
        for start, length in ranges:
            expected = frames[start : start + length]
            assert np.array_equal(decoder.read_frames(start, start + length), expected)


@pytest.mark.parametrize(("gain", "delay"), [(0.9, 0), (-1 / 2, 0), (0.7, 40)])
def test_channels_with_the_same_speech_are_one_recording(tmp_path, speech_samples, gain, delay):
    (tmp_path / "in").mkdir()
    soundfile.write(
        tmp_path / "in/a.wav", np.c_[speech_samples, gain * np.roll(speech_samples, delay)], 8000
    )
    import_audio_directory(tmp_path / "in", tmp_path / "out")
    assert read_table(tmp_path / "out/wav.scp").keys() == {"a-A"}
    assert read_table(tmp_path / "out/skipped") == {"a-B": "the same speech as a-A"}


def test_a_video_and_its_sound_track_are_one_recording(tmp_path, speech_samples):
    encode_audio(tmp_path / "in/a.mp4", speech_samples, "aac")
    soundfile.write(tmp_path / "in/a.wav", speech_samples, 8000)
    import_audio_directory(tmp_path / "in", tmp_path / "out")
    assert len(read_table(tmp_path / "out/wav.scp")) == 1


def test_the_named_side_of_a_piped_or_segmented_source_is_read(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.tile([0.5, -0.25], (8000, 1)), 8000)
    directory = write_tables(
        tmp_path / "in",
        wav_scp="piped cat call.wav | / plain call.wav",
        segments="a piped 0 1 / b plain 0 1 0 / c plain 0 1 1",
        reco2file_and_channel="piped call B",
    )
    utterances = measure_utterances(load_dataset(directory), directory, tmp_path).utterances
    audio = read_utterance_audio(utterances.values())
    assert {item.id: samples[0] for item, samples, _ in audio} == {"a": -0.25, "b": 0.5, "c": -0.25}
    run_command("bash", "-c", f"{utterances['a'].source} cat > out.wav", cwd=tmp_path)
    assert soundfile.read(tmp_path / "out.wav")[0].tolist() == [-0.25] * 8000


def test_speech_probabilities_do_not_depend_on_the_blocks(speech_samples):
    whole, streamed = SpeechDetector(), SpeechDetector()
    whole.add_samples(speech_samples)
    for block in np.array_split(speech_samples, [10, 700, 9000]):
        streamed.add_samples(block)
    assert streamed.get_probabilities() == pytest.approx(whole.get_probabilities(), abs=1e-4)


@given(st.lists(st.tuples(st.sampled_from([0, 0.4, 0.6, 1]), st.integers(1, 200)), min_size=1))
def test_segments_are_ordered_and_short_and_cover_long_speech(runs):
    probabilities = np.repeat(*np.array(runs).T[:1], [length for _, length in runs]).astype("f4")
    segments = find_speech_segments(probabilities, len(probabilities) * FRAME_SECONDS, 2)
    times = [time for segment in segments for time in segment]
    assert times == sorted(times)
    assert all(0.1 < end - start <= 2 + 1e-9 for start, end in segments)
    speech_seconds = sum(
        length * FRAME_SECONDS for value, length in runs if value > 0.5 < length / 16
    )
    assert sum(end - start for start, end in segments) >= speech_seconds - 0.02 * len(runs)


def test_segments_are_merged_within_a_speaker_and_a_window():
    turns = [("a", 0, 9), ("a", 10, 20), ("a", 20, 30), ("a", 35, 36), ("b", 36, 37), ("a", 37, 38)]
    segments = [
        Utterance(make_segment_id("r-1", start, end), speaker, "r", "r.wav", start, end)
        for speaker, start, end in turns
    ]
    merged = merge_segments(reversed(segments))
    assert [(item.speaker, item.start, item.end) for item in merged] == [("a", 0, 20), *turns[2:]]
    assert merged[0].id == "r-1-0000000-0002000"


def test_importing_an_hour_of_stereo_holds_none_of_it_in_memory(tmp_path, speech_samples):
    (tmp_path / "in").mkdir()
    minute = np.zeros((60 * 16000, 2), np.int16)
    minute[: len(speech_samples)] = 20000 * np.c_[speech_samples, speech_samples[::-1]]
    with soundfile.SoundFile(tmp_path / "in/a.wav", "w", 16000, 2) as file:
        for _ in range(60):
            file.write(minute)
    program = """
import sys
from pyhardmine.formats.audio_directory import import_audio_directory
import_audio_directory(*sys.argv[1:], max_segment_seconds=None)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    shutil.copy(write_noise_audio(tmp_path / "b.wav"), tmp_path / "in")
    kilobytes = run_command(sys.executable, "-c", program, tmp_path / "in", tmp_path / "out").stdout
    assert int(kilobytes) < 200_000  # the samples alone take 460 MB
