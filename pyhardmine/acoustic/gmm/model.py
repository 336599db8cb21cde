"""The GMM as an `AcousticModel`."""

from functools import cached_property
from typing import TYPE_CHECKING, override

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.decoding.acoustic_model import (
    AcousticModel,
    FeatureTransform,
    TrainingRequest,
    TuningGrid,
)
from pyhardmine.features.front_ends import MFCC_FRAME_SECONDS, MFCC_FRONT_END

# Decoding jobs need only the mixtures, and the process that submits them needs only training.
if TYPE_CHECKING:
    from pyhardmine.acoustic.gmm import mixtures, training
    from pyhardmine.config.settings import GmmSettings
    from pyhardmine.formats.archives import FloatArray
else:
    mixtures = import_lazily("pyhardmine.acoustic.gmm.mixtures")
    training = import_lazily("pyhardmine.acoustic.gmm.training")


class GmmAcousticModel(AcousticModel):
    """A speaker-adapted triphone GMM on LDA+MLLT features."""

    front_end = MFCC_FRONT_END
    frame_seconds = MFCC_FRAME_SECONDS
    model_files = ("final.mdl", "final.alimdl", "final.mat", "tree")
    feature_transform = FeatureTransform.FMLLR
    acoustic_scale = 0.0833
    default_lm_weight = 14
    tuning_grid = TuningGrid(
        lm_weights=range(8, 25, 2), insertion_bonuses=(-2, -1, -0.5, 0, 0.5, 1)
    )

    @classmethod
    @override
    def train(cls, request: TrainingRequest[GmmSettings]) -> None:
        initial_model = request.initial_model
        if initial_model is not None and not isinstance(initial_model, GmmAcousticModel):
            raise UserError(
                f"A GMM can start only from a GMM, and {initial_model.model_directory} is not one. "
                "Give another initial model, or change the backend."
            )
        training.train_gmm(request, cls.model_files)

    @override
    def compute_log_likelihoods(self, features: FloatArray) -> FloatArray:
        return self._mixtures.compute_log_likelihoods(features)

    @cached_property
    def _mixtures(self) -> mixtures.GaussianMixtures:
        return mixtures.GaussianMixtures(self.model_directory / "final.mdl")
