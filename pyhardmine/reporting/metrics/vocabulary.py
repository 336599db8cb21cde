"""The size of a run's dictionaries, and the growth of its vocabulary with transcription."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from pyhardmine.common.files import read_lines
from pyhardmine.data.tables import Transcripts, read_table
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.utterances import Utterances
from pyhardmine.language.g2p import PREDICTIONS_FILE
from pyhardmine.language.lm import ARPA_FILE
from pyhardmine.language.subwords import is_unit
from pyhardmine.language.vocabulary import compute_oov_rate

GROWTH_POINT_RATIO = 1.25
"""The ratio of hours between consecutive points, which are evenly spaced on a log scale."""


class DictionaryMetrics(msgspec.Struct, frozen=True):
    """A dictionary and its language model.

    Attributes:
        word_count: Excludes the unknown word and subword units.
        test_oov_rate: The percentage of test tokens that are out of vocabulary.
        predicted_count: The words whose pronunciations come from G2P.
        bigram_count: In the language model.
        is_open: Whether subword units spell the words that it lacks.
    """

    word_count: int = msgspec.field(name="words")
    test_oov_rate: float = msgspec.field(name="test_oov")
    predicted_count: int = msgspec.field(name="guessed")
    bigram_count: int = msgspec.field(name="bigrams")
    is_open: bool = msgspec.field(default=False, name="open")


class VocabularyGrowthPoint(msgspec.Struct, frozen=True):
    """The vocabulary after transcribing some of the audio.

    Attributes:
        hours: The audio transcribed so far.
        word_count: The distinct words in its transcripts.
        coverage: The percentage of test tokens that are among those words.
        is_labeled: False once the pool's references are counted too.
    """

    hours: float
    word_count: int = msgspec.field(name="words")
    coverage: float
    is_labeled: bool = msgspec.field(name="labeled")


def measure_dictionary(
    dict_directory: Path, lang_directory: Path, test_tokens: Sequence[str]
) -> DictionaryMetrics:
    """Measure a dictionary and the language model in its lang directory."""
    words = {line.split()[0] for _, line in read_lines(dict_directory / "lexicon.txt")}
    return DictionaryMetrics(
        word_count=len(remove_tags(words)),
        test_oov_rate=compute_oov_rate(test_tokens, words),
        predicted_count=len(read_table(dict_directory / PREDICTIONS_FILE)),
        bigram_count=_read_bigram_count(lang_directory / ARPA_FILE),
        is_open=any(map(is_unit, words)),
    )


def _read_bigram_count(arpa_path: Path) -> int:
    for _, line in read_lines(arpa_path):
        if line.startswith("ngram 2="):
            return int(line.partition("=")[2])
    return 0


def compute_vocabulary_growth(
    datasets: Sequence[tuple[Utterances, Transcripts]], test_tokens: Sequence[str]
) -> list[VocabularyGrowthPoint]:
    """Simulate transcribing each dataset in turn, with its utterances in a fixed random order.

    Args:
        datasets: Utterances with their transcripts. The first are the labeled set's.
        test_tokens: The running words of the test references.
    """
    token_counts = Counter(test_tokens)
    vocabulary: set[str] = set()
    points: list[VocabularyGrowthPoint] = []
    hours = 0.0
    covered_count = 0
    for dataset_index, (utterances, transcripts) in enumerate(datasets):
        utterance_ids = sorted(transcripts)
        random.Random(0).shuffle(utterance_ids)
        for utterance_id in utterance_ids:
            new_words = set(remove_tags(transcripts[utterance_id])) - vocabulary
            vocabulary |= new_words
            covered_count += sum(token_counts[word] for word in new_words)
            hours += utterances[utterance_id].duration / 3600
            is_last = utterance_id == utterance_ids[-1]
            if not points or is_last or hours >= GROWTH_POINT_RATIO * points[-1].hours:
                point = VocabularyGrowthPoint(
                    hours=hours,
                    word_count=len(vocabulary),
                    coverage=100 * covered_count / len(test_tokens),
                    is_labeled=dataset_index == 0,
                )
                points.append(point)
    return points
