"""GMM training, decoding and alignment, and the import of Kaldi's models."""

import os
import shutil
from itertools import pairwise

import numpy as np
import pytest
from helpers import (
    make_settings,
    make_tiny_options,
    make_utterance,
    read_tree,
    run_command,
    write_tables,
    write_text,
)

from pyhardmine.acoustic.gmm.kaldi_import import compute_delta_matrix
from pyhardmine.acoustic.gmm.mixtures import GaussianMixtures
from pyhardmine.acoustic.gmm.training import choose_gmm_size
from pyhardmine.common.errors import UserError
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import read_hypotheses
from pyhardmine.data.supervision import Origin, Span, TrainingSet, write_supervision
from pyhardmine.data.tables import read_table
from pyhardmine.decoding.segments import load_supervised_segments, make_supervised_segments
from pyhardmine.decoding.shards import write_training_shards
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.features.front_ends import MFCC_FRONT_END
from pyhardmine.features.store import FeatureIndex
from pyhardmine.features.vtln import compute_warp_matrix
from pyhardmine.formats.archives import read_matrices, write_matrix
from pyhardmine.recognizers.registry import create_trainer, open_recognizer
from pyhardmine.scoring.wer import compute_wer

UNALIGNABLE_TEXT = "far too many words " * 60


def write_archive(path, matrix):
    with path.open("wb") as stream:
        write_matrix(stream, "utterance", matrix.astype(np.float32))


def read_archive(path):
    with path.open("rb") as stream:
        ((_, matrix),) = read_matrices(stream)
    return matrix


def test_contiguous_human_and_automatic_spans_form_one_segment():
    feature_index = FeatureIndex(
        utterances={"u": make_utterance("u", 5.0)},
        feature_entries={"u": "a.ark:7"},
        cmvn_entries={"s": "cmvn.ark:2"},
        frame_counts={"u": 498},
        sample_rate=8000,
        frame_seconds=0.01,
    )
    spans = [
        Span("u", 1.0, 2.0, ("my",), Origin.HUMAN),
        Span("u", 0.0, 1.0, ("pay",), Origin.AUTOMATIC, 0.5),
        Span("u", 3.0, 5.0, ("now",), Origin.AUTOMATIC, 0.25),
    ]
    segments = make_supervised_segments(feature_index, spans)
    assert [
        (segment.feature_entry, segment.words, segment.weight_runs) for segment in segments
    ] == [
        ("a.ark:7[0:199]", ("pay", "my"), ((0.5, 100), (1.0, 100))),
        ("a.ark:7[300:497]", ("now",), ((0.25, 198),)),
    ]
    overlapping_spans = [*spans, Span("u", 1.5, 2.5, (), Origin.HUMAN)]
    with pytest.raises(UserError, match="overlaps"):
        list(make_supervised_segments(feature_index, overlapping_spans))


def test_warp_matrix_moves_a_formant():
    center_mels = np.linspace(np.log1p(20 / 700), np.log1p(8000 / 700), 25)[1:-1]
    centers_hz = 700 * np.expm1(center_mels)
    orders = np.arange(23)
    scale = np.sqrt(np.where(orders, 2, 1) / 23)
    dct = scale[:, None] * np.cos(np.pi / 23 * np.outer(orders, orders + 0.5))
    lifter = 1 + 11 * np.sin(np.pi * orders / 22)

    def compute_cepstra(formant_hz):
        return lifter * (dct @ np.exp(-(((centers_hz - formant_hz) / 600) ** 2)))

    assert compute_warp_matrix(1.0, 16000) == pytest.approx(np.eye(13, 23), abs=1e-4)
    warped_cepstra = compute_warp_matrix(1.1, 16000) @ compute_cepstra(2200)
    distance_to_target = np.abs(warped_cepstra - compute_cepstra(2000)[:13]).max()
    distance_to_original = np.abs(warped_cepstra - compute_cepstra(2200)[:13]).max()
    assert distance_to_target < distance_to_original / 3


def test_model_size_grows_with_training_data():
    sizes = [choose_gmm_size(hours * 3600, 1) for hours in (0.1, 1, 10, 100)]
    assert sizes[1] == (700, 5000)
    for smaller, larger in pairwise(sizes):
        assert smaller.state_count < larger.state_count
        assert smaller.gaussian_count < larger.gaussian_count


@pytest.mark.slow
def test_log_likelihoods_match_kaldi(tiny_run, tmp_path):
    model_path = shutil.copy(tiny_run / "exp/seed/final.mdl", tmp_path / "model")
    features = np.random.default_rng(0).normal(0, 2, (50, 40)).astype(np.float32)
    write_archive(tmp_path / "features", features)
    run_command("gmm-compute-likes", "model", "ark:features", "ark:expected", cwd=tmp_path)
    log_likelihoods = GaussianMixtures(model_path).compute_log_likelihoods(features)
    assert np.allclose(log_likelihoods, read_archive(tmp_path / "expected"), rtol=1e-4)


@pytest.mark.slow
def test_moved_model_reproduces_the_test_hypotheses(tiny_run, tiny_inputs, tmp_path):
    model_directory = shutil.copytree(tiny_run / "exp/systems/final/model", tmp_path / "moved")
    # Using a model must not execute the contents of its files.
    silence_path = model_directory / "lang/phones/silence.csl"
    silence_path.write_text(silence_path.read_text().strip() + "$(touch ../../../../executed)")
    original_inputs = read_tree(tiny_inputs)
    output_directory = tmp_path / "output"
    arguments = [model_directory, tiny_inputs / "test"]

    result = run_command(
        "local/transcribe.py",
        "--settings",
        tiny_run / "settings.yaml",
        *arguments,
        output_directory,
    )
    expected_text = (tiny_run / "exp/systems/final/test/text").read_text()
    assert (output_directory / "text").read_text() == expected_text
    assert "Decoding graph" not in result.stderr
    assert not list(tmp_path.rglob("executed"))
    hypotheses = read_hypotheses(output_directory)
    assert all(0 <= word.score <= 1 for words in hypotheses.values() for word in words)

    result = run_command("local/transcribe.py", *arguments, tiny_inputs / "dev", status=1)
    assert "would be lost" in result.stderr
    assert read_tree(tiny_inputs) == original_inputs


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.1, 0.37])
def test_single_segment_that_ends_inside_a_word_is_decoded(
    tiny_run, tiny_inputs, tmp_path, seconds
):
    utterances = DataDirectory(tiny_inputs / "test").values()
    source = max(utterances, key=lambda utterance: utterance.duration).source
    data_directory = write_tables(
        tmp_path / "data", wav_scp=f"r {source}", segments=f"u r 0.3 {0.3 + seconds}"
    )
    model_directory = tiny_run / "exp/systems/seed/model"
    run_command("local/transcribe.py", model_directory, data_directory, tmp_path / "output")
    assert read_table(tmp_path / "output/text").keys() == {"u"}


@pytest.fixture
def alignments(tiny_run, tiny_inputs, tmp_path):
    """The word times of the labeled set, after one transcript is made too long and one empty."""
    labeled = tiny_inputs / "labeled"
    transcripts = read_table(labeled / "text")
    unalignable_id, empty_id = list(transcripts)[:2]
    transcripts |= {unalignable_id: UNALIGNABLE_TEXT, empty_id: ""}
    write_text(labeled / "text", " / ".join(f"{key} {text}" for key, text in transcripts.items()))
    run_command(
        "local/transcribe.py", "--align", tiny_run / "exp/seed", labeled, tmp_path / "output"
    )
    assert read_table(tmp_path / "output/skipped").keys() == {unalignable_id}
    return read_hypotheses(tmp_path / "output")


@pytest.mark.slow
def test_alignment_times_every_word_or_lists_the_utterance_as_skipped(alignments, tiny_inputs):
    dataset = DataDirectory(tiny_inputs / "labeled")
    assert len(alignments) >= len(dataset) - 2
    assert alignments.transcripts.items() <= dataset.transcripts.items()
    for utterance_id, words in alignments.items():
        times = [
            round(time, 2) for word in words for time in (word.start, word.start + word.duration)
        ]
        assert times == sorted(times)
        assert all(time <= dataset[utterance_id].duration for time in times)


@pytest.mark.slow
def test_training_uses_span_boundaries_and_weights(tiny_run, alignments, tmp_path):
    settings = make_settings("gmm.iterations=4")
    trainer = create_trainer(settings, tiny_run / "data/lang_small", backend_name="gmm")
    seed = open_recognizer(tiny_run / "exp/seed", settings)
    training_set = TrainingSet(DataDirectory(tiny_run / "data/labeled"), tmp_path / "spans.jsonl")
    model_contents = []
    for weight in (1.0, 0.1):
        spans = [
            Span(
                utterance_id,
                word.start,
                round(word.start + word.duration, 2),
                (word.text,),
                Origin.AUTOMATIC,
                1.0 if index == 0 else weight,
            )
            for utterance_id, words in alignments.items()
            for index, word in enumerate(words)
        ]
        write_supervision(training_set.labels_path, spans)
        recognizer = trainer.train([training_set], tmp_path / "model", initial_model=seed)
        model_contents.append((tmp_path / "model/final.mdl").read_bytes())
    assert model_contents[0] != model_contents[1]
    supervised_seconds = sum(span.end - span.start for span in spans)
    assert recognizer.metadata.training_seconds == pytest.approx(supervised_seconds, rel=0.02)


def test_delta_matrix_matches_add_deltas(tmp_path):
    write_archive(tmp_path / "features", np.random.default_rng(0).normal(size=(20, 13)))
    run_command("add-deltas", "ark:features", "ark:deltas", cwd=tmp_path)
    run_command("splice-feats", "ark:features", "ark:spliced", cwd=tmp_path)
    projected = read_archive(tmp_path / "spliced") @ compute_delta_matrix(2, 2).T
    assert projected == pytest.approx(read_archive(tmp_path / "deltas"), abs=1e-5)


@pytest.mark.slow
def test_imported_speaker_adapted_text_model_decodes_identically(tiny_run, tiny_inputs, tmp_path):
    kaldi_directory = tmp_path / "tri3"
    kaldi_directory.mkdir()
    seed_directory = tiny_run / "exp/seed"
    for name in ("final.mat", "final.alimdl", "tree", "phones.txt"):
        shutil.copy(seed_directory / name, kaldi_directory)
    run_command(
        "gmm-copy", "--binary=false", seed_directory / "final.mdl", kaldi_directory / "final.mdl"
    )
    write_text(kaldi_directory / "splice_opts", "--left-context=3 --right-context=3")

    options = [*make_tiny_options(tiny_inputs), "--seed-model", kaldi_directory, "--stop-stage", 4]
    run_command("run.sh", *options, cwd=tmp_path)
    text_name = "exp/systems/seed/test/text"
    assert (tmp_path / text_name).read_text() == (tiny_run / text_name).read_text()
    assert (tmp_path / "exp/self_train_small/round1/splice_opts").exists()

    write_text(kaldi_directory / "splice_opts", "--left-context=$(id)")
    assert "not supported" in run_command("run.sh", "--stage", 3, status=1, cwd=tmp_path).stderr


@pytest.mark.slow
def test_monophone_model_of_delta_features_is_imported(tiny_run, tmp_path):
    labeled = DataDirectory(tiny_run / "data/labeled")
    lang_directory = tiny_run / "data/lang_small"
    kaldi_directory = tmp_path / "mono"
    settings = make_settings("backend=gmm", f"inputs.seed_model={kaldi_directory}")
    data = load_supervised_segments([TrainingSet(labeled)], MFCC_FRONT_END)
    with open_scratch_directory(
        tmp_path, settings.jobs, inputs={"lang": lang_directory}
    ) as scratch_directory:
        write_training_shards(scratch_directory.path / "shards", data, lang_directory)
        scratch_directory.run_script(
            "steps/gmm/train_mono.sh", "shards", "lang", "mono", gaussians=300, iterations=6
        )
        shutil.copytree(scratch_directory.path / "mono", kaldi_directory)
    shutil.copy(lang_directory / "phones.txt", kaldi_directory)

    create_trainer(settings, lang_directory).train_seed(labeled, tmp_path / "seed")
    arguments = [tmp_path / "seed", labeled.path, tmp_path / "output"]
    run_command("local/transcribe.py", "--settings", tiny_run / "settings.yaml", *arguments)
    assert compute_wer(labeled, tmp_path / "output").wer < 40


@pytest.mark.slow
def test_alignment_is_independent_of_id_order_locale_and_job_count(tiny_run, tiny_inputs, tmp_path):
    # These utterance ids sort in the opposite order to their speakers.
    first, second = list(DataDirectory(tiny_inputs / "labeled").values())[:2]
    data_directory = write_tables(
        tmp_path / "data",
        wav_scp=f"13_1 {first.source} / 1_2 {second.source}",
        utt2spk="13_1 13 / 1_2 1",
        text=f"13_1 café {first.text.partition(' ')[2]} / 1_2 {second.text}",
    )
    for job_count, locale in ((1, "C.UTF-8"), (3, "POSIX")):
        command = ["local/transcribe.py", "--align", "--nj", job_count]
        command += [tiny_run / "exp/seed", data_directory, tmp_path / locale]
        run_command(*command, env=os.environ | {"LC_ALL": locale, "PYTHONUTF8": ""})
    assert read_table(tmp_path / "POSIX/text") == read_table(data_directory / "text")
    assert (tmp_path / "POSIX/ctm").read_bytes() == (tmp_path / "C.UTF-8/ctm").read_bytes()

    write_text(data_directory / "text", f"13_1 {UNALIGNABLE_TEXT} / 1_2 {second.text}")
    run_command(*command)
    assert read_table(tmp_path / "POSIX/skipped").keys() == {"13_1"}
