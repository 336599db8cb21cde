"""A trained detector: input encoding, inference, and storage in formats that execute no code."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from zipfile import BadZipFile

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_atomically
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.confidence.classifier import compute_logit
from pyhardmine.confidence.features import compute_word_features
from pyhardmine.confidence.inputs import ConfidenceInputs, FeatureSources, get_word_scores
from pyhardmine.config.settings import Pooling
from pyhardmine.data.hypotheses import IndexArray
from pyhardmine.detection import DETECTOR_FILE
from pyhardmine.detection.examples import Bag
from pyhardmine.detection.network import PADDING_ID, BagBatch, DetectorNetwork
from pyhardmine.training.devices import configure_torch

WEIGHTS_FILE = "weights.npz"
SUBWORD_MODEL_FILE = "units.model"
MAX_SUBWORDS_PER_WORD = 8
MIN_PRIOR_PROBABILITY = 0.02
BATCH_WORD_COUNT = 4096
THREAD_COUNT = 1  # Fastest for a network of this size, and reproducible on any core count.


class DetectorConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The architecture and the feature standardization, stored as `detector.json`.

    Attributes:
        format: The version of the stored format.
        width: The size of embeddings and hidden layers.
        window: The convolution's kernel size, in words.
        pooling: How words are pooled over a bag.
        sources: The confidence feature sources, or None for a text-only detector.
        feature_means: The mean of each feature in the training data.
        feature_scales: The standard deviation of each.
    """

    format: Literal[1] = 1
    width: int
    window: int
    pooling: Pooling
    sources: FeatureSources | None
    feature_means: list[float] = msgspec.field(name="means")
    feature_scales: list[float] = msgspec.field(name="spreads")


class EncodedBags(NamedTuple):
    """Hypotheses concatenated into one sequence, with padding words between utterances.

    Attributes:
        subword_ids: (vocabulary, subwords). Row 0 is the padding word.
        word_ids: (sequence,): the row of `subword_ids` for each word.
        features: (sequence, features), standardized.
        prior_log_odds: (sequence,): the log-odds of an error from the recognizer's score.
        bag_offsets: (bags,): the index in the sequence of each bag's first word.
        bag_lengths: (bags,): the word count of each bag.
    """

    subword_ids: IndexArray
    word_ids: IndexArray
    features: NDArray[np.float32]
    prior_log_odds: NDArray[np.float32]
    bag_offsets: IndexArray
    bag_lengths: IndexArray


class DetectorOutput(NamedTuple):
    """The detector's predictions.

    Attributes:
        bag_log_odds: The log-odds that each bag contains an error.
        word_probabilities: The error probability of each word, concatenated in bag order.
    """

    bag_log_odds: NDArray[np.float32]
    word_probabilities: NDArray[np.float32]


class Detector:
    """An error detector: a network with its subword model and feature standardization."""

    def __init__(self, config: DetectorConfig, subword_model: bytes) -> None:
        """Create an untrained detector from a serialized SentencePiece model."""
        self.config = config
        self.subword_model = subword_model
        self.context_size = config.window // 2
        self._tokenizer = SentencePieceProcessor(model_proto=subword_model)
        self.network = DetectorNetwork(
            subword_count=self._tokenizer.get_piece_size(),
            feature_count=len(config.feature_means),
            width=config.width,
            window=config.window,
            pooling=config.pooling,
        ).eval()
        # Each distinct word gets the next id at its first lookup, and is tokenized only once.
        self._word_ids: dict[str, int] = defaultdict(itertools.count(1).__next__)
        self._subword_ids: IndexArray = np.full((1, MAX_SUBWORDS_PER_WORD), PADDING_ID)

    def predict(self, inputs: ConfidenceInputs, bags: Sequence[Bag]) -> DetectorOutput:
        """Predict the errors in one or more non-empty bags.

        Raises:
            UserError: `inputs` does not have the feature sources used in training.
        """
        encoded = self.encode_bags(inputs, bags)
        lengths = encoded.bag_lengths
        output_offsets = lengths.cumsum() - lengths
        bag_log_odds = np.zeros(len(bags), np.float32)
        word_probabilities = np.zeros(lengths.sum(), np.float32)
        # Sorting by length minimizes padding.
        remaining_indices = (-lengths).argsort()
        with configure_torch(thread_count=THREAD_COUNT), torch.no_grad():
            while len(remaining_indices):
                batch_size = 1 + BATCH_WORD_COUNT // lengths[remaining_indices[0]]
                bag_indices = remaining_indices[:batch_size]
                remaining_indices = remaining_indices[batch_size:]
                batch = self.make_batch(encoded, bag_indices)
                batch_log_odds, batch_probabilities = self.network(batch)
                mask = batch.mask.cpu().numpy()
                word_indices = output_offsets[bag_indices, None] + np.arange(mask.shape[1])
                bag_log_odds[bag_indices] = batch_log_odds.cpu().numpy()
                word_probabilities[word_indices[mask]] = batch_probabilities.cpu().numpy()[mask]
        return DetectorOutput(bag_log_odds, word_probabilities)

    def encode_bags(self, inputs: ConfidenceInputs, bags: Sequence[Bag]) -> EncodedBags:
        """Encode the hypotheses that contain `bags`, so that batches are made by indexing."""
        utterance_ids = list(dict.fromkeys(bag.utterance_id for bag in bags))
        hypotheses = inputs.hypotheses.select_utterances(utterance_ids)
        # The number of padding words that precede each utterance in the sequence.
        padding_counts = self.context_size * np.arange(1, len(utterance_ids) + 1)
        word_padding_counts = np.repeat(padding_counts, hypotheses.word_counts)
        sequence_indices = np.arange(len(hypotheses.texts)) + word_padding_counts
        sequence_length = sequence_indices[-1] + 1 + self.context_size

        word_ids = np.zeros(sequence_length, np.int64)
        word_ids[sequence_indices] = np.fromiter(
            map(self._word_ids.__getitem__, hypotheses.texts), np.int64
        )
        self._tokenize_new_words()

        config = self.config
        features = np.zeros((sequence_length, len(config.feature_means)), np.float32)
        prior_log_odds = np.zeros(sequence_length, np.float32)
        if config.sources is not None:
            config.sources.validate_match(inputs.sources, "detector")
            if config.sources.has_scores:
                if np.isnan(hypotheses.scores).all():
                    raise UserError(
                        "The detector was trained on word scores, and these hypotheses have none. "
                        "Decode with word posteriors, or train with detector.features=false."
                    )
                error_scores = 1 - get_word_scores(hypotheses)
                priors = MIN_PRIOR_PROBABILITY + (1 - 2 * MIN_PRIOR_PROBABILITY) * error_scores
                prior_log_odds[sequence_indices] = compute_logit(priors)
            word_features = compute_word_features(inputs, utterance_ids, config.sources)
            centered_features = word_features - config.feature_means
            features[sequence_indices] = centered_features / config.feature_scales

        utterance_offsets = hypotheses.word_offsets[:-1] + padding_counts
        offset_by_id = dict(zip(utterance_ids, utterance_offsets.tolist(), strict=True))
        return EncodedBags(
            subword_ids=self._subword_ids,
            word_ids=word_ids,
            features=features,
            prior_log_odds=prior_log_odds,
            bag_offsets=np.array([offset_by_id[bag.utterance_id] + bag.start for bag in bags]),
            bag_lengths=np.array([bag.word_count for bag in bags]),
        )

    def make_batch(self, encoded: EncodedBags, bag_indices: IndexArray) -> BagBatch:
        """Gather the bags at `bag_indices` into tensors on the network's device."""
        lengths = encoded.bag_lengths[bag_indices]
        max_length = int(lengths.max())
        window_offsets = np.arange(-self.context_size, max_length + self.context_size)
        sequence_indices = encoded.bag_offsets[bag_indices, None] + window_offsets
        sequence_indices = sequence_indices.clip(max=len(encoded.word_ids) - 1)
        inner_indices = sequence_indices[:, self.context_size : -self.context_size]
        # Only the distinct words of the batch are embedded.
        distinct_ids, local_ids = np.unique(encoded.word_ids[sequence_indices], return_inverse=True)
        device = self.network.svm.weight.device
        return BagBatch(
            subword_ids=torch.as_tensor(encoded.subword_ids[distinct_ids], device=device),
            word_ids=torch.as_tensor(local_ids.reshape(sequence_indices.shape), device=device),
            features=torch.as_tensor(encoded.features[sequence_indices], device=device),
            prior_log_odds=torch.as_tensor(encoded.prior_log_odds[inner_indices], device=device),
            mask=torch.as_tensor(np.arange(max_length) < lengths[:, None], device=device),
        )

    def write(self, output_directory: Path) -> None:
        """Write the weights, the subword model and, last, `detector.json`."""
        weights = {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}
        with write_atomically(output_directory / WEIGHTS_FILE) as temporary_path:
            np.savez(temporary_path, **weights)
        with write_atomically(output_directory / SUBWORD_MODEL_FILE) as temporary_path:
            temporary_path.write_bytes(self.subword_model)
        write_json(output_directory / DETECTOR_FILE, self.config)

    def _tokenize_new_words(self) -> None:
        tokenized_count = len(self._subword_ids) - 1
        rows = []
        for word in itertools.islice(self._word_ids, tokenized_count, None):
            subword_ids = self._tokenizer.encode(word) or [self._tokenizer.unk_id()]
            padded_ids = subword_ids + [PADDING_ID] * MAX_SUBWORDS_PER_WORD
            rows.append(padded_ids[:MAX_SUBWORDS_PER_WORD])
        if rows:
            self._subword_ids = np.vstack([self._subword_ids, rows])


def load_detector(directory: str | Path) -> Detector:
    """Load the detector that `Detector.write` stored in `directory`."""
    directory = Path(directory)
    config = read_json(directory / DETECTOR_FILE, DetectorConfig)
    try:
        # Constructing the network draws random numbers, which must not advance the caller's RNG.
        with configure_torch(seed=0):
            detector = Detector(config, (directory / SUBWORD_MODEL_FILE).read_bytes())
        with np.load(directory / WEIGHTS_FILE, allow_pickle=False) as weights:
            state = {name: torch.from_numpy(array) for name, array in weights.items()}
        detector.network.load_state_dict(state)
    except (ValueError, RuntimeError, EOFError, BadZipFile) as error:
        raise UserError(f"{directory} is damaged ({error}). Train the detector again.") from None
    return detector
