"""Building a dict directory and a lang directory from transcripts and text."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, override

from pyhardmine.common.files import validate_output_path
from pyhardmine.config.settings import JobSettings, LanguageModelSettings, Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import read_transcripts, write_table
from pyhardmine.data.tags import UNKNOWN_WORD, remove_tags
from pyhardmine.data.text import NORMALIZER_FILE
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, run_step
from pyhardmine.formats.arpa import ArpaModel, read_arpa
from pyhardmine.formats.lexicons import Lexicon, Pronunciation
from pyhardmine.language import g2p, lm, spelling, vocabulary
from pyhardmine.language.dictionary import (
    Dictionary,
    collect_phones,
    create_dictionary,
    read_model_phones,
    write_dictionary,
)
from pyhardmine.language.encoded_text import EncodedText
from pyhardmine.language.lang import write_lang
from pyhardmine.language.pronunciations import (
    is_graphemic,
    load_source_lexicon,
    look_up_pronunciations,
    spell_word,
    validate_coverage,
)

logger = logging.getLogger(__name__)


def build_lang(
    labeled: DataDirectory,
    dict_directory: Path,
    lang_directory: Path,
    *,
    size: int,
    settings: Settings,
    extra_transcript_paths: Sequence[Path] = (),
) -> None:
    """Build a dictionary and its language model, unless they are up to date.

    Words come from the transcripts, then the keywords (except in the small dictionary), then the
    language model's text, and then a general ranking. The phone set depends on neither `size` nor
    `extra_transcript_paths`, so one acoustic model serves every lang directory of a run.

    Args:
        labeled: The labeled set, which gives the normalizer too.
        dict_directory: Receives the dictionary.
        lang_directory: Receives the lang directory.
        size: The number of words, unless the transcripts and keywords have more.
        settings: Sections `inputs`, `dictionary`, `lm` and `jobs` apply.
        extra_transcript_paths: Further Kaldi text files, such as the paid transcripts.
    """
    is_small = size <= settings.dictionary.small < settings.dictionary.large
    inputs = settings.inputs
    can_spell = is_graphemic(_to_path(inputs.lexicon), labeled.normalizer) and not (
        inputs.arpa or inputs.seed_model
    )
    step = BuildLang(
        output_directory=lang_directory,
        dict_directory=dict_directory,
        labeled=labeled,
        extra_transcript_paths=tuple(extra_transcript_paths),
        lexicon_path=_to_path(inputs.lexicon),
        lm_text_path=_to_path(inputs.lm_text),
        rank_text_path=_to_path(inputs.rank_text),
        arpa_path=_to_path(inputs.arpa),
        keywords_path=None if is_small else _to_path(inputs.keywords),
        seed_phones_path=Path(inputs.seed_model, "phones.txt") if inputs.seed_model else None,
        size=size,
        use_g2p=settings.dictionary.g2p,
        unit_count=settings.dictionary.subword_units if can_spell else 0,
        lm_settings=settings.lm,
        job_settings=settings.jobs,
    )
    for directory in (dict_directory, lang_directory):
        validate_output_path(directory, [path.parent for path in step.input_paths])
    run_step(step)


def _to_path(setting: str | None) -> Path | None:
    return Path(setting) if setting else None


def _get_text_paths(dataset: DataDirectory) -> list[Path]:
    return [dataset.path / "text", dataset.path / NORMALIZER_FILE]


@dataclass(frozen=True, kw_only=True)
class BuildLang(Step):
    """The step behind `build_lang`. `seed_phones_path` fixes the phone set to a Kaldi model's."""

    dict_directory: Annotated[Path, NOT_IN_KEY]
    labeled: Annotated[DataDirectory, KeyedBy(_get_text_paths)]
    extra_transcript_paths: tuple[Path, ...]
    lexicon_path: Path | None
    lm_text_path: Path | None
    rank_text_path: Path | None
    arpa_path: Path | None
    keywords_path: Path | None
    seed_phones_path: Path | None
    size: int
    use_g2p: bool
    unit_count: int = 0
    lm_settings: LanguageModelSettings
    job_settings: JobSettings

    @property
    @override
    def title(self) -> str:
        return "Dictionary and language model"

    @property
    def _optional_paths(self) -> list[Path | None]:
        return [
            self.lexicon_path,
            self.lm_text_path,
            self.rank_text_path,
            self.arpa_path,
            self.keywords_path,
        ]

    @property
    def input_paths(self) -> list[Path]:
        """Every file that the step reads."""
        optional_paths = filter(None, [*self._optional_paths, self.seed_phones_path])
        return [*_get_text_paths(self.labeled), *self.extra_transcript_paths, *optional_paths]

    @override
    def has_outputs(self) -> bool:
        return self.dict_directory.exists()

    @override
    def get_format_1_key(self) -> str | None:
        if self.unit_count:
            return None
        is_given = [path is not None for path in self._optional_paths]
        parameters = [self.size, self.lm_settings, self.use_g2p, is_given]
        return compute_format_1_key(self.input_paths, parameters)

    @override
    def run(self) -> None:
        _LangBuilder(self).build()


class _LangBuilder:
    """Holds the text and the source lexicon while a `BuildLang` step runs."""

    def __init__(self, step: BuildLang) -> None:
        self._step = step
        self._normalizer = step.labeled.normalizer
        self._labeled_sentences = list(map(remove_tags, step.labeled.transcripts.values()))
        self._transcribed_sentences = list(self._labeled_sentences)
        for path in step.extra_transcript_paths:
            self._transcribed_sentences += map(remove_tags, read_transcripts(path).values())
        self._source_lexicon = load_source_lexicon(step.lexicon_path, self._normalizer)
        self._is_graphemic = is_graphemic(step.lexicon_path, self._normalizer)
        self._source_name = step.lexicon_path or (
            "their letters" if self._is_graphemic else "CMUdict"
        )

    @cached_property
    def _labeled_tokens(self) -> list[str]:
        return list(chain.from_iterable(self._labeled_sentences))

    @cached_property
    def _text(self) -> EncodedText:
        """The language model's text."""
        text = EncodedText(self._transcribed_sentences)
        if self._step.lm_text_path is not None:
            text.add_file(self._step.lm_text_path, self._normalizer)
        return text

    @cached_property
    def _rank_text_words(self) -> list[str]:
        if self._step.rank_text_path is None:
            return []
        return vocabulary.rank_file_words(self._step.rank_text_path, self._normalizer)

    @cached_property
    def _user_model(self) -> ArpaModel | None:
        return read_arpa(self._step.arpa_path) if self._step.arpa_path else None

    @cached_property
    def _user_model_spellings(self) -> dict[str, str]:
        if self._user_model is None:
            return {}
        return lm.map_arpa_spellings(self._user_model, self._normalizer)

    def build(self) -> None:
        step = self._step
        self._validate_sources()
        required_words = self._list_required_words()
        predictions = self._predict_unknown_words(required_words)
        dictionary, skipped_words = vocabulary.extend_dictionary(
            self._create_empty_dictionary(),
            required_words,
            lambda word: predictions.get(word) or self._get_pronunciations(word),
        )
        if step.seed_phones_path is not None:
            self._validate_coverage(
                f"{self._source_name}, in the phones of {step.seed_phones_path.parent},",
                [token not in skipped_words for token in self._labeled_tokens],
            )
        dictionary, _ = vocabulary.extend_dictionary(
            dictionary, self._rank_candidates(), self._get_pronunciations, step.size
        )
        dictionary, spellings = self._add_subword_units(dictionary)
        write_dictionary(step.dict_directory, dictionary)
        write_table(step.dict_directory / vocabulary.SKIPPED_WORDS_FILE, skipped_words)
        g2p.write_predictions(step.dict_directory, predictions)
        write_lang(dictionary, UNKNOWN_WORD, step.output_directory, step.job_settings)
        self._write_language_model(list(dictionary.lexicon), spellings)
        self._log_summary(dictionary.word_count, len(predictions), len(skipped_words))

    def _get_pronunciations(self, word: str) -> list[Pronunciation]:
        if self._is_graphemic:
            return spell_word(word)
        return look_up_pronunciations(word, self._source_lexicon)

    def _validate_coverage(self, source_name: object, is_covered: list[bool]) -> None:
        validate_coverage(source_name, is_covered, self._step.labeled.path / "text")

    def _validate_sources(self) -> None:
        tokens = self._labeled_tokens
        is_pronounced = [bool(self._get_pronunciations(token)) for token in tokens]
        self._validate_coverage(self._source_name, is_pronounced)
        if self._user_model is not None:
            modeled_words = set(self._user_model_spellings.values())
            is_modeled = [token in modeled_words for token in tokens]
            self._validate_coverage(self._step.arpa_path, is_modeled)

    def _list_required_words(self) -> list[str]:
        words = vocabulary.rank_by_frequency(
            Counter(chain.from_iterable(self._transcribed_sentences))
        )
        if self._step.keywords_path is not None:
            keywords = vocabulary.read_keywords(self._step.keywords_path, self._normalizer)
            words += chain.from_iterable(keywords)
        return words

    def _predict_unknown_words(self, words: list[str]) -> Lexicon:
        if not self._step.use_g2p:
            return {}
        unknown_words = {word for word in words if not self._get_pronunciations(word)}
        return g2p.predict_pronunciations(
            unknown_words,
            self._source_lexicon,
            self._step.output_directory,
            self._step.job_settings,
        )

    def _create_empty_dictionary(self) -> Dictionary:
        if self._step.seed_phones_path is not None:
            return read_model_phones(self._step.seed_phones_path.parent)
        lexicon = self._source_lexicon or {
            word: self._get_pronunciations(word) for word in self._labeled_tokens
        }
        return create_dictionary(collect_phones(lexicon))

    def _rank_candidates(self) -> Iterator[str]:
        """Yield words in the order that the dictionary takes them, reading sources on demand."""
        if self._user_model is not None:
            yield from self._user_model_spellings.values()
        else:
            yield from vocabulary.rank_by_frequency(self._text.count_words())
        yield from self._rank_general_words()

    def _rank_general_words(self) -> Iterator[str]:
        yield from self._rank_text_words
        if self._normalizer.enabled:
            for word in vocabulary.iterate_common_words(self._normalizer.language):
                if self._is_graphemic or word in self._source_lexicon:
                    yield word
        yield from self._source_lexicon

    def _add_subword_units(self, dictionary: Dictionary) -> tuple[Dictionary, spelling.Spellings]:
        """Return the dictionary with any subword units, and the rare words' spellings in them."""
        step = self._step
        if not step.unit_count:
            return dictionary, {}
        rare_words = spelling.find_rare_words(
            self._text.count_words(),
            dictionary.lexicon,
            set(islice(self._rank_general_words(), step.size)),
        )
        letters = set(dictionary.speech_phones)
        spellings = spelling.learn_spellings(rare_words, letters, step.unit_count)
        units = spelling.make_unit_lexicon(spellings, letters)
        logger.info("  %s subword units spell any other word.", f"{len(units):,}")
        return replace(dictionary, lexicon=dictionary.lexicon | units), spellings

    def _write_language_model(self, words: list[str], spellings: spelling.Spellings) -> None:
        step = self._step
        if self._user_model is None:
            lm.estimate_language_model(
                self._text,
                words,
                step.output_directory,
                step.lm_settings,
                step.job_settings,
                spellings=spellings,
            )
        else:
            lm.import_language_model(
                self._user_model,
                self._user_model_spellings,
                words,
                step.output_directory,
                step.lm_settings,
                step.job_settings,
            )

    def _log_summary(self, word_count: int, predicted_count: int, skipped_count: int) -> None:
        dict_directory = self._step.dict_directory
        logger.info("  %s words, pronounced from %s.", f"{word_count:,}", self._source_name)
        if predicted_count:
            path = dict_directory / g2p.PREDICTIONS_FILE
            logger.info("  %d pronunciations are G2P predictions: check %s.", predicted_count, path)
        if skipped_count:
            logger.info(
                "  %d words have no pronunciation, and are trained as %s: see %s.",
                skipped_count,
                UNKNOWN_WORD,
                dict_directory / vocabulary.SKIPPED_WORDS_FILE,
            )
