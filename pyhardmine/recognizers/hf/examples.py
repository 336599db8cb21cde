"""Fine-tuning examples: clips with weighted words, whose audio is cached in one file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from pyhardmine.common.errors import UserError
from pyhardmine.data.audio import Samples, read_utterance_audio
from pyhardmine.data.supervision import (
    TrainingSet,
    get_words_and_weights,
    group_contiguous_spans,
)
from pyhardmine.data.tables import Seconds
from pyhardmine.recognizers.hf.constants import MAX_CLIP_SECONDS
from pyhardmine.recognizers.hf.long_transcripts import split_transcribed_clip
from pyhardmine.recognizers.hf.pretrained_model import TrainableModel, WeightedTranscript

SAMPLE_DTYPE = np.dtype(np.float16)
SKIPPED_REASON = "too long for the model, which cannot place all its words; split it into segments"


class ClipExample(NamedTuple):
    """A range of samples in a `ClipDataset`'s audio file, and its transcript."""

    sample_offset: int
    sample_count: int
    transcript: WeightedTranscript


@dataclass(frozen=True, kw_only=True)
class ClipDataset:
    """The examples of some training sets.

    Attributes:
        examples: One for each group of contiguous spans, so that a human-transcribed phrase is
            learned in its context.
        audio_path: Their concatenated samples, as `SAMPLE_DTYPE`.
        sample_rate: The rate of those samples, in Hz.
        skipped: The reason that supervision was left out, by utterance id.
    """

    examples: list[ClipExample]
    audio_path: Path
    sample_rate: int
    skipped: dict[str, str]

    @property
    def seconds(self) -> Seconds:
        """The total duration of the examples."""
        return sum(example.sample_count for example in self.examples) / self.sample_rate

    def read_first_window(self) -> Samples:
        """Read the first `MAX_CLIP_SECONDS` of the concatenated examples."""
        sample_count = MAX_CLIP_SECONDS * self.sample_rate
        return np.fromfile(self.audio_path, SAMPLE_DTYPE, sample_count).astype(np.float32)

    def read_audio(self, example: ClipExample, sample_count: int) -> Samples:
        """Read an example's audio, with its speed changed so that it has `sample_count` samples."""
        byte_offset = example.sample_offset * SAMPLE_DTYPE.itemsize
        stored = np.fromfile(
            self.audio_path, SAMPLE_DTYPE, example.sample_count, offset=byte_offset
        )
        resampled: Samples = soxr.resample(
            stored.astype(np.float32), example.sample_count, sample_count, quality="LQ"
        )[:sample_count]
        return np.pad(resampled, (0, sample_count - len(resampled)))


def write_clip_dataset(
    training_sets: Sequence[TrainingSet], model: TrainableModel, audio_path: Path
) -> ClipDataset:
    """Cut the supervised audio of measured data directories into clips, in `audio_path`."""
    examples = []
    skipped: dict[str, str] = {}
    with audio_path.open("wb") as stream:
        for training_set in training_sets:
            for utterance_id, samples, transcript in _read_clips(training_set, model.sample_rate):
                parts = _fit_to_model(model, samples, transcript)
                if sum(len(part.words) for _, part in parts) < len(transcript.words):
                    skipped[utterance_id] = SKIPPED_REASON
                for part_samples, part in parts:
                    sample_offset = stream.tell() // SAMPLE_DTYPE.itemsize
                    examples.append(ClipExample(sample_offset, len(part_samples), part))
                    stream.write(part_samples.astype(SAMPLE_DTYPE).tobytes())
    if not examples:
        raise UserError(
            f"Nothing can be trained on: {training_sets[0].dataset.path} has no transcribed clip "
            "that fits the model. Split its utterances into shorter segments."
        )
    return ClipDataset(
        examples=examples, audio_path=audio_path, sample_rate=model.sample_rate, skipped=skipped
    )


def _fit_to_model(
    model: TrainableModel, samples: Samples, transcript: WeightedTranscript
) -> list[tuple[Samples, WeightedTranscript]]:
    """Return the clip itself, or its usable parts if it has too many samples or tokens."""
    words, weights = transcript
    if len(samples) <= MAX_CLIP_SECONDS * model.sample_rate and model.can_train(words):
        return [(samples, transcript)]
    return [
        (part_samples, WeightedTranscript(words[word_range], weights[word_range]))
        for part_samples, word_range in split_transcribed_clip(model, samples, words)
    ]


def _read_clips(
    training_set: TrainingSet, sample_rate: int
) -> Iterator[tuple[str, Samples, WeightedTranscript]]:
    """Yield each group of contiguous spans that has any weight, with its utterance id."""
    dataset = training_set.dataset
    dataset.validate_durations()
    span_groups = defaultdict(list)
    for spans in group_contiguous_spans(training_set.read_spans(), dataset):
        _, weights = get_words_and_weights(spans)
        if any(weights):
            span_groups[spans[0].utterance_id].append(spans)
    utterances = [dataset[utterance_id] for utterance_id in span_groups]
    for utterance, samples, _ in read_utterance_audio(utterances, sample_rate):
        for spans in span_groups[utterance.id]:
            start = round(spans[0].start * sample_rate)
            end = round(spans[-1].end * sample_rate)
            words, weights = get_words_and_weights(spans)
            yield utterance.id, samples[start:end], WeightedTranscript(words, weights)
