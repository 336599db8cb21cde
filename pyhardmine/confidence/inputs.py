"""The inputs of confidence estimation: hypotheses, a language model and other systems' output."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.hypotheses import (
    Float64Array,
    Hypotheses,
    HypothesisSet,
    read_ctm,
    read_hypotheses,
)
from pyhardmine.data.tables import read_table
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import NORMALIZER_FILE, read_normalizer
from pyhardmine.language.ngrams import NgramModel

type HypothesesLike = Hypotheses | str | Path
"""Hypotheses in memory, or the path of a decode directory or of an utterance-level CTM file."""

type LanguageModelLike = NgramModel | str | Path
"""A loaded n-gram model, or the path of an ARPA file."""

MISSING_SCORE = 0.5


class FeatureSources(msgspec.Struct, frozen=True):
    """The optional inputs that features are computed from, besides words and their times."""

    has_scores: bool = msgspec.field(name="scores")
    has_language_model: bool = msgspec.field(name="language_model")
    other_system_count: int = msgspec.field(name="other_systems")

    def validate_match(self, available: FeatureSources, model_name: str) -> None:
        """Raise UserError unless `available` has the same language model and system inputs.

        Args:
            available: The sources of the inputs that the model is about to be applied to.
            model_name: The name, for the message, of the model fitted on these sources.
        """
        if self.has_language_model and not available.has_language_model:
            raise UserError(
                f"The {model_name} was fitted with --lm (language_model), and none is given. "
                "Pass the same language model."
            )
        if available.has_language_model and not self.has_language_model:
            raise UserError(
                f"The {model_name} was fitted without --lm (language_model), and one is given. "
                "Omit it."
            )
        if self.other_system_count != available.other_system_count:
            raise UserError(
                f"The {model_name} was fitted with {self.other_system_count} --other systems, and "
                f"{available.other_system_count} are given (other_systems). "
                "Pass the same systems in the same order."
            )


class ConfidenceInputs:
    """One system's hypotheses, with the optional inputs of their confidence features.

    Attributes:
        hypotheses: The hypotheses whose words are scored.
        language_model: The n-gram model for language model features, if any.
        other_systems: Other systems' hypotheses for the same utterances, for agreement features.
    """

    def __init__(
        self,
        hypotheses: HypothesesLike,
        language_model: LanguageModelLike | None = None,
        other_systems: Sequence[HypothesesLike] = (),
    ) -> None:
        """Load the arguments that are paths, and validate that every system has every utterance."""
        self.hypotheses = _resolve_hypotheses(hypotheses)
        if isinstance(language_model, str | Path):
            language_model = NgramModel(Path(language_model))
        self.language_model = language_model
        self.other_systems = [_resolve_hypotheses(system) for system in other_systems]
        utterance_ids = self.hypotheses.utterance_indices.keys()
        for number, system in enumerate(self.other_systems, start=1):
            missing_ids = utterance_ids - system.utterance_indices.keys()
            if missing_ids:
                raise UserError(
                    f"--other system {number} has no hypothesis for {format_names(missing_ids)}. "
                    "Decode the same utterances with every system."
                )

    @cached_property
    def sources(self) -> FeatureSources:
        """The available feature sources. Constant scores count as missing."""
        scores = self.hypotheses.scores
        # fmin and fmax ignore NaN, which marks a missing score.
        min_score = np.fmin.reduce(scores, initial=1)
        max_score = np.fmax.reduce(scores, initial=0)
        return FeatureSources(
            has_scores=bool(min_score < max_score),
            has_language_model=self.language_model is not None,
            other_system_count=len(self.other_systems),
        )


@dataclass(frozen=True)
class HypothesisPaths:
    """The files from which `ConfidenceInputs` are loaded.

    Attributes:
        directory: The decode directory of the system whose words are scored.
        language_model: An ARPA file.
        other_systems: Other systems' decode directories, for the same utterances.
    """

    directory: Path
    language_model: Path | None = None
    other_systems: Sequence[Path] = ()

    @property
    def paths(self) -> list[Path | None]:
        """Every path, in field order."""
        return [self.directory, self.language_model, *self.other_systems]

    def load(self, utterance_ids: Container[str] | None = None) -> ConfidenceInputs:
        """Read the inputs of `utterance_ids`, or by default of every utterance."""
        return ConfidenceInputs(
            read_hypotheses(self.directory, utterance_ids),
            self.language_model,
            [read_hypotheses(directory, utterance_ids) for directory in self.other_systems],
        )


def make_system_inputs(
    systems: Sequence[HypothesisSet], language_model: NgramModel | None
) -> list[ConfidenceInputs]:
    """Return each system's inputs, with all of the remaining systems as its other systems."""
    return [
        ConfidenceInputs(system, language_model, [*systems[:index], *systems[index + 1 :]])
        for index, system in enumerate(systems)
    ]


def get_word_scores(hypotheses: HypothesisSet) -> Float64Array:
    """Return the score of each word, with `MISSING_SCORE` where the recognizer gave none."""
    return np.nan_to_num(hypotheses.scores, nan=MISSING_SCORE)


def read_references(data_directory: Path, hypothesis_directory: Path) -> dict[str, list[str]]:
    """Read reference transcripts without tags, normalized as imported hypotheses were."""
    is_imported = (hypothesis_directory / NORMALIZER_FILE).exists()
    tokenize = read_normalizer(hypothesis_directory) if is_imported else str.split
    return {
        utterance_id: remove_tags(tokenize(text))
        for utterance_id, text in read_table(data_directory / "text").items()
    }


def _resolve_hypotheses(source: HypothesesLike) -> HypothesisSet:
    if not isinstance(source, str | Path):
        return HypothesisSet.from_mapping(source)
    path = Path(source)
    return read_hypotheses(path) if path.is_dir() else read_ctm(path)
