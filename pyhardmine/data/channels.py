"""One pass over an audio file, which finds each channel's speech, level and identity."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import show_progress
from pyhardmine.data.audio import Samples, convert_to_mono, iterate_resampled_blocks, open_audio
from pyhardmine.data.tables import Seconds
from pyhardmine.data.vad import (
    VAD_SAMPLE_RATE,
    SpeechDetector,
    SpeechProbabilities,
)

MAX_CHANNEL_COUNT = 26
MIN_PEAK_AMPLITUDE = 1e-3
"""Of full scale. A channel below it is silent."""
MIN_ENVELOPE_CORRELATION = 0.9
"""Two channels above it carry the same speech. The two sides of a call are near or below 0."""

_ENVELOPE_SAMPLE_COUNT = VAD_SAMPLE_RATE // 20
_MIN_ENVELOPE_LENGTH = 10


@dataclass(frozen=True, kw_only=True)
class ChannelSummary:
    """What is known of one channel of a file, or of the mean of all.

    Attributes:
        digest: Of the samples at `VAD_SAMPLE_RATE`.
        envelope: The root mean square of each 50 ms.
        speech_probabilities: Empty unless they were requested.
    """

    is_silent: bool
    digest: bytes
    envelope: NDArray[np.float32]
    speech_probabilities: SpeechProbabilities


@dataclass(frozen=True, kw_only=True)
class AudioSummary:
    """The channels of a file, with its decoded length."""

    duration: Seconds
    is_kaldi_wav: bool
    channels: list[ChannelSummary]


class _ChannelScanner:
    def __init__(self, *, detect_speech: bool) -> None:
        self._detects_speech = detect_speech
        self._detector = SpeechDetector()
        self._hash = hashlib.sha256()
        self._peak = 0.0
        self._envelope_parts = [np.zeros(0, np.float32)]
        self._unread_samples = np.zeros(0, np.float32)

    def add_samples(self, samples: Samples) -> None:
        self._hash.update(samples.tobytes())
        self._peak = max(self._peak, float(np.abs(samples).max(initial=0)))
        if self._detects_speech:
            self._detector.add_samples(samples)
        samples = np.concatenate([self._unread_samples, samples])
        end = len(samples) - len(samples) % _ENVELOPE_SAMPLE_COUNT
        windows = samples[:end].reshape(-1, _ENVELOPE_SAMPLE_COUNT)
        self._envelope_parts.append(np.sqrt(np.square(windows).mean(1)))
        self._unread_samples = samples[end:]

    def get_summary(self) -> ChannelSummary:
        return ChannelSummary(
            is_silent=self._peak < MIN_PEAK_AMPLITUDE,
            digest=self._hash.digest(),
            envelope=np.concatenate(self._envelope_parts),
            speech_probabilities=self._detector.get_probabilities(),
        )


def scan_audio(source: str, *, downmix: bool, detect_speech: bool) -> AudioSummary:
    """Summarize each channel of a wav.scp entry or, with `downmix`, their mean."""
    with open_audio(source) as decoder:
        if decoder.channel_count > MAX_CHANNEL_COUNT:
            raise UserError(f"it has {decoder.channel_count} channels, over {MAX_CHANNEL_COUNT}")
        channels = [None] if downmix else list(range(decoder.channel_count))
        scanners = [_ChannelScanner(detect_speech=detect_speech) for _ in channels]
        for block in show_progress(iterate_resampled_blocks(decoder, VAD_SAMPLE_RATE), "audio"):
            for channel, scanner in zip(channels, scanners, strict=True):
                scanner.add_samples(convert_to_mono(block, channel))
        return AudioSummary(
            duration=decoder.count_frames() / decoder.sample_rate,
            is_kaldi_wav=decoder.is_kaldi_wav,
            channels=[scanner.get_summary() for scanner in scanners],
        )


def have_same_speech(first: ChannelSummary, second: ChannelSummary) -> bool:
    """Return whether two channels differ only in level, phase, microphone or encoding."""
    length = min(len(first.envelope), len(second.envelope))
    envelopes = [first.envelope[:length], second.envelope[:length]]
    if length < _MIN_ENVELOPE_LENGTH or not all(envelope.std() for envelope in envelopes):
        return False
    return bool(np.min(np.corrcoef(envelopes)) > MIN_ENVELOPE_CORRELATION)
