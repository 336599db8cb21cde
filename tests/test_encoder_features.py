"""Backend encoder: finding a pretrained encoder, running it, and caching its features."""

import json
import os
import platform
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
from helpers import make_settings, make_utterance, run_command, write_noise_audio, write_text
from huggingface_hub import constants as hub_constants
from hypothesis import given
from hypothesis import strategies as st
from toy_encoders import LAYER_COUNT, write_encoder

from pyhardmine.acoustic.encoder import extraction
from pyhardmine.acoustic.encoder.front_ends import make_front_end
from pyhardmine.acoustic.encoder.packing import encode_group, group_consecutive
from pyhardmine.acoustic.encoder.sources import MODEL_TYPES, fetch_encoder, resolve_encoder
from pyhardmine.common.errors import UserError
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.features import extraction as feature_extraction
from pyhardmine.features.archives import read_feature_entry, scan_archive, write_compressed_matrix
from pyhardmine.features.store import FeatureCache, write_subset
from pyhardmine.pipeline.configuration import OptionError, configure_run
from pyhardmine.training import devices
from pyhardmine.training.quantization import BLOCK_ROW_COUNT, QuantizedLinear

CPU = torch.device("cpu")
BOTH_ALTERNATIVES = "a local directory that holds the model, or use --preset scratch"


@pytest.fixture(scope="module")
def whisper_directory(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("whisper"), "whisper")


@pytest.fixture
def offline_hub_cache(tmp_path, monkeypatch):
    """An empty Hugging Face cache, with every request disabled."""
    monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


def resolve_model(model, *assignments):
    return resolve_encoder(make_settings(f"encoder.model={model}", *assignments).encoder)


def make_noise(seconds):
    return np.random.default_rng(0).uniform(-0.2, 0.2, round(seconds * 16000)).astype(np.float32)


def write_noise_dataset(directory, utterance_ids):
    utterances = {}
    for utterance_id in utterance_ids:
        seconds = 0.5 + 0.13 * int(utterance_id[1:])
        audio_path = write_noise_audio(directory / f"audio/{utterance_id}.wav", seconds)
        utterances[utterance_id] = make_utterance(utterance_id, seconds, source=audio_path)
    write_data_directory(directory, utterances)
    return DataDirectory(directory)


def compute_cached_features(front_end, dataset, job_count):
    front_end.prepare_features(dataset, 16000, make_settings(f"jobs.nj={job_count}").jobs)
    entries = FeatureCache(dataset, front_end).read_index().feature_entries
    return {utterance_id: read_feature_entry(entry) for utterance_id, entry in entries.items()}


@pytest.mark.parametrize(
    ("model_type", "options"),
    [(model_type, {}) for model_type in MODEL_TYPES]
    + [("wav2vec2", {"do_stable_layer_norm": True}), ("wav2vec2-bert", {"add_adapter": True})],
)
def test_features_are_the_hidden_states_of_the_chosen_layer(
    tmp_path, monkeypatch, model_type, options
):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: False)
    directory = write_encoder(tmp_path, model_type, **options)
    assert resolve_model(directory).layers == 2
    expected_count = LAYER_COUNT if model_type == "whisper" else 2
    assert resolve_model(directory, "encoder.layers=null").layers == expected_count
    encoder = extraction.load_encoder(directory, 2, CPU)
    samples = make_noise(1)
    features = encoder.encode_samples(samples)
    assert features.shape == (25, 64)

    model = transformers.AutoModel.from_pretrained(directory).eval()
    padded_samples = np.pad(samples, (0, 320 * encoder.padding_frames))
    inputs = transformers.AutoFeatureExtractor.from_pretrained(directory)(
        padded_samples, sampling_rate=16000, padding="longest", return_tensors="pt"
    )
    if model_type == "whisper":
        model = model.encoder
        model.config.max_source_positions = 50 + encoder.padding_frames
        positions = model.embed_positions.weight[: model.config.max_source_positions]
        model.embed_positions = torch.nn.Embedding.from_pretrained(positions)
    with torch.no_grad():
        expected = model(inputs[model.main_input_name], output_hidden_states=True).hidden_states[2]
    np.testing.assert_allclose(features.reshape(50, 32), expected[0, :50], atol=1e-4)

    for seconds, expected_frame_count in [(0, 1), (0.01, 1), (0.041, 2)]:
        features = encoder.encode_samples(extraction.prepare_waveform(make_noise(seconds), 16000))
        assert features.shape == (expected_frame_count, 64)
        assert np.isfinite(features).all()
    assert encoder.encode_samples(extraction.prepare_waveform(samples, 8000)).shape == (50, 64)


@pytest.mark.parametrize("seconds", [29.48, 29.52, 76.4])
def test_windows_of_a_long_utterance_keep_their_frames_in_place(
    whisper_directory, monkeypatch, seconds
):
    def get_first_samples(samples):
        assert len(samples) <= 29.5 * 16000
        return samples[::320, None]

    encoder = extraction.load_encoder(whisper_directory, 1, CPU)
    samples = make_noise(seconds)
    assert len(encoder.encode_samples(samples)) == round(seconds / 0.04)
    monkeypatch.setattr(encoder, "_encode_window", get_first_samples)
    np.testing.assert_array_equal(encoder.encode_samples(samples).ravel(), samples[::320])


@pytest.mark.parametrize("model_type", ["whisper", "wav2vec2-bert", "wav2vec2"])
def test_unpacked_features_depend_on_neither_threads_nor_other_utterances(
    tmp_path, monkeypatch, model_type
):
    directory = write_encoder(tmp_path / "encoder", model_type)
    front_end = make_front_end(resolve_model(directory, "encoder.pack=false"))
    utterance_ids = [f"u{number}" for number in range(6)]
    expected = compute_cached_features(
        front_end, write_noise_dataset(tmp_path / "all", utterance_ids), 1
    )
    monkeypatch.setattr(feature_extraction, "compute_shard_count", lambda _: 2)
    dataset = write_noise_dataset(tmp_path / "some", utterance_ids[1:])
    actual = compute_cached_features(front_end, dataset, 3)
    assert len(list(dataset.path.glob("encoder_*/ark-*/feats.*.ark"))) == 2
    assert list(actual) == utterance_ids[1:]
    for utterance_id, features in actual.items():
        np.testing.assert_array_equal(features, expected[utterance_id])


def test_packed_features_do_not_depend_on_the_job_count(whisper_directory, tmp_path):
    front_end = make_front_end(resolve_model(whisper_directory))
    assert front_end.name.endswith("_packed")
    utterance_ids = [f"u{number}" for number in (1, 90, 100, 110, 120)]
    expected, actual = (
        compute_cached_features(front_end, write_noise_dataset(tmp_path / name, utterance_ids), nj)
        for name, nj in [("serial", 1), ("parallel", 3)]
    )
    np.testing.assert_equal(actual, expected)


@given(st.lists(st.integers(1, 12), max_size=12))
def test_packing_returns_each_waveform_its_own_frames(frame_counts):
    waveforms = [np.arange(4 * count) + 100 * index for index, count in enumerate(frame_counts)]

    def encode(samples):
        assert len(samples) <= max(32, 4 * max(frame_counts))
        return samples.reshape(-1, 4)

    matrices = [
        matrix
        for group in group_consecutive(waveforms, 32, get_size=len)
        for matrix in encode_group(group, encode)
    ]
    np.testing.assert_equal([matrix.ravel() for matrix in matrices], waveforms)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="quantization is for x86")
@pytest.mark.parametrize("output_size", [48, BLOCK_ROW_COUNT + 48])
def test_quantization_is_accurate_for_frames_of_any_magnitude(output_size):
    with devices.configure_torch(seed=0), torch.no_grad():
        linear = torch.nn.Linear(64, output_size)
        frames = torch.randn(1, 5, 64) * torch.tensor([0, 0.01, 1, 100, 1e4])[:, None]
        expected = linear(frames)
        errors = (QuantizedLinear(linear)(frames) - expected).norm(dim=2) / expected.norm(dim=2)
    assert errors.max() < 0.02


def test_interrupted_extraction_resumes_at_the_unfinished_shard(
    whisper_directory, tmp_path, monkeypatch
):
    encode_waveforms = extraction.encode_waveforms
    started_shards = []

    def interrupt_second_shard(*arguments):
        started_shards.append(arguments)
        features = encode_waveforms(*arguments)
        yield next(features)
        if len(started_shards) == 2:
            features.close()
            raise KeyboardInterrupt
        yield from features

    monkeypatch.setattr(extraction, "encode_waveforms", interrupt_second_shard)
    monkeypatch.setattr(feature_extraction, "compute_shard_count", lambda _: 2)
    front_end = make_front_end(resolve_model(whisper_directory))
    dataset = write_noise_dataset(tmp_path, ["u0", "u1", "u2", "u3"])
    with pytest.raises(KeyboardInterrupt):
        compute_cached_features(front_end, dataset, 1)
    assert len(compute_cached_features(front_end, dataset, 1)) == 4
    assert len(started_shards) == 3
    compute_cached_features(front_end, dataset, 2)
    assert len(started_shards) == 3


def test_a_subset_ignores_a_cache_that_predates_its_utterances(whisper_directory, tmp_path):
    old_front_end = make_front_end(resolve_model(whisper_directory, "encoder.layers=1"))
    compute_cached_features(old_front_end, write_noise_dataset(tmp_path / "data", ["u0"]), 1)
    front_end = make_front_end(resolve_model(whisper_directory))
    dataset = write_noise_dataset(tmp_path / "data", ["u0", "u1"])
    compute_cached_features(front_end, dataset, 1)
    subset = write_subset(dataset, ["u1"], tmp_path / "subset")
    assert [path.name for path in subset.path.glob("encoder_*")] == [front_end.name]


def test_kaldi_reads_the_16_bit_archives(tmp_path):
    matrix = np.random.default_rng(0).normal(0, 10, (40, 30)).astype(np.float32)
    archive_path = tmp_path / "compressed.ark"
    with archive_path.open("wb") as stream:
        stream.write(b"a ")
        write_compressed_matrix(stream, matrix)
    assert archive_path.stat().st_size < 2 * matrix.size + 30
    entry = f"{archive_path}:2[3:11]"
    scp_path = write_text(tmp_path / "feats.scp", f"a {entry}")
    run_command("copy-feats", f"scp:{scp_path}", f"ark:{tmp_path / 'float.ark'}")
    ((_, _, kaldi_rows),) = scan_archive(tmp_path / "float.ark")
    np.testing.assert_allclose(kaldi_rows, matrix[3:12], atol=np.ptp(matrix) / 65535)
    np.testing.assert_allclose(read_feature_entry(entry), kaldi_rows, atol=1e-4)


def test_a_hub_model_keeps_its_recorded_revision_when_main_moves(
    whisper_directory, offline_hub_cache
):
    repository = offline_hub_cache / "models--owner--model"
    old_commit = "a" * 40
    new_commit = "b" * 40
    (repository / "refs").mkdir(parents=True)
    for commit in (old_commit, new_commit):
        shutil.copytree(whisper_directory, repository / "snapshots" / commit)
    (repository / "refs/main").write_text(old_commit)
    reference = resolve_model("owner/model")
    assert reference.revision == old_commit

    (repository / "refs/main").write_text(new_commit)
    assert fetch_encoder(reference).name == old_commit
    assert resolve_model("owner/model", f"encoder.revision={old_commit}") == reference
    assert make_front_end(resolve_model("owner/model")).name != make_front_end(reference).name
    shutil.rmtree(repository / "snapshots" / old_commit)
    with pytest.raises(UserError, match=f"needs revision {old_commit}"):
        fetch_encoder(reference)


def test_a_directory_must_keep_its_content_but_may_move(whisper_directory, tmp_path):
    directory = shutil.copytree(whisper_directory, tmp_path / "copy")
    reference = resolve_model(directory)
    assert reference.revision == resolve_model(whisper_directory).revision
    assert fetch_encoder(reference) == directory
    write_encoder(directory, "whisper", seed=1)
    with pytest.raises(UserError, match="has changed since the head was trained"):
        fetch_encoder(reference)


@pytest.mark.usefixtures("offline_hub_cache")
@pytest.mark.parametrize("model", ["openai/whisper-base", "./not/a/name", "/missing/directory"])
def test_an_unavailable_encoder_names_both_alternatives(model):
    with pytest.raises(UserError, match=BOTH_ALTERNATIVES):
        resolve_model(model)


def test_unusable_encoders_are_rejected(whisper_directory, tmp_path):
    with pytest.raises(UserError, match=r"encoder\.layers=4 plus .* exceeds the 3 layers"):
        resolve_model(whisper_directory, "encoder.layers=4")
    with pytest.raises(UserError, match="applies only to a name on the hub"):
        resolve_model(whisper_directory, "encoder.revision=main")

    directory = shutil.copytree(whisper_directory, tmp_path / "copy")
    config = json.loads((directory / "config.json").read_text())
    write_text(directory / "config.json", json.dumps(config | {"model_type": "bert"}))
    with pytest.raises(UserError, match="model_type=bert"):
        resolve_model(directory)
    write_text(directory / "config.json", json.dumps(config | {"encoder_layers": 4}))
    with pytest.raises(UserError, match=r"lacks the weights .*layers\.3"):
        extraction.load_encoder(directory, 4, CPU)
    write_text(directory / "model.safetensors", "truncated")
    with pytest.raises(UserError, match="Cannot load the encoder"):
        extraction.load_encoder(directory, 1, CPU)
    (directory / "model.safetensors").unlink()
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        resolve_model(directory)

    directory = write_encoder(tmp_path / "10ms", "wav2vec2", conv_stride=(5, 2, 2, 2, 2, 2, 1))
    with pytest.raises(UserError, match="tuned_layers=1 applies only to Whisper"):
        resolve_model(directory, "encoder.tuned_layers=1")
    with pytest.raises(UserError, match=r"frame shift is not 0\.02 s"):
        extraction.load_encoder(directory, 1, CPU).encode_samples(make_noise(1))


def test_the_option_selects_the_backend_over_any_preset(whisper_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(whisper_directory.parent)
    options = {
        "stage": 0,
        "input_paths": {"labeled": str(tmp_path), "pool": str(tmp_path)},
        "values": {"encoder.model": whisper_directory.name},
    }
    settings = configure_run(tmp_path, preset="tiny", **options)
    assert (settings.preset, settings.backend) == ("tiny", "encoder")
    assert settings.encoder.model == str(whisper_directory)
    assert configure_run(tmp_path, stage=3, input_paths={}, values={}) == settings
    with pytest.raises(UserError, match=r"encoder\.model has changed, and stage 2 depends on it"):
        configure_run(tmp_path, stage=3, input_paths={}, values={"encoder.model": "other/model"})
    with pytest.raises(OptionError, match="--hf-model and --encoder"):
        configure_run(tmp_path, hf_model="openai/whisper-tiny", **options)


def test_run_sh_reports_an_offline_hub_in_stage_0(tmp_path):
    options = ["--work-dir", tmp_path / "work"]
    for name in ("labeled", "pool"):
        options += [f"--{name}", write_noise_dataset(tmp_path / name, ["u0"]).path]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    result = run_command("run.sh", *options, status=1, env=environment)
    assert "offline" in result.stderr
    assert BOTH_ALTERNATIVES in result.stderr
    assert "Stage 1" not in result.stdout + result.stderr


def test_decoding_jobs_and_validation_do_not_import_torch():
    program = (
        "import sys\n"
        "from pyhardmine.acoustic.encoder import front_ends, model, sources, training\n"
        "assert not {'torch', 'transformers'} & sys.modules.keys()"
    )
    run_command(sys.executable, "-c", program)
