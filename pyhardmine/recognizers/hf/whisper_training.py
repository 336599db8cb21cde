"""Fine-tuning Whisper, and the settings that are saved with it."""

import logging
from collections.abc import Sequence
from statistics import fmean
from typing import Any, override

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import WhisperForConditionalGeneration

from pyhardmine.config.settings import HfSettings
from pyhardmine.data.audio import Samples
from pyhardmine.recognizers.hf.constants import MAX_CLIP_SECONDS
from pyhardmine.recognizers.hf.keyword_bias import make_sequence_bias
from pyhardmine.recognizers.hf.pretrained_model import (
    TokenizedWord,
    TrainableModel,
    WeightedTranscript,
)
from pyhardmine.recognizers.hf.whisper import WhisperModel
from pyhardmine.recognizers.hf.whisper_config import record_fine_tuning
from pyhardmine.recognizers.hf.whisper_search import compute_log_probabilities, pad_token_ids
from pyhardmine.recognizers.hf.whisper_tokens import list_token_ids
from pyhardmine.training.devices import enable_mixed_precision

logger = logging.getLogger(__name__)

# SpecAugment: the number of masks on each axis, and the largest fraction that one covers.
MASKS_PER_AXIS = 2
MAX_FREQUENCY_MASK_FRACTION = 0.15
MAX_TIME_MASK_FRACTION = 0.1


class TrainableWhisperModel(TrainableModel, WhisperModel):
    """Whisper, on transformers' own network."""

    network_class = WhisperForConditionalGeneration

    @override
    def set_keywords(self, keywords: Sequence[Sequence[str]]) -> None:
        # Whisper capitalizes names and the starts of sentences, unless fine-tuned not to.
        spellings = [
            spelling
            for words in keywords
            for spelling in (words, [word.capitalize() for word in words])
        ]
        token_sequences = map(list_token_ids, map(self._vocabulary.tokenize_words, spellings))
        self.network.generation_config.sequence_bias = make_sequence_bias(token_sequences) or None

    @override
    def can_train(self, words: Sequence[str]) -> bool:
        return self.can_align(words, MAX_CLIP_SECONDS)

    @override
    def extract_features(self, clips: Sequence[Samples]) -> Any:
        features = super().extract_features(clips)
        if self.network.training:
            for spectrogram in features.input_features:
                _mask_rows(spectrogram, MAX_FREQUENCY_MASK_FRACTION)
                _mask_rows(spectrogram.T, MAX_TIME_MASK_FRACTION)
        return features

    @override
    def prepare_training(
        self, transcripts: Sequence[Sequence[str]], audio: Samples, settings: HfSettings
    ) -> None:
        if self._vocabulary.needs_language_detection:
            with torch.no_grad():
                (language_token,) = self._detect_languages(list(self._encode_clips([audio])))
            self.network.generation_config.language = language_token
            logger.info("  prompting with %s, the language that Whisper detects", language_token)
        record_fine_tuning(self.network.config, short_windows=settings.short_windows)
        self.network.model.decoder.embed_tokens.requires_grad_(requires_grad=False)
        self.network.model.encoder.embed_positions.requires_grad_(requires_grad=False)

    @override
    def compute_loss(
        self, clips: Sequence[Samples], transcripts: Sequence[WeightedTranscript]
    ) -> Tensor:
        tokenized = [self._vocabulary.tokenize_words(words) for words, _ in transcripts]
        encoder_states = self._encode_clips(clips)
        prompts = self._make_prompts(list(encoder_states))
        token_ids = pad_token_ids(
            prompts, list(map(list_token_ids, tokenized)), self._vocabulary.end_token_id
        ).to(self.device)
        with enable_mixed_precision(self.device):
            states = self.network.model.decoder(
                input_ids=token_ids[:, :-1], encoder_hidden_states=encoder_states, use_cache=False
            ).last_hidden_state
            log_probabilities = compute_log_probabilities(
                self.network, states, token_ids, len(prompts[0])
            )
        token_weights = [
            log_probabilities.new_tensor(_get_token_weights(words, transcript.weights))
            for words, transcript in zip(tokenized, transcripts, strict=True)
        ]
        padded_weights = pad_sequence(token_weights, batch_first=True)
        return -(log_probabilities * padded_weights).sum() / sum(map(len, token_weights))


def _mask_rows(matrix: Tensor, max_fraction: float) -> None:
    """Zero `MASKS_PER_AXIS` random ranges of rows, in place."""
    max_width = int(max_fraction * len(matrix))
    for width in torch.randint(max_width + 1, [MASKS_PER_AXIS]).tolist():
        start = int(torch.randint(len(matrix) - width, []))
        matrix[start : start + width] = 0


def _get_token_weights(
    words: Sequence[TokenizedWord], word_weights: Sequence[float]
) -> list[float]:
    """Give each token its word's weight, and the end token the mean weight."""
    token_weights = [
        weight for word, weight in zip(words, word_weights, strict=True) for _ in word.token_ids
    ]
    return [*token_weights, fmean(word_weights)]
