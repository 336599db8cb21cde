"""Batches, answer files, the ledger, and the overlay of labels on the pool."""

import csv
import datetime
import json
import os
import shutil
import subprocess

import openpyxl
import pytest
import soundfile
from helpers import (
    ROOT,
    make_settings,
    make_utterance,
    make_words,
    run_command,
    write_noise_audio,
    write_text,
)

from pyhardmine.annotation.annotators import Annotator, SimulatedAnnotator
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import AnswerImportResult, Ledger
from pyhardmine.annotation.overlay import AnnotationOverlay
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.common.errors import AnnotationPending, UserError
from pyhardmine.data.data_directory import load_dataset, write_data_directory
from pyhardmine.data.hypotheses import Word, load_hypotheses, write_hypotheses
from pyhardmine.data.supervision import Origin, make_utterance_spans
from pyhardmine.data.text import Normalizer
from pyhardmine.data.utterances import Utterance
from pyhardmine.formats.textgrids import read_textgrid, write_textgrid
from pyhardmine.selection.planning import plan_annotation

HYPOTHESES = {
    "0007": [*make_words("pay"), Word("my", 0.3, 0.3, 0.4), Word("bill", 0.6, 0.3, 0.9)],
    "../b": make_words("=1+1"),
    "c": make_words("yes"),
    "d": make_words("no"),
}


@pytest.fixture
def audio_path(tmp_path):
    return write_noise_audio(tmp_path / "call.flac", 8)


@pytest.fixture
def pool(audio_path):
    """Four utterances of 1.5 s that start every 2 s in one recording."""
    return {
        utterance_id: Utterance(
            utterance_id, "s", "call", str(audio_path), 2 * index, 2 * index + 1.5, 1.5
        )
        for index, utterance_id in enumerate(HYPOTHESES)
    }


@pytest.fixture
def ledger(tmp_path, pool):
    """A ledger with the whole pool as one unanswered transcription batch."""
    ledger = Ledger(tmp_path / "labels")
    excerpts = [Excerpt.from_utterance(utterance) for utterance in pool.values()]
    ledger.create_batch(AnnotationTask.TRANSCRIBE, excerpts, HYPOTHESES, make_settings().mining)
    return ledger


def get_clip_ids(ledger):
    return [clip.id for clip in ledger.read_batches()[0].clips]


def submit_annotations(ledger, sheet_template):
    """Import a sheet in which {0}, {1}... stand for the first batch's clip ids."""
    sheet_text = sheet_template.format(*get_clip_ids(ledger))
    return ledger.import_answers(write_text(ledger.root / "answers.csv", sheet_text))


def submit_workbook(ledger, *rows):
    """Import a workbook that also has an unrelated worksheet, a title and a notes column."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["Invoice", datetime.date(2020, 1, 1)])
    worksheet = workbook.create_sheet()
    for row in [["Batch"], [], ["ID", "Transcript ", "Judgement", "Done on"], *rows]:
        worksheet.append(row)
    workbook.save(ledger.root / "answers.xlsx")
    return ledger.import_answers(ledger.root / "answers.xlsx")


def read_label_texts(ledger):
    return {label.clip.utterance_id: label.text for label in ledger.read_labels()}


def overlay_labels(ledger, segments, audio_path):
    """Overlay the labels on a new segmentation of the call, with every segment pseudo-labeled."""
    pool = {
        utterance_id: Utterance(utterance_id, "s", "call", str(audio_path), start, end, end - start)
        for utterance_id, (start, end) in segments.items()
    }
    automatic_spans = make_utterance_spans(pool, dict.fromkeys(pool, ("guess",)), Origin.AUTOMATIC)
    overlay = AnnotationOverlay(ledger.match_pool(pool).list_labels(), pool, Normalizer("en"))
    return overlay, overlay.merge_supervision(automatic_spans)


def test_batch_has_clip_audio_context_and_escaped_formulas(ledger, audio_path):
    sheet_path = ledger.get_sheet_path(ledger.read_batches()[0])
    batch_directory = sheet_path.parent
    rows = list(csv.DictReader(sheet_path.read_text("utf-8-sig").splitlines()))
    assert rows[0]["suspect"] == "pay [my] bill"
    assert rows[1]["hypothesis"] == "'=1+1"
    assert ledger.get_committed_seconds() == 4 * 2.5

    recording_samples, _ = soundfile.read(audio_path)
    clip_samples, _ = soundfile.read(batch_directory / rows[1]["audio"])
    assert clip_samples == pytest.approx(recording_samples[32000:56000], abs=1e-4)
    entry = json.loads((batch_directory / "manifest.json").read_text())["clips"][1]
    context_samples, _ = soundfile.read(batch_directory / entry["context"])
    assert entry["context_start"] == 1
    assert len(context_samples) == 56000
    assert (context_samples[16000:40000] == clip_samples).all()
    assert ledger.import_answers(batch_directory) == AnswerImportResult(0, 0, 0)


def test_clip_ids_and_stored_keys_are_stable(ledger):
    stored_batch = json.loads((ledger.directory / "transcribe-1.sent.json").read_text())
    assert list(stored_batch) == [
        "format",
        "name",
        "task",
        "budget",
        "clips",
        "conventions",
        "normalizer",
    ]
    stored_clip = stored_batch["clips"][0]
    assert (
        " ".join(stored_clip) == "id utterance recording start duration hypothesis cost signature"
    )
    assert stored_clip["id"] == "transcribe-1-e0a5-0001"


@pytest.mark.parametrize(
    "sheet_template",
    [
        'id,judgement,transcript / {0},,"well, I" / {1},,null / {2},right, / {3},,',
        "\ufeffBatch 1;;\r /  / Transcript;ID;Judgement\r / null;{1};\r / ;;\r / "
        "well, I;{0};wrong\r / ;{2};RIGHT",
        'sep=\t / "ID"\t"judgment"\t"transcript"\tnotes / {0} \t\twell, I / '
        "{1}\t\tnull\tx / {2}\tRight / {2}\tright",
    ],
    ids=["commas", "semicolons", "tabs"],
)
def test_sheet_dialects_give_the_same_labels(ledger, sheet_template):
    assert submit_annotations(ledger, sheet_template) == AnswerImportResult(3, 3, 0)
    assert read_label_texts(ledger) == {"0007": "well, I", "../b": "null", "c": "yes"}


@pytest.mark.parametrize(
    ("sheet_template", "message"),
    [
        ('id,transcript / {2},fine / {0},"well i / {1},b', "answers.csv:3: a broken quote"),
        ('id,transcript / {0},"well i / {1},b"', "open quote"),
        ("id,transcript / {2},fine / {0},well, i", "answers.csv:3: more cells"),
        ("id,transcript / {0},a / {0},b", "another answer"),
        ("id,transcript / {0},a / transcribe-1-ffff-0002,b", "no batch"),
        ("id,judgement / {0},maybe", "'maybe' is none of"),
        ("id,judgement,transcript / {0},right,pay the bill", "Keep one"),
        ("id,hypothesis,transcript / {0},pay the bill,", "hypothesis was edited"),
        ("id,transcript / {0},#NAME?", "answers.csv:2: .* is not speech"),
        ("id,transcript / {0},n/a", "is not speech"),
        ("id,text / {0},a", "no column"),
        ("{0},a", "no header"),
    ],
)
def test_invalid_sheet_is_reported_and_records_nothing(ledger, sheet_template, message):
    with pytest.raises(UserError, match=message):
        submit_annotations(ledger, sheet_template)
    assert ledger.read_labels() == []


def test_copied_brackets_and_typed_verdicts_are_understood(ledger):
    submit_annotations(
        ledger,
        "id,transcript / {0},[Pay] [the] bill [noise] / {2},No speech. / {3},[unintelligible]",
    )
    assert read_label_texts(ledger) == {"0007": "Pay the bill [noise]", "c": None, "d": None}


def test_missing_answer_file_is_reported(ledger, tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv does not exist"):
        ledger.import_answers(tmp_path / "absent.csv")


def test_correction_survives_a_skip_and_a_repeated_import(ledger):
    first_sheet = "id,judgement,transcript / {0},,pay the bill / {1},no speech, / {2},skipped,"
    second_sheet = "id,judgement,transcript / {0},,pay a bill / {1},skip,"
    submit_annotations(ledger, first_sheet)
    assert submit_annotations(ledger, second_sheet).replaced_count == 1
    assert submit_annotations(ledger, first_sheet) == AnswerImportResult(3, 0, 0)
    assert read_label_texts(ledger) == {"0007": "pay a bill", "../b": None}


def test_labels_survive_renamed_and_resegmented_utterances(ledger, audio_path):
    submit_annotations(ledger, "id,judgement,transcript / {0},,Pay 2 bills. / {1},unintelligible,")
    _, spans = overlay_labels(ledger, {"x": (0, 1.5), "y": (2, 3.5), "z": (4, 5.5)}, audio_path)
    assert {span.utterance_id: (span.words, span.origin) for span in spans} == {
        "x": (("pay", "two", "bills"), "human"),
        "z": (("guess",), "automatic"),
    }

    segments = {"x": (0.2, 2.9), "y": (3.4, 3.9), "z": (7.4, 8)}
    overlay, spans = overlay_labels(ledger, segments, audio_path)
    (detached,) = overlay.detached_utterances.values()
    assert (detached.start, detached.end, detached.text) == (0, 1.5, "pay two bills")
    assert [span.utterance_id for span in spans] == ["y", "z"]
    covered = filter(ledger.match_pool(overlay.pool).get_coverage().covers, overlay.pool.values())
    assert [utterance.id for utterance in covered] == ["x"]


def test_workbook_cells_are_read_as_text(ledger):
    clip_ids = get_clip_ids(ledger)
    date = datetime.date(2020, 5, 5)
    for cell, message in [(date, "answers.xlsx:4: .* into the date"), ("=D2", "no saved result")]:
        with pytest.raises(UserError, match=message):
            submit_workbook(ledger, [clip_ids[0], cell])
    submit_workbook(
        ledger,
        [clip_ids[0], 20, None, date],
        [],
        [clip_ids[1], "=1+1"],
        [clip_ids[2], "nan"],
        [clip_ids[3]],
    )
    assert read_label_texts(ledger) == {"0007": "20", "../b": "=1+1", "c": "nan"}


def test_textgrids_are_imported_from_the_batch_directory(ledger):
    batch_directory = ledger.root / "transcribe-1"
    edits = [("transcript", 'say "café"'), ("judgement", "No speech"), ("hypothesis", "edited")]
    paths = [batch_directory / f"context/{clip_id}.TextGrid" for clip_id in get_clip_ids(ledger)]
    for path, (tier_name, text) in zip(paths, edits, strict=False):
        write_textgrid(path, read_textgrid(path) | {tier_name: [(1, 2, text)]}, 3.5)
        path.write_text(path.read_text("utf-8"), "utf-16")
    with pytest.raises(UserError, match="hypothesis was edited"):
        ledger.import_answers(batch_directory)
    paths[2].unlink()
    write_text(batch_directory / "~$batch.xlsx", "Excel's lock file")
    ledger.import_answers(batch_directory)
    assert read_label_texts(ledger) == {"0007": 'say "café"', "../b": None}


def test_label_studio_import_ignores_unedited_predictions(ledger):
    tasks = json.loads((ledger.root / "transcribe-1/label_studio/tasks.json").read_text())
    judged_right = {"from_name": "judgement", "value": {"choices": ["right"]}}
    corrected = {"from_name": "transcript", "value": {"text": ["Pay the bill"]}}
    predictions = [task["predictions"][0]["result"] for task in tasks]
    tasks[0]["annotations"] = [
        {"result": [corrected], "updated_at": "2021"},
        {"result": [judged_right], "updated_at": "2020"},
    ]
    tasks[1]["annotations"] = [{"result": predictions[1], "was_cancelled": True}]
    tasks[2]["annotations"] = [{"result": [*predictions[2], judged_right]}]
    tasks[3]["annotations"] = [{"result": predictions[3]}]
    export = [task | {"id": 7} for task in reversed(tasks)]
    ledger.import_answers(write_text(ledger.root / "export.json", json.dumps(export)))
    assert read_label_texts(ledger) == {"0007": "Pay the bill", "c": "yes"}
    verdicts = sorted(answer.verdict for answer in ledger.read_answers().values())
    assert verdicts == ["corrected", "right", "skipped"]


def test_conflicting_files_are_both_stored_and_the_newer_wins(ledger):
    clip_id = get_clip_ids(ledger)[0]
    answers_directory = ledger.root / "answers"
    for modification_time, name in enumerate(["z.csv", "a.csv"]):
        path = write_text(answers_directory / name, f"id,transcript / {clip_id},{name}")
        os.utime(path, (modification_time, modification_time))
    assert ledger.import_answers(answers_directory) == AnswerImportResult(1, 2, 1)
    assert read_label_texts(ledger) == {"0007": "a.csv"}
    assert len(ledger.read_state().submissions) == 2


def test_concurrent_and_crashed_imports_lose_no_answers(ledger):
    write_text(ledger.directory / ".123.returned-9-123.json", '{"format": 1, "sour')
    command = [ROOT / "local/import_labels.py", "--labels", ledger.root]
    processes = []
    for index, clip_id in enumerate(get_clip_ids(ledger)):
        path = write_text(ledger.root / f"{index}.csv", f"id,transcript / {clip_id},w{index}")
        processes.append(subprocess.Popen([*command, path]))
    assert [process.wait() for process in processes] == [0] * 4
    assert sorted(read_label_texts(ledger).values()) == ["w0", "w1", "w2", "w3"]


def test_commands_never_export_the_same_audio_twice(tmp_path, pool):
    write_data_directory(tmp_path / "pool", pool)
    write_hypotheses(tmp_path / "hyp", HYPOTHESES | {"d": make_words("no", 0.1)})
    plan_command = ["local/mine_hard_samples.py", "--strategy=least_confident"]
    export_command = ["local/export_batch.py", "pool", "hyp", "plan/plan.txt"]
    exported_ids = []
    for budget_seconds in (3, 8):
        budget_option = f"--budget-hours={budget_seconds / 3600}"
        run_command(*plan_command, budget_option, "pool", "hyp", "plan", cwd=tmp_path)
        sheet_path = run_command(*export_command, cwd=tmp_path).stdout.strip()
        assert "0 answers" in run_command("local/import_labels.py", sheet_path, cwd=tmp_path).stdout
        shutil.rmtree((tmp_path / sheet_path).parent)
        batch = Ledger(tmp_path / "labels").read_batches()[-1]
        exported_ids.append({clip.utterance_id for clip in batch.clips})
    assert exported_ids == [{"d"}, {"../b", "0007"}]
    assert "already" in run_command(*export_command, status=1, cwd=tmp_path).stderr


def test_plan_export_and_import_work_from_python(tmp_path, pool, capsys):
    write_data_directory(tmp_path / "pool", pool)
    write_hypotheses(tmp_path / "hyp", HYPOTHESES | {"d": make_words("no", 0.1)})
    dataset = load_dataset(tmp_path / "pool")
    hypotheses = load_hypotheses(tmp_path / "hyp", dataset)
    ledger = Ledger(str(tmp_path / "labels"))

    plan = plan_annotation(dataset, hypotheses, ledger, budget_hours=5 / 3600)
    batch = ledger.export_batch(plan, hypotheses)
    assert ledger.get_sheet_path(batch).is_file()
    assert batch.cost == pytest.approx(plan.paid_seconds)
    path = write_text(tmp_path / "answers.csv", f"id,transcript / {batch.clips[0].id},go")
    assert ledger.import_answers(str(path)) == AnswerImportResult(1, 1, 0)
    assert [label.text for label in ledger.read_labels()] == ["go"]
    assert capsys.readouterr() == ("", "")


def test_human_batches_await_answers_and_are_never_discarded(ledger):
    annotator = Annotator(ledger)
    with pytest.raises(AnnotationPending, match="4 clips to transcribe"):
        annotator.collect_answers(AnnotationTask.TRANSCRIBE, require_answers=True)
    sheet_text = f"id,transcript / {get_clip_ids(ledger)[0]},pay the bill"
    write_text(ledger.root / "transcribe-1/answers.csv", sheet_text)
    annotator.collect_answers(AnnotationTask.TRANSCRIBE, require_answers=True)
    annotator.discard_simulated_batches(*AnnotationTask)
    assert read_label_texts(ledger) == {"0007": "pay the bill"}


def test_simulated_judgments_reveal_no_transcripts_and_can_be_discarded(tmp_path, pool):
    write_data_directory(tmp_path / "pool", pool)
    write_hypotheses(tmp_path / "hyp", HYPOTHESES)
    ledger = Ledger(tmp_path / "labels")
    annotator = SimulatedAnnotator(
        ledger,
        pool=load_dataset(tmp_path / "pool"),
        references_path=write_text(tmp_path / "text", "0007 pay a bill / c yes / d [noise]"),
        alignment_directory=tmp_path / "unused",
    )
    excerpts = [Excerpt.from_utterance(pool[utterance_id]) for utterance_id in ("0007", "c", "d")]
    mining_settings = make_settings().mining
    annotator.send_batch(AnnotationTask.JUDGE, excerpts, tmp_path / "hyp", mining_settings, 60)
    annotator.collect_answers(AnnotationTask.JUDGE, require_answers=True)
    answers = [(answer.verdict, answer.transcript) for answer in ledger.read_answers().values()]
    assert answers == [("wrong", ""), ("right", ""), ("no speech", "")]
    annotator.discard_simulated_batches(AnnotationTask.JUDGE)
    assert list(ledger.directory.iterdir()) == []


def test_stored_format_1_ledger_opens():
    ledger = Ledger(ROOT / "tests/stored/labels_1")
    assert read_label_texts(ledger) == {"a": "pay my bill", "b": "Yes, please"}
    overlay = AnnotationOverlay(ledger.read_labels(), {"a": make_utterance("a", 1.5)}, Normalizer())
    (span,) = overlay.merge_supervision([])
    assert span.utterance_id == "a"
    assert span.words == ("pay", "my", "bill")


def test_later_ledger_format_is_rejected(ledger):
    (path,) = ledger.directory.iterdir()
    path.write_text(path.read_text().replace('"format": 2', '"format": 3'))
    with pytest.raises(UserError, match="a later pyhardmine"):
        ledger.read_labels()
