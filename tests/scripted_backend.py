"""Recognizers with scripted error rates, which have no lexicon and need no Kaldi."""

import random
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from helpers import make_settings, make_utterance

from pyhardmine.common.json_files import write_json
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.hypotheses import Word, write_hypotheses
from pyhardmine.data.supervision import TrainingSet
from pyhardmine.data.tables import write_table, write_transcripts
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer
from pyhardmine.decoding.acoustic_model import TuningGrid
from pyhardmine.decoding.metadata import DecodingWeights, ModelMetadata, write_metadata
from pyhardmine.features.sample_rate import SAMPLE_RATES_FILE
from pyhardmine.pipeline.work_directory import Corpus
from pyhardmine.recognizers.base import BaseRecognizer
from pyhardmine.recognizers.registry import Backend, open_recognizer, register_backend

SENTENCE = list("abcdefghij")
BEST_WEIGHTS = DecodingWeights(lm_weight=3, insertion_bonus=1)


def make_hypotheses(dataset, error_rate, seed):
    """Return SENTENCE for each utterance, with errors whose positions depend on `seed`."""
    generator = random.Random(seed)
    hypotheses = {}
    for utterance_id in dataset:
        scores = [generator.random() for _ in SENTENCE]
        hypotheses[utterance_id] = [
            Word(SENTENCE[index] if score > error_rate else "x", index, 1, score)
            for index, score in enumerate(scores)
        ]
    return hypotheses


@dataclass(frozen=True, kw_only=True)
class ScriptedRecognizer(BaseRecognizer):
    """It has its model's error rate at BEST_WEIGHTS. Each backend errs on other words."""

    tuning_grid = TuningGrid(lm_weights=range(1, 9), insertion_bonuses=(-1, 0, 1))

    def decode(self, dataset, output_directory, *, search_settings, weights):
        error_rate = float((self.model_directory / "error_rate").read_text())
        error_rate += 0.05 * (
            abs(weights.lm_weight - BEST_WEIGHTS.lm_weight)
            + abs(weights.insertion_bonus - BEST_WEIGHTS.insertion_bonus)
        )
        write_table(output_directory / "skipped", {})
        write_hypotheses(output_directory, make_hypotheses(dataset, error_rate, self.name))

    def align(self, dataset, output_directory):
        raise NotImplementedError

    def export(self, output_directory, *, weights):
        shutil.copytree(self.model_directory, output_directory, dirs_exist_ok=True)


@dataclass(frozen=True, kw_only=True)
class DeletingRecognizer(ScriptedRecognizer):
    """Without a bonus it deletes two words of ten. With one it substitutes three."""

    def decode(self, dataset, output_directory, *, search_settings, weights):
        texts = [*"xxx", *SENTENCE[3:]] if weights.insertion_bonus > 0 else SENTENCE[2:]
        words = [Word(text, index, 1, index / 10) for index, text in enumerate(texts)]
        write_hypotheses(output_directory, dict.fromkeys(dataset, words))


def open_scripted_recognizer(recognizer_class, model_directory, settings):
    return recognizer_class(
        model_directory=model_directory,
        job_settings=settings.jobs,
        search_settings=settings.decoding.test,
    )


class ScriptedTrainer:
    """It registers its backend. Each model that it trains has the next of `error_rates`."""

    lang_directory = None
    training_settings = None

    def __init__(
        self, error_rates, *assignments, name="scripted", recognizer_class=ScriptedRecognizer
    ):
        self.name = name
        self.settings = make_settings(f"backend={name}", *assignments)
        self.error_rates = iter(error_rates)
        self.spans_by_model = []
        self.initial_model_names = []
        register_backend(
            Backend(
                name=name,
                create_trainer=lambda _: self,
                open_recognizer=partial(open_scripted_recognizer, recognizer_class),
                uses_lexicon=False,
            )
        )

    def get_cache_key(self):
        return self.name

    def with_lang(self, lang_directory):
        return self

    def prepare_features(self, dataset, sample_rate):
        pass

    def train(self, training_sets, output_directory, *, initial_model=None):
        self.spans_by_model.append(
            [span for training_set in training_sets for span in training_set.read_spans()]
        )
        self.initial_model_names.append(get_model_name(initial_model) if initial_model else None)
        metadata = ModelMetadata(
            backend=self.name,
            sample_rate=8000,
            normalizer=Normalizer(),
            lang=None,
            weights=DecodingWeights(5),
            training_seconds=0,
        )
        write_metadata(output_directory, metadata)
        (output_directory / "error_rate").write_text(str(next(self.error_rates)))
        return open_recognizer(output_directory, self.settings)

    def train_seed(self, labeled, output_directory):
        return self.train([TrainingSet(labeled)], output_directory)


def get_model_name(recognizer):
    return recognizer.model_directory.resolve().name


def write_corpus(path_template):
    """Write 50 utterances of SENTENCE for each set, at `path_template.format(name)`."""
    directories = {}
    for name in ("labeled", "pool", "dev"):
        directory = Path(path_template.format(name))
        utterance_ids = [f"{name}{number}" for number in range(50)]
        utterances = {key: make_utterance(key, 10.0) for key in utterance_ids}
        write_data_directory(directory, utterances)
        write_json(directory / NORMALIZER_FILE, Normalizer())
        write_table(directory / SAMPLE_RATES_FILE, dict.fromkeys(utterance_ids, 8000))
        if name != "pool":
            write_transcripts(directory / "text", dict.fromkeys(utterance_ids, SENTENCE))
        directories[name] = directory
    return Corpus(**directories)
