"""Process-wide tuning, which takes effect only if an entry point calls `tune_process`."""

import atexit
import ctypes
import gc
import os
import sys

GC_THRESHOLD_OBJECTS = 200_000
TRIM_THRESHOLD_BYTES = 1 << 30
MMAP_THRESHOLD_BYTES = 1 << 25
# Parameters of mallopt, from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3

_is_tuned = False


def _skip_final_collection() -> None:
    # Triton, which torch's CUDA build imports, would report its uncollected objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def tune_process() -> None:
    """Configure a short-lived command or job. Library code never calls this.

    It configures the garbage collector and BLAS, and enables `retain_freed_memory`.
    """
    global _is_tuned  # noqa: PLW0603
    _is_tuned = True
    # Large imports and tables create many objects and few cycles, so collect rarely, and not
    # at exit.
    gc.set_threshold(GC_THRESHOLD_OBJECTS)
    atexit.register(_skip_final_collection)
    # Idle OpenBLAS threads spin on the cores that jobs need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def is_process_tuned() -> bool:
    """Return whether this process is a command or a job, as opposed to a user's own program."""
    return _is_tuned


def release_freed_memory() -> None:
    """Return what `retain_freed_memory` has kept, which tensors of varying sizes fragment."""
    if _is_tuned:
        ctypes.CDLL(None).malloc_trim(0)


def retain_freed_memory() -> None:
    """Stop malloc from releasing tensors' memory, only to fault it in again at the next step.

    This cannot be undone, so it does nothing unless `tune_process` was called. It is deferred
    until neural work starts, because it would raise the peak memory of other commands.
    """
    if not _is_tuned:
        return
    c_library = ctypes.CDLL(None)
    c_library.mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
    c_library.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
