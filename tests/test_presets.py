"""Presets, and the settings that a work directory keeps across releases."""

from operator import attrgetter

import msgspec
import pytest
import yaml
from helpers import write_text

from pyhardmine.common.errors import UserError
from pyhardmine.config.loading import SAVED_SETTINGS_HEADER, load_settings
from pyhardmine.pipeline.configuration import configure_run
from pyhardmine.pipeline.run_estimate import estimate_run


def start_run(directory, **input_paths):
    input_paths |= {"labeled": directory, "pool": directory}
    return configure_run(directory, stage=0, input_paths=input_paths, values={})


def resume_run(directory, *assignments):
    return configure_run(directory, stage=4, assignments=assignments, input_paths={}, values={})


def test_a_new_run_uses_the_encoder_unless_it_has_a_kaldi_seed(tmp_path):
    assert start_run(tmp_path).backend == "encoder"
    settings = start_run(tmp_path, seed_model=tmp_path)
    assert (settings.preset, settings.backend) == ("scratch", "nnet")


def test_naming_new_data_keeps_the_saved_settings(tmp_path):
    paths = {"labeled": tmp_path, "pool": tmp_path}
    options = {"stage": 0, "input_paths": paths, "values": {}}
    first_options = {"input_paths": paths | {"dev": tmp_path}, "values": {"text.language": "es"}}
    configure_run(tmp_path, stage=0, **first_options)
    assert configure_run(tmp_path, **options).inputs.dev is None  # stage 0 never accepted those

    saved_settings = configure_run(tmp_path, stage=0, preset="scratch", **first_options)
    write_text(tmp_path / "data/prepared/notes.txt", "")
    assert configure_run(tmp_path, **options) == saved_settings
    assert configure_run(tmp_path, assignments=["inputs.dev=null"], **options).inputs.dev is None
    assert configure_run(tmp_path, preset="default", **options).backend == "encoder"


def test_own_data_does_not_inherit_the_test_set_of_the_demo(tmp_path):
    demo_pool = write_text(tmp_path / "data/local/demo/pool", "")
    write_text(tmp_path / "data/prepared/notes.txt", "")
    paths = {"labeled": tmp_path, "pool": tmp_path}
    configure_run(
        tmp_path, stage=0, input_paths=paths | {"pool": demo_pool, "test": tmp_path}, values={}
    )
    assert configure_run(tmp_path, stage=0, input_paths=paths, values={}).inputs.test is None


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("mining: {budget_hours: 010}", "mining.budget_hours", 10),
        ("mining: {budget_hours: 1e-1}", "mining.budget_hours", 0.1),
        ("text: {language: no}", "text.language", "no"),
        ("text: {normalise: no}", "text.normalise", False),
        ("inputs: {note: '09'}", "inputs.note", "09"),
    ],
)
def test_yaml_scalars_are_those_of_version_1_2(tmp_path, text, name, expected):
    config_paths = [write_text(tmp_path / "a.yaml", text)]
    paths = {"labeled": tmp_path, "pool": tmp_path}
    configure_run(tmp_path, stage=0, config_paths=config_paths, input_paths=paths, values={})
    assert attrgetter(name)(resume_run(tmp_path)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mining: {budget_hours: 1:30}", "a.yaml:1: mining.budget_hours"),
        ("lm: {order: 2} / lm: {max_ngrams: 9}", "line 2 repeats 'lm'"),
        ("text: {language: english}", "such as en for English"),
    ],
)
def test_ambiguous_settings_are_refused(tmp_path, text, message):
    config_paths = [write_text(tmp_path / "a.yaml", text)]
    paths = {"labeled": tmp_path, "pool": tmp_path}
    with pytest.raises(UserError, match=message):
        configure_run(tmp_path, stage=0, config_paths=config_paths, input_paths=paths, values={})


@pytest.mark.parametrize(
    ("preset", "overrides", "expected_counts"),
    [
        ("default", {}, [0, 1]),
        ("default", {"self_training.rounds": 3}, [3, 3]),
        ("scratch", {}, [1, 1]),
    ],
)
def test_the_default_skips_only_the_small_dictionary(preset, overrides, expected_counts):
    loop_settings = load_settings(preset, overrides=overrides).self_training
    counts = [loop_settings.get_round_count(small_dictionary=flag) for flag in (True, False)]
    assert counts == expected_counts


@pytest.mark.parametrize("preset", ["scratch", "fast", "paper", "tiny"])
def test_presets_without_a_pretrained_model_have_a_closed_vocabulary(preset):
    settings = load_settings(preset)
    assert settings.backend in ("gmm", "nnet")
    assert settings.dictionary.subword_units == 0


@pytest.mark.parametrize("backend", ["nnet", "encoder"])
def test_saved_settings_keep_their_behavior_and_cache_keys_when_fields_are_added(tmp_path, backend):
    layer = load_settings(overrides={"backend": backend, "encoder.layers": None}).to_layer()
    added_fields = {
        "dictionary": ["subword_units"],
        "inputs": [
            "teacher_model",
            "tiers",
            "transcript_suffix",
            "speaker_pattern",
            "replace_path",
            "allow_commands",
            "drop_overlap",
            "unseen_sentences",
            "cluster_speakers",
        ],
        "text": ["version", "letters", "remove_marks", "split_characters"],
        "nnet": ["seed"],
        "selection": ["strict_wer"],
        "hf": ["seed", "batch_seconds", "adapter_rank", "short_windows"],
        "encoder": [
            "pack",
            "tuned_layers",
            "student_epochs",
            "final_epochs",
            "narrowband",
            "blank_penalty",
        ],
        "mining": [
            "control_share",
            "check_transcripts",
            "allow_unmatched",
            "conventions",
            "min_batch_minutes",
        ],
        "report": ["min_gain"],
        "simulation": ["typos", "dropped_words", "accepted", "shifted", "nonsense"],
    }
    for section, names in added_fields.items():
        for name in names:
            del layer[section][name]
    saved_layer = {name: value for name, value in layer.items() if name != "simulation"}
    write_text(
        tmp_path / "settings.yaml", f"{SAVED_SETTINGS_HEADER}\n{yaml.safe_dump(saved_layer)}"
    )
    for _ in range(2):
        settings = resume_run(tmp_path)
        encoded_settings = msgspec.to_builtins(settings)
        # An encoding may keep a float at its default, so no key encodes these three sections whole.
        assert encoded_settings["mining"].pop("control_share", 0) == 0
        assert encoded_settings["report"].pop("min_gain", 0.2) == 0.2
        assert not any(encoded_settings.pop("simulation").values())
        assert encoded_settings == saved_layer
        assert (settings.dictionary.subword_units, settings.encoder.pack) == (0, False)
    with pytest.raises(UserError, match=r"encoder\.pack has changed"):
        resume_run(tmp_path, "encoder.pack=true")


def test_the_estimate_grows_with_the_pool_and_omits_unmeasured_models():
    hours = {"labeled": 1, "pool": 10, "dev": 1, "test": 1}
    small = estimate_run(hours, load_settings())
    large = estimate_run(hours | {"pool": 100}, load_settings())
    assert all(1 < after / before < 10 for before, after in zip(small, large, strict=True))
    assert estimate_run(hours, load_settings("scratch")).teacher_core_seconds == 0
    assert estimate_run(hours, load_settings("best")) is None
    assert estimate_run(hours, load_settings("hf")) is None
