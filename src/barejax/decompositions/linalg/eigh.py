"""Hermitian eigenproblems: reduction to tridiagonal form, then the QR iteration."""

from jax import Array, lax

from barejax.decompositions.linalg.arrays import (
    Index,
    at,
    grid,
    loop,
    over_batch,
    put,
    where,
)
from barejax.decompositions.linalg.condense import to_tridiagonal
from barejax.decompositions.linalg.deflation import Bands, Chase, diagonalize, sort_rows
from barejax.decompositions.linalg.householder import apply_q
from barejax.decompositions.linalg.numerics import (
    cast_like,
    conj,
    givens,
    hypot,
    into_safe_range,
    nan_unless,
    with_sign_of,
)
from barejax.decompositions.registry import decomposition


@decomposition("eigh")
@over_batch(2)
def eigh(
    a: Array,
    *,
    lower: bool,
    subset_by_index: tuple[int, int] | None,
    with_vectors: bool = True,
    **_: object,
) -> list[Array]:
    triangle = where(lax.ge(*grid(a.shape)), a if lower else conj(a.T), 0)
    triangle, scale, finite = into_safe_range(triangle)
    d, e, reflectors = to_tridiagonal(triangle)
    values, vectors, converged = diagonalize(d, e, _sweep, int(with_vectors))
    values, *vectors = sort_rows(values, (values, *vectors))
    if subset_by_index is not None:
        values, *vectors = (lax.slice_in_dim(x, *subset_by_index) for x in (values, *vectors))
    vectors = [apply_q(*reflectors, cast_like(z, a)).T for z in vectors]
    return [nan_unless(finite & converged, x) for x in (*vectors, values * scale)]


def _sweep(bands: Bands, first: Index, last: Index) -> Bands:
    """One implicit QR step with Wilkinson's shift."""
    d, e, _ = bands
    corner, coupling = at(d, last), at(e, last)
    half_gap = 0.5 * (at(d, last - 1) - corner)
    root = with_sign_of(hypot(half_gap, coupling), half_gap)
    shift = corner - coupling * (coupling / (half_gap + root))

    def chase(k: Index, state: Chase) -> Chase:
        bands, x, bulge, upper, coupling = state
        c, s, r = givens(x, bulge)
        lower, following = at(bands.d, k + 1), at(bands.e, k + 2)
        mixed = s * (upper - lower) - 2 * c * coupling
        moved = s * mixed
        bands = Bands(put(bands.d, k, upper - moved), put(bands.e, k, r), bands.rotations)
        x = -c * mixed - coupling
        return bands.record(k, c, s), x, s * following, lower + moved, c * following

    top, below = at(d, first), at(e, first + 1)
    bands, x, _, corner, _ = loop(first, last, chase, (bands, top - shift, below, top, below))
    return Bands(put(bands.d, last, corner), put(bands.e, last, x), bands.rotations)
