"""Runs NumPy's own function on small stand-ins for the traced operands.

That shows the types and the structure of the result, what it is a view of, and the exceptions
that follow from types and shapes alone. So those are right for whichever NumPy is installed.
"""

import math
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import jax
import numpy as np

from barejax.capture.arrays import axisless
from barejax.capture.numpy import layouts
from barejax.capture.numpy.operands import dtype_of, is_python
from barejax.capture.state.failures import raised
from barejax.capture.state.values import ARRAYS, Contents, Dimension, Tracer
from barejax.core.errors import Error
from barejax.core.jax_internals import Dim

Arguments: TypeAlias = dict[str, Any]
_Filling: TypeAlias = Callable[[tuple[int, ...], np.dtype], np.ndarray]

_LONGEST_KEPT = 4  # Short axes mean something to `cross` and others.
_quiet = threading.RLock()  # The filters of warnings belong to the whole process.


def _identities(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    matrix = np.eye(*shape[-2:], dtype=dtype) if len(shape) > 1 else np.ones((), dtype)
    return np.broadcast_to(matrix, shape).copy()


def _ramp(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype)


def _large(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.full(shape, 100).astype(dtype)


# An exception that depends on the values spares one of these.
_FILLINGS: tuple[_Filling, ...] = (np.ones, _ramp, _identities, np.zeros, _large)


@dataclass
class Rehearsal:
    """What NumPy gave for the stand-ins."""

    result: Any = None
    failure: Exception | None = None  # It may be the stand-ins' fault. There is then no result.
    stand_ins: list[tuple[Contents, np.ndarray]] = field(default_factory=list)

    def source_of(self, part: object) -> tuple[Contents, bool] | None:
        """The operand whose items a part of the result shows, and whether it is that very array."""
        for operand, stand_in in self.stand_ins if isinstance(part, np.ndarray) else ():
            if part is stand_in or np.may_share_memory(part, stand_in):
                return operand, part is stand_in
        return None


@contextmanager
def quietly() -> Iterator[None]:
    with _quiet, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def rehearse(
    run: Callable[[Arguments], object],
    arguments: Arguments,
    sizes: frozenset[str],
    is_open: bool,
) -> Rehearsal:
    """Raises what the program is sure to raise. The arguments that `sizes` names are sizes.

    `is_open` says that a traced value may decide a shape, so that a stand-in may be the wrong one.
    """
    found = [n for name, x in arguments.items() for n in _sizes_in(x, name in sizes)]
    static = sorted({n for n in found if isinstance(n, int) and n > 1})
    symbolic = list(dict.fromkeys(str(n) for n in found if isinstance(n, Dimension)))
    long = [n for n in static if n > _LONGEST_KEPT]
    small: dict[int | str, int] = {n: _LONGEST_KEPT + 1 + k for k, n in enumerate(long + symbolic)}
    plans = [small]
    if symbolic:
        plans += [small | dict.fromkeys(symbolic, small.get(n, n)) for n in (*static, 3, 1)]
    elif any(size != n for size, n in small.items()) and not is_open:
        plans.append({})  # The true sizes have the last word.
    failures: list[Exception] = []
    for plan in plans:
        for filling in _FILLINGS:
            cast = _Cast(plan, filling)
            stand_ins = {name: cast.of(x, name in sizes) for name, x in arguments.items()}
            try:
                with quietly():
                    return Rehearsal(run(stand_ins), stand_ins=cast.pairs)
            except (Error, jax.errors.JAXTypeError):
                raise
            except Exception as error:
                failures.append(error)
    is_about_types = all(isinstance(x, TypeError | np.exceptions.AxisError) for x in failures)
    if is_about_types or not (symbolic or is_open):
        raise raised(failures[-len(_FILLINGS)].with_traceback(None))
    return Rehearsal(failure=failures[0])


def _sizes_in(value: object, is_size: bool) -> Iterator[Dim]:
    if isinstance(value, list | tuple):
        for part in value:
            yield from _sizes_in(part, is_size)
    elif isinstance(value, ARRAYS):
        yield from value.shape
    elif isinstance(value, Dimension) or (is_size and type(value) is int):
        yield value


@dataclass
class _Cast:
    """The stand-ins of one rehearsal."""

    sizes: Mapping[int | str, int]
    filling: _Filling
    pairs: list[tuple[Contents, np.ndarray]] = field(default_factory=list)

    def _size(self, size: Dim) -> int:
        return self.sizes.get(size, size) if isinstance(size, int) else self.sizes[str(size)]

    def of(self, value: Any, is_size: bool = False) -> object:
        if isinstance(value, list | tuple):
            parts = [self.of(part, is_size) for part in value]
            return parts if isinstance(value, list) else tuple(parts)
        if isinstance(value, slice):
            return slice(self.of(value.start), self.of(value.stop), self.of(value.step))
        if isinstance(value, Dimension) or (is_size and type(value) is int):
            return self._size(value)
        if not isinstance(value, ARRAYS):
            return value
        shape = tuple(map(self._size, value.shape))
        if isinstance(value, Tracer):
            items = self.filling(shape, dtype_of(value))
        else:
            items = np.array(np.asarray(value)[tuple(map(slice, shape))], order="C")
        if axisless.is_axisless(value):
            return items
        if not shape:
            return items.item() if is_python(value) else items[()]
        items = items if layouts.is_in_order(value) else np.asfortranarray(items)
        self.pairs.append((value, items))
        return items
