"""Listing the supervision that training or alignment could not use."""

import logging
from collections.abc import Iterable
from pathlib import Path

from pyhardmine.common.messages import format_count
from pyhardmine.data.supervision import Span, read_supervision, write_supervision
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.decoding.segments import FeatureSegment, SupervisedSegments

logger = logging.getLogger(__name__)

SKIPPED_FILE = "skipped"
SKIPPED_SPANS_FILE = "skipped_spans.jsonl"


def write_skipped_supervision(
    output_directory: Path,
    data: SupervisedSegments,
    used_segments: Iterable[FeatureSegment],
    reason: str,
) -> None:
    """Write `skipped`, and the human spans that no used segment has, if there are any.

    An utterance is listed if none of it was used, or if any human span in it was not.
    """
    used_segments = list(used_segments)
    used_spans = {span for segment in used_segments for span in segment.human_spans}
    skipped_spans = [span for span in data.human_spans if span not in used_spans]
    reasons = {
        span.utterance_id: f"at {span.start:.2f} to {span.end:.2f} s: {reason}"
        for span in skipped_spans
    }
    unused_ids = data.utterance_ids - {segment.utterance_id for segment in used_segments}
    reasons |= dict.fromkeys(unused_ids, reason)
    write_table(output_directory / SKIPPED_FILE, reasons)
    (output_directory / SKIPPED_SPANS_FILE).unlink(missing_ok=True)
    if skipped_spans:
        write_supervision(output_directory / SKIPPED_SPANS_FILE, skipped_spans)
    if reasons:
        logger.info(
            "  skipped all or part of %s of %d: see %s.",
            format_count(len(reasons), "utterance"),
            len(data.utterance_ids),
            output_directory / SKIPPED_FILE,
        )


def find_skipped_spans(model_directory: Path, spans: dict[str, Span]) -> list[str]:
    """Return the keys of those human spans that a model's training could not use."""
    if (model_directory / SKIPPED_SPANS_FILE).exists():
        # Merging may have moved a span's start, to remove an overlap with the previous one.
        skipped_spans = read_supervision(model_directory / SKIPPED_SPANS_FILE)
        ends = {(span.utterance_id, span.end) for span in skipped_spans}
        return [key for key, span in spans.items() if (span.utterance_id, span.end) in ends]
    skipped_path = model_directory / SKIPPED_FILE
    skipped_ids = read_table(skipped_path) if skipped_path.exists() else {}
    return [key for key, span in spans.items() if span.utterance_id in skipped_ids]
