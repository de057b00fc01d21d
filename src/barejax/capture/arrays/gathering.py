"""Gathers, scatters and reshapes on sizes from the data, and the positions that a mask selects."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.values import Contents, Handle, cast, default_dtype
from barejax.core import jax_internals, masks
from barejax.core.jax_internals import Dim, core

_MASK_DEPTH = 5  # Operations, as many as a subscript is likely to spell out.


def factors(dims: Sequence[Dim]) -> list[Dim]:
    """The same sizes, in a form whose product JAX knows not to be negative.

    It cannot see that of `(a - 1) * (b - 1)`, but knows it of remainders.
    """
    if symbols.is_sure(lambda: math.prod(dims) >= 0):
        return list(dims)
    return [dim % (dim + 1) for dim in dims]


def reshaped(array: jax.Array, shape: Sequence[Dim]) -> jax.Array:
    """Raises at run time unless `array` has as many items as `shape`."""
    old, new = factors(array.shape), factors(shape)
    flat = lax.reshape(checked_cast(array, old), [math.prod(old)])
    return checked_cast(lax.reshape(checked_cast(flat, [math.prod(new)]), new), shape)


def flattened(array: ArrayLike) -> jax.Array:
    array = jnp.asarray(array)
    size = math.prod(array.shape)
    return reshaped(array, [core.max_dim(size, 0)])


def count_of(mask: jax.Array) -> Dim:
    """How many items are true. In `x[x > 0] = -x[x > 0]`, the two masks share that size."""

    def count() -> tuple[jax.Array, Dim]:
        # The mask is kept so that the ids in its formula stay its own.
        return mask, symbols.bound(jnp.sum(mask, dtype=default_dtype(int)))

    return symbols.remembered(("mask", jax_internals.formula_of(mask, _MASK_DEPTH)), count)[1]


def agreeing(array: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both with the same leading sizes. A mask that is not cast is searched only once."""
    sizes = [n if isinstance(n, int) else own for n, own in zip(array.shape, mask.shape)]
    return checked_cast(array, (*sizes, *array.shape[mask.ndim :])), checked_cast(mask, sizes)


def selected(array: jax.Array, mask: jax.Array) -> jax.Array:
    """`array[mask]`, for a mask of the leading axes."""
    return masks.compress(*agreeing(array, mask), count_of(mask))


def positions(mask: jax.Array) -> tuple[jax.Array, ...]:
    """For each axis of `mask`, where its true items are."""
    dtype, axes = default_dtype(int), range(mask.ndim)
    return tuple(selected(lax.broadcasted_iota(dtype, mask.shape, axis), mask) for axis in axes)


def prefix(vector: jax.Array, count: Dim) -> jax.Array:
    """The first `count` items, which `vector` is known to have."""
    return lax.slice(vector, [0], core.canonicalize_shape([count]))


def _indexed(array: Handle, index: Sequence[object]) -> tuple[list[Dim], list[Dim]]:
    """The shape with an item on each indexed axis, and the sizes that may not have one."""
    parts = [part for part in index if part is not None]
    shape: list[Dim] = list(array.shape)
    doubtful: list[Dim] = []
    for axis, part in enumerate(parts):
        if not isinstance(part, slice) and not symbols.is_sure(lambda: shape[axis] >= 1):  # noqa: B023
            doubtful.append(shape[axis])
            shape[axis] = core.max_dim(shape[axis], 1)
    return shape, doubtful


def selected_shape(array: Handle, index: Sequence[object]) -> tuple[Dim, ...]:
    shape, _ = _indexed(array, index)
    return jax.eval_shape(lambda: jnp.zeros(shape, bool)[tuple(index)]).shape


def _unless_empty(
    array: jax.Array,
    index: Sequence[Any],
    operate: Callable[[jax.Array], jax.Array],
    empty: Callable[[], jax.Array],
) -> jax.Array:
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


def gathered(array: Any, index: Sequence[object]) -> jax.Array:
    """`array[index]`, for integers, index arrays, None and whole slices."""

    def nothing() -> jax.Array:
        blank = jnp.zeros(selected_shape(array, index), array.dtype)
        return cast(blank, array.dtype, array.weak_type)

    return _unless_empty(array, index, lambda roomy: roomy[tuple(index)], nothing)


def scattered(array: jax.Array, index: Sequence[object], update: Callable[[Any], Any]) -> jax.Array:
    """`update(array.at[index])`, for an index as in `gathered`."""

    def operate(roomy: jax.Array) -> jax.Array:
        updated = cast(update(roomy.at[tuple(index)]), array.dtype, array.weak_type)
        return symbols.retyped(updated, array.shape)

    return _unless_empty(array, index, operate, lambda: array)


def items_at(vector: jax.Array, places: jax.Array) -> jax.Array:
    """`vector[places]`, for places that do not count from the end. They are clamped."""
    if not symbols.is_sure(lambda: vector.shape[0] >= 1):
        return taken(vector, places)
    return jnp.asarray(vector).at[places].get(mode="clip", wrap_negative_indices=False)


def taken(array: Contents, places: ArrayLike, axis: int = 0) -> jax.Array:
    return gathered(array, (*[slice(None)] * (axis % array.ndim), places))
