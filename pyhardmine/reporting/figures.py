"""Writing figures to files. matplotlib is slow to import, so it loads only when one is drawn."""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pyhardmine.common.lazy import import_lazily
from pyhardmine.reporting.document import FigureSpec

if TYPE_CHECKING:
    from pyhardmine.reporting import plotting
else:
    plotting = import_lazily("pyhardmine.reporting.plotting")


def write_figures(figures: Sequence[FigureSpec], output_directory: Path) -> None:
    """Write each figure as `<name>.png` and `<name>.svg`, with the same bytes on every run."""
    if not figures:
        return
    # This imports matplotlib once, before the fork, rather than in every worker.
    write_figure = partial(plotting.write_figure, output_directory=output_directory)
    worker_count = min(len(figures), os.process_cpu_count() or 1)
    if worker_count == 1:
        for figure in figures:
            write_figure(figure)
        return
    with ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork")) as pool:
        list(pool.map(write_figure, figures))  # reading the results raises a worker's exception
