"""Householder reflectors `H = I - tau * outer(v, conj(v))`, one at a time and in blocks.

Vectors are the rows of a matrix here, since rows are contiguous.
"""

import functools
from collections.abc import Sequence

from jax import lax

from barejax.core.jax_internals import Dim
from barejax.decompositions.linalg.arrays import (
    TILE,
    Array,
    Index,
    as_index,
    at,
    block,
    grid,
    identity,
    indices,
    is_static,
    is_tiled,
    loop,
    put_block,
    resize,
    room,
    tile_count,
    update_rows,
    where,
    with_room,
)
from barejax.decompositions.linalg.numerics import (
    cast_like,
    conj,
    is_complex,
    largest,
    matmul,
    power_of_two,
    real,
    squared,
    times_real,
    total,
    with_sign_of,
)
from barejax.decompositions.linalg.triangular import substitute
from barejax.decompositions.linalg.windows import combine_rows, subtract_outer

_FEW_ROWS = 8  # Blocking the reflectors costs more than applying them to this many rows.


def reflector(x: Array, k: Index) -> tuple[Array, Array, Array]:
    """`v, tau, beta` where the adjoint of `H` turns `x[k:]` into the real `beta` and zeros.

    `v` is 0 before `k` and 1 at `k`. As in LAPACK, `beta` and `x[k]` have opposite signs, and
    `H` is the identity where there is nothing to do.
    """
    position = indices(x.shape[0])
    tail = where(position > k, x, 0)
    (tail,), tau, beta = short_reflector([at(x, k), tail])
    return where(position == k, 1, tail), tau, beta


def short_reflector(x: Sequence[Array]) -> tuple[list[Array], Array, Array]:
    """`reflector` for a vector in pieces, of which the first is its head. `v` lacks its 1."""
    head, *tail = x
    tail_size = functools.reduce(lax.max, map(largest, tail))
    scale, inverse = power_of_two(lax.max(tail_size, largest(head)))
    alpha, *tail = (times_real(piece, inverse) for piece in x)
    length = lax.sqrt(sum((total(squared(piece)) for piece in tail), squared(alpha)))
    beta = -with_sign_of(length, real(alpha))
    idle = tail_size == 0
    if is_complex(head):
        idle &= lax.imag(head) == 0
    gap = alpha - cast_like(beta, head)
    factor, tau = where(idle, 0, 1 / gap), where(idle, 0, times_real(gap, -1 / beta))
    return [piece * factor for piece in tail], tau, where(idle, real(head), beta * scale)


def pack(x: Array, k: Index, v: Array, beta: Array) -> Array:
    """`x` after its reflection, with `v` kept in the place of the zeros."""
    position = indices(x.shape[0])
    return where(position > k, v, where(position == k, cast_like(beta, x), x))


def unpack(packed: Array, offset: Index = 0) -> Array:
    """The vectors of packed rows; that of row `i` starts at `i + offset`."""
    rows, columns = grid(packed.shape)
    start = rows + offset
    return where(columns > start, packed, cast_like(columns == start, packed))


def reflect_each_row(a: Array, start: Index, stop: Index, v: Array, tau: Array) -> Array:
    """`a[i] = H @ a[i]` for `i` from `start` up to `stop`."""
    return update_rows(a, start, stop, lambda _, row: row - (tau * total(conj(v) * row)) * v)


def reflect_across_rows(
    a: Array, start: Index, stop: Index, v: Array, tau: Array, left: Index = 0
) -> Array:
    """`H @ a`, where `v` is zero outside the range from `start` up to `stop`. The columns before
    `left` may be left as they are."""
    projection = tau * combine_rows(a, start, stop, conj(v), left)
    return subtract_outer(a, start, stop, [(v, projection)], left)


def reflect_bands(
    a: Array, start: Index, stop: Index, vectors: Array, taus: Array, adjoint: bool
) -> Array:
    """Applies the product of `TILE` reflectors, or its adjoint, to bands of `TILE` rows.

    With the vectors as the columns of V, the product is `I - V T V^H` for a triangular T.
    """
    scaled = lax.expand_dims(taus, (1,))
    overlaps = scaled * matmul(conj(vectors), vectors, (1, 1))
    t = substitute(overlaps, scaled * identity(TILE, TILE, a.dtype), TILE, lower=False, unit=True)
    mixed = matmul(conj(t), vectors) if adjoint else matmul(t, vectors, (0, 0))
    probes = conj(vectors).T

    def reflect_band(number: Index, a: Array) -> Array:
        corner = (number * TILE, 0)
        band = block(a, corner, vectors.shape)
        return put_block(a, corner, band - matmul(matmul(band, probes), mixed))

    return loop(start, stop, reflect_band, a)


def apply_q(
    vectors: Array, taus: Array, rows: Array, *, adjoint: bool = False, of_identity: bool = False
) -> Array:
    """Applies `Q = H[0] @ H[1] @ ...`, or its adjoint, to each of `rows`.

    `of_identity` says that reflector `i` leaves the rows before `i` as they are.
    """
    (height, width), count = rows.shape, taus.shape[0]
    blocked = is_tiled(count) and not (is_static(height) and height <= _FEW_ROWS)
    multiple = TILE if blocked else 1
    vectors = with_room(resize(vectors, (count, width)), multiple)
    taus = resize(taus, (room(count, multiple),))
    steps, stop = as_index(count), as_index(height)
    if blocked:
        steps, stop = tile_count(steps), tile_count(stop)

    def reflect(step: Index, rows: Array) -> Array:
        i = step if adjoint else steps - 1 - step
        start = i if of_identity else 0
        if not blocked:
            tau = conj(at(taus, i)) if adjoint else at(taus, i)
            return reflect_each_row(rows, start, stop, at(vectors, i), tau)
        band = block(vectors, (i * TILE, 0), (TILE, rows.shape[1]))
        return reflect_bands(rows, start, stop, band, block(taus, (i * TILE,), (TILE,)), adjoint)

    return resize(loop(0, steps, reflect, with_room(rows, multiple)), (height, width))


def columns_of_q(vectors: Array, taus: Array, count: Dim) -> Array:
    """The first `count` columns of `Q`, as rows."""
    rows = identity(count, vectors.shape[1], vectors.dtype)
    return apply_q(vectors, taus, rows, of_identity=True)
