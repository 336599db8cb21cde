"""Detecting transcripts that should have been normalized before they were scored."""

import unicodedata
from itertools import islice

from pyhardmine.data.tables import Transcripts
from pyhardmine.scoring.cer import is_unsegmented
from pyhardmine.scoring.wer import count_errors

SAMPLE_SIZE = 200
MAX_SAMPLE_WORDS = 200


def _remove_formatting(words: list[str]) -> list[str]:
    bare_words = (
        "".join(character for character in word if unicodedata.category(character)[0] != "P")
        for word in words
    )
    return [word.lower() for word in bare_words if word]


def differs_mostly_in_formatting(references: Transcripts, hypotheses: Transcripts) -> bool:
    """Return whether case, punctuation or segmentation causes over half of a sample's errors."""
    error_count = 0
    remaining_error_count = 0
    for utterance_id in islice(references, SAMPLE_SIZE):
        pair = [side[utterance_id][:MAX_SAMPLE_WORDS] for side in (references, hypotheses)]
        error_count += count_errors(*pair).total
        bare_pair = list(map(_remove_formatting, pair))
        if is_unsegmented(bare_pair) and "".join(bare_pair[0]) == "".join(bare_pair[1]):
            continue
        remaining_error_count += count_errors(*bare_pair).total
    return 2 * remaining_error_count < error_count
