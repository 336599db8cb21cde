"""Formatting of values in log and error messages."""

import logging
import sys
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    import tqdm
else:
    tqdm = import_lazily("tqdm")

MAX_LISTED_NAMES = 5
PROGRESS_DELAY_SECONDS = 2
MIN_SECONDS_SHOWN_AS_HOURS = 1800


def format_names(names: Collection[str]) -> str:
    """List the first `MAX_LISTED_NAMES` names in sorted order, and count the rest."""
    listed_names = ", ".join(sorted(names)[:MAX_LISTED_NAMES])
    if len(names) <= MAX_LISTED_NAMES:
        return listed_names
    return f"{listed_names} and {len(names) - MAX_LISTED_NAMES} more"


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun, such as `1 clip` or `1,200 clips`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def format_duration(seconds: float) -> str:
    """Format a duration in minutes, or in hours from half an hour."""
    if seconds >= MIN_SECONDS_SHOWN_AS_HOURS:
        return f"{seconds / 3600:.2f} h"
    return f"{seconds / 60:.1f} min"


def show_progress[T](items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """Draw a progress bar while `items` are consumed, if that takes over a few seconds."""
    if not is_progress_enabled():
        return items
    return tqdm.tqdm(items, title, total, leave=False, delay=PROGRESS_DELAY_SECONDS)


def is_progress_enabled() -> bool:
    """Return whether to draw progress bars: on a terminal, with logging at level INFO."""
    return logging.getLogger("pyhardmine").isEnabledFor(logging.INFO) and sys.stderr.isatty()
