"""Decoding a long utterance as its segments of speech, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from msgspec.structs import replace

from pyhardmine.data.audio import convert_to_mono, iterate_resampled_blocks, open_audio
from pyhardmine.data.data_directory import MAX_SEGMENT_SECONDS
from pyhardmine.data.hypotheses import Hypotheses, Word
from pyhardmine.data.sources import parse_source
from pyhardmine.data.utterances import Utterance, Utterances, make_segment_id
from pyhardmine.data.vad import (
    VAD_SAMPLE_RATE,
    SpeechDetector,
    SpeechProbabilities,
    find_speech_between,
)
from pyhardmine.decoding.metadata import COMBINATION_FILE
from pyhardmine.recognizers.protocols import Recognizer

MAX_WHOLE_SECONDS = 60
MAX_MERGED_SECONDS = 28
MAX_MERGED_PAUSE_SECONDS = 1.5


def needs_whole_sentences(recognizer: Recognizer) -> bool:
    """Return whether a model runs a pretrained recognizer, which errs far more on fragments."""
    is_combination = (recognizer.model_directory / COMBINATION_FILE).exists()
    return is_combination or recognizer.lang_directory is None


def merge_segments(segments: Iterable[Utterance]) -> list[Utterance]:
    """Join one speaker's consecutive segments across short pauses, up to `MAX_MERGED_SECONDS`.

    Their ids must come from `make_segment_id`.
    """
    merged: list[Utterance] = []
    for segment in sorted(segments, key=attrgetter("recording", "start")):
        previous = merged[-1] if merged else None
        if (
            previous is None
            or (previous.recording, previous.speaker) != (segment.recording, segment.speaker)
            or not 0 <= segment.start - previous.end <= MAX_MERGED_PAUSE_SECONDS
            or segment.end - previous.start > MAX_MERGED_SECONDS
        ):
            merged.append(segment)
            continue
        prefix = previous.id.rsplit("-", 2)[0]
        merged[-1] = replace(
            previous,
            id=make_segment_id(prefix, previous.start, segment.end),
            end=segment.end,
            duration=round(segment.end - previous.start, 3),
        )
    return merged


def _compute_speech_probabilities(source: str) -> SpeechProbabilities:
    detector = SpeechDetector()
    channel = parse_source(source).channel
    with open_audio(source) as decoder:
        for block in iterate_resampled_blocks(decoder, VAD_SAMPLE_RATE):
            detector.add_samples(convert_to_mono(block, channel))
    return detector.get_probabilities()


def split_long_utterances(utterances: Utterances) -> dict[str, list[Utterance]]:
    """Return the segments of speech of each utterance over `MAX_WHOLE_SECONDS`."""
    by_source = defaultdict(list)
    for utterance in utterances.values():
        if utterance.duration > MAX_WHOLE_SECONDS:
            by_source[utterance.source].append(utterance)
    segments = {}
    for source, long_utterances in by_source.items():
        probabilities = _compute_speech_probabilities(source)
        for utterance in long_utterances:
            intervals = find_speech_between(
                probabilities, utterance.start, utterance.resolved_end, MAX_SEGMENT_SECONDS
            )
            segments[utterance.id] = [
                replace(
                    utterance,
                    id=make_segment_id(utterance.id, start, end),
                    start=start,
                    end=end,
                    duration=round(end - start, 3),
                    text=None,
                )
                for start, end in intervals
            ]
    return segments


def join_hypotheses(
    hypotheses: Hypotheses, utterances: Utterances, segments: Mapping[str, Sequence[Utterance]]
) -> dict[str, list[Word]]:
    """Replace the hypotheses of `split_long_utterances`'s segments by those of their utterances."""
    joined = {key: hypotheses[key] for key in utterances if key in hypotheses}
    for utterance_id, utterance_segments in segments.items():
        joined[utterance_id] = [
            replace(word, start=word.start + segment.start - utterances[utterance_id].start)
            for segment in utterance_segments
            for word in hypotheses.get(segment.id, [])
        ]
    return joined
