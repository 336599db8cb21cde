"""Stage 0, from the inputs to prepared data directories and their features."""

import numpy as np
import pytest
import soundfile
from helpers import (
    make_settings,
    read_tree,
    run_command,
    write_noise_audio,
    write_tables,
    write_text,
)
from hypothesis import given
from hypothesis import strategies as st

from pyhardmine.common.errors import UserError
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.measurement import measure_utterances
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.data.tags import RESERVED_SYMBOLS
from pyhardmine.data.text import Normalizer, is_transliterated, read_normalizer
from pyhardmine.data.validation import find_violations
from pyhardmine.features.front_ends import MFCC_FRONT_END
from pyhardmine.features.store import FeatureCache
from pyhardmine.pipeline.preparation import prepare_data
from pyhardmine.pipeline.work_directory import DATASET_NAMES
from pyhardmine.recognizers.api import make_features


def write_dataset(directory, speakers, utterances_per_speaker=3, text="Pay 20 dollars, please!"):
    utt2spk = {
        f"{speaker}-{directory.name}{index}": speaker
        for speaker in speakers
        for index in range(utterances_per_speaker)
    }
    audio_paths = {key: write_noise_audio(directory / f"{key}.wav") for key in utt2spk}
    write_table(directory / "wav.scp", {key: str(path) for key, path in audio_paths.items()})
    write_table(directory / "utt2spk", utt2spk)
    if text:
        write_table(directory / "text", dict.fromkeys(utt2spk, text))
    return directory


def measure_directory(directory, audio_root):
    return measure_utterances(load_dataset(directory), directory, audio_root)


def prepare_datasets(output_directory, **input_paths):
    assignments = [f"inputs.{name}={path}" for name, path in input_paths.items()]
    prepare_data(make_settings(*assignments), output_directory)
    return {name: load_dataset(output_directory / name) for name in DATASET_NAMES}


def test_speakers_are_held_out_and_inputs_are_unchanged(tmp_path, caplog):
    labeled = write_dataset(tmp_path / "in/l", "abcdefgh")
    pool = write_dataset(tmp_path / "in/p", "xy", text="")
    files_before = read_tree(tmp_path / "in")
    datasets = prepare_datasets(tmp_path / "data", labeled=labeled, pool=pool)
    speakers = [
        {utterance.speaker for utterance in datasets[name].values()}
        for name in ("labeled", "dev", "test")
    ]
    assert [len(speaker_set) for speaker_set in speakers] == [6, 1, 1]
    assert set.union(*speakers) == set("abcdefgh")
    assert "No test set was given, so 1 speaker" in caplog.text
    assert {utterance.text for utterance in datasets["test"].values()} == {
        "pay twenty dollars please"
    }
    assert read_tree(tmp_path / "in") == files_before
    assert not any(
        find_violations(tmp_path / "data" / name, require_features=False, require_text=False)
        for name in DATASET_NAMES
    )


def test_pool_references_are_stored_apart_from_the_pool(tmp_path):
    labeled = write_dataset(tmp_path / "l", "a", utterances_per_speaker=12)
    pool = write_dataset(tmp_path / "p", "x")
    datasets = prepare_datasets(tmp_path / "data", labeled=labeled, pool=pool)
    assert {utterance.text for utterance in datasets["pool"].values()} == {None}
    assert read_table(tmp_path / "data/pool_references/text").keys() == datasets["pool"].keys()
    assert "too few speakers" in (tmp_path / "data/prepared/notes.txt").read_text()
    (pool / "text").unlink()
    prepare_datasets(tmp_path / "data", labeled=labeled, pool=pool)
    assert not (tmp_path / "data/pool_references/text").exists()


def test_another_language_is_not_detected_as_english(tmp_path):
    labeled = write_dataset(
        tmp_path / "l", "abcd", text="Por favor marque la extensión de 3 dígitos"
    )
    datasets = prepare_datasets(
        tmp_path / "data", labeled=labeled, pool=write_dataset(tmp_path / "p", "x")
    )
    assert read_normalizer(tmp_path / "data/labeled").language is None
    assert next(iter(datasets["dev"].values())).text.endswith("extensión de 3 dígitos")


def test_test_audio_in_the_pool_is_refused(tmp_path):
    labeled = write_dataset(tmp_path / "l", "abcd")
    pool = write_dataset(tmp_path / "p", "x")
    test = write_tables(tmp_path / "t", wav_scp=f"other {pool}/../p/x-p1.wav", text="other yes")
    with pytest.raises(UserError, match=r"pool and test sets share audio \(x-p1\)"):
        prepare_datasets(tmp_path / "data", labeled=labeled, pool=pool, test=test)


def test_scripts_in_which_case_or_joiners_matter_are_kept():
    assert Normalizer()("അവന്\u200d, می\u200cروم") == ["അവന്\u200d", "می\u200cروم"]
    assert is_transliterated(["wqAl", "Alr}ys", "fy", "SHyfp", "Alywm"])
    assert not is_transliterated(["My", "iPhone", "is", "from", "the", "USA"])


def test_inputs_are_never_overwritten(tmp_path):
    labeled = write_dataset(tmp_path / "l", "abcd")
    pool = write_dataset(tmp_path / "data/pool", "x")
    files_before = read_tree(pool)
    with pytest.raises(UserError, match="inputs are never changed"):
        prepare_datasets(tmp_path / "data", labeled=labeled, pool=pool)
    with pytest.raises(UserError, match="did not write it"):
        prepare_datasets(
            tmp_path / "data", labeled=labeled, pool=write_dataset(tmp_path / "p", "x")
        )
    assert read_tree(pool) == files_before


def test_segments_are_clipped_or_listed(tmp_path):
    write_noise_audio(tmp_path / "r.wav", 2)
    segments = "a r 1.0 2.3 / b r 1.0 2.6 / c r 1.0 1.05 / d r 0.5 -1 / e r 2.5 3"
    measured = measure_directory(
        write_tables(tmp_path / "d", wav_scp="r r.wav", segments=segments), tmp_path
    )
    assert {
        utterance_id: utterance.duration for utterance_id, utterance in measured.utterances.items()
    } == {"a": 1.0, "d": 1.5}
    assert measured.skipped.keys() == {"b", "c", "e"}


def test_mixed_audio_formats_get_features_at_one_sample_rate(tmp_path):
    write_noise_audio(tmp_path / "a.wav", subtype="PCM_24")
    write_noise_audio(tmp_path / "b it's $(id).wav", sample_rate=8000, subtype="ULAW")
    write_noise_audio(tmp_path / "c.flac", sample_rate=44100, channel_count=2)
    write_noise_audio(tmp_path / "d 2.wav")
    write_text(tmp_path / "e.wav", "not audio")
    entries = "a a.wav / b b it's $(id).wav / c c.flac"
    entries += " / d cat 'd 2.wav' | / e e.wav / f gone.wav / g false |"
    # Order by utterance and by speaker disagree.
    input_directory = write_tables(
        tmp_path / "in", wav_scp=entries, utt2spk="a 2 / b 1 / c 2 / d 1 / e 1 / f 1 / g 1"
    )
    output_directory = tmp_path / "out"
    measure_directory(input_directory, tmp_path).write(output_directory)
    assert read_table(output_directory / "skipped").keys() == set("efg")
    durations = run_command(
        "wav-to-duration", "--read-entire-file", f"scp:{output_directory}/wav.scp", "ark,t:-"
    ).stdout
    assert durations.split() == ["a", "1", "b", "1", "c", "1", "d", "1"]
    make_features([output_directory], settings=make_settings("backend=gmm"))
    features = FeatureCache(load_dataset(output_directory), MFCC_FRONT_END).read_index()
    assert features.sample_rate == 8000
    assert features.frame_counts == dict.fromkeys("abcd", 98)
    assert (
        run_command("feat-to-dim", f"scp:{output_directory}/feats.scp", "-").stdout.strip() == "23"
    )


def test_each_channel_of_a_call_is_read(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.tile([0.5, -0.25], (8000, 1)), 8000)
    input_directory = write_tables(
        tmp_path / "in",
        wav_scp="both call.wav / left call.wav / right call.wav",
        reco2file_and_channel="left call A / right call B",
    )
    utterances = measure_directory(input_directory, tmp_path).utterances.values()
    first_samples = {
        utterance.id: float(samples[0])
        for utterance, samples, _ in read_utterance_audio(utterances)
    }
    assert first_samples == {"both": 0.125, "left": 0.5, "right": -0.25}


def test_replaced_audio_gets_new_features(tmp_path):
    audio = write_noise_audio(tmp_path / "a.wav")
    measure_directory(write_tables(tmp_path / "in", wav_scp="a a.wav"), tmp_path).write(
        tmp_path / "out"
    )
    versions = []
    for is_replaced in (False, False, True):
        if is_replaced:
            soundfile.write(audio, soundfile.read(audio)[0][::-1], 16000)
        make_features([tmp_path / "out"], settings=make_settings("backend=gmm"))
        versions.append((tmp_path / "out/feats.scp").read_text())
    assert versions[0] == versions[1] != versions[2]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        (
            "en",
            "“Don’t”—he said,twice… <s> [NOISE], x-ray 1,200 007",
            "don't he said twice [noise] x-ray one thousand two hundred zero zero seven",
        ),
        ("en", "It was $20.50, or 5% of $20.", "it was $20.50 or five percent of twenty dollars"),
        ("es", "¿Son 21? Cafe\u0301.", "son veintiuno café"),
        ("tr", "IŞIK İçin", "ışık için"),
        (None, "नमस्ते दुनिया। 12", "नमस्ते दुनिया 12"),
    ],
)
def test_normalizer_output(language, text, expected):
    assert Normalizer(language)(text) == expected.split()


@given(st.text(st.sampled_from("aÉß'’-.,<>[]#0 19s/\u00a0\u0301"), max_size=20), st.booleans())
def test_normalizer_is_idempotent(text, enabled):
    normalizer = Normalizer("en", enabled)
    words = normalizer(text)
    assert normalizer(" ".join(words)) == words
    assert RESERVED_SYMBOLS.isdisjoint(words)
