"""The LibriSpeech benchmark: its split, and language-model text that does not leak into it."""

import logging
import random
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple, override

import soundfile

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines, write_lines
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.overlap import remove_overlapping_sentences
from pyhardmine.data.tables import read_table
from pyhardmine.data.utterances import Utterance
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.recipes.downloads import download_file

logger = logging.getLogger(__name__)


class OpenSlrFile(NamedTuple):
    """A file on OpenSLR: its path under the site's resources, and its checksum."""

    path: str
    checksum: str


OPENSLR_URL = "https://www.openslr.org/resources"
SUBSETS = {
    "train-clean-5": OpenSlrFile("31/train-clean-5.tar.gz", "md5:5df7d4e78065366204ca6845bb08f490"),
    "dev-clean": OpenSlrFile("12/dev-clean.tar.gz", "md5:42e2234ba48799c1f50f24a7926300a1"),
    "dev-other": OpenSlrFile("12/dev-other.tar.gz", "md5:c8d0bcc9cca99d4f8b62fcc847357931"),
    "test-other": OpenSlrFile("12/test-other.tar.gz", "md5:fb5a50374b501bb3bac4815ee91d3135"),
}
LM_CORPUS = OpenSlrFile("11/librispeech-lm-norm.txt.gz", "md5:c83c64c726a1aedfe65f80aa311de402")
DEV_SPEAKERS = {422, 1673, 1998, 2414, 2902, 3536, 5442, 7018}
TEST_SPEAKERS = {
    84, 174, 367, 777, 1688, 1988, 2412, 2428, 3005, 3170, 3331, 3853, 3997, 5764, 6070, 7902
}  # fmt: skip
LABELED_SUBSET = "train-clean-5"
LABELED_SECONDS_PER_SPEAKER = 122
WEAK_WORD_COUNT = 90_000
GENERAL_WORD_COUNT = 4_700_000
# These are used instead of LM_CORPUS if the corpus has them in text/.
WEAK_TEXT_FILE = "in-domain-90k.txt"
GENERAL_TEXT_FILE = "novels-5M.txt.gz"


class _LanguageModelText(NamedTuple):
    lines: list[str]
    source_name: str

    def __str__(self) -> str:
        word_count = sum(len(line.split()) for line in self.lines)
        return f"{self.source_name}, {word_count:,} words"


def prepare_corpus(corpus_directory: Path, output_directory: Path) -> None:
    """Write the four data directories, weak.txt, general.txt, strong.txt and a note on the text.

    Args:
        corpus_directory: Holds the subsets, directly or in LibriSpeech/. Missing ones are
            downloaded.
        output_directory: Receives the results.
    """
    audio_directory = corpus_directory.absolute()
    if not any((audio_directory / name).is_dir() for name in SUBSETS):
        audio_directory /= "LibriSpeech"
    for name in SUBSETS:
        if not (audio_directory / name).is_dir():
            _download_subset(name, audio_directory)
    text_directory = audio_directory.parent / "text"
    step = PrepareLibriSpeech(
        output_directory=output_directory,
        audio_directory=audio_directory,
        weak_text_path=text_directory / WEAK_TEXT_FILE,
        general_text_path=text_directory / GENERAL_TEXT_FILE,
    )
    run_step(step)


def _list_transcript_files(audio_directory: Path) -> list[Path]:
    return sorted(audio_directory.glob("*/*/*/*.trans.txt"))


def _get_corpus_key(audio_directory: Path) -> object:
    return [str(audio_directory), _list_transcript_files(audio_directory)]


@dataclass(frozen=True, kw_only=True)
class PrepareLibriSpeech(Step):
    """The step behind `prepare_corpus`. The two text files need not exist."""

    audio_directory: Annotated[Path, KeyedBy(_get_corpus_key)]
    weak_text_path: Path
    general_text_path: Path

    @property
    @override
    def title(self) -> str:
        return "Preparing LibriSpeech"

    @override
    def get_format_1_key(self) -> str:
        text_paths = [self.weak_text_path, self.general_text_path]
        input_paths = [*text_paths, *_list_transcript_files(self.audio_directory)]
        return compute_format_1_key(input_paths, str(self.audio_directory))

    @override
    def run(self) -> None:
        sets = _split_corpus(self.audio_directory)
        for name, utterances in sets.items():
            write_data_directory(self.output_directory / name, utterances)
        weak_text, general_text = self._load_texts(
            (utterance.text or "").split()
            for utterances in sets.values()
            for utterance in utterances.values()
        )
        write_lines(self.output_directory / "weak.txt", weak_text.lines)
        write_lines(self.output_directory / "general.txt", general_text.lines)
        write_lines(self.output_directory / "strong.txt", weak_text.lines + general_text.lines)
        note = (
            f"Weak text: {weak_text}. General text, which ranks the large dictionary and joins "
            f"the weak text in the strong model: {general_text}."
        )
        write_lines(self.output_directory / "note.txt", [note])

    def _load_texts(
        self, transcripts: Iterable[Sequence[str]]
    ) -> tuple[_LanguageModelText, _LanguageModelText]:
        """Return the weak and the general text."""
        if self.weak_text_path.exists() and self.general_text_path.exists():
            return (
                _read_text(self.weak_text_path, "LibriTTS transcripts"),
                _read_text(self.general_text_path, "English novels"),
            )
        path = _download_resource(LM_CORPUS, self.audio_directory.parent)
        logger.info("Sampling language-model text")
        weak_lines, general_lines = _sample_texts(
            path, transcripts, (WEAK_WORD_COUNT, GENERAL_WORD_COUNT)
        )
        return (
            _LanguageModelText(weak_lines, f"a sample of {path.name}"),
            _LanguageModelText(general_lines, f"another sample of {path.name}"),
        )


def _read_text(path: Path, description: str) -> _LanguageModelText:
    lines = [line.strip() for _, line in read_lines(path)]
    return _LanguageModelText(lines, f"{path.name} ({description})")


def _download_resource(resource: OpenSlrFile, directory: Path) -> Path:
    return download_file(f"{OPENSLR_URL}/{resource.path}", resource.checksum, directory)


def _download_subset(name: str, audio_directory: Path) -> None:
    archive_path = _download_resource(SUBSETS[name], audio_directory.parent)
    audio_directory.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=audio_directory) as temporary_directory,
        tarfile.open(archive_path) as archive,
    ):
        archive.extractall(temporary_directory, filter="data")
        Path(temporary_directory, "LibriSpeech", name).rename(audio_directory / name)


def _read_subset(subset_directory: Path) -> Iterator[Utterance]:
    for transcript_path in sorted(subset_directory.glob("*/*/*.trans.txt")):
        audio_paths = {path.stem: path for path in sorted(transcript_path.parent.iterdir())}
        for utterance_id, text in sorted(read_table(transcript_path).items()):
            if utterance_id not in audio_paths:
                raise UserError(
                    f"{transcript_path}: {utterance_id} has no audio file. "
                    f"Fetch {subset_directory} again."
                )
            speaker = utterance_id.partition("-")[0]
            source = str(audio_paths[utterance_id])
            yield Utterance(utterance_id, speaker, utterance_id, source, text=text)


def _split_corpus(audio_directory: Path) -> dict[str, dict[str, Utterance]]:
    sets: dict[str, dict[str, Utterance]] = {"labeled": {}, "pool": {}, "dev": {}, "test": {}}
    labeled_seconds: dict[str, float] = defaultdict(float)
    for subset in SUBSETS:
        for utterance in _read_subset(audio_directory / subset):
            speaker = utterance.speaker
            if subset == LABELED_SUBSET and labeled_seconds[speaker] < LABELED_SECONDS_PER_SPEAKER:
                set_name = "labeled"
                labeled_seconds[speaker] += soundfile.info(utterance.source).duration
            elif int(speaker) in DEV_SPEAKERS:
                set_name = "dev"
            elif int(speaker) in TEST_SPEAKERS:
                set_name = "test"
            else:
                set_name = "pool"
            sets[set_name][utterance.id] = utterance
    return sets


def _sample_texts(
    corpus_path: Path, transcripts: Iterable[Sequence[str]], word_counts: Sequence[int]
) -> list[list[str]]:
    """Sample disjoint texts of these sizes, none of which overlaps a transcript.

    The public corpus is sorted, so its first lines would be a biased sample.
    """
    corpus_word_count = sum(line.count(" ") + 1 for _, line in read_lines(corpus_path))
    # Twice what is needed, since overlapping sentences are then removed.
    sampling_probability = 2 * sum(word_counts) / max(1, corpus_word_count)
    generator = random.Random(0)
    sentences = [
        line.upper().split()
        for _, line in read_lines(corpus_path)
        if generator.random() < sampling_probability
    ]
    generator.shuffle(sentences)
    remaining_sentences = remove_overlapping_sentences(sentences, transcripts)
    texts = []
    for target_count in word_counts:
        lines = []
        word_count = 0
        while word_count < target_count and (words := next(remaining_sentences, None)):
            lines.append(" ".join(words))
            word_count += len(words)
        texts.append(lines)
    return texts
