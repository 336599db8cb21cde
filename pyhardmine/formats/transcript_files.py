"""Transcripts of one recording with times: ELAN, TextGrid, subtitles and STM, all as turns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pyhardmine.common.errors import UserError, raise_errors
from pyhardmine.data.tables import Seconds, parse_number, read_rows
from pyhardmine.formats.elan import ELAN_SUFFIX, read_elan
from pyhardmine.formats.segmentations import Turn
from pyhardmine.formats.subtitles import SRT_SUFFIX, VTT_SUFFIX, read_subtitles
from pyhardmine.formats.textgrids import TEXTGRID_SUFFIX, read_textgrid
from pyhardmine.formats.tiers import Tier, list_utterance_intervals, select_transcript_tiers

STM_SUFFIX = ".stm"
TIMED_SUFFIXES = (TEXTGRID_SUFFIX, ELAN_SUFFIX, STM_SUFFIX, VTT_SUFFIX, SRT_SUFFIX)
TRANSCRIPT_SUFFIXES = (*TIMED_SUFFIXES, ".txt", ".lab")
"""In order of precedence, where a recording has several."""

_STM_LINE = re.compile(
    r"(?P<channel>\S+)\s+(?P<speaker>\S+)\s+(?P<start>\S+)\s+(?P<end>\S+)"
    r"(?:\s+<(?!unk>)[^>\s]*>)?(?P<text>.*)"
)
_STM_ALTERNATIVES = re.compile(r"\{([^/{}]*)/[^{}]*\}")
_STM_IGNORED_TEXT = "ignore_time_segment_in_scoring"


def read_stm(path: Path) -> dict[str, list[Turn]]:
    """Read NIST's segment time marks, by recording name. Of `{ a / b }`, the first is kept."""
    turns = defaultdict(list)
    errors = []
    for line_number, recording, value in read_rows(path):
        if recording.startswith(";;"):
            continue
        match = _STM_LINE.fullmatch(value)
        start, end = (parse_number(match[name]) if match else None for name in ("start", "end"))
        if match is None or start is None or end is None:
            errors.append(f"{path}:{line_number}: expected 'file channel speaker start end text'.")
            continue
        words = _STM_ALTERNATIVES.sub(
            lambda choice: choice[1].replace("@", ""), match["text"]
        ).split()
        text = " ".join(words)
        if text and text.lower() != _STM_IGNORED_TEXT:
            turns[recording].append(
                Turn(
                    start,
                    end,
                    match["speaker"],
                    match["channel"],
                    text=text,
                    is_speaker_global=True,
                )
            )
    raise_errors(errors)
    return dict(turns)


def _convert_tiers(tiers: Sequence[Tier], origin: Seconds = 0.0) -> list[Turn]:
    turns = []
    for tier in tiers:
        # A forced aligner names its tiers `words` and `phones`, optionally after `SPEAKER - `.
        speaker = tier.participant or re.sub(r"(?i)(^| - )words$", "", tier.name)
        turns += [
            Turn(
                origin + start,
                origin + end,
                speaker or None,
                text=text,
                is_speaker_global=bool(tier.participant),
            )
            for start, end, text in list_utterance_intervals(tier)
        ]
    return turns


def _read_elan_turns(path: Path, audio_path: Path, tier_patterns: str | None) -> list[Turn]:
    tiers, media_origins = read_elan(path)
    origin = media_origins.get(audio_path.name)
    if origin is None:
        # The audio was renamed or converted after it was linked.
        origins = {
            time for name, time in media_origins.items() if Path(name).stem == audio_path.stem
        } or set(media_origins.values())
        if len(origins) > 1:
            raise UserError(
                f"{path} links media with different offsets, and {audio_path.name} is not among "
                "them. Link it in ELAN."
            )
        origin = max(origins, default=0.0)
    return _convert_tiers(select_transcript_tiers(path, tiers, tier_patterns), origin)


def read_transcript_turns(path: Path, audio_path: Path, tier_patterns: str | None) -> list[Turn]:
    """Read a file with one of the `TIMED_SUFFIXES`, with times from the start of `audio_path`."""
    suffix = path.suffix.lower()
    if suffix == ELAN_SUFFIX:
        return _read_elan_turns(path, audio_path, tier_patterns)
    if suffix == TEXTGRID_SUFFIX:
        tiers = [
            Tier(name=name, intervals=intervals) for name, intervals in read_textgrid(path).items()
        ]
        return _convert_tiers(select_transcript_tiers(path, tiers, tier_patterns))
    if suffix == STM_SUFFIX:
        return [turn for turns in read_stm(path).values() for turn in turns]
    return [Turn(cue.start, cue.end, cue.speaker, text=cue.text) for cue in read_subtitles(path)]
