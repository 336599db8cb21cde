"""Normalizing references and hypotheses alike, for local/score.py --normalize."""

import re
from itertools import chain
from typing import NamedTuple

from pyhardmine.config.settings import TextSettings
from pyhardmine.data.tables import Transcripts
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer, make_normalizer
from pyhardmine.language.pronunciations import is_english


class TranscriptPair(NamedTuple):
    """References, and hypotheses for the same utterances."""

    references: Transcripts
    hypotheses: Transcripts


def normalize_for_scoring(
    references: Transcripts, hypotheses: Transcripts, text_settings: TextSettings
) -> TranscriptPair:
    """Apply `normalize_pair`. Without a language, numbers are English if the references are."""
    normalizer = make_normalizer(text_settings)
    pair = normalize_pair(references, hypotheses, normalizer)
    if normalizer.language:
        return pair
    # Detection reads CMUdict, and English changes only numbers.
    vocabulary = {word for side in pair for words in side.values() for word in words}
    has_digits = re.search("[0-9]", "".join(vocabulary)) is not None
    if has_digits and is_english(chain.from_iterable(pair.references.values())):
        return normalize_pair(references, hypotheses, normalizer.with_language("en"))
    return pair


def normalize_pair(
    references: Transcripts, hypotheses: Transcripts, normalizer: Normalizer
) -> TranscriptPair:
    """Normalize both sides as the recipe normalizes its test set, which removes tags too."""

    def normalize_side(transcripts: Transcripts) -> Transcripts:
        return {
            utterance_id: remove_tags(normalizer(" ".join(transcripts[utterance_id])))
            for utterance_id in references
        }

    return TranscriptPair(normalize_side(references), normalize_side(hypotheses))
