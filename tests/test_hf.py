"""Backend hf, with real pretrained models from the hub, on the demo's speech."""

import itertools
import json
import math
import os
import random
import shutil
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile
import torch
import transformers
from helpers import (
    ROOT,
    check_results,
    make_settings,
    make_utterance,
    run_command,
    write_tables,
    write_text,
)
from huggingface_hub import snapshot_download
from huggingface_hub.utils import are_progress_bars_disabled
from hypothesis import given
from hypothesis import strategies as st

from pyhardmine import load_recognizer
from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import write_json
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.hypotheses import read_hypotheses
from pyhardmine.data.measurement import measure_utterances
from pyhardmine.data.supervision import Origin, Span, TrainingSet, write_supervision
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer
from pyhardmine.recipes import speechocean762
from pyhardmine.recognizers.audio_shards import make_shards
from pyhardmine.recognizers.hf import fine_tuning, loading, transcription
from pyhardmine.recognizers.hf.examples import write_clip_dataset
from pyhardmine.recognizers.hf.inference import (
    align_utterances,
    decode_utterances,
    split_into_clips,
)
from pyhardmine.recognizers.hf.long_transcripts import assign_words, list_reliable_parts
from pyhardmine.recognizers.hf.viterbi import find_best_path
from pyhardmine.recognizers.registry import create_trainer
from pyhardmine.scoring.wer import compute_wer
from pyhardmine.training.checkpoints import Checkpointer
from pyhardmine.training.hub import limit_hub_timeouts

WHISPER = "openai/whisper-tiny"
WAV2VEC2 = "facebook/wav2vec2-base-960h"
ENGLISH = Normalizer("en")
LOADING_SCRIPT = """
import sys, pyhardmine
from pyhardmine.common.errors import UserError
try:
    pyhardmine.load_recognizer("missing/model")
except UserError as error:
    sys.exit(str(error))
"""


def require_hub_model(name):
    """Return the name, or skip the test if the hub is unreachable and the model is not cached."""
    try:
        with limit_hub_timeouts():
            snapshot_download(name, allow_patterns=["config.json"])
    except OSError:
        pytest.skip(f"needs {name} from the hub")
    return name


def load_model(source):
    return loading.load_pretrained_model(str(source), ENGLISH, torch.device("cpu"))


def write_dataset(directory, utterances):
    write_data_directory(directory, {utterance.id: utterance for utterance in utterances})
    write_json(directory / NORMALIZER_FILE, ENGLISH)
    return DataDirectory(directory)


def measure_directory(directory):
    return list(
        measure_utterances(DataDirectory(directory), directory, directory).utterances.values()
    )


def get_process_state():
    """Return the global state that loading, training and decoding change temporarily."""
    return (
        torch.get_num_threads(),
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
        transformers.logging.get_verbosity(),
        transformers.logging.is_progress_bar_enabled(),
        are_progress_bars_disabled(),
    )


@pytest.fixture(scope="module")
def data_root(tmp_path_factory):
    """Data directories dev, test and pool: short sentences of the demo, with their durations."""
    directory = tmp_path_factory.mktemp("data")
    run_command("pyhardmine", "prepare-demo", "--slice", ROOT / "downloads", directory / "all")
    utterances = [
        utterance
        for name in ("labeled", "pool")
        for utterance in measure_directory(directory / "all" / name)
        if 1.5 < utterance.duration < 3.8 and len(utterance.text.split()) > 2
    ]
    write_dataset(directory / "dev", utterances[:6])
    write_dataset(directory / "test", utterances[6:10])
    write_dataset(directory / "pool", utterances[10:22])
    return directory


class EmptyHubHandler(BaseHTTPRequestHandler):
    """Answers 404 and closes the connection, so that every request opens a new one."""

    def do_GET(self):
        self.send_error(HTTPStatus.NOT_FOUND)

    def do_HEAD(self):
        self.server.requested_paths.append(self.path)
        self.send_error(HTTPStatus.NOT_FOUND)


@pytest.fixture
def empty_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyHubHandler) as server:
        server.requested_paths = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@given(st.data())
def test_viterbi_matches_an_exhaustive_search(data):
    flags = data.draw(st.lists(st.booleans(), min_size=1, max_size=4))
    is_optional = np.array(
        [flag and not previous for previous, flag in itertools.pairwise([False, *flags])]
    )
    required_states = set(np.flatnonzero(~is_optional))
    frame_count = data.draw(st.integers(max(1, len(required_states)), 5))
    generator = np.random.default_rng(data.draw(st.integers(0, 99)))
    scores = generator.normal(size=(frame_count, len(is_optional)))
    paths = itertools.combinations_with_replacement(range(len(is_optional)), frame_count)
    valid_paths = [path for path in paths if set(path) >= required_states]
    expected_path = max(valid_paths, key=lambda path: scores[range(frame_count), path].sum())
    assert tuple(find_best_path(scores, is_optional)) == expected_path


def test_long_audio_is_split_at_its_pauses():
    samples = np.random.default_rng(0).normal(size=70_000).astype(np.float32)
    samples[21_000:21_400] = 0
    samples[48_000:48_400] = 0
    clips = list(split_into_clips("u", samples, 1000))
    assert [clip.start for clip in clips] == pytest.approx([0, 21.2, 48.2], abs=0.2)
    assert np.array_equal(np.concatenate([clip.samples for clip in clips]), samples)


@pytest.mark.parametrize(("minutes", "expected_count"), [(1, 1), (59, 1), (90, 3), (6000, 64)])
def test_shards_are_consecutive_and_have_at_least_half_an_hour(minutes, expected_count):
    utterances = [make_utterance(f"u{index:05d}", 60) for index in range(minutes)]
    shards = make_shards({utterance.id: utterance for utterance in utterances})
    assert len(shards) == expected_count
    assert list(itertools.chain.from_iterable(shards)) == utterances
    assert min(map(len, shards)) >= min(minutes, 30)


def test_contiguous_spans_form_one_example_with_their_weights(data_root, tmp_path):
    dev = DataDirectory(data_root / "dev")
    utterance_id = next(iter(dev))
    spans = [
        Span(utterance_id, 0, 0.4, ("a", "[noise]"), Origin.HUMAN, 0.2),
        Span(utterance_id, 0.4, 0.8, ("b", "c"), Origin.HUMAN, 3),
        Span(utterance_id, 1.0, 1.5, ("d",), Origin.HUMAN, 1),
    ]
    write_supervision(tmp_path / "spans.jsonl", spans)
    training_set = TrainingSet(dev, tmp_path / "spans.jsonl")
    dataset = write_clip_dataset(
        [training_set], load_model(require_hub_model(WHISPER)), tmp_path / "audio"
    )
    assert [(example.sample_count, *example.transcript) for example in dataset.examples] == [
        (12800, ["a", "b", "c"], [0.2, 3, 3]),
        (8000, ["d"], [1]),
    ]
    assert len(dataset.read_audio(dataset.examples[1], 8400)) == 8400


def test_words_are_assigned_to_misspelled_and_empty_hypotheses():
    words = ["mwana", "obia", "itsoo", "la", "ngwa"]
    word_ranges = assign_words(words, ["muanaobya", "", "itzolangua"])
    assert [words[word_range] for word_range in word_ranges] == [words[:2], [], words[2:]]


def test_missed_words_at_a_cut_exclude_the_parts_on_both_sides():
    hypotheses = ["pleaseenteryourpasswordfollowedbythepoundkey", "thankyou", "goodbye"]
    assert list_reliable_parts(hypotheses, hypotheses) == [0, 1, 2]
    references = [f"{hypotheses[0]}thatisinvalid", *hypotheses[1:]]
    assert list_reliable_parts(hypotheses, references) == [2]


@pytest.mark.slow
def test_an_utterance_over_30_seconds_is_trained_on_in_parts(data_root, tmp_path):
    utterances = list(DataDirectory(data_root / "pool").values())[:8]
    slot_size = 5 * 16000
    clips = [samples for _, samples, _ in read_utterance_audio(utterances, 16000)]
    padded_clips = [np.pad(clip, (0, slot_size - len(clip))) for clip in clips]
    soundfile.write(tmp_path / "long.wav", np.concatenate(padded_clips), 16000)
    transcripts = [ENGLISH(utterance.text) for utterance in utterances]
    text = " ".join(itertools.chain.from_iterable(transcripts))
    directory = write_tables(
        tmp_path / "input",
        wav_scp=f"right {tmp_path}/long.wav / wrong {tmp_path}/long.wav",
        text=f"right {text} / wrong {'zzz ' * 40}",
    )
    training_set = TrainingSet(write_dataset(tmp_path / "data", measure_directory(directory)))
    model = load_model(require_hub_model(WAV2VEC2))
    dataset = write_clip_dataset([training_set], model, tmp_path / "audio")
    assert list(dataset.skipped) == ["wrong"]
    first, second = dataset.examples
    first_count = math.ceil(first.sample_count / slot_size)
    assert first.transcript.words == list(itertools.chain.from_iterable(transcripts[:first_count]))
    assert " ".join(first.transcript.words + second.transcript.words) == text


@pytest.mark.slow
@pytest.mark.parametrize("name", [WHISPER, pytest.param(WAV2VEC2, marks=pytest.mark.extended)])
def test_a_model_decodes_aligns_and_learns(name, data_root, tmp_path):
    model = load_model(require_hub_model(name))
    dev = DataDirectory(data_root / "dev")
    utterances = list(dev.values())[:2]
    references = {utterance.id: ENGLISH(utterance.text) for utterance in utterances}
    hypotheses = decode_utterances(model, utterances)
    assert compute_wer(references, hypotheses).wer < 50
    for utterance_id, words in hypotheses.items():
        assert all(0 < word.score <= 1 for word in words)
        assert all(0 < word.midpoint < dev[utterance_id].duration for word in words)

    utterance = utterances[0]
    samples, sample_rate = soundfile.read(utterance.source, dtype="float32")
    soundfile.write(tmp_path / "delayed.wav", np.pad(samples, (sample_rate, 0)), sample_rate)
    text = " ".join(references[utterance.id])
    pair_directory = write_tables(
        tmp_path / "pair",
        wav_scp=f"original {utterance.source} / delayed {tmp_path}/delayed.wav",
        text=f"original {text} / delayed {text}",
    )
    alignments = align_utterances(model, measure_directory(pair_directory))
    word_pairs = zip(alignments["original"], alignments["delayed"], strict=True)
    delays = [delayed.midpoint - original.midpoint for original, delayed in word_pairs]
    assert np.median(delays) == pytest.approx(1, abs=0.1)

    new_words = [*references[utterance.id][:-1], "zebra"]

    def compute_negative_log_likelihood(model):
        scored_words = model.transcribe_batch([samples.repeat(2)], [new_words])[0]
        return -sum(np.log(word.score + 1e-30) for word in scored_words)

    labels_path = write_text(tmp_path / "labels", f"{utterance.id} {' '.join(new_words)}")
    training_set = TrainingSet(write_dataset(tmp_path / "single", [utterance]), labels_path)
    settings = make_settings("backend=hf", f"hf.model={name}", "hf.min_steps=12", "jobs.nj=1")
    create_trainer(settings).train([training_set], tmp_path / "model")
    fine_tuned_loss = compute_negative_log_likelihood(load_model(tmp_path / "model/weights"))
    assert fine_tuned_loss < compute_negative_log_likelihood(model) - 3


@pytest.mark.slow
def test_interrupted_fine_tuning_resumes_to_the_same_weights(
    data_root, tmp_path, monkeypatch, caplog
):
    model_assignment = f"hf.model={require_hub_model(WHISPER)}"
    assignments = ["backend=hf", model_assignment, "hf.epochs=1", "hf.min_steps=3", "jobs.nj=1"]
    trainer = create_trainer(make_settings(*assignments))
    utterances = list(DataDirectory(data_root / "dev").values())[:1]
    training_sets = [TrainingSet(write_dataset(tmp_path / "single", utterances))]
    save_checkpoint = Checkpointer.save

    def save_and_interrupt(*arguments):
        save_checkpoint(*arguments)
        raise KeyboardInterrupt

    process_state = get_process_state()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fine_tuning, "CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(Checkpointer, "save", save_and_interrupt)
        trainer.train(training_sets, tmp_path / "resumed")
    trainer.train(training_sets, tmp_path / "resumed")
    assert "from step 1" in caplog.text
    trainer.train(training_sets, tmp_path / "uninterrupted")
    expected_digest = (tmp_path / "uninterrupted/weights.digest").read_text()
    assert (tmp_path / "resumed/weights.digest").read_text() == expected_digest
    assert get_process_state() == process_state
    create_trainer(make_settings(*assignments, "hf.seed=1")).train(training_sets, tmp_path / "seed")
    assert (tmp_path / "seed/weights.digest").read_text() != expected_digest


@pytest.mark.slow
def test_a_hub_model_is_a_teacher_that_loads_once_for_all_shards(data_root, tmp_path, monkeypatch):
    name = require_hub_model(WHISPER)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    process_state = get_process_state()
    teacher = load_recognizer(name, device="cpu", settings=make_settings("jobs.nj=1"))
    dataset = write_dataset(tmp_path / "data", list(DataDirectory(data_root / "dev").values())[:2])

    load_inference_model = loading.load_inference_model
    loaded_sources = []

    def record_and_load(source, *arguments):
        loaded_sources.append(source)
        return load_inference_model(source, *arguments)

    def make_single_utterance_shards(utterances):
        return [[utterance] for utterance in utterances.values()]

    monkeypatch.setattr(loading, "load_inference_model", record_and_load)
    monkeypatch.setattr(transcription, "make_shards", make_single_utterance_shards)
    references = {utterance.id: ENGLISH(utterance.text) for utterance in dataset.values()}
    assert compute_wer(references, teacher.transcribe(dataset)).wer < 50
    assert len(loaded_sources) == 1
    assert get_process_state() == process_state


@pytest.mark.slow
def test_the_recipe_needs_no_labeled_set_or_dictionary(data_root, tmp_path):
    work_directory = tmp_path / "work"
    config = "hf: {min_steps: 4} / self_training: {rounds: 1} / mining: {rounds: 0}"
    options = ["--config", write_text(tmp_path / "quick.yaml", config), "--nj", "1"]
    options += ["--budget-hours", "0.004", "--work-dir", work_directory]
    for name in ("pool", "dev", "test"):
        options += [f"--{name}", data_root / name]
    run_command("run.sh", "--hf-model", require_hub_model(WHISPER), *options)
    results = check_results(work_directory)
    assert results["systems"].keys() == {"seed", "self_trained", "final", "supervised"}
    assert results["systems"]["seed"]["wer"] < 50
    assert results["data"]["labeled"]["hours"] == 0
    assert not list(work_directory.glob("data/lang*"))
    assert not list(work_directory.glob("data/*/feats.scp"))
    assert "dictionary" not in (work_directory / "exp/report/report.md").read_text().lower()
    rerun = run_command("run.sh", "--stage", "3", "--work-dir", work_directory)
    assert "  decoding" not in rerun.stderr

    system_directory = work_directory / "exp/systems/supervised"
    model_directory = shutil.move(system_directory / "model", tmp_path / "moved")
    assert not json.loads((model_directory / "weights/config.json").read_text())["short_windows"]
    output_directory = tmp_path / "decoded"
    run_command(
        "local/transcribe.py", "--nj", "1", model_directory, data_root / "test", output_directory
    )
    assert read_table(output_directory / "text") == read_table(system_directory / "test/text")
    assert any(read_hypotheses(output_directory).values())


def test_errors_name_the_invalid_option_or_model(data_root, tmp_path):
    command = ["run.sh", "--pool", data_root / "pool", "--work-dir", tmp_path / "work"]
    assert "--hf-model" in run_command(*command, status=2).stderr
    command += ["--hf-model", WHISPER]
    assert "--dev DIR" in run_command(*command, status=1).stderr
    command += ["--lm-text", data_root / "pool/text"]
    assert "lm_text" in run_command(*command, status=2).stderr
    with pytest.raises(UserError, match="Give a Whisper or a CTC model"):
        load_model(tmp_path)


def test_a_hub_timeout_of_years_does_not_overflow(empty_hub, tmp_path):
    environment = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{empty_hub.server_port}",
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_ETAG_TIMEOUT": "1500000000",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    result = run_command(sys.executable, "-c", LOADING_SCRIPT, status=1, env=environment)
    assert "Cannot load missing/model" in result.stderr
    # Transformers reports an OverflowError as a missing model too, but before any request.
    assert "/missing/model/resolve/main/config.json" in empty_hub.requested_paths


def test_the_official_speechocean762_is_split_by_speaker(tmp_path):
    corpus_directory = tmp_path / "speechocean762"
    for name in ("train", "test"):
        ids = [f"{name}{number:02d}" for number in range(16)]
        write_tables(
            corpus_directory / name,
            wav_scp=" / ".join(f"{utterance_id}\tWAVE/{utterance_id}.WAV" for utterance_id in ids),
            utt2spk=" / ".join(f"{utterance_id}\t{utterance_id[-2:]}" for utterance_id in ids),
            text=" / ".join(f"{utterance_id}\tWE CALL IT BEAR" for utterance_id in ids),
        )
    speechocean762.prepare_corpus(tmp_path, tmp_path / "data")
    dev = DataDirectory(tmp_path / "data/dev")
    test = DataDirectory(tmp_path / "data/test")
    assert len(DataDirectory(tmp_path / "data/pool")) == 16
    assert list(dev) == ["test00", "test08"]
    assert [int(utterance.speaker) for utterance in test.values()] == [1, 3, 6, 9, 11, 14]
    assert dev["test00"].source == str(corpus_directory / "WAVE/test00.WAV")
