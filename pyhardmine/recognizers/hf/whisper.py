"""Whisper, an attention-based encoder-decoder model."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from statistics import fmean
from typing import Any, override

import numpy as np
import torch
from torch import Tensor

from pyhardmine.data.audio import Samples
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds
from pyhardmine.execution.process import release_freed_memory
from pyhardmine.recognizers.hf.constants import MAX_CLIP_SECONDS
from pyhardmine.recognizers.hf.keyword_bias import KeywordBias
from pyhardmine.recognizers.hf.pretrained_model import (
    PretrainedModel,
    TokenizedWord,
)
from pyhardmine.recognizers.hf.source import read_config
from pyhardmine.recognizers.hf.whisper_config import has_short_windows, is_fine_tuned
from pyhardmine.recognizers.hf.whisper_decoder import UNQUANTIZED_SUFFIXES, IncrementalDecoder
from pyhardmine.recognizers.hf.whisper_encoder import encode_spectrograms
from pyhardmine.recognizers.hf.whisper_search import (
    TokenPath,
    WhisperSearch,
)
from pyhardmine.recognizers.hf.whisper_timestamps import (
    ENCODER_FRAMES_PER_SECOND,
    compute_word_times,
)
from pyhardmine.recognizers.hf.whisper_tokens import WhisperVocabulary, list_token_ids
from pyhardmine.recognizers.hf.word_timing import has_implausible_timing
from pyhardmine.training.devices import enable_mixed_precision, map_in_threads
from pyhardmine.training.whisper_network import load_whisper_network

CPU_BATCH_SECONDS = 210
"""The padded audio of one batch in inference. For whisper-small, each second takes up to 0.7 MB."""
GPU_BATCH_SECONDS = 1000
RESERVED_TOKEN_COUNT = 5
"""The decoder positions that the prompt and the end token take."""

# The thresholds with which Whisper's authors detect silence.
MIN_MEAN_LOG_PROBABILITY = -1
MAX_NO_SPEECH_PROBABILITY = 0.6


class WhisperModel(PretrainedModel):
    """Whisper, with greedy decoding and word times from its cross-attention.

    It loads only from a directory, and cannot be trained or saved: see `TrainableWhisperModel`.
    """

    @override
    def load_network(self, source: str) -> Any:
        # Only a published model is compressed, so a fine-tuned one decodes with its exact weights.
        return load_whisper_network(
            Path(source),
            self.device,
            compress=not is_fine_tuned(read_config(source)),
            exact_suffixes=UNQUANTIZED_SUFFIXES,
        )

    @override
    def make_inference_batches(self, sample_counts: Sequence[int]) -> Iterator[list[int]]:
        # Each step reads all of the decoder's weights, so batches are large, and end together.
        batch: list[int] = []
        for index in sorted(range(len(sample_counts)), key=sample_counts.__getitem__):
            padded_seconds = self.get_padded_seconds(sample_counts[index])
            if (len(batch) + 1) * padded_seconds > self._batch_seconds:
                yield batch
                batch = []
            batch.append(index)
        if batch:
            yield batch

    @override
    def can_align(self, words: Sequence[str], seconds: Seconds) -> bool:
        token_count = len(list_token_ids(self._vocabulary.tokenize_words(words)))
        return token_count <= self._get_token_capacity(seconds)

    @override
    @torch.no_grad()
    def transcribe_batch(
        self, clips: Sequence[Samples], transcripts: Sequence[Sequence[str]] | None = None
    ) -> list[list[Word] | None]:
        durations = [len(clip) / self.sample_rate for clip in clips]
        hypotheses = self.transcribe_states(
            [self._encode_clips([clip])[0] for clip in clips], durations, transcripts
        )
        if transcripts is not None or self._is_fine_tuned:
            return hypotheses
        # With only a sample of its padding, a published model skips or repeats words more often.
        doubtful_indices = [
            index
            for index, words in enumerate(hypotheses)
            if has_implausible_timing(words or [], durations[index])
            and self.get_padded_seconds(len(clips[index])) < MAX_CLIP_SECONDS
        ]
        batch_size = self._batch_seconds // MAX_CLIP_SECONDS
        for indices in batched(doubtful_indices, batch_size, strict=False):
            window_states = [self._encode_window(clips[index]) for index in indices]
            retried = self.transcribe_states(window_states, [durations[index] for index in indices])
            for index, words in zip(indices, retried, strict=True):
                hypotheses[index] = words
        return hypotheses

    @override
    def transcribe_batches(
        self, batches: Sequence[Sequence[Samples]]
    ) -> list[list[list[Word] | None]]:
        return map_in_threads(self.transcribe_batch, batches, self.device)

    @torch.no_grad()
    def transcribe_states(
        self,
        encoder_states: Sequence[Tensor],
        durations: Sequence[Seconds],
        transcripts: Sequence[Sequence[str]] | None = None,
    ) -> list[list[Word] | None]:
        """Do as `transcribe_batch`, for clips that are already encoded."""
        prompts = self._make_prompts(encoder_states)
        if transcripts is not None:
            tokenized = list(map(self._vocabulary.tokenize_words, transcripts))
            with enable_mixed_precision(self.device):
                forced_paths = self._search.score_tokens(
                    encoder_states, prompts, list(map(list_token_ids, tokenized))
                )
            return list(map(self._time_words, tokenized, forced_paths, durations, strict=True))

        capacities = list(map(self._get_token_capacity, durations))
        with enable_mixed_precision(self.device):
            paths = self._search.decode_greedily(encoder_states, prompts, capacities)
        hypotheses: list[list[Word] | None] = []
        for path, clip_states, seconds in zip(paths, encoder_states, durations, strict=True):
            if path is None:
                hypotheses.append(None)
            elif self._is_invented(clip_states, path):
                hypotheses.append([])
            else:
                words = self._vocabulary.group_tokens(path.token_ids)
                hypotheses.append(self._time_words(words, path, seconds))
        del paths
        release_freed_memory()
        return hypotheses

    @property
    def _batch_seconds(self) -> int:
        return CPU_BATCH_SECONDS if self.device.type == "cpu" else GPU_BATCH_SECONDS

    @property
    def _is_fine_tuned(self) -> bool:
        return is_fine_tuned(self.network.config)

    @cached_property
    def _vocabulary(self) -> WhisperVocabulary:
        return WhisperVocabulary(self.tokenizer, self.network.generation_config, self.normalizer)

    @cached_property
    def _search(self) -> WhisperSearch:
        """A search that excludes the suppressed tokens and the special ones, except the end."""
        end_token_id = self._vocabulary.end_token_id
        bias = torch.zeros(self.network.config.vocab_size, device=self.device)
        bias[self._vocabulary.list_suppressed_tokens()] = -torch.inf
        bias[end_token_id + 1 :] = -torch.inf
        return WhisperSearch(
            network=self.network,
            end_token_id=end_token_id,
            logit_bias=bias,
            keyword_bias=KeywordBias(self.network.generation_config.sequence_bias or []),
        )

    def _time_words(
        self, words: Sequence[TokenizedWord], path: TokenPath, seconds: Seconds
    ) -> list[Word]:
        if not words:
            return []
        frame_count = round(seconds * ENCODER_FRAMES_PER_SECOND)
        attention = torch.stack(path.attention_rows, 1)[..., :frame_count]
        return compute_word_times(
            words,
            np.array(path.log_probabilities, np.float32),
            attention.float().cpu().numpy(),
            self._vocabulary,
        )

    @torch.no_grad()
    def _predict_first_token(self, encoder_states: Sequence[Tensor]) -> Tensor:
        """Return probabilities of shape (clips, tokens): of each language, and of no speech."""
        start_id = self.network.generation_config.decoder_start_token_id
        input_ids = torch.full((len(encoder_states), 1), start_id, device=self.device)
        with enable_mixed_precision(self.device):
            states, _ = IncrementalDecoder(self.network, encoder_states).append_tokens(input_ids)
            logits: Tensor = self.network.proj_out(states[:, 0])
        return logits.float().softmax(1)

    def _detect_languages(self, encoder_states: Sequence[Tensor]) -> list[str]:
        """Return each clip's most probable language token."""
        tokens, token_ids = zip(*self.network.generation_config.lang_to_id.items(), strict=True)
        probabilities = self._predict_first_token(encoder_states)[:, list(token_ids)]
        return [tokens[index] for index in probabilities.argmax(1).tolist()]

    def _is_invented(self, clip_states: Tensor, path: TokenPath) -> bool:
        """Return whether a hypothesis is improbable, and its clip probably has no speech."""
        if fmean(path.log_probabilities) > MIN_MEAN_LOG_PROBABILITY:
            return False
        no_speech_id = self.network.generation_config.no_timestamps_token_id - 1
        probability = self._predict_first_token([clip_states])[0, no_speech_id]
        return bool(probability > MAX_NO_SPEECH_PROBABILITY)

    def _make_prompts(self, encoder_states: Sequence[Tensor]) -> list[list[int]]:
        """Return each clip's prompt. All have the same length."""
        if self._vocabulary.needs_language_detection:
            return list(map(self._vocabulary.make_prompt, self._detect_languages(encoder_states)))
        return [self._vocabulary.make_prompt()] * len(encoder_states)

    def _get_token_capacity(self, seconds: Seconds) -> int:
        """Return how many text tokens fit the decoder, with an encoder frame to align each to."""
        position_count = self.network.config.max_target_positions - RESERVED_TOKEN_COUNT
        return int(min(position_count, seconds * ENCODER_FRAMES_PER_SECOND - 1))

    def _encode_window(self, clip: Samples) -> Tensor:
        """Return a clip's states with all of the padding that Whisper was trained with."""
        window = np.pad(clip, (0, MAX_CLIP_SECONDS * self.sample_rate - len(clip)))
        return self._encode_clips([window])[0]

    def _encode_clips(self, clips: Sequence[Samples]) -> Tensor:
        """Return the encoder's states, of shape (clips, encoder frames, width)."""
        spectrograms = self.extract_features(clips).input_features
        pad_window = not has_short_windows(self.network.config)
        with enable_mixed_precision(self.device):
            return encode_spectrograms(
                self.network.model.encoder, spectrograms, pad_window=pad_window
            )
