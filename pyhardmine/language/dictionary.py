"""Pronunciation dictionaries, stored as Kaldi dict directories."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines, write_lines
from pyhardmine.common.messages import format_names
from pyhardmine.data.tables import read_rows
from pyhardmine.data.tags import UNKNOWN_WORD, remove_tags
from pyhardmine.formats.lexicons import Lexicon, read_lexicon

SILENCE_PHONE = "SIL"
SPOKEN_NOISE_PHONE = "SPN"
KALDI_MODEL_FILES = ("final.mdl", "tree", "phones.txt")


@dataclass(frozen=True, kw_only=True)
class Dictionary:
    """A lexicon with its phone set. The phones of one group share a decision tree root.

    Attributes:
        lexicon: Pronunciations by word, in the order that the words were selected.
        silence_groups: Groups of silence and noise phones.
        speech_groups: Groups of all other phones.
        optional_silence: The phone that may occur between words.
        extra_questions: Phone sets that the decision tree may split on.
    """

    lexicon: Lexicon
    silence_groups: list[list[str]]
    speech_groups: list[list[str]]
    optional_silence: str
    extra_questions: list[list[str]]

    @property
    def silence_phones(self) -> list[str]:
        """The silence and noise phones, in order."""
        return [phone for group in self.silence_groups for phone in group]

    @property
    def speech_phones(self) -> list[str]:
        """All other phones, in order."""
        return [phone for group in self.speech_groups for phone in group]

    @property
    def phones(self) -> set[str]:
        """The whole phone set."""
        return {*self.silence_phones, *self.speech_phones}

    @property
    def word_count(self) -> int:
        """The number of words, without tags such as <unk>."""
        return len(remove_tags(self.lexicon))


def remove_stress(phone: str) -> str:
    """Return a phone without its stress or tone digit."""
    return phone.rstrip("0123456789") or phone


def collect_phones(lexicon: Lexicon) -> set[str]:
    """Return the phones that a lexicon uses."""
    return {
        phone
        for pronunciations in lexicon.values()
        for pronunciation in pronunciations
        for phone in pronunciation
    }


def create_dictionary(phones: set[str]) -> Dictionary:
    """Create a dictionary without words, in which a phone's stress variants form one group."""
    phones_by_base = defaultdict(list)
    phones_by_stress = defaultdict(list)
    for phone in sorted(phones - {SILENCE_PHONE, SPOKEN_NOISE_PHONE}):
        base_phone = remove_stress(phone)
        phones_by_base[base_phone].append(phone)
        phones_by_stress[phone.removeprefix(base_phone)].append(phone)
    return Dictionary(
        lexicon={UNKNOWN_WORD: [(SPOKEN_NOISE_PHONE,)]},
        silence_groups=[[SILENCE_PHONE], [SPOKEN_NOISE_PHONE]],
        speech_groups=list(phones_by_base.values()),
        optional_silence=SILENCE_PHONE,
        extra_questions=[[SILENCE_PHONE, SPOKEN_NOISE_PHONE], *phones_by_stress.values()],
    )


def read_model_phones(model_directory: Path) -> Dictionary:
    """Return a dictionary without words whose phones get the same ids as in a Kaldi model."""
    missing_names = [name for name in KALDI_MODEL_FILES if not (model_directory / name).is_file()]
    if missing_names:
        raise UserError(
            f"{model_directory} lacks {format_names(missing_names)}. Give a Kaldi GMM's "
            "directory, with a copy of its lang directory's phones.txt."
        )
    rows = read_rows(model_directory / "phones.txt")
    symbols = [symbol for _, symbol, _ in rows if not symbol.startswith("#")][1:]  # after <eps>
    phones = [symbol.removesuffix("_B") for symbol in symbols if symbol.endswith("_B")]
    # Only silence phones also occur without a word-position suffix.
    silence_phones = [phone for phone in phones if phone in symbols]
    if not silence_phones:
        raise UserError(
            f"{model_directory} lacks word-position phones, such as SIL_B. Train a seed here."
        )
    speech_phones = [phone for phone in phones if phone not in silence_phones]
    noise_phone = _find_phone(silence_phones, SPOKEN_NOISE_PHONE) or silence_phones[-1]
    _, *stress_questions = create_dictionary(set(speech_phones)).extra_questions
    return Dictionary(
        lexicon={UNKNOWN_WORD: [(noise_phone,)]},
        silence_groups=[[phone] for phone in silence_phones],
        speech_groups=[list(variants) for _, variants in groupby(speech_phones, remove_stress)],
        optional_silence=_find_phone(silence_phones, SILENCE_PHONE) or silence_phones[0],
        extra_questions=[silence_phones, *stress_questions],
    )


def _find_phone(phones: Iterable[str], uppercase_name: str) -> str | None:
    return next((phone for phone in phones if phone.upper() == uppercase_name), None)


def _read_phone_groups(path: Path) -> list[list[str]]:
    return [line.split() for _, line in read_lines(path) if line.strip()]


def read_dictionary(directory: Path) -> Dictionary:
    """Read and validate a Kaldi dict directory."""
    lexicon_path = directory / "lexicon.txt"
    has_probabilities = not lexicon_path.exists()
    if has_probabilities:
        lexicon_path = directory / "lexiconp.txt"
    if not lexicon_path.exists():
        raise UserError(f"{directory} has no lexicon.txt. Give a Kaldi dict directory.")
    optional_silence = _read_phone_groups(directory / "optional_silence.txt")
    if len(optional_silence) != 1:
        raise UserError(f"{directory / 'optional_silence.txt'} should name exactly one phone.")
    questions_path = directory / "extra_questions.txt"
    dictionary = Dictionary(
        lexicon=read_lexicon(lexicon_path, detect_probabilities=has_probabilities),
        silence_groups=_read_phone_groups(directory / "silence_phones.txt"),
        speech_groups=_read_phone_groups(directory / "nonsilence_phones.txt"),
        optional_silence=optional_silence[0][0],
        extra_questions=_read_phone_groups(questions_path) if questions_path.exists() else [],
    )
    if unlisted_phones := collect_phones(dictionary.lexicon) - dictionary.phones:
        raise UserError(
            f"{lexicon_path} uses the phones {format_names(unlisted_phones)}, which no phone "
            "list has. Add them to nonsilence_phones.txt."
        )
    return dictionary


def write_dictionary(directory: Path, dictionary: Dictionary) -> None:
    """Write a Kaldi dict directory."""
    rows_by_file: dict[str, Iterable[Sequence[str]]] = {
        "lexicon.txt": (
            (word, *pronunciation)
            for word, pronunciations in dictionary.lexicon.items()
            for pronunciation in pronunciations
        ),
        "silence_phones.txt": dictionary.silence_groups,
        "nonsilence_phones.txt": dictionary.speech_groups,
        "optional_silence.txt": [[dictionary.optional_silence]],
        "extra_questions.txt": dictionary.extra_questions,
    }
    for name, rows in rows_by_file.items():
        write_lines(directory / name, map(" ".join, rows))
    (directory / "lexiconp.txt").unlink(missing_ok=True)  # Kaldi's scripts would prefer it
