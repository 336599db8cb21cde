"""Word accuracy by the training text in which a word occurs, as in the self-training paper."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from pyhardmine.data.tables import Transcripts
from pyhardmine.scoring.transcripts import (
    TranscriptsLike,
    load_hypothesis_transcripts,
    load_transcripts,
)
from pyhardmine.scoring.wer import align_words

WORD_CATEGORIES = ("labeled", "unlabeled", "oot")
"""Words in the labeled text, only in the pool's text, and in neither (out of training)."""


class CategoryAccuracy(msgspec.Struct, frozen=True):
    """The recognition accuracy of one category of reference words.

    Attributes:
        types: The number of distinct words.
        tokens: The number of occurrences.
        accuracy: In percent, ignoring insertions. None if there are no tokens.
    """

    types: int
    tokens: int
    accuracy: float | None


def collect_vocabulary(transcripts: Transcripts) -> set[str]:
    """Return the distinct words in `transcripts`."""
    return {word for words in transcripts.values() for word in words}


def categorize_words(
    words: Iterable[str], labeled_vocabulary: set[str], pool_vocabulary: set[str]
) -> dict[str, set[str]]:
    """Partition the distinct `words` into the `WORD_CATEGORIES`."""
    vocabulary = set(words)
    unlabeled_words = vocabulary - labeled_vocabulary
    return {
        "labeled": vocabulary & labeled_vocabulary,
        "unlabeled": unlabeled_words & pool_vocabulary,
        "oot": unlabeled_words - pool_vocabulary,
    }


def compute_category_accuracy(
    references: Transcripts,
    hypotheses: Transcripts,
    labeled_vocabulary: set[str],
    pool_vocabulary: set[str],
) -> dict[str, CategoryAccuracy]:
    """Compute the accuracy on each of the `WORD_CATEGORIES`."""
    token_counts = Counter(word for words in references.values() for word in words)
    correct_counts = Counter(
        reference_word
        for utterance_id, reference in references.items()
        for reference_word, hypothesis_word in align_words(reference, hypotheses[utterance_id])
        if reference_word == hypothesis_word
    )
    categories = categorize_words(token_counts, labeled_vocabulary, pool_vocabulary)
    accuracies = {}
    for category, words in categories.items():
        token_count = sum(token_counts[word] for word in words)
        correct_count = sum(correct_counts[word] for word in words)
        accuracy = 100 * correct_count / token_count if token_count else None
        accuracies[category] = CategoryAccuracy(len(words), token_count, accuracy)
    return accuracies


def score_word_categories(
    references: TranscriptsLike,
    hypotheses: TranscriptsLike,
    *,
    labeled_text: TranscriptsLike,
    pool_text: TranscriptsLike,
) -> dict[str, CategoryAccuracy]:
    """Load the transcripts and both training texts, and compute each category's accuracy."""
    reference_words = load_transcripts(references, "references")
    labeled_vocabulary = collect_vocabulary(load_transcripts(labeled_text, "labeled_text"))
    pool_vocabulary = collect_vocabulary(load_transcripts(pool_text, "pool_text"))
    hypothesis_words = load_hypothesis_transcripts(hypotheses, reference_words)
    return compute_category_accuracy(
        reference_words, hypothesis_words, labeled_vocabulary, pool_vocabulary
    )
