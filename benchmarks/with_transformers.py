"""Transcribe utterances of up to 30 s with transformers' pipeline, to check an exported Whisper.

Usage: with_transformers.py WEIGHTS LANGUAGE DATA_DIR TEXT
"""

import sys
from pathlib import Path
from typing import Any

import transformers

from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import write_table

SAMPLE_RATE = 16000


def main() -> None:
    """Decode greedily, and write a Kaldi text file."""
    weights_path, language, data_path, text_path = sys.argv[1:]
    pipeline: Any = transformers.pipeline("automatic-speech-recognition", weights_path)
    options = {"language": language, "num_beams": 1}
    audio = read_utterance_audio(DataDirectory(data_path).values(), SAMPLE_RATE)
    texts = {
        utterance.id: pipeline(samples, generate_kwargs=options)["text"]
        for utterance, samples, _ in audio
    }
    write_table(Path(text_path), texts)


if __name__ == "__main__":
    main()
