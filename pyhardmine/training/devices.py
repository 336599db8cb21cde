"""The device, threads and random state that torch uses."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from pyhardmine.common.errors import UserError


def choose_device(gpu_request: bool | None) -> torch.device:  # noqa: FBT001
    """Return the device for a value of `jobs.gpu`, where None means a GPU if there is one.

    Call this before `configure_torch`, which covers a GPU's generator only once CUDA is
    initialized.
    """
    if gpu_request is not False and torch.cuda.is_available():
        torch.cuda.init()  # type: ignore[no-untyped-call]
        return torch.device("cuda")
    if gpu_request:
        raise UserError("jobs.gpu is true, but torch finds no GPU. Unset it, or check the queue.")
    return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware supports bfloat16, since emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def prefers_plain_attention(device: torch.device) -> bool:
    """Return whether plain matrix products are faster than the fused attention kernel."""
    return device.type == "cpu" and has_bfloat16(device)


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context that computes in bfloat16 on this thread, if the device supports it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def seed_torch(seed: int) -> None:
    """Seed the generators that an enclosing `configure_torch` restores.

    `torch.manual_seed` would also queue a seed for devices that are not yet initialized, which
    nothing can undo.
    """
    torch.default_generator.manual_seed(seed)
    for gpu_index in _list_active_gpus():
        torch.cuda.default_generators[gpu_index].manual_seed(seed)


@contextmanager
def configure_torch(*, thread_count: int | None = None, seed: int | None = None) -> Iterator[None]:
    """Set torch's thread count and global seed inside a block, and restore both afterwards."""
    original_thread_count = torch.get_num_threads()
    with torch.random.fork_rng(_list_active_gpus()):
        try:
            if thread_count is not None:
                torch.set_num_threads(thread_count)
            if seed is not None:
                seed_torch(seed)
            yield
        finally:
            torch.set_num_threads(original_thread_count)


def _list_active_gpus() -> list[int]:
    # Reading a GPU's generator would initialize CUDA for a job that does not use it.
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        return [torch.cuda.current_device()]
    return []


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """Divide torch's CPU threads among items whose operations are too small to use them all."""
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, len(items))
    if device.type != "cpu" or worker_count <= 1:
        return list(map(function, items))
    with (
        configure_torch(thread_count=thread_count),  # which restores the count that workers set
        ThreadPoolExecutor(
            worker_count,
            initializer=torch.set_num_threads,
            initargs=(thread_count // worker_count,),
        ) as thread_pool,
    ):
        return list(thread_pool.map(function, items))
