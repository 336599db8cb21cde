"""Transcribe a data directory with faster-whisper, as the peer of local/transcribe.py.

Usage: with_faster_whisper.py plain|batched CONVERTED_MODEL LANGUAGE DATA_DIR TEXT
"""

import sys
from collections.abc import Mapping
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import faster_whisper
import numpy as np

from pyhardmine.data.audio import Samples, read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.tables import write_table

SAMPLE_RATE = 16000
WINDOW_SAMPLE_COUNT = 30 * SAMPLE_RATE


def transcribe_together(
    pipeline: Any, clips: Mapping[str, Samples], options: Mapping[str, object]
) -> dict[str, str]:
    """Batch clips that each fit a window."""
    times = np.array([0, *accumulate(map(len, clips.values()))]) / SAMPLE_RATE
    segments, _ = pipeline.transcribe(
        np.concatenate(list(clips.values())),
        clip_timestamps=[{"start": start, "end": end} for start, end in pairwise(times)],
        without_timestamps=True,
        **options,
    )
    utterance_ids = list(clips)
    texts = dict.fromkeys(clips, "")
    for segment in segments:
        index = times.searchsorted((segment.start + segment.end) / 2) - 1
        texts[utterance_ids[index]] += f" {segment.text}"
    return texts


def main() -> None:
    """Decode greedily, in 8-bit integers on one thread, and write a Kaldi text file."""
    mode, model_path, language, data_path, text_path = sys.argv[1:]
    model = faster_whisper.WhisperModel(model_path, "cpu", compute_type="int8", cpu_threads=1)
    pipeline = faster_whisper.BatchedInferencePipeline(model) if mode == "batched" else model
    audio = read_utterance_audio(DataDirectory(data_path).values(), SAMPLE_RATE)
    clips = {utterance.id: samples for utterance, samples, _ in audio}
    short_clips = {key: clip for key, clip in clips.items() if len(clip) <= WINDOW_SAMPLE_COUNT}
    options = {"language": language, "beam_size": 1, "temperature": 0}
    texts = {}
    if mode == "batched" and short_clips:
        texts = transcribe_together(pipeline, short_clips, options)
    for utterance_id in clips.keys() - texts.keys():
        # On a long recording, the plain mode needs timestamps to start each window at a pause.
        without_timestamps = mode == "batched" or utterance_id in short_clips
        segments, _ = pipeline.transcribe(
            clips[utterance_id], without_timestamps=without_timestamps, **options
        )
        texts[utterance_id] = " ".join(segment.text for segment in segments)
    write_table(Path(text_path), texts)


if __name__ == "__main__":
    main()
