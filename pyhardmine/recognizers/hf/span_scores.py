"""The likelihood of given transcripts under a pretrained model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch

from pyhardmine.common.messages import show_progress
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.audio import Samples, read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import Span
from pyhardmine.decoding.metadata import read_metadata
from pyhardmine.recognizers.hf import loading
from pyhardmine.recognizers.hf.constants import MAX_CLIP_SECONDS
from pyhardmine.recognizers.hf.pretrained_model import TrainableModel, WeightedTranscript
from pyhardmine.recognizers.hf.shared_model import fetch_weights


def score_spans(
    model_directory: Path, dataset: DataDirectory, spans: Sequence[Span], job_settings: JobSettings
) -> list[float]:
    """Return the log-likelihood per token of each span's words, or -inf if they do not fit."""
    indices_by_utterance = defaultdict(list)
    for index, span in enumerate(spans):
        indices_by_utterance[span.utterance_id].append(index)
    utterances = [dataset[utterance_id] for utterance_id in indices_by_utterance]
    scores = [-math.inf] * len(spans)
    with loading.configure_libraries(job_settings) as device, torch.no_grad():
        model = loading.load_pretrained_model(
            str(fetch_weights(model_directory)), read_metadata(model_directory).normalizer, device
        )
        audio = read_utterance_audio(utterances, model.sample_rate)
        for utterance, samples, sample_rate in show_progress(audio, "clips", len(utterances)):
            for index in indices_by_utterance[utterance.id]:
                span = spans[index]
                clip = samples[round(span.start * sample_rate) : round(span.end * sample_rate)]
                scores[index] = _score_clip(model, clip, span.words)
    return scores


def _score_clip(model: TrainableModel, samples: Samples, words: Sequence[str]) -> float:
    seconds = len(samples) / model.sample_rate
    if seconds > MAX_CLIP_SECONDS or not model.can_align(words, seconds):
        return -math.inf
    return -model.compute_loss([samples], [WeightedTranscript(words, [1.0] * len(words))]).item()
