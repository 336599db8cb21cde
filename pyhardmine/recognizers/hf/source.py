"""Validating a pretrained model from its configuration, before its weights are downloaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import huggingface_hub

from pyhardmine.common.errors import UserError, get_first_line
from pyhardmine.common.lazy import import_lazily
from pyhardmine.training.hub import WHISPER_TYPE, limit_hub_timeouts, silence_transformers

if TYPE_CHECKING:
    import transformers
else:
    transformers = import_lazily("transformers")

ENGLISH = "en"
WHISPER_LANGUAGE_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}
"""The standard codes for which Whisper has an older or broader one."""


def get_language_token(language: str) -> str:
    """Return the token that Whisper has for a language code, if it knows the language."""
    return f"<|{WHISPER_LANGUAGE_CODES.get(language, language)}|>"


@contextmanager
def report_loading_errors(source: str) -> Iterator[None]:
    """Convert the errors with which transformers rejects a model to `UserError`."""
    try:
        with limit_hub_timeouts():
            yield
    except (OSError, ValueError, TypeError) as error:
        reason = get_first_line(error)
        raise UserError(
            f"Cannot load {source}: {reason}. Give a Whisper or a CTC model with its tokenizer, "
            "by its name on the hub or as a directory."
        ) from None


def read_config(source: str) -> Any:
    """Read the config.json of a model on the hub or in a directory."""
    with report_loading_errors(source):
        return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)


def get_cached_revision(source: str) -> str | None:
    """Return the commit that the last load of a hub name used, or None for a directory."""
    if Path(source).is_dir():
        return None
    config_path = huggingface_hub.try_to_load_from_cache(source, "config.json")
    return Path(config_path).parent.name if isinstance(config_path, str) else None


def validate_source(source: str, language: str | None) -> None:
    """Raise a `UserError` unless the model is a recognizer that can transcribe `language`."""
    with silence_transformers():
        config = read_config(source)
        if config.model_type != WHISPER_TYPE:
            if not any(name.endswith("ForCTC") for name in config.architectures or []):
                raise UserError(
                    f"{source} has no CTC head (architectures={config.architectures}), so it "
                    "cannot transcribe. Give it to --encoder instead, which trains a head."
                )
            return
        with report_loading_errors(source):
            generation_config = transformers.GenerationConfig.from_pretrained(source)
    if language not in (None, ENGLISH) and not getattr(generation_config, "is_multilingual", False):
        raise UserError(
            f"{source} knows only English, and text.language={language!r}. "
            "Choose a multilingual Whisper, whose name does not end in .en."
        )


def validate_known_language(source: str, language: str) -> None:
    """Raise a `UserError` if the model is a Whisper that was not trained on `language`."""
    validate_source(source, language)
    with silence_transformers(), report_loading_errors(source):
        if read_config(source).model_type != WHISPER_TYPE:
            return
        tokens = getattr(transformers.GenerationConfig.from_pretrained(source), "lang_to_id", None)
    if tokens and get_language_token(language) not in tokens:
        raise UserError(
            f"{source} does not know text.language={language!r}, so it cannot start without "
            "transcripts. Give --labeled DIR."
        )
