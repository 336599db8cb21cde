"""A pretrained recognizer as a teacher: `--teacher-model`."""

import shutil

import numpy as np
import pytest
import soundfile
from helpers import (
    check_results,
    make_overconfident_hypotheses,
    make_settings,
    make_tiny_options,
    make_words,
    read_results,
    run_command,
    write_tables,
    write_text,
)
from test_hf import ENGLISH, WHISPER, measure_directory, require_hub_model, write_dataset

from pyhardmine import load_recognizer
from pyhardmine.common.json_files import read_json
from pyhardmine.confidence.combination import combine_systems
from pyhardmine.confidence.combiner import Combiner, fit_combiner
from pyhardmine.confidence.respelling import Respelling, fit_respelling
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet, Word, write_hypotheses
from pyhardmine.data.supervision import read_supervision
from pyhardmine.data.tables import read_table
from pyhardmine.execution.step import run_step
from pyhardmine.pipeline.combination import EvaluateCombination
from pyhardmine.pipeline.configuration import configure_run, load_saved_settings
from pyhardmine.pipeline.pretrained_teacher import load_pretrained_teacher
from pyhardmine.pipeline.state_files import load_training_state
from pyhardmine.pipeline.teaching import is_taught
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.combined import CombinedRecognizer
from pyhardmine.recognizers.hf.word_timing import has_implausible_timing
from pyhardmine.recognizers.pretrained import has_encoder_recognizer
from pyhardmine.recognizers.speech_filter import FilterHypothesesBySpeech
from pyhardmine.scoring.wer import compute_wer

SAMPLE_RATE = 16000


def make_non_speech(seconds):
    """Return near silence, loud noise, and a melody with harmonics."""
    times = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    noise = np.random.default_rng(0).normal(size=len(times))
    pitches = 220 * 2 ** (np.array([0, 4, 7, 12])[(times * 3).astype(int) % 4] / 12)
    melody = sum(np.sin(2 * np.pi * number * pitches * times) / number for number in range(1, 5))
    return {"silence": 1e-4 * noise, "noise": 0.1 * noise, "music": 0.2 * melody}


def read_report(work_directory):
    return " ".join((work_directory / "exp/report/report.md").read_text().split())


def test_a_combination_beats_both_systems_on_held_out_and_new_speech():
    def make_systems(seeds):
        outputs = [make_overconfident_hypotheses(seed, 150) for seed in seeds]
        return outputs[0][1], [HypothesisSet.from_mapping(output[2]) for output in outputs]

    references, dev_systems = make_systems([0, 1])
    respelling = Respelling(splits_hyphens=False, replacements={})
    combiner, held_out = fit_combiner(references, dev_systems, None, {}, respelling)
    _, test_systems = make_systems([2, 3])
    for combined, systems in [
        (held_out, dev_systems),
        (combiner.combine_hypotheses(test_systems, None), test_systems),
    ]:
        lowest_wer = min(compute_wer(references, system).wer for system in systems)
        assert compute_wer(references, combined).wer < 0.8 * lowest_wer


def test_an_added_word_overrules_a_more_confident_system():
    systems = [{"u": make_words("call siobhan", 0.4)}, {"u": make_words("call she von", 0.9)}]
    assert [word.text for word in combine_systems(systems, 0.2)["u"]] == ["call", "she", "von"]
    assert combine_systems(systems, 0.2, {"siobhan"})["u"] == systems[0]["u"]


def test_respelling_learns_conventions_and_not_misheard_names():
    references = dict.fromkeys("abc", ENGLISH("mister jackal is well known to any one"))
    hypotheses = dict.fromkeys(references, make_words("mr jack is well-known to anyone"))
    respelling = fit_respelling(references, hypotheses, {"mister", "any", "one"})
    words = respelling.respell_hypotheses({"new": make_words("anyone mr jack kind-hearted", 0.7)})[
        "new"
    ]
    assert " ".join(word.text for word in words) == "any one mister jack kind hearted"
    assert (words[0].start, words[2].start, words[1].score) == pytest.approx((0, 0.3, 0.7))

    assert not fit_respelling(references, hypotheses, {"mister", "mr"}).replacements
    hyphenated = {"u0": ["well-known"]}
    assert not fit_respelling(hyphenated, {"u0": make_words("well-known")}, set()).splits_hyphens


def test_a_hypothesis_with_a_long_gap_or_crowded_words_is_implausible():
    words = make_words("a b c")
    assert not has_implausible_timing(words, 2.5)
    assert has_implausible_timing(words, 2.7)
    assert has_implausible_timing([Word("a", 0, 2.1), Word("b", 2.1, 0.3)], 2.5)
    assert has_implausible_timing([], 1)
    repeated_words = [Word(text, 0.9 + 0.02 * index, 0.02) for index, text in enumerate("abc")]
    assert has_implausible_timing([*words, *repeated_words], 1)


@pytest.mark.parametrize(
    ("backend", "language", "expected"),
    [
        ("encoder", "en", True),
        ("encoder", "nb", True),
        ("encoder", "mdw", False),
        ("encoder", None, False),
        ("nnet", "en", False),
    ],
)
def test_the_encoder_teaches_only_a_language_that_it_knows(backend, language, expected):
    settings = make_settings(f"backend={backend}", f"encoder.model={require_hub_model(WHISPER)}")
    assert has_encoder_recognizer(settings, language) == expected


def test_without_a_labeled_set_the_teacher_is_fine_tuned(tmp_path):
    settings = configure_run(
        tmp_path,
        stage=0,
        input_paths=dict.fromkeys(["pool", "dev", "test"], tmp_path),
        values={"inputs.teacher_model": WHISPER},
    )
    assert (settings.backend, settings.hf.model) == ("hf", WHISPER)
    assert settings.inputs.teacher_model == "auto"


def test_invented_words_are_removed_from_silence_noise_and_music(tiny_run, tmp_path):
    utterance = next(iter(DataDirectory(tiny_run / "data/dev").values()))
    ((_, speech, _),) = read_utterance_audio([utterance], SAMPLE_RATE)
    sounds = make_non_speech(6)
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", np.concatenate([speech, samples]), SAMPLE_RATE)
    sources = " / ".join(f"{name} {tmp_path}/{name}.wav" for name in sounds)
    utterances = measure_directory(write_tables(tmp_path / "input", wav_scp=sources))
    words = [
        Word("spoken", utterance.duration / 2, 0.2, 1),
        Word("thanks", utterance.duration + 3, 1, 1),
    ]
    write_hypotheses(tmp_path / "decoded", dict.fromkeys(sounds, words))
    step = FilterHypothesesBySpeech(
        output_directory=tmp_path / "filtered",
        decode_directory=tmp_path / "decoded",
        dataset=write_dataset(tmp_path / "data", utterances),
        job_settings=make_settings().jobs,
    )
    run_step(step)
    assert read_table(tmp_path / "filtered/text") == dict.fromkeys(sounds, "spoken")


@pytest.mark.slow
@pytest.mark.extended
def test_the_recipe_learns_from_a_teacher_and_ends_no_worse_than_it(tiny_inputs, tmp_path):
    pool = tiny_inputs / "pool"
    (pool / "text").unlink()
    utterances = list(DataDirectory(pool).values())[::4]
    sounds = make_non_speech(4)
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, SAMPLE_RATE)
    sources = " / ".join(f"{name} {tmp_path}/{name}.wav" for name in sounds)
    utterances += measure_directory(write_tables(tmp_path / "sounds", wav_scp=sources))
    shutil.rmtree(pool)
    write_dataset(pool, utterances)

    work_directory = tmp_path / "work"
    options = ["--preset", "tiny", "--budget-hours", "0", "--nj", "1", "--work-dir", work_directory]
    for name in ("labeled", "pool", "dev", "test"):
        options += [f"--{name}", tiny_inputs / name]
    run_command("run.sh", "--teacher-model", require_hub_model(WHISPER), *options)
    assert len(list(work_directory.glob("exp/teacher/decode_*"))) == len(["pool", "dev", "test"])

    spans = read_supervision(work_directory / "exp/self_train_teacher/taught/1.jsonl")
    assert spans
    assert not sounds.keys() & {span.utterance_id for span in spans}

    known_words = read_table(work_directory / "data/lang_large/words.txt").keys()
    taught_words = read_table(work_directory / "exp/self_train_teacher/round1_lang/words.txt")
    teacher_words = {word for span in spans for word in span.words}
    assert (teacher_words - known_words) & taught_words.keys()

    systems = read_results(work_directory)["systems"]
    assert systems["final"]["dev_wer"] <= systems["pretrained"]["dev_wer"]
    assert systems["final"]["wer"] < systems["student"]["wer"]
    assert "pretrained teacher's labels" in read_report(work_directory)


@pytest.mark.slow
def test_by_default_the_encoders_own_recognizer_teaches(tiny_inputs, tmp_path):
    work_directory = tmp_path / "work"
    options = [*make_tiny_options(tiny_inputs), "--nj", "1", "--work-dir", work_directory]
    options += ["--encoder", require_hub_model(WHISPER), "--budget-hours", "0.004"]
    run_command("run.sh", *options, "--set", "self_training.rounds=0")
    systems = check_results(work_directory)["systems"]
    assert list(systems) == [
        *("pretrained", "seed", "expanded", "self_trained", "taught"),
        *("student", "final", "supervised"),
    ]
    assert systems["pretrained"]["wer"] < 50
    assert systems["final"]["dev_wer"] <= systems["pretrained"]["dev_wer"]
    assert not list(work_directory.glob("exp/**/model.safetensors"))
    resume = ["run.sh", "--stage", "5", "--stop-stage", "5", "--work-dir", work_directory]
    assert "  decoding" not in run_command(*resume).stderr

    # Dev is too small to say which system wins, so the combination is evaluated directly.
    layout = WorkDirectory(work_directory)
    settings = load_saved_settings(layout)
    system_directory = tmp_path / "combined"
    step = EvaluateCombination(
        output_directory=system_directory,
        recognizer=load_training_state(layout.final, settings=settings).best,
        teacher=load_pretrained_teacher(layout, settings),
        dev=layout.corpus.dev,
        test=layout.test,
        settings=settings,
    )
    run_step(step)
    model_directory = shutil.move(system_directory / "model", tmp_path / "moved")
    transcribe = ["local/transcribe.py", "--settings", layout.settings_file]
    run_command(*transcribe, model_directory, layout.test.path, tmp_path / "decoded")
    hypotheses = read_table(tmp_path / "decoded/text")
    assert hypotheses == read_table(system_directory / "test/text")
    assert hypotheses != read_table(layout.systems / "student/test/text")

    words_path = write_text(tmp_path / "words.txt", "zebra")
    run_command("local/add_words.py", model_directory, words_path, tmp_path / "extended")
    extended = load_recognizer(tmp_path / "extended")
    assert isinstance(extended, CombinedRecognizer)
    assert "zebra" in read_table(extended.lang_directory / "words.txt")
    assert read_json(tmp_path / "extended/combination.json", Combiner).preferred_words == ["zebra"]

    run_command(*resume, "--set", "inputs.teacher_model=null")
    assert not is_taught(layout)
