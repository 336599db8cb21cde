"""Paid labels follow their audio, under any name, encoding and segmentation."""

import json
import random
import shutil
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
import soundfile
import soxr
from helpers import (
    ROOT,
    encode_audio,
    make_settings,
    make_words,
    read_prompt,
    read_tree,
    run_command,
    write_noise_audio,
    write_text,
)

from pyhardmine.annotation.envelopes import compute_energy_envelope
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.overlay import AnnotationOverlay
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.common.errors import UserError
from pyhardmine.data.audio import measure_audio, read_utterance_audio
from pyhardmine.data.data_directory import load_dataset, write_data_directory
from pyhardmine.data.hypotheses import write_hypotheses
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import Normalizer
from pyhardmine.data.utterances import Utterance
from pyhardmine.recipes.demo import fetch_prompts
from pyhardmine.selection.planning import plan_annotation

SAMPLE_RATE = 8000
ENCODINGS = ("wav", "flac", "ulaw", "mp3", "m4a", "opus")


@cache
def list_prompts():
    """Return the names of prompts of 1.5 to 4 s. All are one speaker's, in one studio."""
    paths = sorted(fetch_prompts(ROOT / "downloads").glob("*.wav"))
    return [path.stem for path in paths if 1.5 < soundfile.info(path).duration < 4]


def write_audio(path_stem, samples, encoding="wav"):
    path = path_stem.with_name(f"{path_stem.name}.{'wav' if encoding == 'ulaw' else encoding}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if encoding == "flac":
        soundfile.write(path, soxr.resample(samples / 3, SAMPLE_RATE, 44100), 44100)
    elif encoding in ("wav", "ulaw"):
        soundfile.write(path, samples, SAMPLE_RATE, "ULAW" if encoding == "ulaw" else None)
    else:
        codec = {"mp3": "libmp3lame", "m4a": "aac", "opus": "libopus"}[encoding]
        encode_audio(path, samples, codec, 16000)
    return path


def make_pool(**paths):
    """Return one utterance for the whole of each file."""
    return {
        name: Utterance(name, "s", name, str(path), duration=measure_audio(str(path)).duration)
        for name, path in paths.items()
    }


def buy_whole_utterances(ledger, pool, transcripts):
    excerpts = [Excerpt.from_utterance(pool[key]) for key in transcripts]
    batch = ledger.create_batch(AnnotationTask.TRANSCRIBE, excerpts, {}, make_settings().mining)
    rows = [f"{clip.id},{transcripts[clip.utterance_id]}" for clip in batch.clips]
    path = ledger.root / batch.name / "answers.csv"
    ledger.import_answers(write_text(path, " / ".join(["id,transcript", *rows])))
    return batch


def get_texts_by_recording(ledger, pool, **options):
    labels = ledger.match_pool(pool, **options).list_labels()
    return {label.clip.recording_id: label.text for label in labels if label.clip.recording_id}


@dataclass
class Recording:
    """A file that holds the audio of one original, from `offset` seconds on."""

    original_index: int
    offset: float
    encoding: str
    segment_seconds: float


class Archive:
    """Recordings that a user keeps reorganizing, and what each of them really holds."""

    def __init__(self, directory, generator):
        self.directory = directory
        self.generator = generator
        self.prompts = generator.sample(list_prompts(), 40)
        self.originals = []
        self.recordings = {}
        for _ in range(3):
            self.add_recording()

    def choose_name(self):
        """Return a name that is free now, and may have been another recording's."""
        names = [f"{month}-call{number}" for month in ("jan", "feb") for number in range(7)]
        return self.generator.choice([name for name in names if name not in self.recordings])

    def add_recording(self):
        silence = np.zeros(SAMPLE_RATE // 2, np.float32)
        prompts = [read_prompt(self.prompts.pop()) for _ in range(4)]
        self.originals.append(np.concatenate([silence, *prompts]))
        self.recordings[self.choose_name()] = Recording(len(self.originals) - 1, 0, "wav", 3)

    def change_at_random(self):
        name = self.generator.choice(sorted(self.recordings))
        recording = self.recordings[name]
        match self.generator.choice(["add", "copy", "rename", "swap", "transcode", "cut", "trim"]):
            case "add" if self.prompts:
                self.add_recording()
            case "copy":
                encoding = self.generator.choice(ENCODINGS)
                copy = Recording(recording.original_index, 0, encoding, 2.5)
                self.recordings[self.choose_name()] = copy
            case "rename":
                self.recordings[self.choose_name()] = self.recordings.pop(name)
            case "swap":
                other_name = self.generator.choice(sorted(self.recordings))
                self.recordings[name] = self.recordings[other_name]
                self.recordings[other_name] = recording
            case "transcode":
                recording.encoding = self.generator.choice(ENCODINGS)
            case "cut":
                recording.segment_seconds = self.generator.uniform(2, 6)
            case "trim":
                recording.offset = self.generator.uniform(-3, 0)

    def write_pool(self):
        """Write every file into a new directory, and return the pool."""
        shutil.rmtree(self.directory, ignore_errors=True)
        directory = self.directory / str(self.generator.random())
        pool = {}
        for name, recording in self.recordings.items():
            padding = round(-recording.offset * SAMPLE_RATE)
            samples = np.pad(self.originals[recording.original_index], (padding, 0))
            source = str(write_audio(directory / name, samples, recording.encoding))
            length = recording.segment_seconds
            for start in np.arange(-recording.offset, len(samples) / SAMPLE_RATE - length, length):
                start_time = round(float(start), 2)
                key = f"{name}-{start_time}"
                end_time = start_time + length
                pool[key] = Utterance(key, "s", name, source, start_time, end_time, length)
        return pool

    def get_content(self, clip):
        """Return which original a clip is from, and its start and end there."""
        recording = self.recordings[clip.recording_id]
        return recording.original_index, clip.start + recording.offset, clip.end + recording.offset


@pytest.mark.parametrize("seed", range(4))
def test_no_label_is_lost_misattached_or_bought_twice(seed, tmp_path):
    generator = random.Random(seed)
    archive = Archive(tmp_path / "audio", generator)
    ledger = Ledger(tmp_path / "labels")
    contents = {}
    for cycle in range(4):
        pool = archive.write_pool()
        labels = ledger.match_pool(pool).list_labels()
        assert len(labels) == len(contents)
        for label in labels:
            assert archive.get_content(label.clip) == pytest.approx(contents[label.text], abs=0.08)
        overlay = AnnotationOverlay(labels, pool, Normalizer(enabled=False))
        assert sorted(words[0] for words in overlay.transcripts.values()) == sorted(contents)

        hypotheses = {
            key: make_words(" ".join(f"w{generator.random()}" for _ in range(6)), 0.3)
            for key in pool
        }
        settings = make_settings(f"mining.strategy={('default', 'random')[cycle % 2]}")
        hours = (ledger.get_committed_seconds() + 9) / 3600
        plan = plan_annotation(pool, hypotheses, ledger, budget_hours=hours, settings=settings)
        clips = ledger.export_batch(plan, hypotheses).clips
        rows = []
        for clip in clips:
            index, start, end = archive.get_content(clip)
            for other_index, other_start, other_end in contents.values():
                assert index != other_index or min(end, other_end) - max(start, other_start) < 1
            text = f"text{len(contents)}"
            contents[text] = (index, start, end)
            rows.append(f"{clip.id},{text}")
        ledger.import_answers(write_text(tmp_path / "a.csv", " / ".join(["id,transcript", *rows])))
        for _ in range(4):
            archive.change_at_random()


def test_a_label_never_attaches_to_other_audio_of_the_same_name_and_length(tmp_path):
    first, second = (read_prompt(name)[:12000] for name in list_prompts()[:2])
    ledger = Ledger(tmp_path / "labels")
    pool = make_pool(chunk1=write_audio(tmp_path / "chunk1", first))
    batch = buy_whole_utterances(ledger, pool, {"chunk1": "paid words"})

    edited = np.concatenate([first[:8000], second[4000:8000]])
    for samples in (second, edited, np.zeros_like(first)):
        write_audio(tmp_path / "chunk1", samples)
        with pytest.raises(UserError, match=f"chunk1: {batch.clips[0].id}"):
            plan_annotation(pool, {"chunk1": make_words("a b")}, ledger, budget_hours=1)
        assert get_texts_by_recording(ledger, pool, allow_unmatched=True) == {}

    write_audio(tmp_path / "chunk1", second)
    buy_whole_utterances(ledger, pool, {"chunk1": "other words"})
    pool |= make_pool(restored=write_audio(tmp_path / "restored", first, "mp3"))
    expected_texts = {"chunk1": "other words", "restored": "paid words"}
    assert get_texts_by_recording(ledger, pool) == expected_texts


def test_single_words_of_one_speaker_keep_their_own_labels(tmp_path):
    names = [*map(str, range(10)), "13", "30", "14", "40", "15", "50"]
    words = {name: read_prompt(f"digits/{name}") for name in names}
    ledger = Ledger(tmp_path / "labels")
    pool = make_pool(**{name: write_audio(tmp_path / name, words[name]) for name in names})
    buy_whole_utterances(ledger, pool, {name: f"word{name}" for name in names})
    rotated = dict(zip(names, names[1:] + names[:1], strict=True))
    pool = make_pool(
        **{new: write_audio(tmp_path / new, words[old], "ulaw") for old, new in rotated.items()}
    )
    expected_texts = {new: f"word{old}" for old, new in rotated.items()}
    assert get_texts_by_recording(ledger, pool) == expected_texts


def test_labels_follow_files_that_are_joined_into_one_recording(tmp_path):
    prompts = {name: read_prompt(name) for name in list_prompts()[:12]}
    ledger = Ledger(tmp_path / "labels")
    pool = make_pool(**{name: write_audio(tmp_path / name, prompts[name]) for name in prompts})
    buy_whole_utterances(ledger, pool, {name: name for name in prompts})
    samples = np.concatenate([np.zeros(20 * SAMPLE_RATE, np.float32), *prompts.values()])
    labels = ledger.match_pool(make_pool(all=write_audio(tmp_path / "all", samples))).list_labels()
    expected_starts = 20 + np.cumsum([0, *map(len, prompts.values())])[:-1] / SAMPLE_RATE
    assert [label.clip.start for label in labels] == pytest.approx(expected_starts, abs=0.02)


def test_tools_stop_at_unmatched_labels_before_buying_or_exporting(tmp_path):
    pool = make_pool(**{name: write_noise_audio(tmp_path / f"{name}.wav", 2) for name in "ab"})
    buy_whole_utterances(Ledger(tmp_path / "labels"), pool, {"a": "paid words"})
    write_data_directory(tmp_path / "pool", {"b": pool["b"]})
    write_hypotheses(tmp_path / "hyp", {"b": make_words("some words", 0.1)})
    commands = [
        ["local/mine_hard_samples.py", "--budget-hours=1", "pool", "hyp", "plan"],
        ["local/export_batch.py", "pool", "hyp", "hyp/text"],
        ["local/export_data.py", "pool", "export"],
    ]
    for command in commands:
        assert "  a: transcribe-1-" in run_command(*command, status=1, cwd=tmp_path).stderr
    assert not (tmp_path / "labels/transcribe-2").exists()
    result = run_command(*commands[1], "--set", "mining.allow_unmatched=true", cwd=tmp_path)
    assert "lacks the audio of 1 paid transcript" in result.stderr
    assert (tmp_path / "labels/transcribe-2").exists()


def convert_to_format_1(ledger, pool):
    for path in ledger.directory.glob("*.json"):
        record = json.loads(path.read_text())
        for clip in record.get("clips", ()):
            del clip["signature"]
            ((_, samples, _),) = read_utterance_audio([pool[clip["utterance"]]])
            clip["outline"] = compute_energy_envelope(samples)
        names = ("name", "task", "budget", "clips", "source", "answers")
        path.write_text(json.dumps({"format": 1} | {n: record[n] for n in names if n in record}))


@pytest.mark.parametrize("has_batch_directory", [True, False])
def test_a_format_1_ledger_gains_signatures_and_keeps_its_files(has_batch_directory, tmp_path):
    first, second = (read_prompt(name)[:12000] for name in list_prompts()[:2])
    ledger = Ledger(tmp_path / "labels")
    pool = make_pool(call01=write_audio(tmp_path / "call01", first))
    buy_whole_utterances(ledger, pool, {"call01": "paid words"})
    convert_to_format_1(ledger, pool)
    if not has_batch_directory:
        shutil.rmtree(ledger.root / "transcribe-1")
    original_files = read_tree(ledger.directory)

    pool = make_pool(call01=write_audio(tmp_path / "call01", second))
    with pytest.raises(UserError, match="call01: transcribe-1"):
        ledger.match_pool(pool)
    pool |= make_pool(jan_call01=write_audio(tmp_path / "jan/call01", first))
    assert get_texts_by_recording(ledger, pool) == {"jan_call01": "paid words"}

    shutil.rmtree(ledger.root / "transcribe-1", ignore_errors=True)
    pool = make_pool(x=write_audio(tmp_path / "x", np.pad(first, 9000), "opus"))
    assert get_texts_by_recording(ledger, pool) == {"x": "paid words"}
    assert original_files.items() <= read_tree(ledger.directory).items()


def test_labels_survive_importing_the_parent_directory_with_a_namesake(tmp_path):
    for month, names in [("jan", list_prompts()[:3]), ("feb", list_prompts()[3:6])]:
        samples = np.concatenate([np.pad(read_prompt(name), SAMPLE_RATE) for name in names])
        write_audio(tmp_path / f"calls/{month}/call01", samples)
    run_command("local/import_audio.py", "calls/jan", "jan", cwd=tmp_path)
    ledger = Ledger(tmp_path / "labels")
    january = load_dataset(tmp_path / "jan")
    texts = {key: f"{'abcdef'[index] * 3} paid" for index, key in enumerate(january)}
    buy_whole_utterances(ledger, january, texts)

    run_command("local/import_audio.py", "calls", "pool", cwd=tmp_path)
    run_command("local/export_data.py", "pool", "export", cwd=tmp_path)
    exported_texts = read_table(tmp_path / "export/kaldi/text")
    assert sorted(exported_texts.values()) == sorted(texts.values())
    assert all("jan" in key for key in exported_texts)
    pool = load_dataset(tmp_path / "pool")
    clips = buy_whole_utterances(ledger, pool, dict.fromkeys(pool, "more")).clips
    assert [clip.utterance_id for clip in clips] == [key for key in pool if "feb" in key]
