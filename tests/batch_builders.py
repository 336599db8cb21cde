"""Writes a batch's directory from hypotheses and durations, without a ledger."""

from helpers import make_words, write_noise_audio

from pyhardmine.annotation.batch_directory import write_batch_directory
from pyhardmine.annotation.records import AnnotationBatch, Clip
from pyhardmine.data.utterances import Utterance

RECORDING_ID = "private-recording"
SPEAKER_ID = "private-speaker"
CLIP_START_SECONDS = 2.0


def write_test_batch(directory, task, texts_and_durations, *, conventions=""):
    """Write clips that all start at one time in a recording of noise, and return the batch.

    Every word of their hypotheses is suspect.
    """
    recording_seconds = 2 * CLIP_START_SECONDS + max(seconds for _, seconds in texts_and_durations)
    audio_path = write_noise_audio(directory.parent / "noise.wav", recording_seconds, 8000)
    clips = [
        Clip(
            id=f"{task}-1-abcd-{number:04d}",
            utterance_id=f"private-utterance-{number}",
            recording_id=RECORDING_ID,
            start=CLIP_START_SECONDS,
            duration=seconds,
            hypothesis=make_words(text, 0.3),
            cost=seconds,
        )
        for number, (text, seconds) in enumerate(texts_and_durations, 1)
    ]
    clip_audio = [
        Utterance(
            clip.id,
            SPEAKER_ID,
            RECORDING_ID,
            str(audio_path),
            start=clip.start,
            end=clip.end,
            duration=clip.duration,
        )
        for clip in clips
    ]
    batch = AnnotationBatch(name=f"{task}-1", task=task, budget_seconds=None, clips=clips)
    write_batch_directory(directory, batch, clip_audio, conventions=conventions)
    return batch
