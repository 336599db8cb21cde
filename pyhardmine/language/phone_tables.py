"""The phone tables and the HMM topology of a lang directory, with word-position phones."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pyhardmine.common.files import read_lines, write_lines
from pyhardmine.formats.lexicons import Pronunciation
from pyhardmine.language.dictionary import Dictionary

WORD_POSITIONS = {"_B": "begin", "_E": "end", "_I": "internal", "_S": "singleton"}

# Transition probabilities by destination state, for each emitting state.
SPEECH_STATES = ({0: 0.75, 1: 0.25}, {1: 0.75, 2: 0.25}, {2: 0.75, 3: 0.25})
_INNER_SILENCE_STATE = {1: 0.25, 2: 0.25, 3: 0.25, 4: 0.25}
SILENCE_STATES = (
    {0: 0.25, 1: 0.25, 2: 0.25, 3: 0.25},
    _INNER_SILENCE_STATE,
    _INNER_SILENCE_STATE,
    _INNER_SILENCE_STATE,
    {4: 0.75, 5: 0.25},
)


def add_position_suffixes(
    phones: Pronunciation, *, starts_word: bool = True, ends_word: bool = True
) -> Pronunciation:
    """Mark each phone of a word, or of part of one, with its position in the word."""
    suffixes = ["_I"] * len(phones)
    if starts_word:
        suffixes[0] = "_B"
    if ends_word:
        suffixes[-1] = "_S" if suffixes[-1] == "_B" else "_E"
    return tuple(map(str.__add__, phones, suffixes, strict=True))


def remove_position_suffix(phone: str) -> str:
    """Return a phone without its position in the word, if it has one."""
    return phone[:-2] if phone[-2:] in WORD_POSITIONS else phone


def read_phone_tables(lang_directory: Path) -> Dictionary:
    """Return the dictionary, without words, from which `write_phone_tables` wrote the tables."""

    def read_groups(name: str) -> list[list[str]]:
        return [
            list(dict.fromkeys(map(remove_position_suffix, line.split())))
            for _, line in read_lines(lang_directory / f"phones/{name}.txt")
        ]

    silence_phones = {phone for (phone,) in read_groups("silence")}
    groups = read_groups("sets")
    # The last questions are one for each position of speech phones, and then of silence phones.
    position_question_count = 2 * len(WORD_POSITIONS) + 1
    return Dictionary(
        lexicon={},
        silence_groups=[group for group in groups if group[0] in silence_phones],
        speech_groups=[group for group in groups if group[0] not in silence_phones],
        optional_silence=read_groups("optional_silence")[0][0],
        extra_questions=read_groups("extra_questions")[:-position_question_count],
    )


def write_phone_tables(
    lang_directory: Path, dictionary: Dictionary, disambiguation_symbols: list[str]
) -> dict[str, int]:
    """Write phones.txt, topo and the phone sets in phones/, and return the id of each phone."""
    silence_suffixes = ("", *WORD_POSITIONS)  # silence also occurs between words
    silence_phones = set(dictionary.silence_phones)

    def list_variants(phones: Sequence[str]) -> list[str]:
        return [
            phone + suffix
            for phone in phones
            for suffix in (silence_suffixes if phone in silence_phones else WORD_POSITIONS)
        ]

    silence = list_variants(dictionary.silence_phones)
    speech = list_variants(dictionary.speech_phones)
    symbols = ["<eps>", *silence, *speech, *disambiguation_symbols]
    phone_ids = {phone: index for index, phone in enumerate(symbols)}
    write_lines(
        lang_directory / "phones.txt", (f"{phone} {index}" for phone, index in phone_ids.items())
    )
    write_lines(lang_directory / "topo", _format_topology(speech, silence, phone_ids))

    writer = _TableWriter(lang_directory / "phones", phone_ids)
    writer.write_list("silence", silence)
    writer.write_list("nonsilence", speech)
    writer.write_list("context_indep", silence)
    writer.write_list("optional_silence", [dictionary.optional_silence])
    writer.write_list("disambig", disambiguation_symbols)

    groups = [
        list_variants(group) for group in dictionary.silence_groups + dictionary.speech_groups
    ]
    writer.write_table("sets", groups)
    writer.write_table("roots", groups, prefix="shared split ")

    questions = [list_variants(question) for question in dictionary.extra_questions]
    for suffix in WORD_POSITIONS:
        questions.append([phone + suffix for phone in dictionary.speech_phones])
    for suffix in silence_suffixes:
        questions.append([phone + suffix for phone in dictionary.silence_phones])
    writer.write_table("extra_questions", questions)

    positions = {phone: WORD_POSITIONS.get(phone[-2:], "nonword") for phone in silence + speech}
    writer.write_labels("word_boundary", positions)
    return phone_ids


class _TableWriter:
    """Writes each table twice: as NAME.txt with phone names, and as NAME.int with their ids."""

    def __init__(self, directory: Path, phone_ids: Mapping[str, int]) -> None:
        self._directory = directory
        self._symbols_by_extension = {
            "txt": {phone: phone for phone in phone_ids},
            "int": {phone: str(index) for phone, index in phone_ids.items()},
        }

    def write_table(self, name: str, rows: Sequence[Sequence[str]], prefix: str = "") -> None:
        for extension, symbols in self._symbols_by_extension.items():
            lines = (prefix + " ".join(symbols[phone] for phone in row) for row in rows)
            write_lines(self._directory / f"{name}.{extension}", lines)

    def write_list(self, name: str, phones: Sequence[str]) -> None:
        """Write one phone per line, and NAME.csl with the ids separated by colons."""
        self.write_table(name, [[phone] for phone in phones])
        ids = self._symbols_by_extension["int"]
        write_lines(self._directory / f"{name}.csl", [":".join(ids[phone] for phone in phones)])

    def write_labels(self, name: str, labels: Mapping[str, str]) -> None:
        for extension, symbols in self._symbols_by_extension.items():
            lines = (f"{symbols[phone]} {label}" for phone, label in labels.items())
            write_lines(self._directory / f"{name}.{extension}", lines)


def _format_topology(
    speech_phones: list[str], silence_phones: list[str], phone_ids: Mapping[str, int]
) -> Iterator[str]:
    yield "<Topology>"
    for phones, states in ((speech_phones, SPEECH_STATES), (silence_phones, SILENCE_STATES)):
        yield "<TopologyEntry>"
        yield "<ForPhones>"
        yield " ".join(str(phone_ids[phone]) for phone in phones)
        yield "</ForPhones>"
        for state, probabilities in enumerate(states):
            transitions = " ".join(
                f"<Transition> {destination} {probability}"
                for destination, probability in probabilities.items()
            )
            yield f"<State> {state} <PdfClass> {state} {transitions} </State>"
        yield f"<State> {len(states)} </State>"
        yield "</TopologyEntry>"
    yield "</Topology>"
