"""The interface between an acoustic model and the WFST decoder.

Decoding jobs import this module, so it loads nothing else.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from pyhardmine.config.settings import JobSettings
    from pyhardmine.data.supervision import TrainingSet
    from pyhardmine.decoding.segments import SupervisedSegments
    from pyhardmine.features.protocols import FrontEnd
    from pyhardmine.formats.archives import FloatArray


class FeatureTransform(StrEnum):
    """What Kaldi applies to the front end's features before the acoustic model receives them.

    Attributes:
        NONE: Nothing.
        CMVN: Per-speaker mean and variance normalization.
        FMLLR: For a GMM: mean normalization, any VTLN, LDA+MLLT, and fMLLR from a first pass.
    """

    NONE = "none"
    CMVN = "cmvn"
    FMLLR = "fmllr"


@dataclass(frozen=True)
class TuningGrid:
    """The decoding weights to try on dev, each in ascending order."""

    lm_weights: Sequence[float] = ()
    insertion_bonuses: Sequence[float] = ()


@dataclass(frozen=True, kw_only=True)
class TrainingRequest[SettingsType]:
    """The inputs of `AcousticModel.train`.

    Attributes:
        training_sets: The data directories and their supervision.
        data: The supervised speech of `training_sets`, in the features of the new model.
        lang_directory: The lexicon and the phone set.
        output_directory: The new model's directory, which exists.
        initial_model: The model to align with, or to continue from. It is None only for a
            backend that has no seed backend, and so trains from a flat start.
        settings: The backend's own settings.
        job_settings: The launcher, and its limits.
    """

    training_sets: Sequence[TrainingSet]
    data: SupervisedSegments
    lang_directory: Path
    output_directory: Path
    initial_model: AcousticModel | None
    settings: SettingsType
    job_settings: JobSettings


class AcousticModel(ABC):
    """Maps features to the log-likelihoods of the pdfs of a Kaldi transition model.

    A subclass sets `front_end` and `frame_seconds`, and implements `train` and
    `compute_log_likelihoods`. Jobs import it by name, so it must be defined at the top level of a
    module other than `__main__`. Construction must be cheap: load parameters on first use.

    Attributes:
        model_directory: Holds `model_files`.
        front_end: Computes its features. If it depends on the settings, define a property that
            reads the model directory, and override `get_training_front_end`.
        frame_seconds: The frame shift of its log-likelihoods.
        model_files: The files that `train` writes. `final.mdl` holds the transition model, with
            the HMM topology, and `tree` maps phones in context to pdfs.
        feature_transform: What Kaldi applies to the features first.
        uses_speaker_sample: Whether the decoder must call `adapt_to_speaker`.
        acoustic_scale: The weight of the log-likelihoods in lattice generation.
        beam_increment: Added to the configured beam, so that one setting suits every model.
        max_active_factor: Multiplies the configured `max_active`, for the same reason.
        default_lm_weight: Where tuning starts.
        tuning_grid: The decoding weights to try on dev.
        keeps_tree: Whether retraining keeps the tree and the transition model, so that successive
            models can share one decoding graph.
    """

    front_end: FrontEnd
    frame_seconds: float
    model_files: tuple[str, ...] = ("final.mdl", "tree")
    feature_transform = FeatureTransform.NONE
    uses_speaker_sample = False
    acoustic_scale = 1.0
    beam_increment = 0.0
    max_active_factor = 1
    default_lm_weight = 1.0
    tuning_grid = TuningGrid(
        lm_weights=(0.6, 0.8, 1, 1.25, 1.5, 1.75, 2, 2.5),
        insertion_bonuses=(-1, -0.5, 0, 0.5, 1, 1.5, 2),
    )
    keeps_tree = False

    def __init__(self, model_directory: Path) -> None:
        self.model_directory = model_directory

    @classmethod
    @abstractmethod
    def train(cls, request: TrainingRequest[Any]) -> None:
        """Write `model_files` into `request.output_directory`."""

    @abstractmethod
    def compute_log_likelihoods(self, features: FloatArray) -> FloatArray:
        """Score one segment. This runs in a job, on one thread.

        Args:
            features: Shape (input frames, dimension), after `feature_transform`.

        Returns:
            Shape (output frames, pdfs).
        """

    def adapt_to_speaker(self, sample: Sequence[FloatArray]) -> Self:
        """Return a model for one speaker, given the features of some of their segments."""
        return self

    @classmethod
    def get_training_front_end(cls, settings: Any) -> FrontEnd:
        """Return the front end that a model trained with these settings will have."""
        return cls.front_end

    def get_cache_key(self) -> Path:
        """Return the model directory, whose files identify the model."""
        return self.model_directory
