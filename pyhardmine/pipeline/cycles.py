"""Starting the next acquisition cycle of a work directory, and the state that it starts from."""

import logging
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import override

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import write_json
from pyhardmine.config.settings import Settings
from pyhardmine.execution.keys import compute_cache_key
from pyhardmine.execution.step import Step, run_step
from pyhardmine.pipeline.added_pools import (
    import_added_pool,
    list_reference_paths,
    merge_added_pools,
    prepare_added_pools,
)
from pyhardmine.pipeline.cycle_record import CycleRecord, identify_batches
from pyhardmine.pipeline.cycle_results import record_cycle_results
from pyhardmine.pipeline.mining import choose_annotator
from pyhardmine.pipeline.progress import find_unfinished_stage, format_run_command
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.state_files import (
    has_training_state,
    load_training_state,
    save_loop_state,
)
from pyhardmine.pipeline.state_format import StoredState, encode_state
from pyhardmine.pipeline.teaching import get_mining_state_directory
from pyhardmine.pipeline.work_directory import WorkDirectory

logger = logging.getLogger(__name__)

FIRST_CYCLE_STAGE = 6
LAST_CYCLE_STAGE = 8


def _load_base_state(work_directory: WorkDirectory, settings: Settings) -> TrainingState:
    return load_training_state(get_mining_state_directory(work_directory), settings=settings)


def _compute_base_key(base_state: TrainingState) -> str:
    return compute_cache_key(base_state.best).fingerprint


def start_next_cycle(
    work_directory: WorkDirectory,
    *,
    saved_settings: Settings,
    settings: Settings,
    added_path: Path | None = None,
) -> None:
    """Start a cycle after the current one. If that is unfinished, repeat the call that began it.

    Args:
        work_directory: At its current cycle.
        saved_settings: Those with which the current cycle ran.
        settings: Those of the new cycle.
        added_path: Audio to add to the pool, in any form that the pool may have.

    Raises:
        UserError: No cycle can start. The work directory then stays at its current one.
    """
    cycle = work_directory.cycle
    added_pool = None if added_path is None else str(added_path)
    # Late answers need no retraining first, since the new cycle trains on them.
    stage = find_unfinished_stage(work_directory, saved_settings, ignore_new_answers=True)
    if stage is not None and stage <= LAST_CYCLE_STAGE:
        is_repeated = cycle.number > 1 and added_pool in (None, cycle.added_pool)
        if is_repeated and stage >= FIRST_CYCLE_STAGE:
            logger.info("Cycle %d is unfinished, so it continues.", cycle.number)
            return
        raise UserError(
            f"Cycle {cycle.number} is unfinished, so the next cannot start. Finish it with:\n\n"
            f"  {format_run_command(work_directory, '--stage', str(stage))}"
        )

    record_cycle_results(work_directory, saved_settings)
    annotator = choose_annotator(work_directory, saved_settings)
    directory = work_directory.get_cycle_directory(cycle.number + 1)
    earlier_directories = [
        *work_directory.earlier_cycle_directories,
        work_directory.cycle_directory,
    ]
    record = CycleRecord(
        earlier_directories=tuple(os.path.relpath(path, directory) for path in earlier_directories),
        earlier_batches=identify_batches(annotator.ledger),
        added_pool_count=cycle.added_pool_count + (added_path is not None),
        added_pool=added_pool,
        base_key=_compute_base_key(_load_base_state(work_directory, saved_settings)),
    )
    if added_path is not None:
        needs_references = annotator.is_simulated and settings.mining.simulate
        _add_pool(added_path, work_directory, record, settings, needs_references=needs_references)
    write_json(work_directory.get_cycle_file(record.number), record)
    logger.info("Starting cycle %d.", record.number)


def _add_pool(
    path: Path,
    work_directory: WorkDirectory,
    record: CycleRecord,
    settings: Settings,
    *,
    needs_references: bool,
) -> None:
    next_cycle = replace(work_directory, cycle=record)
    added_pool = next_cycle.added_pools[-1]
    import_added_pool(path, work_directory, added_pool, settings.inputs)
    prepare_added_pools(next_cycle, settings.inputs)
    if added_pool.dataset.is_empty:
        shutil.rmtree(added_pool.path)
        raise UserError(f"All new audio of {path} is in the labeled, dev or test set. Omit it.")
    if needs_references and not list_reference_paths(next_cycle)[-1].exists():
        raise UserError(
            f"This run simulates its transcriber, and {path} lacks transcripts. Add them, or give "
            "--set mining.simulate=false, which trains on no simulated answer from now on."
        )


@dataclass(frozen=True, kw_only=True)
class StoreInitialState(Step):
    """Store the state that a cycle starts from.

    Attributes:
        state_locations: The relative paths of the models in `state`.
        source_paths: The stored states that it was chosen from.
    """

    state: TrainingState
    state_locations: StoredState
    source_paths: list[Path]

    @override
    def run(self) -> None:
        save_loop_state(self.state, self.output_directory)

    @override
    def has_outputs(self) -> bool:
        return has_training_state(self.output_directory)


def prepare_cycle(work_directory: WorkDirectory, settings: Settings) -> None:
    """Write the pool of a cycle after the first, and the state with which it is decoded.

    That is the previous cycle's result, unless stages 0 to 5 have since given another model.
    """
    base_state = _load_base_state(work_directory, settings)
    previous_directory = work_directory.earlier_cycle_directories[-1] / work_directory.final.name
    state = base_state
    if _compute_base_key(base_state) != work_directory.cycle.base_key:
        logger.info("The self-trained model has changed, so this cycle starts from it.")
    elif has_training_state(previous_directory):
        state = load_training_state(previous_directory, settings=settings)
    initial_state = state.with_best_teaching()
    step = StoreInitialState(
        output_directory=work_directory.initial_state,
        state=initial_state,
        state_locations=encode_state(initial_state, work_directory.initial_state),
        source_paths=[*base_state.source_paths, *state.source_paths],
    )
    run_step(step)
    if work_directory.added_pools:
        prepare_added_pools(work_directory, settings.inputs)
        merge_added_pools(work_directory, state.best.metadata.sample_rate, settings)
