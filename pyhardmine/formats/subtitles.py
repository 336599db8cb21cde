"""SubRip (SRT) and WebVTT subtitles."""

import html
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_document, write_lines
from pyhardmine.data.tables import Seconds, parse_time

SRT_SUFFIX = ".srt"
VTT_SUFFIX = ".vtt"

_TIMING = re.compile(r"\s*(?P<start>\S+?)\s*-->\s*(?P<end>\S+)")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
_MARKUP = re.compile(
    r"</?(?:[ibucv]|font|ruby|lang|span|br)(?:[ ./][^>]*)?>|<rt>.*?</rt>|<[\d:.]+>|\{\\[^}]*\}",
    re.IGNORECASE,
)
_SPEAKER_LABEL = re.compile(
    r"(?:>> *|- *)?(?:\[(?P<bracketed>[^\]]{1,40})\]:|(?P<name>[^\W\d][\w .'-]{0,39}):) +"
)
_DIALOGUE_DASH = re.compile(r"^[-–] *(?=\d)")


class Cue(NamedTuple):
    """One subtitle. Its text may have line breaks."""

    start: Seconds
    end: Seconds
    text: str
    speaker: str | None = None


def _iterate_cues(path: Path) -> Iterator[Cue]:
    """Yield cues with their markup. A cue's text ends at a blank line, or at the next cue."""
    lines = read_document(path).split("\n")
    timing_indices = [index for index, line in enumerate(lines) if "-->" in line]
    if not timing_indices and any(line.strip() not in ("", "WEBVTT") for line in lines):
        raise UserError(f"{path} has no line such as '00:00:01,000 --> 00:00:02,500', so no cues.")
    for index, next_index in zip(timing_indices, [*timing_indices[1:], len(lines)], strict=False):
        match = _TIMING.match(lines[index])
        start, end = (parse_time(match[name]) if match else None for name in ("start", "end"))
        if start is None or end is None:
            raise UserError(
                f"{path}:{index + 1}: expected times such as 00:00:01,000 --> 00:00:02,500."
            )
        text_lines = [line.strip() for line in lines[index + 1 : next_index]]
        if next_index < len(lines) and text_lines and text_lines[-1].isdecimal():
            text_lines.pop()  # the next cue's number
        text = "\n".join(text_lines)
        if path.suffix.lower() == VTT_SUFFIX:
            # What follows a blank line is a comment, or the next cue's identifier.
            text = re.split(
                r"\n\nNOTE\b|\n\n.+\Z" if next_index < len(lines) else r"\n\nNOTE\b", f"\n{text}"
            )[0]
        yield Cue(start, end, text.strip())


def _clean_cue(cue: Cue, *, has_labels: bool) -> Cue:
    speakers = {html.unescape(name).strip() for name in _VOICE.findall(cue.text)}
    lines = []
    for line in html.unescape(_MARKUP.sub("", re.sub("<br */?>", "\n", cue.text))).split("\n"):
        label = _SPEAKER_LABEL.match(line)
        if label and (has_labels or label["bracketed"] or label["name"].isupper()):
            speakers.add(label["bracketed"] or label["name"])
            lines.append(line[label.end() :])
        else:
            lines.append(_DIALOGUE_DASH.sub("", line))
    speaker = speakers.pop() if len(speakers) == 1 else None
    return Cue(cue.start, cue.end, " ".join(" ".join(lines).split()), speaker)


def read_subtitles(path: Path) -> list[Cue]:
    """Read the cues that have text, without markup or speaker labels.

    Words before a colon are a label if they are in capitals, or if most cues start with one.
    """
    cues = list(_iterate_cues(path))
    label_count = sum(_SPEAKER_LABEL.match(cue.text) is not None for cue in cues)
    has_labels = label_count > max(1, len(cues) / 2)
    cleaned_cues = (_clean_cue(cue, has_labels=has_labels) for cue in cues)
    return [cue for cue in cleaned_cues if cue.text]


def _format_timing(cue: Cue, decimal_mark: str) -> str:
    times = []
    for time in (cue.start, cue.end):
        seconds, milliseconds = divmod(round(time * 1000), 1000)
        clock = f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
        times.append(f"{clock}{decimal_mark}{milliseconds:03d}")
    return " --> ".join(times)


def write_srt(path: Path, cues: Sequence[Cue]) -> None:
    """Write SubRip, which has no field for the speaker, so that is a label in brackets."""
    blocks = []
    for number, cue in enumerate(cues, 1):
        text = cue.text if cue.speaker is None else f"[{cue.speaker}]: {cue.text}"
        # SubRip has no escapes, so what a player would take for markup is replaced.
        plain_text = text.translate(str.maketrans("<>{}", "\u2039\u203a()"))
        blocks.append(f"{number}\n{_format_timing(cue, ',')}\n{plain_text}\n")
    write_lines(path, blocks)


def write_vtt(path: Path, cues: Sequence[Cue]) -> None:
    """Write WebVTT, with each speaker as a voice."""
    blocks = ["WEBVTT\n"]
    for cue in cues:
        voice = "" if cue.speaker is None else f"<v {html.escape(cue.speaker, quote=False)}>"
        blocks.append(f"{_format_timing(cue, '.')}\n{voice}{html.escape(cue.text, quote=False)}\n")
    write_lines(path, blocks)
