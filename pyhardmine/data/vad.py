"""Voice activity detection with Silero's model, in bounded memory."""

from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.audio import Samples
from pyhardmine.data.tables import Seconds

if TYPE_CHECKING:
    import onnxruntime
else:
    onnxruntime = import_lazily("onnxruntime")

type Interval = tuple[Seconds, Seconds]
type SpeechProbabilities = NDArray[np.float32]
"""One for each `FRAME_SECONDS` of audio."""

VAD_SAMPLE_RATE = 16000
FRAME_SAMPLE_COUNT = 512
FRAME_SECONDS = FRAME_SAMPLE_COUNT / VAD_SAMPLE_RATE
# Speech starts at the first probability, and continues until it falls below the second.
ONSET_PROBABILITY = 0.5
OFFSET_PROBABILITY = 0.35
MIN_PAUSE_SECONDS = 0.4
MIN_SPEECH_SECONDS = 0.25
PADDING_SECONDS = 0.15
"""The silence kept on each side of a segment, which recognizers need around the words."""

_CONTEXT_SAMPLE_COUNT = 64
_STATE_SHAPE = (1, 1, 128)
_FRAMES_PER_CALL = 512
_SMOOTHING_FRAME_COUNT = 5


@cache
def _load_session() -> Any:
    """Load the model from its package, whose import would load torch and take 500 MB."""
    package = find_spec("silero_vad")
    if package is None or package.origin is None or find_spec("onnxruntime") is None:
        raise UserError(
            "Finding speech needs silero-vad and onnxruntime. With Python 3.14, run "
            "utils/setup.sh, or pip install 'pyhardmine[recipe]'."
        )
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = 1
    options.intra_op_num_threads = 1
    model_path = Path(package.origin).parent / "data/silero_vad_16k_sequence.onnx"
    return onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])


class SpeechDetector:
    """Computes speech probabilities for one channel, from consecutive blocks of any length."""

    def __init__(self) -> None:
        self._state = dict.fromkeys("hc", np.zeros(_STATE_SHAPE, np.float32))
        self._unread_samples = np.zeros(_CONTEXT_SAMPLE_COUNT, np.float32)
        self._probabilities = [np.zeros(0, np.float32)]

    def add_samples(self, samples: Samples) -> None:
        """Append audio at `VAD_SAMPLE_RATE`."""
        samples = np.concatenate([self._unread_samples, samples])
        window_size = _CONTEXT_SAMPLE_COUNT + FRAME_SAMPLE_COUNT
        if len(samples) >= window_size:
            windows = np.lib.stride_tricks.sliding_window_view(samples, window_size)
            frames = windows[::FRAME_SAMPLE_COUNT]
            for start in range(0, len(frames), _FRAMES_PER_CALL):
                inputs = {"input": frames[start : start + _FRAMES_PER_CALL].copy(), **self._state}
                probabilities, *state = _load_session().run(["speech_probs", "hn", "cn"], inputs)
                self._state = dict(zip("hc", state, strict=True))
                self._probabilities.append(probabilities.ravel())
            samples = samples[len(frames) * FRAME_SAMPLE_COUNT :]
        self._unread_samples = samples

    def get_probabilities(self) -> SpeechProbabilities:
        """Return the probabilities of all complete frames so far."""
        return np.concatenate(self._probabilities)


def _find_speech_frames(probabilities: SpeechProbabilities) -> list[tuple[int, int]]:
    """Return the frame ranges of speech, joined across short pauses."""
    is_onset = probabilities >= ONSET_PROBABILITY
    is_decisive = is_onset | (probabilities < OFFSET_PROBABILITY)
    last_decisive = np.maximum.accumulate(np.where(is_decisive, np.arange(len(is_onset)), 0))
    edges = np.flatnonzero(np.diff(is_onset[last_decisive], prepend=False, append=False))
    ranges: list[tuple[int, int]] = []
    for start, end in edges.reshape(-1, 2).tolist():
        if ranges and (start - ranges[-1][1]) * FRAME_SECONDS < MIN_PAUSE_SECONDS:
            ranges[-1] = (ranges[-1][0], end)
        else:
            ranges.append((start, end))
    return [
        (start, end) for start, end in ranges if (end - start) * FRAME_SECONDS > MIN_SPEECH_SECONDS
    ]


def _split_interval(
    start: Seconds, end: Seconds, probabilities: SpeechProbabilities, max_seconds: Seconds
) -> Iterator[Interval]:
    """Cut an interval where speech is least probable, leaving no part very short."""
    while end - start > max_seconds:
        earliest = int((start + max_seconds / 4) / FRAME_SECONDS)
        latest = int(min(start + max_seconds, end - max_seconds / 4) / FRAME_SECONDS)
        candidates = probabilities[earliest:latest]
        padded = np.pad(candidates, _SMOOTHING_FRAME_COUNT // 2, "edge")
        smoothed = np.convolve(padded, np.ones(_SMOOTHING_FRAME_COUNT), "valid")
        cut = (earliest + int(smoothed.argmin()) + 0.5) * FRAME_SECONDS
        yield start, cut
        start = cut
    yield start, end


def find_speech_segments(
    probabilities: SpeechProbabilities, duration: Seconds, max_seconds: Seconds
) -> list[Interval]:
    """Return the start and end of each segment of speech, rounded down to 10 ms.

    Args:
        probabilities: Those of audio that lasts `duration`.
        duration: No segment ends after it.
        max_seconds: The duration above which a segment is split, at a pause if possible.
    """
    segments = []
    for start_frame, end_frame in _find_speech_frames(probabilities):
        start = max(0, start_frame * FRAME_SECONDS - PADDING_SECONDS)
        end = min(duration, end_frame * FRAME_SECONDS + PADDING_SECONDS)
        # Rounding down can lengthen a segment by 10 ms.
        for times in _split_interval(start, end, probabilities, max_seconds - 0.01):
            segment_start, segment_end = (int(time * 100 + 1e-6) / 100 for time in times)
            segments.append((segment_start, segment_end))
    return segments


def find_speech_between(
    probabilities: SpeechProbabilities, start: Seconds, end: Seconds, max_seconds: Seconds
) -> list[Interval]:
    """Apply `find_speech_segments` to part of a recording, keeping times from its start."""
    part = probabilities[round(start / FRAME_SECONDS) : round(end / FRAME_SECONDS)]
    segments = find_speech_segments(part, end - start, max_seconds)
    return [(start + start_offset, start + end_offset) for start_offset, end_offset in segments]


def detect_speech(samples: Samples, max_seconds: Seconds) -> list[Interval]:
    """Apply `find_speech_segments` to audio at `VAD_SAMPLE_RATE`."""
    detector = SpeechDetector()
    detector.add_samples(samples)
    duration = len(samples) / VAD_SAMPLE_RATE
    return find_speech_segments(detector.get_probabilities(), duration, max_seconds)
