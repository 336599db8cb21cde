"""Word times from Whisper's cross-attention, by dynamic time warping."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyhardmine.data.hypotheses import Word
from pyhardmine.formats.archives import FloatArray
from pyhardmine.recognizers.hf.pretrained_model import TokenizedWord
from pyhardmine.recognizers.hf.viterbi import find_best_path
from pyhardmine.recognizers.hf.whisper_tokens import WhisperVocabulary

ENCODER_FRAMES_PER_SECOND = 50
STD_EPSILON = 1e-9


def list_alignment_heads(network: Any) -> list[tuple[int, int]]:
    """List the (layer, head) pairs that track time: by default, the decoder's upper half."""
    config = network.config
    configured_heads = getattr(network.generation_config, "alignment_heads", None)
    # A distilled model may list the heads of its parent, which has more layers.
    if configured_heads and all(layer < config.decoder_layers for layer, _ in configured_heads):
        return [(layer, head) for layer, head in configured_heads]
    return [
        (layer, head)
        for layer in range(config.decoder_layers // 2, config.decoder_layers)
        for head in range(config.decoder_attention_heads)
    ]


def compute_word_times(
    words: Sequence[TokenizedWord],
    token_log_probabilities: FloatArray,
    attention: FloatArray,
    vocabulary: WhisperVocabulary,
) -> list[Word]:
    """Time and score one clip's words. Punctuation counts toward neither.

    Args:
        words: The transcript, which is not empty.
        token_log_probabilities: One for each token of `words`, in order.
        attention: Shape (heads, tokens + 2, encoder frames). Row i + 1 predicts token i. The
            first row absorbs any leading silence, and the last predicts the end of the text.
        vocabulary: Identifies punctuation.
    """
    attention_std = attention.std(1, keepdims=True) + STD_EPSILON
    standardized = (attention - attention.mean(1, keepdims=True)) / attention_std
    is_optional = np.zeros(attention.shape[1], bool)
    is_optional[0] = True
    row_by_frame = find_best_path(standardized.mean(0).T, is_optional)

    timed_words = []
    token_offset = 0
    for word in words:
        token_indices = [
            token_index
            for token_index, token_id in enumerate(word.token_ids, token_offset)
            if not vocabulary.is_punctuation(token_id)
        ]
        if not token_indices:
            token_indices = [token_offset]
        start = int(row_by_frame.searchsorted(token_indices[0] + 1)) / ENCODER_FRAMES_PER_SECOND
        end = int(row_by_frame.searchsorted(token_indices[-1] + 2)) / ENCODER_FRAMES_PER_SECOND
        score = float(np.exp(token_log_probabilities[token_indices].sum()))
        timed_words.append(Word(word.text, start, end - start, score))
        token_offset += len(word.token_ids)
    return timed_words
