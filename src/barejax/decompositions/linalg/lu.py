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
    indices,
    is_tiled,
    is_tiny,
    lesser,
    loop,
    over_batch,
    put,
    put_block,
    resize,
    room,
    swap,
    tile,
    tile_count,
    where,
    with_room,
)
from barejax.decompositions.linalg.numerics import magnitude, matmul
from barejax.decompositions.linalg.triangular import substitute
from barejax.decompositions.registry import decomposition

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
        state = with_room(a, TILE, TILE), pivots
        factors, pivots = _factor_tiled(state, as_index(m), as_index(n))
    else:
        state = with_room(a), pivots
        factors, pivots = _factor_panel(state, as_index(m), 0, as_index(steps), room(n))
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


def _factor_panel(state: _State, m: Index, left: Index, stop: Index, width: Dim) -> _State:
    """Takes the steps from `left` up to `stop`. Rows are exchanged whole, but reduced only in
    the `width` columns from `left` on."""

    def step(k: Index, state: _State) -> _State:
        a, pivots = state

        def compare(i: Index, best: tuple[Array, Index]) -> tuple[Array, Index]:
            size = magnitude(at(a, i, k))
            better = size > best[0]
            return lax.select(better, size, best[0]), lax.select(better, i, best[1])

        _, chosen = loop(k + 1, m, compare, (magnitude(at(a, k, k)), k))
        a = swap(a, k, chosen)
        pivot, pivot_row = at(a, k, k), block(a, (k, left), (1, width))
        divisor = where(pivot == 0, 1, pivot)

        def reduce_row(i: Index, a: Array) -> Array:
            row, factor = block(a, (i, left), (1, width)), at(a, i, k) / divisor
            row = where(indices(width) > k - left, row - factor * pivot_row, row)
            return put(put_block(a, (i, left), row), (i, k), factor)

        return loop(k + 1, m, reduce_row, a), put(pivots, k, chosen)

    return loop(left, stop, step, state)


def _factor_tiled(state: _State, m: Index, n: Index) -> _State:
    steps = lesser(m, n)

    def factor_band(number: Index, state: _State) -> _State:
        k = number * TILE
        a, pivots = _factor_panel(state, m, k, lesser(k + TILE, steps), TILE)

        def update_column(across: Index, a: Array) -> Array:
            j = across * TILE
            upper = substitute(tile(a, k, k), tile(a, k, j), TILE, lower=True, unit=True)

            def update_tile(down: Index, a: Array) -> Array:
                i = down * TILE
                return put_block(a, (i, j), tile(a, i, j) - matmul(tile(a, i, k), upper))

            return loop(number + 1, tile_count(m), update_tile, put_block(a, (k, j), upper))

        return loop(number + 1, tile_count(n), update_column, a), pivots

    return loop(0, tile_count(steps), factor_band, state)
