"""Singular values and vectors: reduction to bidiagonal form, then the QR iteration."""

import numpy as np
from jax import Array, lax

from barejax.core.jax_internals import Dim, core
from barejax.decompositions.linalg.arrays import (
    Index,
    as_index,
    at,
    grid,
    indices,
    loop,
    over_batch,
    put,
    resize,
    surely_at_least,
    where,
)
from barejax.decompositions.linalg.condense import to_bidiagonal
from barejax.decompositions.linalg.deflation import Bands, Chase, diagonalize, sort_rows
from barejax.decompositions.linalg.householder import apply_q
from barejax.decompositions.linalg.numerics import (
    cast_like,
    givens,
    hypot,
    into_safe_range,
    largest,
    nan_unless,
)
from barejax.decompositions.registry import decomposition


@decomposition("svd")
@over_batch(2)
def svd(
    a: Array,
    *,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: tuple[int, int] | None,
    **_: object,
) -> list[Array]:
    m, n = a.shape
    rank, long = core.min_dim(m, n), core.max_dim(m, n)

    def by_shape(if_tall: Array, if_wide: Array, shape: tuple[Dim, Dim]) -> Array:
        if surely_at_least(m, n):
            return resize(if_tall, shape)
        if surely_at_least(n, m):
            return resize(if_wide, shape)
        return where(as_index(m - n) >= 0, resize(if_tall, shape), resize(if_wide, shape))

    wide = by_shape(a.T, a, (rank, long))
    s, *vectors = _decompose_wide(wide, compute_uv, long if full_matrices else rank)
    if subset_by_index is not None and not full_matrices:
        s, *vectors = (lax.slice_in_dim(x, *subset_by_index) for x in (s, *vectors))
    if not compute_uv:
        return [s]
    left, right = vectors
    u = by_shape(right, left, (m if full_matrices else s.shape[0], m)).T
    return [s, u, by_shape(left, right, (n if full_matrices else s.shape[0], n))]


def _decompose_wide(a: Array, compute_uv: bool, right_rows: Dim) -> list[Array]:
    """`s`, and on request `left` and `right`, with `a == left.T * s @ right`."""
    a, scale, finite = into_safe_range(a)
    d, e, p, q = to_bidiagonal(a)
    s, vectors, converged = diagonalize(d, e, _sweep, 2 if compute_uv else 0)
    s, *vectors = sort_rows(-lax.abs(s), (s, *vectors))
    if compute_uv:
        left, right = vectors
        left = where(lax.expand_dims(s < 0, (1,)), -left, left)
        rows, columns = grid((right_rows, a.shape[1]))
        complement = (rows == columns) & (rows >= as_index(a.shape[0]))
        right = where(complement, 1, resize(right, rows.shape))
        vectors = [apply_q(*p, cast_like(left, a)), apply_q(*q, cast_like(right, a))]
    return [nan_unless(finite & converged, x) for x in (lax.abs(s) * scale, *vectors)]


def _sweep(bands: Bands, first: Index, last: Index) -> Bands:
    """A shift would be lost on a block that is singular to rounding; a sweep without one takes
    a zero on the diagonal to the end, where it splits off."""
    d, e, _ = bands
    inside = (indices(d.shape[0]) >= first) & (indices(d.shape[0]) <= last)
    least = lax.reduce_min(where(inside, lax.abs(d), np.inf), (0,))
    most = largest(where(inside, lax.max(lax.abs(d), lax.abs(resize(e, d.shape))), 0))
    singular = least <= most * np.finfo(d.dtype).eps
    return lax.cond(singular, _sweep_unshifted, _sweep_shifted, bands, first, last)


def _sweep_shifted(bands: Bands, first: Index, last: Index) -> Bands:
    """Golub and Kahan's step, shifted by the smaller singular value of the last 2 by 2 block."""
    d, e, _ = bands
    f, g, h = lax.abs(at(d, last - 1)), at(e, last), lax.abs(at(d, last))
    shift = 2 * f * (h / (hypot(f + h, g) + hypot(f - h, g)))

    def chase(k: Index, state: Chase) -> Chase:
        bands, x, bulge, upper, coupling = state
        lower, following = at(bands.d, k + 1), at(bands.e, k + 2)
        c1, s1, off = givens(x, bulge)
        c2, s2, on = givens(c1 * upper + s1 * coupling, s1 * lower)
        coupling, lower = c1 * coupling - s1 * upper, c1 * lower
        bands = Bands(put(bands.d, k, on), put(bands.e, k, off), bands.rotations)
        x, lower = c2 * coupling + s2 * lower, c2 * lower - s2 * coupling
        return bands.record(k, c1, s1, c2, s2), x, s2 * following, lower, c2 * following

    top, below = at(d, first), at(e, first + 1)
    x = (top - shift) * ((top + shift) / top)
    bands, x, _, corner, _ = loop(first, last, chase, (bands, x, below, top, below))
    return Bands(put(bands.d, last, corner), put(bands.e, last, x), bands.rotations)


def _sweep_unshifted(bands: Bands, first: Index, last: Index) -> Bands:
    """Demmel and Kahan's step, which subtracts nothing."""

    def chase(
        k: Index, state: tuple[Bands, Array, Array, Array]
    ) -> tuple[Bands, Array, Array, Array]:
        bands, c1, c2, s2 = state
        c1, s1, r = givens(at(bands.d, k) * c1, at(bands.e, k + 1))
        e = put(bands.e, k, s2 * r)
        c2, s2, on = givens(c2 * r, at(bands.d, k + 1) * s1)
        return Bands(put(bands.d, k, on), e, bands.rotations).record(k, c1, s1, c2, s2), c1, c2, s2

    one = bands.d.dtype.type(1)
    bands, c1, c2, s2 = loop(first, last, chase, (bands, one, one, one))
    corner = at(bands.d, last) * c1
    return Bands(put(bands.d, last, corner * c2), put(bands.e, last, corner * s2), bands.rotations)
