"""Parsing of annotators' answers from sheets, TextGrids, ELAN files and Label Studio exports."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from pyhardmine.annotation.batch_directory import MANIFEST_FILE
from pyhardmine.annotation.records import (
    AnnotationBatch,
    AnnotationSubmission,
    AnnotationTask,
    Answer,
    Clip,
    Verdict,
)
from pyhardmine.common.errors import UserError, raise_errors
from pyhardmine.common.files import compute_file_digest
from pyhardmine.formats import label_studio
from pyhardmine.formats.elan import ELAN_SUFFIX, read_elan
from pyhardmine.formats.spreadsheets import SHEET_SUFFIXES, SheetRow, read_sheet
from pyhardmine.formats.textgrids import TEXTGRID_SUFFIX, read_textgrid

_ANSWER_COLUMN_ALIASES = {
    "judgement": "judgement",
    "judgment": "judgement",
    "transcript": "transcript",
    "transcription": "transcript",
}
_READ_ONLY_COLUMNS = ("hypothesis", "suspect")
_USED_COLUMNS = {*_ANSWER_COLUMN_ALIASES, *_READ_ONLY_COLUMNS, "transcriber"}
_TIER_FILE_SUFFIXES = (TEXTGRID_SUFFIX, ELAN_SUFFIX)
_VERDICTS_BY_NAME = {verdict.value: verdict for verdict in Verdict} | {
    "skip": Verdict.SKIPPED,
    "retract": Verdict.RETRACTED,
}
# The other verdicts are also words that a clip may consist of.
_TYPED_VERDICTS = {
    "no speech": Verdict.NO_SPEECH,
    "unintelligible": Verdict.UNINTELLIGIBLE,
    "inaudible": Verdict.UNINTELLIGIBLE,
}
_PLACEHOLDER = re.compile(r"#?n/a|#(?:name\?|(?:value|ref|div/0|num|null|spill|error)!)", re.I)
_BLANK_JUDGMENTS = ("", "not done")
_CLIP_ID_AT_LINE_START = re.compile(rf"\n\W*({'|'.join(AnnotationTask)})-\d+-\w+-\d+", re.I)
# .xls and .ods are unsupported, but are included so that they are reported and not ignored.
_ANSWER_SUFFIXES = SHEET_SUFFIXES | {*_TIER_FILE_SUFFIXES, ".json", ".xls", ".ods"}
_IGNORED_NAME_PREFIXES = (".", "~$")  # hidden files, and Excel's lock files


def _tokenize(text: str) -> list[str]:
    """Split text for comparison, ignoring case, suspect-word brackets and formula escapes."""
    return re.sub(r"[\[\]]", "", text.lower()).lstrip("'").split()


def _parse_verdict(judgment: str) -> Verdict | None:
    name = " ".join(re.split(r"[\s_-]+", judgment.lower().strip(".")))
    if name in _BLANK_JUDGMENTS:
        return None
    if name not in _VERDICTS_BY_NAME:
        raise UserError(f"the judgement '{judgment}' is none of: {', '.join(Verdict)}.")
    return _VERDICTS_BY_NAME[name]


def _validate_hypothesis_unedited(row: dict[str, str], hypothesis: str) -> None:
    """Detect a correction that was typed over the hypothesis, where it would be lost."""
    if hypothesis and not any(map(str.isalpha, hypothesis)):
        return  # a spreadsheet program may have rewritten it, as it does 007
    for column in _READ_ONLY_COLUMNS:
        tokens = _tokenize(row.get(column, ""))
        if tokens and tokens != _tokenize(hypothesis):
            raise UserError(f"the {column} was edited. Move the new text to 'transcript'.")


def _parse_answer(
    row: dict[str, str], task: AnnotationTask, clip: Clip, *, is_prefilled: bool
) -> Answer | None:
    """Return the row's answer, or None if the clip is not done.

    With `is_prefilled`, the transcript started as the hypothesis, and counts only if it changed.
    """
    judgment = row.get("judgement", "")
    transcript = row.get("transcript", "")
    if _CLIP_ID_AT_LINE_START.search(transcript):
        raise UserError("an open quote makes the rows below part of this transcript. Close it.")
    verdict = _parse_verdict(judgment)
    if verdict is Verdict.RETRACTED:
        return Answer(verdict)
    hypothesis = clip.hypothesis_text
    if is_prefilled and " ".join(transcript.split()) == hypothesis:
        transcript = ""
    if _PLACEHOLDER.fullmatch(transcript.strip()):
        raise UserError(
            f"the transcript '{transcript}' is not speech. Type the words, or clear it."
        )
    typed_verdict = _TYPED_VERDICTS.get(" ".join(re.findall(r"[^\W_]+", transcript.lower())))
    if typed_verdict is not None and verdict is not Verdict.RIGHT:
        return Answer(typed_verdict)

    if not transcript:
        _validate_hypothesis_unedited(row, hypothesis)
        requires_transcript = verdict is Verdict.CORRECTED or (
            verdict is Verdict.WRONG and task is AnnotationTask.TRANSCRIBE
        )
        if verdict is None or requires_transcript:
            return None
        return Answer(verdict)
    if verdict in (None, Verdict.WRONG, Verdict.CORRECTED):
        return Answer(Verdict.CORRECTED, transcript)
    if verdict is Verdict.RIGHT and _tokenize(transcript) == _tokenize(hypothesis):
        return Answer(verdict)
    raise UserError(f"it has a transcript, but is marked '{judgment}'. Keep one of the two.")


def _read_tier_row(path: Path) -> dict[str, str]:
    """Return a TextGrid or ELAN file as a row: its tiers are the columns, and its stem the id."""
    row = {"id": path.stem}
    if path.suffix.lower() == ELAN_SUFFIX:
        document = read_elan(path)
        tiers = {tier.name: tier.intervals for tier in document.tiers}
    else:
        tiers = read_textgrid(path)
    for tier_name, intervals in tiers.items():
        row.setdefault(tier_name.lower(), " ".join(text for _, _, text in intervals))
    return row


def _is_label_studio_export(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _read_answer_rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's location, for error messages, and its cells by canonical column name."""
    if _is_label_studio_export(path):
        for task_number, row in label_studio.read_export(path):
            yield f"{path}: task {task_number}", row
        return
    rows: Iterable[SheetRow]
    if path.suffix.lower() in _TIER_FILE_SUFFIXES:
        rows = [(1, _read_tier_row(path))]
    else:
        rows = read_sheet(path, ["id"], _USED_COLUMNS.__contains__)
    for line_number, row in rows:
        if "annotation_id" in row:
            raise UserError(f"{path} is Label Studio's CSV. Export as JSON instead.")
        if row.keys().isdisjoint(_ANSWER_COLUMN_ALIASES):
            raise UserError(
                f"{path} has no column or tier 'judgement' or 'transcript'. Restore it."
            )
        answer_cells = {
            column: row[alias] for alias, column in _ANSWER_COLUMN_ALIASES.items() if row.get(alias)
        }
        yield f"{path}:{line_number}", row | answer_cells


def _find_answer_files(directory: Path, ledger_directory: Path) -> list[Path]:
    """Return the files in and below `directory` that could hold answers, oldest first."""
    paths = [
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in _ANSWER_SUFFIXES
        and path.name != MANIFEST_FILE
        and path.parent.name != ledger_directory.name
        and not any(
            part.startswith(_IGNORED_NAME_PREFIXES) for part in path.relative_to(directory).parts
        )
        and path.is_file()
    ]
    return sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path))


def _fill_in_transcriber(
    answers: dict[str, Answer], names: set[str], default_name: str
) -> dict[str, Answer]:
    """Name the transcriber of every answer. A file with one name in any row is all theirs."""
    name = next(iter(names)) if len(names) == 1 else default_name
    return {
        clip_id: replace(answer, transcriber=answer.transcriber or name)
        for clip_id, answer in answers.items()
    }


def read_answer_files(
    path: Path, batches: Sequence[AnnotationBatch], ledger_directory: Path, transcriber: str = ""
) -> list[AnnotationSubmission]:
    """Read the answers in a file, or in all files below a directory.

    Args:
        path: A sheet, TextGrid, ELAN file or Label Studio export, or a directory of them.
        batches: Every batch that was sent.
        ledger_directory: Where `batches` are stored. Its files are not answer files.
        transcriber: Who gave the answers, where the files do not say.

    Returns:
        One submission for each file that has answers, from the oldest to the newest.

    Raises:
        UserError: Any row is invalid. The message lists all such rows.
    """
    clips = {clip.id: (batch.task, clip) for batch in batches for clip in batch.clips}
    submissions = []
    errors = []
    for file in _find_answer_files(path, ledger_directory) if path.is_dir() else [path]:
        answers: dict[str, Answer] = {}
        names = set()
        is_prefilled = _is_label_studio_export(file)
        for location, row in _read_answer_rows(file):
            clip_id = row["id"].lower()
            error_prefix = f"{location}: {row['id'] or 'a row without an id'}"
            if clip_id not in clips:
                if row.get("judgement") or row.get("transcript"):
                    errors.append(f"{error_prefix}: no batch in {ledger_directory} has this id.")
                continue
            if name := " ".join(row.get("transcriber", "").split()):
                names.add(name)
            task, clip = clips[clip_id]
            try:
                answer = _parse_answer(row, task, clip, is_prefilled=is_prefilled)
            except UserError as error:
                errors.append(f"{error_prefix}: {error}")
                continue
            if answer is None:
                continue
            answer = replace(answer, transcriber=name, answered_at=row.get("answered_at", ""))
            if not answers.setdefault(clip_id, answer).has_same_content(answer):
                errors.append(
                    f"{error_prefix}: an earlier row has another answer for it. Keep one."
                )
        if answers:
            submission = AnnotationSubmission(
                source=file.name,
                answers=_fill_in_transcriber(answers, names, transcriber.strip()),
                digest=compute_file_digest(file),
                modified_ns=file.stat().st_mtime_ns,
            )
            submissions.append(submission)
    raise_errors(errors)
    return submissions
