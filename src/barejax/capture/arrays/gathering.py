"""The positions that a mask selects, and index arrays on an axis that may be empty."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.values import cast, default_dtype
from barejax.core.jax_internals import Dim, core


def reshaped(array: Any, shape: Sequence[Dim]) -> Any:
    """Raises at run time unless `array` has as many items as `shape`."""

    def factors(dims: Sequence[Dim]) -> list[Dim]:
        # JAX cannot see that `(a - 1) * (b - 1)` is not negative, but knows that of remainders.
        if symbols.is_sure(lambda: math.prod(dims) >= 0):
            return list(dims)
        return [dim % (dim + 1) for dim in dims]

    old, new = factors(array.shape), factors(shape)
    flat = lax.reshape(checked_cast(array, old), [math.prod(old)])
    return checked_cast(lax.reshape(checked_cast(flat, [math.prod(new)]), new), shape)


def flattened(array: Any) -> Any:
    array = jnp.asarray(array)
    size = math.prod(array.shape)
    return reshaped(array, [core.max_dim(size, 0)])


def positions(mask: Any) -> tuple[Any, ...]:
    """For each axis of `mask`, where its true items are."""

    def find() -> tuple[Any, tuple[Any, ...]]:
        rest, found = _flat_positions(flattened(mask)), []
        for size in mask.shape[:0:-1]:
            divisor = symbols.as_integer(core.max_dim(size, 1))
            found.append(lax.rem(rest, divisor))
            rest = lax.div(rest, divisor)
        return mask, (rest, *found[::-1])  # The mask is kept so that its id stays its own.

    return symbols.remembered(("mask", id(mask)), find)[1]


def _flat_positions(mask: Any) -> Any:
    """Every position is written, and a selected one is not overwritten: no branch to mispredict."""
    dtype = default_dtype(int)
    count = symbols.bound(jnp.sum(mask, dtype=dtype))

    def visit(state: Any, is_selected: Any) -> Any:
        found, place, position = state
        found = lax.dynamic_update_slice(
            found, position[None], [place], allow_negative_indices=False
        )
        return (found, place + is_selected.astype(dtype), position + 1), None

    zero = dtype.type(0)
    (found, _, _), _ = lax.scan(visit, (jnp.zeros(count + 1, dtype), zero, zero), mask)
    return lax.slice(found, [0], [count])


def _indexed(array: Any, index: Sequence[Any]) -> tuple[list[Dim], list[Dim]]:
    """The shape with an item on each indexed axis, and the sizes that may not have one."""
    parts = [part for part in index if part is not None]
    shape, doubtful = list(array.shape), []
    for axis, part in enumerate(parts):
        if not isinstance(part, slice) and not symbols.is_sure(lambda: shape[axis] >= 1):  # noqa: B023
            doubtful.append(shape[axis])
            shape[axis] = core.max_dim(shape[axis], 1)
    return shape, doubtful


def selected_shape(array: Any, index: Sequence[Any]) -> tuple[Dim, ...]:
    shape, _ = _indexed(array, index)
    return jax.eval_shape(lambda: jnp.zeros(shape, bool)[tuple(index)]).shape


def _unless_empty(
    array: Any, index: Sequence[Any], operate: Callable[[Any], Any], empty: Callable[[], Any]
) -> Any:
    shape, doubtful = _indexed(array, index)
    if not doubtful:
        return operate(array)
    is_empty = symbols.as_integer(functools.reduce(core.min_dim, doubtful)) == 0
    taken = [part for part in index if part is not None and not isinstance(part, slice)]
    count = symbols.as_integer(math.prod(jnp.broadcast_shapes(*map(jnp.shape, taken))))
    check(is_empty & (count > 0), lambda: IndexError("cannot take items from an axis of size 0"))
    if any(core.definitely_equal(size, 0) for size in doubtful):
        return empty()
    return lax.cond(is_empty, empty, lambda: operate(symbols.retyped(array, shape)))


def gathered(array: Any, index: Sequence[Any]) -> Any:
    """`array[index]`, for integers, index arrays, None and whole slices."""

    def nothing() -> Any:
        blank = jnp.zeros(selected_shape(array, index), array.dtype)
        return cast(blank, array.dtype, array.weak_type)

    return _unless_empty(array, index, lambda roomy: roomy[tuple(index)], nothing)


def scattered(array: Any, index: Sequence[Any], update: Callable[[Any], Any]) -> Any:
    """`update(array.at[index])`, for an index as in `gathered`."""

    def operate(roomy: Any) -> Any:
        updated = cast(update(roomy.at[tuple(index)]), array.dtype, array.weak_type)
        return symbols.retyped(updated, array.shape)

    return _unless_empty(array, index, operate, lambda: array)


def taken(array: Any, places: Any, axis: int = 0) -> Any:
    return gathered(array, (*[slice(None)] * (axis % array.ndim), places))
