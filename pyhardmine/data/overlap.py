"""Detecting the audio and the sentences that evaluation data shares with other data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from pyhardmine.common.files import compute_file_digest
from pyhardmine.data import fingerprints
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.audio_passes import map_audio_batches
from pyhardmine.data.fingerprints import Fingerprint, FingerprintIndex, compute_fingerprint
from pyhardmine.data.sources import AudioSource, parse_source
from pyhardmine.data.tables import Transcripts
from pyhardmine.data.utterances import Utterance, Utterances

DUPLICATE_TOLERANCE_SECONDS = 0.02
OVERLAP_NGRAM_ORDER = 8
"""The length of a word sequence that two texts are unlikely to share by chance."""
MIN_SENTENCE_WORD_COUNT = 3
"""Shorter utterances, such as "thank you", recur in any speech."""


def _iterate_fingerprints(utterances: Iterable[Utterance]) -> Iterator[tuple[str, Fingerprint]]:
    for utterance, samples, _ in read_utterance_audio(utterances, fingerprints.SAMPLE_RATE):
        yield utterance.id, compute_fingerprint(samples)


def _match_batch(
    indexes: Mapping[str, FingerprintIndex], utterances: Sequence[Utterance]
) -> list[tuple[str, str]]:
    return [
        (name, utterance_id)
        for utterance_id, fingerprint in _iterate_fingerprints(utterances)
        for name, index in indexes.items()
        if index.has_match(fingerprint)
    ]


class HeldOutAudio:
    """The audio of evaluation sets, against which other sets are checked."""

    def __init__(self) -> None:
        self._sets: dict[str, Utterances] = {}
        self._indexes: dict[str, FingerprintIndex] = {}

    def add_set(self, name: str, utterances: Utterances) -> None:
        """Read and index the audio of a non-empty set."""
        batches = map_audio_batches(
            lambda batch: list(_iterate_fingerprints(batch)), utterances.values(), name
        )
        self._indexes[name] = FingerprintIndex(
            fingerprint for _, fingerprint in chain.from_iterable(batches)
        )
        self._sets[name] = utterances

    def find_shared_ids(self, utterances: Utterances) -> dict[str, set[str]]:
        """Return, for each evaluation set, those of `utterances` whose audio it has too."""
        shared_ids = {
            name: find_shared_intervals(held_out, utterances)
            for name, held_out in self._sets.items()
        }
        match_batch = partial(_match_batch, self._indexes)
        for matches in map_audio_batches(match_batch, utterances.values(), "comparing audio"):
            for name, utterance_id in matches:
                shared_ids[name].add(utterance_id)
        return {name: ids for name, ids in shared_ids.items() if ids}


def find_shared_intervals(first: Utterances, second: Utterances) -> set[str]:
    """Find the ids in `second` of the utterances that `first` also has.

    Two utterances match if they overlap in the same audio file or a copy of it, or if they have
    the same id, transcript and duration.
    """
    first_sources = _parse_sources(first)
    second_sources = _parse_sources(second)
    digests = _compute_candidate_digests(first_sources.values(), second_sources.values())
    sources = first_sources | second_sources

    def get_audio_identity(utterance: Utterance) -> str | Path:
        path = sources[utterance.source].path
        return utterance.source if path is None else digests.get(path, path)

    def is_overlapping(utterance: Utterance, other: Utterance) -> bool:
        channel = sources[utterance.source].channel
        other_channel = sources[other.source].channel
        if channel is not None and other_channel is not None and channel != other_channel:
            return False
        start = max(utterance.start, other.start)
        end = min(utterance.resolved_end, other.resolved_end)
        return end - start > min(utterance.duration, other.duration) / 2

    first_by_audio = defaultdict(list)
    for utterance in first.values():
        first_by_audio[get_audio_identity(utterance)].append(utterance)
    shared_ids = set()
    for utterance in second.values():
        candidates = first_by_audio.get(get_audio_identity(utterance), [])
        has_overlap = any(is_overlapping(utterance, other) for other in candidates)
        if has_overlap or _is_duplicate(utterance, first.get(utterance.id)):
            shared_ids.add(utterance.id)
    return shared_ids


def _parse_sources(utterances: Utterances) -> dict[str, AudioSource]:
    sources = {utterance.source for utterance in utterances.values()}
    return {source: parse_source(source) for source in sources}


def _compute_candidate_digests(
    first_sources: Iterable[AudioSource], second_sources: Iterable[AudioSource]
) -> dict[Path, str]:
    """Hash only the files that could be copies, because both sets have a file of their size."""
    first_sizes = _get_file_sizes(first_sources)
    second_sizes = _get_file_sizes(second_sources)
    shared_sizes = set(first_sizes.values()) & set(second_sizes.values())
    return {
        path: compute_file_digest(path)
        for path, size in (first_sizes | second_sizes).items()
        if size in shared_sizes
    }


def _get_file_sizes(sources: Iterable[AudioSource]) -> dict[Path, int]:
    return {path: path.stat().st_size for path, _ in sources if path and path.exists()}


def _is_duplicate(utterance: Utterance, other: Utterance | None) -> bool:
    if other is None or not utterance.text or utterance.text != other.text:
        return False
    return abs(utterance.duration - other.duration) < DUPLICATE_TOLERANCE_SECONDS


def find_repeated_sentences(transcripts: Transcripts, training: Transcripts) -> set[str]:
    """Return the ids in `transcripts` of the sentences that `training` has too."""
    sentences = {
        tuple(words) for words in training.values() if len(words) >= MIN_SENTENCE_WORD_COUNT
    }
    return {
        utterance_id for utterance_id, words in transcripts.items() if tuple(words) in sentences
    }


def iterate_overlap_ngrams(words: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield every n-gram of `words` of order `OVERLAP_NGRAM_ORDER`."""
    return zip(*(words[offset:] for offset in range(OVERLAP_NGRAM_ORDER)), strict=False)


def remove_overlapping_sentences(
    sentences: Iterable[Sequence[str]], transcripts: Iterable[Sequence[str]]
) -> Iterator[Sequence[str]]:
    """Yield the non-empty sentences that equal no transcript and share no long n-gram with one."""

    def iterate_sequences(words: Sequence[str]) -> Iterator[tuple[str, ...]]:
        yield tuple(words)
        yield from iterate_overlap_ngrams(words)

    excluded = {sequence for words in transcripts for sequence in iterate_sequences(words)}
    return (words for words in sentences if words and excluded.isdisjoint(iterate_sequences(words)))
