"""Tridiagonal systems, by Gaussian elimination with partial pivoting."""

import numpy as np
from jax import Array, lax

from barejax.decompositions.linalg.arrays import (
    as_index,
    at,
    indices,
    over_batch,
    resize,
    where,
)
from barejax.decompositions.linalg.numerics import (
    cast_like,
    largest,
    magnitude,
    nan_unless,
    real,
    with_sign_of,
)
from barejax.decompositions.registry import decomposition


@decomposition("tridiagonal_solve")
@over_batch(1, 1, 1, 2)
def tridiagonal_solve(
    below: Array,
    middle: Array,
    above: Array,
    b: Array,
    *,
    perturb_singular: bool = False,
    **_: object,
) -> Array:
    """A singular matrix gives NaN, unless its smallest pivots may be perturbed."""
    n = b.shape[0]
    above = where(indices(n) < as_index(n) - 1, above, 0)
    # With a last equation of zeros, every step has a next one.
    equations = [resize(x, (n + 1, *x.shape[1:])) for x in (below, middle, above, b)]
    first = tuple(at(x, 0) for x in equations[1:])
    following = [lax.slice_in_dim(x, 1, n + 1) for x in equations]
    pivots, near, far, right = lax.scan(_eliminate, first, following)[1]
    if perturb_singular:
        info = np.finfo(b.dtype)
        size = lax.max(largest(pivots), lax.max(largest(near), largest(far)))
        least = lax.full_like(real(pivots), lax.max(info.eps * size, info.tiny / info.eps))
        nudged = pivots + cast_like(with_sign_of(least, real(pivots)), pivots)
        pivots = where(magnitude(pivots) < least, nudged, pivots)
    zeros = lax.full(b.shape[1:], 0, b.dtype)
    x = lax.scan(_substitute, (zeros, zeros), (pivots, near, far, right), reverse=True)[1]
    return nan_unless(lax.reduce_and(pivots != 0, (0,)), x)


def _eliminate(
    current: tuple[Array, ...], following: list[Array]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Of two equations, keeps the one with the larger head and takes it from the other."""
    head, second, right = current
    pairs = list(zip((head, second, lax.full_like(head, 0), right), following))
    exchange = magnitude(following[0]) > magnitude(head)
    kept = tuple(lax.select(exchange, theirs, ours) for ours, theirs in pairs)
    other = [lax.select(exchange, ours, theirs) for ours, theirs in pairs]
    factor = other[0] / where(kept[0] == 0, 1, kept[0])
    return tuple(x - factor * y for x, y in zip(other[1:], kept[1:])), kept


def _substitute(
    known: tuple[Array, Array], equation: tuple[Array, ...]
) -> tuple[tuple[Array, Array], Array]:
    pivot, near, far, right = equation
    x = (right - far * known[1] - near * known[0]) / pivot
    return (x, known[0]), x
