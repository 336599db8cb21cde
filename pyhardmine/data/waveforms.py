"""The job that writes a data directory's audio to stdout as a Kaldi wave archive.

Usage: python -m pyhardmine.data.waveforms DATA_DIR SAMPLE_RATE
"""

import sys
from typing import BinaryIO

from pyhardmine.common.errors import UserError
from pyhardmine.data.audio import encode_wav, read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory


def write_wave_archive(dataset: DataDirectory, sample_rate: int, stream: BinaryIO) -> None:
    """Write every utterance of `dataset` to `stream`, resampled to `sample_rate` Hz."""
    for utterance, samples, _ in read_utterance_audio(dataset.values(), sample_rate):
        stream.write(f"{utterance.id} ".encode() + encode_wav(samples, sample_rate))


if __name__ == "__main__":
    try:
        write_wave_archive(DataDirectory(sys.argv[1]), int(sys.argv[2]), sys.stdout.buffer)
    except UserError as error:
        sys.exit(str(error))
