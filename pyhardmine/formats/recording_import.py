"""Turning audio files into utterances: by channel, by the user's turns, or at pauses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.data.channels import AudioSummary, ChannelSummary, have_same_speech, scan_audio
from pyhardmine.data.measurement import fit_segment
from pyhardmine.data.sources import get_channel_indices, get_channel_suffix, make_kaldi_source
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import END_OF_RECORDING, Utterance, make_segment_id
from pyhardmine.data.vad import Interval, find_speech_between
from pyhardmine.formats.segmentations import Turn

MAX_COPY_LENGTH_DIFFERENCE = 10
"""In steps of the envelope. An encoder adds a little silence to a copy."""


@dataclass(frozen=True, kw_only=True)
class AudioFile:
    """An audio file, with what the user supplied for it.

    Attributes:
        turns: Its segmentation, if it has one.
        text: The transcript of the whole file, if it has one.
    """

    path: Path
    id: str
    turns: Sequence[Turn] | None = None
    text: str | None = None

    @property
    def channel_indices(self) -> dict[str, int]:
        """The channels that the turns name. It is empty if they describe the mix of all."""
        return get_channel_indices({turn.channel for turn in self.turns or [] if turn.channel})


@dataclass(frozen=True, kw_only=True)
class _Recording:
    id: str
    source: str
    duration: Seconds
    summary: ChannelSummary
    turns: Sequence[Turn] | None
    text: str | None

    def find_speech(self, start: Seconds, end: Seconds, max_seconds: Seconds) -> list[Interval]:
        probabilities = self.summary.speech_probabilities
        return find_speech_between(probabilities, start, min(end, self.duration), max_seconds)


@dataclass(kw_only=True)
class RecordingImporter:
    """Accumulates the utterances of audio files, and the reason for skipping anything else.

    Attributes:
        max_segment_seconds: Longer audio is cut at pauses. None cuts nothing.
        segments_path: The file that all turns come from, if there is one.
        keeps_copies: Whether to import a file that duplicates another.
        durations: That of each readable file, by id.
        audio_seconds: Their sum, in which each channel of a call counts separately.
    """

    max_segment_seconds: Seconds | None
    segments_path: Path | None = None
    keeps_copies: bool = False
    utterances: dict[str, Utterance] = field(default_factory=dict)
    skip_reasons: dict[str, str] = field(default_factory=dict)
    durations: dict[str, Seconds] = field(default_factory=dict)
    audio_seconds: Seconds = 0.0
    _ids_by_digest: dict[bytes, str] = field(default_factory=dict)
    _same_stem_recordings: list[tuple[Path, _Recording]] = field(default_factory=list)

    def scan_file(self, file: AudioFile) -> AudioSummary | str:
        """Decode a file, or return why it cannot be. This is thread-safe."""
        if not str(file.path).isprintable():
            return "its name has an unprintable character; rename it"
        # A transcript or a segmentation that names no channel describes the whole conversation.
        downmix = (file.text is not None or bool(file.turns)) and not file.channel_indices
        try:
            return scan_audio(
                str(file.path), downmix=downmix, detect_speech=self.max_segment_seconds is not None
            )
        except UserError as error:
            return str(error)

    def add_file(self, file: AudioFile, audio: AudioSummary | str) -> None:
        """Add each distinct channel of a file, given the result of `scan_file`, in path order."""
        if isinstance(audio, str):
            self.skip_reasons[file.id] = audio
            return
        recordings = list(_iterate_recordings(file, audio))
        self.durations[file.id] = audio.duration
        self.audio_seconds += audio.duration * len(recordings)
        stem = file.path.with_suffix("")
        self._same_stem_recordings = [
            (path, recording)
            for path, recording in self._same_stem_recordings
            if path.with_suffix("") == stem and not self.keeps_copies
        ]
        # Of channels with the same speech, the loudest is kept.
        for recording in sorted(recordings, key=lambda channel: -channel.summary.envelope.sum()):
            reason = self._find_skip_reason(recording)
            utterances = [] if reason else self._make_utterances(recording)
            if not utterances:
                default_reason = (
                    "no speech was found" if file.turns is None else "its segments are empty"
                )
                self.skip_reasons[recording.id] = reason or default_reason
                continue
            self._same_stem_recordings.append((file.path, recording))
            for utterance in utterances:
                self._add_utterance(utterance, recording.duration, file.path)

    def _find_skip_reason(self, recording: _Recording) -> str | None:
        summary = recording.summary
        if summary.is_silent:
            return "silent"
        original_id = self._ids_by_digest.setdefault(summary.digest, recording.id)
        if original_id != recording.id and not self.keeps_copies:
            return f"a duplicate of {original_id}"
        if self.segments_path is not None and not recording.turns:
            return f"not in {self.segments_path}"
        if recording.turns is None and recording.text is None:
            for _, other in self._same_stem_recordings:
                length_difference = abs(len(other.summary.envelope) - len(summary.envelope))
                if length_difference < MAX_COPY_LENGTH_DIFFERENCE and have_same_speech(
                    other.summary, summary
                ):
                    return f"the same speech as {other.id}"
        return None

    def _make_utterances(self, recording: _Recording) -> list[Utterance]:
        max_seconds = self.max_segment_seconds
        turns = recording.turns
        if turns is None:
            if max_seconds is None:
                return [
                    Utterance(
                        recording.id,
                        recording.id,
                        recording.id,
                        recording.source,
                        text=recording.text,
                    )
                ]
            segments = recording.find_speech(0, recording.duration, max_seconds)
            turns = [Turn(start, end) for start, end in segments]
            max_seconds = None
        return [
            utterance for turn in turns for utterance in _convert_turn(turn, recording, max_seconds)
        ]

    def _add_utterance(self, utterance: Utterance, recording_seconds: Seconds, path: Path) -> None:
        fitted = fit_segment(utterance, recording_seconds)
        if isinstance(fitted, str):
            self.skip_reasons[utterance.id] = fitted
        elif self.utterances.setdefault(fitted.id, fitted) != fitted:
            raise UserError(f"{self.segments_path or path}: two segments have the id {fitted.id}.")


def _iterate_recordings(file: AudioFile, audio: AudioSummary) -> Iterator[_Recording]:
    """Yield one recording for each channel, or a single one if the channels are identical."""
    is_mono = len({channel.digest for channel in audio.channels}) == 1
    channel_indices = file.channel_indices
    for index, summary in enumerate(audio.channels[:1] if is_mono else audio.channels):
        turns = file.turns
        if turns and not is_mono:
            turns = [turn for turn in turns if channel_indices.get(turn.channel or "") == index]
        channel = None if is_mono else index
        yield _Recording(
            id=file.id if is_mono else file.id + get_channel_suffix(index),
            source=make_kaldi_source(file.path, channel, is_kaldi_wav=audio.is_kaldi_wav),
            duration=audio.duration,
            summary=summary,
            turns=turns,
            text=file.text,
        )


def _convert_turn(
    turn: Turn, recording: _Recording, max_seconds: Seconds | None
) -> Iterator[Utterance]:
    """Yield a turn or, if it is too long and has no id, its segments of speech."""
    name = re.sub(r"[\s\0]+", "_", turn.speaker or "")
    speaker = id_prefix = f"{recording.id}-{name}" if name else recording.id
    if turn.is_speaker_global:
        speaker, id_prefix = name, f"{name}-{recording.id}"
    intervals = [(turn.start, recording.duration if turn.end == END_OF_RECORDING else turn.end)]
    is_splittable = not turn.utterance_id and turn.text is None and turn.start < recording.duration
    if max_seconds and is_splittable and 0 <= turn.start < turn.end - max_seconds:
        intervals = recording.find_speech(turn.start, turn.end, max_seconds)
    for start, end in intervals:
        utterance_id = turn.utterance_id or make_segment_id(id_prefix, start, end)
        yield Utterance(
            utterance_id, speaker, recording.id, recording.source, start, end, text=turn.text
        )
