"""Correctness labels for hypothesis words, from their alignment with references."""

from collections.abc import Sequence

import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.confidence.classifier import BoolArray
from pyhardmine.data.hypotheses import Hypotheses, get_word_texts
from pyhardmine.data.tables import Transcripts
from pyhardmine.scoring.wer import align_words


def find_nonempty_utterances(references: Transcripts, hypotheses: Hypotheses) -> list[str]:
    """Return the ids in `references` whose hypothesis has at least one word.

    Raises:
        UserError: An utterance of `references` is missing from `hypotheses`.
    """
    missing_ids = references.keys() - hypotheses.keys()
    if missing_ids:
        raise UserError(
            f"There is no hypothesis for {format_names(missing_ids)}. "
            "Decode every utterance that has a reference."
        )
    return [utterance_id for utterance_id in references if hypotheses[utterance_id]]


def label_correct_words(
    references: Transcripts, hypotheses: Hypotheses, utterance_ids: Sequence[str]
) -> BoolArray:
    """Return whether each hypothesis word is correct, in the order of `utterance_ids`."""
    labels = []
    for utterance_id in utterance_ids:
        alignment = align_words(references[utterance_id], get_word_texts(hypotheses[utterance_id]))
        for reference_word, hypothesis_word in alignment:
            if hypothesis_word:
                labels.append(reference_word == hypothesis_word)
    return np.array(labels, bool)
