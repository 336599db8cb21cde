"""The rounds of a self-training loop: their schedule, their paths and `rounds.json`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pyhardmine.common.json_files import read_json

SUMMARY_FILE = "rounds.json"
_ROUND_DIRECTORY_PATTERN = re.compile(r"round(\d+)(_lang|_labels|_words)?")


class RoundSummary(msgspec.Struct, frozen=True):
    """The outcome of one round.

    Attributes:
        number: Round 0 is the model that the loop started from.
        backend: The backend of the round's model.
        dev_wer: In percent.
        pseudo_labeled_seconds: The duration of the pool utterances that had pseudo-labels.
        has_self_trained_lm: Whether the pseudo-labels were added to its language model too.
    """

    number: int
    backend: str
    dev_wer: float
    pseudo_labeled_seconds: float
    has_self_trained_lm: bool = msgspec.field(default=False, name="own_lm")


class LoopSummary(msgspec.Struct, frozen=True):
    """The content of `rounds.json`.

    Attributes:
        initial_wer: The seed's dev WER in percent, from which selection takes its target.
        best_round: The number of the round whose model was kept.
        rounds: In the order in which they ran.
    """

    initial_wer: float
    best_round: int = msgspec.field(name="best")
    rounds: list[RoundSummary]


@dataclass(frozen=True)
class RoundPaths:
    """The outputs of one round in its loop's directory."""

    loop_directory: Path
    number: int

    @property
    def pool_subset(self) -> Path:
        """The part of the pool that the round labels, unless it labels all of it."""
        return self.loop_directory / f"part{self.number}"

    @property
    def labels(self) -> Path:
        """The pseudo-labels that the round selected."""
        return self.loop_directory / f"round{self.number}_labels"

    @property
    def supervision(self) -> Path:
        """The pool's supervision, including what earlier rounds labeled."""
        return self.loop_directory / f"taught/{self.number}.jsonl"

    @property
    def transcripts(self) -> Path:
        """The text of those pseudo-labels, for the language model."""
        return self.loop_directory / f"taught/{self.number}.txt"

    @property
    def model(self) -> Path:
        """The student."""
        return self.loop_directory / f"round{self.number}"

    @property
    def lang(self) -> Path:
        """The lang directory with the self-trained language model."""
        return self.loop_directory / f"round{self.number}_lang"

    @property
    def pool_words_lang(self) -> Path:
        """The lang directory with the words that were found in the pool."""
        return self.loop_directory / f"round{self.number}_words"


def get_labels_directory(loop_directory: Path, round_number: int) -> Path:
    """Return the directory of the pseudo-labels that a round selected."""
    return RoundPaths(loop_directory, round_number).labels


def find_last_round_number(loop_directory: Path) -> int:
    """Return the highest round number that has any output in the directory, or 0."""
    names = (path.name for path in loop_directory.glob("round*"))
    matches = (_ROUND_DIRECTORY_PATTERN.fullmatch(name) for name in names)
    return max((int(match[1]) for match in matches if match), default=0)


def read_loop_summary(loop_directory: Path) -> LoopSummary:
    """Read the `rounds.json` of a finished loop."""
    return read_json(loop_directory / SUMMARY_FILE, LoopSummary)


def schedule_pool_fractions(round_count: int, fractions: Sequence[float]) -> list[float]:
    """Return the fraction of the pool that each round labels. The last of `fractions` repeats."""
    return [fractions[min(index, len(fractions) - 1)] for index in range(round_count)]
