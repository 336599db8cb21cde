"""CTC models whose outputs are letters, as in wav2vec2, or subwords, as in Parakeet."""

import logging
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any, NamedTuple, override

import numpy as np
import torch
from transformers import AutoModelForCTC

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_count, format_names
from pyhardmine.config.settings import HfSettings
from pyhardmine.data.audio import Samples
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds
from pyhardmine.formats.archives import FloatArray
from pyhardmine.recognizers.hf.ctc_alphabet import add_letters, choose_adapter
from pyhardmine.recognizers.hf.pretrained_model import (
    TokenizedWord,
    TrainableModel,
    WeightedTranscript,
)
from pyhardmine.recognizers.hf.viterbi import find_best_path
from pyhardmine.training.devices import enable_mixed_precision

logger = logging.getLogger(__name__)

MAX_UNSPELLABLE_FRACTION = 0.1
"""The fraction of the training words that may have characters outside a model's subwords."""
FRAME_COUNT_MARGIN = 2
"""The frames of a clip that its convolutions may lose at the edges."""
NO_WORD = -1
WORD_START_MARKER = "▁"


class _LabelSequence(NamedTuple):
    """A transcript's tokens, and the word index of each, which is `NO_WORD` for a delimiter."""

    token_ids: list[int]
    word_indices: list[int]


class CtcModel(TrainableModel):
    """A CTC network whose padding token is the blank."""

    network_class = AutoModelForCTC

    @override
    def select_language(self) -> None:
        default_adapter = getattr(self.tokenizer, "target_lang", None)
        if default_adapter is None:
            return
        adapter = choose_adapter(list(self.tokenizer.vocab), self.normalizer.language)
        if adapter != default_adapter:
            self.network.load_adapter(adapter)
            self.tokenizer.set_target_lang(adapter)

    @override
    def extract_features(self, clips: Sequence[Samples]) -> Any:
        if self.network.main_input_name == "input_values":
            return super().extract_features(clips)
        # These extractors count their padding in frames, so the waveforms are padded instead.
        sample_count = self.get_padded_seconds(len(clips[0])) * self.sample_rate
        padded_clips = [np.pad(clip, (0, max(0, sample_count - len(clip)))) for clip in clips]
        return self.feature_extractor(
            padded_clips, sampling_rate=self.sample_rate, return_tensors="pt"
        ).to(self.device)

    @override
    def can_align(self, words: Sequence[str], seconds: Seconds) -> bool:
        token_ids = self._join_words(self._tokenize_words(words)).token_ids
        required_blank_count = sum(left == right for left, right in pairwise(token_ids))
        frame_count = seconds / self._frame_seconds - FRAME_COUNT_MARGIN
        return len(token_ids) + required_blank_count < frame_count

    @override
    @torch.no_grad()
    def transcribe_batch(
        self, clips: Sequence[Samples], transcripts: Sequence[Sequence[str]] | None = None
    ) -> list[list[Word] | None]:
        padded_log_posteriors = self._compute_log_posteriors(clips).cpu().numpy()
        hypotheses: list[list[Word] | None] = []
        for index, clip in enumerate(clips):
            frame_count = 1 + int(len(clip) / self.sample_rate / self._frame_seconds)
            log_posteriors = padded_log_posteriors[index, :frame_count]
            if transcripts is None:
                words = self._decode_greedily(log_posteriors)
            else:
                words = self._tokenize_words(transcripts[index])
            hypotheses.append(self._align_words(words, log_posteriors) if words else [])
        return hypotheses

    @override
    def prepare_training(
        self, transcripts: Sequence[Sequence[str]], audio: Samples, settings: HfSettings
    ) -> None:
        self._extend_alphabet([word for transcript in transcripts for word in transcript])
        if self.network.main_input_name == "input_values":
            self.network.freeze_feature_encoder()
        # Published checkpoints omit the embedding of a masked frame, which SpecAugment needs.
        self.network.config.apply_spec_augment = False

    @override
    def compute_loss(
        self, clips: Sequence[Samples], transcripts: Sequence[WeightedTranscript]
    ) -> torch.Tensor:
        log_posteriors = self._compute_log_posteriors(clips)
        labels = [
            self._join_words(self._tokenize_words(words)).token_ids for words, _ in transcripts
        ]
        concatenated_labels = [token_id for token_ids in labels for token_id in token_ids]
        clip_losses = torch.nn.functional.ctc_loss(
            log_posteriors.transpose(0, 1),
            targets=torch.tensor(concatenated_labels, device=self.device),
            input_lengths=torch.full([len(clips)], log_posteriors.shape[1]),
            target_lengths=torch.tensor([len(token_ids) for token_ids in labels]),
            blank=self.network.config.pad_token_id,
            reduction="none",
            zero_infinity=True,
        )
        # CTC cannot weight single words, so a clip has the mean of their weights.
        clip_weights = [fmean(transcript.weights) for transcript in transcripts]
        return clip_losses @ clip_losses.new_tensor(clip_weights) / len(concatenated_labels)

    @property
    def _delimiter_id(self) -> int | None:
        """The token between words, or None if each word's first subword marks the boundary."""
        token_id: int | None = getattr(self.tokenizer, "word_delimiter_token_id", None)
        return token_id

    @cached_property
    def _is_uppercase(self) -> bool:
        characters = "".join(token for token in self.tokenizer.get_vocab() if len(token) == 1)
        return characters.isupper()

    @cached_property
    @torch.no_grad()
    def _frame_seconds(self) -> Seconds:
        """The frame shift. Architectures configure it differently, so it is measured."""
        clips = [np.zeros(seconds * self.sample_rate, np.float32) for seconds in (1, 3)]
        short_count, long_count = (self._compute_log_posteriors([clip]).shape[1] for clip in clips)
        return 2 / (long_count - short_count)

    def _extend_alphabet(self, words: Sequence[str]) -> None:
        """Add the letters that a character model lacks. A subword model cannot gain any."""
        unspellable_words = {
            word
            for word in set(words)
            if self.tokenizer.unk_token_id in self._tokenize_words([word])[0].token_ids
        }
        if unspellable_words and self._delimiter_id is not None:
            old_count = self.network.config.vocab_size
            letters = set("".join(words))
            self.tokenizer = add_letters(
                self.network, self.tokenizer, letters, lowercase=self._is_uppercase
            )
            self._is_uppercase = False
            new_count = self.network.config.vocab_size - old_count
            logger.info("  added %s to the alphabet", format_count(new_count, "letter"))
            return
        unspellable_count = sum(word in unspellable_words for word in words)
        if unspellable_count > MAX_UNSPELLABLE_FRACTION * len(words):
            raise UserError(
                f"The model's subwords cannot spell {format_names(unspellable_words)}. "
                "Choose a model for this language, or one whose outputs are letters."
            )

    def _tokenize_words(self, words: Sequence[str]) -> list[TokenizedWord]:
        convert_case = str.upper if self._is_uppercase else str
        return [
            TokenizedWord(word, self.tokenizer.encode(convert_case(word), add_special_tokens=False))
            for word in words
        ]

    def _join_words(self, words: Sequence[TokenizedWord]) -> _LabelSequence:
        labels = _LabelSequence([], [])
        for word_index, word in enumerate(words):
            if word_index > 0 and self._delimiter_id is not None:
                labels.token_ids.append(self._delimiter_id)
                labels.word_indices.append(NO_WORD)
            labels.token_ids.extend(word.token_ids)
            labels.word_indices.extend([word_index] * len(word.token_ids))
        return labels

    def _decode_greedily(self, log_posteriors: FloatArray) -> list[TokenizedWord]:
        groups: list[list[int]] = [[]]
        for token_id, _ in groupby(log_posteriors.argmax(1).tolist()):
            token = self.tokenizer.convert_ids_to_tokens(token_id) or ""
            if token_id == self._delimiter_id or token.startswith(WORD_START_MARKER):
                groups.append([])
            if token_id not in (self._delimiter_id, self.network.config.pad_token_id):
                groups[-1].append(token_id)
        texts = [self.tokenizer.decode(group, group_tokens=False).strip() for group in groups]
        return [word for word in map(TokenizedWord, texts, groups, strict=True) if word.text]

    def _compute_log_posteriors(self, clips: Sequence[Samples]) -> torch.Tensor:
        """Return a tensor of shape (clips, frames, tokens)."""
        features = self.extract_features(clips)
        with enable_mixed_precision(self.device):
            logits: torch.Tensor = self.network(**features).logits
        return logits.float().log_softmax(2)

    def _align_words(
        self, words: Sequence[TokenizedWord], log_posteriors: FloatArray
    ) -> list[Word]:
        """Force-align one clip. A word's score is the probability of its part of the best path."""
        labels = self._join_words(words)
        # Odd states emit the tokens. Even states are blanks, required only between equal tokens.
        state_count = 2 * len(labels.token_ids) + 1
        state_token_ids = np.full(state_count, self.network.config.pad_token_id)
        state_token_ids[1::2] = labels.token_ids
        state_word_indices = np.full(state_count, NO_WORD)
        state_word_indices[1::2] = labels.word_indices
        is_optional = np.arange(state_count) % 2 == 0
        is_optional[2:-1:2] = np.diff(labels.token_ids) != 0

        path = find_best_path(log_posteriors[:, state_token_ids], is_optional)
        frame_scores = log_posteriors[np.arange(len(path)), state_token_ids[path]]
        frame_word_indices = state_word_indices[path]
        timed_words = []
        for word_index, word in enumerate(words):
            word_frames = np.flatnonzero(frame_word_indices == word_index)
            start_frame = int(word_frames[0])
            end_frame = int(word_frames[-1]) + 1
            start = start_frame * self._frame_seconds
            duration = (end_frame - start_frame) * self._frame_seconds
            score = float(np.exp(frame_scores[start_frame:end_frame].sum()))
            timed_words.append(Word(word.text, start, duration, score))
        return timed_words
