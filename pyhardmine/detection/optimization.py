"""The detector's training loop: Adam, gradient clipping, learning rate halving, early stopping."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pyhardmine.data.hypotheses import IndexArray

type BatchLossFunction = Callable[[IndexArray], Tensor]
"""Maps the indices of a batch of bags to their mean loss."""

MAX_HALVING_COUNT = 6
MAX_GRADIENT_VALUE = 10.0


@dataclass(frozen=True, kw_only=True)
class HalvingSchedule:
    """The optimization hyperparameters of one kind of detector.

    Attributes:
        learning_rate: The initial learning rate.
        min_improvement: The relative decrease in validation loss per epoch below which the
            learning rate is halved.
        batch_size: Bags per step.
        min_steps_per_epoch: The paper's schedule assumes much longer epochs than a small sample
            provides.
        l2_penalty: The weight decay, before division by the number of training bags. With few
            bags it keeps the noisy-or model close to the recognizer's scores.
    """

    learning_rate: float
    min_improvement: float
    batch_size: int
    min_steps_per_epoch: int
    l2_penalty: float


PAPER_SCHEDULE = HalvingSchedule(
    learning_rate=1e-3, min_improvement=0.1, batch_size=32, min_steps_per_epoch=50, l2_penalty=0
)
NOISY_OR_SCHEDULE = HalvingSchedule(
    learning_rate=2e-3, min_improvement=0.0, batch_size=128, min_steps_per_epoch=10, l2_penalty=10
)


class BagSplit(NamedTuple):
    """The indices of the training bags and of the validation bags."""

    training_indices: IndexArray
    validation_indices: IndexArray


def optimize_parameters(
    network: nn.Module,
    parameters: Sequence[nn.Parameter],
    compute_loss: BatchLossFunction,
    split: BagSplit,
    *,
    schedule: HalvingSchedule,
    max_epochs: int,
) -> None:
    """Train `parameters`, and restore `network` to the epoch with the lowest validation loss.

    Training stops after `max_epochs` epochs or `MAX_HALVING_COUNT` halvings.
    """
    training_count = len(split.training_indices)
    batch_size = min(schedule.batch_size, training_count)
    steps_per_epoch = max(schedule.min_steps_per_epoch, training_count // schedule.batch_size)
    optimizer = torch.optim.Adam(
        parameters, lr=schedule.learning_rate, weight_decay=schedule.l2_penalty / training_count
    )
    generator = np.random.default_rng(0)
    best_state = network.state_dict()
    best_loss = math.inf
    previous_loss = math.inf
    halving_count = 0
    for _ in range(max_epochs):
        network.train()
        for _ in range(steps_per_epoch):
            network.zero_grad()
            bag_indices = generator.choice(split.training_indices, batch_size, replace=False)
            torch.autograd.backward(compute_loss(bag_indices))
            nn.utils.clip_grad_value_(parameters, MAX_GRADIENT_VALUE)
            optimizer.step()

        network.eval()
        loss = _compute_total_loss(compute_loss, split.validation_indices, schedule.batch_size)
        if loss < best_loss:
            best_loss = loss
            best_state = copy.deepcopy(network.state_dict())
        if loss > (1 - schedule.min_improvement) * previous_loss:
            halving_count += 1
        if halving_count == MAX_HALVING_COUNT:
            break
        optimizer.param_groups[0]["lr"] = schedule.learning_rate / 2**halving_count
        previous_loss = loss
    network.load_state_dict(best_state)


@torch.no_grad()
def _compute_total_loss(
    compute_loss: BatchLossFunction, bag_indices: IndexArray, batch_size: int
) -> float:
    batches = np.array_split(bag_indices, 1 + len(bag_indices) // batch_size)
    return sum(float(compute_loss(batch)) * len(batch) for batch in batches)
