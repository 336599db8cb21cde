"""The speechocean762 benchmark's split."""

from pathlib import Path

from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.data.data_directory import load_dataset, write_data_directory
from pyhardmine.data.utterances import Utterances

SET_NAMES = ("pool", "dev", "test")
# A speaker of the official test set goes by its sorted index, modulo 8.
SPEAKER_MODULUS = 8
SPEAKER_REMAINDERS = {"dev": (0,), "test": (1, 3, 6)}


def prepare_corpus(corpus_directory: Path, output_directory: Path) -> None:
    """Write the pool, dev and test data directories, with absolute audio paths."""
    if (corpus_directory / "speechocean762").is_dir():
        corpus_directory /= "speechocean762"
    corpus_directory = corpus_directory.absolute()
    for name, utterances in _split_corpus(corpus_directory).items():
        resolved_utterances = {
            utterance.id: replace(utterance, source=str(corpus_directory / utterance.source))
            for utterance in utterances.values()
        }
        write_data_directory(output_directory / name, resolved_utterances)


def _split_corpus(corpus_directory: Path) -> dict[str, Utterances]:
    """Make the official train set the pool, and half of the test speakers dev and test."""
    if all((corpus_directory / name / "wav.scp").exists() for name in SET_NAMES):
        return {name: load_dataset(corpus_directory / name) for name in SET_NAMES}
    if not (corpus_directory / "train/wav.scp").exists():
        raise UserError(
            f"{corpus_directory} has no train/wav.scp. Unpack speechocean762.tar.gz there, "
            "from https://www.openslr.org/101."
        )
    sets: dict[str, Utterances] = {"pool": load_dataset(corpus_directory / "train")}
    official_test = load_dataset(corpus_directory / "test")
    speakers = sorted(set(official_test.speakers.values()))
    for name, remainders in SPEAKER_REMAINDERS.items():
        sets[name] = {
            utterance.id: utterance
            for utterance in official_test.values()
            if speakers.index(utterance.speaker) % SPEAKER_MODULUS in remainders
        }
    return sets
