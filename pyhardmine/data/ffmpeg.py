"""Decoding the audio of compressed files and of videos, with PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

BLOCK_FRAME_COUNT = 1 << 15
# A jump of the timestamps between these limits is missing audio, and becomes silence.
MIN_GAP_SECONDS = 0.2
MAX_GAP_SECONDS = 3600

_RAW_FORMATS = {".ulaw": "mulaw", ".alaw": "alaw", ".sln": "s16le"}
"""The headerless files of telephone exchanges, which are mono at 8 kHz."""


class FfmpegError(Exception):
    """FFmpeg cannot read a file."""


@contextmanager
def _open_audio_stream(path: Path) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    # Without protocols, a playlist that is named like audio cannot open other files or URLs.
    options = {"protocol_whitelist": "none"}
    raw_format = _RAW_FORMATS.get(path.suffix.lower())
    if raw_format:
        options["sample_rate"] = "8000"
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", raw_format, container_options=options) as container,
        ):
            stream = container.streams.best("audio")
            if not isinstance(stream, av.AudioStream) or not stream.codec_context:
                raise FfmpegError("it has no audio track")
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        raise FfmpegError(error.strerror) from None


def _iterate_frames(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    """Decode every packet that is audio. The tags between two concatenated MP3 files are not."""
    for packet in container.demux(stream):
        with suppress(av.InvalidDataError):
            yield from stream.decode(packet)


def read_stream_format(path: Path) -> tuple[int, int]:
    """Return the sample rate in Hz and the channel count of the first decoded frame."""
    with _open_audio_stream(path) as (container, stream):
        for frame in _iterate_frames(container, stream):
            return frame.sample_rate, frame.layout.nb_channels
    raise FfmpegError("it has no samples")


def _convert_frame(
    resampler: av.AudioResampler, frame: av.AudioFrame | None
) -> Iterator[NDArray[np.float32]]:
    """Yield the blocks that a frame completes. None flushes the resampler."""
    for block in resampler.resample(frame):
        yield np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1)


def decode_blocks(path: Path) -> Iterator[NDArray[np.float32]]:
    """Yield blocks of shape (frames, channels), all in the format of `read_stream_format`."""
    with _open_audio_stream(path) as (container, stream):
        expected_time = (container.start_time or 0) / av.time_base
        resampler = None
        input_format = None
        for frame in _iterate_frames(container, stream):
            if resampler is None:
                layout, sample_rate = frame.layout, frame.sample_rate
            gap_seconds = (frame.time or 0) - expected_time
            has_gap = MIN_GAP_SECONDS < gap_seconds < MAX_GAP_SECONDS
            frame_format = (frame.format.name, frame.layout.name, frame.sample_rate)
            if resampler is None or has_gap or frame_format != input_format:
                if resampler is not None:
                    yield from _convert_frame(resampler, None)
                resampler = av.AudioResampler("flt", layout, sample_rate, BLOCK_FRAME_COUNT)
                input_format = frame_format
            if has_gap:
                shape = (round(gap_seconds * sample_rate), layout.nb_channels)
                silence = np.broadcast_to(np.float32(0), shape)
                for start in range(0, len(silence), BLOCK_FRAME_COUNT):
                    yield silence[start : start + BLOCK_FRAME_COUNT].copy()
                expected_time += gap_seconds
            expected_time += frame.samples / frame.sample_rate
            frame.pts = None
            yield from _convert_frame(resampler, frame)
        if resampler is not None:
            yield from _convert_frame(resampler, None)
