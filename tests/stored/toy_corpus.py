"""A generated speech corpus, in a toy language whose letters are pairs of tones.

The fixtures' audio is not stored: it is generated again from this module. All arithmetic is on
integers and all randomness comes from SHAKE-128, so the samples are identical on every platform
and with every version of NumPy. A change to the output invalidates the fixtures of format 1.
"""

import csv
import hashlib
import json
import os
import wave
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

SAMPLE_RATE = 8000
AUDIO_MTIME_NS = 1_700_000_000_123_456_789
LETTER_FREQUENCIES_HZ = {
    "a": (700, 1300),
    "e": (500, 1900),
    "i": (300, 2300),
    "o": (500, 1000),
    "k": (900, 1900),
    "m": (300, 1300),
    "s": (900, 3000),
    "t": (700, 2600),
}
FREQUENCY_JITTER_PERCENT = 20
VOCABULARY = (
    *("kama", "kame", "mito", "mita", "sot", "sok", "teki", "tesi", "oma", "ise", "kis", "mes"),
    *("tako", "sami", "eto", "aki", "mok", "sei", "tos", "kemo", "sika", "ota", "ime", "tam"),
)
# Prefixes of VOCABULARY. The other words join the dictionary through expansion or transcription.
LABELED_WORD_COUNT = 16
LM_TEXT_WORD_COUNT = 22
SPEAKER_COUNTS = {"labeled": 3, "pool": 4, "dev": 3, "test": 2}
UTTERANCES_PER_SPEAKER = {"labeled": 10, "pool": 10, "dev": 6, "test": 4}


@dataclass(frozen=True)
class TimedWord:
    """A reference word, with its midpoint in seconds from the start of the utterance."""

    text: str
    midpoint: float


@dataclass(frozen=True)
class Utterance:
    """One recording: its 16-bit little-endian samples and its reference words."""

    speaker: str
    pcm: bytes
    words: list[TimedWord]


def draw_integer(seed: str, low: int, high: int) -> int:
    """Return the pseudo-random integer in `[low, high]` that `seed` determines."""
    return low + int.from_bytes(hashlib.shake_128(seed.encode()).digest(8)) % (high - low + 1)


def draw_sentence(seed: str, vocabulary_size: int) -> list[str]:
    """Return three to six of the first `vocabulary_size` words."""
    return [
        VOCABULARY[draw_integer(f"{seed}/word/{index}", 0, vocabulary_size - 1)]
        for index in range(draw_integer(f"{seed}/length", 3, 6))
    ]


def synthesize_letter(letter: str, seed: str, speaker_scale_percent: int) -> np.ndarray:
    """Return 80 to 130 ms of the letter's two tones, each a piecewise-parabolic sine."""
    sample_indices = np.arange(draw_integer(f"{seed}/length", 640, 1040), dtype=np.int64)
    samples = np.zeros_like(sample_indices)
    half_period = SAMPLE_RATE // 2
    for nominal_hz in LETTER_FREQUENCIES_HZ[letter]:
        jitter_percent = draw_integer(
            f"{seed}/{nominal_hz}", -FREQUENCY_JITTER_PERCENT, FREQUENCY_JITTER_PERCENT
        )
        frequency_hz = nominal_hz * (speaker_scale_percent + jitter_percent) // 100
        phases = sample_indices * frequency_hz % SAMPLE_RATE - half_period
        samples += phases * (half_period - np.abs(phases)) // 1000
    return samples


def synthesize_utterance(utterance_id: str, speaker: str, words: list[str]) -> Utterance:
    """Join the words with short pauses, and add uniform noise."""
    speaker_scale_percent = draw_integer(speaker, 95, 105)
    segments = [np.zeros(1200, np.int64)]
    timed_words = []
    for word_index, word in enumerate(words):
        seed = f"{utterance_id}/{word_index}"
        start_index = sum(map(len, segments))
        for letter_index, letter in enumerate(word):
            letter_seed = f"{seed}/{letter_index}"
            segments.append(synthesize_letter(letter, letter_seed, speaker_scale_percent))
        end_index = sum(map(len, segments))
        timed_words.append(TimedWord(word, (start_index + end_index) / 2 / SAMPLE_RATE))
        segments.append(np.zeros(draw_integer(f"{seed}/pause", 400, 1200), np.int64))
    segments.append(np.zeros(800, np.int64))
    signal = np.concatenate(segments)
    noise_bytes = hashlib.shake_128(f"{utterance_id}/noise".encode()).digest(len(signal))
    noise = np.frombuffer(noise_bytes, np.uint8).astype(np.int64) * 8 - 1020
    # Coarse quantization lets the clips in the stored batches compress.
    samples = (signal + noise + 512) // 1024 * 1024
    return Utterance(speaker, samples.astype("<i2").tobytes(), timed_words)


@cache
def generate_dataset(dataset_name: str) -> dict[str, Utterance]:
    """Return the utterances of `labeled`, `pool`, `dev` or `test`, by ID."""
    vocabulary_size = LABELED_WORD_COUNT if dataset_name == "labeled" else len(VOCABULARY)
    utterances = {}
    for speaker_index in range(SPEAKER_COUNTS[dataset_name]):
        speaker = f"{dataset_name}{speaker_index}"
        for utterance_index in range(UTTERANCES_PER_SPEAKER[dataset_name]):
            utterance_id = f"{speaker}-{utterance_index:02d}"
            words = draw_sentence(utterance_id, vocabulary_size)
            utterances[utterance_id] = synthesize_utterance(utterance_id, speaker, words)
    return utterances


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_audio(path: Path, pcm: bytes) -> None:
    """Write a mono WAV file with a fixed mtime, which is part of the recipe's cache keys."""
    with wave.open(str(path), "wb") as stream:
        stream.setnchannels(1)
        stream.setsampwidth(2)
        stream.setframerate(SAMPLE_RATE)
        stream.writeframes(pcm)
    os.utime(path, ns=(AUDIO_MTIME_NS, AUDIO_MTIME_NS))


def write_corpus(output_directory: Path) -> str:
    """Write `audio/`, `lm.txt` and four Kaldi data directories. The pool has no transcripts.

    Returns:
        The SHA-256 digest of all the audio files.
    """
    audio_directory = output_directory / "audio"
    audio_directory.mkdir(parents=True)
    digest = hashlib.sha256()
    for dataset_name in SPEAKER_COUNTS:
        tables: dict[str, list[str]] = {"wav.scp": [], "utt2spk": [], "utt2dur": [], "text": []}
        for utterance_id, utterance in generate_dataset(dataset_name).items():
            audio_path = audio_directory / f"{utterance_id}.wav"
            write_audio(audio_path, utterance.pcm)
            digest.update(audio_path.read_bytes())
            transcript = " ".join(word.text for word in utterance.words)
            tables["wav.scp"].append(f"{utterance_id} {audio_path}")
            tables["utt2spk"].append(f"{utterance_id} {utterance.speaker}")
            tables["utt2dur"].append(f"{utterance_id} {len(utterance.pcm) / 2 / SAMPLE_RATE}")
            tables["text"].append(f"{utterance_id} {transcript}")
        if dataset_name == "pool":
            del tables["text"]
        (output_directory / dataset_name).mkdir()
        for table_name, lines in tables.items():
            write_lines(output_directory / dataset_name / table_name, lines)
    sentences = [draw_sentence(f"lm/{index}", LM_TEXT_WORD_COUNT) for index in range(40)]
    write_lines(output_directory / "lm.txt", [" ".join(words) for words in sentences])
    return digest.hexdigest()


def write_answers(labels_directory: Path, batch_name: str) -> None:
    """Answer a batch from the pool's references, as `answers.csv` in the batch's directory.

    The second to fourth clips of a transcription batch get the verdicts `no speech`,
    `unintelligible` and `skipped`, whatever they contain.
    """
    batch_path = labels_directory / "ledger" / f"{batch_name}.sent.json"
    batch = json.loads(batch_path.read_text(encoding="utf-8"))
    fixed_verdicts = {1: "no speech", 2: "unintelligible", 3: "skipped"}
    rows = [("id", "judgement", "transcript")]
    for clip_index, clip in enumerate(batch["clips"]):
        reference = [
            word.text
            for word in generate_dataset("pool")[clip["utterance"]].words
            if 0 <= word.midpoint - clip["start"] < clip["duration"]
        ]
        if batch["task"] == "transcribe" and clip_index in fixed_verdicts:
            rows.append((clip["id"], fixed_verdicts[clip_index], ""))
        elif reference == [row[0] for row in clip["hypothesis"]]:
            rows.append((clip["id"], "right", ""))
        elif batch["task"] == "judge":
            rows.append((clip["id"], "wrong", ""))
        elif reference:
            rows.append((clip["id"], "", " ".join(reference).capitalize() + "."))
        else:
            rows.append((clip["id"], "no speech", ""))
    answers_path = labels_directory / batch_name / "answers.csv"
    with answers_path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
