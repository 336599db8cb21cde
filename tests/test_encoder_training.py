"""Backend encoder: the head, its loss, its files, and decoding with it."""

import itertools
import json
import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT, make_settings
from msgspec.structs import replace
from stored.toy_corpus import generate_dataset, write_corpus
from toy_encoders import write_encoder

from pyhardmine import load_recognizer, train_recognizer
from pyhardmine.acoustic.encoder import extraction, optimization
from pyhardmine.acoustic.encoder.batches import CtcExample
from pyhardmine.acoustic.encoder.head import HEAD_FILE, read_head
from pyhardmine.acoustic.encoder.network import GAP_FRAMES, HeadNetwork, compute_ctc_loss
from pyhardmine.acoustic.encoder.reference import TUNED_LAYERS_FILE, read_reference
from pyhardmine.acoustic.encoder.sources import fetch_encoder, resolve_encoder
from pyhardmine.acoustic.encoder.tuned_layers import load_pretrained_layers, read_tuned_layers
from pyhardmine.common.errors import UserError
from pyhardmine.config.loading import load_settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import read_hypotheses
from pyhardmine.data.supervision import Origin, Span, TrainingSet, write_supervision
from pyhardmine.data.tables import read_table
from pyhardmine.decoding.segments import FeatureSegment
from pyhardmine.features.archives import write_compressed_matrix
from pyhardmine.scoring.wer import compute_wer
from pyhardmine.training import devices
from pyhardmine.training.checkpoints import Checkpointer

STORED_DIRECTORY = ROOT / "tests/stored/encoder_1"
TOKEN_COUNT = 4
SOUND_FRAMES = 20


def collapse_path(path):
    return [token for token, _ in itertools.groupby(path) if token != 0]


def test_loss_sums_the_paths_of_each_segment():
    generator = torch.Generator().manual_seed(0)
    logits = [
        torch.randn(length, 3, generator=generator, requires_grad=True) for length in (5, 3, 2)
    ]
    targets = [[1, 1, 2], [2, 2], []]
    expected_loss = 0
    for segment_logits, target in zip(logits, targets, strict=True):
        probabilities = segment_logits.softmax(1)
        frames = list(range(len(probabilities)))
        paths = itertools.product(range(3), repeat=len(frames))
        valid_paths = [list(path) for path in paths if collapse_path(path) == target]
        expected_loss -= sum(probabilities[frames, path].prod() for path in valid_paths).log()
    loss = compute_ctc_loss(logits, targets)
    torch.testing.assert_close(loss, expected_loss)
    torch.testing.assert_close(
        torch.autograd.grad(loss, logits), torch.autograd.grad(expected_loss, logits)
    )


def test_decoding_computes_the_logits_of_training_whatever_the_neighboring_segment():
    with devices.configure_torch(seed=0), torch.no_grad():
        network = HeadNetwork(input_size=6, width=8, block_count=2, token_count=TOKEN_COUNT)
        for parameter in network.parameters():
            parameter.normal_(std=0.5)
        inputs = torch.randn(30, 6)
        frame_mask = torch.ones(30, 1)
        frame_mask[10 : 10 + GAP_FRAMES] = 0
        expected_logits = network(inputs, frame_mask, torch.ones(2, 30, 8))
    head = optimization.convert_network(network)
    for frames in (slice(10), slice(10 + GAP_FRAMES, None)):
        logits = head.compute_logits(inputs[frames].numpy())
        np.testing.assert_allclose(logits, expected_logits[frames], atol=1e-4)


@pytest.fixture
def two_sounds(tmp_path):
    """Features of two sounds in succession, and a function that supervises them."""
    features = np.zeros((2 * SOUND_FRAMES, 32), np.float32)
    features[9:11, :8] = features[9:11, 16:24] = 1
    features[29:31, 8:16] = features[29:31, 24:] = 1
    with (tmp_path / "feats.ark").open("wb") as stream:
        write_compressed_matrix(stream, features)

    def make_example(tokens, weights=(1.0, 1.0)):
        segment = FeatureSegment(
            utterance_id="u",
            cmvn_entry="",
            feature_entry=f"{tmp_path / 'feats.ark'}:0",
            frame_count=len(features),
            weight_runs=tuple((weight, SOUND_FRAMES) for weight in weights),
        )
        return CtcExample(segment, tokens)

    return features, make_example


def fit_head(examples, output_directory, *assignments, initial_directory=None, reference=None):
    settings = make_settings(
        "encoder={width: 16, blocks: 1, epochs: 0.001, student_epochs: null, min_steps: 8}",
        "jobs.nj=1",
        *assignments,
    )
    output_directory.mkdir(exist_ok=True)
    optimization.optimize_head(
        examples,
        output_directory,
        token_count=TOKEN_COUNT,
        initial_directory=initial_directory,
        reference=reference,
        encoder_settings=settings.encoder,
        job_settings=settings.jobs,
    )
    return read_head(output_directory / HEAD_FILE)


@pytest.mark.parametrize(
    ("first_weights", "second_weights", "expected_tokens"),
    [((1.0, 0.1), (0.1, 1.0), [1, 3]), ((0.1, 1.0), (1.0, 0.1), [3, 2])],
)
def test_the_heavier_of_two_conflicting_labels_is_learned_for_each_word(
    two_sounds, tmp_path, first_weights, second_weights, expected_tokens
):
    features, make_example = two_sounds
    examples = [make_example([1, 2], first_weights), make_example([3, 3], second_weights)]
    head = fit_head(examples, tmp_path, "encoder.min_steps=120")
    best_tokens = head.compute_logits(features).argmax(axis=1)
    assert collapse_path(best_tokens) == expected_tokens


def test_training_depends_on_the_seed_but_not_on_threads_or_interruptions(
    two_sounds, tmp_path, monkeypatch
):
    _, make_example = two_sounds
    examples = [make_example([1, 2])] * 5
    expected = fit_head(examples, tmp_path / "expected").arrays
    other_seed = fit_head(examples, tmp_path / "seed", "encoder.seed=1").arrays
    assert not np.array_equal(other_seed["input.weight"], expected["input.weight"])

    save_checkpoint = Checkpointer.save
    saved_steps = []

    def interrupt_after_step_3(checkpointer, completed_steps, loss):
        save_checkpoint(checkpointer, completed_steps, loss)
        saved_steps.append(completed_steps)
        if completed_steps == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(optimization, "CHECKPOINT_INTERVAL_SECONDS", -1)
    monkeypatch.setattr(Checkpointer, "save", interrupt_after_step_3)
    with pytest.raises(KeyboardInterrupt):
        fit_head(examples, tmp_path / "resumed", "jobs.nj=3")
    np.testing.assert_equal(fit_head(examples, tmp_path / "resumed", "jobs.nj=2").arrays, expected)
    assert saved_steps == list(range(1, 9))


def test_training_continues_from_a_head_of_the_same_shape(two_sounds, tmp_path):
    _, make_example = two_sounds
    examples = [make_example([1, 2])]
    initial_weights = fit_head(examples, tmp_path, "encoder.seed=1").arrays["input.weight"]
    options = {"initial_directory": tmp_path}
    head = fit_head(examples, tmp_path / "same", "encoder.min_steps=1", **options)
    np.testing.assert_allclose(head.arrays["input.weight"], initial_weights, atol=0.01)
    head = fit_head(examples, tmp_path / "wider", "encoder.width=24", **options)
    assert head.arrays["input.weight"].shape == (24, 32)


def test_tuned_layers_are_trained_stored_and_continued(two_sounds, tmp_path):
    features, make_example = two_sounds
    examples = [make_example([1, 2])]
    directory = write_encoder(tmp_path / "whisper", "whisper", hidden_size=16)
    settings = make_settings(f"encoder={{model: {directory}, tuned_layers: 1}}")
    reference = resolve_encoder(settings.encoder)
    assert (reference.layers, reference.tuned_layers) == (1, 1)

    def read_outputs(name):
        layers = read_tuned_layers(tmp_path / name / TUNED_LAYERS_FILE, reference)
        return layers.transform_features(features)

    pretrained_outputs = load_pretrained_layers(reference).transform_features(features)
    fit_head(examples, tmp_path / "first", "encoder.min_steps=40", reference=reference)
    options = {"reference": reference, "initial_directory": tmp_path / "first"}
    fit_head(examples, tmp_path / "next", "encoder.min_steps=1", **options)
    first_change = np.abs(read_outputs("first") - pretrained_outputs).mean()
    assert np.abs(read_outputs("next") - read_outputs("first")).mean() < first_change / 10

    (tmp_path / "next" / TUNED_LAYERS_FILE).write_text("truncated")
    with pytest.raises(UserError, match="damaged"):
        read_outputs("next")


def test_format_1_gives_the_stored_log_likelihoods(monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: False)
    reference = replace(read_reference(STORED_DIRECTORY), model=str(STORED_DIRECTORY / "whisper"))
    encoder = extraction.load_encoder(
        fetch_encoder(reference), reference.layers, torch.device("cpu")
    )
    samples = np.frombuffer(generate_dataset("test")["test0-00"].pcm, "<i2") / np.float32(32768)
    features = encoder.encode_samples(extraction.prepare_waveform(samples, 8000))
    log_likelihoods = read_head(STORED_DIRECTORY / HEAD_FILE).compute_log_likelihoods(features)
    expected = np.load(STORED_DIRECTORY / "log_likelihoods.npy")
    np.testing.assert_allclose(log_likelihoods, expected, atol=0.02)


def test_damaged_and_newer_model_files_are_rejected(tmp_path):
    path = tmp_path / HEAD_FILE
    arrays = dict(np.load(STORED_DIRECTORY / HEAD_FILE))
    np.savez(path, **(arrays | {"format": 2}))
    with pytest.raises(UserError, match=r"has format 2.*Upgrade pyhardmine"):
        read_head(path)
    for damaged_array in (np.zeros((3, 5)), np.array([{"pickled": "object"}])):
        np.savez(path, **(arrays | {"input.weight": damaged_array}))
        with pytest.raises(UserError, match="damaged"):
            read_head(path)
    (tmp_path / "encoder.json").write_text(json.dumps({"format": 3, "layers": [1, 2]}))
    with pytest.raises(UserError, match=r"has format 3.*Upgrade pyhardmine"):
        read_reference(tmp_path)


def write_phrase_supervision(path):
    """Supervise two phrases of each labeled toy utterance, which omit its third word."""
    spans = []
    for utterance_id, utterance in generate_dataset("labeled").items():
        texts = tuple(word.text for word in utterance.words)
        midpoints = [word.midpoint for word in utterance.words]
        cuts = [(first + second) / 2 for first, second in itertools.pairwise(midpoints)]
        spans.append(Span(utterance_id, 0, cuts[1], texts[:2], Origin.HUMAN, weight=3))
        if len(texts) > 3:
            end = len(utterance.pcm) / 2 / 8000
            spans.append(Span(utterance_id, cuts[2], end, texts[3:], Origin.HUMAN, weight=3))
    # The first utterance gets more letters than frames.
    spans = [span for span in spans if span.utterance_id != "labeled0-00"]
    spans.append(Span("labeled0-00", 0, 0.3, ("kama",) * 5, Origin.HUMAN))
    write_supervision(path, spans)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("tuned_layer_count", [0, 1])
def test_a_head_trained_on_phrases_decodes_and_times_words_after_export(
    tmp_path, tuned_layer_count
):
    write_corpus(tmp_path)
    overrides = {
        "backend": "encoder",
        "jobs.nj": 1,
        "encoder.model": write_encoder(tmp_path / "whisper", "whisper", hidden_size=48),
        "encoder.layers": 1,
        "encoder.tuned_layers": tuned_layer_count,
        "encoder.width": 48,
        "encoder.min_steps": 150,
        "features.sample_rate": 8000 if tuned_layer_count else 16000,
    }
    settings = load_settings("tiny", overrides=overrides)
    labeled = DataDirectory(tmp_path / "labeled")
    training_set = TrainingSet(labeled, write_phrase_supervision(tmp_path / "phrases.jsonl"))
    recognizer = train_recognizer([training_set], tmp_path / "model", settings=settings)
    assert list(read_table(tmp_path / "model/skipped")) == ["labeled0-00"]
    assert not (tmp_path / "model/gmm").exists()
    assert bool(list(tmp_path.glob("model/data/1/*_narrowband"))) == (tuned_layer_count == 0)

    recognizer.export(tmp_path / "exported", weights=recognizer.metadata.weights)
    shutil.rmtree(tmp_path / "model")
    hypotheses = load_recognizer(tmp_path / "exported").transcribe(labeled)
    assert compute_wer(labeled, hypotheses).wer < 25
    midpoint_errors = [
        abs(word.midpoint - expected_word.midpoint)
        for utterance_id, utterance in generate_dataset("labeled").items()
        for word, expected_word in zip(hypotheses[utterance_id], utterance.words, strict=False)
        if word.text == expected_word.text
    ]
    assert np.median(midpoint_errors) < 0.08


@pytest.mark.slow
def test_whisper_tiny_learns_real_speech_and_aligns_like_the_gmm(tiny_run, tiny_inputs, tmp_path):
    overrides = {"backend": "encoder", "encoder.model": "openai/whisper-tiny", "jobs.nj": 1}
    settings = load_settings("tiny", overrides=overrides)
    try:
        reference = resolve_encoder(settings.encoder)
    except UserError:
        pytest.skip("needs openai/whisper-tiny from the hub")
    lang_directory = shutil.copytree(tiny_run / "data/lang_large", tmp_path / "lang")
    recognizer = train_recognizer(
        [tiny_inputs / "labeled"],
        tmp_path / "model",
        settings=settings,
        lang_directory=lang_directory,
    )
    assert read_reference(tmp_path / "model") == reference
    assert len(reference.revision) == 40
    test = DataDirectory(tiny_run / "data/test")
    assert compute_wer(test, recognizer.transcribe(DataDirectory(tiny_inputs / "test"))).wer < 60

    labeled = DataDirectory(tmp_path / "model/data/1")
    recognizer.align(labeled, tmp_path / "encoder_times")
    gmm_labeled = DataDirectory(tiny_run / "data/labeled")
    load_recognizer(tiny_run / "exp/seed").align(gmm_labeled, tmp_path / "gmm_times")
    encoder_times = read_hypotheses(tmp_path / "encoder_times")
    midpoint_errors = [
        abs(word.midpoint - gmm_word.midpoint)
        for utterance_id, gmm_words in read_hypotheses(tmp_path / "gmm_times").items()
        for word, gmm_word in zip(encoder_times[utterance_id], gmm_words, strict=True)
    ]
    assert np.median(midpoint_errors) < 0.1
