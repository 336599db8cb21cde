"""Character error rate.

A character is a code point after canonical composition (NFC), so a letter with a tone mark is one
character if Unicode has a composed form, and two otherwise. The boundary between two words is one
character, unless it touches a script that does not separate words, where segmentation is arbitrary.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from pyhardmine.scoring.transcripts import (
    TranscriptsLike,
    load_hypothesis_transcripts,
    load_transcripts,
)
from pyhardmine.scoring.wer import ErrorCounts, ScoreSummary, summarize_errors

_UNSEGMENTED_CHARACTER = (
    "["
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f"  # Myanmar
    "\u1780-\u17ff"  # Khmer
    "\u3001-\u312f\u31f0-\u31ff\uff66-\uff9f"  # CJK punctuation, kana, bopomofo
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "]"
)
_SEGMENTATION_SPACE = re.compile(
    f" (?:(?<={_UNSEGMENTED_CHARACTER} )|(?={_UNSEGMENTED_CHARACTER}))"
)


class CharacterErrorCounts(NamedTuple):
    """The character edit distance between references and hypotheses."""

    reference_characters: int
    total: int

    @property
    def cer(self) -> float | None:
        """The character error rate in percent, or None without reference characters."""
        return 100 * self.total / self.reference_characters if self.reference_characters else None


def join_characters(words: Sequence[str]) -> str:
    """Return the characters that CER counts in one utterance."""
    text = " ".join(words)
    if text.isascii():
        return text
    return _SEGMENTATION_SPACE.sub("", unicodedata.normalize("NFC", text))


def is_unsegmented(transcripts: Iterable[Sequence[str]]) -> bool:
    """Return whether most characters are of scripts that do not separate words."""
    text = "".join(word for words in transcripts for word in words)
    return not text.isascii() and 2 * len(re.findall(_UNSEGMENTED_CHARACTER, text)) > len(text)


def compute_cer(references: TranscriptsLike, hypotheses: TranscriptsLike) -> CharacterErrorCounts:
    """Count the character errors of `hypotheses`. The arguments are those of `compute_wer`.

    Example:
        >>> compute_cer({"u1": "pay bills"}, {"u1": "paybill"})
        CharacterErrorCounts(reference_characters=9, total=2)
    """
    errors = score_characters(references, hypotheses).errors
    return CharacterErrorCounts(errors.reference_words, errors.total)


def score_characters(references: TranscriptsLike, hypotheses: TranscriptsLike) -> ScoreSummary:
    """Count character and sentence errors. The arguments are those of `compute_wer`."""
    reference_words = load_transcripts(references, "references")
    hypothesis_words = load_hypothesis_transcripts(hypotheses, reference_words)
    return summarize_errors(count_character_errors_by_utterance(reference_words, hypothesis_words))


def count_character_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    """Count the errors in one utterance, given as words. Every field counts characters."""
    reference_text = join_characters(reference)
    edits = Levenshtein.editops(reference_text, join_characters(hypothesis))
    operations = list(map(itemgetter(0), edits.as_list()))
    return ErrorCounts(
        len(reference_text),
        operations.count("insert"),
        operations.count("delete"),
        operations.count("replace"),
    )


def count_character_errors_by_utterance(
    references: Mapping[str, Sequence[str]], hypotheses: Mapping[str, Sequence[str]]
) -> list[ErrorCounts]:
    """Count the character errors in each utterance, in the order of `references`."""
    return [
        count_character_errors(reference, hypotheses[utterance_id])
        for utterance_id, reference in references.items()
    ]
