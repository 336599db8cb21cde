"""Retracting and approving answers, and cancelling, rebuilding and reviewing batches."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pyhardmine.annotation.batch_directory import write_batch_directory
from pyhardmine.annotation.clip_search import ClipSearch, get_sources
from pyhardmine.annotation.clips import ClipRequest
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.ledger_state import LedgerState
from pyhardmine.annotation.overlay import make_clip_utterance
from pyhardmine.annotation.records import AnnotationBatch, AnnotationSubmission, Answer
from pyhardmine.annotation.signatures import make_clip_audio
from pyhardmine.annotation.transcriber_quality import UNNAMED_TRANSCRIBER
from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_count, format_names
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterances

logger = logging.getLogger(__name__)


class CancellationResult(NamedTuple):
    """The unanswered clips that a cancellation released, and their paid seconds."""

    clip_count: int
    seconds: Seconds


def _get_batch(ledger: Ledger, state: LedgerState, name: str) -> AnnotationBatch:
    """Return the batch with a name, which may be given as the path of its directory."""
    batches = {batch.name: batch for batch in state.batches}
    if batch := batches.get(Path(name).name.lower()):
        return batch
    raise UserError(
        f"{ledger.directory} has no batch {name}. It has: {format_names(batches) or 'none'}."
    )


def _parse_clip_ids(ledger: Ledger, state: LedgerState, names: Sequence[str]) -> set[str]:
    """Return the clips that some clip ids and batch names stand for."""
    clip_ids: set[str] = set()
    batches = {batch.name: batch for batch in state.batches}
    for name in names:
        if batch := batches.get(Path(name).name.lower()):
            clip_ids.update(clip.id for clip in batch.clips)
        elif name.lower() in state.clips:
            clip_ids.add(name.lower())
        else:
            raise UserError(f"{ledger.directory} has no clip or batch {name}. Check the id.")
    return clip_ids


def retract_answers(
    ledger: Ledger,
    names: Sequence[str] = (),
    *,
    transcriber: str | None = None,
    source: str | None = None,
) -> int:
    """Withdraw the answers that meet every given condition, and return their number.

    Any earlier answer for the same clip counts again.

    Args:
        ledger: Keeps the answers on record.
        names: Clip ids and batch names.
        transcriber: The name of whoever gave the answers.
        source: The name of the file that they came in.
    """
    if not names and transcriber is None and source is None:
        raise UserError("Say which answers to retract: give clips, --transcriber or --file.")
    state = ledger.read_state()
    clip_ids = _parse_clip_ids(ledger, state, names) if names else set(state.clips)
    retracted: dict[str, set[Answer]] = {}
    for submission in state.submissions:
        if source is not None and submission.source != Path(source).name:
            continue
        for clip_id, answer in submission.answers.items():
            name = answer.transcriber or UNNAMED_TRANSCRIBER
            is_by_transcriber = transcriber is None or name.casefold() == transcriber.casefold()
            history = state.histories.get(clip_id, [])
            if clip_id in clip_ids and is_by_transcriber and answer in history:
                # The same answer may also have been imported without its transcriber's name.
                copies = (answer, replace(answer, transcriber=""))
                retracted.setdefault(clip_id, set()).update(set(copies) & set(history))
    if not retracted:
        raise UserError(f"{ledger.directory} has no such answer, or it is retracted already.")
    answers = {clip_id: sorted(items, key=repr) for clip_id, items in retracted.items()}
    ledger.record_decision(AnnotationSubmission(source="retraction", retracted=answers))
    return sum(map(len, answers.values()))


def approve_answers(ledger: Ledger, names: Sequence[str]) -> int:
    """Release the held answers of some clips or batches for training, and return their number."""
    state = ledger.read_state()
    clip_ids = _parse_clip_ids(ledger, state, names)
    keys = [label.key for label, _ in state.list_held_answers() if label.clip.id in clip_ids]
    if not keys:
        raise UserError(f"No answer for {format_names(names)} is held.")
    ledger.record_decision(AnnotationSubmission(source="approval", approved=keys))
    return len(keys)


def cancel_batch(ledger: Ledger, name: str) -> CancellationResult:
    """Release the budget and the audio of a batch's unanswered clips. Its answers are kept."""
    batch_directory = ledger.get_sheet_path(_get_batch(ledger, ledger.read_state(), name)).parent
    if batch_directory.exists():
        ledger.import_answers(batch_directory)
    state = ledger.read_state()
    clips = [
        clip
        for clip in _get_batch(ledger, state, name).clips
        if not state.is_answered(clip.id) and clip.id not in state.cancelled_ids
    ]
    if not clips:
        raise UserError(f"Every clip of {name} is answered or cancelled already.")
    clip_ids = [clip.id for clip in clips]
    ledger.record_decision(AnnotationSubmission(source="cancellation", cancelled_ids=clip_ids))
    return CancellationResult(len(clips), sum(clip.cost for clip in clips))


def rebuild_batch(
    ledger: Ledger, name: str, pool: Utterances, dev: Utterances | None = None
) -> Path:
    """Write a batch's directory again, with the same clip ids, and return its sheet's path.

    Args:
        ledger: Has the batch's record.
        name: Such as `transcribe-1`.
        pool: Has the audio, under any name.
        dev: Has the audio of the control clips, which are otherwise left out.
    """
    state = ledger.match_pool(pool, allow_unmatched=True)
    batch = _get_batch(ledger, state, name)
    sheet_path = ledger.get_sheet_path(batch)
    if sheet_path.parent.exists() and any(sheet_path.parent.iterdir()):
        raise UserError(
            f"{sheet_path.parent} exists, and may hold answers. Move it away to rebuild the batch."
        )
    clips = [clip for clip in batch.clips if clip.id not in state.cancelled_ids]
    audio = {
        clip.id: make_clip_utterance(clip, pool[clip.utterance_id])
        for clip in clips
        if not clip.is_control and clip.utterance_id in pool
    }
    if dev is not None:
        controls = [clip for clip in clips if clip.is_control and clip.signature]
        search = ClipSearch(controls, dev)
        search.try_original_locations()
        search.scan_recordings()
        sources = get_sources(dev)
        for clip in controls:
            if location := search.locations.get(clip.id):
                audio[clip.id] = make_clip_audio(clip, location, sources[location.recording_id])
    if not audio:
        raise UserError(f"{name} is cancelled, or the pool lacks all of its audio.")
    if missing_ids := [clip.id for clip in clips if clip.id not in audio]:
        logger.warning(
            "Left out %s whose audio is in neither the pool nor dev: %s.",
            format_count(len(missing_ids), "clip"),
            format_names(missing_ids),
        )
    batch = replace(batch, clips=[clip for clip in clips if clip.id in audio])
    write_batch_directory(
        sheet_path.parent, batch, list(audio.values()), conventions=batch.conventions
    )
    return sheet_path


def request_second_opinions(
    ledger: Ledger, pool: Utterances, mining_settings: MiningSettings
) -> AnnotationBatch:
    """Export a batch of the clips with held answers. It shows the hypotheses, not those answers."""
    state = ledger.match_pool(pool, allow_unmatched=mining_settings.allow_unmatched)
    requested_ids = {clip.reviewed_id for clip in state.list_clips()}
    requests = [
        ClipRequest(
            Excerpt.from_utterance(
                replace(make_clip_utterance(clip, pool[clip.utterance_id]), id=clip.utterance_id)
            ),
            clip.hypothesis,
            reviewed_id=clip.id,
        )
        for clip in (label.clip for label, _ in state.list_held_answers())
        if not clip.is_control and clip.id not in requested_ids and clip.utterance_id in pool
    ]
    if not requests:
        raise UserError("No held answer awaits a second opinion.")
    return ledger.create_review_batch(requests, mining_settings)
