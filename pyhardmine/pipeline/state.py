"""The training state, which each stage receives from the previous one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pyhardmine.recognizers.protocols import Recognizer

# In a subdirectory, because the files directly in an output directory determine its digest.
STATE_FILE = "state/state.json"


@dataclass(frozen=True)
class RoundInputs:
    """The models that a round of self-training used.

    Attributes:
        initial_model: The model that the student started from.
        teachers: The models that labeled the pool, best first.
    """

    initial_model: Recognizer
    teachers: tuple[Recognizer, ...]


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    """The models that training has produced so far. Every stage returns a new state.

    Example:
        >>> state = TrainingState.from_seed(seed)
        >>> state = run_self_training(state, corpus, "exp/loop", settings=settings)
        >>> hypotheses = state.best.transcribe(test)

    Attributes:
        best: The model that dev chose: see `choose_model`.
        student: The best model of the backend being trained. The next student starts from it,
            even while a seed of another backend is still `best`.
        alternatives: Further models that the next loop compares with those two on dev.
        last_round: What the latest round used. Retraining repeats that round with the paid
            transcripts added, so that any gain is due to them.
        initial_wer: The seed's dev WER in percent, from which selection takes its target.
            None until a loop has measured it.
        retrained: After retraining, its result before any further self-training.
        directory: The output directory that the state was loaded from.
    """

    best: Recognizer
    student: Recognizer | None = None
    alternatives: tuple[Recognizer, ...] = ()
    last_round: RoundInputs | None = None
    initial_wer: float | None = None
    retrained: Recognizer | None = None
    directory: Path | None = None

    @classmethod
    def from_seed(cls, seed: Recognizer, *alternatives: Recognizer) -> Self:
        """Return the first state. Given several models, a loop starts from the best on dev."""
        return cls(best=seed, alternatives=alternatives)

    @property
    def candidates(self) -> list[Recognizer]:
        """The models that a loop may start from. The earlier of two wins a tie on dev."""
        candidates = [self.best, *self.alternatives]
        if self.student is not None:
            candidates.append(self.student)
        return candidates

    @property
    def teachers(self) -> tuple[Recognizer, ...]:
        """The last round's teachers, best first; before any round, the best model."""
        return self.last_round.teachers if self.last_round else (self.best,)

    @property
    def initial_model(self) -> Recognizer:
        """The model that the last round started from; before any round, the best model."""
        return self.last_round.initial_model if self.last_round else self.best

    @property
    def source_paths(self) -> list[Path]:
        """The stored form of this state.

        A step that takes models from the state lists these as inputs. The report then detects
        that the step is stale when an earlier stage has since chosen other models.
        """
        if self.directory is None:
            return []
        return [self.directory, self.directory / STATE_FILE]

    def get_cache_key(self) -> object:
        """Return everything that later training depends on."""
        return [self.candidates, self.last_round, self.initial_wer, self.source_paths]

    def with_lang(self, lang_directory: Path) -> Self:
        """Return this state with every model decoding through another lang directory."""
        last_round = None
        if self.last_round is not None:
            last_round = RoundInputs(
                self.initial_model.with_lang(lang_directory),
                tuple(teacher.with_lang(lang_directory) for teacher in self.teachers),
            )
        return replace(
            self,
            best=self.best.with_lang(lang_directory),
            student=self.student.with_lang(lang_directory) if self.student else None,
            alternatives=tuple(model.with_lang(lang_directory) for model in self.alternatives),
            last_round=last_round,
            retrained=self.retrained.with_lang(lang_directory) if self.retrained else None,
        )

    def with_best_teaching(self) -> TrainingState:
        """Return the state that a new cycle starts from, whose next round the best model teaches.

        A teacher of another backend remains the second teacher.
        """
        models = (*self.teachers, *self.alternatives)
        second_teachers = [model for model in models if model.name != self.best.name][:1]
        return TrainingState(
            best=self.best,
            student=self.student,
            last_round=RoundInputs(self.student or self.best, (self.best, *second_teachers)),
            initial_wer=self.initial_wer,
        )

    def with_retrained(self, retrained: Recognizer) -> TrainingState:
        """Return the state after retraining. Teachers of other backends remain candidates."""
        return TrainingState(
            best=retrained,
            alternatives=tuple(model for model in self.teachers if model.name != retrained.name),
            initial_wer=self.initial_wer,
            retrained=retrained,
        )
