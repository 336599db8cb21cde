"""Reading the audio that wav.scp entries refer to."""

import io
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import soundfile
import soxr
from msgspec.structs import replace
from numpy.typing import NDArray

from pyhardmine.common.errors import UserError
from pyhardmine.data.audio_decoders import (
    AudioDecoder,
    AudioDecodingError,
    AudioFrames,
    open_decoder,
)
from pyhardmine.data.sources import (
    get_file_signatures,
    get_source_command,
    make_converter_source,
    parse_source,
)
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import END_OF_RECORDING, Utterance

type Samples = NDArray[np.float32]
"""Mono audio of shape (sample_count,), with full scale at 1."""

_MAX_STDERR_CHARACTERS = 200


class AudioInfo(NamedTuple):
    """The decoded length and the format of a recording."""

    duration: Seconds
    sample_rate: int
    channel_count: int
    is_kaldi_wav: bool


@contextmanager
def open_audio(source: str) -> Iterator[AudioDecoder]:
    """Open a wav.scp entry. A converter entry is read in process, with all its channels.

    Raises:
        UserError: The file is missing, the command fails, or the audio cannot be decoded.
    """
    path = parse_source(source).path
    if path is not None and not os.path.isfile(path):
        raise UserError(f"{path} does not exist")
    try:
        if path is not None:
            with open_decoder(path) as decoder:
                yield decoder
        else:
            with tempfile.NamedTemporaryFile() as output_file:
                _run_source_command(source, output_file)
                with open_decoder(Path(output_file.name)) as decoder:
                    yield decoder
    except AudioDecodingError as error:
        raise UserError(f"{path or source} is not readable audio: {error}") from None


def _run_source_command(source: str, output_file: IO[bytes]) -> None:
    process = subprocess.run(
        ["bash", "-o", "pipefail", "-c", get_source_command(source)],
        stdin=subprocess.DEVNULL,
        stdout=output_file,
        stderr=subprocess.PIPE,
        check=False,
    )
    if process.returncode != 0:
        stderr = " ".join(process.stderr.decode(errors="replace").split())
        raise UserError(
            f"the command {shlex.quote(source)} failed: {stderr[-_MAX_STDERR_CHARACTERS:]}"
        )


def measure_audio(source: str) -> AudioInfo:
    """Measure a wav.scp entry. A recently measured file is not decoded again."""
    path = parse_source(source).path
    if path is None:
        return _measure_source.__wrapped__(source, None)
    return _measure_source(source, (path.absolute(), *get_file_signatures([path])))


@lru_cache(maxsize=1 << 16)
def _measure_source(source: str, _cache_key: object) -> AudioInfo:
    with open_audio(source) as decoder:
        duration = decoder.count_frames() / decoder.sample_rate
        return AudioInfo(duration, decoder.sample_rate, decoder.channel_count, decoder.is_kaldi_wav)


def validate_channel(source: str, channel_count: int) -> None:
    """Raise a `UserError` if a wav.scp entry selects a channel that its audio lacks."""
    path, channel = parse_source(source)
    if channel is not None and channel >= channel_count:
        raise UserError(
            f"{path or source} has no channel {channel}. "
            f"Give a channel from 0 to {channel_count - 1}"
        )


def convert_to_mono(frames: AudioFrames, channel: int | None) -> Samples:
    """Return a zero-based channel or, for None, the mean, which keeps both sides of a call."""
    if channel is None and frames.shape[1] > 1:
        samples: Samples = frames.mean(axis=1)
        return samples
    return np.ascontiguousarray(frames[:, channel or 0])  # a view would keep the other channels


def read_utterance_audio(
    utterances: Iterable[Utterance], sample_rate: int | None = None
) -> Iterator[tuple[Utterance, Samples, int]]:
    """Read utterances in order of recording and start time, opening each recording once.

    Args:
        utterances: The utterances to read, in any order.
        sample_rate: The rate in Hz to resample to. By default, each recording's own.

    Yields:
        The utterance, its samples and their rate in Hz.
    """
    ordered = sorted(utterances, key=attrgetter("recording", "start", "id"))
    for source, source_utterances in groupby(ordered, key=attrgetter("source")):
        channel = parse_source(source).channel
        with open_audio(source) as decoder:
            validate_channel(source, decoder.channel_count)
            native_rate = decoder.sample_rate
            for utterance in source_utterances:
                start = round(utterance.start * native_rate)
                end = None
                if utterance.end != END_OF_RECORDING:
                    end = round(utterance.end * native_rate)
                samples = convert_to_mono(decoder.read_frames(start, end), channel)
                if sample_rate not in (None, native_rate):
                    samples = soxr.resample(samples, native_rate, sample_rate)
                yield utterance, samples, sample_rate or native_rate


def iterate_resampled_blocks(decoder: AudioDecoder, sample_rate: int) -> Iterator[AudioFrames]:
    """Yield all of a file's audio at `sample_rate` Hz, with all of its channels."""
    resampler = soxr.ResampleStream(decoder.sample_rate, sample_rate, decoder.channel_count)
    for block in decoder.iterate_blocks():
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros((0, decoder.channel_count), np.float32), last=True)


def read_audio_with_context(
    utterances: Iterable[Utterance], context_seconds: Seconds
) -> Iterator[tuple[Utterance, Samples, slice, int]]:
    """Read utterances with up to `context_seconds` of their recording on each side.

    Yields:
        The utterance, the samples with context, the slice of those samples that the utterance
        occupies, and the sample rate in Hz.
    """
    utterances_by_id = {utterance.id: utterance for utterance in utterances}
    padded_utterances = (
        replace(
            utterance,
            start=max(0, utterance.start - context_seconds),
            end=utterance.resolved_end + context_seconds,
        )
        for utterance in utterances_by_id.values()
    )
    for padded, samples, sample_rate in read_utterance_audio(padded_utterances):
        utterance = utterances_by_id[padded.id]
        offset = round(padded.start * sample_rate)
        start_index = round(utterance.start * sample_rate) - offset
        end_index = len(samples)
        if utterance.end != END_OF_RECORDING:
            end_index = min(round(utterance.end * sample_rate) - offset, len(samples))
        yield utterance, samples, slice(start_index, end_index), sample_rate


def encode_wav(samples: Samples, sample_rate: int) -> bytes:
    """Encode `samples` as 16-bit PCM WAV, the only format that Kaldi reads."""
    buffer = io.BytesIO()
    soundfile.write(buffer, np.clip(samples, -1, 1), sample_rate, format="WAV", subtype="PCM_16")
    return buffer.getvalue()


def write_wav(source: str, stream: IO[bytes]) -> None:
    """Write the audio of a wav.scp entry to a stream, as mono 16-bit WAV."""
    channel = parse_source(source).channel
    # The header needs the length, and a pipe cannot seek back to it.
    with open_audio(source) as decoder, tempfile.TemporaryFile() as wav_file:
        validate_channel(source, decoder.channel_count)
        with soundfile.SoundFile(
            wav_file, "w", decoder.sample_rate, 1, "PCM_16", format="WAV"
        ) as writer:
            for block in decoder.iterate_blocks():
                writer.write(np.clip(convert_to_mono(block, channel), -1, 1))
        wav_file.seek(0)
        shutil.copyfileobj(wav_file, stream)


def write_piped_wav(input_stream: IO[bytes], channel: int | None, stream: IO[bytes]) -> None:
    """Do as `write_wav`, for audio that is read from a stream."""
    with tempfile.NamedTemporaryFile() as input_file:
        shutil.copyfileobj(input_stream, input_file)
        input_file.flush()
        write_wav(make_converter_source(Path(input_file.name), channel), stream)
