"""Cholesky factorization and its rank-one update.

The work is done on the transposed factor, whose rows are contiguous.
"""

import numpy as np
from jax import lax

from barejax.decompositions.linalg.arrays import (
    TILE,
    Array,
    Index,
    as_index,
    at,
    block,
    column,
    grid,
    indices,
    is_tiled,
    is_tiny,
    lesser,
    loop,
    over_batch,
    put,
    put_block,
    resize,
    tile,
    tile_count,
    where,
    with_room,
    with_room_for_tiles,
)
from barejax.decompositions.linalg.numerics import (
    cast_like,
    conj,
    givens,
    nan_unless,
    real,
    times_real,
)
from barejax.decompositions.linalg.triangular import substitute
from barejax.decompositions.linalg.windows import combine_rows
from barejax.decompositions.registry import decomposition


@decomposition("cholesky")
@over_batch(2)
def cholesky(a: Array, **_: object) -> Array:
    """Reads and replaces the lower triangle. All is NaN unless `a` is positive definite."""
    n = as_index(a.shape[0])
    if is_tiny(a.shape[0]):
        upper = _factor_unrolled(a.T)
    elif is_tiled(a.shape[0]):
        upper = _factor_tiled(with_room_for_tiles(a.T), n)
    else:
        upper = _factor_rows(with_room(a.T), n)
    # A pivot that is not positive turns every later one into NaN.
    definite = real(at(upper, n - 1, n - 1)) > 0
    return nan_unless(definite, where(lax.ge(*grid(a.shape)), resize(upper, a.shape).T, a))


def _divide_by_root(row: Array, k: Index) -> Array:
    pivot = real(at(row, k))
    root = lax.sqrt(where(pivot > 0, pivot, np.nan))
    beyond = where(indices(row.shape[0]) > k, times_real(row, 1 / root), 0)
    return put(beyond, k, cast_like(root, row))


def _factor_unrolled(a: Array) -> Array:
    rows: list[Array] = []
    for k in range(a.shape[0]):
        row = at(a, k)
        for above in rows:
            row = lax.sub(row, lax.mul(conj(at(above, k)), above))
        rows.append(_divide_by_root(row, k))
    return lax.concatenate([lax.expand_dims(row, (0,)) for row in rows], 0)


def _factor_rows(a: Array, n: Index) -> Array:
    def factor_row(k: Index, a: Array) -> Array:
        row = at(a, k) - combine_rows(a, 0, k, conj(column(a, k)))
        return put(a, k, _divide_by_root(row, k))

    return loop(0, n, factor_row, a)


def _factor_tiled(a: Array, n: Index) -> Array:
    count = tile_count(n)

    def factor_band(number: Index, a: Array) -> Array:
        i = number * TILE

        weights = conj(block(a, (0, i), (a.shape[0], TILE))).T

        def rest(a: Array, j: Index) -> Array:
            return tile(a, i, j) - combine_rows(block(a, (0, j), (a.shape[0], TILE)), 0, i, weights)

        corner = _factor_rows(rest(a, i), lesser(n - i, TILE))

        def solve_tile(across: Index, a: Array) -> Array:
            j = across * TILE
            solved = substitute(conj(corner).T, rest(a, j), TILE, lower=True, unit=False)
            return put_block(a, (i, j), solved)

        return loop(number + 1, count, solve_tile, put_block(a, (i, i), corner))

    return loop(0, count, factor_band, a)


@decomposition("cholesky_update")
@over_batch(2, 1)
def cholesky_update(r: Array, w: Array) -> Array:
    """The upper factor of `r.T @ r + outer(w, w)`."""

    def rotate(k: Index, state: tuple[Array, Array]) -> tuple[Array, Array]:
        r, w = state
        row, entry = at(r, k), at(w, k)
        c, s, _ = givens(at(row, k), entry)
        c = where(entry == 0, 1, c)
        return put(r, k, c * row + s * w), c * w - s * row

    updated, _ = loop(0, as_index(r.shape[0]), rotate, (with_room(r), with_room(w)))
    return resize(updated, r.shape)
