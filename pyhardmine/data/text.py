"""Text normalization for transcripts, language model text, lexicons and annotations."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Final

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.settings import TextSettings
from pyhardmine.data.tags import RESERVED_SYMBOLS
from pyhardmine.data.text_version_1 import normalize_token
from pyhardmine.data.text_version_2 import (
    UNSPACED_LETTER,
    NormalizedSpan,
    TextRules,
    iterate_spans,
    normalize_text,
)

if TYPE_CHECKING:
    import langcodes
else:
    langcodes = import_lazily("langcodes")

NORMALIZER_FILE = "normaliser.json"
LATEST_VERSION: Final = 2
MAX_MIXED_CASE_FRACTION = 0.2

_LANGUAGE_TAG = re.compile(r"(?P<code>[a-z]{2,3})(?P<variant>[-_].*)?")
_MMS_VARIANTS = ("-script_", "-dialect_")


class Normalizer(msgspec.Struct, frozen=True):
    """Splits text into lowercase words without punctuation, with numbers spelled out.

    Attributes:
        language: An ISO 639 code. Without one, numbers stay as digits.
        enabled: If false, text is only split at whitespace and stripped of `RESERVED_SYMBOLS`.
        rules: Unset in version 1. `make_normalizer` gives the latest version.
    """

    language: str | None = None
    enabled: bool = True
    rules: TextRules | msgspec.UnsetType = msgspec.UNSET

    def __call__(self, text: str) -> list[str]:
        """Return the normalized words of `text`."""
        if self.enabled and self.rules:
            return normalize_text(text, self.language, self.rules)
        tokens = [token for token in text.split() if token not in RESERVED_SYMBOLS]
        if not self.enabled:
            return tokens
        return [word for token in tokens for word in normalize_token(token, self.language)]

    def iterate_spans(self, text: str) -> Iterator[NormalizedSpan]:
        """Yield the same words, with the characters of `text` that they stand for."""
        if self.enabled and self.rules:
            return iterate_spans(text, self.language, self.rules)
        tokens = re.finditer(r"\S+", text)
        return (NormalizedSpan(*token.span(), tuple(self(token[0]))) for token in tokens)

    @property
    def splits_characters(self) -> bool:
        """Whether each character of a script without spaces is a word."""
        return self.enabled and self.rules is not msgspec.UNSET and self.rules.split_characters

    def with_language(self, language: str | None) -> Normalizer:
        """Return the same rules for another language tag, or for the same language if None."""
        return msgspec.structs.replace(self, language=parse_language(language) or self.language)


def parse_language(tag: str | None) -> str | None:
    """Return the shortest ISO 639 code for a tag such as `pt-BR` or `eng`.

    Raises:
        UserError: `tag` is not a code.
    """
    if not tag:
        return None
    match = _LANGUAGE_TAG.fullmatch(tag.strip().lower())
    if match is None:
        raise UserError(
            f"text.language={tag!r} is not an ISO 639 code. Give --language one, such as en for "
            "English, or es for Spanish."
        )
    if (match["variant"] or "").startswith(_MMS_VARIANTS):
        return match[0]
    code = match["code"]
    shortest_code = langcodes.Language.get(code).language if len(code) > 2 else code
    return shortest_code if shortest_code and len(shortest_code) == 2 else code


def make_text_settings(
    language: str | None = None, letters: str | None = None, *, remove_marks: bool = False
) -> TextSettings:
    """Return settings of the latest version, for the tools that take no settings file."""
    return TextSettings(language, None, LATEST_VERSION, letters, remove_marks)


def make_normalizer(text_settings: TextSettings) -> Normalizer:
    """Return the normalizer of some settings, without inferring the null ones from any text."""
    is_enabled = text_settings.normalise is not False
    if text_settings.version == 1:
        return Normalizer(
            re.split("[-_]", (text_settings.language or "").lower())[0] or None, is_enabled
        )
    rules = TextRules(
        letters=text_settings.letters or "",
        remove_marks=text_settings.remove_marks,
        split_characters=text_settings.split_characters is not False,
    )
    return Normalizer(parse_language(text_settings.language), is_enabled, rules)


def read_normalizer(directory: Path) -> Normalizer:
    """Read the normalizer recorded in `directory`, or return the latest one, with no language."""
    path = directory / NORMALIZER_FILE
    return read_json(path, Normalizer) if path.exists() else make_normalizer(make_text_settings())


def list_separators(words: Sequence[str], normalizer: Normalizer) -> list[str]:
    """Return what precedes each word in ordinary text: a space, except between split characters."""
    is_character = [
        normalizer.splits_characters and UNSPACED_LETTER.match(word) is not None for word in words
    ]
    return ["" if all(pair) else " " for pair in pairwise([True, *is_character])]


def is_transliterated(words: Iterable[str]) -> bool:
    """Estimate whether case distinguishes letters, as in Buckwalter's Arabic transliteration."""
    is_mixed_case = [word[1:] != word[1:].lower() and word != word.upper() for word in words]
    return sum(is_mixed_case) > MAX_MIXED_CASE_FRACTION * len(is_mixed_case)
