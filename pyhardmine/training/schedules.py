"""Learning-rate schedules."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True, kw_only=True)
class LinearSchedule:
    """Linear warmup, a constant rate, and linear decay to zero.

    The scale depends only on the step, so a checkpoint holds no state for it.

    Attributes:
        step_count: The length of training.
        warmup_steps: The length of the warmup, which may be fractional.
        decay_fraction: The fraction of the steps, at the end, over which the rate decays.
    """

    step_count: int
    warmup_steps: float
    decay_fraction: float

    def get_remaining_fraction(self, step: int) -> float:
        """Return the fraction of training that remains before a step, counted from 0."""
        return 1 - step / self.step_count

    def get_scale(self, step: int) -> float:
        """Return the factor in (0, 1] on the peak learning rate at a step, counted from 0."""
        warmup_scale = (step + 1) / self.warmup_steps
        decay_scale = self.get_remaining_fraction(step) / self.decay_fraction
        return min(1.0, warmup_scale, decay_scale)


def set_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    """Set the learning rate of every parameter group."""
    for parameter_group in optimizer.param_groups:
        parameter_group["lr"] = learning_rate
