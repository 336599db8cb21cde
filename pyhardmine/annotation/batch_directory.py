"""What annotators receive: a batch for a browser, a sheet, Praat, ELAN or Label Studio.

Its layout, column names and JSON keys are documented formats. Its text is for annotators, who
need not be engineers.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from pyhardmine.annotation.page.peaks import compute_peaks
from pyhardmine.annotation.page.writer import PAGE_FILE, PageClip, write_page
from pyhardmine.annotation.records import AnnotationBatch, AnnotationTask, Clip, Verdict
from pyhardmine.common.files import write_lines
from pyhardmine.common.json_files import write_json
from pyhardmine.data.audio import Samples, encode_wav, read_audio_with_context
from pyhardmine.data.hypotheses import Word, get_word_texts
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance
from pyhardmine.formats import label_studio
from pyhardmine.formats.elan import ELAN_SUFFIX, write_elan
from pyhardmine.formats.spreadsheets import write_sheet
from pyhardmine.formats.textgrids import write_textgrid
from pyhardmine.formats.tiers import Tier

SHEET_FILE = "batch.csv"
MANIFEST_FILE = "manifest.json"
SHEET_COLUMNS = (
    "id",
    "audio",
    "seconds",
    "hypothesis",
    "suspect",
    "judgement",
    "transcript",
)
INSTRUCTIONS = {
    AnnotationTask.JUDGE: (
        "Listen to each clip. Judge it right if the hypothesis has exactly the words spoken, and "
        "wrong if it does not."
    ),
    AnnotationTask.TRANSCRIBE: (
        "Listen to each clip, and type the words spoken as its transcript, with numbers spelled "
        "out. If the hypothesis is already exact, judge it right instead."
    ),
}

_CLIPS_DIRECTORY = "clips"
_CONTEXT_DIRECTORY = "context"
_CONTEXT_SECONDS = 1.0
_SUSPECT_SCORE_THRESHOLD = 0.7
_BUILT_IN_CONVENTIONS = """\
Write every word as it is spoken, with repetitions and mistakes. Do not correct the grammar.
Spell out numbers and symbols as they are spoken.
Write only what is in the clip. The context around it is there to help you understand it.
Put a sound that is not speech in square brackets, as in [noise] or [laughter].
If nobody speaks, answer "no speech". If you cannot make out the words, answer "unintelligible"."""
_README_BODY = f"""\
Other judgements are: no speech, unintelligible, skipped. A clip left blank is not done.
Words marked as suspect are the recogniser's least certain; any other may be wrong too.
{_CONTEXT_DIRECTORY}/ has each clip with a little of the audio around it.

Unpack the whole folder. Work in any one of these ways, and send back what it names.

Browser       Open {PAGE_FILE}. It needs no internet connection. When you stop, choose "Review and
              download", and send the file that "Download answers" saves.
Spreadsheet   Fill in the columns judgement and transcript of {SHEET_FILE}, and leave the others as
              they are. To sign your work, add a column named transcriber, with your name in
              any row. Send it as xlsx, or as CSV in UTF-8.
Praat         Fill in the tier transcript or judgement of each TextGrid in {_CONTEXT_DIRECTORY}/.
              Send the TextGrids, under the same names.
ELAN          Open each .eaf file in {_CONTEXT_DIRECTORY}/, and fill in the empty annotation on
              the tier transcript or judgement. Send the .eaf files, under the same names.
Label Studio  Start it with LOCAL_FILES_SERVING_ENABLED=true and with LOCAL_FILES_DOCUMENT_ROOT set
              to this folder. Make a project with label_studio/config.xml as its labelling
              set-up. Under Settings, Cloud Storage, add this folder's clips as local files,
              without syncing. Import label_studio/tasks.json. Send an export in the format JSON."""


class _ManifestClip(msgspec.Struct, frozen=True, kw_only=True):
    """A clip in the manifest. For privacy, it names no recording or speaker."""

    id: str
    audio_path: str = msgspec.field(name="audio")
    duration: Seconds = msgspec.field(name="seconds")
    context_path: str = msgspec.field(name="context")
    context_start: Seconds
    """The time at which the clip starts in the context audio."""
    words: list[str]
    suspect_flags: list[bool] = msgspec.field(name="suspect")


def _is_suspect(word: Word) -> bool:
    return word.score is not None and word.score < _SUSPECT_SCORE_THRESHOLD


def _format_marked_hypothesis(clip: Clip) -> str:
    """Return the hypothesis with its suspect words in brackets."""
    return " ".join(
        f"[{word.text}]" if _is_suspect(word) else word.text for word in clip.hypothesis
    )


def _get_audio_path(clip: Clip) -> str:
    return f"{_CLIPS_DIRECTORY}/{clip.id}.wav"


def make_sheet_row(clip: Clip, *, judgment: str = "", transcript: str = "") -> list[str]:
    """Return the clip's cells, in the order of `SHEET_COLUMNS`."""
    has_suspect_words = any(map(_is_suspect, clip.hypothesis))
    return [
        clip.id,
        _get_audio_path(clip),
        f"{clip.duration:.2f}",
        clip.hypothesis_text,
        _format_marked_hypothesis(clip) if has_suspect_words else "",
        judgment,
        transcript,
    ]


def _format_conventions(project_conventions: str) -> str:
    """Return the built-in conventions, followed by the project's own if it has any."""
    if not project_conventions.strip():
        return _BUILT_IN_CONVENTIONS
    return (
        f"{_BUILT_IN_CONVENTIONS}\n\n"
        "This project's own conventions follow. Where they differ, they take precedence.\n"
        f"{project_conventions.strip()}"
    )


def _write_tier_files(
    context_path: Path, clip: Clip, start: Seconds, end: Seconds, context_duration: Seconds
) -> None:
    """Write a TextGrid and an ELAN file for context audio that has the clip from start to end."""
    intervals_by_tier = {
        "hypothesis": [(start, end, _format_marked_hypothesis(clip))],
        "transcript": [(start, end, "")],
        "judgement": [(start, end, "")],
    }
    write_textgrid(context_path.with_suffix(".TextGrid"), intervals_by_tier, context_duration)
    tiers = [
        Tier(name=name, intervals=intervals, type_name=name)
        for name, intervals in intervals_by_tier.items()
    ]
    write_elan(context_path.with_suffix(ELAN_SUFFIX), tiers, context_path, is_portable=True)


def _write_clip_files(
    directory: Path, clip: Clip, context_samples: Samples, clip_slice: slice, sample_rate: int
) -> PageClip:
    """Write the clip's audio, its audio with context, and the tier files for the latter."""
    page_clip = PageClip(
        id=clip.id,
        audio_path=_get_audio_path(clip),
        duration=clip.duration,
        context_path=f"{_CONTEXT_DIRECTORY}/{clip.id}.wav",
        context_start=clip_slice.start / sample_rate,
        context_duration=len(context_samples) / sample_rate,
        words=get_word_texts(clip.hypothesis),
        suspect_flags=[_is_suspect(word) for word in clip.hypothesis],
        peaks=compute_peaks(context_samples, sample_rate),
    )
    clip_path = directory / page_clip.audio_path
    clip_path.write_bytes(encode_wav(context_samples[clip_slice], sample_rate))
    context_path = directory / page_clip.context_path
    context_path.write_bytes(encode_wav(context_samples, sample_rate))
    end = clip_slice.stop / sample_rate
    _write_tier_files(context_path, clip, page_clip.context_start, end, page_clip.context_duration)
    return page_clip


def _write_manifest(path: Path, batch: AnnotationBatch, page_clips: Sequence[PageClip]) -> None:
    entries = [
        _ManifestClip(
            id=clip.id,
            audio_path=clip.audio_path,
            duration=clip.duration,
            context_path=clip.context_path,
            context_start=clip.context_start,
            words=clip.words,
            suspect_flags=clip.suspect_flags,
        )
        for clip in page_clips
    ]
    write_json(path, {"format": 1, "batch": batch.name, "task": batch.task, "clips": entries})


def _write_label_studio_files(directory: Path, batch: AnnotationBatch) -> None:
    is_transcription = batch.task is AnnotationTask.TRANSCRIBE
    judgments = [Verdict.RIGHT, Verdict.WRONG, Verdict.NO_SPEECH, Verdict.UNINTELLIGIBLE]
    if is_transcription:
        judgments.remove(Verdict.WRONG)  # the annotator corrects the transcript instead
    config = label_studio.format_labeling_config(
        INSTRUCTIONS[batch.task], judgments, has_transcript=is_transcription
    )
    write_lines(directory / "config.xml", [config])
    tasks = [
        label_studio.make_task(
            clip_id=clip.id,
            audio_path=_get_audio_path(clip),
            marked_hypothesis=_format_marked_hypothesis(clip),
            prefilled_transcript=clip.hypothesis_text if is_transcription else None,
        )
        for clip in batch.clips
    ]
    write_json(directory / "tasks.json", tasks)


def write_batch_directory(
    directory: Path,
    batch: AnnotationBatch,
    clip_audio: Sequence[Utterance],
    *,
    conventions: str = "",
) -> None:
    """Write all files of a batch.

    The sheet is written last, so a directory without one is incomplete and was never sent.

    Args:
        directory: The batch's directory.
        batch: The clips to present.
        clip_audio: The audio of each clip, as an utterance with the clip's id.
        conventions: The project's transcription conventions, as plain text.
    """
    for name in (_CLIPS_DIRECTORY, _CONTEXT_DIRECTORY):
        (directory / name).mkdir(parents=True, exist_ok=True)
    clips = {clip.id: clip for clip in batch.clips}
    page_clips_by_id = {}
    # The audio arrives in recording order, so that each recording is opened once.
    for utterance, context_samples, clip_slice, sample_rate in read_audio_with_context(
        clip_audio, _CONTEXT_SECONDS
    ):
        clip = clips[utterance.id]
        page_clips_by_id[clip.id] = _write_clip_files(
            directory, clip, context_samples, clip_slice, sample_rate
        )
    page_clips = [page_clips_by_id[clip.id] for clip in batch.clips]
    all_conventions = _format_conventions(conventions)
    _write_manifest(directory / MANIFEST_FILE, batch, page_clips)
    write_page(directory, batch, page_clips, conventions=all_conventions)
    _write_label_studio_files(directory / "label_studio", batch)
    write_lines(
        directory / "README.txt",
        [INSTRUCTIONS[batch.task], _README_BODY, "", "Conventions", "", all_conventions],
    )
    write_sheet(directory / SHEET_FILE, [SHEET_COLUMNS, *map(make_sheet_row, batch.clips)])
