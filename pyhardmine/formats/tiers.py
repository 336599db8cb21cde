"""The tiers of ELAN and TextGrid files, and choosing the ones that hold transcripts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path

import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.data.tables import Seconds

type TierInterval = tuple[Seconds, Seconds, str]
"""The start, end and text of an interval."""

BOUNDARY_TOLERANCE_SECONDS = 0.1
MIN_PAUSE_SECONDS = 0.4
"""A shorter pause between aligned words does not end an utterance."""

# Words in the names that Toolbox, FLEx, SayMore, DoReCo, WebMAUS and forced aligners give tiers.
_TRANSCRIPT_NAME = re.compile(
    r"tx|txt|trs|text|transcri\w*|ortho?\w*|utterances?|sentences?|phrases?|speech"
)
_WORD_NAME = re.compile(r"words?|wd|mots?|ort")
_OTHER_NAME = re.compile(
    r"ft\w?|transl\w*|tradu\w*|übersetzung|gl|gls|ge|gloss\w*|mb|morph\w*|ps|pos|ref|segnum"
    r"|nt|notes?|comments?|phones?|phonemes?|phonetic|ph|mau|kan|syll\w*|tones?|gestures?"
    r"|confidence"
)


@dataclass(frozen=True, kw_only=True)
class Tier:
    """The non-empty intervals of a tier.

    Attributes:
        type_name: ELAN's linguistic type.
        participant: ELAN's speaker, if it is filled in.
        parent: The name of the ELAN tier that it depends on.
    """

    name: str
    intervals: list[TierInterval]
    type_name: str = ""
    participant: str = ""
    parent: str | None = None

    def has_name(self, pattern: re.Pattern[str]) -> bool:
        """Return whether a word of its name, apart from any `@speaker`, or of its type matches."""
        text = f"{self.name.partition('@')[0]} {self.type_name}"
        words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())
        return any(map(pattern.fullmatch, words))


def _is_inside(inner: Tier, outer: Tier) -> bool:
    """Return whether most of one tier's intervals lie within the other's."""
    starts, ends = np.array([interval[:2] for interval in outer.intervals]).T
    inside_count = sum(
        ((starts <= start) & (end <= ends)).any() for start, end, _ in inner.intervals
    )
    return bool(2 * inside_count > len(inner.intervals))


def _are_parallel(first: Tier, second: Tier) -> bool:
    """Return whether two tiers annotate the same speech, as two speakers' tiers do not."""
    if first.participant and second.participant and first.participant != second.participant:
        return False
    for words, other in ((first, second), (second, first)):
        if (
            words.has_name(_WORD_NAME)
            and not other.has_name(_WORD_NAME)
            and _is_inside(words, other)
        ):
            return True
    sparse, dense = sorted((first, second), key=lambda tier: len(tier.intervals))
    sparse_times, dense_times = (
        np.array([interval[:2] for interval in tier.intervals]) for tier in (sparse, dense)
    )
    shared_count = sum(
        np.abs(dense_times - times).min() < BOUNDARY_TOLERANCE_SECONDS for times in sparse_times
    )
    return bool(2 * shared_count > len(sparse_times))


def _detect_transcript_tiers(path: Path, tiers: Sequence[Tier]) -> list[Tier]:
    candidates = [tier for tier in tiers if not tier.has_name(_OTHER_NAME)]
    names = {tier.name for tier in candidates}
    candidates = [
        tier for tier in candidates if tier.parent not in names or tier.has_name(_TRANSCRIPT_NAME)
    ]

    def get_rank(tier: Tier) -> int:
        if tier.has_name(_WORD_NAME):
            return 0
        return 2 if tier.has_name(_TRANSCRIPT_NAME) else 1

    parallel_pairs = [pair for pair in combinations(candidates, 2) if _are_parallel(*pair)]
    excluded_names = {
        min(pair, key=get_rank).name for pair in parallel_pairs if len(set(map(get_rank, pair))) > 1
    }
    selected = [tier for tier in candidates if tier.name not in excluded_names]
    if not selected or any(
        excluded_names.isdisjoint(tier.name for tier in pair) for pair in parallel_pairs
    ):
        raise UserError(
            f"{path}: it is unclear which tiers hold the transcripts: {_list_names(tiers)}. "
            "Select them with --tiers, such as --tiers 'tx@*'."
        )
    return selected


def _list_names(tiers: Sequence[Tier]) -> str:
    return ", ".join(repr(tier.name) for tier in tiers)


def select_transcript_tiers(path: Path, tiers: Sequence[Tier], patterns: str | None) -> list[Tier]:
    """Return the tiers that hold transcripts, one for each speaker.

    Args:
        path: Their file, for messages.
        tiers: All of its tiers.
        patterns: Names, separated by commas, in which `*` matches anything. By default, tiers are
            told apart by their names, their parents and their times.

    Raises:
        UserError: No tier matches `patterns` or, without them, the choice is ambiguous.
    """
    filled_tiers = [tier for tier in tiers if tier.intervals]
    if not filled_tiers:
        return []
    if patterns is None:
        return _detect_transcript_tiers(path, filled_tiers)
    globs = [
        pattern.strip().lower().replace("[", "[[]") for pattern in [patterns, *patterns.split(",")]
    ]
    selected = [
        tier for tier in tiers if any(fnmatchcase(tier.name.lower(), glob) for glob in globs)
    ]
    if not selected:
        raise UserError(
            f"{path}: --tiers {patterns!r} matches none of {_list_names(tiers)}. Add one of them."
        )
    return selected


def list_utterance_intervals(tier: Tier) -> list[TierInterval]:
    """Return a tier's intervals. In a tier of single words, those without a pause are joined."""
    if not tier.has_name(_WORD_NAME):
        return tier.intervals
    phrases: list[TierInterval] = []
    for start, end, word in tier.intervals:
        if phrases and start - phrases[-1][1] < MIN_PAUSE_SECONDS:
            phrase_start, _, phrase_text = phrases.pop()
            phrases.append((phrase_start, end, f"{phrase_text} {word}"))
        else:
            phrases.append((start, end, word))
    return phrases
