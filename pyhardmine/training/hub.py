"""The temporary configuration in which the Hugging Face libraries load models."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from huggingface_hub import constants as hub_constants
from huggingface_hub.utils.tqdm import disable_progress_bars

from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    import transformers
else:
    transformers = import_lazily("transformers")

WHISPER_TYPE = "whisper"
"""The `model_type` in the config.json of a Whisper model."""
MAX_HUB_TIMEOUT_SECONDS = (2**31 - 1) // 1000
"""About 25 days: the longest timeout that epoll accepts, as 32 bits of milliseconds."""


@contextmanager
def limit_hub_timeouts() -> Iterator[None]:
    """Cap HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT until the block ends.

    With a timeout above `MAX_HUB_TIMEOUT_SECONDS`, the hub's HTTP client raises `OverflowError`
    whenever a request needs a new connection.
    """
    etag_timeout = hub_constants.HF_HUB_ETAG_TIMEOUT
    download_timeout = hub_constants.HF_HUB_DOWNLOAD_TIMEOUT
    hub_constants.HF_HUB_ETAG_TIMEOUT = min(etag_timeout, MAX_HUB_TIMEOUT_SECONDS)
    hub_constants.HF_HUB_DOWNLOAD_TIMEOUT = min(download_timeout, MAX_HUB_TIMEOUT_SECONDS)
    try:
        yield
    finally:
        hub_constants.HF_HUB_ETAG_TIMEOUT = etag_timeout
        hub_constants.HF_HUB_DOWNLOAD_TIMEOUT = download_timeout


def _create_disabled_progress_bar(
    factory: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    return factory(*arguments, **(options | {"disable": True}))


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Disable the warnings and progress bars of transformers until the block ends."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    # Unlike transformers' own switch, its hook leaves the hub's separate setting alone.
    progress_hook = transformers.logging.set_tqdm_hook(_create_disabled_progress_bar)
    try:
        with disable_progress_bars():
            yield
    finally:
        transformers.logging.set_tqdm_hook(progress_hook)
        transformers.logging.set_verbosity(verbosity)
