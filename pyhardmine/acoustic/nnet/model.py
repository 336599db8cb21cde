"""The network as an `AcousticModel`. Importing this module does not import torch."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self, override

from pyhardmine.acoustic.nnet.constants import NETWORK_FILE, OUTPUT_FRAME_SECONDS
from pyhardmine.common.lazy import import_lazily
from pyhardmine.decoding.acoustic_model import AcousticModel, FeatureTransform, TrainingRequest
from pyhardmine.features.front_ends import MFCC_FRONT_END

if TYPE_CHECKING:
    from pyhardmine.acoustic.nnet import inference, network, training
    from pyhardmine.config.settings import NnetSettings
    from pyhardmine.formats.archives import FloatArray
else:
    inference = import_lazily("pyhardmine.acoustic.nnet.inference")
    network = import_lazily("pyhardmine.acoustic.nnet.network")
    training = import_lazily("pyhardmine.acoustic.nnet.training")


class NnetAcousticModel(AcousticModel):
    """A convolutional network over speaker-adapted MFCCs, with left-biphone outputs every 30 ms."""

    front_end = MFCC_FRONT_END
    frame_seconds = OUTPUT_FRAME_SECONDS
    model_files = ("final.mdl", "tree", NETWORK_FILE)
    feature_transform = FeatureTransform.CMVN
    uses_speaker_sample = True
    acoustic_scale = 0.75
    beam_increment = 1
    max_active_factor = 2
    default_lm_weight = 1.25
    keeps_tree = True

    _speaker_transform: FloatArray | None = None

    @classmethod
    @override
    def train(cls, request: TrainingRequest[NnetSettings]) -> None:
        is_initial_network = isinstance(request.initial_model, NnetAcousticModel)
        training.train_network(request, is_initial_network=is_initial_network)

    @override
    def compute_log_likelihoods(self, features: FloatArray) -> FloatArray:
        return inference.compute_log_likelihoods(self._network, features, self._speaker_transform)

    @override
    def adapt_to_speaker(self, sample: Sequence[FloatArray]) -> Self:
        speaker_transform = inference.estimate_speaker_transform(self._network, sample)
        # The network is loaded by now, so every speaker's copy shares it.
        adapted_model = copy.copy(self)
        adapted_model._speaker_transform = speaker_transform
        return adapted_model

    @cached_property
    def _network(self) -> network.AcousticNetwork:
        return network.read_network(self.model_directory / NETWORK_FILE)
