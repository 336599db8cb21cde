"""Tokens that are not words: tags such as [noise], and the symbols that Kaldi reserves."""

import re
from collections.abc import Iterable, Iterator

UNKNOWN_WORD = "<unk>"
RESERVED_SYMBOLS = frozenset({"<s>", "</s>", "<eps>", "#0"})
"""Symbols that Kaldi's graphs use, and that therefore cannot be words."""
TAG = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")

_ANNOTATION = re.compile(
    r"(?P<angled><[^<>\s]+>|<[^<>\s][^<>]{0,38}[^<>\s]>)"
    r"|(?P<bracketed>\[[^\[\]\s]+\]|\[[^\[\]]{1,60}\]|\{[^{}]{1,60}\}|\(\(\s*\)\))"
    r"|(?P<ambiguous>\([^()]{1,40}\)|\*[^*]{1,40}\*)"
)
_MAX_SOUND_NAME_WORDS = 4
_SOUND_WORD = re.compile(
    r"\b(?:applau|background|beep|breath|buzz|chatter|cheer|chuckl|clap|clears throat|cough"
    r"|cross-?talk|gasp|giggl|groan|grunt|inaudi|indiscern|indistinct|laugh|m[uú]si[ckq]|noise"
    r"|overlap|pause|ring(?:s|ing)|sigh(?:s|ing)?\b|silence|sneez|sniff|speak\w* (?:in )?foreign"
    r"|static|unclear|unintellig|door (?:clos|open|slam)|rires?\b|risas|lach(?:t|en)\b|bruit"
    r"|ruido|aplaus|unverständlich|ininteligible)",
    re.IGNORECASE,
)


def is_tag(word: str) -> bool:
    """Return whether `word` marks a non-word, as <unk> and [noise] do."""
    return word[0] in "<[" and TAG.fullmatch(word) is not None


def remove_tags(words: Iterable[str]) -> list[str]:
    """Return `words` without tags such as <unk> and [noise]."""
    return [word for word in words if not is_tag(word)]


def is_sound_name(text: str) -> bool:
    """Return whether some text is a few words that name a sound, as `soft music` does."""
    return len(text.split()) <= _MAX_SOUND_NAME_WORDS and _SOUND_WORD.search(text) is not None


def find_annotations(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the tag of each annotation, such as `[door closing]`.

    Parentheses and asterisks also enclose spoken words, so they count only around a few words
    that name a sound.
    """
    position = 0
    while match := _ANNOTATION.search(text, position):
        content = match[0][1:-1].lower()
        words = content.split()
        if match.lastgroup == "ambiguous" and not is_sound_name(content):
            position = match.start() + 1
            continue
        if match.lastgroup == "angled":
            tag = f"<{'_'.join(words)}>"
        else:
            name = "_".join(re.sub(r"[\[\]]", " ", content).split())
            tag = f"[{name}]" if name.strip("(_)") else UNKNOWN_WORD
        yield match.start(), match.end(), tag
        position = match.end()
