"""Fine-tuning with AdamW, speed perturbation and checkpoints."""

import logging
import math
import random
from pathlib import Path
from typing import NamedTuple

import torch
from msgspec.structs import replace

from pyhardmine.common.messages import format_count
from pyhardmine.config.settings import HfSettings
from pyhardmine.recognizers.hf import adapters
from pyhardmine.recognizers.hf.constants import MAX_CLIP_SECONDS
from pyhardmine.recognizers.hf.examples import ClipDataset, ClipExample
from pyhardmine.recognizers.hf.pretrained_model import TrainableModel, WeightedTranscript
from pyhardmine.training.checkpoints import Checkpointer
from pyhardmine.training.devices import seed_torch
from pyhardmine.training.schedules import LinearSchedule, set_learning_rate

logger = logging.getLogger(__name__)

MAX_DURATION_CHANGE = 0.1
"""The largest fraction by which speed perturbation lengthens or shortens a clip."""
WARMUP_FRACTION = 0.1
ADAM_BETAS = (0.9, 0.98)
MAX_GRADIENT_NORM = 1.0
CHECKPOINT_INTERVAL_SECONDS = 300


class _PerturbedExample(NamedTuple):
    """An example, and its length after speed perturbation."""

    example: ClipExample
    sample_count: int


def fine_tune_model(
    model: TrainableModel, dataset: ClipDataset, settings: HfSettings, checkpoint_path: Path
) -> None:
    """Fine-tune in place, resuming from `checkpoint_path` if it exists.

    Each step seeds torch's global generator, so call this inside `configure_libraries`.
    """
    transcripts = [example.transcript.words for example in dataset.examples]
    model.prepare_training(transcripts, dataset.read_first_window(), settings)
    if settings.adapter_rank:
        with adapters.train_adapters(model.network, settings.adapter_rank) as parameters:
            learning_rate = settings.learning_rate * adapters.LEARNING_RATE_FACTOR
            settings = replace(settings, learning_rate=learning_rate)
            _optimize_parameters(model, parameters, dataset, settings, checkpoint_path)
    else:
        _optimize_parameters(model, model.network, dataset, settings, checkpoint_path)


def _optimize_parameters(
    model: TrainableModel,
    trained_module: torch.nn.Module,
    dataset: ClipDataset,
    settings: HfSettings,
    checkpoint_path: Path,
) -> None:
    """Train and checkpoint `trained_module`, which is the network or some of its parameters."""
    network = model.network.train()
    parameters = [parameter for parameter in trained_module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, betas=ADAM_BETAS, fused=True)
    batches = _plan_batches(model, dataset, settings)
    schedule = LinearSchedule(
        step_count=len(batches),
        warmup_steps=WARMUP_FRACTION * len(batches),
        decay_fraction=1 - WARMUP_FRACTION,
    )
    logger.info(
        "  %s, %s on %s",
        format_count(len(dataset.examples), "clip"),
        format_count(len(batches), "step"),
        model.device,
    )

    checkpointer = Checkpointer(
        checkpoint_path,
        [trained_module, optimizer],
        step_count=len(batches),
        interval_seconds=CHECKPOINT_INTERVAL_SECONDS,
    )
    for step in range(checkpointer.restore(), len(batches)):
        # This makes masks and dropout the same after resuming.
        seed_torch(settings.seed * len(batches) + step)
        set_learning_rate(optimizer, settings.learning_rate * schedule.get_scale(step))
        batch = batches[step]
        clips = [dataset.read_audio(example, sample_count) for example, sample_count in batch]
        loss = model.compute_loss(clips, [example.transcript for example, _ in batch])
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        if checkpointer.is_due:
            checkpointer.save(step + 1, loss.item())
    network.eval()


def _repeat_example(example: ClipExample) -> list[ClipExample]:
    """Turn weights above 1 into repetitions, since Adam and clipping undo a larger gradient."""
    words, weights = example.transcript
    repeat_count = max(1, math.ceil(max(weights)))
    transcript = WeightedTranscript(words, [weight / repeat_count for weight in weights])
    return [example._replace(transcript=transcript)] * repeat_count


def _plan_batches(
    model: TrainableModel, dataset: ClipDataset, settings: HfSettings
) -> list[list[_PerturbedExample]]:
    """Return the batches of as many whole epochs as `epochs` and `min_steps` both require."""
    generator = random.Random(settings.seed)
    examples = [repeat for example in dataset.examples for repeat in _repeat_example(example)]
    max_sample_count = MAX_CLIP_SECONDS * dataset.sample_rate
    batches: list[list[_PerturbedExample]] = []
    epoch_count = 0
    while epoch_count < settings.epochs or len(batches) < settings.min_steps:
        generator.shuffle(examples)
        perturbed_examples = []
        for example in examples:
            factor = generator.uniform(1 - MAX_DURATION_CHANGE, 1 + MAX_DURATION_CHANGE)
            sample_count = min(round(example.sample_count * factor), max_sample_count)
            perturbed_examples.append(_PerturbedExample(example, sample_count))
        sample_counts = [example.sample_count for example in perturbed_examples]
        index_batches = list(model.make_batches(sample_counts, settings.batch_seconds))
        generator.shuffle(index_batches)
        batches += [[perturbed_examples[index] for index in indices] for indices in index_batches]
        epoch_count += 1
    return batches
