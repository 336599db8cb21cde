"""The detector network: a convolution over words, pooled over a bag.

Equation numbers refer to Xue et al.
"""

from typing import NamedTuple

import torch
from entmax import sparsemax
from torch import Tensor, nn
from torch.nn import functional

from pyhardmine.config.settings import Pooling

PADDING_ID = 0
INITIALIZATION_RANGE = 0.05
WORD_DROPOUT = 0.5  # For noisy-or, which would otherwise memorize the words of a small sample.
MASKED_ENERGY = -1e4
MIN_NEGATIVE_LOG_PROBABILITY = 1e-6


class BagBatch(NamedTuple):
    """Bags padded to a common length, with `window // 2` words of context on each side.

    Attributes:
        subword_ids: (distinct words, subwords), padded with `PADDING_ID`.
        word_ids: (bags, length + context): the row of `subword_ids` for each word.
        features: (bags, length + context, features), standardized.
        prior_log_odds: (bags, length): the log-odds of an error according to the recognizer's
            score. The noisy-or model predicts a residual.
        mask: (bags, length): true for the words of the bag.
    """

    subword_ids: Tensor
    word_ids: Tensor
    features: Tensor
    prior_log_odds: Tensor
    mask: Tensor


class DetectorNetwork(nn.Module):
    """Predicts errors in bags and in their words.

    The attribute names are the keys of `weights.npz`, and their order fixes the initialization.

    Attributes:
        units: Subword embeddings, averaged over each word.
        context: The convolution over a window of words.
        value: The attention's tanh branch.
        gate: The attention's sigmoid gate.
        relevance: The attention energy or, for noisy-or, the word's residual log-odds.
        classifier: The bag classifier.
        svm: The linear SVM of the first training stage.
    """

    def __init__(
        self, *, subword_count: int, feature_count: int, width: int, window: int, pooling: Pooling
    ) -> None:
        """Initialize every parameter uniformly, from torch's global random generator."""
        super().__init__()
        self.pooling = pooling
        self.units = nn.EmbeddingBag(subword_count, width, padding_idx=PADDING_ID)
        self.context = nn.Conv1d(width + feature_count, width, window)
        self.value = nn.Linear(width, width, bias=False)
        self.gate = nn.Linear(width, width, bias=False)
        self.relevance = nn.Linear(width, 1)
        self.classifier = nn.Sequential(
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, 1),
        )
        self.svm = nn.Linear(width, 1)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -INITIALIZATION_RANGE, INITIALIZATION_RANGE)

    def forward(self, batch: BagBatch) -> tuple[Tensor, Tensor]:
        """Return bag error log-odds, (bags,), and word error probabilities, (bags, length)."""
        if self.pooling == "noisy_or":
            return self._pool_noisy_or(batch)
        embeddings, attention = self.embed_bags(batch)
        bag_log_odds = self.classifier(embeddings).squeeze(-1)
        return bag_log_odds, attention * bag_log_odds.sigmoid()[:, None]

    def embed_bags(self, batch: BagBatch) -> tuple[Tensor, Tensor]:
        """Pool the words of each bag.

        Returns:
            The bag embeddings, (bags, width), of equation 7, and the attention weights,
            (bags, length), of equations 5, 6 and 10 to 12.
        """
        hidden = self._encode_words(batch)
        if self.pooling == "max":
            # A word's attention is the fraction of channels in which it is the maximum.
            embeddings, max_indices = (hidden * batch.mask[..., None]).max(1)
            return embeddings, functional.one_hot(max_indices, hidden.shape[1]).float().mean(1)
        keys = self.value(hidden).tanh()
        if self.pooling == "gated_sparse":
            keys = keys * self.gate(hidden).sigmoid()
        energies = self.relevance(keys).squeeze(-1).masked_fill(~batch.mask, MASKED_ENERGY)
        attention = energies.softmax(-1) if self.pooling == "attention" else sparsemax(energies)
        return (attention.unsqueeze(-1) * hidden).sum(1), attention

    def _pool_noisy_or(self, batch: BagBatch) -> tuple[Tensor, Tensor]:
        """Model a bag as correct if and only if all of its words are."""
        residuals = self.relevance(self._encode_words(batch)).squeeze(-1)
        word_log_odds = residuals + batch.prior_log_odds
        # With nll = -log P(bag is correct), the log-odds of an error are nll + log(1 - exp(-nll)).
        word_nll = functional.softplus(word_log_odds) * batch.mask
        bag_nll = word_nll.sum(1) + MIN_NEGATIVE_LOG_PROBABILITY
        bag_error_probabilities = -(-bag_nll).expm1()
        return bag_nll + bag_error_probabilities.log(), word_log_odds.sigmoid()

    def _encode_words(self, batch: BagBatch) -> Tensor:
        """Return the hidden vector of each word, with shape (bags, length, width)."""
        embeddings = functional.embedding(batch.word_ids, self.units(batch.subword_ids))
        if self.pooling == "noisy_or" and self.training:
            dropout_mask = functional.dropout(torch.ones_like(embeddings[..., :1]), WORD_DROPOUT)
            embeddings = embeddings * dropout_mask
        # The convolution is one matrix product over unfolded windows.
        word_inputs = torch.cat([embeddings, batch.features], -1)
        windows = word_inputs.unfold(1, self.context.kernel_size[0], 1).flatten(2)
        return functional.linear(windows, self.context.weight.flatten(1), self.context.bias).relu()
