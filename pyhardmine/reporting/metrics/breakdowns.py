"""Metrics beneath the overall WER: gains between systems, speakers, keywords and errors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from pyhardmine.data.overlap import find_repeated_sentences
from pyhardmine.data.tables import Transcripts
from pyhardmine.scoring.intervals import Estimate
from pyhardmine.scoring.wer import align_words, count_errors_by_utterance, sum_error_counts

CONFUSION_PAIR_COUNT = 20

type _Phrase = tuple[str, ...]


class WerGain(msgspec.Struct, frozen=True):
    """The absolute WER reduction from one system to another, in percentage points."""

    before: str
    after: str
    points: Estimate


class SpeakerMetrics(msgspec.Struct, frozen=True):
    """One speaker's number of reference words, and WER in percent by system."""

    name: str
    word_count: int = msgspec.field(name="words")
    wers: dict[str, float] = msgspec.field(name="wer")


class ConfusionPair(msgspec.Struct, frozen=True):
    """A word error and its frequency.

    Attributes:
        reference: Empty for an insertion.
        hypothesis: Empty for a deletion.
        count: How often the error occurs.
    """

    reference: str = msgspec.field(name="said")
    hypothesis: str = msgspec.field(name="heard")
    count: int


class KeywordMetrics(msgspec.Struct, frozen=True):
    """Counts for one keyword or phrase.

    Attributes:
        text: Its words, separated by spaces.
        reference_count: Its occurrences in the references.
        hits: By system, how many of those were recognized.
        false_alarms: By system, its other occurrences in the hypotheses.
    """

    text: str
    reference_count: int = msgspec.field(name="said")
    hits: dict[str, int] = msgspec.field(name="found")
    false_alarms: dict[str, int]


class UnseenSentenceMetrics(msgspec.Struct, frozen=True):
    """How many test sentences are also labeled transcripts, and WER by system without those."""

    repeated_count: int = msgspec.field(name="repeated")
    unseen_count: int = msgspec.field(name="unseen")
    wers: dict[str, float | None] = msgspec.field(name="wer")


def compute_unseen_sentence_metrics(
    references: Transcripts, training: Transcripts, systems: Mapping[str, Transcripts]
) -> UnseenSentenceMetrics | None:
    """Score the sentences that `training` lacks, or return None if it lacks all of them."""
    repeated_ids = find_repeated_sentences(references, training)
    if not repeated_ids:
        return None
    unseen = {key: words for key, words in references.items() if key not in repeated_ids}
    wers = {
        name: sum_error_counts(count_errors_by_utterance(unseen, hypotheses)).wer
        for name, hypotheses in systems.items()
    }
    return UnseenSentenceMetrics(len(repeated_ids), len(unseen), wers)


def compute_speaker_metrics(
    speakers: Mapping[str, str], references: Transcripts, systems: Mapping[str, Transcripts]
) -> list[SpeakerMetrics]:
    """Score each speaker who has reference words.

    Args:
        speakers: The speaker by utterance id. Other utterances are left out.
        references: The words by utterance id.
        systems: Each system's hypotheses, by its name.
    """
    references_by_speaker: dict[str, dict[str, list[str]]] = {}
    for utterance_id, words in references.items():
        if utterance_id in speakers:
            references_by_speaker.setdefault(speakers[utterance_id], {})[utterance_id] = words

    metrics = []
    for speaker, speaker_references in references_by_speaker.items():
        word_count = sum(map(len, speaker_references.values()))
        if not word_count:
            continue
        wers = {}
        for name, hypotheses in systems.items():
            errors = sum_error_counts(count_errors_by_utterance(speaker_references, hypotheses))
            wers[name] = errors.wer or 0.0
        metrics.append(SpeakerMetrics(speaker, word_count, wers))
    return metrics


def find_confusion_pairs(references: Transcripts, hypotheses: Transcripts) -> list[ConfusionPair]:
    """Return the `CONFUSION_PAIR_COUNT` most frequent errors, in descending order."""
    counts = Counter(
        (reference_word, hypothesis_word)
        for utterance_id, words in references.items()
        for reference_word, hypothesis_word in align_words(words, hypotheses[utterance_id])
        if reference_word != hypothesis_word
    )
    return [
        ConfusionPair(reference_word, hypothesis_word, count)
        for (reference_word, hypothesis_word), count in counts.most_common(CONFUSION_PAIR_COUNT)
    ]


def compute_keyword_metrics(
    keywords: Iterable[Sequence[str]], references: Transcripts, systems: Mapping[str, Transcripts]
) -> list[KeywordMetrics]:
    """Count each system's hits and false alarms for each distinct keyword or phrase.

    A phrase is a hit if all of its words are correct, with no insertion between them.
    """
    phrases = list(dict.fromkeys(tuple(keyword) for keyword in keywords if keyword))
    if not phrases:
        return []
    reference_counts = _count_phrases(phrases, references.values())
    hit_counts = {}
    hypothesis_counts = {}
    for name, hypotheses in systems.items():
        hit_counts[name] = _count_phrases(phrases, _mask_errors(references, hypotheses))
        sentences = (hypotheses[utterance_id] for utterance_id in references)
        hypothesis_counts[name] = _count_phrases(phrases, sentences)

    metrics = []
    for phrase in phrases:
        hits = {name: hit_counts[name][phrase] for name in systems}
        false_alarms = {name: hypothesis_counts[name][phrase] - hits[name] for name in systems}
        metrics.append(
            KeywordMetrics(" ".join(phrase), reference_counts[phrase], hits, false_alarms)
        )
    return metrics


def _count_phrases(
    phrases: Sequence[_Phrase], sentences: Iterable[Sequence[str]]
) -> Counter[_Phrase]:
    phrase_set = set(phrases)
    lengths = {len(phrase) for phrase in phrases}
    ngrams = (
        tuple(sentence[start : start + length])
        for sentence in sentences
        for length in lengths
        for start in range(len(sentence) - length + 1)
    )
    return Counter(ngram for ngram in ngrams if ngram in phrase_set)


def _mask_errors(references: Transcripts, hypotheses: Transcripts) -> Iterator[list[str]]:
    """Yield each utterance's alignment as its correct words, with "" in place of each error."""
    for utterance_id, words in references.items():
        yield [
            reference_word if reference_word == hypothesis_word else ""
            for reference_word, hypothesis_word in align_words(words, hypotheses[utterance_id])
        ]
