"""Evidence about each word, from the hypotheses of any recogniser."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import msgspec
import numpy as np

from pyhardmine.confidence.classifier import Array, logit
from pyhardmine.corpus.hypotheses import AnyHypotheses
from pyhardmine.corpus.word_table import Places, WordTable, tabulate
from pyhardmine.errors import UserError, some
from pyhardmine.lexicon.ngrams import Ngrams
from pyhardmine.scoring.wer import aligned

LONG_PAUSE = 0.5


class Sources(msgspec.Struct, frozen=True):
    """What the features were made from, besides the words and their times."""

    scores: bool
    language_model: bool
    other_systems: int

    def require(self, given: Sources, model: str) -> None:
        if self.language_model != given.language_model:
            verb = "with" if self.language_model else "without"
            raise UserError(f"The {model} was fitted {verb} --lm. Do the same here.")
        if self.other_systems != given.other_systems:
            raise UserError(
                f"The {model} was fitted with {self.other_systems} --other systems, and "
                f"{given.other_systems} are given. Give the same ones, in the same order."
            )


def _table(hypotheses: AnyHypotheses) -> WordTable:
    return hypotheses if isinstance(hypotheses, WordTable) else tabulate(hypotheses.items())


class Evidence:
    def __init__(
        self,
        hypotheses: AnyHypotheses,
        lm: Ngrams | None = None,
        others: Sequence[AnyHypotheses] = (),
    ) -> None:
        """`others` are what other systems heard in the same utterances."""
        self.hypotheses, self.lm, self.others = _table(hypotheses), lm, list(map(_table, others))
        for other in self.others:
            if absent := self.hypotheses.rows.keys() - other.rows.keys():
                raise UserError(f"One system has no hypothesis for {some(absent)}. Add them.")

    @cached_property
    def sources(self) -> Sources:
        """Scores that are absent, or the same throughout, say nothing."""
        scores = self.hypotheses.scores
        varied = np.fmin.reduce(scores, initial=1) < np.fmax.reduce(scores, initial=0)
        return Sources(bool(varied), self.lm is not None, len(self.others))


def scores_of(words: WordTable) -> Array:
    """With even odds where there is none."""
    return np.nan_to_num(words.scores, nan=0.5)


class _Neighbours:
    """Looks around each word of many utterances laid end to end, never past its own's ends."""

    def __init__(self, lengths: Places) -> None:
        ends = np.cumsum(lengths)
        self.first, self.last = np.repeat(ends - lengths, lengths), np.repeat(ends - 1, lengths)
        self.place = np.arange(len(self.first))

    def at(self, values: Array, offset: int) -> Array:
        found: Array = values[(self.place + offset).clip(self.first, self.last)]
        return found

    def around(self, values: Array) -> list[Array]:
        return [values, self.at(values, -1), self.at(values, 1)]

    def mean(self, values: Array, reach: int = 1 << 30) -> Array:
        low = np.maximum(self.place - reach, self.first)
        high = np.minimum(self.place + reach, self.last) + 1
        sums = np.concatenate([[0], values.cumsum()])
        means: Array = (sums[high] - sums[low]) / (high - low)
        return means


def _letters(words: WordTable) -> Array:
    return np.fromiter(map(len, words.texts), float, len(words.texts))


def _timing(words: WordTable, near: _Neighbours) -> list[Array]:
    starts, durations = words.starts, words.durations
    letters, length = np.log(_letters(words)), np.log(durations.clip(0.01))
    before = (starts - near.at(starts + durations, -1)).clip(0, LONG_PAUSE)
    before[near.place == near.first] = LONG_PAUSE
    after = np.where(near.place == near.last, LONG_PAUSE, near.at(before, 1))
    return [letters, *near.around(length), near.mean(length - letters, 3), before, after]


def _scores(words: WordTable, near: _Neighbours) -> list[Array]:
    known, score = 1.0 - np.isnan(words.scores), scores_of(words)
    return [known, logit(score), *near.around(score), near.mean(score, 3), near.mean(score)]


def _language(words: WordTable, lm: Ngrams, near: _Neighbours) -> list[Array]:
    rows = near.place + 1 + 2 * np.repeat(np.arange(len(words)), words.sizes)
    text = np.full(len(rows) + 2 * len(words), "<s>", object)
    text[rows], text[rows[words.bounds[1:] - 1] + 1] = words.texts, "</s>"
    found = lm.look_up(text.tolist())
    own, following, earlier = found[rows].T, found[rows + 1].T, found[rows - 1].T
    means = [near.mean(own[0], 3), near.mean(own[0])]
    return [*own, *following, earlier[0], earlier[2], *means]


def _agreement(own: WordTable, other: WordTable, near: _Neighbours) -> list[Array]:
    """Whether the other system has each of our words too, and its score there."""
    pairs = chain.from_iterable(
        map(aligned, own.split(own.texts), other.split(other.texts), strict=False)
    )
    ours, theirs = np.fromiter(chain.from_iterable(pairs), object).reshape(-1, 2).T
    kept, score = ours.astype(bool), np.zeros(len(ours))
    score[theirs.astype(bool)] = scores_of(other)
    same, score = (ours == theirs)[kept].astype(float), score[kept]
    return [*near.around(same), near.mean(same, 3), near.mean(same), same * score, score]


def word_features(evidence: Evidence, keys: Sequence[str], sources: Sources) -> Array:
    """A row for each word of each utterance in turn. None of the utterances may be empty."""
    words = evidence.hypotheses.take(keys)
    near = _Neighbours(words.sizes)
    columns = _timing(words, near)
    if sources.scores:
        columns += _scores(words, near)
    if evidence.lm:
        columns += _language(words, evidence.lm, near)
    for other in evidence.others:
        columns += _agreement(words, other.take(keys), near)
    return np.column_stack(columns)


def baseline_features(evidence: Evidence, keys: Sequence[str]) -> Array:
    """What Kaldi's calibration sees: the posterior, the word's length and its unigram."""
    words = evidence.hypotheses.take(keys)
    columns = [logit(scores_of(words)), _letters(words)]
    if evidence.lm:
        columns.append(evidence.lm.look_up(words.texts.tolist())[:, 1])
    return np.column_stack(columns)
