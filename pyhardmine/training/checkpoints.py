"""Periodic checkpoints, from which interrupted training resumes."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import torch

from pyhardmine.common.files import write_atomically
from pyhardmine.common.messages import format_duration

logger = logging.getLogger(__name__)


class Stateful(Protocol):
    """A module or an optimizer, whose state consists of tensors and built-in types."""

    def state_dict(self) -> Any:
        """Return the state."""

    def load_state_dict(self, state: Any, /) -> object:
        """Restore a state from `state_dict`, which may be on another device."""


class Checkpointer:
    """Saves and restores the number of completed steps, and the state of some components.

    Random state is not saved: each step must derive its random numbers from its index. The caller
    must also ensure that a file at `path` comes from the same inputs and settings.
    """

    def __init__(
        self,
        path: Path,
        components: Sequence[Stateful],
        *,
        step_count: int,
        interval_seconds: float,
    ) -> None:
        self._path = path
        self._components = components
        self._interval_seconds = interval_seconds
        self._step_count = step_count
        self._last_save_time = time.monotonic()
        self._last_saved_steps = 0

    @property
    def is_due(self) -> bool:
        """Whether `interval_seconds` have passed since construction or the last `save`."""
        return time.monotonic() - self._last_save_time > self._interval_seconds

    def restore(self) -> int:
        """Load the checkpoint, and return its number of completed steps, or 0 if there is none."""
        if not self._path.exists():
            return 0
        completed_steps, *states = torch.load(self._path, "cpu", weights_only=True)
        for component, state in zip(self._components, states, strict=True):
            component.load_state_dict(state)
        logger.info("  resuming from step %s", f"{completed_steps:,}")
        self._last_saved_steps = int(completed_steps)
        return self._last_saved_steps

    def save(self, completed_steps: int, loss: float) -> None:
        """Replace the checkpoint atomically, and log the progress and the time left."""
        states = [component.state_dict() for component in self._components]
        with write_atomically(self._path) as temporary_path:
            torch.save((completed_steps, *states), temporary_path)
        elapsed_seconds = time.monotonic() - self._last_save_time
        seconds_per_step = elapsed_seconds / max(1, completed_steps - self._last_saved_steps)
        logger.info(
            "    step %s of %s: loss %.3f, about %s left",
            f"{completed_steps:,}",
            f"{self._step_count:,}",
            loss,
            format_duration(seconds_per_step * (self._step_count - completed_steps)),
        )
        self._last_save_time = time.monotonic()
        self._last_saved_steps = completed_steps
