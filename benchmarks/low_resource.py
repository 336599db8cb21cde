"""Make a work directory with a smaller labeled set, which shares another run's features.

usage: python -m benchmarks.low_resource SOURCE_DIR WORK_DIR --labeled-minutes M

SOURCE_DIR is a run that has finished stage 2. WORK_DIR gets its settings and its other datasets,
so run.sh can continue there with stage 1, and then from stage 3.
"""

import shutil
from pathlib import Path

import click

from pyhardmine.common.json_files import write_json
from pyhardmine.execution.cache import RECORD_FILE
from pyhardmine.execution.relocation import LOCATION_FILE, Location
from pyhardmine.experiments.sweep import select_balanced_subset
from pyhardmine.features.store import write_subset
from pyhardmine.pipeline.work_directory import WorkDirectory


@click.command(help=__doc__)
@click.option("--labeled-minutes", default=10.0)
@click.argument("source_root", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("root", type=click.Path(file_okay=False, path_type=Path))
def main(source_root: Path, root: Path, labeled_minutes: float) -> None:
    """Write WORK_DIR/data and WORK_DIR/settings.yaml."""
    source = WorkDirectory(source_root.absolute())
    target = WorkDirectory(root.resolve())
    labeled = source.corpus.labeled
    labeled_ids = select_balanced_subset(labeled, labeled_minutes * 60)
    write_subset(labeled, labeled_ids, target.corpus.labeled.path)
    for dataset in (source.corpus.pool, source.corpus.dev, source.test):
        write_subset(dataset, list(dataset), target.data.get_dataset_directory(dataset.path.name))
    preparation_record = source.notes.with_name(RECORD_FILE)
    for path in (source.pool_references, source.notes, preparation_record, source.settings_file):
        copy_path = target.root / path.relative_to(source.root)
        copy_path.parent.mkdir(exist_ok=True)
        shutil.copy(path, copy_path)
    # Without a recorded location, the shared features would be taken for a sign of a move.
    write_json(target.root / LOCATION_FILE, Location(str(target.root), str(target.root)))


if __name__ == "__main__":
    main()
