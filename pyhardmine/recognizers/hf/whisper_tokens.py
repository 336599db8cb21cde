"""Whisper's text side: the prompt, the suppressed tokens, and the tokens of words."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pyhardmine.common.errors import UserError
from pyhardmine.data.text import Normalizer, list_separators
from pyhardmine.data.text_version_2 import UNSPACED_LETTER, starts_unspaced_character
from pyhardmine.recognizers.hf.pretrained_model import TokenizedWord
from pyhardmine.recognizers.hf.source import get_language_token

BYTE_LEVEL_SPACE = "Ġ"
MAX_UTF8_BYTES = 4
DIGIT = re.compile("[0-9]")
PUNCTUATION_CHARACTERS = ' .,;:!?"-'


class WhisperVocabulary:
    """Converts between words and tokens, for one language and normalization.

    A word's tokens include its leading space and its punctuation.

    Attributes:
        end_token_id: Ends a transcript. Lower ids are text, and higher ids are special tokens.
    """

    def __init__(self, tokenizer: Any, generation_config: Any, normalizer: Normalizer) -> None:
        if not hasattr(generation_config, "no_timestamps_token_id"):
            raise UserError(
                "This Whisper model has no generation_config.json. Copy that of its base model."
            )
        self._is_multilingual = getattr(generation_config, "is_multilingual", False)
        self._tokenizer = tokenizer
        self._generation_config = generation_config
        self._normalizer = normalizer
        self.end_token_id = int(tokenizer.eos_token_id)

    @property
    def needs_language_detection(self) -> bool:
        """Whether the prompt needs a language token, and the normalizer's language has none."""
        return self._is_multilingual and self._find_language_token() is None

    def make_prompt(self, detected_language: str | None = None) -> list[int]:
        """Return the decoder's first tokens, which request transcription without timestamps.

        Args:
            detected_language: A language token, which is required if `needs_language_detection`.
        """
        config = self._generation_config
        if not self._is_multilingual:
            return [config.decoder_start_token_id, config.no_timestamps_token_id]
        return [
            config.decoder_start_token_id,
            config.lang_to_id[self._find_language_token() or detected_language],
            config.task_to_id["transcribe"],
            config.no_timestamps_token_id,
        ]

    def _find_language_token(self) -> str | None:
        """Return the language's own token, or else the substitute that fine-tuning recorded."""
        config = self._generation_config
        own_token = get_language_token(self._normalizer.language or "")
        candidates = [own_token, getattr(config, "language", "")]
        return next((token for token in candidates if token in config.lang_to_id), None)

    def list_suppressed_tokens(self) -> list[int]:
        """List the tokens that the model suppresses, and digits if numbers are spelled out."""
        token_ids = list(self._generation_config.suppress_tokens or [])
        if self._normalizer("1") != ["1"]:
            token_ids += [
                token_id for token_id, text in enumerate(self._token_texts) if DIGIT.search(text)
            ]
        return token_ids

    def tokenize_words(self, words: Sequence[str]) -> list[TokenizedWord]:
        """Tokenize each word separately, reading the name of a special token as plain text."""
        options = {"add_special_tokens": False, "split_special_tokens": True}
        return [
            TokenizedWord(word, self._tokenizer.encode(separator + word, **options))
            for word, separator in zip(words, list_separators(words, self._normalizer), strict=True)
        ]

    def group_tokens(self, token_ids: Sequence[int]) -> list[TokenizedWord]:
        """Group text tokens into words, each of which starts at a token with a leading space."""
        groups: list[list[int]] = []
        for token_id in token_ids:
            if not groups or self._token_texts[token_id].startswith(" "):
                groups.append([])
            groups[-1].append(token_id)
        words = [TokenizedWord(self._tokenizer.decode(group).strip(), group) for group in groups]
        return [part for word in words for part in self._split_unspaced(word)]

    def _split_unspaced(self, word: TokenizedWord) -> list[TokenizedWord]:
        """Split text without spaces before each token that starts a letter, to time the parts."""
        if not (self._normalizer.splits_characters and UNSPACED_LETTER.search(word.text)):
            return [word]
        parts = []
        start = 0
        for end in range(1, len(word.token_ids)):
            text = self._tokenizer.decode(word.token_ids[start:end])
            following_text = self._tokenizer.decode(word.token_ids[end : end + MAX_UTF8_BYTES])
            if starts_unspaced_character(following_text):
                parts.append(TokenizedWord(text.strip(), word.token_ids[start:end]))
                start = end
        token_ids = word.token_ids[start:]
        return [*parts, TokenizedWord(self._tokenizer.decode(token_ids).strip(), token_ids)]

    def is_punctuation(self, token_id: int) -> bool:
        """Return whether a text token consists only of punctuation and spaces."""
        return not self._token_texts[token_id].strip(PUNCTUATION_CHARACTERS)

    @cached_property
    def _token_texts(self) -> list[str]:
        """Each text token, of which only the ASCII characters are meaningful."""
        tokens = self._tokenizer.convert_ids_to_tokens(range(self.end_token_id))
        return [token.replace(BYTE_LEVEL_SPACE, " ") for token in tokens]


def list_token_ids(words: Sequence[TokenizedWord]) -> list[int]:
    """List the tokens of some words, in order."""
    return [token_id for word in words for token_id in word.token_ids]
