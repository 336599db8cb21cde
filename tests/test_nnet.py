"""The network on synthetic frames, and backend nnet on preset tiny's speech."""

import shutil
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from helpers import ROOT, read_results, run_command, write_text
from hypothesis import given
from hypothesis import strategies as st

from pyhardmine.acoustic.nnet import optimization
from pyhardmine.acoustic.nnet.adaptation import (
    IDENTITY_TRANSFORM,
    AdaptationData,
    apply_transform,
    compute_delta_features,
    fit_adaptation_target,
)
from pyhardmine.acoustic.nnet.batches import FrameDataset
from pyhardmine.acoustic.nnet.examples import FRAME_DTYPE, HUMAN_CONTEXT_FRAMES, split_by_origin
from pyhardmine.acoustic.nnet.model import NnetAcousticModel
from pyhardmine.acoustic.nnet.muon import orthogonalize_matrix
from pyhardmine.acoustic.nnet.network import (
    KERNEL_SIZE,
    AcousticNetwork,
    DepthwiseConvolution,
    NetworkShape,
    read_network,
    write_network,
)
from pyhardmine.acoustic.nnet.plan import CHUNK_FRAMES, TrainingPlan
from pyhardmine.acoustic.nnet.sequence_loss import BigramMmiLoss
from pyhardmine.common.errors import UserError
from pyhardmine.data.hypotheses import read_hypotheses
from pyhardmine.data.tables import read_transcripts
from pyhardmine.features.front_ends import CEPSTRUM_COUNT
from pyhardmine.training import devices
from pyhardmine.training.schedules import LinearSchedule

PHONE_COUNT = 8
PDF_COUNT = 2 * PHONE_COUNT
PHONE_MEANS = np.random.default_rng(0).normal(0, 1, (PHONE_COUNT, CEPSTRUM_COUNT))
PLAN = TrainingPlan(
    max_pdf_count=PDF_COUNT,
    width=16,
    block_count=3,
    batch_size=16,
    step_count=30,
    augmentation_strength=1,
    sample_rate=8000,
)
TRAINING_SCRIPT = """
import pathlib, sys, test_nnet
test_nnet.optimization.CHECKPOINT_INTERVAL_SECONDS = 0
test_nnet.train_parameters(*map(pathlib.Path, sys.argv[1:]))
"""


def make_frames(speaker_index, phone_count=400):
    """Return aligned frames, in which pdf 2p is phone p's self-loop and pdf 2p + 1 enters it."""
    generator = np.random.default_rng(speaker_index)
    durations = generator.integers(2, 6, phone_count)
    phones = np.cumsum(generator.integers(1, PHONE_COUNT, phone_count)) % PHONE_COUNT
    frame_phones = np.repeat(phones, durations)
    noise = generator.normal(0, 0.7, (len(frame_phones), 3, CEPSTRUM_COUNT))
    is_entry = np.diff(frame_phones, prepend=-1) != 0
    frames = np.zeros(len(frame_phones), FRAME_DTYPE)
    frames["cepstra"] = PHONE_MEANS[frame_phones][:, None] + noise
    frames["transition_id"] = 2 * frame_phones + 1 + is_entry
    frames["weight"] = 1
    frames["speaker_index"] = speaker_index
    return frames


def make_adaptation_data(frames, distortion=IDENTITY_TRANSFORM):
    cepstra = apply_transform(frames["cepstra"].astype(np.float32), distortion)
    weights = np.ones(len(frames), np.float32)
    return AdaptationData(compute_delta_features(cepstra), frames["transition_id"] - 1, weights)


def create_batch_function(examples_directory):
    """Return a function from a step to its batch."""
    dataset = FrameDataset(examples_directory)
    target = fit_adaptation_target([data for _, data in dataset.iterate_speakers()], PDF_COUNT)
    speaker_transforms = dataset.estimate_speaker_transforms(target)
    return partial(dataset.make_batch, plan=PLAN, speaker_transforms=speaker_transforms)


def train_parameters(
    examples_directory, output_directory, thread_count=1, initial_network_path=None, plan=PLAN
):
    """Train a network, and return its parameters as one vector."""
    optimization.optimize_network(
        plan,
        examples_directory,
        output_directory,
        initial_network_path=initial_network_path,
        thread_count=thread_count,
        gpu_request=False,
    )
    network = read_network(output_directory / "network.npz")
    return torch.cat([parameter.flatten() for parameter in network.parameters()])


@pytest.fixture(scope="module")
def examples_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    write_text(directory / "outputs", " ".join(map(str, ["all", *range(PDF_COUNT)])))
    make_frames(1, 100).tofile(directory / "1.human")
    pseudo_labeled_frames = make_frames(2, 4000)
    pseudo_labeled_frames["weight"] = 0.5
    pseudo_labeled_frames.tofile(directory / "1.automatic")
    return directory


def test_batches_keep_phone_entries_and_a_fraction_of_human_labels(examples_directory):
    make_batch = create_batch_function(examples_directory)
    for step in range(20):
        cepstra, pdf_ids, weights = make_batch(step)
        assert cepstra.shape == (PLAN.batch_size, 3 * CHUNK_FRAMES, CEPSTRUM_COUNT)
        assert (weights[:, 0] == 1).sum() == 2
        is_new_phone = np.diff(pdf_ids // 2) != 0
        assert (pdf_ids[:, 1:] % 2 == 1)[is_new_phone].all()
    repeated_batch = create_batch_function(examples_directory)(7)
    assert np.array_equal(repeated_batch.cepstra, make_batch(7).cepstra)


def test_a_human_phrase_is_weighted_once_and_keeps_its_context():
    frames = make_frames(1)
    human, automatic = split_by_origin(frames, np.array([[20, 30], [30, 50]])).values()
    expected_frames = frames[20 - HUMAN_CONTEXT_FRAMES : 50 + HUMAN_CONTEXT_FRAMES]
    assert (human["cepstra"] == expected_frames["cepstra"]).all()
    assert human["weight"].sum() == 30
    assert automatic["weight"].sum() == len(frames) - 30

    human, automatic = split_by_origin(frames, np.array([[0, 9999]])).values()
    assert (len(human), len(automatic)) == (len(frames), 0)


def test_adaptation_reverses_an_affine_distortion():
    target = fit_adaptation_target([make_adaptation_data(make_frames(1, 2000))], PDF_COUNT)
    frames = make_frames(2, 2000)
    noise = np.random.default_rng(0).normal(0, 0.08, IDENTITY_TRANSFORM.shape)
    original = make_adaptation_data(frames)
    distorted = make_adaptation_data(frames, IDENTITY_TRANSFORM + noise)
    adapted_original = original.features @ target.estimate_transform(original).T
    adapted_distorted = distorted.features @ target.estimate_transform(distorted).T
    unadapted_error = np.mean((original.features - distorted.features) ** 2)
    assert np.mean((adapted_original - adapted_distorted) ** 2) < 0.3 * unadapted_error

    two_frames = AdaptationData._make(array[:2] for array in distorted)
    assert target.estimate_transform(two_frames) == pytest.approx(IDENTITY_TRANSFORM, abs=0.1)


@pytest.mark.parametrize("shape", [(16, 32), (32, 16)])
def test_muon_updates_are_nearly_orthogonal(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    singular_values = torch.linalg.svdvals(orthogonalize_matrix(matrix))
    assert singular_values.numpy() == pytest.approx(1, abs=0.35)


def test_the_schedule_warms_up_holds_and_decays():
    schedule = LinearSchedule(step_count=10, warmup_steps=4, decay_fraction=0.5)
    expected_scales = [0.25, 0.5, 0.75, 1, 1, 1, 0.8, 0.6, 0.4, 0.2]
    assert [schedule.get_scale(step) for step in range(10)] == pytest.approx(expected_scales)


@pytest.mark.parametrize("seed", range(3))
def test_the_mmi_gradient_matches_a_sum_over_all_paths(seed):
    generator = torch.Generator().manual_seed(seed)
    scores = torch.randn(1, 5, 3, generator=generator, requires_grad=True)
    bigram = torch.randn(3, 3, generator=generator).softmax(1)
    alignment = torch.randint(3, (5,), generator=generator)
    paths = torch.tensor(list(product(range(3), repeat=5)))
    acoustic_scores = scores[0, range(5), paths].sum(1)
    transition_scores = bigram[paths[:, :-1], paths[:, 1:]].log().sum(1)
    numerator = scores[0, range(5), alignment].sum()
    ((acoustic_scores + transition_scores).logsumexp(0) - numerator).backward()

    one_hot_targets = torch.eye(3)[alignment][None]
    gradient = BigramMmiLoss(bigram).compute_gradient(scores.detach(), one_hot_targets)
    assert torch.allclose(gradient, scores.grad, atol=1e-4)


def test_the_convolution_gradient_matches_finite_differences():
    shapes = [(2, 9, 3), (3, 1, 1, KERNEL_SIZE)]
    inputs = [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(DepthwiseConvolution.apply, inputs)


@given(st.integers(1, 40), st.integers(1, 7))
def test_any_input_length_is_subsampled_by_three(frame_count, block_count):
    network = AcousticNetwork(NetworkShape(8, block_count, 5))
    logits = network(torch.zeros(1, frame_count, CEPSTRUM_COUNT))
    assert logits.shape == (1, (frame_count + 2) // 3, 5)


def test_training_learns_and_does_not_depend_on_the_thread_count(examples_directory, tmp_path):
    assert torch.equal(
        train_parameters(examples_directory, tmp_path / "a"),
        train_parameters(examples_directory, tmp_path / "b", thread_count=3),
    )
    frames = make_frames(3)
    cepstra = torch.tensor(frames["cepstra"].astype(np.float32)).reshape(1, -1, CEPSTRUM_COUNT)
    predicted_pdf_ids = read_network(tmp_path / "a/network.npz")(cepstra)[0].argmax(-1).numpy()
    assert (predicted_pdf_ids // 2 == (frames["transition_id"] - 1) // 2).mean() > 0.8


def test_training_in_bfloat16_is_close_to_float32(examples_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: False)
    float32_parameters = train_parameters(examples_directory, tmp_path / "a")
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: True)
    bfloat16_parameters = train_parameters(examples_directory, tmp_path / "b")
    assert torch.cosine_similarity(float32_parameters, bfloat16_parameters, 0) > 0.9


def test_training_depends_on_the_seed(examples_directory, tmp_path):
    first, second = (
        train_parameters(
            examples_directory, tmp_path / str(seed), plan=replace(PLAN, step_count=2, seed=seed)
        )
        for seed in (0, 1)
    )
    assert not torch.equal(first, second)


def test_a_warm_start_continues_from_the_initial_network(examples_directory, tmp_path):
    initial_parameters = train_parameters(examples_directory, tmp_path / "a")
    continued_parameters = train_parameters(
        examples_directory,
        tmp_path / "b",
        initial_network_path=tmp_path / "a/network.npz",
        plan=replace(PLAN, step_count=1),
    )
    assert 0 < (continued_parameters - initial_parameters).abs().max() < 0.01


def test_killed_training_resumes_to_the_same_parameters(examples_directory, tmp_path, caplog):
    command = [sys.executable, "-c", TRAINING_SCRIPT, examples_directory, tmp_path / "killed"]
    with subprocess.Popen(command, cwd=ROOT / "tests") as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoint").exists():
            time.sleep(0.005)
        process.kill()
    assert torch.equal(
        train_parameters(examples_directory, tmp_path / "killed"),
        train_parameters(examples_directory, tmp_path / "uninterrupted"),
    )
    assert "from step" in caplog.text


def test_training_and_scoring_restore_torch_state(examples_directory, tmp_path):
    cepstra = make_frames(3)["cepstra"].astype(np.float32).reshape(-1, CEPSTRUM_COUNT)
    with devices.configure_torch(thread_count=3, seed=7):
        random_state = torch.get_rng_state()
        train_parameters(examples_directory, tmp_path, plan=replace(PLAN, step_count=2))
        model = NnetAcousticModel(tmp_path).adapt_to_speaker([cepstra])
        assert model.compute_log_likelihoods(cepstra).shape == (len(cepstra) // 3, PDF_COUNT)
        assert torch.get_num_threads() == 3
        assert torch.equal(torch.get_rng_state(), random_state)


def test_the_keys_of_a_stored_network_are_those_of_format_1(tmp_path):
    write_network(tmp_path / "network.npz", AcousticNetwork(NetworkShape(8, 1, 4)))
    layers = ["entry", "blocks.0.norm", "blocks.0.widen", "blocks.0.narrow", "norm", "exit"]
    expected_keys = {f"{layer}.{name}" for layer in layers for name in ("weight", "bias")}
    expected_keys |= {"format", "shape", "blocks.0.mix"}
    expected_keys |= {"log_priors", "means", "precisions", "importance"}
    with np.load(tmp_path / "network.npz") as archive:
        assert set(archive) == expected_keys


def test_a_damaged_or_pickled_network_is_rejected(tmp_path):
    path = tmp_path / "network.npz"
    write_network(path, AcousticNetwork(NetworkShape(8, 1, 4)))
    content = path.read_bytes()
    for size in (0, 10, len(content) // 2):
        path.write_bytes(content[:size])
        with pytest.raises(UserError, match="damaged"):
            read_network(path)
    np.savez(path, format=np.array([print], object))
    with pytest.raises(UserError, match="damaged"):
        read_network(path)


@pytest.mark.slow
@pytest.mark.extended
def test_the_recipe_runs_with_networks(tiny_run, tiny_inputs, tmp_path):
    work_directory = shutil.copytree(tiny_run, tmp_path / "it's $(id)", symlinks=True)
    options = ["--work-dir", work_directory, "--stage", 2]
    for assignment in ("backend=nnet", "self_training.expansion_rounds=1", "mining.rounds=1"):
        options += ["--set", assignment]
    assert "combined" in run_command("run.sh", *options).stderr
    rounds = read_results(work_directory)["self_training"]["large"]["rounds"]
    assert rounds[-1]["backend"] == "nnet"
    supervision = (work_directory / "exp/final/self_train/taught/1.jsonl").read_text()
    assert '"human","weight":3' in supervision

    system_directory = work_directory / "exp/systems/supervised"
    model_directory = shutil.copytree(system_directory / "model", tmp_path / "moved")
    expected_transcripts = read_transcripts(system_directory / "test/text")
    command = ["local/transcribe.py", "--settings", work_directory / "settings.yaml"]
    result = run_command(*command, model_directory, tiny_inputs / "test", tmp_path / "decoded")
    assert "Decoding graph" not in result.stderr
    assert read_transcripts(tmp_path / "decoded/text") == expected_transcripts
    assert any(expected_transcripts.values())

    run_command(*command, "--align", model_directory, tiny_inputs / "labeled", tmp_path / "aligned")
    alignments = read_hypotheses(tmp_path / "aligned")
    references = read_transcripts(work_directory / "data/labeled/text")
    aligned_count = sum(
        words == references[utterance_id] for utterance_id, words in alignments.transcripts.items()
    )
    assert aligned_count > 0.8 * len(references)
    assert (alignments.durations > 0.029).all()
