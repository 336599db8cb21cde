"""A model of backend encoder's topology that is sure of one sentence, whatever the audio."""

import numpy as np
from helpers import make_settings

from pyhardmine.acoustic.encoder.head import CtcHead
from pyhardmine.acoustic.encoder.tokens import (
    list_token_phones,
    read_word_tokens,
    write_transition_model,
)
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.features.front_ends import MFCC_FRONT_END
from pyhardmine.recognizers.hybrid_trainer import HybridTrainer

LOGITS_FILE = "logits.npy"


class IdentityHead(CtcHead):
    def compute_logits(self, features):
        return features


class OracleAcousticModel(AcousticModel):
    front_end = MFCC_FRONT_END
    frame_seconds = 0.04
    model_files = ("final.mdl", "tree", LOGITS_FILE)
    keeps_tree = True

    @classmethod
    def train(cls, request):
        raise NotImplementedError

    def compute_log_likelihoods(self, features):
        logits = np.load(self.model_directory / LOGITS_FILE)
        return IdentityHead({"blank_penalty": 0}).compute_log_likelihoods(logits)


def write_oracle_model(directory, lang_directory, dataset, sentence):
    """Return a recognizer that gives each letter of `sentence` one frame, and then a blank."""
    settings = make_settings("jobs.nj=1")
    directory.mkdir()
    write_transition_model(lang_directory, directory, settings.jobs)
    word_tokens = read_word_tokens(lang_directory, sentence)
    path = [index for word in sentence for token in word_tokens[word] for index in (token, 0)]
    token_count = len(list_token_phones(lang_directory))
    np.save(directory / LOGITS_FILE, 20 * np.eye(token_count, dtype=np.float32)[path])
    trainer = HybridTrainer(
        name="oracle",
        model_class=OracleAcousticModel,
        model_settings=None,
        job_settings=settings.jobs,
        search_settings=settings.decoding.test,
        lang_directory=lang_directory,
    )
    trainer.write_model_metadata(directory, dataset, sample_rate=16000, training_seconds=0)
    recognizer = trainer.open_recognizer(directory)
    if sentence:
        recognizer.prepare_features(dataset)
    return recognizer
