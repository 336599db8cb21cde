"""Merging of annotators' labels into the pool's supervision, under its current segmentation.

A human label always takes precedence over a pseudo-label for the same audio.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pyhardmine.annotation.coverage import Coverage, get_interval_key
from pyhardmine.annotation.excerpts import ROUNDING_TOLERANCE_SECONDS
from pyhardmine.annotation.records import Clip, Label, Verdict
from pyhardmine.data.supervision import Origin, Span, group_contiguous_spans
from pyhardmine.data.tables import Seconds
from pyhardmine.data.text import Normalizer
from pyhardmine.data.utterances import Utterance, Utterances


def make_clip_utterance(clip: Clip, neighbor: Utterance) -> Utterance:
    """Return the clip as an utterance with the recording and speaker of `neighbor`."""
    return replace(neighbor, id=clip.id, start=clip.start, end=clip.end, duration=clip.duration)


def make_clip_span(clip: Clip, utterance: Utterance, words: Sequence[str]) -> Span | None:
    """Return the clip as a span of `utterance`, or None if the utterance does not contain it."""
    start = clip.start - utterance.start
    end = start + clip.duration
    if max(-start, end - utterance.duration) > ROUNDING_TOLERANCE_SECONDS:
        return None
    start = max(0.0, round(start, 3))
    end = min(round(end, 3), utterance.duration)
    return Span(utterance.id, start, end, tuple(words), Origin.HUMAN)


def _subtract_intervals(span: Span, intervals: Sequence[tuple[Seconds, Seconds]]) -> Iterator[Span]:
    """Yield the parts of `span` outside the sorted `intervals`.

    A span without word times cannot be divided, so any overlap removes all of it.
    """
    if not span.word_midpoints:
        if not any(start < span.end and span.start < end for start, end in intervals):
            yield span
        return
    gap_start = -math.inf
    # The sentinel interval closes the gap after the last one.
    for gap_end, interval_end in [*intervals, (math.inf, math.inf)]:
        word_indices = [
            index
            for index, midpoint in enumerate(span.word_midpoints)
            if gap_start <= midpoint < gap_end
        ]
        start = max(span.start, gap_start)
        end = min(span.end, gap_end)
        if word_indices or start < end:
            yield replace(
                span,
                start=start,
                end=end,
                words=tuple(span.words[index] for index in word_indices),
                word_midpoints=tuple(span.word_midpoints[index] for index in word_indices),
            )
        gap_start = max(gap_start, interval_end)


class AnnotationOverlay:
    """Labels mapped onto the pool's current utterances.

    A clip labeled `no speech` or `unintelligible` is excluded from training altogether.

    Attributes:
        pool: The utterances that the labels were mapped onto.
        coverage: The audio that has a usable label, and so takes no pseudo-label.
        transcripts: Normalized words by clip id.
        spans: The transcribed clips that one pool utterance contains, by clip id.
        detached_utterances: The other transcribed clips, by clip id.
            Each has the boundaries that the annotator was given.
    """

    def __init__(self, labels: Sequence[Label], pool: Utterances, normalizer: Normalizer) -> None:
        """Map `labels` onto `pool`. They come from `Ledger.match_pool`, for the same pool."""
        self.pool = pool
        self.coverage = Coverage()
        self.transcripts: dict[str, list[str]] = {}
        self.detached_utterances: dict[str, Utterance] = {}
        self.spans: dict[str, Span] = {}

        latest_labels = {
            get_interval_key(label.clip): label
            for label in labels
            if label.answer.verdict is not Verdict.WRONG and label.clip.utterance_id in pool
        }
        # Longest first, so that a transcribed clip supersedes a judged phrase inside it.
        for label in sorted(latest_labels.values(), key=lambda label: -label.clip.duration):
            clip = label.clip
            if not self.coverage.covers(clip):
                self._add_clip(clip, normalizer(label.text or ""), pool[clip.utterance_id])

    def _add_clip(self, clip: Clip, words: list[str], utterance: Utterance) -> None:
        self.coverage.add_clip(clip)
        if not words:
            return
        self.transcripts[clip.id] = words
        if span := make_clip_span(clip, utterance, words):
            self.spans[clip.id] = span
        else:
            detached = make_clip_utterance(clip, utterance)
            self.detached_utterances[clip.id] = replace(detached, text=" ".join(words))

    def merge_supervision(
        self, automatic_spans: Sequence[Span], human_weight: float = 1.0
    ) -> list[Span]:
        """Return the pool's supervision: human spans, and automatic ones for all other audio.

        `detached_utterances` are not included, since they are not part of the pool.

        Args:
            automatic_spans: Pseudo-labels for the pool.
            human_weight: The training weight of each human span.
        """
        spans: list[Span] = []
        labeled_intervals = {
            utterance_id: self.coverage.find_overlaps(utterance)
            for utterance_id, utterance in self.pool.items()
        }
        spans_by_utterance = defaultdict(list)
        for span in self.spans.values():
            spans_by_utterance[span.utterance_id].append(span)
        for utterance_id, human_spans in spans_by_utterance.items():
            previous_end = 0.0
            for span in sorted(human_spans, key=lambda span: span.start):
                # Neighboring clips may overlap slightly, but spans may not.
                start = max(span.start, previous_end)
                spans.append(replace(span, start=start, weight=human_weight))
                previous_end = span.end
            labeled_intervals[utterance_id] += [(span.start, span.end) for span in human_spans]
            labeled_intervals[utterance_id].sort()
        for span in automatic_spans:
            intervals = labeled_intervals.get(span.utterance_id)
            if intervals:
                spans.extend(_subtract_intervals(span, intervals))
            else:
                spans.append(span)
        # A span without words is silence, which is kept only next to speech.
        return [
            span
            for group in group_contiguous_spans(spans, self.pool)
            if any(span.words for span in group)
            for span in group
        ]
