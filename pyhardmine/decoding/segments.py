"""Feature segments: the frame ranges that are decoded, aligned and trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from pyhardmine.common.errors import UserError
from pyhardmine.data.supervision import Origin, Span, TrainingSet, group_contiguous_spans
from pyhardmine.features.protocols import FrontEnd
from pyhardmine.features.store import FeatureCache, FeatureIndex

MIN_SEGMENT_FRAMES = 5


@dataclass(frozen=True, kw_only=True)
class FeatureSegment:
    """A range of one utterance's frames, with its supervision if it has any.

    Attributes:
        utterance_id: The utterance that contains it.
        cmvn_entry: The speaker's entry in cmvn.scp, which identifies the speaker even across
            data directories.
        feature_entry: The entry in feats.scp, followed by `[FIRST:LAST]` for a range of frames.
        frame_count: Its length.
        words: Its transcript.
        weight_runs: The training weight of its frames, as runs of (weight, frame count).
        human_ranges: The (start, end) frames that a transcriber labeled, relative to its start.
        human_spans: The supervision of those ranges.
    """

    utterance_id: str
    cmvn_entry: str
    feature_entry: str
    frame_count: int
    words: tuple[str, ...] = ()
    weight_runs: tuple[tuple[float, int], ...] = ()
    human_ranges: tuple[tuple[int, int], ...] = ()
    human_spans: tuple[Span, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SupervisedSegments:
    """The supervised speech of some training sets, in one front end's features.

    Attributes:
        segments: The segments to align.
        utterance_ids: Every utterance with supervision, even if it is too short for a segment.
        sample_rate: The rate of the features, in Hz.
        frame_seconds: The frame shift of the features.
        human_spans: Every span that a transcriber labeled, even if it is too short for a segment.
    """

    segments: list[FeatureSegment]
    utterance_ids: set[str]
    sample_rate: int
    frame_seconds: float
    human_spans: Sequence[Span] = ()

    @property
    def seconds(self) -> float:
        """The total duration of the segments."""
        return sum(segment.frame_count for segment in self.segments) * self.frame_seconds


def make_utterance_segments(feature_index: FeatureIndex) -> list[FeatureSegment]:
    """Return one segment for the whole of each utterance, without supervision."""
    return [
        FeatureSegment(
            utterance_id=utterance_id,
            cmvn_entry=feature_index.cmvn_entries[utterance.speaker],
            feature_entry=feature_index.feature_entries[utterance_id],
            frame_count=feature_index.frame_counts[utterance_id],
        )
        for utterance_id, utterance in feature_index.utterances.items()
    ]


def merge_spans(feature_index: FeatureIndex, spans: Sequence[Span]) -> FeatureSegment | None:
    """Return the segment that covers some contiguous spans, or None if it would be too short."""
    utterance_id = spans[0].utterance_id
    utterance_frame_count = feature_index.frame_counts[utterance_id]
    boundary_times = [spans[0].start, *(span.end for span in spans)]
    boundaries = [
        min(round(time / feature_index.frame_seconds), utterance_frame_count)
        for time in accumulate(boundary_times, max)
    ]
    start_frame = boundaries[0]
    end_frame = boundaries[-1]
    if end_frame - start_frame < MIN_SEGMENT_FRAMES:
        return None

    weight_runs = []
    human_ranges = []
    for span, (span_start, span_end) in zip(spans, pairwise(boundaries), strict=True):
        weight_runs.append((span.weight, span_end - span_start))
        if span.origin is Origin.HUMAN:
            human_ranges.append((span_start - start_frame, span_end - start_frame))
    utterance_entry = feature_index.feature_entries[utterance_id]
    return FeatureSegment(
        utterance_id=utterance_id,
        cmvn_entry=feature_index.cmvn_entries[feature_index.utterances[utterance_id].speaker],
        feature_entry=f"{utterance_entry}[{start_frame}:{end_frame - 1}]",
        frame_count=end_frame - start_frame,
        words=tuple(word for span in spans for word in span.words),
        weight_runs=tuple(weight_runs),
        human_ranges=tuple(human_ranges),
        human_spans=tuple(span for span in spans if span.origin is Origin.HUMAN),
    )


def make_supervised_segments(
    feature_index: FeatureIndex, spans: Sequence[Span]
) -> Iterator[FeatureSegment]:
    """Yield one segment per group of contiguous spans, so that phone context crosses them."""
    for contiguous_spans in group_contiguous_spans(spans, feature_index.utterances):
        segment = merge_spans(feature_index, contiguous_spans)
        if segment is not None:
            yield segment


def load_supervised_segments(
    training_sets: Sequence[TrainingSet], front_end: FrontEnd, sample_rate: int | None = None
) -> SupervisedSegments:
    """Read the supervision and the feature tables of some training sets.

    Args:
        training_sets: Data directories with cached features.
        front_end: Selects the features.
        sample_rate: The rate that all features must have. By default, that of the first set.
    """
    segments: list[FeatureSegment] = []
    utterance_ids: set[str] = set()
    human_spans: list[Span] = []
    for training_set in training_sets:
        feature_index = FeatureCache(training_set.dataset, front_end).read_index(sample_rate)
        sample_rate = feature_index.sample_rate
        spans = training_set.read_spans(feature_index.utterances)
        utterance_ids.update(span.utterance_id for span in spans)
        human_spans += [span for span in spans if span.origin is Origin.HUMAN]
        segments += make_supervised_segments(feature_index, spans)
    if not segments or sample_rate is None:
        raise UserError(f"{training_sets[0].dataset.path} has no transcribed speech.")
    return SupervisedSegments(
        segments=segments,
        utterance_ids=utterance_ids,
        sample_rate=sample_rate,
        frame_seconds=front_end.frame_seconds,
        human_spans=human_spans,
    )
