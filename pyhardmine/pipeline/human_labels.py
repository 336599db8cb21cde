"""Paid transcripts, merged into the pool's automatic supervision."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyhardmine.annotation.overlay import AnnotationOverlay
from pyhardmine.common.messages import format_count
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.supervision import (
    Origin,
    Span,
    TrainingSet,
    make_utterance_spans,
    write_supervision,
)
from pyhardmine.data.tables import write_transcripts
from pyhardmine.decoding.skipped import find_skipped_spans
from pyhardmine.recognizers.protocols import Trainer

logger = logging.getLogger(__name__)

UNTRAINED_FILE = "untrained.txt"


@dataclass(frozen=True, kw_only=True)
class HumanLabels:
    """The transcripts in a ledger, ready to override pseudo-labels.

    Attributes:
        overlay: The ledger's answers, mapped to the pool's utterances.
        pool: The pool that `overlay` refers to.
        weight: Their training weight, where the labeled set has 1.
        sample_rate: Of the model being trained, in Hz.
        directory: The output directory of retraining.
    """

    overlay: AnnotationOverlay
    pool: DataDirectory
    weight: float
    sample_rate: int
    directory: Path

    @property
    def supervision_path(self) -> Path:
        """The merged supervision of retraining, which represents the answers in cache keys."""
        return self.directory / "supervision.jsonl"

    def get_cache_key(self) -> Path:
        """Return `supervision_path`."""
        return self.supervision_path

    def write_training_sets(
        self, automatic_spans: Sequence[Span], supervision_path: Path, trainer: Trainer
    ) -> list[TrainingSet]:
        """Write the pool's merged supervision to `supervision_path`, and return its training sets.

        Clips that no utterance of the pool contains any more form a second set.
        """
        spans = self.overlay.merge_supervision(automatic_spans, self.weight)
        write_supervision(supervision_path, spans)
        training_sets = [TrainingSet(self.pool, supervision_path)]
        if self.overlay.detached_utterances:
            training_sets.append(self._write_detached_set(trainer))
        return training_sets

    def write_untrained_clips(self, model_directory: Path) -> None:
        """List the paid clips that a model's training could not use, in `UNTRAINED_FILE`."""
        detached_spans = {span.utterance_id: span for span in self._make_detached_spans()}
        clip_ids = find_skipped_spans(model_directory, self.overlay.spans | detached_spans)
        path = self.directory / UNTRAINED_FILE
        write_transcripts(path, {key: self.overlay.transcripts[key] for key in clip_ids})
        if clip_ids:
            count = format_count(len(clip_ids), "paid transcript")
            logger.info("  %s could not be aligned, and so not trained on: see %s.", count, path)

    def _make_detached_spans(self) -> list[Span]:
        utterances = self.overlay.detached_utterances
        transcripts = {clip_id: self.overlay.transcripts[clip_id] for clip_id in utterances}
        return make_utterance_spans(utterances, transcripts, Origin.HUMAN, self.weight)

    def _write_detached_set(self, trainer: Trainer) -> TrainingSet:
        supervision_path = self.directory / "recut.jsonl"
        write_supervision(supervision_path, self._make_detached_spans())
        data_directory = self.directory / "recut"
        write_data_directory(data_directory, self.overlay.detached_utterances)
        dataset = DataDirectory(data_directory)
        trainer.prepare_features(dataset, self.sample_rate)
        return TrainingSet(dataset, supervision_path)
