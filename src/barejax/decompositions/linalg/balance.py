"""Exact similarities that make the eigenvalues of a general matrix easier to find."""

from typing import NamedTuple

import numpy as np
from jax import Array, lax

from barejax.decompositions.linalg.arrays import (
    Index,
    as_index,
    at,
    column,
    grid,
    indices,
    loop,
    put,
    put_column,
    resize,
    swap,
    where,
    with_room,
)
from barejax.decompositions.linalg.numerics import power_of_two, real, squared, times_real, total

_MOST_PASSES = 100

_Flag = np.bool_ | Array
_Scaled = tuple[Array, Array, _Flag]  # The matrix, its scales, and whether a pass has changed them.


class Isolated(NamedTuple):
    """A matrix whose evident eigenvalues have been permuted to its corners.

    `a` is the input with rows and columns in `order`. It is triangular outside the block from
    `start` up to `stop`.
    """

    a: Array
    order: Array
    start: Index
    stop: Index


def isolate(a: Array) -> Isolated:
    """Moves to the ends each row and column that shows an eigenvalue, which then stays exact."""
    n, a = a.shape[0], with_room(a)
    position, (rows, columns) = indices(a.shape[0]), grid(a.shape)

    def find(a: Array, start: Index, stop: Index) -> tuple[Array, Array]:
        """The last row and the first column with no link inside the block; else out of it."""
        inside = (lax.min(rows, columns) >= start) & (lax.max(rows, columns) < stop)
        links = inside & (rows != columns) & (a != 0)
        lone_rows = ~lax.reduce_or(links, (1,)) & (position < stop)
        lone_columns = ~lax.reduce_or(links, (0,)) & (position >= start)
        return (
            lax.reduce_max(where(lone_rows, position, -1), (0,)),
            lax.reduce_min(where(lone_columns, position, stop), (0,)),
        )

    def move(state: tuple[Isolated, _Flag]) -> tuple[Isolated, _Flag]:
        (a, order, start, stop), _ = state
        row, col = find(a, start, stop)
        by_row, by_column = row >= start, (row < start) & (col < stop)
        i, j = where(by_row, row, where(by_column, col, start)), where(by_row, stop - 1, start)
        a = swap(a, i, j)
        first, second = column(a, i), column(a, j)  # A read after the store would copy `a`.
        a = put_column(put_column(a, i, second), j, first)
        start, stop = where(by_column, start + 1, start), where(by_row, stop - 1, stop)
        return Isolated(a, swap(order, i, j), start, stop), by_row | by_column

    whole = Isolated(a, position, np.int32(0), lax.convert_element_type(as_index(n), np.int32))
    state: tuple[Isolated, _Flag] = whole, np.True_
    (a, order, start, stop), _ = lax.while_loop(lambda state: state[1], move, state)
    return Isolated(resize(a, (n, n)), resize(order, (n,)), start, stop)


def equilibrate(a: Array, start: Index, stop: Index) -> tuple[Array, Array]:
    """`a * scales / scales[:, None]`, whose rows and columns in the block have like norms, and
    the `scales`, which are powers of two."""
    n, a = a.shape[0], with_room(a)
    inside = (indices(a.shape[0]) >= start) & (indices(a.shape[0]) < stop)
    limit = 2.0 ** (np.finfo(a.dtype).maxexp // 2)

    def rescale(i: Index, state: _Scaled) -> _Scaled:
        a, scales, changed = state
        c, r = (lax.sqrt(total(where(inside, squared(x), 0))) for x in (column(a, i), at(a, i)))
        factor, inverse = power_of_two(lax.sqrt(2 * r) / lax.sqrt(c))
        scale = at(scales, i) * factor
        helps = (lax.min(c, r) > 0) & (c * factor + r * inverse < 0.95 * (c + r))
        helps &= (scale < limit) & (scale > 1 / limit)
        factor, inverse = where(helps, factor, 1), where(helps, inverse, 1)
        a = put(a, i, times_real(at(a, i), inverse))
        a = put_column(a, i, times_real(column(a, i), factor))
        return a, put(scales, i, at(scales, i) * factor), changed | helps

    def one_pass(state: tuple[*_Scaled, Index]) -> tuple[*_Scaled, Index]:
        a, scales, _, passes = state
        unchanged: _Scaled = a, scales, np.False_
        return *loop(start, stop, rescale, unchanged), passes + 1

    state: tuple[*_Scaled, Index] = (
        a,
        real(lax.full(a.shape[:1], 1, a.dtype)),
        np.True_,
        np.int32(0),
    )
    a, scales, _, _ = lax.while_loop(lambda s: s[2] & (s[3] < _MOST_PASSES), one_pass, state)
    return resize(a, (n, n)), resize(scales, (n,))


def restore_order(rows: Array, order: Array) -> Array:
    """Undoes `isolate` on the rows of a matrix of vectors."""
    shape, rows, order = rows.shape, with_room(rows), with_room(order)

    def place(i: Index, target: Array) -> Array:
        return put(target, at(order, i), at(rows, i))

    return resize(loop(0, as_index(shape[0]), place, lax.full_like(rows, 0)), shape)
