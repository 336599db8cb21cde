"""The Mboshi benchmark: the corpus from its authors' repository, and its split."""

import random
from collections.abc import Iterable
from pathlib import Path

import soundfile

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_document
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.utterances import Utterance
from pyhardmine.recipes.downloads import download_git_directory

REPOSITORY_URL = "https://github.com/besacier/mboshi-french-parallel-corpus"
COMMIT = "83c5b428a8251881711fa45e4ea5bb5ea6bcdc9b"
CORPUS_NAME = "full_corpus_newsplit"
SUBSETS = ("train", "dev")
AUDIO_SUFFIX = ".wav"
TRANSCRIPT_SUFFIX = ".mb.cleaned"
# These sets are drawn from the official train set, in this order. The rest of it is the pool.
SECONDS_BY_SET = {"labeled": 3600, "dev": 900}


def prepare_corpus(corpus_directory: Path, output_directory: Path) -> None:
    """Write the labeled, dev, pool and test data directories, with absolute audio paths.

    Args:
        corpus_directory: Holds train/ and dev/, directly or in `CORPUS_NAME`. Otherwise the
            corpus is downloaded into it.
        output_directory: Receives the data directories.
    """
    audio_directory = corpus_directory.absolute()
    if not all((audio_directory / name).is_dir() for name in SUBSETS):
        audio_directory /= CORPUS_NAME
    if not audio_directory.exists():
        patterns = [
            f"{subset}/*{suffix}"
            for subset in SUBSETS
            for suffix in (AUDIO_SUFFIX, TRANSCRIPT_SUFFIX)
        ]
        download_git_directory(REPOSITORY_URL, COMMIT, audio_directory, patterns)

    test_utterances = _read_subset(audio_directory / "dev")
    sets = _split_training_set(_read_subset(audio_directory / "train"), audio_directory / "train")
    sets["test"] = test_utterances
    for name, utterances in sets.items():
        utterances_by_id = {utterance.id: utterance for utterance in utterances}
        write_data_directory(output_directory / name, utterances_by_id)


def _read_subset(subset_directory: Path) -> list[Utterance]:
    """Read the utterances in the order of their file names, which start with the speaker."""
    advice = f"Remove {subset_directory.parent}, and run this again to download it."
    audio_paths = sorted(subset_directory.glob(f"*{AUDIO_SUFFIX}"))
    if not audio_paths:
        raise UserError(f"{subset_directory} has no {AUDIO_SUFFIX} files. {advice}")
    utterances = []
    for audio_path in audio_paths:
        transcript_path = audio_path.with_suffix(TRANSCRIPT_SUFFIX)
        if not transcript_path.is_file():
            raise UserError(f"{transcript_path} is missing. {advice}")
        utterance_id = audio_path.stem
        speaker = utterance_id.partition("_")[0]
        text = " ".join(read_document(transcript_path).split())
        utterances.append(
            Utterance(utterance_id, speaker, utterance_id, str(audio_path), text=text)
        )
    return utterances


def _split_training_set(
    utterances: Iterable[Utterance], subset_directory: Path
) -> dict[str, list[Utterance]]:
    pool = list(utterances)
    random.Random(0).shuffle(pool)
    sets = {"pool": pool}
    for name, target_seconds in SECONDS_BY_SET.items():
        sets[name] = []
        seconds = 0.0
        while pool and seconds < target_seconds:
            utterance = pool.pop()
            sets[name].append(utterance)
            seconds += _read_duration(utterance.source)
    if not pool:
        raise UserError(
            f"{subset_directory} has too little audio for the split, so it is incomplete. "
            f"Remove {subset_directory.parent}, and run this again to download it."
        )
    return sets


def _read_duration(audio_path: str) -> float:
    try:
        return float(soundfile.info(audio_path).duration)
    except soundfile.LibsndfileError as error:
        raise UserError(f"{audio_path}: {error.error_string} Fetch it again.") from None
