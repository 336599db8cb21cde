"""Loading saved weights one module at a time, so that the whole file is never in memory."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, override

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pyhardmine.common.messages import format_names
from pyhardmine.execution.process import release_freed_memory
from pyhardmine.training.quantization import compress_linear_layer
from pyhardmine.training.weight_files import list_weight_files

type TensorReaders = Mapping[str, Callable[[], Tensor]]
"""For each parameter's name, a function that reads it."""


class _SkipInitialization(TorchFunctionMode):
    """Makes the functions of `torch.nn.init` return their tensor unchanged."""

    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))


@contextmanager
def skip_allocation() -> Iterator[None]:
    """Create modules without storage, and without initialization, which would import sympy."""
    with torch.device("meta"), _SkipInitialization():
        yield


def open_weights(directory: Path) -> TensorReaders:
    """Index the weights that transformers saved in a directory.

    A tensor of a safetensors file has a memory map of its own, which ends when it is freed.
    """
    readers: dict[str, Callable[[], Tensor]] = {}
    for path in list_weight_files(directory):
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                names = file.keys()
            readers |= {name: partial(_map_tensor, path, name) for name in names}
        else:
            tensors = torch.load(path, "cpu", weights_only=True)
            readers |= {name: tensor.detach for name, tensor in tensors.items()}
    return readers


def _map_tensor(path: Path, name: str) -> Tensor:
    with safe_open(path, "pt") as file:
        tensor: Tensor = file.get_tensor(name)
    return tensor


class FileEmbedding(nn.Module):
    """An embedding table that stays in its file, since a lookup needs only a few rows."""

    def __init__(self, read_table: Callable[[], Tensor]) -> None:
        super().__init__()
        self._read_table = read_table

    @override
    def forward(self, token_ids: Tensor) -> Tensor:
        """Map shape (...) to shape (..., width)."""
        return self._read_table()[token_ids].float()


def load_weights(
    network: nn.Module,
    readers: TensorReaders,
    device: torch.device,
    *,
    should_compress: Callable[[str], bool],
) -> None:
    """Give a network from `skip_allocation` its weights, as float32 on `device`.

    Args:
        network: Only modules without submodules may have parameters.
        readers: Names that the network lacks are ignored.
        device: Where the network will run.
        should_compress: Selects the linear layers for `compress_linear_layer`, by name.

    Raises:
        ValueError: A weight is missing.
        RuntimeError: A weight has the wrong shape.
    """
    if missing_names := network.state_dict().keys() - readers.keys():
        raise ValueError(f"it lacks the weights {format_names(missing_names)}")
    # Only the names are listed, so that a replaced module is freed at once.
    for module_name in [name for name, _ in network.named_modules()]:
        module = network.get_submodule(module_name)
        tensors = {
            name: readers[f"{module_name}.{name}"]().to(device, torch.float32, copy=True)
            for name, _ in module.named_parameters(recurse=False)
        }
        if tensors:
            module.load_state_dict(tensors, assign=True)
        if isinstance(module, nn.Linear) and should_compress(module_name):
            network.set_submodule(module_name, compress_linear_layer(module))
            release_freed_memory()  # malloc reuses few of the blocks that float32 copies leave
    network.eval()
    release_freed_memory()
