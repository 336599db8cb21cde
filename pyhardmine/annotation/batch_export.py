"""Export of a batch from a plan file."""

from pathlib import Path
from typing import NamedTuple

from pyhardmine.annotation.controls import load_control_source
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.plans import read_plan
from pyhardmine.annotation.records import AnnotationBatch, AnnotationTask
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.hypotheses import read_hypotheses


class BatchExportResult(NamedTuple):
    """An exported batch. The parent of `sheet_path` is the directory to send."""

    batch: AnnotationBatch
    sheet_path: Path


def export_plan(
    pool_directory: str | Path,
    hypotheses_directory: str | Path,
    plan_path: str | Path,
    labels_directory: str | Path,
    mining_settings: MiningSettings,
    *,
    task: str | None = None,
    control_directories: tuple[Path, Path] | None = None,
) -> BatchExportResult:
    """Write a batch directory for the excerpts in a plan file, and record it in the ledger.

    Args:
        pool_directory: The data directory that was planned.
        hypotheses_directory: The decode directory with the words to show.
        plan_path: A plan file, or any file whose first column holds utterance ids.
        labels_directory: The ledger's root.
        mining_settings: Prices the clips.
        task: `judge` or `transcribe`. By default the plan's task, or `transcribe` for a list.
        control_directories: A transcribed data directory and its decode directory, from which to
            take control clips.
    """
    pool = load_dataset(pool_directory, require_durations=True)
    plan = read_plan(plan_path, pool)
    utterance_ids = {excerpt.utterance.id for excerpt in plan.excerpts}
    hypotheses = read_hypotheses(Path(hypotheses_directory), utterance_ids)
    ledger = Ledger(labels_directory)
    batch_task = AnnotationTask(task or plan.task)
    ledger.match_pool(pool, allow_unmatched=mining_settings.allow_unmatched)
    control_source = None
    if control_directories is not None:
        control_source = load_control_source(*control_directories)
    batch = ledger.create_batch(
        batch_task, plan.excerpts, hypotheses, mining_settings, control_source=control_source
    )
    return BatchExportResult(batch, ledger.get_sheet_path(batch))
