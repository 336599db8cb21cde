"""The how-to pages, run as written, on recordings made of the demo's speech."""

import csv
import json
import os
import random
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pympi
import pytest
import soundfile
from helpers import (
    ROOT,
    check_results,
    encode_audio,
    read_results,
    read_tree,
    run_command,
    write_text,
)

from pyhardmine.annotation.ledger import Ledger
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import read_supervision
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.formats.spreadsheets import write_sheet
from pyhardmine.formats.subtitles import read_subtitles

pytestmark = pytest.mark.slow

SAMPLE_RATE = 8000
CALL_NAMES = ("call 1", "call 2")
CHANNEL_NAMES = "AB"
TRANSCRIBED_SETS = ("labeled", "dev", "test")


class CallTurn(NamedTuple):
    call_name: str
    channel_index: int
    start: float
    duration: float
    text: str

    @property
    def call_id(self):
        return self.call_name.replace(" ", "_")

    @property
    def recording_id(self):
        return f"{self.call_id}-{CHANNEL_NAMES[self.channel_index]}"


class UserProject:
    """A user's directory, the reference transcripts of its calls, and a page's shell blocks."""

    def __init__(self, input_directory, path, page_name):
        self.path = path
        (path / "calls").mkdir(parents=True)
        (path / "returned").mkdir()
        for name in ("run.sh", "path.sh", "local"):
            (path / name).symlink_to(ROOT / name)
        self.datasets = {
            name: list(DataDirectory(input_directory / name).values())
            for name in (*TRANSCRIBED_SETS, "pool")
        }
        for name in TRANSCRIBED_SETS:
            self._write_manifest(name)
        self.turns = []
        for call_index, call_name in enumerate(CALL_NAMES):
            self._write_call(call_name, self.datasets["pool"][call_index :: len(CALL_NAMES)])
        page = (ROOT / "docs" / page_name).read_text()
        self.blocks = [
            re.sub(r"--budget-hours [24]", "--budget-hours 0.015", block)
            for block in re.findall(r"```bash\n(.*?)```", page, re.DOTALL)
        ]

    def _write_manifest(self, name):
        rows = [
            [utterance.source, f"{utterance.text.capitalize()}.", utterance.speaker]
            for utterance in self.datasets[name]
        ]
        write_sheet(self.path / f"{name}.csv", [["path", "text", "speaker"], *rows])

    def _write_call(self, call_name, utterances):
        """Put the utterances on alternating channels, with a second of silence around each."""
        audio = np.zeros((SAMPLE_RATE, 2))
        for index, utterance in enumerate(utterances):
            channel_index = index % 2
            start = len(audio) / SAMPLE_RATE
            self.turns.append(
                CallTurn(call_name, channel_index, start, utterance.duration, utterance.text)
            )
            samples, _ = soundfile.read(utterance.source)
            turn_audio = np.zeros((len(samples) + SAMPLE_RATE, 2))
            turn_audio[: len(samples), channel_index] = samples
            audio = np.vstack([audio, turn_audio])
        soundfile.write(self.path / f"calls/{call_name}.wav", audio, SAMPLE_RATE, subtype="ULAW")

    def run_next_block(self, extra_arguments="", **options):
        """Run the page's next shell block, and return its standard output."""
        script = self.blocks.pop(0).strip() + extra_arguments
        return run_command("bash", "-ec", script, cwd=self.path, **options).stdout

    def get_reference(self, clip):
        """Return the text of the turns whose midpoints are inside a clip."""
        return " ".join(
            turn.text
            for turn in self.turns
            if clip.recording_id == turn.recording_id
            and clip.start < turn.start + turn.duration / 2 < clip.start + clip.duration
        )

    def write_judgments(self, ledger):
        """Answer the latest batch in a CSV file."""
        rows = [["id", "judgement"]]
        for clip in ledger.read_batches()[-1].clips:
            is_correct = self.get_reference(clip).split() == [word.text for word in clip.hypothesis]
            rows.append([clip.id, "right" if is_correct else "wrong"])
        write_sheet(self.path / "returned/judge-1-answers.csv", rows)

    def write_transcriptions(self, ledger):
        """Answer the latest batch in a workbook, adding a new word, and return the row count."""
        batch = ledger.read_batches()[-1]
        lines = (ledger.root / batch.name / "batch.csv").read_text("utf-8-sig").splitlines()
        header, *rows = csv.reader(lines)
        workbook = openpyxl.Workbook()
        workbook.active.append(header)
        for row, clip in reversed(list(zip(rows, batch.clips, strict=True))):
            workbook.active.append([*row[:-1], f"{self.get_reference(clip).upper()}, Toto!"])
        workbook.save(self.path / "returned/transcripts.xlsx")
        return len(rows)

    def _write_whisper_json(self, stem, segments, accuracy):
        """Simulate a recognizer with informative scores, on (start, duration, text) segments."""
        generator = random.Random(stem)
        words = []
        for start, duration, text in segments:
            word_seconds = duration / 2 / len(text.split())
            for index, word in enumerate(text.split()):
                is_correct = generator.random() < accuracy
                word_start = start + duration / 4 + index * word_seconds
                probability = generator.uniform(0.1, 0.7)
                if is_correct:
                    probability += 0.3
                words.append(
                    {
                        "word": f" {word.capitalize()}," if is_correct else " uh",
                        "start": word_start,
                        "end": word_start + word_seconds,
                        "probability": probability,
                    }
                )
        output = {"segments": [{"id": 0, "words": words}]}
        write_text(self.path / f"{stem}.json", json.dumps(output))

    def write_whisper_output(self, directory_name, dataset_names, accuracy):
        """Write Whisper's JSON for both calls, and for each utterance of the named datasets."""
        for call_name in CALL_NAMES:
            segments = [
                (turn.start, turn.duration, turn.text)
                for turn in self.turns
                if turn.call_name == call_name
            ]
            self._write_whisper_json(f"{directory_name}/calls/{call_name}", segments, accuracy)
        for name in dataset_names:
            for utterance in self.datasets[name]:
                stem = f"{directory_name}/{name}/{Path(utterance.source).stem}"
                self._write_whisper_json(stem, [(0, utterance.duration, utterance.text)], accuracy)

    def write_rttm(self):
        """Segment the calls by their turns, with margins that differ from those of the VAD."""
        lines = [
            f"SPEAKER {turn.call_id} {turn.channel_index + 1} "
            f"{turn.start - 0.3} {turn.duration + 0.7} <NA> <NA> s"
            for turn in self.turns
        ]
        write_text(self.path / "calls/cuts.rttm", " / ".join(lines))


@pytest.fixture
def uniquely_named_inputs(tiny_inputs):
    """The tiny inputs with a unique name for each audio file, as Whisper's output files need."""
    for name in TRANSCRIBED_SETS:
        directory = tiny_inputs / name
        copies = {
            recording_id: str(shutil.copy(source, directory / f"{recording_id}.wav"))
            for recording_id, source in read_table(directory / "wav.scp").items()
        }
        write_table(directory / "wav.scp", copies)
    return tiny_inputs


def test_calls_page_gives_a_retrained_model(uniquely_named_inputs, tmp_path):
    """With a graphemic lexicon; then again with another segmentation and a teacher."""
    project = UserProject(uniquely_named_inputs, tmp_path / "my home", "calls.md")
    original_calls = read_tree(project.path / "calls")
    work_directory = project.path / "work"
    final_directory = work_directory / "exp/final"
    ledger = Ledger(work_directory / "labels")

    # This transcriber writes a whole turn for a clip that has part of it, which the check holds.
    pause_message = project.run_next_block(
        " --preset tiny --language xx --set mining.check_transcripts=false"
    )
    assert re.search(r"clips to judge.*--stage 6", pause_message, re.DOTALL)
    resume_command = pause_message.splitlines()[-1]
    assert "clips to judge" in run_command("bash", "-c", resume_command).stdout
    project.write_judgments(ledger)
    assert re.search(r"clips to transcribe.*--stage 7", project.run_next_block(), re.DOTALL)
    transcribed_count = project.write_transcriptions(ledger)
    report = " ".join(project.run_next_block().split())

    results = check_results(work_directory)
    assert "supervised" not in results["systems"]
    assert results["recovery"] is None
    assert results["paid"]["simulated"] is False
    assert re.search("recovery.* are not available.*are estimates.*No dev set was given", report)
    assert "toto t o t o" in (final_directory / "dict/lexicon.txt").read_text()
    paid_transcripts = read_table(final_directory / "bought.txt")
    control_count = sum(clip.is_control for clip in ledger.read_batches()[-1].clips)
    assert len(paid_transcripts) >= transcribed_count - control_count - results["paid"]["held"] > 5

    shutil.copytree(
        project.path / "calls",
        project.path / "new_calls",
        ignore=shutil.ignore_patterns("call 2.wav"),
    )
    project.run_next_block()
    assert any(read_table(project.path / "out/text").values())
    assert project.blocks == []
    assert read_tree(project.path / "calls") == original_calls

    # The paid transcripts must survive a new segmentation.
    original_labels = read_tree(work_directory / "labels")
    project.write_rttm()
    preparation = run_command("run.sh", "--stop-stage", 2, cwd=work_directory)
    assert "data/labeled/mfcc is up to date" in preparation.stderr
    stale_report = run_command("run.sh", "--stage", 10, status=1, cwd=work_directory)
    assert "again with --stage 4" in stale_report.stderr
    project.write_whisper_output("whisper", ["labeled"], accuracy=0.95)
    shutil.rmtree(work_directory / "exp/mining")
    second_run = run_command(
        "run.sh", "--stage", 4, "--teacher", project.path / "whisper", cwd=work_directory
    )
    assert "Annotators are needed" not in second_run.stdout
    assert read_results(work_directory)["paid"] == results["paid"]
    assert read_tree(work_directory / "labels") == original_labels

    spans = read_supervision(final_directory / "supervision.jsonl")
    training_texts = {" ".join(span.words) for span in spans}
    if (final_directory / "recut").exists():
        training_texts |= set(read_table(final_directory / "recut/text").values())
    paid_texts = set(read_table(final_directory / "bought.txt").values())
    assert paid_texts == set(paid_transcripts.values())
    assert training_texts >= paid_texts
    pseudo_labels = read_table(work_directory / "exp/self_train_small/round1_labels/text")
    reference_texts = {turn.text for turn in project.turns}
    correct_count = sum(text in reference_texts for text in pseudo_labels.values())
    assert correct_count > len(pseudo_labels) / 2


def test_elan_page_gives_elan_files_for_new_recordings(tiny_inputs, tmp_path):
    project = UserProject(tiny_inputs, tmp_path / "my home", "elan.md")
    (project.path / "calls").rename(project.path / "untranscribed")
    (project.path / "sessions").mkdir()
    document = pympi.Eaf()
    document.add_linguistic_type("translation", "Symbolic_Association", timealignable=False)
    document.add_tier("French", "translation", "default")
    audio = np.zeros(0)
    for utterance in project.datasets["labeled"]:
        start = len(audio) * 1000 // SAMPLE_RATE
        audio = np.r_[audio, soundfile.read(utterance.source)[0]]
        document.add_annotation("default", start, len(audio) * 1000 // SAMPLE_RATE, utterance.text)
        document.add_ref_annotation("French", "default", start + 1, "une traduction")
    soundfile.write(project.path / "sessions/story.wav", audio, SAMPLE_RATE)
    document.to_file(project.path / "sessions/story.eaf")
    encode_audio(project.path / "new_recordings/new story.m4a", audio[: 20 * SAMPLE_RATE], "aac")

    project.run_next_block(" --preset tiny --set self_training.rounds=0")
    assert "traduction" not in (project.path / "work/data/labeled/text").read_text()
    project.run_next_block()
    draft_path = project.path / "drafts/new_story.eaf"
    draft = pympi.Eaf(draft_path)
    words = [text for _, _, text, *_ in draft.get_annotation_data_for_tier("words@speaker1")]
    references = {word for item in project.datasets["labeled"][:20] for word in item.text.split()}
    assert sum(word in references for word in words) > len(words) / 2 > 5
    assert draft.get_linked_files()[0]["RELATIVE_MEDIA_URL"] == "../new_recordings/new story.m4a"

    draft_path.write_text(draft_path.read_text().replace(words[0], "corrected"))
    command = ["work/exp/systems/final/model", "new_recordings", "drafts", "--format", "eaf"]
    refusal = run_command("local/transcribe.py", *command, cwd=project.path, status=1)
    assert "new_story.eaf, which you wrote or edited" in refusal.stderr


def test_subtitles_page_gives_each_side_of_each_call(tiny_run, tiny_inputs, tmp_path):
    project = UserProject(tiny_inputs, tmp_path / "my home", "subtitles.md")
    (project.path / "work").symlink_to(tiny_run)
    for path in list((project.path / "calls").iterdir()):
        encode_audio(path.with_suffix(".m4a"), soundfile.read(path)[0], "aac")
        path.unlink()
    encode_audio(project.path / "calls/silence.m4a", np.zeros(SAMPLE_RATE), "aac")
    project.run_next_block()
    assert read_subtitles(project.path / "subtitles/silence.vtt") == []
    assert read_table(project.path / "subtitles/skipped") == {"silence": "silent"}
    cues = read_subtitles(project.path / "subtitles/call_1.srt")
    assert cues == read_subtitles(project.path / "subtitles/call_1.vtt")
    assert len(cues) > 10
    for cue in cues:
        assert any(
            turn.recording_id == f"call_1-{cue.speaker}"
            and turn.start - 0.3 < cue.start < turn.start + turn.duration + 0.3
            for turn in project.turns
        )


def test_other_recognizers_page_runs_without_kaldi(uniquely_named_inputs, tmp_path):
    project = UserProject(uniquely_named_inputs, tmp_path / "my home", "other-recognisers.md")
    project.blocks = [
        block.replace("0.015", "0.015 --set mining.judging_share=0.3") for block in project.blocks
    ]
    project.write_whisper_output("whisper", ["dev", "test"], accuracy=0.75)
    project.write_whisper_output("retrained", ["test"], accuracy=1.0)
    search_path = [
        directory
        for directory in os.environ["PATH"].split(":")
        if not Path(directory, "gmm-est").exists()
    ]
    environment = os.environ | {"PATH": ":".join(search_path)}
    ledger = Ledger(project.path / "labels")

    dev_wer = float(re.search(r"WER is (.*)%", project.run_next_block(env=environment))[1])
    assert 10 < dev_wer < 45
    project.run_next_block(env=environment)
    project.write_judgments(ledger)
    project.run_next_block(env=environment)
    transcribed_count = project.write_transcriptions(ledger)
    project.run_next_block(env=environment)
    exported_text = (project.path / "training/kaldi/text").read_text()
    assert exported_text.count("toto") == transcribed_count > 0
    assert "automatic" in read_table(project.path / "training/kaldi/utt2origin").values()
    report = project.run_next_block(env=environment)
    assert re.search(r"after +0\.0 .*before +after +better", report, re.DOTALL)
    assert project.blocks == []
