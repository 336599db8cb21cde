"""Refusing language-model text that contains the transcripts of dev or test."""

from collections.abc import Iterator, Set
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines, write_lines
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.overlap import iterate_overlap_ngrams
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.pipeline.work_directory import DataRoot

# A few shared phrases are natural, and a large text has many short sentences by chance.
MAX_LEAKED_FRACTION = 0.3
MIN_LEAKED_NGRAMS = 10
MAX_LEAKED_SENTENCE_FRACTION = 0.5
"""Of the words in a set's distinct sentences, apart from those that are labeled too."""
CLEANED_TEXT_NAME = "lm_text_without_held_out.txt"

type _Phrase = tuple[str, ...]


def _iterate_phrases(
    line: str, normalizer: Normalizer, utterance_ids: Set[str]
) -> Iterator[_Phrase]:
    """Yield a line's long n-grams, and the line itself, without an utterance id at its start."""
    first_token, *remainder = line.split(maxsplit=1) or [""]
    words = remove_tags(normalizer("".join(remainder) if first_token in utterance_ids else line))
    yield tuple(words)
    yield from iterate_overlap_ngrams(words)


def _find_leaked_fraction(
    ngrams: Set[_Phrase], sentences: Set[_Phrase], found: Set[_Phrase]
) -> float | None:
    """Return the fraction of a set's text that was found, if it is too large for chance."""
    ngram_count = len(ngrams & found)
    if ngram_count > max(MAX_LEAKED_FRACTION * len(ngrams), MIN_LEAKED_NGRAMS):
        return ngram_count / len(ngrams)
    sentence_fraction = sum(map(len, sentences & found)) / max(1, sum(map(len, sentences)))
    return sentence_fraction if sentence_fraction > MAX_LEAKED_SENTENCE_FRACTION else None


def validate_no_leakage(text_path: Path, data_root: DataRoot, normalizer: Normalizer) -> None:
    """Raise a `UserError` if a text has much of dev or test, after writing a copy without that."""
    labeled, dev, test = (
        DataDirectory(data_root.get_dataset_directory(name)).transcripts
        for name in ("labeled", "dev", "test")
    )
    labeled_sentences = {tuple(remove_tags(words)) for words in labeled.values()}
    phrases_by_set = {
        name: (
            {ngram for words in transcripts.values() for ngram in iterate_overlap_ngrams(words)},
            {tuple(words) for words in transcripts.values() if words} - labeled_sentences,
        )
        for name, transcripts in (("test", test), ("dev", dev))
    }
    all_phrases = {
        phrase for pair in phrases_by_set.values() for phrases in pair for phrase in phrases
    }
    utterance_ids = dev.keys() | test.keys()
    first_line_numbers: dict[_Phrase, int] = {}
    leaked_line_numbers = set()
    for line_number, line in read_lines(text_path):
        for phrase in all_phrases.intersection(_iterate_phrases(line, normalizer, utterance_ids)):
            first_line_numbers.setdefault(phrase, line_number)
            leaked_line_numbers.add(line_number)

    for name, (ngrams, sentences) in phrases_by_set.items():
        fraction = _find_leaked_fraction(ngrams, sentences, first_line_numbers.keys())
        if fraction is None:
            continue
        cleaned_path = data_root.path / CLEANED_TEXT_NAME
        lines = read_lines(text_path)
        write_lines(
            cleaned_path,
            (line.rstrip() for number, line in lines if number not in leaked_line_numbers),
        )
        line_number = min(
            first_line_numbers[phrase]
            for phrase in (ngrams | sentences) & first_line_numbers.keys()
        )
        raise UserError(
            f"{text_path}:{line_number}: this line and others have {fraction:.0%} of the {name} "
            "set's phrases, which would bias the results. The labeled transcripts are added for "
            f"you. To drop the {len(leaked_line_numbers):,} overlapping lines, give "
            f"--lm-text {cleaned_path.absolute()}"
        )
