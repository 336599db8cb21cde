"""Removing the words that a recognizer invented over silence, music or noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from pyhardmine.config.settings import JobSettings, SearchSettings
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import Word, read_hypotheses, write_hypotheses
from pyhardmine.data.utterances import Utterance
from pyhardmine.data.vad import VAD_SAMPLE_RATE, detect_speech
from pyhardmine.execution.executor import map_shards
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.recognizers.audio_shards import get_audio_key, make_shards
from pyhardmine.recognizers.protocols import Recognizer

TOLERANCE_SECONDS = 0.5
"""How far from detected speech a word may lie, since both its times and the detector's err."""

type SpeechSegments = Sequence[tuple[float, float]]


def select_spoken_words(words: Sequence[Word], segments: SpeechSegments) -> list[Word]:
    """Return the words that overlap a segment of speech, to within `TOLERANCE_SECONDS`."""
    return [
        word
        for word in words
        if any(
            start - word.duration - TOLERANCE_SECONDS < word.start < end + TOLERANCE_SECONDS
            for start, end in segments
        )
    ]


def _detect_shard_speech(utterances: Sequence[Utterance]) -> Mapping[str, SpeechSegments]:
    return {
        utterance.id: detect_speech(samples, max_seconds=float("inf"))
        for utterance, samples, _ in read_utterance_audio(utterances, VAD_SAMPLE_RATE)
    }


@dataclass(frozen=True, kw_only=True)
class FilterHypothesesBySpeech(Step):
    """Writes `text` and `ctm`, without the words at which no voice is detected."""

    decode_directory: Path
    dataset: Annotated[DataDirectory, KeyedBy(get_audio_key)]
    job_settings: JobSettings

    @override
    def run(self) -> None:
        hypotheses = read_hypotheses(self.decode_directory)
        shard_segments = map_shards(
            _detect_shard_speech,
            make_shards(self.dataset),
            self.output_directory,
            self.job_settings,
        )
        spoken_words = {
            utterance_id: select_spoken_words(hypotheses[utterance_id], segments)
            for segments_by_id in shard_segments
            for utterance_id, segments in segments_by_id.items()
        }
        write_hypotheses(self.output_directory, spoken_words)


def decode_spoken_words(
    recognizer: Recognizer,
    dataset: DataDirectory,
    decode_directory: Path,
    search_settings: SearchSettings,
    job_settings: JobSettings,
) -> Path:
    """Decode a dataset, and return a subdirectory with the words that lie on speech."""
    weights = recognizer.metadata.weights
    recognizer.decode(dataset, decode_directory, search_settings=search_settings, weights=weights)
    step = FilterHypothesesBySpeech(
        output_directory=decode_directory / "speech",
        decode_directory=decode_directory,
        dataset=dataset,
        job_settings=job_settings,
    )
    run_step(step)
    return step.output_directory
