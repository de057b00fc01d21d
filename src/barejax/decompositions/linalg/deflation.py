"""The QR iteration on a real matrix of two bands, which `eigh` and `svd` share.

`d` is the diagonal, and `e[k]` couples `k - 1` with `k`. A sweep chases a bulge down an unreduced
block and only records its rotations; they reach the vectors afterwards, row by row.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jax import Array, lax

from barejax.core.jax_internals import Dim
from barejax.decompositions.linalg.arrays import (
    Index,
    as_index,
    at,
    identity,
    indices,
    is_static,
    loop,
    put,
    resize,
    room,
    where,
    with_room,
)
from barejax.decompositions.linalg.numerics import cast_like, largest, total

_PANEL_BYTES = 128
_MOST_SWEEPS = 60  # For one value. Two or three are usual.
_PATIENCE = 8  # After this many, a coupling need only be small beside the whole matrix.


class Bands(NamedTuple):
    """A tridiagonal or bidiagonal matrix."""

    d: Array
    e: Array
    rotations: Array  # Row `k` has a cosine and a sine for each set of vectors.

    def record(self, k: Index, *coefficients: Array) -> "Bands":
        rotations = self.rotations
        for position, coefficient in enumerate(coefficients):
            rotations = put(rotations, (k, position), coefficient)
        return self._replace(rotations=rotations)


Sweep = Callable[[Bands, Index, Index], Bands]
# What one step of a sweep hands to the next: the matrix, and the entries around the bulge.
Chase = tuple[Bands, Array, Array, Array, Array]
# The matrix, the vectors, the last unreduced row, and the sweeps spent on its value so far.
_Progress = tuple[Bands, list[Array], Array, Index]


def diagonalize(
    d: Array, e: Array, sweep: Sweep, vector_sets: int
) -> tuple[Array, list[Array], Array]:
    """Sweeps until no coupling is left. Returns the diagonal, each set's product of rotations,
    and whether the iteration converged."""
    n, info = d.shape[0], np.finfo(d.dtype)
    size = lax.max(largest(d), largest(e))
    e = resize(lax.pad(e, np.zeros((), e.dtype), [(1, 0, 0)]), (n + 2,))
    bands = Bands(with_room(d), e, lax.full((room(n), 4), 0, d.dtype))
    vectors = [_panels_of_identity(n, d.dtype)] * vector_sets

    def iterate(state: _Progress) -> _Progress:
        bands, vectors, last, sweeps = state
        # Between values that differ by rounding alone, a coupling can stall at a few `eps`.
        overdue = cast_like(sweeps - _PATIENCE + 1, size)
        floor = where(sweeps < _PATIENCE, info.tiny, size * info.eps * overdue)

        def coupled(k: Index) -> Array:
            beside = lax.abs(at(bands.d, k - 1)) + lax.abs(at(bands.d, k))
            return lax.abs(at(bands.e, k)) > lax.max(beside * (info.eps / 4), floor)

        first = lax.while_loop(coupled, lambda k: k - 1, last)
        found = first == last
        bands = lax.cond(found, lambda bands: bands, lambda bands: sweep(bands, first, last), bands)
        bands = bands._replace(e=put(bands.e, first, 0))
        vectors = [_rotate(z, bands.rotations, 2 * k, first, last) for k, z in enumerate(vectors)]
        return bands, vectors, where(found, last - 1, last), where(found, 0, sweeps + 1)

    last = lax.convert_element_type(as_index(n) - 1, np.int32)
    state: _Progress = bands, vectors, last, np.int32(0)
    bands, vectors, last, _ = lax.while_loop(
        lambda state: (state[2] > 0) & (state[3] < _MOST_SWEEPS), iterate, state
    )
    return resize(bands.d, (n,)), [_joined(z, n) for z in vectors], last <= 0


def _panels_of_identity(n: Dim, dtype: np.dtype) -> Array:
    """The identity matrix, cut into panels of columns of which a row fits in registers."""
    widest = _PANEL_BYTES // dtype.itemsize
    width = min(room(n), widest) if is_static(n) else widest
    count = (room(n) + width - 1) // width
    columns = lax.reshape(identity(room(n), count * width, dtype), (room(n), count, width))
    return lax.transpose(columns, (1, 0, 2))


def _joined(panels: Array, n: Dim) -> Array:
    count, height, width = panels.shape
    return resize(lax.reshape(lax.transpose(panels, (1, 0, 2)), (height, count * width)), (n, n))


def _rotate(panels: Array, rotations: Array, position: int, first: Index, last: Index) -> Array:
    """The row that two rotations share passes from one to the next without being stored."""

    def rotate_panel(number: Index, panels: Array) -> Array:
        def rotate_pair(k: Index, state: tuple[Array, Array]) -> tuple[Array, Array]:
            panels, upper = state
            c, s = at(rotations, k, position), at(rotations, k, position + 1)
            lower = at(panels, number, k + 1)
            return put(panels, (number, k), c * upper + s * lower), c * lower - s * upper

        panels, row = loop(first, last, rotate_pair, (panels, at(panels, number, first)))
        return put(panels, (number, last), row)

    return loop(0, as_index(panels.shape[0]), rotate_panel, panels)


def sort_rows(keys: Array, arrays: Sequence[Array]) -> list[Array]:
    """Each array's entries or rows in the rising order of `keys`."""
    n, sources = keys.shape[0], [with_room(x) for x in (keys, *arrays)]

    def place(i: Index, targets: list[Array]) -> list[Array]:
        key = at(sources[0], i)
        before = (keys < key) | ((keys == key) & (indices(n) < i))
        rank = total(lax.convert_element_type(before, np.int32))
        return [put(target, rank, at(x, i)) for target, x in zip(targets, sources[1:])]

    targets = loop(0, as_index(n), place, [lax.full_like(x, 0) for x in sources[1:]])
    return [resize(target, x.shape) for target, x in zip(targets, arrays)]
