"""The demo corpus: Asterisk's English prompts, recorded by Allison Smith (CC BY-SA 3.0)."""

import gzip
import hashlib
import logging
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import soundfile

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import acquire_lock, read_lines, write_lines
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.overlap import remove_overlapping_sentences
from pyhardmine.data.shards import sort_by_hash
from pyhardmine.data.text import Normalizer
from pyhardmine.data.utterances import Utterance, sum_durations
from pyhardmine.recipes.downloads import download_file

logger = logging.getLogger(__name__)

DEBIAN_PACKAGES = ("asterisk-core-sounds-en-wav", "asterisk-core-sounds-en")
# Of the unpacked prompts and transcripts, since Debian and Ubuntu package them differently.
DEBIAN_CONTENT_SHA256 = "e2584c6b9344c70fbddb74cdc4df09a50a36366ea7ac8130b0c79090aaee63cc"
ARCHIVE_URL = (
    "https://downloads.asterisk.org/pub/telephony/sounds/releases/"
    "asterisk-core-sounds-en-wav-1.6.1.tar.gz"
)
ARCHIVE_CHECKSUM = "sha256:07ad543764567ea235d3a96dcd15ecce4521855efc295de6f5443299c331ec0b"
TRANSCRIPTS_FILE = "core-sounds-en.txt"
SPEAKER = "allison"
MAX_PROMPT_SECONDS = 20  # a longer prompt would be a large part of its set
# The sets, in the order that they are filled. The full pool takes all that remains.
SET_SECONDS = {"labeled": 180, "dev": 120, "test": 240, "pool": 3600}
SLICE_SET_SECONDS = {"labeled": 90, "dev": 30, "test": 30, "pool": 90}

_ANNOTATION = re.compile(r"\[.*?\]|\(.*?\)|<.*?>")
_AMBIGUOUS_READING = re.compile(r"\d\d|\d[A-Za-z]|[/@]|\w\.\w")  # as in 1234 or H.323
_SENTENCE_END = re.compile(r"[.?!]\s")


def prepare_corpus(download_directory: Path, output_directory: Path, *, use_slice: bool) -> None:
    """Write the four data directories, and lm.txt from the prompts that are too long for them.

    Prompts with the same transcript stay in one set, so that none is both trained on and tested.
    """
    prompt_directory = fetch_prompts(download_directory)
    utterances_by_text, long_prompt_sentences = _read_prompts(prompt_directory)
    sentences = remove_overlapping_sentences(
        map(str.split, long_prompt_sentences), map(str.split, utterances_by_text)
    )
    write_lines(output_directory / "lm.txt", map(" ".join, sentences))

    remaining_texts = iter(sort_by_hash(utterances_by_text))
    for name, target_seconds in (SLICE_SET_SECONDS if use_slice else SET_SECONDS).items():
        utterances: dict[str, Utterance] = {}
        for text in remaining_texts:
            utterances |= {utterance.id: utterance for utterance in utterances_by_text[text]}
            if sum_durations(utterances.values()) >= target_seconds:
                break
        write_data_directory(output_directory / name, utterances)


def fetch_prompts(download_directory: Path) -> Path:
    """Return the directory of prompts, downloading it first if it is missing."""
    prompt_directory = download_directory.absolute() / "asterisk-core-sounds-en-1.6.1"
    if not prompt_directory.exists():
        with acquire_lock(download_directory / ".lock"):
            if not prompt_directory.exists():  # another run may have just downloaded it
                _download_prompts(download_directory, prompt_directory)
    return prompt_directory


def _download_prompts(download_directory: Path, prompt_directory: Path) -> None:
    with tempfile.TemporaryDirectory(dir=prompt_directory.parent) as temporary_directory:
        unpacked_directory = Path(temporary_directory) / "sounds"
        if shutil.which("apt-get"):
            logger.info("Fetching the demo corpus (18 MB) with apt")
            try:
                _unpack_debian_packages(Path(temporary_directory)).rename(unpacked_directory)
            except UserError as error:
                logger.info("apt's package cannot be used: %s.", error)
            except subprocess.CalledProcessError, OSError:
                logger.info("apt's package cannot be used: it is not available here.")
        if not unpacked_directory.exists():
            archive_path = download_file(ARCHIVE_URL, ARCHIVE_CHECKSUM, download_directory)
            with tarfile.open(archive_path) as archive:
                archive.extractall(unpacked_directory, filter="data")
        unpacked_directory.rename(prompt_directory)


def _unpack_debian_packages(directory: Path) -> Path:
    """Download and unpack the packages in a directory, and return the directory of prompts.

    Private package lists avoid the need for root, and for an earlier `apt-get update`.
    """
    for name in ("lists/partial", "cache"):
        (directory / name).mkdir(parents=True)
    apt_command = ["apt-get", "-o", f"Dir::State::Lists={directory}/lists"]
    apt_command += ["-o", f"Dir::Cache={directory}/cache"]
    # One unreachable source fails the update, though another may have the packages.
    subprocess.run([*apt_command, "update"], capture_output=True, check=False)
    subprocess.run(
        [*apt_command, "download", *DEBIAN_PACKAGES], cwd=directory, capture_output=True, check=True
    )
    for package_path in directory.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package_path, directory], check=True)

    prompt_directory = directory / "usr/share/asterisk/sounds/en_US_f_Allison"
    gzip_path = directory / f"usr/share/doc/asterisk-core-sounds-en/{TRANSCRIPTS_FILE}.gz"
    (prompt_directory / TRANSCRIPTS_FILE).write_bytes(gzip.decompress(gzip_path.read_bytes()))
    content = b"".join(path.read_bytes() for path in sorted(prompt_directory.rglob("*.*")))
    if hashlib.sha256(content).hexdigest() != DEBIAN_CONTENT_SHA256:
        raise UserError("its checksum is not that of release 1.6.1")
    return prompt_directory


def _read_prompts(prompt_directory: Path) -> tuple[dict[str, list[Utterance]], list[str]]:
    """Return the usable prompts by transcript, and the sentences of those that are too long."""
    utterances_by_text: dict[str, list[Utterance]] = {}
    long_prompt_sentences: list[str] = []
    for _, line in read_lines(prompt_directory / TRANSCRIPTS_FILE):
        name, _, written_text = line.partition(":")
        path = prompt_directory / f"{name}.wav"
        if line.startswith(";") or not path.is_file():
            continue
        seconds = soundfile.info(path).duration
        if seconds > MAX_PROMPT_SECONDS:
            sentences = map(_convert_to_spoken_form, _SENTENCE_END.split(written_text))
            long_prompt_sentences += filter(None, sentences)
        elif text := _convert_to_spoken_form(written_text):
            utterance_id = f"{SPEAKER}-{name.replace('/', '-')}"
            utterance = Utterance(
                utterance_id, SPEAKER, utterance_id, str(path), duration=seconds, text=text
            )
            utterances_by_text.setdefault(text, []).append(utterance)
    return utterances_by_text, long_prompt_sentences


def _convert_to_spoken_form(written_text: str) -> str:
    """Return the words that are spoken, or "" if the written form has several readings."""
    text = _ANNOTATION.sub("", written_text)
    text = text.replace("*", "star").replace("#", "pound").replace("-", " ")
    if _AMBIGUOUS_READING.search(text):
        return ""
    return " ".join(Normalizer("en")(text))
