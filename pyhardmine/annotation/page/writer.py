"""Writing the page, with its scripts and its style sheet, into a batch's directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pyhardmine.annotation.records import AnnotationBatch, AnnotationTask
from pyhardmine.common.files import write_lines
from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.tables import Seconds

if TYPE_CHECKING:
    import jinja2
else:
    jinja2 = import_lazily("jinja2")

PAGE_FILE = "index.html"

_ASSET_OUTPUT_DIRECTORY = "page"
_ASSET_SOURCE_DIRECTORY = Path(__file__).with_name("assets")
_TEMPLATE_PATH = Path(__file__).with_name("template.html")


class PageClip(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """All that the page has of a clip. Nothing in it identifies a recording or a speaker.

    Attributes:
        audio_path: The clip's audio, relative to the page.
        context_path: The clip with the audio around it, relative to the page.
        context_start: The time at which the clip starts in the context audio.
        suspect_flags: Whether to highlight each of `words`.
        peaks: The waveform of the context audio, from `compute_peaks`.
    """

    id: str
    audio_path: str
    duration: Seconds
    context_path: str
    context_start: Seconds
    context_duration: Seconds
    words: list[str]
    suspect_flags: list[bool]
    peaks: bytes


def write_page(
    directory: Path, batch: AnnotationBatch, clips: Sequence[PageClip], *, conventions: str
) -> None:
    """Write `index.html`, and its scripts and style sheet under `page/`.

    Args:
        directory: The batch's directory.
        batch: Gives the page its name and its task.
        clips: In the order that they are presented.
        conventions: Plain text, to show beside the clips.
    """
    asset_directory = directory / _ASSET_OUTPUT_DIRECTORY
    asset_directory.mkdir(parents=True, exist_ok=True)
    for source_path in _ASSET_SOURCE_DIRECTORY.iterdir():
        source_path.copy_into(asset_directory)
    template = jinja2.Template(_TEMPLATE_PATH.read_text("utf-8"), autoescape=True, trim_blocks=True)
    page = template.render(
        batch_name=batch.name,
        is_transcription=batch.task is AnnotationTask.TRANSCRIBE,
        clips=msgspec.to_builtins(clips),
        conventions=conventions,
        asset_directory=_ASSET_OUTPUT_DIRECTORY,
    )
    write_lines(directory / PAGE_FILE, [page])
