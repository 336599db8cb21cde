"""Adding the words that the decoder spelled in the pool, confidently and repeatedly."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import override

from pyhardmine.common.files import write_lines
from pyhardmine.config.settings import JobSettings, Settings
from pyhardmine.data.supervision import Span
from pyhardmine.data.tags import is_tag
from pyhardmine.execution.step import Step, run_step
from pyhardmine.formats.arpa import read_arpa
from pyhardmine.language.lang import SymbolTable, read_lang_dictionary
from pyhardmine.language.lang_extension import increase_unigrams, write_extended_lang
from pyhardmine.language.lm import ARPA_FILE
from pyhardmine.language.pronunciations import spell_word

POOL_WORDS_FILE = "pool_words.txt"
"""Lists them, in a lang directory that has any."""
MIN_UTTERANCE_COUNT = 2


@dataclass(frozen=True, kw_only=True)
class AddPoolWords(Step):
    """Writes a copy of a lang directory with more words, at the given unigram probabilities."""

    lang_directory: Path
    probabilities: Mapping[str, float]
    job_settings: JobSettings

    @property
    @override
    def title(self) -> str:
        return f"Adding {len(self.probabilities):,} words found in the pool"

    @override
    def run(self) -> None:
        dictionary = read_lang_dictionary(self.lang_directory)
        lexicon = dictionary.lexicon | {word: spell_word(word) for word in self.probabilities}
        unigrams = {word: math.log10(value) for word, value in self.probabilities.items()}
        model = read_arpa(self.lang_directory / ARPA_FILE)
        increase_unigrams(model, unigrams)
        write_extended_lang(
            self.lang_directory,
            self.output_directory,
            dictionary=replace(dictionary, lexicon=lexicon),
            model=model,
            unigrams=unigrams,
            bigrams={},
            job_settings=self.job_settings,
        )
        write_lines(self.output_directory / POOL_WORDS_FILE, self.probabilities)


def add_pool_words(
    spans: Iterable[Span], lang_directory: Path, output_directory: Path, settings: Settings
) -> bool:
    """Write an expanded lang directory, and return whether there was any word to add.

    Args:
        spans: The pool's pseudo-labels. A confident word has the weight `selection.weight`.
        lang_directory: Is not modified. Only an open vocabulary gains words.
        output_directory: Gives each new word its relative frequency in `spans`.
        settings: Sections `selection` and `jobs` apply.
    """
    symbols = SymbolTable(lang_directory)
    if not symbols.has_units:
        return False
    token_count = 0
    occurrences: set[tuple[str, str]] = set()
    for span in spans:
        token_count += len(span.words)
        if span.weight >= settings.selection.weight:
            unknown_words = (word for word in span.words if word not in symbols.ids)
            occurrences.update((word, span.utterance_id) for word in unknown_words)
    counts = Counter(word for word, _ in occurrences)
    probabilities = {
        word: count / token_count
        for word, count in sorted(counts.items())
        # An external teacher's word may have a letter that is not a phone.
        if count >= MIN_UTTERANCE_COUNT and not is_tag(word) and len(symbols.encode_word(word)) > 1
    }
    if probabilities:
        step = AddPoolWords(
            output_directory=output_directory,
            lang_directory=lang_directory,
            probabilities=probabilities,
            job_settings=settings.jobs,
        )
        run_step(step)
    return bool(probabilities)


def has_pool_words(lang_directory: Path | None) -> bool:
    """Return whether a lang directory was expanded with words found in the pool."""
    return lang_directory is not None and (lang_directory / POOL_WORDS_FILE).exists()
