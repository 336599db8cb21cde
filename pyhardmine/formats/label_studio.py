"""Label Studio's labeling configuration, tasks and JSON export."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from pyhardmine.common.files import read_document
from pyhardmine.common.json_files import parse_json

_TRANSCRIPT_CONTROL = (
    '\n  <TextArea name="transcript" toName="audio" rows="3" maxSubmissions="1"'
    ' editable="true" transcription="true"/>'
)


class _ResultValue(msgspec.Struct):
    text: list[str] | str = ""
    choices: list[str] = []


class _ControlResult(msgspec.Struct):
    from_name: str = ""
    value: _ResultValue = msgspec.field(default_factory=_ResultValue)


class _ExportedAnnotation(msgspec.Struct):
    result: list[_ControlResult] = []
    was_cancelled: bool = False
    updated_at: str | None = None
    completed_by: int | str | dict[str, Any] | None = None


class _ExportedTask(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_ExportedAnnotation] = []


def format_labeling_config(
    instructions: str, judgments: Sequence[str], *, has_transcript: bool
) -> str:
    """Return the XML that defines a project's labeling interface.

    Args:
        instructions: The heading shown above each task.
        judgments: The options of the single-choice control.
        has_transcript: Whether to include a text box for the transcript.
    """
    choices = "".join(f'\n    <Choice value="{judgment}"/>' for judgment in judgments)
    transcript_control = _TRANSCRIPT_CONTROL if has_transcript else ""
    return f"""<View>
  <Header size="5" value="{instructions}"/>
  <Audio name="audio" value="$audio"/>
  <Text name="hypothesis" value="$marked"/>{transcript_control}
  <Choices name="judgement" toName="audio" choice="single" showInline="true">{choices}
  </Choices>
</View>"""


def make_task(
    clip_id: str, audio_path: str, marked_hypothesis: str, prefilled_transcript: str | None
) -> dict[str, object]:
    """Return the JSON object that Label Studio imports for one clip.

    Args:
        clip_id: Identifies the clip in the export.
        audio_path: Relative to Label Studio's root for local files. Its player does not accept
            `data:` URLs, so the audio cannot be embedded.
        marked_hypothesis: The text to display.
        prefilled_transcript: The initial content of the text box, if any.
    """
    audio_url = f"/data/local-files/?d={audio_path}"
    task: dict[str, object] = {
        "data": {"clip": clip_id, "audio": audio_url, "marked": marked_hypothesis}
    }
    if prefilled_transcript:
        result = {
            "from_name": "transcript",
            "to_name": "audio",
            "type": "textarea",
            "value": {"text": [prefilled_transcript]},
        }
        task["predictions"] = [{"result": [result]}]
    return task


def read_export(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Read the latest annotation of each task in a JSON export. Predictions are ignored.

    Yields:
        The task's position, counted from 1, and its `id`, `judgement` and `transcript`, named as
        in a batch sheet, with any `transcriber`. A task with only canceled annotations is
        `skipped`, and a task with no annotations is omitted.
    """
    advice = "In Label Studio, export as JSON, not JSON-MIN."
    tasks = parse_json(read_document(path), list[_ExportedTask], str(path), advice)
    for task_number, task in enumerate(tasks, 1):
        if not task.annotations:
            continue
        row = {"id": str(task.data.get("clip", "")), "judgement": "", "transcript": ""}
        submitted = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        if submitted:
            # Reversed, so that the last in the file wins a tie.
            latest = max(reversed(submitted), key=lambda annotation: annotation.updated_at or "")
            row["transcriber"] = _format_user(latest.completed_by)
            for result in latest.result:
                if result.from_name in ("judgement", "transcript"):
                    row[result.from_name] = _get_text(result.value)
        else:
            row["judgement"] = "skipped"
        yield task_number, row


def _format_user(user: int | str | dict[str, Any] | None) -> str:
    """Name a user, whom an export gives as a number or, in some editions, as an object."""
    if isinstance(user, dict):
        user = user.get("email") or user.get("id")
    if isinstance(user, int):
        return f"Label Studio user {user}"
    return str(user or "")


def _get_text(value: _ResultValue) -> str:
    content = value.choices or value.text
    text = content if isinstance(content, str) else " ".join(content)
    return text.strip()
