"""A combination of systems that is fitted once on dev, stored, and applied to new speech."""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from pyhardmine.confidence.calibrator import Calibrator, fit_system_calibrator
from pyhardmine.confidence.combination import combine_systems, tune_word_cost
from pyhardmine.confidence.evaluation import predict_held_out_confidences
from pyhardmine.confidence.inputs import make_system_inputs
from pyhardmine.confidence.respelling import Respelling
from pyhardmine.data.hypotheses import HypothesisSet
from pyhardmine.data.tables import Transcripts
from pyhardmine.language.ngrams import NgramModel


class Combiner(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of combination.json.

    Attributes:
        format: The version of the stored format.
        respelling: Applied first, to every system.
        calibrators: One for each system, in order, with the remaining systems as its others.
        word_cost: See `combine_systems`.
        preferred_words: Likewise. They were added to the student, so the teacher may lack them.
    """

    format: Literal[1] = 1
    respelling: Respelling
    calibrators: list[Calibrator]
    word_cost: float
    preferred_words: list[str] = []

    def combine_hypotheses(
        self, systems: Sequence[HypothesisSet], language_model: NgramModel | None
    ) -> HypothesisSet:
        """Return the combined hypotheses, whose scores are P(word is correct)."""
        inputs = make_system_inputs(
            list(map(self.respelling.respell_hypotheses, systems)), language_model
        )
        calibrated = list(map(Calibrator.calibrate, self.calibrators, inputs, strict=True))
        return combine_systems(calibrated, self.word_cost, set(self.preferred_words))


def fit_combiner(
    references: Transcripts,
    systems: Sequence[HypothesisSet],
    language_model: NgramModel | None,
    speakers: Mapping[str, str],
    respelling: Respelling,
) -> tuple[Combiner, HypothesisSet]:
    """Fit a combination on dev, where each system needs two non-empty hypotheses.

    Returns:
        The combiner, and cross-validated hypotheses for dev, on which to judge it.
    """
    inputs = make_system_inputs(list(map(respelling.respell_hypotheses, systems)), language_model)
    held_out = [predict_held_out_confidences(references, system, speakers) for system in inputs]
    word_cost = tune_word_cost(references, held_out)
    calibrators = [fit_system_calibrator(references, system) for system in inputs]
    combiner = Combiner(respelling=respelling, calibrators=calibrators, word_cost=word_cost)
    return combiner, combine_systems(held_out, word_cost)
