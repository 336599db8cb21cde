"""Building a detector from judgments and dev labels: assembly, training and validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, override

import msgspec

from pyhardmine.common.json_files import write_json
from pyhardmine.common.lazy import import_lazily
from pyhardmine.confidence.inputs import ConfidenceInputs, HypothesisPaths, get_word_scores
from pyhardmine.confidence.labels import find_nonempty_utterances, label_correct_words
from pyhardmine.confidence.metrics import compute_roc_auc
from pyhardmine.config.settings import DetectorSettings
from pyhardmine.data.hypotheses import Hypotheses, Word
from pyhardmine.data.tables import Transcripts, read_rows
from pyhardmine.detection.examples import (
    Bag,
    Judgment,
    LabeledBags,
    label_bags,
    make_utterance_bags,
    split_into_units,
)

if TYPE_CHECKING:
    from pyhardmine.detection import training
    from pyhardmine.detection.detector import Detector
else:
    training = import_lazily("pyhardmine.detection.training")

VALIDATION_FILE = "dev.json"
DEV_VALIDATION_INTERVAL = 5  # One in this many dev utterances is withheld from training.


@dataclass(frozen=True)
class DevSet:
    """Reference transcripts, and the location of the hypotheses for the same utterances."""

    references: Transcripts
    hypothesis_paths: HypothesisPaths


class DetectorValidation(msgspec.Struct, frozen=True):
    """ROC-AUC for word errors, on dev utterances that the detector was not trained on.

    Attributes:
        detector_roc_auc: With the detector's error probabilities.
        score_roc_auc: With the recognizer's word scores, as a baseline.
    """

    detector_roc_auc: float = msgspec.field(name="detector")
    score_roc_auc: float = msgspec.field(name="scores")

    @override
    def __str__(self) -> str:
        return (
            f"On dev, the detector finds word errors with a ROC-AUC of {self.detector_roc_auc:.2f}"
            f", and the recognizer's word scores with {self.score_roc_auc:.2f}. Chance is 0.5."
        )


def build_detector(
    judgments: Sequence[Judgment],
    hypothesis_paths: HypothesisPaths,
    dev_set: DevSet | None,
    detector_settings: DetectorSettings,
    output_directory: Path,
    *,
    earlier_hypotheses: Sequence[HypothesisPaths] = (),
    use_gpu: bool = False,
) -> DetectorValidation | None:
    """Train a detector, validate it on dev, and write both results.

    Args:
        judgments: Annotators' verdicts on pool hypotheses.
        hypothesis_paths: The current hypotheses of the pool.
        dev_set: Validation data, and training data too if `detector_settings.free_labels` is set.
        detector_settings: The architecture and the training options.
        output_directory: Receives the detector and `dev.json`.
        earlier_hypotheses: Earlier models' hypotheses for the pool, on which some of the verdicts
            were given.
        use_gpu: Train on a GPU.

    Returns:
        None without dev, or unless its validation part has both correct and incorrect words.

    Raises:
        InsufficientJudgmentsError: There are too few correct or too few wrong examples.
    """

    def train_and_write(examples: LabeledBags) -> Detector:
        rows = read_rows(hypothesis_paths.directory / "text")
        pool_sentences = [text for _, _, text in rows if text]
        detector = training.train_detector(
            examples, pool_sentences, detector_settings, use_gpu=use_gpu
        )
        detector.write(output_directory)
        return detector

    examples = _make_judged_examples(judgments, hypothesis_paths, earlier_hypotheses)
    if dev_set is None:
        train_and_write(examples)
        return None

    dev_inputs = dev_set.hypothesis_paths.load()
    dev_ids = find_nonempty_utterances(dev_set.references, dev_inputs.hypotheses)
    validation_ids = dev_ids
    if detector_settings.free_labels:
        validation_ids = dev_ids[DEV_VALIDATION_INTERVAL - 1 :: DEV_VALIDATION_INTERVAL]
        training_references = {
            utterance_id: dev_set.references[utterance_id]
            for utterance_id in sorted(set(dev_ids) - set(validation_ids))
        }
        by_word = detector_settings.pooling == "noisy_or"
        examples = _add_dev_examples(examples, training_references, dev_inputs, by_word=by_word)
    detector = train_and_write(examples)
    validation = _validate_detector(detector, dev_set.references, dev_inputs, validation_ids)
    if validation is not None:
        write_json(output_directory / VALIDATION_FILE, validation)
    return validation


def _make_judged_examples(
    judgments: Sequence[Judgment],
    hypothesis_paths: HypothesisPaths,
    earlier_hypotheses: Sequence[HypothesisPaths],
) -> LabeledBags:
    """Locate each judgment in a current or an earlier hypothesis, which provides its context.

    Without earlier hypotheses, judged words that are not found become a separate utterance.
    """
    utterance_ids = {judgment.utterance_id for judgment in judgments}
    inputs = hypothesis_paths.load(utterance_ids)
    # Each version of an utterance is a separate example. Ids with a space collide with no other.
    versions = {"": inputs}
    for number, paths in enumerate(earlier_hypotheses, 1):
        if len(paths.other_systems) == len(inputs.other_systems):
            versions[f"cycle{number} "] = replace(paths, language_model=None).load(utterance_ids)
    hypotheses: dict[str, list[Word]] = {}
    other_systems: list[dict[str, list[Word]]] = [{} for _ in inputs.other_systems]

    def add_example(example_id: str, words: list[Word], source: ConfidenceInputs, key: str) -> None:
        hypotheses[example_id] = words
        for system, source_system in zip(other_systems, source.other_systems, strict=True):
            system[example_id] = source_system.get(key, [])

    labels = {}
    for index, (utterance_id, words, is_wrong) in enumerate(judgments):
        for prefix, version in versions.items():
            hypothesis = version.hypotheses.get(utterance_id, [])
            if (start := _find_words(hypothesis, words)) is not None:
                add_example(prefix + utterance_id, hypothesis, version, utterance_id)
                labels[Bag(prefix + utterance_id, start, start + len(words))] = is_wrong
                break
        else:
            if not earlier_hypotheses:
                # The id's hash decides the validation split.
                add_example(f"shown {index}", words, inputs, utterance_id)
                labels[Bag(f"shown {index}", 0, len(words))] = is_wrong
    return LabeledBags(ConfidenceInputs(hypotheses, inputs.language_model, other_systems), labels)


def _find_words(hypothesis: list[Word], words: list[Word]) -> int | None:
    """Return the index at which `hypothesis` has `words`, with equal times and scores."""
    if words[0] not in hypothesis:
        return None
    start = hypothesis.index(words[0])
    return start if hypothesis[start : start + len(words)] == words else None


def _add_dev_examples(
    examples: LabeledBags, references: Transcripts, dev_inputs: ConfidenceInputs, *, by_word: bool
) -> LabeledBags:
    """Add a bag for each word, or for each phrase, of the dev utterances in `references`."""
    pool_inputs = examples.inputs
    pool_inputs.sources.validate_match(dev_inputs.sources, "detector")
    # The prefix separates dev ids from pool ids.
    example_ids = {utterance_id: f"dev {utterance_id}" for utterance_id in references}

    def merge_hypotheses(pool_hypotheses: Hypotheses, dev_hypotheses: Hypotheses) -> Hypotheses:
        merged = dict(pool_hypotheses)
        for utterance_id, example_id in example_ids.items():
            merged[example_id] = dev_hypotheses[utterance_id]
        return merged

    labels = dict(examples.labels)
    for utterance_id, example_id in example_ids.items():
        words = dev_inputs.hypotheses[utterance_id]
        bags = split_into_units(example_id, words, by_word=by_word)
        labels |= label_bags(references[utterance_id], words, bags)
    inputs = ConfidenceInputs(
        merge_hypotheses(pool_inputs.hypotheses, dev_inputs.hypotheses),
        pool_inputs.language_model,
        list(
            map(merge_hypotheses, pool_inputs.other_systems, dev_inputs.other_systems, strict=True)
        ),
    )
    return LabeledBags(inputs, labels)


def _validate_detector(
    detector: Detector,
    references: Transcripts,
    inputs: ConfidenceInputs,
    utterance_ids: Sequence[str],
) -> DetectorValidation | None:
    is_wrong = ~label_correct_words(references, inputs.hypotheses, utterance_ids)
    if is_wrong.all() or not is_wrong.any():
        return None
    hypotheses = inputs.hypotheses.select_utterances(utterance_ids)
    output = detector.predict(inputs, make_utterance_bags(hypotheses))
    return DetectorValidation(
        detector_roc_auc=compute_roc_auc(is_wrong, output.word_probabilities.astype(float)),
        score_roc_auc=compute_roc_auc(is_wrong, -get_word_scores(hypotheses)),
    )
