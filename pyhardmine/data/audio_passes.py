"""Reading all of a dataset's audio on several threads, with a progress bar."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter

from threadpoolctl import threadpool_limits

from pyhardmine.common.messages import show_progress
from pyhardmine.data.utterances import Utterance, sum_durations

MAX_THREAD_COUNT = 8
MIN_BATCH_SECONDS = 300


def get_audio_thread_count() -> int:
    """Return how many files to decode at once."""
    return min(MAX_THREAD_COUNT, os.process_cpu_count() or 1)


def _batch_by_recording(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    """Keep each recording in one batch, so that it is decoded once."""
    batches: list[list[Utterance]] = []
    batch_seconds = float("inf")
    get_recording = attrgetter("recording")
    for _, group in groupby(sorted(utterances, key=get_recording), get_recording):
        if batch_seconds >= MIN_BATCH_SECONDS:
            batches.append([])
            batch_seconds = 0
        recording_utterances = list(group)
        batches[-1] += recording_utterances
        batch_seconds += sum_durations(recording_utterances)
    return batches


def map_audio_batches[Result](
    function: Callable[[list[Utterance]], Result], utterances: Iterable[Utterance], title: str
) -> Iterator[Result]:
    """Apply a thread-safe function to batches of measured utterances, in a fixed order."""
    batches = _batch_by_recording(utterances)
    thread_count = get_audio_thread_count()
    with threadpool_limits(1), ThreadPoolExecutor(thread_count) as executor:
        results = executor.map(function, batches, buffersize=2 * thread_count)
        yield from show_progress(results, title, len(batches))
