"""Paired bootstrap intervals for WERs, their differences, and recovery."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from pyhardmine.corpus.tables import AnyTranscripts
from pyhardmine.errors import UserError, some
from pyhardmine.scoring.wer import aligned, errors_by_utterance

RESAMPLES = 4000
MIN_SPEAKERS = 10
FEW_KINDS = 1000

Interval = tuple[float, float]
Samples = NDArray[np.float64]
"""A figure on the test set itself, and then on each resample. NaN where it is undefined."""
ALL = "all"


class Estimate(msgspec.Struct, frozen=True):
    value: float
    interval: Interval

    def __str__(self) -> str:
        return f"{self.value:.1f} [{self.interval[0]:.1f}, {self.interval[1]:.1f}]"


class Recovery(msgspec.Struct, frozen=True):
    recovery: float | None
    """(I - U) / (I - S), in percent. None when S is not clearly better than I."""
    interval: Interval | None

    def __str__(self) -> str:
        if self.recovery is None or self.interval is None:
            return "undefined, since the supervised model is not clearly better than the seed"
        return f"{self.recovery:.1f}% [{self.interval[0]:.1f}, {self.interval[1]:.1f}]"


def estimate(samples: Samples) -> Estimate:
    low, high = np.nanpercentile(samples[1:], [2.5, 97.5])
    return Estimate(float(samples[0]), (float(low), float(high)))


def _percent(parts: Samples, wholes: Samples) -> Samples:
    return 100 * parts / np.where(wholes > 0, wholes, np.nan)


def _resampled_totals(counts: Samples) -> Iterator[Samples]:
    """Of the columns, each time that as many rows are drawn as there are."""
    generator, units = np.random.default_rng(0), len(counts)
    kinds, copies = np.unique(counts, axis=0, return_counts=True)
    if len(kinds) <= FEW_KINDS:  # equal rows are interchangeable
        totals: Samples = generator.multinomial(units, copies / units, RESAMPLES) @ kinds
        return iter(totals)
    draws = (generator.integers(units, size=units) for _ in range(RESAMPLES))
    return (np.bincount(draw, minlength=units).astype(float) @ counts for draw in draws)


class Comparison:
    """Systems scored on the same resamples of a test set, so that their differences are paired.

    One speaker's errors go together, so whole speakers are resampled when there are enough.
    """

    def __init__(
        self,
        references: AnyTranscripts,
        systems: Mapping[str, AnyTranscripts],
        speakers: Mapping[str, str] | None = None,
        groups: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """The errors on one of the `groups` of words leave out insertions."""
        if not any(references.values()):
            raise UserError("The references have no words, so WER is undefined.")
        if speakers is not None and (absent := references.keys() - speakers.keys()):
            raise UserError(f"utt2spk has no speaker for {some(absent)}. Add them.")
        columns = [[len(words) for words in references.values()]]
        columns += [[e.total for e in errors_by_utterance(references, h)] for h in systems.values()]
        if groups:
            missed = [
                [
                    [a for a, b in aligned(words, h[key]) if a != b]
                    for key, words in references.items()
                ]
                for h in systems.values()
            ]
            columns += [
                [sum(word in group for word in words) for words in utterances]
                for group in groups.values()
                for utterances in (references.values(), *missed)
            ]
        counts = np.array(columns, dtype=float).T
        names, owners = np.unique(
            [speakers[k] for k in references] if speakers else [], return_inverse=True
        )
        self.unit: Literal["speakers", "utterances"] = "utterances"
        if len(names) >= MIN_SPEAKERS:
            self.unit = "speakers"
            counts = np.column_stack([np.bincount(owners, column) for column in counts.T])
        self.units = len(counts)
        totals = np.vstack([counts.sum(axis=0), *_resampled_totals(counts)])
        blocks = np.split(totals.T, 1 + len(groups or ()))
        self._rates = {
            group: dict(zip(systems, _percent(block[1:], block[0]), strict=True))
            for group, block in zip([ALL, *(groups or ())], blocks, strict=True)
        }

    def rates(self, system: str) -> Samples:
        rates: Samples = self._rates[ALL][system]
        return rates

    def wer(self, system: str) -> Estimate:
        return estimate(self.rates(system))

    def gain(self, before: str, after: str) -> Estimate:
        """In points of WER. Positive is better."""
        return estimate(self.rates(before) - self.rates(after))

    def shares(self, start: str, reached: str, end: str, group: str = ALL) -> Samples | None:
        """How far `reached` is from `start` to `end`, if `end` is clearly better than `start`."""
        rates = self._rates[group]
        gaps = rates[start] - rates[end]
        if not gaps[0] > 0 or estimate(gaps).interval[0] <= 0:
            return None
        return _percent(rates[start] - rates[reached], gaps)

    def recovery(
        self, initial: str, self_trained: str, supervised: str, group: str = ALL
    ) -> Recovery:
        if (shares := self.shares(initial, self_trained, supervised, group)) is None:
            return Recovery(None, None)
        found = estimate(shares)
        return Recovery(found.value, found.interval)
