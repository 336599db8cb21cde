"""Held-out sets, speakers and leak checks, which work by content."""

from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from helpers import (
    encode_audio,
    make_settings,
    make_utterance,
    read_prompt,
    write_noise_audio,
    write_text,
)

from pyhardmine.common.errors import UserError
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.holdout import hold_out_sets
from pyhardmine.data.overlap import find_repeated_sentences
from pyhardmine.data.tables import read_table
from pyhardmine.data.utterances import Utterance
from pyhardmine.pipeline.preparation import prepare_data
from pyhardmine.reporting.metrics.breakdowns import compute_unseen_sentence_metrics
from pyhardmine.speakers.estimation import estimate_speakers

PROMPTS = [
    "agent-alreadyon", "agent-incorrect", "agent-user", "vm-instructions", "vm-intro",
    "conf-invalid", "conf-getconfno", "demo-thanks", "pbx-invalid", "vm-newuser",
]  # fmt: skip


def write_manifest(directory, name, count, text="turn it {}"):
    words = ["on", "off", "up", "down", "left", "right", "over", "back", "around", "away"]
    rows = [
        f"{write_noise_audio(directory / f'{name}{index}.wav')},{text.format(words[index])} {name}"
        for index in range(count)
    ]
    return write_text(directory / f"{name}.csv", " / ".join(["path,text", *rows]))


def prepare_and_read_notes(directory, *assignments, **inputs):
    inputs = {
        name: write_manifest(directory, name, 7) for name in ("labeled", "pool", "dev", "test")
    } | inputs
    paths = [f"inputs.{name}={path or 'null'}" for name, path in inputs.items()]
    prepare_data(make_settings(*paths, *assignments), directory / "data")
    return (directory / "data/prepared/notes.txt").read_text()


@pytest.mark.parametrize(("name", "codec"), [("call.wav", "pcm_s16le"), ("call.mp3", "libmp3lame")])
def test_test_audio_is_found_inside_a_transcoded_pool_recording(tmp_path, name, codec):
    test_audio, *others = map(read_prompt, PROMPTS[:3])
    soundfile.write(tmp_path / "t.flac", test_audio, 8000)
    test = write_text(tmp_path / "t.csv", "path,text / t.flac,hello")
    pause = np.zeros(8123)
    encode_audio(
        tmp_path / "calls" / name,
        np.r_[others[0], pause, test_audio / 2, pause, others[1]],
        codec,
        22050,
    )
    with pytest.raises(UserError, match=r"pool and test sets share audio.*drop_overlap"):
        prepare_and_read_notes(tmp_path, test=test, pool=tmp_path / "calls")
    notes = prepare_and_read_notes(
        tmp_path, "inputs.drop_overlap=true", test=test, pool=tmp_path / "calls"
    )
    assert "left out of pool" in notes
    pool_seconds = load_dataset(tmp_path / "data/pool").total_seconds
    assert pool_seconds == pytest.approx(sum(map(len, others)) / 8000, abs=1)


@pytest.mark.parametrize("with_ids", [False, True])
def test_short_test_sentences_in_the_text_are_refused_with_a_remedy(tmp_path, with_ids):
    prepare_and_read_notes(tmp_path)
    lines = [
        f"{key} {text}" if with_ids else f"{text.title()}."
        for key, text in read_table(tmp_path / "data/test/text").items()
    ]
    with pytest.raises(UserError, match=r"lm\.txt:2: .* drop the 7 overlapping lines") as error:
        prepare_and_read_notes(
            tmp_path, lm_text=write_text(tmp_path / "lm.txt", " / ".join(["fine", *lines]))
        )
    cleaned_path = str(error.value).split("--lm-text ")[-1]
    prepare_and_read_notes(tmp_path, lm_text=cleaned_path)
    assert (tmp_path / cleaned_path).read_text() == "fine\n"


@pytest.mark.parametrize("speaker_count", [2, 8])
def test_held_out_sets_avoid_the_sentences_of_training(speaker_count):
    utterances = {}
    transcripts = {}
    for index in range(160):
        key = f"u{index}"
        utterances[key] = make_utterance(key, 3, f"s{index % speaker_count}")
        transcripts[key] = ["say", "it", str(index // 40 if index < 80 else index)]
    split = hold_out_sets(utterances, ["dev", "test"], transcripts)
    training = {key: transcripts[key] for key in split.sets["labeled"]}
    for name in ("dev", "test"):
        kept_ids = split.sets[name].keys() - split.repeated_ids.get(name, set())
        assert len(kept_ids) >= 10
        assert not find_repeated_sentences({key: transcripts[key] for key in kept_ids}, training)


def test_repeated_sentences_are_noted_and_scored_apart(tmp_path):
    dev = write_manifest(tmp_path, "other", 4)
    dev.write_text(dev.read_text().replace(" other", " labeled", 2))
    assert "2 of the dev set's 4 sentences are also labeled" in prepare_and_read_notes(
        tmp_path, dev=dev
    )
    references = {"seen": list("abc"), "new": list("de")}
    metrics = compute_unseen_sentence_metrics(
        references, {"x": list("abc")}, {"final": references | {"new": ["d"]}}
    )
    assert (metrics.repeated_count, metrics.wers) == (1, {"final": 50})


@pytest.mark.parametrize("cluster", [True, False])
def test_unknown_speakers_are_not_reported_as_held_out(tmp_path, cluster):
    notes = prepare_and_read_notes(
        tmp_path, f"inputs.cluster_speakers={cluster}", dev=None, test=None
    )
    assert "The speakers of labeled, pool are unknown" in notes
    assert ("too few voice clusters" if cluster else "1 recording") in notes


@pytest.mark.parametrize("rates", [[8000], [8000, 6400]])
def test_voices_in_one_recording_are_told_apart(tmp_path, rates):
    """The second voice is the same speaker's, a quarter higher."""
    clips = [soxr.resample(read_prompt(name), 8000, rate) for name in PROMPTS for rate in rates]
    soundfile.write(tmp_path / "a.wav", np.concatenate(clips), 8000)
    times = np.cumsum([0, *map(len, clips)]) / 8000
    utterances = [
        Utterance(f"u{index:02d}", "a", "a", str(tmp_path / "a.wav"), start, end, end - start)
        for index, (start, end) in enumerate(pairwise(times))
    ]
    speakers = [item.speaker for item in estimate_speakers(utterances, by_recording=True).values()]
    assert speakers == ["a-speaker1", "a-speaker2"][: len(rates)] * len(PROMPTS)
