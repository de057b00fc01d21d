"""Finds the names that Python has for the constant arrays of a program."""

import numpy as np

from barejax.backend.scalar.program import ArrayValue
from barejax.emit import types
from barejax.exporter.library import Library


class ConstantNames:
    """An array is known by its items, in whatever order and type the passes have left them."""

    def __init__(self, library: Library) -> None:
        self._arrays: dict[int, dict[str, np.ndarray]] = {}
        for name, array in (x for each in library.functions for x in each.outer_arrays.items()):
            if types.kind(array.dtype) in "biuf" and not types.is_key(array.dtype):
                self._arrays.setdefault(array.size, {})[name] = np.asarray(array)

    def name_of(self, array: ArrayValue) -> str:
        assert array.items is not None
        items = np.sort(array.items)
        for name, given in self._arrays.get(items.size, {}).items():
            with np.errstate(all="ignore"):
                is_same = np.array_equal(np.sort(given.astype(items.dtype), None), items)
            if is_same and (given.dtype.kind == "f") == array.scalar.is_float:
                return "" if " " in name else name.removeprefix("self.")
        return array.name.removeprefix("barejax.")
