"""Decoding and aligning utterances, with a bounded amount of audio in memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pyhardmine.acoustic.encoder.packing import group_consecutive
from pyhardmine.common.messages import show_progress
from pyhardmine.data.audio import Samples, read_utterance_audio
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.data.timed_text import join_pieces, normalize_timed_text
from pyhardmine.data.utterances import Utterance
from pyhardmine.recognizers.hf.constants import MAX_CLIP_SECONDS
from pyhardmine.recognizers.hf.pretrained_model import PretrainedModel

CPU_BUFFER_SECONDS = 900
"""The audio that is in memory at once, and among whose clips batches are formed."""
GPU_BUFFER_SECONDS = 4000
ENERGY_WINDOW_SECONDS = 0.2
MIN_BISECTED_SECONDS = 8
"""A shorter clip fills Whisper's decoder only at more tokens per second than any speech has."""


class AudioClip(NamedTuple):
    """One input of a model, which starts `start` seconds into its utterance."""

    utterance_id: str
    start: Seconds
    samples: Samples


def _find_pause(samples: Samples, start: int, end: int, sample_rate: int) -> int:
    """Return the center of the window of lowest energy between two sample indices."""
    window_size = int(ENERGY_WINDOW_SECONDS * sample_rate)
    window_count = (end - start) // window_size
    windows = samples[start : start + window_count * window_size].reshape(-1, window_size)
    return start + int(np.square(windows).sum(1).argmin()) * window_size + window_size // 2


def split_into_clips(utterance_id: str, samples: Samples, sample_rate: int) -> Iterator[AudioClip]:
    """Split audio into clips of at most `MAX_CLIP_SECONDS`.

    Each cut is at the window of lowest energy in the second half of the longest possible clip.
    """
    max_sample_count = MAX_CLIP_SECONDS * sample_rate
    start = 0
    while len(samples) - start > max_sample_count:
        # Excluding the last sample, and so its window, keeps the next clip long enough to decode.
        search_end = start + max_sample_count - 1
        end = _find_pause(samples, start + max_sample_count // 2, search_end, sample_rate)
        yield AudioClip(utterance_id, start / sample_rate, samples[start:end])
        start = end
    yield AudioClip(utterance_id, start / sample_rate, samples[start:])


def bisect_clip(clip: AudioClip, sample_rate: int) -> list[AudioClip]:
    """Cut a clip of at least `MIN_BISECTED_SECONDS` at the lowest energy in its middle third."""
    third = len(clip.samples) // 3
    cut = _find_pause(clip.samples, third, 2 * third, sample_rate)
    return [
        clip._replace(samples=clip.samples[:cut]),
        clip._replace(start=clip.start + cut / sample_rate, samples=clip.samples[cut:]),
    ]


def decode_clips(
    model: PretrainedModel, clips: Iterable[AudioClip]
) -> Iterator[tuple[AudioClip, list[Word]]]:
    """Yield clips with their normalized words, timed from the start of the utterance.

    A clip with more tokens than the model can output is replaced by its two parts. If it is too
    short for speech to have that many, it is omitted.
    """
    for batches in _iterate_batch_lists(model, clips):
        inputs = [[clip.samples for clip in batch] for batch in batches]
        outputs = model.transcribe_batches(inputs)
        for clip, words in zip(chain(*batches), chain(*outputs), strict=True):
            if words is not None:
                yield clip, normalize_words(words, clip.start, model.normalizer)
            elif len(clip.samples) >= MIN_BISECTED_SECONDS * model.sample_rate:
                yield from decode_clips(model, bisect_clip(clip, model.sample_rate))


def normalize_words(words: Iterable[Word], offset: Seconds, normalizer: Normalizer) -> list[Word]:
    """Normalize a clip's words, and delay them by `offset`."""
    pieces = [replace(word, start=offset + word.start) for word in words]
    return normalize_timed_text(join_pieces(pieces), normalizer)


def decode_utterances(
    model: PretrainedModel, utterances: Sequence[Utterance]
) -> dict[str, list[Word]]:
    """Return the normalized, timed and scored words of every utterance."""
    # Digital silence is left out, because a model hallucinates words for it.
    clips = (
        clip
        for utterance, samples, sample_rate in read_utterance_audio(utterances, model.sample_rate)
        for clip in split_into_clips(utterance.id, samples, sample_rate)
        if clip.samples.any()
    )
    hypotheses: dict[str, list[Word]] = {utterance.id: [] for utterance in utterances}
    for clip, words in decode_clips(model, clips):
        hypotheses[clip.utterance_id] += words
    for words in hypotheses.values():
        words.sort(key=attrgetter("start"))
    return hypotheses


def align_utterances(
    model: PretrainedModel, utterances: Sequence[Utterance]
) -> dict[str, list[Word]]:
    """Time the words of each utterance's transcript, omitting utterances that do not fit."""
    transcripts = {
        utterance.id: remove_tags((utterance.text or "").split()) for utterance in utterances
    }
    alignable_utterances = [
        utterance
        for utterance in utterances
        if transcripts[utterance.id]
        and utterance.duration <= MAX_CLIP_SECONDS
        and model.can_align(transcripts[utterance.id], utterance.duration)
    ]
    clips = (
        AudioClip(utterance.id, 0, samples)
        for utterance, samples, _ in read_utterance_audio(alignable_utterances, model.sample_rate)
    )
    alignments = {}
    for batch in chain.from_iterable(_iterate_batch_lists(model, clips)):
        batch_words = model.transcribe_batch(
            [clip.samples for clip in batch], [transcripts[clip.utterance_id] for clip in batch]
        )
        for clip, words in zip(batch, batch_words, strict=True):
            alignments[clip.utterance_id] = [
                Word(word.text, word.start, word.duration) for word in words or []
            ]
    return alignments


def _iterate_batch_lists(
    model: PretrainedModel, clips: Iterable[AudioClip]
) -> Iterator[list[list[AudioClip]]]:
    """Yield the batches of each buffer of clips."""
    buffer_seconds = CPU_BUFFER_SECONDS if model.device.type == "cpu" else GPU_BUFFER_SECONDS
    buffers = group_consecutive(
        show_progress(clips, "clips"),
        buffer_seconds * model.sample_rate,
        get_size=lambda clip: len(clip.samples),
    )
    for buffered_clips in buffers:
        sample_counts = [len(clip.samples) for clip in buffered_clips]
        index_batches = model.make_inference_batches(sample_counts)
        yield [[buffered_clips[index] for index in indices] for indices in index_batches]
