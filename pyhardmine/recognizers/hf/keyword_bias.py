"""A bias toward keywords, stored as transformers' `sequence_bias` so that it applies there too."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from torch import Tensor

FIRST_TOKEN_BIAS = 2.0
"""In logits. It is smaller, because it applies at every position."""
LATER_TOKEN_BIAS = 4.0

type SequenceBias = Sequence[tuple[list[int], float]]
"""Each bias applies to the last token of its sequence, where the others precede it."""


def make_sequence_bias(token_sequences: Iterable[Sequence[int]]) -> SequenceBias:
    """Return the bias that favors starting, and then completing, each of some token sequences."""
    prefixes = {
        tuple(token_ids[:length])
        for token_ids in token_sequences
        for length in range(1, len(token_ids) + 1)
    }
    return [
        (list(prefix), FIRST_TOKEN_BIAS if len(prefix) == 1 else LATER_TOKEN_BIAS)
        for prefix in sorted(prefixes)
    ]


class KeywordBias:
    """Looks up the biases by the tokens so far, at a cost independent of the keyword count."""

    def __init__(self, sequence_bias: SequenceBias) -> None:
        self._biases: defaultdict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
        for (*prefix, token_id), bias in sequence_bias:
            self._biases[tuple(prefix)][token_id] = bias
        self._max_prefix_length = max(map(len, self._biases), default=0)

    def add_to_logits(self, logits: Tensor, token_ids: Sequence[int]) -> None:
        """Bias, in place, the logits of the token that follows `token_ids`."""
        for length in range(min(self._max_prefix_length, len(token_ids)) + 1):
            if biases := self._biases.get(tuple(token_ids[len(token_ids) - length :])):
                logits[list(biases)] += logits.new_tensor(list(biases.values()))
