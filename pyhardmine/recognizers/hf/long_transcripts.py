"""Splitting a transcribed clip that is too long to train on, by the model's own hypothesis."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein

from pyhardmine.data.audio import Samples
from pyhardmine.data.hypotheses import get_word_texts
from pyhardmine.recognizers.hf.inference import decode_clips, split_into_clips
from pyhardmine.recognizers.hf.pretrained_model import TrainableModel

EDGE_CHARACTERS = 12
MAX_CHARACTER_ERROR_RATE = 0.5
"""Where a hypothesis differs more from its words, they may belong to another part of the audio."""


def assign_words(words: Sequence[str], hypotheses: Sequence[str]) -> list[slice]:
    """Return the range of `words` that each consecutive hypothesis covers.

    Characters are aligned, since a model that misspells a language still follows its sounds.

    Args:
        words: The transcript of all the audio.
        hypotheses: The characters recognized in each part of it, without spaces.
    """
    blocks = Levenshtein.opcodes("".join(hypotheses), "".join(words)).as_matching_blocks()
    hypothesis_anchors = [offset for block in blocks for offset in (block.a, block.a + block.size)]
    reference_anchors = [offset for block in blocks for offset in (block.b, block.b + block.size)]
    cut_offsets = np.interp(
        list(accumulate(map(len, hypotheses[:-1]))), hypothesis_anchors, reference_anchors
    )
    word_offsets = np.array(list(accumulate(map(len, words), initial=0)))
    cut_indices = [int(np.abs(word_offsets - offset).argmin()) for offset in cut_offsets]
    return [slice(start, end) for start, end in pairwise([0, *cut_indices, len(words)])]


def _is_similar(hypothesis: str, reference: str) -> bool:
    return Levenshtein.normalized_distance(hypothesis, reference) <= MAX_CHARACTER_ERROR_RATE


def list_reliable_parts(hypotheses: Sequence[str], references: Sequence[str]) -> list[int]:
    """Return the indices of the parts that match their words, also on both sides of each cut.

    Words that the model missed next to a cut could belong to either part.
    """
    is_reliable = list(map(_is_similar, hypotheses, references, strict=True))
    for right in range(1, len(hypotheses)):
        left = right - 1
        left_matches = _is_similar(
            hypotheses[left][-EDGE_CHARACTERS:], references[left][-EDGE_CHARACTERS:]
        )
        right_matches = _is_similar(
            hypotheses[right][:EDGE_CHARACTERS], references[right][:EDGE_CHARACTERS]
        )
        if not (left_matches and right_matches):
            is_reliable[left] = is_reliable[right] = False
    return [index for index, value in enumerate(is_reliable) if value]


def split_transcribed_clip(
    model: TrainableModel, samples: Samples, words: Sequence[str]
) -> Iterator[tuple[Samples, slice]]:
    """Yield the audio and the range of `words` of each part whose words can be determined."""
    clips = split_into_clips("", samples, model.sample_rate)
    parts = sorted(decode_clips(model, clips), key=lambda part: part[0].start)
    hypotheses = ["".join(get_word_texts(part_words)) for _, part_words in parts]
    if not parts:
        return
    word_ranges = assign_words(words, hypotheses)
    references = ["".join(words[word_range]) for word_range in word_ranges]
    for index in list_reliable_parts(hypotheses, references):
        part_words = words[word_ranges[index]]
        if part_words and model.can_train(part_words):
            yield parts[index][0].samples, word_ranges[index]
