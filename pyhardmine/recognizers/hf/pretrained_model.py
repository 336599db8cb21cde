"""The interfaces that decoding and fine-tuning need from a pretrained model."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, override

import torch
from transformers import AutoFeatureExtractor, AutoTokenizer

from pyhardmine.config.settings import HfSettings
from pyhardmine.data.audio import Samples
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds
from pyhardmine.data.text import Normalizer
from pyhardmine.recognizers.hf.constants import MAX_CLIP_SECONDS
from pyhardmine.training.devices import prefers_plain_attention

MIN_PADDING_SECONDS = 0.2
INFERENCE_BATCH_SECONDS = 150


class TokenizedWord(NamedTuple):
    """A word and its tokens."""

    text: str
    token_ids: list[int]


class WeightedTranscript(NamedTuple):
    """The words of a clip, and the training weight of each."""

    words: Sequence[str]
    weights: Sequence[float]


class PretrainedModel(ABC):
    """A network with its feature extractor and tokenizer.

    `transcribe_batch` needs a batch of `make_inference_batches`. Any other method that takes clips
    needs them all to have the same `get_padded_seconds`, as in the batches of `make_batches`.

    Attributes:
        normalizer: The language, and the normalization to apply to the output.
        sample_rate: The rate that clips must have, in Hz.
    """

    def __init__(self, source: str, normalizer: Normalizer, device: torch.device) -> None:
        self.normalizer = normalizer
        self.device = device
        self.network = self.load_network(source)
        # A whole processor may need a beam-search decoder, which is not used here.
        self.feature_extractor = AutoFeatureExtractor.from_pretrained(
            source, trust_remote_code=False
        )
        self.tokenizer: Any = AutoTokenizer.from_pretrained(
            source, trust_remote_code=False, processor_class=None
        )
        self.sample_rate: int = self.feature_extractor.sampling_rate

    @abstractmethod
    def load_network(self, source: str) -> Any:
        """Return the network of a model on the hub or in a directory, on `device`."""

    def get_padded_seconds(self, sample_count: int) -> int:
        """Return the length that a clip is padded to, whatever else is in its batch."""
        seconds = sample_count / self.sample_rate
        return min(MAX_CLIP_SECONDS, math.ceil(seconds + MIN_PADDING_SECONDS))

    def make_batches(
        self, sample_counts: Sequence[int], batch_seconds: Seconds
    ) -> Iterator[list[int]]:
        """Yield the indices of clips, in batches of about `batch_seconds` of padded audio."""
        indices_by_length = defaultdict(list)
        for index, sample_count in enumerate(sample_counts):
            indices_by_length[self.get_padded_seconds(sample_count)].append(index)
        for padded_seconds, indices in indices_by_length.items():
            total_seconds = len(indices) * padded_seconds
            batch_count = min(len(indices), math.ceil(total_seconds / batch_seconds))
            for batch_index in range(batch_count):
                yield indices[batch_index::batch_count]

    def make_inference_batches(self, sample_counts: Sequence[int]) -> Iterator[list[int]]:
        """Yield the indices of clips, in batches for `transcribe_batch`."""
        return self.make_batches(sample_counts, INFERENCE_BATCH_SECONDS)

    def transcribe_batches(
        self, batches: Sequence[Sequence[Samples]]
    ) -> list[list[list[Word] | None]]:
        """Decode each batch with `transcribe_batch`."""
        return list(map(self.transcribe_batch, batches))

    def extract_features(self, clips: Sequence[Samples]) -> Any:
        """Return the network's padded inputs, on its device."""
        return self.feature_extractor(
            list(clips),
            sampling_rate=self.sample_rate,
            padding="max_length",
            max_length=self.get_padded_seconds(len(clips[0])) * self.sample_rate,
            return_tensors="pt",
        ).to(self.device)

    @abstractmethod
    def can_align(self, words: Sequence[str], seconds: Seconds) -> bool:
        """Return whether a clip of this duration has enough frames for the tokens of `words`."""

    @abstractmethod
    def transcribe_batch(
        self, clips: Sequence[Samples], transcripts: Sequence[Sequence[str]] | None = None
    ) -> list[list[Word] | None]:
        """Return each clip's timed and scored words, without normalization.

        The result is None for a clip that has more tokens than the model can output at once.

        Args:
            clips: Audio at `sample_rate`.
            transcripts: The words to align with each clip. By default, the clips are decoded.
        """


class TrainableModel(PretrainedModel):
    """A model whose network is transformers' own, so that it can be fine-tuned and saved.

    Attributes:
        network_class: The transformers class whose `from_pretrained` loads the network.
    """

    network_class: ClassVar[Any]

    @override
    def load_network(self, source: str) -> Any:
        return self.network_class.from_pretrained(
            source,
            dtype=torch.float32,
            attn_implementation="eager" if prefers_plain_attention(self.device) else None,
            trust_remote_code=False,
        ).to(self.device)

    def select_language(self) -> None:
        """Load the weights of the normalizer's language, if each language has its own."""

    def set_keywords(self, keywords: Sequence[Sequence[str]]) -> None:
        """Make decoding favor some words and phrases, if this kind of model can. They are saved."""

    def save_weights(self, directory: Path) -> None:
        """Write the model in transformers' own layout."""
        self.network.save_pretrained(directory)
        self.feature_extractor.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)

    def can_train(self, words: Sequence[str]) -> bool:
        """Return whether the tokens of `words` fit the model's output."""
        return True

    @abstractmethod
    def prepare_training(
        self, transcripts: Sequence[Sequence[str]], audio: Samples, settings: HfSettings
    ) -> None:
        """Freeze the parameters that are not fine-tuned, and validate the training text.

        Args:
            transcripts: All of the training text.
            audio: A sample of the training audio, of at most `MAX_CLIP_SECONDS`.
            settings: The options that apply to this kind of model.
        """

    @abstractmethod
    def compute_loss(
        self, clips: Sequence[Samples], transcripts: Sequence[WeightedTranscript]
    ) -> torch.Tensor:
        """Return the weighted negative log-likelihood per token."""
