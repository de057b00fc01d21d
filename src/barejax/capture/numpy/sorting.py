"""Sorting, searching and operations on sets."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays.gathering import flattened, taken
from barejax.capture.numpy import operands, selecting, sized
from barejax.capture.numpy.table import (
    Array,
    Arrays,
    Common,
    Indices,
    Promoted,
    Size,
    implements,
    namesakes,
)
from barejax.capture.state import symbols
from barejax.capture.state.failures import check
from barejax.capture.state.values import traceable
from barejax.core.jax_internals import core
from barejax.core.partitions import partition

namesakes("sort_complex", "a:promoted", needs_items=True)
implements("unique")(selecting.unique)


@implements("sort", needs_items=True)
def _sort(
    a: Array, axis: int | None = -1, kind: str | None = None, stable: bool | None = None
) -> jax.Array:
    """Stability shows only in the order of zeros and of NaNs, and has a price."""
    is_stable = bool(stable) or (kind or "q")[0].lower() in "sm"
    return jnp.sort(*selecting.along(a, axis), stable=is_stable)


@implements("argsort")
def _argsort(a: Array, axis: int | None = -1) -> jax.Array:
    return jnp.argsort(*selecting.along(a, axis if a.ndim else None))


@implements("lexsort")
def _lexsort(keys: Arrays, axis: int = -1) -> jax.Array:
    return jnp.lexsort(list(keys), axis)


def _partition(which: int, /, a: Array, kth: Indices, axis: int | None = -1) -> jax.Array:
    """The values, or their order."""
    a, axis = selecting.along(a, axis)
    size, kth = symbols.as_integer(a.shape[axis]), symbols.as_integer(flattened(kth))
    outside = ((kth < -size) | (kth >= size)) & (traceable(a.size) > 0)
    operands.check_any(outside, lambda: ValueError("kth is out of bounds"))
    results = partition(jnp.moveaxis(a, axis, -1), jnp.where(kth < 0, kth + size, kth))
    return jnp.moveaxis(results[which], -1, axis)


implements("partition", checks_itself=True, needs_items=True)(functools.partial(_partition, 0))
implements("argpartition", checks_itself=True)(functools.partial(_partition, 1))


def _in_common_type(array: jax.Array, values: jax.Array) -> jax.Array:
    """`values` as they are to be compared. The search converts only the items that it reads."""
    return operands.converted(values, np.result_type(array.dtype, values.dtype))


@implements("searchsorted")
def _searchsorted(
    a: Array, v: Array, side: str = "left", sorter: Indices | None = None
) -> jax.Array:
    if sorter is not None:
        outside = (sorter < 0) | (sorter >= traceable(a.shape[0]))
        operands.check_any(outside, lambda: ValueError("Sorter index out of range."))
        a = taken(a, sorter)
    return sized.searchsorted(a, _in_common_type(a, v), side)


def _steps(edges: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each item but the last, and the one after it."""
    count = core.max_dim(edges.shape[0] - 1, 0)
    return taken(edges, jnp.arange(count)), taken(edges, jnp.arange(count) + 1)


def bin_numbers(x: jax.Array, bins: jax.Array, right: bool) -> jax.Array:
    falls = jnp.any(lax.gt(*_steps(bins)))
    rising = jnp.where(falls, lax.rev(bins, [0]), bins)
    places = sized.searchsorted(rising, x, "left" if right else "right")
    return jnp.where(falls, traceable(bins.shape[0]) - places, places)


@implements("digitize")
def _digitize(x: Array, bins: Array, right: bool = False) -> jax.Array:
    steps = _steps(bins)
    error = ValueError("bins must be monotonically increasing or decreasing")
    check(jnp.any(lax.lt(*steps)) & jnp.any(lax.gt(*steps)), lambda: error)
    return bin_numbers(_in_common_type(bins, x), bins, right)


@implements("bincount")
def _bincount(x: Indices, weights: Promoted | None = None, minlength: Size = 0) -> jax.Array:
    return selecting.bincount(x, weights, minlength)


@implements("isin")
def _is_in(
    element: Array, test_elements: Array, assume_unique: bool = False, invert: bool = False
) -> jax.Array:
    pair = element, test_elements
    common = np.result_type(*(x.dtype for x in pair))
    # No type holds both uint64 and a signed one. Their bits then agree, and the first is clear.
    by_bits = common.kind == "f" and all(x.dtype.kind in "iu" for x in pair)
    values, members = (operands.converted(x, np.int64 if by_bits else common) for x in pair)
    found = selecting.is_in(values, flattened(members))
    found = found & (values >= 0) if by_bits else found
    return ~found if invert else found


def _unique_items(*flags: bool) -> Callable[..., Any]:
    def function(x: Array) -> object:
        return selecting.unique(x, *flags, equal_nan=False)

    return function


implements("unique_all")(_unique_items(True, True, True))
implements("unique_counts")(_unique_items(False, False, True))
implements("unique_inverse")(_unique_items(False, True))
implements("unique_values")(_unique_items())


@implements("union1d")
def _union(ar1: Common, ar2: Common) -> jax.Array:
    return selecting.union(ar1, ar2)


@implements("setxor1d")
def _exclusive(ar1: Common, ar2: Common, assume_unique: bool = False) -> jax.Array:
    return selecting.exclusive(ar1, ar2)


@implements("setdiff1d")
def _difference(ar1: Common, ar2: Common, assume_unique: bool = False) -> jax.Array:
    if not assume_unique:
        return selecting.difference(ar1, ar2)
    return selecting.masked(flattened(ar1), _is_in(flattened(ar1), ar2, invert=True))


@implements("intersect1d")
def _intersection(
    ar1: Common, ar2: Common, assume_unique: bool = False, return_indices: bool = False
) -> jax.Array | tuple[jax.Array, ...]:
    common = selecting.intersection(ar1, ar2)
    if not return_indices:
        return common

    def firsts(array: jax.Array) -> jax.Array:
        values, places = selecting.unique(array, True)
        return taken(places, sized.searchsorted(values, common, "left"))

    return common, firsts(ar1), firsts(ar2)
