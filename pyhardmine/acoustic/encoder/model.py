"""The encoder and its head as an `AcousticModel`. Importing this module does not import torch."""

from functools import cached_property
from typing import TYPE_CHECKING, override

from pyhardmine.acoustic.encoder.head import HEAD_FILE, CtcHead, read_head
from pyhardmine.acoustic.encoder.reference import (
    FRAME_SECONDS,
    REFERENCE_FILE,
    TUNED_LAYERS_FILE,
    read_reference,
)
from pyhardmine.common.lazy import import_lazily
from pyhardmine.decoding.acoustic_model import AcousticModel, TrainingRequest

if TYPE_CHECKING:
    from pyhardmine.acoustic.encoder import front_ends, sources, training, tuned_layers
    from pyhardmine.config.settings import EncoderSettings
    from pyhardmine.features.protocols import FrontEnd
    from pyhardmine.formats.archives import FloatArray
else:
    front_ends = import_lazily("pyhardmine.acoustic.encoder.front_ends")
    sources = import_lazily("pyhardmine.acoustic.encoder.sources")
    training = import_lazily("pyhardmine.acoustic.encoder.training")
    tuned_layers = import_lazily("pyhardmine.acoustic.encoder.tuned_layers")


class EncoderAcousticModel(AcousticModel):
    """A CTC head on the cached output of a pretrained encoder, with 40 ms frames."""

    frame_seconds = FRAME_SECONDS
    acoustic_scale = 0.8
    beam_increment = 5
    max_active_factor = 3
    default_lm_weight = 1.25
    keeps_tree = True

    @property
    @override
    def front_end(self) -> FrontEnd:  # type: ignore[override]
        return front_ends.make_front_end(read_reference(self.model_directory))

    @property
    @override
    def model_files(self) -> tuple[str, ...]:  # type: ignore[override]
        names = ("final.mdl", "tree", HEAD_FILE, REFERENCE_FILE)
        has_tuned_layers = read_reference(self.model_directory).tuned_layers > 0
        return (*names, TUNED_LAYERS_FILE) if has_tuned_layers else names

    @classmethod
    @override
    def get_training_front_end(cls, settings: EncoderSettings) -> FrontEnd:
        return front_ends.make_front_end(sources.resolve_encoder(settings))

    @classmethod
    @override
    def train(cls, request: TrainingRequest[EncoderSettings]) -> None:
        reference = sources.resolve_encoder(request.settings)
        feature_name = front_ends.make_front_end(reference).name
        initial_model = request.initial_model
        initial_directory = None
        if (
            isinstance(initial_model, cls)
            and initial_model.front_end.name == feature_name
            and read_reference(initial_model.model_directory).tuned_layers == reference.tuned_layers
        ):
            initial_directory = initial_model.model_directory
        training.train_head(request, reference, initial_directory)

    @override
    def compute_log_likelihoods(self, features: FloatArray) -> FloatArray:
        if self._tuned_layers is not None:
            features = self._tuned_layers.transform_features(features)
        return self._head.compute_log_likelihoods(features)

    @cached_property
    def _tuned_layers(self) -> tuned_layers.TunedLayers | None:
        reference = read_reference(self.model_directory)
        if not reference.tuned_layers:
            return None
        return tuned_layers.read_tuned_layers(self.model_directory / TUNED_LAYERS_FILE, reference)

    @cached_property
    def _head(self) -> CtcHead:
        return read_head(self.model_directory / HEAD_FILE)
