"""Indexing, loops and storage for matrix algorithms, in as few equations as each can take.

The algorithms slice rows and tiles of a fixed size, and loop between traced
bounds. So one text serves static and symbolic sizes, and the memory it needs follows from the
shapes alone. Arrays get spare room (`with_room`) where a slice could otherwise miss them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from barejax.core.jax_internals import Dim, core

Index = int | np.int32 | Array  # If traced, an int32 scalar.
_State = TypeVar("_State")
_Results = TypeVar("_Results")

UNROLLED = 4  # Up to this size, the solvers are straight-line code.
TILE = 32
_UNTILED = 64
_SKEW = 8


def is_static(*dims: Dim) -> bool:
    return not any(jax.export.is_symbolic_dim(dim) for dim in dims)


def is_tiny(*dims: Dim) -> bool:
    return is_static(*dims) and all(0 < dim <= UNROLLED for dim in dims)


def is_tiled(dim: Dim) -> bool:
    """Whether an axis may be long enough for matrix products of tiles to pay."""
    return not is_static(dim) or dim > _UNTILED


def surely_at_least(dim: Dim, other: Dim) -> bool:
    try:
        return bool(dim >= other)
    except core.InconclusiveDimensionOperation:
        return False


def as_index(dim: Dim) -> Index:
    return int(dim) if is_static(dim) else jnp.asarray(dim, np.int32)


def lesser(i: Index, j: Index) -> Index:
    if isinstance(i, int) and isinstance(j, int):
        return min(i, j)
    return lax.min(*_int32(i, j))


def _int32(*indices: Index) -> list[Array | np.int32]:
    return [np.int32(i) if isinstance(i, int) else i for i in indices]


def loop(
    start: Index, stop: Index, body: Callable[[Index, _State], _State], state: _State
) -> _State:
    """`lax.fori_loop` whose counter is int32 at either precision."""
    if isinstance(start, int) and isinstance(stop, int) and stop <= start:
        return state
    first, last = _int32(start, stop)
    return lax.while_loop(
        lambda carry: lax.lt(carry[0], last),
        lambda carry: (lax.add(carry[0], np.int32(1)), body(carry[0], carry[1])),
        (first, state),
    )[1]


def tile_count(size: Index) -> Index:
    return -(-size // TILE) if isinstance(size, int) else lax.div(size + (TILE - 1), np.int32(TILE))


def indices(size: Dim) -> Array:
    return lax.broadcasted_iota(np.int32, (size,), 0)


def grid(shape: Sequence[Dim]) -> tuple[Array, Array]:
    """The row and the column of each entry."""
    return lax.broadcasted_iota(np.int32, shape, 0), lax.broadcasted_iota(np.int32, shape, 1)


def identity(rows: Dim, columns: Dim, dtype: DTypeLike) -> Array:
    return lax.convert_element_type(lax.eq(*grid((rows, columns))), dtype)


def where(condition: ArrayLike, yes: ArrayLike, no: ArrayLike) -> Array:
    """`jnp.where` without its nested call. The first traced choice gives the dtype."""
    typed: Any = yes if isinstance(yes, jax.Array) else no
    choices = [x if isinstance(x, jax.Array) else np.asarray(x, typed.dtype) for x in (yes, no)]
    shape = lax.broadcast_shapes(np.shape(condition), *(x.shape for x in choices))

    def spread(x: ArrayLike) -> ArrayLike:
        if np.shape(x) == shape:
            return x
        return lax.broadcast_in_dim(x, shape, range(len(shape) - np.ndim(x), len(shape)))

    return lax.select(spread(condition) if np.ndim(condition) else condition, *map(spread, choices))


def block(x: Array, start: Sequence[Index], shape: Sequence[Dim]) -> Array:
    return lax.dynamic_slice_p.bind(x, *_int32(*start), slice_sizes=tuple(shape))


def put_block(x: Array, start: Sequence[Index], value: Array) -> Array:
    return lax.dynamic_update_slice_p.bind(x, value, *_int32(*start))


def at(x: Array, *index: Index) -> Array:
    """`x[index]`: an entry or a row."""
    rest = x.shape[len(index) :]
    part = block(x, index + (0,) * len(rest), (1,) * len(index) + rest)
    return lax.squeeze(part, range(len(index)))


def put(x: Array, index: Index | tuple[Index, ...], value: ArrayLike) -> Array:
    """`x` with `x[index] = value`."""
    index = index if isinstance(index, tuple) else (index,)
    value = value if isinstance(value, jax.Array) else np.asarray(value, x.dtype)
    return put_block(x, index + (0,) * value.ndim, lax.expand_dims(value, range(len(index))))


def column(a: Array, j: Index) -> Array:
    return lax.squeeze(block(a, (0, j), (a.shape[0], 1)), (1,))


def put_column(a: Array, j: Index, value: Array) -> Array:
    return put_block(a, (0, j), lax.expand_dims(value, (1,)))


def tile(a: Array, i: Index, j: Index) -> Array:
    """The tile whose first entry is `a[i, j]`."""
    return block(a, (i, j), (TILE, TILE))


def diagonal(a: Array, offset: int = 0) -> Array:
    """`a[i, i + offset]` for every row; zero where there is no such entry."""
    rows, columns = grid(a.shape)
    return lax.reduce_sum(where(rows + offset == columns, a, 0), (1,))


def swap(x: Array, i: Index, j: Index) -> Array:
    """`x` with two entries or rows exchanged."""
    first, second = at(x, i), at(x, j)
    return put(put(x, i, second), j, first)


def update_rows(a: Array, start: Index, stop: Index, fn: Callable[[Index, Array], Array]) -> Array:
    """`a[i] = fn(i, a[i])` for each `i` from `start` up to `stop`."""
    return loop(start, stop, lambda i, a: put(a, i, fn(i, at(a, i))), a)


def resize(x: Array, shape: Sequence[Dim]) -> Array:
    """`x` cut, or extended with zeros, at the end of each axis."""
    outer = tuple(core.max_dim(old, new) for old, new in zip(x.shape, shape))
    if outer != x.shape:
        padding = [(0, new - old, 0) for old, new in zip(x.shape, outer)]
        x = lax.pad(x, np.zeros((), x.dtype), padding)
    limits: core.Shape = shape
    return x if outer == tuple(shape) else lax.slice(x, (0,) * x.ndim, limits)


def room(dim: Dim, multiple: int = 1) -> Dim:
    """A size that holds `dim` in whole blocks of `multiple`, and at least one block."""
    return max(-(-dim // multiple), 1) * multiple if is_static(dim) else dim + multiple


def with_room(x: Array, *multiples: int) -> Array:
    """`x` extended with zeros to the `room` of each axis."""
    multiples += (1,) * (x.ndim - len(multiples))
    return resize(x, [room(dim, multiple) for dim, multiple in zip(x.shape, multiples)])


def with_room_for_tiles(x: Array) -> Array:
    """A matrix extended to whole tiles. Rows that lay a power of two apart would compete for the
    same few places in the cache, so they get a little more."""
    height, width = (room(dim, TILE) for dim in x.shape)
    return resize(x, (height, width + _SKEW * (not is_static(width) or width % (4 * TILE) == 0)))


def over_batch(*ranks: int) -> Callable[[Callable[..., _Results]], Callable[..., _Results]]:
    """Makes a function of operands of these ranks loop over any leading axes."""

    def decorate(fn: Callable[..., _Results]) -> Callable[..., _Results]:
        @functools.wraps(fn)
        def batched(*operands: Array, **params: object) -> _Results:
            batch = operands[0].shape[: operands[0].ndim - ranks[0]]
            with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
                if not batch:
                    return fn(*operands, **params)
                count = math.prod(batch)
                flat = [lax.reshape(x, (count, *x.shape[len(batch) :])) for x in operands]
                results = lax.map(lambda parts: fn(*parts, **params), flat)
            return jax.tree.map(lambda x: lax.reshape(x, batch + x.shape[1:]), results)

        return batched

    return decorate
