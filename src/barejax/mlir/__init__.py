"""The upstream MLIR bindings: `from barejax.mlir.dialects import arith`.

This is the only module that knows which wheel they come from.
"""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from torch_mlir import passmanager

if TYPE_CHECKING:
    import barejax.mlir.ir as ir  # The stub beside this file.
else:
    from torch_mlir import ir

__all__ = ["ir", "passmanager"]

_WHEEL = "torch_mlir"


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves `barejax.mlir.X` as the wheel's own module: a dialect cannot be loaded twice."""

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.startswith(f"{__name__}.") and importlib.util.find_spec(_real_name(name)):
            return importlib.machinery.ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_real_name(module.__name__))


def _real_name(name: str) -> str:
    return _WHEEL + name.removeprefix(__name__)


def __getattr__(name: str) -> ModuleType:
    if name in ("dialects", "extras", "rewrite"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


sys.meta_path.insert(0, _Alias())
