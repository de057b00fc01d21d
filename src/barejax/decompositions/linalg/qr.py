"""QR factorization by Householder reflectors, worked out on the transpose."""

import numpy as np
from jax import lax

from barejax.core.jax_internals import core
from barejax.decompositions.linalg.arrays import (
    TILE,
    Array,
    Index,
    as_index,
    at,
    block,
    grid,
    indices,
    is_tiled,
    lesser,
    loop,
    over_batch,
    put,
    resize,
    room,
    swap,
    tile_count,
    where,
    with_room,
)
from barejax.decompositions.linalg.householder import (
    apply_q,
    columns_of_q,
    pack,
    reflect_bands,
    reflect_each_row,
    reflector,
    unpack,
)
from barejax.decompositions.linalg.numerics import conj, norm
from barejax.decompositions.registry import decomposition

_State = tuple[Array, Array]  # The columns as rows, and each reflector's `tau`.


@decomposition("qr")
@over_batch(2)
def qr(a: Array, *, pivoting: bool, full_matrices: bool, **_: object) -> tuple[Array, ...]:
    m, n = a.shape
    if pivoting:
        packed, order, taus = geqp3(a, lax.full((n,), 0, np.int32))
        columns, orders = packed.T, [order - 1]
    else:
        (columns, taus), orders = _factor(a.T), []
    k = m if full_matrices else core.min_dim(m, n)
    r = where(lax.le(*grid((k, n))), resize(columns, (n, k)).T, 0)
    return columns_of_q(unpack(columns), taus, k).T, r, *orders


@decomposition("geqrf")
@over_batch(2)
def geqrf(a: Array, **_: object) -> tuple[Array, Array]:
    columns, taus = _factor(a.T)
    return columns.T, taus


@decomposition("householder_product")
@over_batch(2, 1)
def householder_product(a: Array, taus: Array, **_: object) -> Array:
    return columns_of_q(unpack(a.T), taus, a.shape[1]).T


@decomposition("ormqr")
@over_batch(2, 1, 2)
def ormqr(a: Array, taus: Array, c: Array, *, left: bool, transpose: bool, **_: object) -> Array:
    if left:
        return apply_q(unpack(a.T), taus, c.T, adjoint=transpose).T
    return conj(apply_q(unpack(a.T), taus, conj(c), adjoint=not transpose))


@decomposition("geqp3")
@over_batch(2, 1)
def geqp3(a: Array, leading: Array, **_: object) -> tuple[Array, Array, Array]:
    """Takes the columns marked in `leading` first, then always the longest that remains.

    The order that it returns counts from 1.
    """
    m, n = a.shape
    steps, stop, leading = core.min_dim(m, n), as_index(n), with_room(leading) != 0

    def step(k: Index, state: tuple[_State, Array]) -> tuple[_State, Array]:
        (columns, taus), order = state

        def compare(j: Index, best: tuple[Array, Index]) -> tuple[Array, Index]:
            length = norm(where(indices(room(m)) >= k, at(columns, j), 0))
            length = where(at(leading, at(order, j)), np.inf, length)
            better = length > best[0]
            return lax.select(better, length, best[0]), lax.select(better, j, best[1])

        _, chosen = loop(k, stop, compare, (np.finfo(a.dtype).min, k))
        return _reduce_column(k, (swap(columns, k, chosen), taus), stop), swap(order, k, chosen)

    state = (with_room(a.T), lax.full((room(steps),), 0, a.dtype)), indices(room(n))
    (columns, taus), order = loop(0, as_index(steps), step, state)
    return resize(columns, (n, m)).T, resize(order, (n,)) + 1, resize(taus, (steps,))


def _reduce_column(k: Index, state: _State, stop: Index) -> _State:
    columns, taus = state
    x = at(columns, k)
    v, tau, beta = reflector(x, k)
    columns = put(columns, k, pack(x, k, v, beta))
    return reflect_each_row(columns, k + 1, stop, v, conj(tau)), put(taus, k, tau)


def _factor(columns: Array) -> _State:
    n, m = columns.shape
    count = core.min_dim(m, n)
    steps, stop = as_index(count), as_index(n)
    multiple = TILE if is_tiled(m) and is_tiled(n) else 1
    state = with_room(columns, multiple), lax.full((room(count, multiple),), 0, columns.dtype)

    def factor_band(number: Index, state: _State) -> _State:
        top = number * TILE
        end = lesser(top + TILE, stop)
        columns, taus = loop(top, lesser(end, steps), lambda k, s: _reduce_column(k, s, end), state)
        vectors = unpack(block(columns, (top, 0), (TILE, room(m))), top)
        band_taus = block(taus, (top,), (TILE,))
        rest = number + 1, tile_count(stop)
        return reflect_bands(columns, *rest, vectors, band_taus, adjoint=True), taus

    if multiple == TILE:
        columns, taus = loop(0, tile_count(steps), factor_band, state)
    else:
        columns, taus = loop(0, steps, lambda k, s: _reduce_column(k, s, stop), state)
    return resize(columns, (n, m)), resize(taus, (count,))
