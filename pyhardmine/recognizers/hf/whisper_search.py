"""Greedy decoding and teacher forcing, which both give each token's probability and attention."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pyhardmine.execution.process import release_freed_memory
from pyhardmine.recognizers.hf.keyword_bias import KeywordBias
from pyhardmine.recognizers.hf.repetition import find_loop_end
from pyhardmine.recognizers.hf.whisper_decoder import IncrementalDecoder

STEPS_PER_RELEASE = 8
"""The cached keys grow at each step, so the blocks that they free are too small to be reused."""


@dataclass
class TokenPath:
    """One clip's text tokens.

    Attributes:
        log_probabilities: One for each token, and one for what ended the text.
        attention_rows: Each has shape (heads, encoder frames). Row i + 1 predicts token i.
    """

    token_ids: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    attention_rows: list[Tensor] = field(default_factory=list)

    def truncate_tokens(self, token_count: int) -> None:
        """Keep the first `token_count` tokens, so that the next one ends the text."""
        del self.token_ids[token_count:]
        del self.log_probabilities[token_count + 1 :]
        del self.attention_rows[token_count + 2 :]


@dataclass(frozen=True, kw_only=True)
class WhisperSearch:
    """Runs a Whisper model's decoder over each clip's encoder states, of shape (frames, width).

    Attributes:
        logit_bias: Added to the logits to choose a token, but not to compute its probability.
        keyword_bias: Likewise.
    """

    network: Any
    end_token_id: int
    logit_bias: Tensor
    keyword_bias: KeywordBias

    def decode_greedily(
        self,
        encoder_states: Sequence[Tensor],
        prompts: Sequence[list[int]],
        capacities: Sequence[int],
    ) -> list[TokenPath | None]:
        """Return each clip's path, or None if it has more tokens than the clip's capacity.

        A clip leaves the batch at its end token, or at a loop, of which one period is kept.
        """
        decoder = IncrementalDecoder(self.network, encoder_states)
        states, attention = decoder.append_tokens(
            torch.tensor(prompts, device=self.logit_bias.device)
        )
        paths = [TokenPath(attention_rows=[rows[:, -2]]) for rows in attention]
        active_clips = list(range(len(paths)))
        for step in count():
            if step % STEPS_PER_RELEASE == 0:
                release_freed_memory()
            logits = self.network.proj_out(states[:, -1]).float()
            biased_logits = logits + self.logit_bias
            for row, clip_index in enumerate(active_clips):
                self.keyword_bias.add_to_logits(biased_logits[row], paths[clip_index].token_ids)
            next_ids = biased_logits.argmax(1, keepdim=True)
            scores = logits.log_softmax(1).gather(1, next_ids)[:, 0].tolist()
            active_rows = []
            for row, token_id in enumerate(next_ids[:, 0].tolist()):
                path = paths[active_clips[row]]
                path.log_probabilities.append(scores[row])
                path.attention_rows.append(attention[row][:, -1])
                if token_id == self.end_token_id:
                    continue
                path.token_ids.append(token_id)
                if loop_end := find_loop_end(path.token_ids):
                    path.truncate_tokens(loop_end)
                elif len(path.token_ids) <= capacities[active_clips[row]]:
                    active_rows.append(row)
            if not active_rows:
                break
            if len(active_rows) < len(active_clips):
                active_clips = [active_clips[row] for row in active_rows]
                decoder.select_rows(active_rows)
            states, attention = decoder.append_tokens(next_ids[active_rows])
        return [
            path if len(path.token_ids) <= capacity else None
            for path, capacity in zip(paths, capacities, strict=True)
        ]

    def score_tokens(
        self,
        encoder_states: Sequence[Tensor],
        prompts: Sequence[list[int]],
        token_sequences: Sequence[list[int]],
    ) -> list[TokenPath]:
        """Return the path of each clip's given text tokens."""
        token_ids = pad_token_ids(prompts, token_sequences, self.end_token_id)
        token_ids = token_ids.to(self.logit_bias.device)
        decoder = IncrementalDecoder(self.network, encoder_states)
        states, attention = decoder.append_tokens(token_ids[:, :-1])
        prompt_length = len(prompts[0])
        scores = compute_log_probabilities(self.network, states, token_ids, prompt_length)
        paths = []
        for index, text_ids in enumerate(token_sequences):
            rows = attention[index].unbind(1)[prompt_length - 2 :]
            path = TokenPath(list(text_ids), scores[index].tolist(), list(rows))
            path.truncate_tokens(len(text_ids))
            paths.append(path)
        return paths


def pad_token_ids(
    prompts: Sequence[list[int]], token_sequences: Sequence[list[int]], end_token_id: int
) -> Tensor:
    """Return shape (clips, tokens): each prompt, its text tokens, and at least one end token."""
    sequences = [
        torch.tensor([*prompt_ids, *text_ids, end_token_id])
        for prompt_ids, text_ids in zip(prompts, token_sequences, strict=True)
    ]
    return pad_sequence(sequences, batch_first=True, padding_value=end_token_id)


def compute_log_probabilities(
    network: Any, states: Tensor, token_ids: Tensor, prompt_length: int
) -> Tensor:
    """Score the tokens after the prompt, given the decoder's states for `token_ids[:, :-1]`."""
    logits: Tensor = network.proj_out(states[:, prompt_length - 1 :]).float()
    return logits.log_softmax(2).gather(2, token_ids[:, prompt_length:, None])[..., 0]
