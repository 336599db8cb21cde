"""What fine-tuning records in the config.json of a Whisper model."""

from typing import Any

FINE_TUNED_KEY = "fine_tuned"
SHORT_WINDOWS_KEY = "short_windows"


def record_fine_tuning(config: Any, *, short_windows: bool) -> None:
    """Mark a model as fine-tuned, with or without the padding to 30 s."""
    config.update({FINE_TUNED_KEY: True, SHORT_WINDOWS_KEY: short_windows})


def is_fine_tuned(config: Any) -> bool:
    """Return whether pyhardmine fine-tuned a model. Earlier releases set only the other key."""
    return bool(getattr(config, FINE_TUNED_KEY, hasattr(config, SHORT_WINDOWS_KEY)))


def has_short_windows(config: Any) -> bool:
    """Return whether a model was fine-tuned without the padding to 30 s."""
    return bool(getattr(config, SHORT_WINDOWS_KEY, False))
