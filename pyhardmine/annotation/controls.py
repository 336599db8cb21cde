"""Control clips: excerpts of dev, whose text is known, that resemble the rest of a batch."""

import random
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyhardmine.annotation.boundaries import compute_utterance_boundaries
from pyhardmine.annotation.clips import ClipRequest, compute_batch_digest
from pyhardmine.annotation.costs import compute_cost
from pyhardmine.annotation.excerpts import Excerpt, make_excerpt
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.data_directory import DataDirectory, load_dataset
from pyhardmine.data.hypotheses import HypothesisSet, Word, get_word_texts, read_hypotheses
from pyhardmine.data.tags import is_tag
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer, read_normalizer
from pyhardmine.data.utterances import Utterance
from pyhardmine.scoring.wer import align_words

MAX_UTTERANCE_COUNT = 500
"""Of dev, among which one batch's control clips are chosen."""
MAX_PHRASE_WORDS = 12
_SCORE_WEIGHT = 3
"""A mean word score that differs by a third is as noticeable as e times the duration."""


class ControlSource(NamedTuple):
    """Transcribed speech that no model was trained on, with the recognizer's output for it."""

    dataset: DataDirectory
    hypotheses: HypothesisSet
    normalizer: Normalizer


def load_control_source(data_directory: Path, hypotheses_directory: Path) -> ControlSource:
    """Load a transcribed data directory, and the hypotheses of a decode directory."""
    dataset = load_dataset(data_directory, require_durations=True)
    is_prepared = (dataset.path / NORMALIZER_FILE).exists()
    normalizer = read_normalizer(dataset.path if is_prepared else hypotheses_directory)
    return ControlSource(dataset, read_hypotheses(hypotheses_directory), normalizer)


def mix_in_controls(
    task: AnnotationTask,
    requests: Sequence[ClipRequest],
    source: ControlSource,
    state: LedgerState,
    mining_settings: MiningSettings,
) -> list[ClipRequest]:
    """Replace `mining.control_share` of the requests' cost by control clips, at random rows."""

    def get_cost(request: ClipRequest) -> float:
        return compute_cost(task, request.audio.duration, mining_settings)

    generator = random.Random(compute_batch_digest(requests))
    total_cost = sum(map(get_cost, requests))
    remaining_cost = total_cost * mining_settings.control_share
    used_ids = {clip.utterance_id for clip in state.clips.values() if clip.is_control}
    controls = []
    for control in _iterate_controls(requests, source, used_ids, generator):
        remaining_cost -= get_cost(control)
        if remaining_cost < 0:
            break
        controls.append(control)
    if not controls:
        return list(requests)

    kept_requests = list(requests)
    if task is AnnotationTask.JUDGE:
        # A sample has no least valuable part, and a control would stand out among its sentences.
        generator.shuffle(kept_requests)
    excess_cost = sum(map(get_cost, controls))
    while excess_cost > 0 and len(kept_requests) > 1:
        excess_cost -= get_cost(kept_requests.pop())
    if excess_cost > 0:
        return list(requests)
    for control in controls:
        kept_requests.insert(generator.randint(0, len(kept_requests)), control)
    return kept_requests


def _get_appearance(request: ClipRequest) -> tuple[float, float, float]:
    """Return what a transcriber could notice: duration, suspect words, and cuts."""
    scores = [word.score for word in request.hypothesis if word.score is not None]
    mean_score = sum(scores) / len(scores) if scores else 0.0
    return np.log(request.audio.duration), _SCORE_WEIGHT * mean_score, request.excerpt.is_whole


def sample_known_clips(
    source: ControlSource, count: int, generator: random.Random
) -> list[ClipRequest]:
    """Return up to `count` excerpts with a known reference that differs from the hypothesis."""
    utterance_ids = [key for key in source.hypotheses.nonempty_ids if key in source.dataset]
    generator.shuffle(utterance_ids)
    candidates = [
        candidate
        for candidate in _list_candidates(source, utterance_ids[:MAX_UTTERANCE_COUNT])
        if candidate.reference != " ".join(get_word_texts(candidate.hypothesis))
    ]
    return generator.sample(candidates, min(count, len(candidates)))


def _list_candidates(source: ControlSource, utterance_ids: Sequence[str]) -> list[ClipRequest]:
    return [
        candidate
        for key in utterance_ids
        for candidate in _iterate_candidates(
            source.dataset[key],
            source.normalizer(" ".join(source.dataset.transcripts[key])),
            source.hypotheses[key],
            is_timed=key not in source.hypotheses.untimed_ids,
        )
    ]


def _iterate_controls(
    requests: Sequence[ClipRequest],
    source: ControlSource,
    used_ids: set[str],
    generator: random.Random,
) -> Iterator[ClipRequest]:
    """Yield the closest match for each of the requests in random order, one per utterance."""
    utterance_ids = [key for key in source.hypotheses.nonempty_ids if key in source.dataset]
    generator.shuffle(utterance_ids)
    utterance_ids.sort(key=used_ids.__contains__)  # A transcriber might remember a used one.
    unused_count = sum(key not in used_ids for key in utterance_ids)
    utterance_count = min(MAX_UTTERANCE_COUNT, unused_count or len(utterance_ids))
    candidates = _list_candidates(source, utterance_ids[:utterance_count])
    if not candidates:
        return
    appearances = np.array(list(map(_get_appearance, candidates)))
    candidate_ids = np.array([candidate.excerpt.utterance.id for candidate in candidates])
    is_available = np.ones(len(candidates), bool)
    for request in generator.sample(requests, len(requests)):
        distances = np.abs(appearances - _get_appearance(request)).sum(axis=1)
        index = np.where(is_available, distances, np.inf).argmin()
        if not is_available[index]:
            return
        is_available &= candidate_ids != candidate_ids[index]
        yield candidates[index]


def _iterate_candidates(
    utterance: Utterance, reference: list[str], words: list[Word], *, is_timed: bool
) -> Iterator[ClipRequest]:
    """Yield the utterance, and those of its phrases whose reference is certain without times."""
    if not reference or any(map(is_tag, reference)):
        return
    yield ClipRequest(Excerpt.from_utterance(utterance), words, reference=" ".join(reference))
    if not is_timed:
        return
    boundaries = compute_utterance_boundaries(words, utterance.duration)
    cuts = _find_safe_cuts(reference, get_word_texts(words))
    for (start, reference_start), (end, reference_end) in combinations(cuts, 2):
        if 0 < end - start <= MAX_PHRASE_WORDS and reference_start < reference_end:
            excerpt = make_excerpt(utterance, boundaries.starts[start], boundaries.ends[end - 1])
            if excerpt is not None:
                text = " ".join(reference[reference_start:reference_end])
                yield ClipRequest(excerpt, words[start:end], reference=text)


def _find_safe_cuts(reference: list[str], hypothesis: list[str]) -> list[tuple[int, int]]:
    """Return the hypothesis index and the reference index of each cut next to a correct word.

    There is no cut next to a deleted word, which could be on either side of it.
    """
    pairs = align_words(reference, hypothesis)
    cuts = []
    hypothesis_index = 0
    reference_index = 0
    for index in range(len(pairs) + 1):
        neighbors = pairs[max(0, index - 1) : index + 1]
        has_deletion = any(not word for _, word in neighbors)
        if not has_deletion and any(expected == word for expected, word in neighbors):
            cuts.append((hypothesis_index, reference_index))
        if index < len(pairs):
            reference_index += bool(pairs[index][0])
            hypothesis_index += bool(pairs[index][1])
    return cuts
