"""Detector training from bag labels, in one stage or in the paper's two stages."""

import io
import zlib
from collections.abc import Sequence

import numpy as np
import torch
from sentencepiece import SentencePieceTrainer
from torch import Tensor, nn
from torch.nn import functional

from pyhardmine.common.errors import InsufficientJudgmentsError
from pyhardmine.confidence.classifier import compute_feature_scales
from pyhardmine.confidence.features import compute_word_features
from pyhardmine.config.settings import DetectorSettings
from pyhardmine.data.hypotheses import IndexArray, get_word_texts
from pyhardmine.data.shards import sample_evenly
from pyhardmine.detection.detector import THREAD_COUNT, Detector, DetectorConfig
from pyhardmine.detection.examples import LabeledBags
from pyhardmine.detection.network import PADDING_ID
from pyhardmine.detection.optimization import (
    NOISY_OR_SCHEDULE,
    PAPER_SCHEDULE,
    BagSplit,
    BatchLossFunction,
    optimize_parameters,
)
from pyhardmine.training.devices import choose_device, configure_torch

SVM_HINGE_WEIGHT = 1.0
VALIDATION_INTERVAL = 5  # One in this many utterances is held out.
MIN_BAGS_PER_CLASS = 2
MAX_SUBWORD_SENTENCES = 50_000
MAX_SENTENCE_BYTES = 1 << 16
RESERVED_SUBWORD_COUNT = 8  # Vocabulary entries beyond the alphabet, for special symbols.


def train_detector(
    examples: LabeledBags,
    unlabeled_sentences: Sequence[str],
    detector_settings: DetectorSettings,
    *,
    use_gpu: bool = False,
) -> Detector:
    """Train a detector with a fixed seed, leaving torch's RNG state and thread count unchanged.

    Args:
        examples: The bags and their labels.
        unlabeled_sentences: Additional text for the subword model only.
        detector_settings: The architecture and the number of epochs.
        use_gpu: Train on a GPU. The returned detector is always on the CPU.

    Raises:
        InsufficientJudgmentsError: A class has fewer than `MIN_BAGS_PER_CLASS` bags.
    """
    split = _split_examples(examples)
    device = choose_device(use_gpu)
    with configure_torch(thread_count=THREAD_COUNT, seed=0):
        detector = _initialize_detector(examples, unlabeled_sentences, detector_settings)
        detector.network.to(device)
        _train_network(detector, examples, split, detector_settings)
    detector.network.cpu()
    return detector


def _split_examples(examples: LabeledBags) -> BagSplit:
    """Hold out whole utterances, or stratify by bag if that leaves a part without a class."""
    is_wrong = np.array(list(examples.labels.values()), bool)
    correct_count, wrong_count = np.bincount(is_wrong, minlength=2)
    if min(correct_count, wrong_count) < MIN_BAGS_PER_CLASS:
        raise InsufficientJudgmentsError(
            "The detector needs at least two hypotheses judged right and two judged wrong, "
            f"and has {correct_count} and {wrong_count}."
        )
    id_hashes = np.array([zlib.crc32(bag.utterance_id.encode()) for bag in examples.labels])
    is_validation = id_hashes % VALIDATION_INTERVAL == 0
    validation_classes = set(is_wrong[is_validation])
    training_classes = set(is_wrong[~is_validation])
    if len(validation_classes) < 2 or len(training_classes) < 2:
        ranks_in_class = np.where(is_wrong, is_wrong.cumsum(), (~is_wrong).cumsum())
        is_validation = ranks_in_class % VALIDATION_INTERVAL == 1
    return BagSplit(np.flatnonzero(~is_validation), np.flatnonzero(is_validation))


def _initialize_detector(
    examples: LabeledBags, unlabeled_sentences: Sequence[str], detector_settings: DetectorSettings
) -> Detector:
    inputs = examples.inputs
    utterance_ids = list(dict.fromkeys(bag.utterance_id for bag in examples.labels))
    if detector_settings.features:
        sources = inputs.sources
        features = compute_word_features(inputs, utterance_ids, sources)
    else:
        sources = None
        features = np.zeros((1, 0))
    config = DetectorConfig(
        width=detector_settings.width,
        window=detector_settings.window,
        pooling=detector_settings.pooling,
        sources=sources,
        feature_means=features.mean(axis=0).tolist(),
        feature_scales=compute_feature_scales(features).tolist(),
    )
    sentences = [
        " ".join(get_word_texts(inputs.hypotheses[utterance_id])) for utterance_id in utterance_ids
    ]
    sentences.extend(unlabeled_sentences)
    return Detector(config, _train_subword_model(sentences, detector_settings.units))


def _train_subword_model(sentences: Sequence[str], vocabulary_size: int) -> bytes:
    """Return a serialized SentencePiece BPE model that covers the sample's alphabet."""
    sample = sample_evenly(sentences, MAX_SUBWORD_SENTENCES)
    alphabet_size = len(set("".join(sample)))
    model_buffer = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(sample),
        model_writer=model_buffer,
        model_type="bpe",
        vocab_size=max(vocabulary_size, alphabet_size + RESERVED_SUBWORD_COUNT),
        hard_vocab_limit=False,
        normalization_rule_name="identity",
        max_sentence_length=MAX_SENTENCE_BYTES,
        pad_id=PADDING_ID,
        unk_id=1,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model_buffer.getvalue()


def _train_network(
    detector: Detector, examples: LabeledBags, split: BagSplit, detector_settings: DetectorSettings
) -> None:
    network = detector.network
    encoded = detector.encode_bags(examples.inputs, list(examples.labels))
    targets = torch.tensor(
        list(examples.labels.values()), dtype=torch.float, device=network.svm.weight.device
    )

    def compute_svm_loss(bag_indices: IndexArray) -> Tensor:
        """Compute the paper's equation 17 per training bag, with labels of ±1 and β = 1."""
        embeddings, _ = network.embed_bags(detector.make_batch(encoded, bag_indices))
        margins = network.svm(embeddings).squeeze(-1) * (2 * targets[bag_indices] - 1)
        hinge_loss = functional.softplus(1 - margins).mean()
        l2_loss: Tensor = network.svm.weight.square().sum() / 2 / len(split.training_indices)
        return l2_loss + SVM_HINGE_WEIGHT * hinge_loss

    def compute_cross_entropy(bag_indices: IndexArray) -> Tensor:
        bag_log_odds, _ = network(detector.make_batch(encoded, bag_indices))
        return functional.binary_cross_entropy_with_logits(bag_log_odds, targets[bag_indices])

    def run_stage(parameters: Sequence[nn.Parameter], compute_loss: BatchLossFunction) -> None:
        optimize_parameters(
            network,
            parameters,
            compute_loss,
            split,
            schedule=NOISY_OR_SCHEDULE if network.pooling == "noisy_or" else PAPER_SCHEDULE,
            max_epochs=detector_settings.epochs,
        )

    if not detector_settings.two_stage:
        run_stage(list(network.parameters()), compute_cross_entropy)
        return
    embedding_parameters = [
        parameter
        for name, parameter in network.named_parameters()
        if not name.startswith("classifier")
    ]
    run_stage(embedding_parameters, compute_svm_loss)
    for parameter in embedding_parameters:
        parameter.requires_grad = False
    run_stage(list(network.classifier.parameters()), compute_cross_entropy)
