"""Whisper's decoder for inference, without a cache of cross-attention keys and values.

A clip has far more frames than tokens. The key and value projections are therefore applied to each
token's query and result, and all layers attend to the encoder's states themselves.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pyhardmine.recognizers.hf.whisper_timestamps import list_alignment_heads

UNQUANTIZED_SUFFIXES = ("encoder_attn.k_proj", "encoder_attn.v_proj")
"""The linear layers whose weights this module reads one head at a time."""


class IncrementalDecoder:
    """Decodes one batch of clips, and caches the self-attention of the tokens so far.

    Each clip has its own encoder states, of shape (frames, width), so any clips can share a batch.
    """

    def __init__(self, network: Any, encoder_states: Sequence[Tensor]) -> None:
        self._decoder = network.model.decoder
        self._head_count = network.config.decoder_attention_heads
        self._alignment_heads = list_alignment_heads(network)
        self._encoder_states = encoder_states
        self._keys_and_values: dict[int, Tensor] = {}
        self._position = 0

    def append_tokens(self, token_ids: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Append tokens of shape (clips, tokens). Only the first call may append several.

        Returns:
            The final hidden states, of shape (clips, tokens, width); and each clip's attention
            in the heads that track time, of shape (heads, tokens, encoder frames).
        """
        positions = self._decoder.embed_positions.weight[self._position :]
        states = self._decoder.embed_tokens(token_ids) + positions[: token_ids.shape[1]]
        alignment_attention: list[list[Tensor]] = [[] for _ in token_ids]
        for layer_index, layer in enumerate(self._decoder.layers):
            normalized = layer.self_attn_layer_norm(states)
            states = states + self._attend_to_tokens(layer.self_attn, normalized, layer_index)
            normalized = layer.encoder_attn_layer_norm(states)
            context, attention = self._attend_to_audio(layer.encoder_attn, normalized)
            states = states + context
            normalized = layer.final_layer_norm(states)
            states = states + layer.fc2(layer.activation_fn(layer.fc1(normalized)))
            if heads := [head for index, head in self._alignment_heads if index == layer_index]:
                for collected, clip_attention in zip(alignment_attention, attention, strict=True):
                    collected.append(clip_attention[heads])
        self._position += token_ids.shape[1]
        return self._decoder.layer_norm(states), list(map(torch.cat, alignment_attention))

    def select_rows(self, rows: Sequence[int]) -> None:
        """Keep only some clips of the batch."""
        self._encoder_states = [self._encoder_states[row] for row in rows]
        self._keys_and_values = {
            layer_index: cached[:, list(rows)]
            for layer_index, cached in self._keys_and_values.items()
        }

    def _split_heads(self, states: Tensor) -> Tensor:
        """Map shape (clips, tokens, width) to shape (clips, heads, tokens, head width)."""
        return states.view(*states.shape[:2], self._head_count, -1).transpose(1, 2)

    def _attend_to_tokens(self, module: Any, states: Tensor, layer_index: int) -> Tensor:
        keys_and_values = torch.stack(
            [self._split_heads(module.k_proj(states)), self._split_heads(module.v_proj(states))]
        )
        if self._position:
            keys_and_values = torch.cat([self._keys_and_values[layer_index], keys_and_values], 3)
        self._keys_and_values[layer_index] = keys_and_values
        keys, values = keys_and_values
        context = functional.scaled_dot_product_attention(
            self._split_heads(module.q_proj(states)), keys, values, is_causal=not self._position
        )
        output: Tensor = module.out_proj(context.transpose(1, 2).flatten(2))
        return output

    def _attend_to_audio(self, module: Any, states: Tensor) -> tuple[Tensor, list[Tensor]]:
        clip_count, token_count, width = states.shape
        key_weights = module.k_proj.weight.view(self._head_count, -1, width)
        value_weights = module.v_proj.weight.view(self._head_count, -1, width)
        head_queries = self._split_heads(module.q_proj(states) * module.scaling)
        queries = torch.einsum("chtk,hkw->chtw", head_queries, key_weights).flatten(1, 2)
        attention = []
        pooled_states = []
        for clip_queries, frames in zip(queries, self._encoder_states, strict=True):
            weights = (clip_queries @ frames.T).softmax(1)
            pooled_states.append(weights @ frames)
            attention.append(weights.view(self._head_count, token_count, -1))
        pooled = torch.stack(pooled_states).view(clip_count, -1, token_count, width)
        context = torch.einsum("chtw,hkw->cthk", pooled, value_weights).flatten(2)
        # The attention weights sum to 1, so the value bias can be added after pooling.
        output = module.out_proj(context + module.v_proj.bias)
        return output, attention
