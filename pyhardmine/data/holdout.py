"""Holding dev and test out of the labeled data."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_count, format_duration
from pyhardmine.data.overlap import MIN_SENTENCE_WORD_COUNT, find_repeated_sentences
from pyhardmine.data.shards import sort_by_hash
from pyhardmine.data.tables import Seconds, Transcripts
from pyhardmine.data.utterances import Utterance, Utterances, group_by_speaker, sum_durations

HELD_OUT_FRACTION = 0.12
MAX_HELD_OUT_SECONDS = 2 * 3600
MIN_SPEAKER_COUNT = 4
"""With fewer speakers, utterances are held out instead of whole speakers."""
MIN_UTTERANCE_COUNT = 6
MAX_REPEATED_FRACTION = 0.1
"""Speech with more repeated sentences than this was prompted."""
MIN_UNSEEN_FRACTION = 0.25
"""A held-out set keeps its repeated sentences if less than this would remain without them."""


class HoldoutSplit(NamedTuple):
    """A partition of the labeled data.

    Attributes:
        sets: The remaining utterances under "labeled", and each held-out set under its name.
        repeated_ids: By held-out set, the utterances left out because training has their sentence.
        notes: For the work directory's notes.txt.
    """

    sets: dict[str, dict[str, Utterance]]
    repeated_ids: dict[str, set[str]]
    notes: list[str]


def hold_out_sets(
    labeled: Utterances,
    set_names: Sequence[str],
    transcripts: Transcripts | None = None,
    speaker_noun: str = "speaker",
) -> HoldoutSplit:
    """Hold out one evaluation set of the labeled data for each of `set_names`.

    Args:
        labeled: The transcribed utterances.
        set_names: Of "dev" and "test".
        transcripts: Their normalized words, with which repeated sentences are avoided.
        speaker_noun: What the utterances' speakers really are, for the notes.

    Raises:
        UserError: `labeled` has fewer than `MIN_UTTERANCE_COUNT` utterances.
    """
    if set_names and len(labeled) < MIN_UTTERANCE_COUNT:
        raise UserError(
            f"The labeled data has only {len(labeled)} utterances, too few to hold any out. "
            f"Give at least {MIN_UTTERANCE_COUNT}, or give --dev and --test."
        )
    groups = group_by_speaker(labeled.values())
    by_speaker = len(groups) >= MIN_SPEAKER_COUNT
    if by_speaker:
        keys = _rank_speakers(groups, transcripts)
    else:
        groups = _group_by_sentence(labeled, transcripts)
        keys = sort_by_hash(groups)
    target_seconds = min(HELD_OUT_FRACTION * sum_durations(labeled.values()), MAX_HELD_OUT_SECONDS)

    held_out_sets = {}
    notes = []
    for name in set_names:
        durations = {key: sum_durations(groups[key]) for key in keys if key in groups}
        selected_keys = _select_groups(durations, target_seconds, len(groups) - len(set_names))
        held_out = _index_by_id(groups.pop(key) for key in selected_keys)
        held_out_sets[name] = held_out
        unit_count = format_count(len(held_out), "utterance")
        if by_speaker:
            unit_count = format_count(len(selected_keys), speaker_noun)
        duration = format_duration(sum_durations(held_out.values()))
        caveat = "" if by_speaker else f": there are too few {speaker_noun}s to hold any out"
        notes.append(
            f"No {name} set was given, so {unit_count} ({duration}) of the labeled data served "
            f"as one, held out of training{caveat}."
        )
    split = HoldoutSplit({"labeled": _index_by_id(groups.values())} | held_out_sets, {}, notes)
    if transcripts is not None:
        for name in set_names:
            _find_avoidable_repeats(split, name, transcripts)
    return split


def _rank_speakers(
    groups: Mapping[str, list[Utterance]], transcripts: Transcripts | None
) -> list[str]:
    """Order speakers by the fraction of their sentences that others say, and then by hash."""
    speakers = sort_by_hash(groups)
    if transcripts is None:
        return speakers
    sentences = {
        speaker: {tuple(transcripts[utterance.id]) for utterance in groups[speaker]}
        for speaker in speakers
    }
    speaker_counts = Counter(sentence for group in sentences.values() for sentence in group)

    def get_rank(speaker: str) -> int:
        repeated_count = sum(
            speaker_counts[sentence] > 1 and len(sentence) >= MIN_SENTENCE_WORD_COUNT
            for sentence in sentences[speaker]
        )
        return int(repeated_count / len(sentences[speaker]) / MAX_REPEATED_FRACTION)

    return sorted(speakers, key=get_rank)


def _group_by_sentence(
    labeled: Utterances, transcripts: Transcripts | None
) -> dict[str, list[Utterance]]:
    """Group the readings of each sentence, by the first one's id, if enough groups result."""
    groups: defaultdict[object, list[Utterance]] = defaultdict(list)
    for utterance_id, utterance in labeled.items():
        words = [] if transcripts is None else transcripts[utterance_id]
        groups[tuple(words) if len(words) >= MIN_SENTENCE_WORD_COUNT else utterance_id].append(
            utterance
        )
    if len(groups) < MIN_UTTERANCE_COUNT:
        return {utterance_id: [utterance] for utterance_id, utterance in labeled.items()}
    return {group[0].id: group for group in groups.values()}


def _find_avoidable_repeats(split: HoldoutSplit, name: str, transcripts: Transcripts) -> None:
    held_out, training = (
        {utterance_id: transcripts[utterance_id] for utterance_id in split.sets[key]}
        for key in (name, "labeled")
    )
    repeated_ids = find_repeated_sentences(held_out, training)
    if MAX_REPEATED_FRACTION < len(repeated_ids) / len(held_out) <= 1 - MIN_UNSEEN_FRACTION:
        split.repeated_ids[name] = repeated_ids


def _select_groups(
    durations: Mapping[str, Seconds], target_seconds: Seconds, max_count: int
) -> list[str]:
    """Select, in order, each group that brings the total duration nearer the target."""
    selected_keys: list[str] = []
    total_seconds = 0.0
    for key, duration in durations.items():
        if total_seconds + duration / 2 <= target_seconds and len(selected_keys) < max_count:
            selected_keys.append(key)
            total_seconds += duration
    return selected_keys or [min(durations, key=durations.__getitem__)]


def _index_by_id(groups: Iterable[list[Utterance]]) -> dict[str, Utterance]:
    return {utterance.id: utterance for group in groups for utterance in group}
