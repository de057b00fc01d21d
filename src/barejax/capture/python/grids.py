"""Loops over grids of indices, which stay loops as those over `zip` do."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from barejax.capture.arrays.reading import force, read_all
from barejax.capture.python import indexing, iteration, operators, sources
from barejax.capture.state.session import current
from barejax.capture.state.values import Handle, Integer, is_array


@dataclass
class _Product(sources.Indexable):
    parts: Sequence[sources.Indexable]

    def __post_init__(self) -> None:
        self._lengths = [iteration.range_length(part) for part in self.parts]
        self.length = functools.reduce(functools.partial(operators.binary, "mul"), self._lengths, 1)

    def item(self, position: Integer, rows: sources.Scanned) -> object:
        places = []
        for length in self._lengths[:0:-1]:
            places.append(operators.binary("mod", position, length))
            position = operators.binary("floordiv", position, length)
        places.append(position)
        return tuple(part.item(place, {}) for part, place in zip(self.parts, places[::-1]))


@dataclass
class _Enumerated(sources.Indexable):
    array: Handle

    def __post_init__(self) -> None:
        self._indices = _indices(self.array.shape)
        self.length = self._indices.length

    def item(self, position: Integer, rows: sources.Scanned) -> object:
        index = self._indices.item(position, {})
        return index, indexing.get_item(self.array, index)


def _indices(shape: Sequence[object]) -> _Product:
    return _Product([iteration.as_indexable(iteration.make_range(size)) for size in shape])  # type: ignore[misc]


def combine(function: Callable[..., object], /, *args: object, **kwargs: Any) -> object:
    """A call that only a loop will see."""
    if current().plain or not args:
        return iteration.combine(function, *args, **kwargs)
    if function is np.ndindex:
        shape = read_all(args)
        return _indices(shape[0] if isinstance(shape[0], tuple) else shape)
    if function is np.ndenumerate and is_array(array := force(args[0])):
        return _Enumerated(array)
    if function is itertools.product:
        parts: list[Any] = [iteration.as_indexable(force(arg)) for arg in args]
        if all(isinstance(part, sources.Range) for part in parts):
            return _Product(parts * kwargs.get("repeat", 1))
    return iteration.combine(function, *args, **kwargs)
