"""Right/wrong judgments: planning the sample to judge, and reading the verdicts from the ledger."""

import math
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from pyhardmine.annotation.boundaries import compute_utterance_boundaries
from pyhardmine.annotation.excerpts import Excerpt, make_excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.records import AnnotationTask, Verdict
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.hypotheses import Hypotheses, Word, get_word_texts, read_hypotheses
from pyhardmine.data.tables import Seconds, read_rows
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.data.utterances import Utterance, Utterances
from pyhardmine.detection.examples import Judgment, label_bags, split_into_phrases, split_into_units
from pyhardmine.selection.plan import AnnotationPlan, PlanEntry
from pyhardmine.selection.utterance_sampling import sample_by_duration

MIN_SENTENCE_ACCURACY = 0.15  # Below it, sentence-level verdicts carry little information.
SAMPLE_REASON = "in the sample by length"


def plan_judging(
    pool: Utterances,
    hypothesis_directory: Path,
    ledger: Ledger,
    budget: Seconds,
    mining_settings: MiningSettings,
    *,
    sentence_accuracy: float | None = None,
) -> AnnotationPlan:
    """Plan a sample of sentences or phrases to be judged right or wrong.

    Args:
        pool: The untranscribed utterances.
        hypothesis_directory: Their decode directory. Only the sample's words are loaded.
        ledger: Audio that it has transcripts or transcription requests for is not sampled.
        budget: The total paid time, of which `mining_settings.judging_share` is spent.
        mining_settings: The cost model and the unit to judge.
        sentence_accuracy: The fraction of dev hypotheses that have no error, for
            `mining.judge=auto`. By default it is estimated from the sample's word scores.
    """
    coverage = ledger.match_pool(
        pool, allow_unmatched=mining_settings.allow_unmatched
    ).get_coverage()
    candidates = []
    for _, utterance_id, text in read_rows(hypothesis_directory / "text"):
        utterance = pool.get(utterance_id)
        if text and utterance is not None and not coverage.covers(utterance):
            candidates.append(utterance)
    sample = sample_by_duration(candidates, budget * mining_settings.judging_share, mining_settings)
    hypotheses = read_hypotheses(hypothesis_directory, {utterance.id for utterance in sample})

    by_phrase = mining_settings.judge == "phrases"
    if mining_settings.judge == "auto":
        if sentence_accuracy is None:
            sentence_accuracy = _estimate_sentence_accuracy(hypotheses)
        by_phrase = sentence_accuracy < MIN_SENTENCE_ACCURACY

    excerpts: list[Excerpt] = []
    for utterance in sample:
        if by_phrase and utterance.id not in hypotheses.untimed_ids:
            excerpts.extend(_make_phrase_excerpts(utterance, hypotheses[utterance.id]))
        else:
            excerpts.append(Excerpt.from_utterance(utterance))
    requests = tuple(
        PlanEntry.make_request(excerpt, AnnotationTask.JUDGE, SAMPLE_REASON, mining_settings)
        for excerpt in excerpts
    )
    return AnnotationPlan(AnnotationTask.JUDGE, requests)


def extract_judgments(ledger_state: LedgerState, normalizer: Normalizer) -> list[Judgment]:
    """Return the verdicts of the judging batches."""
    judgments = []
    for label in ledger_state.list_labels(AnnotationTask.JUDGE):
        clip = label.clip
        if not clip.hypothesis or label.answer.verdict is Verdict.UNINTELLIGIBLE:
            continue
        if label.text is None:
            is_wrong = True
        else:
            is_wrong = remove_tags(normalizer(label.text)) != get_word_texts(clip.hypothesis)
        judgments.append(Judgment(clip.utterance_id, clip.hypothesis, is_wrong))
    return judgments


def extract_transcript_judgments(
    ledger_state: LedgerState, batch_names: Container[str], normalizer: Normalizer, *, by_word: bool
) -> list[Judgment]:
    """Return what the transcripts of some batches imply about each word, or phrase, shown."""
    clip_ids = {
        clip.id
        for batch in ledger_state.batches
        if batch.name in batch_names
        for clip in batch.clips
    }
    judgments = []
    for label in ledger_state.list_labels(AnnotationTask.TRANSCRIBE):
        clip = label.clip
        words = clip.hypothesis
        is_intelligible = label.answer.verdict is not Verdict.UNINTELLIGIBLE
        if clip.id not in clip_ids or not words or label.text is None or not is_intelligible:
            continue
        bags = split_into_units(clip.utterance_id, words, by_word=by_word)
        for bag, is_wrong in label_bags(remove_tags(normalizer(label.text)), words, bags).items():
            judgments.append(Judgment(clip.utterance_id, words[bag.start : bag.end], is_wrong))
    return judgments


def _estimate_sentence_accuracy(hypotheses: Hypotheses) -> float:
    """Return the mean product of word scores, ignoring words that have no score."""
    probabilities = (
        math.prod(word.score for word in words if word.score is not None)
        for words in hypotheses.values()
    )
    return sum(probabilities) / max(1, len(hypotheses))


def _make_phrase_excerpts(utterance: Utterance, words: Sequence[Word]) -> Iterator[Excerpt]:
    boundaries = compute_utterance_boundaries(words, utterance.duration)
    for bag in split_into_phrases(utterance.id, words):
        start = boundaries.starts[bag.start]
        end = boundaries.ends[bag.end - 1]
        excerpt = make_excerpt(utterance, start, end)
        if excerpt is not None:
            yield excerpt
