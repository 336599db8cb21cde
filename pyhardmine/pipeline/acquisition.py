"""One acquisition cycle as a function, for programs that have no work directory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import override

from pyhardmine.annotation.ledger import Ledger
from pyhardmine.common.json_files import read_json, write_json
from pyhardmine.config.settings import Settings
from pyhardmine.pipeline.cycle_record import CycleRecord, identify_batches
from pyhardmine.pipeline.mining import request_judgments, request_transcriptions
from pyhardmine.pipeline.retraining import run_retraining, validate_inputs_outside
from pyhardmine.pipeline.self_training import prepare_training_corpus
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.work_directory import Corpus, WorkDirectory
from pyhardmine.recognizers.protocols import Teacher
from pyhardmine.recognizers.registry import create_trainer

CYCLE_FILE = "cycle.json"


@dataclass(frozen=True, kw_only=True)
class _CycleDirectory(WorkDirectory):
    """A directory that holds one cycle, whose corpus and ledger are elsewhere."""

    external_corpus: Corpus
    ledger_root: Path

    @property
    @override
    def cycle_directory(self) -> Path:
        return self.root

    @cached_property
    @override
    def corpus(self) -> Corpus:
        return self.external_corpus

    @property
    @override
    def labels(self) -> Path:
        return self.ledger_root


def _open_cycle_record(state: TrainingState, ledger: Ledger, directory: Path) -> CycleRecord:
    """Read the record of the cycle in `directory`, which its first call writes."""
    path = directory / CYCLE_FILE
    if not path.exists():
        earlier_directories = []
        if state.directory is not None and (state.directory.parent / CYCLE_FILE).exists():
            previous = state.directory.parent
            relative_paths = read_json(previous / CYCLE_FILE, CycleRecord).earlier_directories
            earlier_directories = [*(previous / name for name in relative_paths), previous]
        record = CycleRecord(
            earlier_directories=tuple(
                os.path.relpath(earlier, directory) for earlier in earlier_directories
            ),
            earlier_batches=identify_batches(ledger),
        )
        write_json(path, record)
    return read_json(path, CycleRecord)


def run_acquisition_cycle(
    state: TrainingState,
    corpus: Corpus,
    ledger: Ledger | str | Path,
    output_directory: str | Path,
    *,
    settings: Settings,
    teachers: Sequence[Teacher] = (),
) -> TrainingState:
    """Decode the pool with the best model, buy its likely errors, and retrain on all answers.

    Call it again with the same arguments after each `AnnotationPending`. It repeats no work.

    Args:
        state: The result of self-training, or of the previous cycle.
        corpus: The labeled set, the pool and dev.
        ledger: That of all cycles, or its directory. It receives the batches.
        output_directory: A new directory for each cycle.
        settings: Its `mining` section has the budget of this cycle alone.
        teachers: External systems, as for `run_self_training`.

    Raises:
        AnnotationPending: A batch has no answers yet. The message names its directory.
    """
    output_directory = Path(output_directory)
    ledger = ledger if isinstance(ledger, Ledger) else Ledger(ledger)
    validate_inputs_outside([state, teachers], output_directory)
    trainer = create_trainer(settings, state.best.lang_directory)
    directory = _CycleDirectory(
        root=output_directory,
        external_corpus=prepare_training_corpus(
            corpus, state.best, trainer, output_directory / "data"
        ),
        cycle=_open_cycle_record(state, ledger, output_directory),
        ledger_root=ledger.root,
    )
    state = state.with_best_teaching()
    request_judgments(state, directory, settings=settings, teachers=teachers)
    request_transcriptions(state, directory, settings=settings, teachers=teachers)
    return run_retraining(
        state,
        directory,
        directory.final,
        lang_directory=state.best.lang_directory,
        settings=settings,
        teachers=teachers,
        trainer=trainer,
    )
