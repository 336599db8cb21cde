"""The registry, the Python API of recognizers, and the extension points for new models."""

import sys

import pytest
from helpers import make_settings, make_utterance, read_tree, run_command, write_text
from toy_models import LinearAcousticModel

from pyhardmine.common.errors import UserError
from pyhardmine.config.loading import load_settings
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.hypotheses import read_hypotheses
from pyhardmine.decoding.acoustic_model import FeatureTransform
from pyhardmine.features.store import FeatureCache, write_subset
from pyhardmine.recognizers.api import load_recognizer, train_model, train_recognizer
from pyhardmine.recognizers.imported import ImportedTeacher
from pyhardmine.recognizers.registry import (
    register_acoustic_model,
    unregister_backend,
    validate_backend_settings,
)
from pyhardmine.scoring.wer import compute_wer


@pytest.fixture
def linear_settings():
    """Settings that select `LinearAcousticModel`, which is registered for one test."""
    register_acoustic_model("linear", LinearAcousticModel)
    yield load_settings("tiny", overrides={"backend": "linear"})
    unregister_backend("linear")


@pytest.mark.parametrize(
    ("assignments", "expected_message"),
    [
        (["backend=unknown"], "no backend 'unknown'. Choose from: gmm, nnet, hf"),
        (["backend=hf", "inputs.lexicon=words.txt"], "no use for inputs.lexicon"),
    ],
)
def test_invalid_backend_settings_are_rejected(assignments, expected_message):
    with pytest.raises(UserError, match=expected_message):
        validate_backend_settings(make_settings(*assignments))


def test_backend_name_cannot_be_registered_twice():
    with pytest.raises(UserError, match="already registered"):
        register_acoustic_model("gmm", LinearAcousticModel)


@pytest.mark.parametrize("backend_name", ["gmm", "nnet", "hf"])
def test_creating_a_trainer_does_not_import_torch(backend_name):
    program = (
        "import sys\n"
        "from pyhardmine.config.loading import load_settings\n"
        "from pyhardmine.recognizers.registry import create_trainer\n"
        f"create_trainer(load_settings(), backend_name={backend_name!r})\n"
        "assert not {'torch', 'transformers', 'sklearn'} & sys.modules.keys()"
    )
    run_command(sys.executable, "-c", program)


def test_load_recognizer_rejects_a_missing_model_and_an_unknown_device(tmp_path):
    with pytest.raises(UserError, match=r"has no model\.json"):
        load_recognizer(str(tmp_path / "missing"))
    with pytest.raises(UserError, match="device='tpu'"):
        load_recognizer(tmp_path, device="tpu")


@pytest.mark.parametrize("input_name", ["labeled", "lang", "initial", "pool"])
def test_training_does_not_overwrite_an_input(tmp_path, input_name):
    with pytest.raises(UserError, match="both an input and an output"):
        train_model(
            tmp_path / "labeled",
            tmp_path / "lang",
            tmp_path / input_name,
            settings=make_settings(),
            initial_model=tmp_path / "initial",
            additional_sets=[(tmp_path / "pool", tmp_path / "supervision.jsonl")],
        )


def test_imported_teacher_requires_every_utterance_unless_it_is_a_ctm(tmp_path):
    write_data_directory(tmp_path / "data", {key: make_utterance(key, 2.0) for key in ("a", "b")})
    dataset = DataDirectory(tmp_path / "data")
    ctm_teacher = ImportedTeacher(write_text(tmp_path / "teacher.ctm", "a 1 0.5 0.4 Hello"))
    hypotheses = ctm_teacher.transcribe(dataset)
    assert [word.text for word in hypotheses["a"]] == ["hello"]
    assert hypotheses["b"] == []
    json_teacher = ImportedTeacher(write_text(tmp_path / "a.json", '{"text": "hello"}'))
    with pytest.raises(UserError, match="no output for b"):
        json_teacher.transcribe(dataset)


@pytest.mark.slow
def test_loaded_recognizer_transcribes_without_changing_its_input(tiny_run, tiny_inputs, capfd):
    original_inputs = read_tree(tiny_inputs)
    system_directory = tiny_run / "exp/systems/final"
    recognizer = load_recognizer(system_directory / "model", settings=load_settings("tiny"))
    hypotheses = recognizer.transcribe(DataDirectory(tiny_inputs / "test"))
    assert hypotheses.transcripts == read_hypotheses(system_directory / "test").transcripts
    assert read_tree(tiny_inputs) == original_inputs
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_train_recognizer_needs_only_a_raw_data_directory(tiny_inputs, tmp_path):
    original_inputs = read_tree(tiny_inputs)
    labeled = DataDirectory(tiny_inputs / "labeled")
    recognizer = train_recognizer(
        [labeled.path], tmp_path / "model", settings=load_settings("tiny")
    )
    assert compute_wer(labeled, recognizer.transcribe(labeled)).wer < 20
    assert read_tree(tiny_inputs) == original_inputs


@pytest.mark.slow
def test_new_acoustic_model_trains_decodes_aligns_and_exports(
    tiny_run, tiny_inputs, linear_settings, tmp_path, monkeypatch
):
    labeled = DataDirectory(tiny_inputs / "labeled")
    recognizer = train_recognizer(
        [labeled], tmp_path / "model", settings=linear_settings, initial_model=tiny_run / "exp/seed"
    )
    assert recognizer.name == "linear"
    recognizer.export(tmp_path / "exported", weights=recognizer.metadata.weights)
    exported_recognizer = load_recognizer(tmp_path / "exported", settings=linear_settings)
    hypotheses = exported_recognizer.transcribe(labeled)
    assert compute_wer(labeled, hypotheses).wer < 50

    # Word times are in seconds: multiples of the frame shift, and close to the GMM's.
    prepared = DataDirectory(tmp_path / "model/data/1")
    recognizer.align(prepared, tmp_path / "linear_times")
    load_recognizer(tiny_run / "exp/seed").align(prepared, tmp_path / "gmm_times")
    gmm_times = read_hypotheses(tmp_path / "gmm_times")
    linear_times = read_hypotheses(tmp_path / "linear_times")
    assert len(linear_times) > 0.9 * len(prepared)
    assert all(round(start * 100) % 4 == 0 for start in linear_times.starts)
    differences = sorted(
        abs(word.start - gmm_word.start)
        for utterance_id in linear_times.keys() & gmm_times.keys()
        for word, gmm_word in zip(linear_times[utterance_id], gmm_times[utterance_id], strict=True)
    )
    assert differences[len(differences) // 2] <= 0.08

    # A subset shares the cached features, and a later round continues from this model.
    subset = write_subset(prepared, list(prepared)[::2], tmp_path / "subset")
    front_end = LinearAcousticModel.front_end
    subset_entries = FeatureCache(subset, front_end).read_index().feature_entries
    all_entries = FeatureCache(prepared, front_end).read_index().feature_entries
    assert subset_entries.items() < all_entries.items()
    train_recognizer(
        [subset], tmp_path / "next", settings=linear_settings, initial_model=recognizer
    )

    # Per-speaker normalization and adaptation work with any front end.
    monkeypatch.setattr(LinearAcousticModel, "uses_speaker_sample", True)
    monkeypatch.setattr(LinearAcousticModel, "feature_transform", FeatureTransform.CMVN)
    recognizer.align(subset, tmp_path / "normalized_times")
    assert len(read_hypotheses(tmp_path / "normalized_times")) > 0
