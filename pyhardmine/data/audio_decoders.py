"""Decoding audio files in bounded memory: libsndfile where it seeks exactly, and else FFmpeg."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, override

import numpy as np
import soundfile
from numpy.typing import NDArray

from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.data import ffmpeg
else:
    ffmpeg = import_lazily("pyhardmine.data.ffmpeg")

type AudioFrames = NDArray[np.float32]
"""Shape (frame_count, channel_count), with full scale at 1."""

BLOCK_FRAME_COUNT = 1 << 18

_SEEKABLE_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW", "VORBIS", "OPUS")
_UNKNOWN_FRAME_COUNT = np.iinfo(np.int64).max
_OGG_STREAM_START = b"OggS\x00\x02"


class AudioDecoder(ABC):
    """An open audio file."""

    sample_rate: int
    channel_count: int
    is_kaldi_wav = False
    """Whether Kaldi's programs can read the file as it is."""

    @abstractmethod
    def iterate_blocks(self) -> Iterator[AudioFrames]:
        """Yield all of the audio, from its start. One iteration may be active at a time."""

    @abstractmethod
    def count_frames(self) -> int:
        """Return the number of frames that decoding yields."""

    @abstractmethod
    def read_frames(self, start: int, end: int | None) -> AudioFrames:
        """Return the frames between two indices. Calls are fastest in order of `start`."""


class _SeekingDecoder(AudioDecoder):
    def __init__(self, sound_file: soundfile.SoundFile) -> None:
        self._file = sound_file
        self.sample_rate = sound_file.samplerate
        self.channel_count = sound_file.channels
        encoding = (sound_file.format, sound_file.subtype, sound_file.channels)
        self.is_kaldi_wav = encoding == ("WAV", "PCM_16", 1)

    @override
    def iterate_blocks(self) -> Iterator[AudioFrames]:
        for start in range(0, self.count_frames(), BLOCK_FRAME_COUNT):
            yield self.read_frames(start, start + BLOCK_FRAME_COUNT)

    @override
    def count_frames(self) -> int:
        return int(self._file.frames)

    @override
    def read_frames(self, start: int, end: int | None) -> AudioFrames:
        if self._file.tell() != start:
            self._file.seek(min(start, self._file.frames))
        frame_count = -1 if end is None else end - start
        frames: AudioFrames = self._file.read(frame_count, dtype="float32", always_2d=True)
        return frames


class _StreamingDecoder(AudioDecoder):
    """Reaches a position by decoding up to it, since seeking in these formats is approximate."""

    _buffer: AudioFrames
    _buffer_start: int

    def __init__(self, path: Path) -> None:
        self._path = path
        self._frame_count = 0  # until a pass has reached the end
        self.sample_rate, self.channel_count = ffmpeg.read_stream_format(path)
        self._restart_decoding()

    @override
    def iterate_blocks(self) -> Iterator[AudioFrames]:
        frame_count = 0
        for block in ffmpeg.decode_blocks(self._path):
            frame_count += len(block)
            yield block
        self._frame_count = frame_count

    @override
    def count_frames(self) -> int:
        return self._frame_count or sum(map(len, self.iterate_blocks()))

    @override
    def read_frames(self, start: int, end: int | None) -> AudioFrames:
        if start < self._buffer_start:
            self._restart_decoding()
        blocks = [self._buffer[start - self._buffer_start :]]
        while end is None or self._position < end:
            block = next(self._unread_blocks, None)
            if block is None:
                break
            if self._position + len(block) > start:
                blocks.append(block[max(0, start - self._position) :])
            self._position += len(block)
        self._buffer = np.concatenate(blocks)
        self._buffer_start = start
        return self._buffer[: None if end is None else end - start].copy()

    def _restart_decoding(self) -> None:
        self._unread_blocks = self.iterate_blocks()
        self._position = 0
        self._buffer = np.zeros((0, self.channel_count), np.float32)
        self._buffer_start = 0


def _is_chained_ogg(path: Path) -> bool:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(_OGG_STREAM_START, 1) > 0


def _open_seekable_file(path: Path) -> soundfile.SoundFile | None:
    """Open a file with libsndfile, unless that would misreport its length or could not seek."""
    if path.suffix.lower() in (".mp3", ".raw"):
        return None
    try:
        sound_file = soundfile.SoundFile(path)
    except soundfile.LibsndfileError:
        return None
    if (
        sound_file.subtype.startswith(_SEEKABLE_SUBTYPES)
        and 0 < sound_file.frames < _UNKNOWN_FRAME_COUNT
        and not (sound_file.format == "OGG" and _is_chained_ogg(path))
    ):
        return sound_file
    sound_file.close()
    return None


class AudioDecodingError(Exception):
    """A file is not audio, or is damaged."""


@contextmanager
def open_decoder(path: Path) -> Iterator[AudioDecoder]:
    """Open an audio or video file. Reading it raises `AudioDecodingError` if it is damaged."""
    if sound_file := _open_seekable_file(path):
        try:
            with sound_file:
                yield _SeekingDecoder(sound_file)
        except soundfile.LibsndfileError as error:
            raise AudioDecodingError(error.error_string) from None
    else:
        try:
            yield _StreamingDecoder(path)
        except ffmpeg.FfmpegError as error:
            raise AudioDecodingError(str(error)) from None
