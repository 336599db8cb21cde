"""Sampling of whole utterances: the sample to judge, and the baseline transcription strategies."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import zip_longest

from pyhardmine.annotation.costs import compute_cost
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.shards import sample_evenly
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance, group_by_speaker


def sample_by_duration(
    candidates: Sequence[Utterance], budget: Seconds, mining_settings: MiningSettings
) -> list[Utterance]:
    """Return a systematic sample, by duration, that can be judged within `budget`."""

    def compute_total_cost(utterances: Sequence[Utterance]) -> Seconds:
        return sum(
            compute_cost(AnnotationTask.JUDGE, utterance.duration, mining_settings)
            for utterance in utterances
        )

    if not candidates:
        return []
    ordered = sorted(candidates, key=lambda utterance: (utterance.duration, utterance.id))
    sample = sample_evenly(ordered, int(len(ordered) * budget / compute_total_cost(ordered)))
    while compute_total_cost(sample) > budget:
        sample = sample_evenly(ordered, len(sample) - 1)
    return sample


def select_within_budget(
    utterances: Iterable[Utterance], budget: Seconds, mining_settings: MiningSettings
) -> list[Utterance]:
    """Select, in order, every utterance whose transcription fits in the remaining budget."""
    selected = []
    remaining_budget = budget
    for utterance in utterances:
        cost = compute_cost(AnnotationTask.TRANSCRIBE, utterance.duration, mining_settings)
        if cost <= remaining_budget:
            selected.append(utterance)
            remaining_budget -= cost
    return selected


def select_by_score(
    candidates: Sequence[Utterance],
    transcripts: Mapping[str, Hashable],
    scores: Mapping[str, float],
    budget: Seconds,
    mining_settings: MiningSettings,
) -> list[Utterance]:
    """Select the highest-scoring utterances within `budget`, round-robin over speakers.

    A global ranking tends to be dominated by one speaker. An utterance whose transcript
    duplicates an earlier one is considered only after all others.

    Args:
        candidates: The utterances to select from.
        transcripts: By utterance id, a value that is equal for equal hypotheses.
        scores: By utterance id, the priority.
        budget: The paid time available.
        mining_settings: The cost model.
    """
    ranked = sorted(candidates, key=lambda utterance: (-scores[utterance.id], utterance.id))
    seen_transcripts = set()
    unique_utterances = []
    duplicate_utterances = []
    for speaker_round in zip_longest(*group_by_speaker(ranked).values()):
        round_utterances = [utterance for utterance in speaker_round if utterance is not None]
        for utterance in sorted(round_utterances, key=lambda utterance: -scores[utterance.id]):
            transcript = transcripts[utterance.id]
            if transcript in seen_transcripts:
                duplicate_utterances.append(utterance)
            else:
                seen_transcripts.add(transcript)
                unique_utterances.append(utterance)
    return select_within_budget(unique_utterances + duplicate_utterances, budget, mining_settings)
