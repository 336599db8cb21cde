"""The head's output tokens, and the Kaldi model that maps them to phones.

Token 0 is the blank. Each phone's HMM is a token state followed by an optional blank state, and
optional silence is all blanks. There is no phonetic context, so graphs are small for any phone set.
"""

from collections.abc import Collection
from pathlib import Path

from pyhardmine.acoustic.encoder.head import BLANK
from pyhardmine.common.files import read_lines, write_lines
from pyhardmine.config.settings import JobSettings
from pyhardmine.decoding.topology import write_topology
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.language.lang import SymbolTable

WORD_FINAL_POSITIONS = ("end", "singleton")
CTC_HMM = (
    "<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 "
    "<Transition> 0 0.5 <Transition> 1 0.5 <Transition> 2 0.5 </State> "
    "<State> 1 <ForwardPdfClass> 2 <SelfLoopPdfClass> 2 "
    "<Transition> 1 0.5 <Transition> 2 0.5 </State> <State> 2 </State>"
)
"""The pdf classes are a token's first frame, its further frames, and the blank.

The transition probabilities are equal instead of normalized, so that they favor no path.
"""


def _read_fields(path: Path) -> list[list[str]]:
    return [line.split() for _, line in read_lines(path) if line.strip()]


def list_token_phones(lang_directory: Path) -> list[list[int]]:
    """List the phone ids of each token, starting with those of optional silence for the blank.

    A speech phone has a word-final token and another, each shared by its stress variants. A noise
    phone has one token.
    """
    phones_directory = lang_directory / "phones"
    optional_silence = _read_fields(phones_directory / "optional_silence.int")[0][0]
    silence_phones = {fields[0] for fields in _read_fields(phones_directory / "silence.int")}
    final_phones = {
        phone
        for phone, position in _read_fields(phones_directory / "word_boundary.int")
        if position in WORD_FINAL_POSITIONS and phone not in silence_phones
    }
    groups: list[list[str]] = []
    for phones in _read_fields(phones_directory / "sets.int"):
        if optional_silence in phones:
            groups.insert(BLANK, phones)
        else:
            groups.append([phone for phone in phones if phone not in final_phones])
            groups.append([phone for phone in phones if phone in final_phones])
    return [sorted(map(int, phones)) for phones in groups if phones]


def read_word_tokens(lang_directory: Path, words: Collection[str]) -> dict[str, list[int]]:
    """Return the tokens of each word's first pronunciation. See `SymbolTable.encode_word`."""
    tokens_by_phone = {
        phone: token
        for token, phones in enumerate(list_token_phones(lang_directory))
        for phone in phones
    }
    pronunciations: dict[int, list[str]] = {}
    for word_id, _, *phones in _read_fields(lang_directory / "phones/align_lexicon.int"):
        pronunciations.setdefault(int(word_id), phones)
    symbols = SymbolTable(lang_directory)
    oov_phones = pronunciations[int((lang_directory / "oov.int").read_text())]
    word_tokens = {}
    for word in words:
        tokens = [
            tokens_by_phone[int(phone)]
            for symbol_id in symbols.encode_word(word)
            for phone in pronunciations.get(symbol_id, oov_phones)
        ]
        word_tokens[word] = [token for token in tokens if token != BLANK]
    return word_tokens


def write_transition_model(
    lang_directory: Path, output_directory: Path, job_settings: JobSettings
) -> None:
    """Write final.mdl and tree, in which pdf class `c` of token `t` is pdf `3t + c`."""
    with open_scratch_directory(output_directory, job_settings) as scratch_directory:
        hmm_directory = scratch_directory.path / "hmm"
        write_topology(lang_directory, hmm_directory / "topo", CTC_HMM)
        lines = (" ".join(map(str, phones)) for phones in list_token_phones(lang_directory))
        write_lines(hmm_directory / "sets.int", lines)
        scratch_directory.run_script("steps/hmm/make_monophones.sh", "hmm")
        for name in ("final.mdl", "tree"):
            scratch_directory.move_output(f"hmm/{name}", output_directory / name)
