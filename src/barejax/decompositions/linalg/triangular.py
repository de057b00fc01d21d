"""Triangular systems, by substitution."""

import numpy as np
from jax import lax

from barejax.decompositions.linalg.arrays import (
    TILE,
    Array,
    Index,
    as_index,
    at,
    block,
    indices,
    is_static,
    is_tiled,
    is_tiny,
    lesser,
    loop,
    over_batch,
    put,
    put_block,
    resize,
    room,
    tile,
    tile_count,
    where,
    with_room,
    with_room_for_tiles,
)
from barejax.decompositions.linalg.numerics import conj, total
from barejax.decompositions.linalg.windows import combine_rows
from barejax.decompositions.registry import decomposition


@decomposition("triangular_solve")
@over_batch(2, 2)
def triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
    **_: object,
) -> Array:
    dtype = b.dtype
    if dtype.itemsize < 4:
        a, b = a.astype(np.float32), b.astype(np.float32)
    if conjugate_a:
        a = conj(a)
    if transpose_a == left_side:
        a, lower = a.T, not lower
    x = _solve(a, b if left_side else b.T, lower, unit_diagonal)
    return lax.convert_element_type(x if left_side else x.T, dtype)


def _solve(a: Array, b: Array, lower: bool, unit: bool) -> Array:
    n, width = b.shape
    if is_tiny(n):
        return _solve_unrolled(a, b, lower, unit)
    if is_static(width) and width == 1:
        x = _solve_vector(with_room(a), with_room(lax.squeeze(b, (1,))), as_index(n), lower, unit)
        return lax.expand_dims(resize(x, (n,)), (1,))
    if is_tiled(n):
        x = _solve_tiled(with_room_for_tiles(a), with_room(b, TILE), as_index(n), lower, unit)
    else:
        x = substitute(with_room(a), with_room(b), n, lower, unit)
    return resize(x, b.shape)


def _solve_unrolled(a: Array, b: Array, lower: bool, unit: bool) -> Array:
    n = a.shape[0]
    solved: dict[int, Array] = {}
    for i in range(n) if lower else reversed(range(n)):
        row = lax.slice_in_dim(b, i, i + 1)
        for j, known in solved.items():
            row = lax.sub(row, lax.mul(lax.slice(a, (i, j), (i + 1, j + 1)), known))
        solved[i] = row if unit else lax.div(row, lax.slice(a, (i, i), (i + 1, i + 1)))
    return lax.concatenate([solved[i] for i in range(n)], 0)


def _solve_vector(a: Array, b: Array, n: Index, lower: bool, unit: bool) -> Array:
    def solve_entry(step: Index, x: Array) -> Array:
        i = step if lower else n - 1 - step
        if is_tiled(x.shape[0]):
            span = (0, i) if lower else (i + 1, n)
            known = at(combine_rows(lax.expand_dims(x, (1,)), *span, at(a, i)), 0)
        else:
            is_known = indices(x.shape[0]) < i if lower else indices(x.shape[0]) > i
            known = total(where(is_known, at(a, i) * x, 0))
        entry = at(x, i) - known
        return put(x, i, entry if unit else entry / at(a, i, i))

    return loop(0, n, solve_entry, b)


def substitute(a: Array, b: Array, n: Index, lower: bool, unit: bool) -> Array:
    """Solves the leading `n` equations of `a @ x = b`, a row at a time."""

    def solve_row(step: Index, x: Array) -> Array:
        i = step if lower else n - 1 - step
        start, stop = (0, i) if lower else (i + 1, n)
        row = at(x, i) - combine_rows(x, start, stop, at(a, i))
        if not unit:  # A complex division takes some thirty instructions.
            row = row * (1 / at(a, i, i)) if row.dtype.kind == "c" else row / at(a, i, i)
        return put(x, i, row)

    return loop(0, n, solve_row, b)


def _solve_tiled(a: Array, b: Array, n: Index, lower: bool, unit: bool) -> Array:
    """Each strip of columns is solved apart, in the cache."""
    count, (height, width) = tile_count(n), b.shape
    strip = width if is_static(width) and width < 2 * TILE else TILE

    def solve_band(step: Index, x: Array) -> Array:
        top = (step if lower else count - 1 - step) * TILE
        start, stop = (0, top) if lower else (top + TILE, n)
        known = combine_rows(x, start, stop, block(a, (top, 0), (TILE, height)))
        rest = block(x, (top, 0), (TILE, strip)) - known
        solved = substitute(tile(a, top, top), rest, lesser(n - top, TILE), lower, unit)
        return put_block(x, (top, 0), solved)

    if strip is width:
        return loop(0, count, solve_band, b)

    def solve_strip(number: Index, b: Array) -> Array:
        corner = (0, number * TILE)
        return put_block(b, corner, loop(0, count, solve_band, block(b, corner, (height, TILE))))

    return loop(0, tile_count(as_index(width)), solve_strip, resize(b, (height, room(width, TILE))))
