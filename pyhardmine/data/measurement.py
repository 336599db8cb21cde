"""Measuring durations and sample rates, and finding the utterances that cannot be used."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_count, show_progress
from pyhardmine.data.audio import measure_audio, validate_channel
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.sources import (
    make_kaldi_source,
    make_source_absolute,
    parse_source,
    select_channel,
)
from pyhardmine.data.table_set import CHANNEL_TABLE
from pyhardmine.data.tables import Seconds, read_table, write_table
from pyhardmine.data.utterances import END_OF_RECORDING, Utterance, Utterances

logger = logging.getLogger(__name__)

MIN_UTTERANCE_SECONDS = 0.1
MAX_UTTERANCE_SECONDS = 600.0
MAX_OVERSHOOT_SECONDS = 0.5
"""How far past its recording's end a segment may extend, as in Kaldi's extract-segments."""

_CHANNEL_INDICES = {"A": 0, "B": 1}


@dataclass(frozen=True)
class _RecordingHeader:
    source: str
    duration: Seconds
    sample_rate: int


@dataclass
class MeasuredDataset:
    """The result of measuring a set of utterances.

    Attributes:
        utterances: The usable utterances, with durations and sources that Kaldi can read.
        sample_rates: The rate in Hz by recording id.
        skipped: The reason by id for each utterance that cannot be used.
    """

    utterances: dict[str, Utterance] = field(default_factory=dict)
    sample_rates: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def skip_utterance(self, utterance_id: str, reason: str) -> None:
        """Move an utterance to `skipped`."""
        self.skipped[utterance_id] = reason
        del self.utterances[utterance_id]

    def write(self, directory: Path) -> None:
        """Write a data directory with the additional tables `reco2rate` and `skipped`."""
        write_data_directory(directory, self.utterances)
        if not self.utterances:
            write_table(directory / "wav.scp", {})
        recordings = {utterance.recording for utterance in self.utterances.values()}
        sample_rates = {recording: self.sample_rates[recording] for recording in recordings}
        write_table(directory / "reco2rate", sample_rates)
        write_table(directory / "skipped", self.skipped)
        if self.skipped:
            utterance_id, reason = min(self.skipped.items())
            logger.warning(
                "%s cannot be used (%s: %s). %s lists them.",
                format_count(len(self.skipped), "utterance"),
                utterance_id,
                reason,
                directory / "skipped",
            )


def measure_utterances(
    utterances: Utterances,
    directory: Path,
    audio_root: Path,
    max_seconds: Seconds = MAX_UTTERANCE_SECONDS,
) -> MeasuredDataset:
    """Open every recording once, and fit each utterance to its recording.

    Args:
        utterances: The utterances as the user supplied them.
        directory: Their origin, for messages and for its `reco2file_and_channel` table.
        audio_root: The base of relative paths in wav.scp entries.
        max_seconds: A longer utterance is skipped.

    Raises:
        UserError: No utterance can be used.
    """
    sources = {
        utterance.recording: make_source_absolute(utterance.source, audio_root)
        for utterance in utterances.values()
    }
    headers = _read_headers(sources, directory)
    result = MeasuredDataset()
    for utterance_id, utterance in utterances.items():
        header = headers[utterance.recording]
        if isinstance(header, str):
            result.skipped[utterance_id] = header
            continue
        result.sample_rates[utterance.recording] = header.sample_rate
        fitted = fit_segment(utterance, header.duration, max_seconds)
        if isinstance(fitted, str):
            result.skipped[utterance_id] = fitted
        else:
            result.utterances[utterance_id] = replace(fitted, source=header.source)
    if not result.utterances:
        utterance_id, reason = min(result.skipped.items())
        advice = ""
        if reason.endswith("does not exist"):
            advice = " If the audio has moved, give --replace-path OLD=NEW."
        raise UserError(
            f"{directory}: no utterance can be used. The first, {utterance_id}: {reason}.{advice}"
        )
    return result


def fit_segment(
    utterance: Utterance, recording_seconds: Seconds, max_seconds: Seconds = MAX_UTTERANCE_SECONDS
) -> Utterance | str:
    """Return `utterance` clipped to its recording with its duration, or the reason to skip it."""
    start = utterance.start
    end = utterance.end
    if not 0 <= start < recording_seconds:
        return f"starts at {start:g} s, but {utterance.recording} is {recording_seconds:.2f} s long"
    if end > recording_seconds + MAX_OVERSHOOT_SECONDS:
        return f"ends at {end:g} s, but {utterance.recording} is {recording_seconds:.2f} s long"
    end = recording_seconds if end == END_OF_RECORDING else min(end, recording_seconds)
    duration = round(end - start, 3)
    if duration < MIN_UTTERANCE_SECONDS:
        return f"lasts {duration:g} s, under the minimum of {MIN_UTTERANCE_SECONDS:g} s"
    if duration > max_seconds:
        return f"lasts {duration:g} s, over the limit of {max_seconds:g} s; cut it with segments"
    if utterance.is_whole_recording:
        return replace(utterance, duration=duration)
    return replace(utterance, end=end, duration=duration)


def _read_headers(sources: dict[str, str], directory: Path) -> dict[str, _RecordingHeader | str]:
    """Return each recording's header, or the reason that it cannot be read."""
    channel_table_path = directory / CHANNEL_TABLE
    channel_table = read_table(channel_table_path) if channel_table_path.exists() else {}
    channels = [
        _CHANNEL_INDICES.get(channel_table.get(recording, "")[-1:]) for recording in sources
    ]
    with ThreadPoolExecutor() as executor:
        headers = executor.map(_read_header, sources.values(), channels)
        return dict(zip(sources, show_progress(headers, str(directory), len(sources)), strict=True))


def _read_header(source: str, default_channel: int | None) -> _RecordingHeader | str:
    path, channel = parse_source(source)
    try:
        info = measure_audio(source)
        validate_channel(source, info.channel_count)
    except UserError as error:
        return str(error)
    if channel is None and default_channel is not None and info.channel_count > 1:
        source = select_channel(source, default_channel)
    elif path is not None:
        source = make_kaldi_source(path, channel, is_kaldi_wav=info.is_kaldi_wav)
    return _RecordingHeader(source, info.duration, info.sample_rate)
