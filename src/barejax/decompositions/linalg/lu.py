"""LU factorization with partial pivoting."""

from collections.abc import Sequence

import numpy as np
from jax import lax
from jax.typing import ArrayLike

from barejax.core.jax_internals import Dim, core
from barejax.decompositions.linalg.arrays import (
    TILE,
    Array,
    Index,
    as_index,
    at,
    block,
    column,
    indices,
    is_static,
    is_tiled,
    is_tiny,
    lesser,
    loop,
    over_batch,
    put,
    put_block,
    put_column,
    resize,
    room,
    swap,
    tile,
    tile_count,
    update_rows,
    where,
    with_room,
    with_room_for_tiles,
)
from barejax.decompositions.linalg.numerics import magnitude
from barejax.decompositions.linalg.triangular import substitute
from barejax.decompositions.linalg.windows import combine_rows, subtract_outer
from barejax.decompositions.registry import decomposition

_SHORT_COLUMN = 16  # Vectors along it would cost more than they save.
_State = tuple[Array, Array]  # The matrix, and the row that each step exchanged its own with.


@decomposition("lu")
@over_batch(2)
def lu(a: Array, **_: object) -> tuple[Array, Array, Array]:
    m, n = a.shape
    if is_tiny(m, n):
        return _factor_unrolled(a)
    steps = core.min_dim(m, n)
    pivots = lax.full((room(steps),), 0, np.int32)
    if is_tiled(m) and is_tiled(n):
        factors, pivots = _factor_tiled((with_room_for_tiles(a), pivots), as_index(m), as_index(n))
    elif is_static(m) and m <= _SHORT_COLUMN:
        factors, pivots = _factor_rows((with_room(a), pivots), as_index(m), as_index(steps))
    else:
        state = with_room(a.T), pivots
        columns, pivots = _factor_columns(state, as_index(m), 0, as_index(steps))
        factors = columns.T
    pivots = resize(pivots, (steps,))
    return resize(factors, (m, n)), pivots, pivots_to_permutation(pivots, permutation_size=m)


@decomposition("lu_pivots_to_permutation")
@over_batch(1)
def pivots_to_permutation(pivots: Array, *, permutation_size: Dim) -> Array:
    steps, pivots = as_index(pivots.shape[0]), with_room(pivots)
    order = indices(room(permutation_size))
    order = loop(0, steps, lambda k, order: swap(order, k, at(pivots, k)), order)
    return resize(order, (permutation_size,))


def _factor_unrolled(a: Array) -> tuple[Array, Array, Array]:
    m, n = a.shape
    rows = [lax.index_in_dim(a, i, keepdims=False) for i in range(m)]
    order: list[Index] = [np.int32(i) for i in range(m)]
    pivots = []
    for k in range(min(m, n)):
        heads = {i: lax.index_in_dim(rows[i], k, keepdims=False) for i in range(k, m)}
        pivot = heads[k]
        chosen: Index = np.int32(k)
        for i in range(k + 1, m):
            better = lax.gt(magnitude(heads[i]), magnitude(pivot))
            pivot = lax.select(better, heads[i], pivot)
            chosen = lax.select(better, np.int32(i), chosen)
        pivots.append(chosen)
        if k == m - 1:
            break
        for i in range(k + 1, m):
            hit = lax.eq(chosen, np.int32(i))
            for items in (rows, order):
                items[k], items[i] = (
                    lax.select(hit, items[i], items[k]),
                    lax.select(hit, items[k], items[i]),
                )
            heads[i] = lax.select(hit, heads[k], heads[i])
        divisor = where(pivot == 0, 1, pivot)
        for i in range(k + 1, m):
            factor = lax.div(heads[i], divisor)
            reduced = lax.sub(rows[i], lax.mul(factor, rows[k]))
            rows[i] = put(lax.select(np.arange(n) > k, reduced, rows[i]), k, factor)
    return _stack(rows), _stack(pivots), _stack(order)


def _stack(items: Sequence[ArrayLike]) -> Array:
    return lax.concatenate([lax.expand_dims(item, (0,)) for item in items], 0)


def _factor_rows(state: _State, m: Index, steps: Index) -> _State:
    def step(k: Index, state: _State) -> _State:
        a, pivots = state

        def compare(i: Index, best: tuple[Array, Index]) -> tuple[Array, Index]:
            size = magnitude(at(a, i, k))
            better = size > best[0]
            return lax.select(better, size, best[0]), lax.select(better, i, best[1])

        _, chosen = loop(k + 1, m, compare, (magnitude(at(a, k, k)), k))
        a = swap(a, k, chosen)
        pivot_row, places = at(a, k), indices(a.shape[1])
        divisor = where(at(pivot_row, k) == 0, 1, at(pivot_row, k))

        def reduce_row(_: Index, row: Array) -> Array:
            factor = at(row, k) / divisor
            return where(places > k, row - factor * pivot_row, where(places == k, factor, row))

        return update_rows(a, k + 1, m, reduce_row), put(pivots, k, chosen)

    return loop(0, steps, step, state)


def _factor_columns(state: _State, m: Index, first: Index, stop: Index) -> _State:
    """Takes the steps from `first` up to `stop`, on the columns from `first` on, held as rows."""

    def step(k: Index, state: _State) -> _State:
        columns, pivots = state
        own, places = k - first, indices(columns.shape[1])
        sizes = where((places >= k) & (places < m), magnitude(at(columns, own)), -1)
        # A NaN counts as small, unless it stands where the pivot goes.
        sizes = where(sizes == sizes, sizes, where(places == k, lax.full_like(sizes, np.inf), -1))
        is_largest = sizes == lax.reduce_max(sizes, (0,))
        chosen = lax.reduce_min(where(is_largest, places, np.iinfo(np.int32).max), (0,))
        here, there = column(columns, k), column(columns, chosen)
        columns = put_column(put_column(columns, chosen, here), k, there)
        pivot, old = at(there, own), at(columns, own)
        factors = where(places > k, old / where(pivot == 0, 1, pivot), 0)
        columns = put(columns, own, where(places > k, factors, old))
        rest = own + 1, as_index(columns.shape[0])
        return subtract_outer(columns, *rest, [(there, factors)], k), put(pivots, k, chosen)

    return loop(first, stop, step, state)


def _factor_tiled(state: _State, m: Index, n: Index) -> _State:
    """Crout's order: each tile is written once, from all the bands before it."""
    steps, height = lesser(m, n), state[0].shape[0]

    def factor_band(number: Index, state: _State) -> _State:
        (a, pivots), k = state, number * TILE
        depth, end = core.min_dim(*a.shape), lesser(k + TILE, steps)

        def rest(a: Array, i: Index, j: Index, upper: Array) -> Array:
            return tile(a, i, j) - combine_rows(upper, 0, k, block(a, (i, 0), (TILE, depth)))

        def take_tile(down: Index, columns: Array) -> Array:
            return put_block(columns, (0, down * TILE), rest(a, down * TILE, k, above).T)

        above, blank = block(a, (0, k), (depth, TILE)), lax.full((TILE, height), 0, a.dtype)
        columns = loop(number, tile_count(m), take_tile, blank)
        columns, pivots = _factor_columns((columns, pivots), m, k, end)
        a = loop(k, end, lambda i, a: swap(a, i, at(pivots, i)), a)

        def put_tile(down: Index, a: Array) -> Array:
            return put_block(a, (down * TILE, k), tile(columns, 0, down * TILE).T)

        def solve_tile(across: Index, a: Array) -> Array:
            j = across * TILE
            upper = rest(a, k, j, block(a, (0, j), (depth, TILE)))
            return put_block(
                a, (k, j), substitute(tile(a, k, k), upper, TILE, lower=True, unit=True)
            )

        a = loop(number, tile_count(m), put_tile, a)
        return loop(number + 1, tile_count(n), solve_tile, a), pivots

    return loop(0, tile_count(steps), factor_band, state)
