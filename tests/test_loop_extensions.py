"""The unchanged loop, from Python alone, with an acoustic model and a teacher of the user's."""

import pytest
from helpers import read_tree
from toy_models import LinearAcousticModel

from pyhardmine import (
    Corpus,
    TrainingState,
    Word,
    compute_wer,
    load_settings,
    run_self_training,
    train_recognizer,
)
from pyhardmine.data.tables import read_transcripts
from pyhardmine.pipeline.rounds import get_labels_directory, read_loop_summary
from pyhardmine.recognizers.registry import register_acoustic_model, unregister_backend

pytestmark = pytest.mark.slow


class ReferenceTeacher:
    """Returns the dataset's own transcripts, with evenly spaced words."""

    name = "reference"

    def get_cache_key(self):
        return None

    def transcribe(self, dataset):
        hypotheses = {}
        for utterance_id, texts in dataset.transcripts.items():
            duration = dataset[utterance_id].duration / max(1, len(texts))
            hypotheses[utterance_id] = [
                Word(text, index * duration, duration, 1.0) for index, text in enumerate(texts)
            ]
        return hypotheses


@pytest.fixture
def linear_settings():
    register_acoustic_model("linear", LinearAcousticModel)
    yield load_settings("tiny", overrides={"backend": "linear"})
    unregister_backend("linear")


def test_loop_runs_with_a_new_acoustic_model_and_teacher(
    tiny_inputs, linear_settings, tmp_path, capfd
):
    original_inputs = read_tree(tiny_inputs)
    corpus = Corpus(tiny_inputs / "labeled", tiny_inputs / "pool", tiny_inputs / "dev")
    seed = train_recognizer([corpus.labeled], tmp_path / "seed", settings=load_settings("tiny"))
    loop_directory = tmp_path / "loop"
    state = run_self_training(
        TrainingState.from_seed(seed),
        corpus,
        loop_directory,
        settings=linear_settings,
        teachers=[ReferenceTeacher()],
    )

    rounds = read_loop_summary(loop_directory).rounds
    assert [summary.backend for summary in rounds] == ["gmm", "linear"]
    assert rounds[1].dev_wer < 100
    assert (state.student.model_directory / "head.npz").exists()
    assert state.best.transcribe(corpus.dev).keys() == corpus.dev.keys()

    labels = read_transcripts(get_labels_directory(loop_directory, 1) / "text")
    references = read_transcripts(loop_directory / "data/pool/text")
    label_errors = compute_wer({key: references[key] for key in labels}, labels)
    assert label_errors.wer < state.initial_wer / 2
    assert read_tree(tiny_inputs) == original_inputs
    assert capfd.readouterr() == ("", "")
