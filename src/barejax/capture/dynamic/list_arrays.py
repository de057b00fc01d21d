"""Makes arrays of lists of traced length, for NumPy, JAX and a function's results."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from barejax.capture.arrays import gathering, windows
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.dynamic.lists import growing, joined, length, mapped, rows_of
from barejax.capture.dynamic.pools import ListPool
from barejax.capture.join import stacks
from barejax.capture.join.structures import NULLABLE, Layout, is_plain
from barejax.capture.state import symbols
from barejax.capture.state.failures import check
from barejax.capture.state.owners import Heap
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import (
    GrowingList,
    InPool,
    Pool,
    cast,
    default_dtype,
    is_array,
    is_growing,
    is_plain_sequence,
)
from barejax.core.errors import CompileError

_JOINS = (jnp.stack, jnp.concatenate, jnp.concat, jnp.hstack, jnp.vstack)


def as_array(items: GrowingList) -> jax.Array:
    """What `jnp.array` makes of the list."""
    rows = rows_of(items)
    return _stacked(iter(read_all(list(rows.value))), rows.layout)


def _stacked(columns: Iterator[Any], layout: Layout) -> jax.Array:
    if layout is None:
        return cast(column := next(columns), column.dtype)
    if isinstance(pool := layout.pool, ListPool):
        numbers = next(columns)
        start, size = (gathering.taken(_column(x), numbers) for x in (pool.starts, pool.lengths))
        return _from_pool(pool, start, [size])
    if pool:
        start, *sizes = (next(columns) for _ in layout.children)
        return _from_pool(pool, start, sizes)
    if layout.structure is NULLABLE and layout.children[1:]:
        check(~jnp.all(next(columns)), _holds_none)
        return _stacked(columns, layout.children[1])
    node = getattr(layout.structure, "node_data", lambda: [dict])()
    if not issubclass(node[0], tuple | list):
        raise TypeError("only numbers, arrays and sequences of them make an array")
    return jnp.stack([_stacked(columns, inner) for inner in layout.children], axis=1)


def _holds_none() -> CompileError:
    return unsupported("NumPy would make an array of objects, as an item is None", "Use NaN.")


def _column(items: list[object]) -> jax.Array:
    return read(rows_of(growing(items)).value[0])  # type: ignore[return-value]


def _from_pool(pool: Pool, starts: jax.Array, sizes: Sequence[jax.Array]) -> jax.Array:
    """The runs of the items of `pool` from `starts` on, which must have the same `sizes`."""
    shape = []
    for each in sizes:
        most = jnp.max(each, initial=0)
        cause = "setting an array element with a sequence of another shape"
        check(jnp.any(each != most), functools.partial(ValueError, cause))
        shape.append(symbols.bound(most))
    if not pool.items:
        return jnp.zeros((*starts.shape, 0), default_dtype(float))
    places = gathering.flattened(starts[:, None] + jnp.arange(math.prod(shape)))
    items = as_array(growing(mapped(growing(pool.items), lambda x: gathering.taken(x, places))))
    return gathering.reshaped(items, (*starts.shape, *shape, *items.shape[1:]))


def is_join(function: object) -> bool:
    return any(function is join for join in _JOINS)


def as_arrays(
    function: object,
    run: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> tuple[Callable[..., object], tuple[object, ...], dict[str, object]]:
    """`run` and its arguments, for NumPy's `function`, with arrays for lists of traced length."""

    def converted(value: object) -> object:
        if is_growing(value) or isinstance(value, GrowingList):
            return as_array(growing(value))
        if isinstance(value, InPool):
            return windows.row(as_array(growing(joined([value], []))), 0)
        if not is_plain_sequence(value):
            return value
        items = list(map(converted, value))
        return value if all(map(operator.is_, items, value)) else type(value)(items)

    args = tuple(map(force, args))
    if args and isinstance(args[0], GrowingList) and is_join(function):
        is_empty = symbols.as_integer(length(args[0])) == 0
        check(is_empty, lambda: ValueError("need at least one array to join"))
        run = functools.partial(_join, function)
    return (
        run,
        tuple(map(converted, args)),
        {name: converted(value) for name, value in kwargs.items()},
    )


def _join(
    function: object, rows: jax.Array, axis: int | None = 0, dtype: DTypeLike | None = None
) -> jax.Array:
    """`function` of the items of `rows`."""
    rows = rows if dtype is None else rows.astype(dtype)
    if function is jnp.stack:
        if axis is None:
            raise TypeError("the axis of `stack` must be an integer")
        return jnp.moveaxis(rows, 0, axis)
    if axis is None or (function is jnp.hstack and rows.ndim < 3):
        return gathering.flattened(rows)
    if function is jnp.vstack and rows.ndim < 3:
        return rows if rows.ndim == 2 else lax.expand_dims(rows, [1])
    if rows.ndim == 1:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = 1 if function is jnp.hstack else range(rows.ndim - 1)[axis]
    shape = list(rows.shape[1:])
    shape[axis] *= rows.shape[0]
    return gathering.reshaped(jnp.moveaxis(rows, 0, axis), shape)


class Returned:
    """A list among a function's results, which travels as its columns."""

    def __init__(self, columns: Sequence[object], layout: Layout) -> None:
        self.columns, self.layout = columns, layout


def _as_python_list(layout: Layout, columns: Sequence[Any]) -> Any:
    if not all(is_array(column) and isinstance(column.shape[0], int) for column in columns):
        return Returned(columns, layout)
    return [stacks.assembled(iter(cells), layout) for cells in zip(*columns)]


jax.tree_util.register_pytree_node(Returned, lambda r: (r.columns, r.layout), _as_python_list)


def returnable(result: object) -> object:
    def converted(leaf: object) -> object:
        if not isinstance(leaf, GrowingList):
            return leaf
        if not is_plain(rows_of(leaf).layout):
            raise unsupported(
                "only a call from Python can return a list of lists, of unlike arrays or of None",
                "Return their items in one array, and their sizes in another.",
            )
        return Returned([read(column) for column in rows_of(leaf).value], rows_of(leaf).layout)

    return jax.tree.map(converted, result) if Heap.current().has_growing_lists else result
