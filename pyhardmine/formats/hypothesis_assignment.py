"""Assignment of another recognizer's output to the utterances of a data directory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.hypotheses import Hypotheses, Word, get_word_texts
from pyhardmine.data.sources import parse_source
from pyhardmine.data.tables import Seconds
from pyhardmine.data.text import Normalizer
from pyhardmine.data.timed_text import distribute_words, normalize_timed_text
from pyhardmine.data.utterances import Utterance, Utterances, group_by_recording
from pyhardmine.formats.recognizer_json import UNKNOWN_START, OutputSegment
from pyhardmine.formats.recognizer_output import RecognizerResult, read_recognizer_output

_TIME_TOLERANCE_SECONDS = 0.02
_MAX_OVERSHOOT_SECONDS = 30
"""Whisper pads audio to this length, and may place words anywhere in the padding."""

# If every utterance's words end within this fraction of its duration, a model with a longer frame
# shift was timed as if its frames were 10 ms.
_MIN_END_FRACTION = 0.35
_MIN_FRAME_SHIFT_UTTERANCES = 10


@dataclass
class AssignedHypotheses:
    """Normalized words by utterance id, and what was changed to fit them.

    Attributes:
        untimed_ids: The utterances whose word times are not all the recognizer's own.
        dropped_word_count: The words that lie in no utterance.
        clamped_count: The words and segments that were cut at the end of their utterance.
    """

    hypotheses: dict[str, list[Word]] = field(default_factory=dict)
    untimed_ids: set[str] = field(default_factory=set)
    dropped_word_count: int = 0
    clamped_count: int = 0


def _index_by_name(utterances: Utterances) -> dict[str, list[Utterance]]:
    """Map each name that the output might use to its utterances.

    An utterance id takes precedence over a recording id, and that over an audio file's name.
    """
    by_file = defaultdict(list)
    by_id = {}
    for utterance_id, utterance in utterances.items():
        by_id[utterance_id] = [utterance]
        path = parse_source(utterance.source).path
        if path is not None:
            for name in {str(path), f"{path.parent.name}/{path.name}", path.name, path.stem}:
                by_file[name].append(utterance)
    return {**by_file, **group_by_recording(utterances.values()), **by_id}


def _narrow_candidates(result: RecognizerResult, candidates: list[Utterance]) -> list[Utterance]:
    """Keep the utterances in the channel, and in the part of the file, that was decoded."""
    if result.channel is not None:
        candidates = [
            utterance
            for utterance in candidates
            if parse_source(utterance.source).channel in (None, result.channel)
        ]
    if result.offset is None or [result.name] == [utterance.id for utterance in candidates]:
        return candidates
    start = result.offset
    end = start + (result.duration or np.inf)
    matching = [
        utterance
        for utterance in candidates
        if abs(utterance.start - start) + abs(utterance.resolved_end - end)
        < _TIME_TOLERANCE_SECONDS
    ]
    return matching or [
        utterance
        for utterance in candidates
        if utterance.start < end and start < utterance.resolved_end
    ]


def _assign_by_midpoint(
    words: Sequence[Word], candidates: Sequence[Utterance]
) -> Iterator[tuple[int, Utterance]]:
    """Pair the index of each word, timed from the recording's start, with its utterance.

    Where utterances overlap, as when both parties to a call speak, a word goes to the same
    utterance as the previous word.
    """
    starts = np.array([utterance.start for utterance in candidates])
    ends = np.array([utterance.resolved_end for utterance in candidates])
    current = 0
    for index, word in enumerate(words):
        is_containing = (starts <= word.midpoint) & (word.midpoint <= ends)
        if not is_containing[current]:
            if not is_containing.any():
                continue
            current = int(is_containing.argmax())
        yield index, candidates[current]


def _validate_word_times(
    result: RecognizerResult, words: Sequence[Word], utterance: Utterance
) -> None:
    """Tell times in another unit, or from another origin, from words invented after the end."""
    midpoints = [word.midpoint for word in words]
    if not midpoints or (min(midpoints) > -1 and max(midpoints) <= utterance.duration):
        return
    are_recording_times = utterance.start > 0 and all(
        utterance.start <= midpoint <= utterance.resolved_end for midpoint in midpoints
    )
    is_far_outside = (
        min(midpoints) <= -1 or max(midpoints) > utterance.duration + _MAX_OVERSHOOT_SECONDS
    )
    if are_recording_times or is_far_outside:
        raise UserError(
            f"{result.location}: {result.name} has a word at {max(midpoints, key=abs):.2f} s, but "
            f"lasts {utterance.duration:.2f} s. Times under an utterance's name count from its "
            "start, in seconds. For times from the start of the recording, use its name."
        )


class _Assigner:
    def __init__(self, normalizer: Normalizer) -> None:
        self._normalizer = normalizer
        self._decoded_parts: set[object] = set()
        self.assigned = AssignedHypotheses()

    def add_result(self, result: RecognizerResult, candidates: Sequence[Utterance]) -> None:
        self._validate_candidates(result, candidates)
        for utterance in candidates:
            self.assigned.hypotheses.setdefault(utterance.id, [])
        utterance = candidates[0]
        is_whole_file = utterance.start == 0 and utterance.end <= 0 and not result.offset
        if len(candidates) == 1 and (utterance.id == result.name or is_whole_file):
            words, are_timed = self._normalize_result(result, utterance.duration)
            _validate_word_times(result, words, utterance)
            for word, is_timed in zip(words, are_timed, strict=True):
                self._add_word(utterance, word, is_timed=is_timed)
            return

        offset = result.offset or 0.0
        duration = None if result.offset is None else result.duration
        if duration is None and _is_untimed(result):
            if len(candidates) > 1:
                raise UserError(
                    f"{result.name} has no times, so it cannot be divided among its utterances."
                )
            offset, duration = utterance.start, utterance.duration
        words, are_timed = self._normalize_result(result, duration)
        words = [replace(word, start=word.start + offset) for word in words]
        pairs = list(_assign_by_midpoint(words, candidates))
        self.assigned.dropped_word_count += len(words) - len(pairs)
        for index, utterance in pairs:
            word = replace(words[index], start=max(0, words[index].start - utterance.start))
            self.assigned.hypotheses[utterance.id].append(word)
            if not are_timed[index]:
                self.assigned.untimed_ids.add(utterance.id)

    def _validate_candidates(
        self, result: RecognizerResult, candidates: Sequence[Utterance]
    ) -> None:
        sources = {utterance.source for utterance in candidates}
        if len({parse_source(source).path or source for source in sources}) > 1:
            recordings = format_names({utterance.recording for utterance in candidates})
            raise UserError(
                f"{result.name} could be any of {recordings}. Name the output after one."
            )
        parts = {(utterance.id, result.channel, result.offset) for utterance in candidates}
        if duplicates := parts & self._decoded_parts:
            utterance_ids = format_names([utterance_id for utterance_id, _, _ in duplicates])
            raise UserError(
                f"{result.location}: {utterance_ids} already has a hypothesis. Give it once."
            )
        self._decoded_parts |= parts

    def _normalize_result(
        self, result: RecognizerResult, duration: Seconds | None
    ) -> tuple[list[Word], list[bool]]:
        """Return the words, and whether each has its own times."""
        words: list[Word] = []
        are_timed: list[bool] = []
        for segment in result.segments:
            timed_text = segment.timed_text
            if duration is not None and not segment.has_word_times:
                pieces = [self._clamp_word(piece, duration) for piece in timed_text.pieces]
                timed_text = timed_text._replace(pieces=pieces)
            segment_words = normalize_timed_text(timed_text, self._normalizer)
            words += segment_words
            are_timed += [segment.has_word_times] * len(segment_words)
        if duration is not None and _is_untimed(result):
            spaced_words = distribute_words(get_word_texts(words), 0, duration, None)
            words = [
                replace(spaced, score=word.score)
                for word, spaced in zip(words, spaced_words, strict=True)
            ]
        return words, are_timed

    def _clamp_word(self, word: Word, duration: Seconds) -> Word:
        if not word.start < duration < word.start + word.duration - _TIME_TOLERANCE_SECONDS:
            return word
        self.assigned.clamped_count += 1
        return replace(word, duration=duration - word.start)

    def _add_word(self, utterance: Utterance, word: Word, *, is_timed: bool) -> None:
        if word.start > utterance.duration + _TIME_TOLERANCE_SECONDS:
            self.assigned.dropped_word_count += 1
            return
        self.assigned.hypotheses[utterance.id].append(self._clamp_word(word, utterance.duration))
        if not is_timed:
            self.assigned.untimed_ids.add(utterance.id)


def _is_untimed(result: RecognizerResult) -> bool:
    """Return whether a result has text, but not even the times of its segments."""
    return any(map(_has_untimed_text, result.segments))


def _has_untimed_text(segment: OutputSegment) -> bool:
    text, pieces, _ = segment.timed_text
    return bool(text.strip()) and pieces[0].start == UNKNOWN_START


def _validate_frame_shift(hypotheses: Hypotheses, utterances: Utterances) -> None:
    end_fractions = [
        (words[-1].start + words[-1].duration) / utterances[utterance_id].duration
        for utterance_id, words in hypotheses.items()
        if words
    ]
    if len(end_fractions) >= _MIN_FRAME_SHIFT_UTTERANCES and max(end_fractions) < _MIN_END_FRACTION:
        raise UserError(
            "Every utterance's words end in its first third. Write the CTM again with the "
            "model's frame shift, such as --frame-shift=0.03."
        )


def assign_to_utterances(
    output_files: Sequence[Path],
    utterances: Utterances,
    normalizer: Normalizer,
    *,
    ignore_unknown: bool = False,
) -> AssignedHypotheses:
    """Read a recognizer's output, and divide its words among the utterances.

    Args:
        output_files: CTM, JSON or JSON-lines files.
        utterances: The dataset, with durations.
        normalizer: Applied to the text. A word that expands to several shares its interval.
        ignore_unknown: Skip results that match nothing in `utterances`, instead of raising.

    Returns:
        Hypotheses for only those utterances that the output covers.
    """
    candidates_by_name = _index_by_name(utterances)
    assigner = _Assigner(normalizer)
    result_count = 0
    for file in output_files:
        for result in read_recognizer_output(file):
            result_count += 1
            path = Path(result.name)
            names = (result.name, f"{path.parent.name}/{path.name}", path.name)
            named_candidates = next(filter(None, map(candidates_by_name.get, names)), [])
            if not named_candidates and not ignore_unknown:
                raise UserError(
                    f"{result.location}: {result.name} is no utterance, recording or file of the "
                    "data. In JSON, an 'id' or an 'audio_filepath' names it, or else the file does."
                )
            if candidates := _narrow_candidates(result, named_candidates):
                assigner.add_result(result, candidates)
    assigned = assigner.assigned
    file_names = format_names(list(map(str, output_files)))
    if not result_count:
        raise UserError(f"{file_names} is empty. Check that the recogniser finished.")
    if assigned.dropped_word_count and not any(assigned.hypotheses.values()):
        raise UserError(
            f"Every word of {file_names} lies outside the utterances. Times under an utterance's "
            "name count from its start, and those under a recording's from the recording's."
        )
    for words in assigned.hypotheses.values():
        words.sort(key=attrgetter("start"))
    _validate_frame_shift(assigned.hypotheses, utterances)
    return assigned
