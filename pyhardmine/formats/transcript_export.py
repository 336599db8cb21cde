"""Writing one recording's transcript as subtitles, Whisper's JSON, a TextGrid or an ELAN file."""

import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from pyhardmine.common.files import write_atomically
from pyhardmine.common.json_files import write_json
from pyhardmine.data.hypotheses import Word, get_word_texts
from pyhardmine.data.tables import Seconds
from pyhardmine.data.text import Normalizer, list_separators
from pyhardmine.formats.elan import write_elan
from pyhardmine.formats.subtitles import Cue, write_srt, write_vtt
from pyhardmine.formats.textgrids import write_textgrid
from pyhardmine.formats.tiers import Tier, TierInterval

LINE_WIDTH = 42
MAX_CUE_SECONDS = 7
MAX_CUE_PAUSE_SECONDS = 1
MIN_CUE_SECONDS = 1
_MIN_WORD_SECONDS = 0.002
_TIME_DECIMALS = 3


@dataclass(frozen=True)
class Segment:
    """One speaker's consecutive words, timed from the start of the recording."""

    speaker: str
    start: Seconds
    end: Seconds
    words: Sequence[Word]


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """Everything that was decoded from one recording.

    Attributes:
        name: The recording's id, which the names of its own speakers start with.
        segments: From `arrange_segments`.
        media_path: Its audio or video file, unless a command produces the audio.
        is_calibrated: Whether each word's score is the probability that it is correct.
    """

    name: str
    duration: Seconds
    segments: Sequence[Segment]
    media_path: Path | None
    normalizer: Normalizer
    is_calibrated: bool

    @property
    def speakers(self) -> list[str]:
        """The speakers, in order of appearance."""
        return list(dict.fromkeys(segment.speaker for segment in self.segments))

    def get_label(self, speaker: str) -> str:
        """Return a speaker's name without the recording's."""
        return "speaker1" if speaker == self.name else speaker.removeprefix(f"{self.name}-")

    def join_words(self, words: Sequence[Word]) -> str:
        """Return words as ordinary text."""
        texts = get_word_texts(words)
        pairs = zip(list_separators(texts, self.normalizer), texts, strict=True)
        return "".join(separator + text for separator, text in pairs).strip()


def _get_end(word: Word) -> Seconds:
    return round(word.start + word.duration, _TIME_DECIMALS)


def arrange_segments(segments: Sequence[Segment]) -> list[Segment]:
    """Sort non-empty segments, and adjust times so that no speaker's words or segments overlap."""
    arranged = []
    speaker_ends: dict[str, Seconds] = {}
    for segment in sorted(segments, key=lambda segment: segment.start):
        if not segment.words:
            continue
        start = round(max(segment.start, speaker_ends.get(segment.speaker, 0)), _TIME_DECIMALS)
        position = start
        words = []
        for word in segment.words:
            word_start = round(max(word.start, position), _TIME_DECIMALS)
            word_end = max(min(_get_end(word), segment.end), word_start + _MIN_WORD_SECONDS)
            words.append(Word(word.text, word_start, word_end - word_start, word.score))
            position = _get_end(words[-1])
        speaker_ends[segment.speaker] = round(max(segment.end, position), _TIME_DECIMALS)
        arranged.append(Segment(segment.speaker, start, speaker_ends[segment.speaker], words))
    return arranged


def _split_into_cues(transcript: Transcript, words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Bisect at long pauses near the middle, until each part fits one cue."""
    pauses = [following.start - _get_end(word) for word, following in pairwise(words)]
    line_count = len(textwrap.wrap(transcript.join_words(words), _get_line_width(words)))
    is_short = line_count <= 2 and _get_end(words[-1]) - words[0].start <= MAX_CUE_SECONDS
    if not pauses or (is_short and max(pauses) <= MAX_CUE_PAUSE_SECONDS):
        yield words
        return
    middle = (len(pauses) - 1) / 2
    cut = 1 + max(
        range(len(pauses)), key=lambda index: pauses[index] - abs(index - middle) / len(pauses)
    )
    yield from _split_into_cues(transcript, words[:cut])
    yield from _split_into_cues(transcript, words[cut:])


def _get_line_width(words: Sequence[Word]) -> int:
    is_wide = unicodedata.east_asian_width(words[0].text[0]) == "W"
    return LINE_WIDTH // 2 if is_wide else LINE_WIDTH


def _wrap_text(text: str, max_width: int) -> str:
    """Break a cue into lines of about equal length."""
    line_count = len(textwrap.wrap(text, max_width))
    for width in range(max(1, len(text) // line_count), max_width + 1):
        lines = textwrap.wrap(text, width, break_long_words=" " not in text, break_on_hyphens=False)
        if len(lines) <= line_count:
            return "\n".join(lines)
    return textwrap.fill(text, max_width, break_long_words=False, break_on_hyphens=False)


def _make_cues(transcript: Transcript) -> list[Cue]:
    has_several_speakers = len(transcript.speakers) > 1
    cues = []
    for segment in transcript.segments:
        speaker = transcript.get_label(segment.speaker) if has_several_speakers else None
        for words in _split_into_cues(transcript, segment.words):
            text = _wrap_text(transcript.join_words(words), _get_line_width(words))
            cues.append(Cue(words[0].start, _get_end(words[-1]), text, speaker))
    cues.sort(key=lambda cue: cue.start)
    # A short cue stays on screen long enough to read, unless the next one starts.
    limits = [*(cue.start for cue in cues[1:]), transcript.duration]
    return [
        cue._replace(end=max(cue.end, min(cue.start + MIN_CUE_SECONDS, limit)))
        for cue, limit in zip(cues, limits, strict=False)
    ]


def _write_json(path: Path, transcript: Transcript) -> None:
    segments = []
    for index, segment in enumerate(transcript.segments):
        separators = list_separators(get_word_texts(segment.words), transcript.normalizer)
        words = [
            {
                "word": separator + word.text,
                "start": word.start,
                "end": _get_end(word),
                "probability": None if word.score is None else round(word.score, 4),
            }
            for separator, word in zip(separators, segment.words, strict=True)
        ]
        segments.append(
            {
                "id": index,
                "start": segment.start,
                "end": segment.end,
                "speaker": transcript.get_label(segment.speaker),
                "text": separators[0] + transcript.join_words(segment.words),
                "words": words,
            }
        )
    document = {
        "text": "".join(str(segment["text"]) for segment in segments),
        "segments": segments,
        "language": transcript.normalizer.language,
        "calibrated": transcript.is_calibrated,
    }
    write_json(path, document)


def _list_intervals(transcript: Transcript, speaker: str) -> list[list[TierInterval]]:
    """Return a speaker's utterances, words and word confidences."""
    segments = [segment for segment in transcript.segments if segment.speaker == speaker]
    words = [word for segment in segments for word in segment.words]
    return [
        [
            (segment.start, segment.end, transcript.join_words(segment.words))
            for segment in segments
        ],
        [(word.start, _get_end(word), word.text) for word in words],
        [
            (word.start, _get_end(word), f"{word.score:.2f}")
            for word in words
            if word.score is not None
        ],
    ]


def _write_textgrid(path: Path, transcript: Transcript) -> None:
    tiers: dict[str, list[TierInterval]] = {}
    for speaker in transcript.speakers or [transcript.name]:
        label = transcript.get_label(speaker)
        names = [label, f"{label} - words", f"{label} - confidence"]
        tiers |= dict(zip(names, _list_intervals(transcript, speaker), strict=True))
    duration = max([transcript.duration, *(segment.end for segment in transcript.segments)])
    with write_atomically(path) as temporary_path:
        write_textgrid(temporary_path, tiers, duration)


def _write_elan(path: Path, transcript: Transcript) -> None:
    tiers = []
    for speaker in transcript.speakers or [transcript.name]:
        label = transcript.get_label(speaker)
        utterances, *dependents = _list_intervals(transcript, speaker)
        parent = Tier(
            name=f"tx@{label}", intervals=utterances, type_name="transcription", participant=speaker
        )
        tiers.append(parent)
        tiers += [
            Tier(
                name=f"{kind}@{label}",
                intervals=intervals,
                type_name=kind,
                participant=speaker,
                parent=parent.name,
            )
            for kind, intervals in zip(("words", "confidence"), dependents, strict=True)
        ]
    write_elan(path, tiers, transcript.media_path)


_WRITERS: dict[str, tuple[str, Callable[[Path, Transcript], None]]] = {
    "srt": (".srt", lambda path, transcript: write_srt(path, _make_cues(transcript))),
    "vtt": (".vtt", lambda path, transcript: write_vtt(path, _make_cues(transcript))),
    "json": (".json", _write_json),
    "textgrid": (".TextGrid", _write_textgrid),
    "eaf": (".eaf", _write_elan),
}


def get_transcript_file_name(recording_id: str, format_name: str) -> str:
    """Return the name of a recording's file in one of the formats."""
    return recording_id.replace("/", "_") + _WRITERS[format_name][0]


def write_transcript(path: Path, transcript: Transcript, format_name: str) -> None:
    """Write `srt`, `vtt`, `json`, `textgrid` or `eaf`."""
    _WRITERS[format_name][1](path, transcript)
