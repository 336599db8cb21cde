"""Supervision: the timed spans of words that a recognizer is trained on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json_lines, write_json_lines
from pyhardmine.common.messages import format_names
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import Seconds, read_transcripts
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.utterances import Utterances

CONTIGUITY_TOLERANCE_SECONDS = 0.005
"""The largest gap or overlap between contiguous spans: half a frame."""


class Origin(StrEnum):
    """Whether a span was transcribed by an annotator or by a recognizer."""

    HUMAN = "human"
    AUTOMATIC = "automatic"


class Span(
    msgspec.Struct, frozen=True, rename={"utterance_id": "utterance", "word_midpoints": "middles"}
):
    """The words in an interval of an utterance. Audio outside every span is not trained on.

    Attributes:
        start: The offset from the start of the utterance, like `end`.
        weight: The factor by which the span counts in training.
        word_midpoints: The time of each word, if known, so that an annotated phrase can
            replace some of the words.
    """

    utterance_id: str
    start: Seconds
    end: Seconds
    words: tuple[str, ...]
    origin: Origin
    weight: Annotated[float, msgspec.Meta(ge=0)] = 1.0
    word_midpoints: tuple[Seconds, ...] = ()

    def __post_init__(self) -> None:
        """Validate that `word_midpoints` is empty or parallel to `words`."""
        if self.word_midpoints and len(self.word_midpoints) != len(self.words):
            raise ValueError("`middles` needs one time for each word")


@dataclass(frozen=True)
class TrainingSet:
    """A data directory with the supervision to train on.

    Attributes:
        dataset: The audio.
        supervision_path: Spans if the suffix is .jsonl, and otherwise human transcripts in
            Kaldi's `text` format. By default, the `text` table of `dataset`.
    """

    dataset: DataDirectory
    supervision_path: Path | None = None

    @property
    def labels_path(self) -> Path:
        """The file that holds the supervision."""
        return self.supervision_path or self.dataset.path / "text"

    def read_spans(self, utterances: Utterances | None = None) -> list[Span]:
        """Read the supervision.

        Args:
            utterances: The source of durations for whole-utterance transcripts. By default,
                `dataset`.
        """
        if self.labels_path.suffix == ".jsonl":
            return read_supervision(self.labels_path)
        if utterances is None:
            utterances = self.dataset
        return make_utterance_spans(utterances, read_transcripts(self.labels_path), Origin.HUMAN)


def make_utterance_spans(
    utterances: Utterances,
    transcripts: Mapping[str, Sequence[str]],
    origin: Origin,
    weight: float = 1.0,
) -> list[Span]:
    """Make one span for each transcript that covers its whole utterance, sorted by id."""
    if unknown_ids := transcripts.keys() - utterances.keys():
        raise UserError(
            f"There are transcripts for {format_names(unknown_ids)}, which the data lacks. "
            "Remove them, or give the data directory that they belong to."
        )
    return [
        Span(
            utterance_id=utterance_id,
            start=0.0,
            end=utterances[utterance_id].duration,
            words=tuple(transcripts[utterance_id]),
            origin=origin,
            weight=weight,
        )
        for utterance_id in sorted(transcripts)
    ]


def group_contiguous_spans(spans: Iterable[Span], utterances: Utterances) -> Iterator[list[Span]]:
    """Yield groups in which each span starts as the previous one ends, by utterance and time.

    Raises:
        UserError: A span is outside `utterances`, has invalid times, or overlaps another.
    """
    ordered = sorted(spans, key=attrgetter("utterance_id", "start", "end"))
    for utterance_id, utterance_spans in groupby(ordered, key=attrgetter("utterance_id")):
        if utterance_id not in utterances:
            raise UserError(
                f"The supervision names {utterance_id}, which the data lacks. "
                "Give the data directory that it was made for."
            )
        group: list[Span] = []
        for span in utterance_spans:
            gap = span.start - group[-1].end if group else 0
            if not 0 <= span.start <= span.end or gap < -CONTIGUITY_TOLERANCE_SECONDS:
                raise UserError(
                    f"The supervision of {utterance_id} overlaps itself or has invalid times, at "
                    f"start={span.start:g} s, end={span.end:g} s. Correct or remove the span."
                )
            if gap > CONTIGUITY_TOLERANCE_SECONDS:
                yield group
                group = []
            group.append(span)
        yield group


def get_words_and_weights(spans: Iterable[Span]) -> tuple[list[str], list[float]]:
    """Return the words of `spans` without tags, and the weight of each word."""
    words: list[str] = []
    weights: list[float] = []
    for span in spans:
        span_words = remove_tags(span.words)
        words += span_words
        weights += [span.weight] * len(span_words)
    return words, weights


def read_supervision(path: Path) -> list[Span]:
    """Read spans from a JSON Lines file."""
    return [span for _, span in read_json_lines(path, Span, "See docs/formats.md.")]


def write_supervision(path: Path, spans: Iterable[Span]) -> None:
    """Write spans to a JSON Lines file, atomically."""
    write_json_lines(path, spans)
