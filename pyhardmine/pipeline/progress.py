"""Which stage of a work directory must run next."""

import os
import shlex
from pathlib import Path

from pyhardmine.common.paths import RECIPE_DIRECTORY
from pyhardmine.config.settings import Settings
from pyhardmine.execution.cache import RECORD_FILE
from pyhardmine.execution.provenance import ProvenanceGraph
from pyhardmine.pipeline.mining import choose_annotator
from pyhardmine.pipeline.rounds import SUMMARY_FILE
from pyhardmine.pipeline.systems import STAGES_BY_SYSTEM, list_system_names
from pyhardmine.pipeline.work_directory import DATASET_NAMES, DICTIONARY_SIZES, WorkDirectory
from pyhardmine.recognizers.registry import get_backend

REPORT_STAGE = 10


def format_run_command(work_directory: WorkDirectory, *options: str) -> str:
    """Return a call of run.sh that works from any directory."""
    recipe_directory = Path(os.environ.get("PYHARDMINE_ROOT", RECIPE_DIRECTORY))
    root = str(work_directory.root.absolute())
    return shlex.join([str(recipe_directory / "run.sh"), *options, "--work-dir", root])


def _list_stage_outputs(work_directory: WorkDirectory, settings: Settings) -> dict[int, list[Path]]:
    """Return files that each stage writes last, apart from its systems."""
    data = work_directory.data
    outputs = {0: [data.notes.with_name(RECORD_FILE)]}
    if get_backend(settings.backend).uses_lexicon:
        outputs[1] = [data.get_lang_directory(size) / "G.fst" for size in DICTIONARY_SIZES]
        outputs[2] = [data.get_dataset_directory(name) / "feats.scp" for name in DATASET_NAMES]
    outputs[3] = [work_directory.systems / "seed" / RECORD_FILE]
    outputs[4] = [work_directory.get_loop_directory("small") / SUMMARY_FILE]
    outputs[5] = [work_directory.get_loop_directory("large") / SUMMARY_FILE]
    outputs[6] = [work_directory.sample]
    outputs[7] = [work_directory.plan / RECORD_FILE]
    outputs[8] = [work_directory.final / RECORD_FILE]
    return outputs


def find_unfinished_stage(
    work_directory: WorkDirectory, settings: Settings, *, ignore_new_answers: bool = False
) -> int | None:
    """Return the first stage of the current cycle whose results are missing or out of date.

    Args:
        work_directory: At its current cycle.
        settings: Those of its last run.
        ignore_new_answers: Whether stage 8 counts as finished although the ledger has changed.
    """
    outputs = _list_stage_outputs(work_directory, settings)
    stages = [stage for stage, paths in outputs.items() if not all(map(Path.exists, paths))]
    if min(stages, default=REPORT_STAGE) < STAGES_BY_SYSTEM["self_trained"]:
        return min(stages)

    provenance = ProvenanceGraph()
    system_directories = []
    for name in list_system_names(work_directory, settings):
        directory = work_directory.systems / name
        if (directory / RECORD_FILE).exists():
            system_directories.append(directory)
        else:
            stages.append(STAGES_BY_SYSTEM[name])
    if not has_tested_cycle(work_directory, provenance):
        stages.append(STAGES_BY_SYSTEM["final"])
    ledger = choose_annotator(work_directory, settings).ledger
    stale_result = provenance.find_stale_result(
        system_directories,
        frozen_directories=work_directory.earlier_cycle_outputs,
        ignored_inputs=[ledger.directory] if ignore_new_answers else [],
    )
    if stale_result is not None:
        stages.append(stale_result.stage)
    if stages:
        return min(stages)

    results_path = work_directory.report / "results.json"
    record_times = [(path / RECORD_FILE).stat().st_mtime for path in system_directories]
    has_report = results_path.exists() and results_path.stat().st_mtime >= max(record_times)
    return None if has_report else REPORT_STAGE


def has_tested_cycle(work_directory: WorkDirectory, provenance: ProvenanceGraph) -> bool:
    """Return whether the system `final` is not left from an earlier cycle."""
    if work_directory.cycle.number == 1:
        return True
    lineage = provenance.find_lineage([work_directory.systems / "final"])
    return work_directory.final.resolve() in lineage
