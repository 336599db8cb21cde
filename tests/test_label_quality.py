"""Held answers, control clips, retraction, cancellation and rebuilding."""

import json
import math
import os
import random
import shutil

import pytest
from helpers import (
    make_settings,
    make_words,
    read_results,
    read_tree,
    run_command,
    write_noise_audio,
    write_text,
)
from pympi import Eaf
from test_hf import WHISPER, require_hub_model

from pyhardmine import load_recognizer
from pyhardmine.annotation.controls import load_control_source
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.likelihood_check import (
    TranscriptClaim,
    choose_threshold,
    measure_misfits,
)
from pyhardmine.annotation.maintenance import (
    cancel_batch,
    request_second_opinions,
    retract_answers,
)
from pyhardmine.annotation.mistakes import add_mistakes
from pyhardmine.annotation.plausibility import REPEATED_REASON, SHIFTED_REASON, TOO_FAST_REASON
from pyhardmine.annotation.records import AnnotationTask, Answer, Verdict
from pyhardmine.annotation.transcriber_quality import estimate_error_rate, measure_transcribers
from pyhardmine.common.errors import UserError
from pyhardmine.data.data_directory import load_dataset, write_data_directory
from pyhardmine.data.hypotheses import read_hypotheses, write_hypotheses
from pyhardmine.data.supervision import Origin, Span
from pyhardmine.data.tables import read_table
from pyhardmine.data.utterances import Utterance
from pyhardmine.decoding.segments import FeatureSegment, SupervisedSegments
from pyhardmine.decoding.skipped import find_skipped_spans, write_skipped_supervision
from pyhardmine.recognizers.registry import create_trainer

WORDS = """account balance charge deposit early friday give house invoice july keep loan money north
open payment quick refund send transfer usual visa window yearly zone"""
VOCABULARY = WORDS.split()


def write_set(directory, name, count):
    """Write a data directory with a decode directory, in which each third word is wrong."""
    generator = random.Random(name)
    source = str(write_noise_audio(directory / f"{name}.wav", 2 * count, 8000))
    utterances = {}
    hypotheses = {}
    for index in range(count):
        key = f"{name}{index:02d}"
        words = generator.sample(VOCABULARY, 6)
        start = 2 * index
        utterances[key] = Utterance(
            key, "s", name, source, start, start + 1.8, 1.8, " ".join(words)
        )
        words[2] = "wrong"
        hypotheses[key] = make_words(" ".join(words))
    write_data_directory(directory / name, utterances)
    write_hypotheses(directory / f"{name}_hyp", hypotheses)
    return load_dataset(directory / name)


def send_pool(ledger, pool, *assignments, task=AnnotationTask.TRANSCRIBE, **options):
    return ledger.create_batch(
        task,
        [Excerpt.from_utterance(utterance) for utterance in pool.values()],
        read_hypotheses(pool.path.with_name("pool_hyp")),
        make_settings(*assignments).mining,
        **options,
    )


@pytest.fixture
def pool(tmp_path):
    return write_set(tmp_path, "pool", 20)


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "labels")


@pytest.fixture
def batch(ledger, pool):
    return send_pool(ledger, pool)


def write_answers(path, batch, texts, *, column="transcript"):
    """Write a sheet with a text for each row index, dated after every earlier one."""
    items = texts.items() if isinstance(texts, dict) else enumerate(texts)
    rows = [f"{batch.clips[index].id},{text}" for index, text in items]
    write_text(path, " / ".join([f"id,{column}", *rows]))
    latest_time = max(item.stat().st_mtime_ns for item in path.parent.rglob("*"))
    os.utime(path, ns=(latest_time + 10**7, latest_time + 10**7))
    return path


def get_texts(ledger):
    return [label.text for label in ledger.read_labels()]


def get_held_reasons(ledger, batch):
    held_answers = ledger.read_state().list_held_answers()
    return {batch.clips.index(label.clip): reason for label, reason in held_answers}


def test_bad_sheets_are_held_and_replace_no_good_answer(ledger, batch, pool, tmp_path):
    texts = [utterance.text for utterance in pool.values()]
    ledger.import_answers(write_answers(tmp_path / "good.csv", batch, texts))
    assert get_held_reasons(ledger, batch) == {}
    for answers, expected_reasons in [
        ({3: "word " * 300}, {3: TOO_FAST_REASON}),
        (["asdf qwer"] * 20, dict.fromkeys(range(20), REPEATED_REASON)),
        (texts[1:], dict.fromkeys(range(19), SHIFTED_REASON) | {19: REPEATED_REASON}),
    ]:
        ledger.import_answers(write_answers(tmp_path / "bad.csv", batch, answers))
        assert get_held_reasons(ledger, batch) == expected_reasons
        assert get_texts(ledger) == texts


def test_only_the_rows_below_an_inserted_cell_are_held(ledger, batch, pool, tmp_path):
    texts = [utterance.text for utterance in pool.values()]
    texts[4] = "entirely unlike its hypothesis"
    ledger.import_answers(
        write_answers(tmp_path / "a.csv", batch, [*texts[:12], "", *texts[12:19]])
    )
    assert get_held_reasons(ledger, batch) == dict.fromkeys(range(13, 20), SHIFTED_REASON)
    assert get_texts(ledger) == texts[:12]


def test_held_answers_are_listed_approved_and_sent_for_a_second_opinion(
    ledger, batch, pool, tmp_path
):
    write_answers(tmp_path / "a.csv", batch, ["asdf qwer"] * 4)
    output = run_command("local/import_labels.py", "--transcriber=A", "a.csv", cwd=tmp_path).stdout
    assert "A: 4 transcripts, 4 held." in output
    first_id = batch.clips[0].id
    output = run_command("local/review_labels.py", "--approve", first_id, cwd=tmp_path).stdout
    assert first_id not in output
    assert f"{batch.clips[1].id}: {REPEATED_REASON}" in output

    run_command("local/review_labels.py", "--second-opinion", "pool", cwd=tmp_path)
    review = ledger.read_batches()[-1]
    assert [clip.reviewed_id for clip in review.clips] == [clip.id for clip in batch.clips[1:4]]
    assert "asdf" not in ledger.get_sheet_path(review).read_text()
    with pytest.raises(UserError, match="No held answer"):
        request_second_opinions(ledger, pool, make_settings().mining)
    path = write_answers(tmp_path / "b.csv", review, ["asdf quer", "the real words"])
    ledger.import_answers(path, transcriber="B")
    assert get_texts(ledger) == ["asdf qwer", "asdf qwer", "asdf quer", "the real words"]
    assert list(get_held_reasons(ledger, batch)) == [3]


def test_a_new_file_can_restore_an_answer_and_an_old_file_cannot(ledger, batch, tmp_path):
    paths = [
        write_answers(tmp_path / f"{number}.csv", batch, [text])
        for number, text in enumerate(["cat", "bat", "cat", "rat"])
    ]
    for index, expected_text in [(0, "cat"), (1, "bat"), (0, "bat"), (2, "cat"), (1, "cat")]:
        ledger.import_answers(paths[index])
        assert get_texts(ledger) == [expected_text]
    ledger.import_answers(paths[3])
    ledger.import_answers(paths[1].rename(tmp_path / "renamed.csv"))
    ledger.import_answers(write_answers(paths[0], batch, ["cat", "another row"]))
    assert get_texts(ledger) == ["rat", "another row"]
    ledger.import_answers(write_answers(paths[3], batch, ["bat"]))
    assert get_texts(ledger) == ["bat", "another row"]


def test_a_later_download_from_the_page_undoes_no_correction(ledger, batch, tmp_path):
    columns = "transcript,answered_at"
    for name, text, expected_text in [
        ("answers.csv", "cat,T1", "cat"),
        ("review.csv", "bat,", "bat"),
        ("answers (1).csv", "cat,T1", "bat"),
        ("answers.csv", "cat,T2", "cat"),
    ]:
        ledger.import_answers(write_answers(tmp_path / name, batch, [text], column=columns))
        assert get_texts(ledger) == [expected_text]


def test_answers_are_retracted_by_clip_transcriber_or_sheet(ledger, batch, tmp_path):
    directory = ledger.root / batch.name
    columns = "transcript,transcriber"
    write_answers(directory / "a.csv", batch, ["one,A", "two,", "three,"], column=columns)
    write_answers(directory / "b.csv", batch, {1: "too,B", 3: "four,B"}, column=columns)
    ledger.import_answers(directory)
    assert [label.answer.transcriber for label in ledger.read_labels()] == ["A", "B", "A", "B"]
    original_files = read_tree(ledger.directory)

    run_command("local/retract_labels.py", "--transcriber", "b", cwd=tmp_path)
    assert get_texts(ledger) == ["one", "two", "three"]
    assert retract_answers(ledger, [batch.clips[0].id]) == 1
    write_answers(directory / "c.csv", batch, {2: "Retract"}, column="judgement")
    for _ in range(2):
        ledger.import_answers(directory)
        assert get_texts(ledger) == ["two"]
    assert original_files.items() <= read_tree(ledger.directory).items()
    with pytest.raises(UserError, match="Say which"):
        retract_answers(ledger)
    with pytest.raises(UserError, match="no clip or batch transcribe-9"):
        retract_answers(ledger, ["transcribe-9"])


def test_cancelling_releases_only_unanswered_clips(ledger, batch, pool, tmp_path):
    write_answers(ledger.root / "transcribe-1/unimported.csv", batch, ["one"])
    output = run_command("local/cancel_batch.py", "labels/transcribe-1/", cwd=tmp_path).stdout
    assert "Cancelled 19 clips" in output
    assert ledger.get_committed_seconds() == pytest.approx(2.8)
    with pytest.raises(UserError, match="cancelled already"):
        cancel_batch(ledger, batch.name)
    ledger.import_answers(write_answers(tmp_path / "late.csv", batch, {1: "two"}))
    assert ledger.get_committed_seconds() == pytest.approx(5.6)
    assert [clip.utterance_id for clip in send_pool(ledger, pool).clips] == list(pool)[2:]


def send_with_controls(ledger, pool, directory, task=AnnotationTask.TRANSCRIBE):
    dev = write_set(directory, "dev", 10)
    source = load_control_source(dev.path, directory / "dev_hyp")
    assignments = ("mining.control_share=0.25", "mining.conventions=Keep fillers.")
    return send_pool(ledger, pool, *assignments, task=task, control_source=source)


def test_a_batch_is_rebuilt_identically_from_the_ledger(ledger, pool, tmp_path):
    directory = ledger.root / send_with_controls(ledger, pool, tmp_path).name

    def read_files():  # An ELAN file has the time at which it was written.
        return {path: data for path, data in read_tree(directory).items() if path.suffix != ".eaf"}

    expected_files = read_files()
    assert "Keep fillers." in (directory / "README.txt").read_text()
    command = ["local/rebuild_batch.py", "--dev", "dev", "pool", "transcribe-1"]
    assert "may hold answers" in run_command(*command, status=1, cwd=tmp_path).stderr
    shutil.rmtree(directory)
    (tmp_path / "pool.wav").rename(tmp_path / "moved.wav")
    write_text(tmp_path / "pool/wav.scp", f"pool {tmp_path / 'moved.wav'}")
    run_command(*command, cwd=tmp_path)
    assert read_files() == expected_files


def test_control_clips_fit_the_budget_and_measure_each_transcriber(ledger, pool, tmp_path):
    batch = send_with_controls(ledger, pool, tmp_path)
    controls = [clip for clip in batch.clips if clip.is_control]
    assert len(controls) in (4, 5)
    assert batch.cost <= 20 * 2.8 + 1e-6
    assert {clip.duration for clip in controls} == {1.8}
    for path, content in read_tree(ledger.root / batch.name).items():
        assert not any(clip.reference.encode() in content for clip in controls), path
    entries = json.loads((ledger.root / batch.name / "manifest.json").read_text())["clips"]
    assert len({tuple(entry) for entry in entries}) == 1

    texts = [(clip.reference or pool[clip.utterance_id].text).upper() for clip in batch.clips]
    path = write_answers(tmp_path / "b.csv", batch, ["right"] * len(texts), column="judgement")
    ledger.import_answers(path, transcriber="lazy")
    ledger.import_answers(write_answers(tmp_path / "a.csv", batch, texts), transcriber="careful")
    careful, lazy = measure_transcribers(ledger.read_state())
    assert careful.error_rate.value == 0 < careful.error_rate.interval[1]
    assert lazy.error_rate.value == pytest.approx(100 / 6)
    assert {label.clip.recording_id for label in ledger.read_labels()} == {"pool"}


def test_control_clips_measure_wrong_verdicts(ledger, pool, tmp_path):
    batch = send_with_controls(ledger, pool, tmp_path, AnnotationTask.JUDGE)
    for verdict in ("right", "wrong"):
        answers = [verdict] * len(batch.clips)
        path = write_answers(tmp_path / f"{verdict}.csv", batch, answers, column="judgement")
        ledger.import_answers(path, transcriber=verdict)
    rates = {item.name: item.error_rate.value for item in measure_transcribers(ledger.read_state())}
    assert rates == {"right": 100, "wrong": 0}


def test_the_interval_covers_the_true_rate_of_clustered_errors():
    generator = random.Random(0)
    covered_count = 0
    for _ in range(400):
        clip_rates = generator.choices([0.02, 0.5], weights=[5, 1], k=30)
        counts = [(generator.binomialvariate(6, rate), 6) for rate in clip_rates]
        lower, upper = estimate_error_rate(counts).interval
        covered_count += lower <= 10 <= upper
    assert 0.91 < covered_count / 400 < 0.99


def test_each_simulated_mistake_has_its_effect(batch, pool):
    answers = [Answer(Verdict.CORRECTED, utterance.text) for utterance in pool.values()]

    def simulate_mistakes(assignment):
        return add_mistakes(batch, answers, make_settings(f"simulation.{assignment}").simulation)

    assert simulate_mistakes("typos=0") == answers
    assert simulate_mistakes("accepted=1") == [Answer(Verdict.RIGHT)] * 20
    assert simulate_mistakes("shifted=1") == [*answers[1:], answers[-1]]
    assert not set(simulate_mistakes("nonsense=1")) & set(answers)
    for answer, with_typos, with_gaps in zip(
        answers, simulate_mistakes("typos=1"), simulate_mistakes("dropped_words=0.9"), strict=True
    ):
        words = answer.transcript.split()
        assert all(map(str.__ne__, words, with_typos.transcript.split(), strict=True))
        assert set(with_gaps.transcript.split()) < set(words)


def test_elan_files_are_imported_from_the_batch_directory(ledger, batch):
    directory = ledger.root / batch.name
    edits = [("transcript", "pay <the> café"), ("judgement", "No speech")]
    for clip, (tier_name, text) in zip(batch.clips, edits, strict=False):
        path = directory / f"context/{clip.id}.eaf"
        document = Eaf(str(path))
        ((start, end, _),) = document.get_annotation_data_for_tier(tier_name)
        document.remove_all_annotations_from_tier(tier_name)
        document.add_annotation(tier_name, start, end, text)
        document.to_file(str(path))
    assert ledger.import_answers(directory).answer_count == 2
    assert get_texts(ledger) == ["pay <the> café", None]


def test_a_paid_phrase_that_is_not_trained_on_is_listed_though_its_utterance_is(tmp_path):
    spans = {
        "used": Span("u", 0, 1, ("a",), Origin.HUMAN),
        "unaligned": Span("u", 2, 3, ("b",), Origin.HUMAN),
    }
    segment = FeatureSegment(
        utterance_id="u",
        cmvn_entry="",
        feature_entry="",
        frame_count=9,
        human_spans=(spans["used"],),
    )
    data = SupervisedSegments(
        segments=[segment],
        utterance_ids={"u"},
        sample_rate=8000,
        frame_seconds=0.01,
        human_spans=list(spans.values()),
    )
    write_skipped_supervision(tmp_path, data, [segment], "no alignment")
    assert read_table(tmp_path / "skipped") == {"u": "at 2.00 to 3.00 s: no alignment"}
    assert find_skipped_spans(tmp_path, spans) == ["unaligned"]


@pytest.mark.slow
def test_the_recipe_rebuilds_replans_checks_and_reports_a_real_batch(tiny_run, tmp_path):
    work_directory = shutil.copytree(tiny_run, tmp_path / "work", symlinks=True)
    ledger = Ledger(work_directory / "labels")
    references = read_table(work_directory / "data/pool_references/text")

    def resume_run(stage, *assignments):
        options = [item for assignment in assignments for item in ("--set", assignment)]
        return run_command("run.sh", "--stage", stage, *options, cwd=work_directory).stdout

    assignments = ["simulate=false", "judging_share=0", "strategy=random", "budget_hours=0.02"]
    output = resume_run(6, *(f"mining.{item}" for item in assignments), "mining.control_share=0.2")
    assert "unmarked control clip" in output
    shutil.rmtree(ledger.root / "transcribe-1")
    assert "transcribe-1" in resume_run(7)
    assert len(list(ledger.root.glob("transcribe-1/clips/*"))) == len(ledger.read_state().clips)
    run_command("local/cancel_batch.py", "transcribe-1", cwd=work_directory)
    assert "transcribe-2" in resume_run(7)
    assert 60 < ledger.get_committed_seconds() <= 72

    batch = ledger.read_batches()[-1]
    texts = [clip.reference or references[clip.utterance_id] for clip in batch.clips]
    pool_indices = [index for index, clip in enumerate(batch.clips) if not clip.is_control]
    texts[pool_indices[0]] = "word " * 300
    rows = [f"{text},A" for text in texts]
    write_answers(ledger.root / "transcribe-2/a.csv", batch, rows, column="transcript,transcriber")
    output = " ".join(resume_run(7).split())

    held_reasons = get_held_reasons(ledger, batch)
    assert held_reasons[pool_indices[0]] == TOO_FAST_REASON
    assert len(held_reasons) <= 3  # although this model misrecognizes most words
    trained_ids = read_table(work_directory / "exp/final/bought.txt").keys()
    assert trained_ids == {batch.clips[index].id for index in set(pool_indices) - set(held_reasons)}
    (transcriber,) = read_results(work_directory)["paid"]["transcribers"]
    assert (transcriber["name"], transcriber["error_rate"]["value"]) == ("A", 0)
    assert f"held {len(held_reasons)} further answer" in output


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gmm", "hf"])
def test_a_correct_transcript_fits_and_unrelated_text_does_not(backend, tiny_run, tmp_path):
    labeled = load_dataset(tiny_run / "data/labeled")
    if backend == "gmm":
        recognizer = load_recognizer(tiny_run / "exp/seed")
    else:
        settings = make_settings("backend=hf", f"hf.model={require_hub_model(WHISPER)}")
        recognizer = create_trainer(settings).fetch_pretrained(tmp_path / "hf", labeled.normalizer)
    transcripts = labeled.transcripts
    text = [word for words in transcripts.values() for word in words]
    key = max(transcripts, key=lambda key: len(transcripts[key]) * (labeled[key].duration < 4))
    words = transcripts[key]
    unrelated_words = random.Random(0).sample(text, len(words))
    claims = [
        TranscriptClaim(key, 0, labeled[key].duration, transcript, hypothesis)
        for transcript, hypothesis in [
            (words, words[:1]),
            (unrelated_words, words),
            (text[:400], words),
        ]
    ]
    correct, unrelated, too_long = measure_misfits(claims, labeled, recognizer, text, tmp_path)
    assert correct < choose_threshold([]) < unrelated < too_long == math.inf


def test_the_threshold_rises_only_if_correct_text_fits_poorly():
    assert choose_threshold([0.1] * 97 + [2.0] * 3) == 0.6
    assert choose_threshold([0.1] * 90 + [0.9] * 7 + [2.0] * 3) == 0.9
