"""Deferred imports, for modules that are slow to load and not always used."""

import importlib
from typing import Any


class _LazyModule:
    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module_name), name)


def import_lazily(module_name: str) -> Any:
    """Return a proxy that imports the module when one of its attributes is first read.

    Pair it with a real import, which mypy and the layer check follow:

        if TYPE_CHECKING:
            from sklearn import metrics
        else:
            metrics = import_lazily("sklearn.metrics")
    """
    return _LazyModule(module_name)
