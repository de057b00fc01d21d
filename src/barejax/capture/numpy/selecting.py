"""Functions whose results have as many items as the data say. They serve NumPy's and JAX's."""

from types import NotImplementedType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from barejax.capture.arrays import gathering
from barejax.capture.arrays.gathering import flattened, taken
from barejax.capture.dynamic import shape_constraints, subscripts
from barejax.capture.numpy import sized
from barejax.capture.numpy.table import Array
from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.values import (
    Contents,
    Integer,
    Operand,
    Tracer,
    default_dtype,
    is_kind,
    traceable,
)
from barejax.core.jax_internals import core

_FEW_MEMBERS = 64  # Comparing with so many, in vectors, costs what a search does.
_TABLE_SLOTS = 4  # For each item of the operands.


def _as_mask(values: ArrayLike) -> jax.Array:
    values = jnp.asarray(values)
    return values if is_kind(values, "b") else values != 0


def along(array: ArrayLike, axis: int | None) -> tuple[jax.Array, int]:
    array = jnp.asarray(array)
    return (flattened(array), 0) if axis is None else (array, range(array.ndim)[axis])


def masked(array: jax.Array, mask: jax.Array, axis: int = 0) -> jax.Array:
    if axis == 0:
        return gathering.selected(array, mask)
    return taken(array, gathering.positions(mask)[0], axis)


def nonzero(a: Array) -> tuple[jax.Array, ...]:
    return gathering.positions(_as_mask(a)) if jnp.ndim(a) else NotImplemented


def flatnonzero(a: Array) -> jax.Array:
    return gathering.positions(_as_mask(a if jnp.ndim(a) == 1 else flattened(a)))[0]


def argwhere(a: Array) -> jax.Array:
    return jnp.stack(nonzero(jnp.atleast_1d(a)), axis=1)[:, : jnp.ndim(a)]


def compress(condition: Array, a: Array, axis: int | None = None) -> jax.Array:
    array, axis = along(a, axis)
    (places,) = gathering.positions(_as_mask(condition))
    if not core.definitely_equal(jnp.shape(condition)[0], array.shape[axis]):
        beyond = jnp.any(places >= traceable(array.shape[axis]))
        check(beyond, lambda: IndexError("the condition selects items beyond the array's end"))
    return taken(array, places, axis)


def extract(condition: Array, arr: Array) -> jax.Array:
    return compress(flattened(condition), arr)


def delete(arr: ArrayLike, obj: Operand | slice, axis: int | None = None) -> jax.Array:
    array, axis = along(arr, axis)
    size = array.shape[axis]
    if not isinstance(obj, slice):
        obj = jnp.asarray(traceable(obj))
        if is_kind(obj, "b"):
            return subscripts.read(array, (*[slice(None)] * axis, ~obj), True)
        outside = (obj < -traceable(size)) | (obj >= traceable(size))
        check(jnp.any(outside), lambda: IndexError("an index to delete is out of bounds"))
        if not obj.shape:
            places = jnp.arange(core.max_dim(size - 1, 0))
            return taken(array, places + (places >= obj % traceable(size)), axis)
    kept = subscripts.updated(jnp.ones(size, bool), (obj,), lambda items, _: items.set(False))
    return masked(array, kept, axis)


def trim_zeros(filt: Contents, trim: str = "fb") -> jax.Array | NotImplementedType:
    filt = jnp.asarray(filt)
    if filt.ndim != 1 or not isinstance(trim, str):
        return NotImplemented
    return subscripts.read(filt, (between_zeros(filt, trim),), False)


def between_zeros(filt: jax.Array, trim: str) -> slice:
    places, size, is_kept = jnp.arange(filt.shape[0]), traceable(filt.shape[0]), filt != 0
    start = jnp.min(places, where=is_kept, initial=size) if "f" in trim.lower() else None
    stop = jnp.max(places + 1, where=is_kept, initial=0) if "b" in trim.lower() else None
    return slice(start, stop)


def repeat(
    a: ArrayLike, repeats: Operand, axis: int | None = None
) -> jax.Array | NotImplementedType:
    array, axis = along(a, axis)
    repeats = jnp.asarray(traceable(repeats))
    if not is_kind(repeats, "biu") or repeats.ndim > 1:
        return NotImplemented
    repeats, shape = symbols.as_integer(repeats), (array.shape[axis],)
    counts = jnp.broadcast_to(symbols.agreeing(repeats, shape), shape)
    check(jnp.any(repeats < 0), lambda: ValueError("repeats may not contain negative values"))
    too_many = jnp.sum(counts, dtype=float) >= float(np.iinfo(counts.dtype).max)
    check(too_many, lambda: MemoryError("the repeated array is too large"))
    total = symbols.bound(jnp.sum(counts))
    if not repeats.shape:
        return taken(array, lax.div(jnp.arange(total), jnp.maximum(repeats, 1)), axis)
    ends = jnp.zeros(total + 1, counts.dtype).at[jnp.cumsum(counts)].add(1)
    return taken(array, gathering.prefix(jnp.cumsum(ends), total), axis)


def bincount(
    x: ArrayLike, weights: jax.Array | None = None, minlength: Integer = 0
) -> jax.Array | NotImplementedType:
    x = jnp.asarray(x)
    if not is_kind(x, "biu") or x.ndim != 1:
        return NotImplemented
    check(jnp.any(x < 0), lambda: ValueError("`bincount` cannot count negative values"))
    x = symbols.as_integer(x)
    largest = jnp.max(x, initial=-1)
    check(largest + 1 < 0, lambda: MemoryError("`bincount` needs more bins than a size can count"))
    length = symbols.size_of(jnp.maximum(largest + 1, traceable(symbols.size_of(minlength))))
    weights = jnp.ones_like(x) if weights is None else checked_cast(weights, x.shape)
    return gathering.scattered(jnp.zeros(length, weights.dtype), (x,), lambda at: at.add(weights))


def _runs(rows: jax.Array, equal_nan: bool) -> tuple[jax.Array, jax.Array]:
    """The order that sorts `rows`, and which rows in that order differ from the one before."""
    count = rows.shape[0]
    columns = [lax.index_in_dim(rows, i, 1, keepdims=False) for i in range(rows.shape[1])]
    keys = lax.stop_gradient(columns)
    *columns, order = lax.sort([*keys, jnp.arange(count)], num_keys=len(columns))
    return order, _starts_of_runs(columns, equal_nan)


def _starts_of_runs(columns: list[jax.Array], equal_nan: bool) -> jax.Array:
    (count,) = columns[0].shape
    is_first = jnp.arange(count) == 0
    for column in columns:
        previous = lax.slice(jnp.concatenate([jnp.zeros(1, column.dtype), column]), [0], [count])
        differs = column != previous
        if equal_nan and is_kind(column, "fcV"):
            differs &= ~(jnp.isnan(column) & jnp.isnan(previous))
        is_first |= differs
    return is_first


def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    array, own = along(ar, axis)
    if array.ndim == 1 and not (return_index or return_inverse or return_counts):
        # Values alone sort several times as fast as values with their positions.
        ordered = shape_constraints.call_apart_from_empty(jnp.sort, array, stable=False)
        return masked(ordered, _starts_of_runs([ordered], equal_nan))
    rows = jnp.moveaxis(array, own, 0)
    count = rows.shape[0]
    order, is_first = _runs(lax.reshape(rows, (count, int(np.prod(rows.shape[1:])))), equal_nan)
    (starts,) = gathering.positions(is_first)
    firsts = taken(order, starts)
    results = [taken(array, firsts, own), *[firsts] * return_index]
    if return_inverse:
        groups = jnp.cumsum(is_first, dtype=default_dtype(int)) - 1
        inverse = jnp.zeros_like(groups).at[order].set(groups, unique_indices=True)
        results.append(gathering.reshaped(inverse, jnp.shape(ar)) if axis is None else inverse)
    if return_counts:
        ends = jnp.append(starts, symbols.as_integer(count))
        results.append(lax.slice(ends, [1], ends.shape) - starts)
    return results[0] if len(results) == 1 else tuple(results)


class UniqueCounts(NamedTuple):
    values: Tracer
    counts: Tracer


class UniqueInverse(NamedTuple):
    values: Tracer
    inverse_indices: Tracer


class UniqueAll(NamedTuple):
    values: Tracer
    indices: Tracer
    inverse_indices: Tracer
    counts: Tracer


def is_in(values: jax.Array, members: jax.Array) -> jax.Array:
    """Whether each value equals one of a vector's, which has the same type."""
    (count,) = members.shape

    def by_comparing() -> jax.Array:
        return jnp.any(values[..., None] == members, axis=-1)

    sizes = count, values.size
    if is_kind(members, "c") or any(isinstance(n, int) and n <= _FEW_MEMBERS for n in sizes):
        return by_comparing()

    def by_search() -> jax.Array:
        ordered = shape_constraints.call_apart_from_empty(jnp.sort, members, stable=False)
        places = sized.searchsorted(ordered, values, "left")
        return taken(ordered, jnp.minimum(places, symbols.as_integer(count) - 1)) == values

    is_few = jnp.minimum(*map(symbols.as_integer, sizes)) <= _FEW_MEMBERS
    if not is_kind(members, "iu"):
        return lax.cond(is_few, by_comparing, by_search)
    # Distances from the least member, as unsigned numbers, cannot overflow.
    least = jnp.min(members, initial=members.dtype.type(np.iinfo(members.dtype).max))
    slots, wanted = ((x - least).astype(f"u{x.dtype.itemsize}") for x in (members, values))
    size = _TABLE_SLOTS * (count + core.max_dim(values.size, 0)) + 1
    last = jnp.minimum(symbols.as_integer(size) - 1, np.iinfo(f"i{min(4, slots.itemsize)}").max)

    def by_table() -> jax.Array:
        table = jnp.zeros(size, bool).at[slots.astype(np.int32)].set(True, mode="clip")
        within = wanted <= last.astype(slots.dtype)
        return within & table[jnp.where(within, wanted, 0).astype(np.int32)]

    is_dense = jnp.all(slots <= last.astype(slots.dtype))
    return lax.switch(jnp.where(is_few, 0, 1 + is_dense), [by_comparing, by_search, by_table])


def _in_sets(ar1: ArrayLike, ar2: ArrayLike, count: int, only_first: bool = False) -> jax.Array:
    """The values that are in `count` of the two arrays."""
    first = unique(flattened(ar1))
    both = jnp.concatenate([first, unique(flattened(ar2))])
    values, places, counts = unique(both, True, False, True, equal_nan=False)
    is_kept = counts == count
    return masked(values, is_kept & (places < traceable(first.shape[0])) if only_first else is_kept)


def union(ar1: ArrayLike, ar2: ArrayLike) -> jax.Array:
    return unique(jnp.concatenate([flattened(ar1), flattened(ar2)]))


def intersection(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> jax.Array:
    return _in_sets(ar1, ar2, 2)


def exclusive(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> jax.Array:
    return _in_sets(ar1, ar2, 1)


def difference(ar1: ArrayLike, ar2: ArrayLike) -> jax.Array:
    return _in_sets(ar1, ar2, 1, only_first=True).astype(jnp.result_type(ar1))
