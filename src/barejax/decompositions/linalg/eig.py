"""Eigenvalues and eigenvectors of a general matrix, from its Schur form."""

from collections.abc import Sequence

import jax
import numpy as np
from jax import Array, lax

from barejax.decompositions.linalg.arrays import (
    Index,
    as_index,
    at,
    diagonal,
    identity,
    indices,
    loop,
    over_batch,
    put,
    resize,
    update_rows,
    where,
    with_room,
)
from barejax.decompositions.linalg.balance import equilibrate, isolate, restore_order
from barejax.decompositions.linalg.numerics import (
    cast_like,
    conj,
    givens,
    into_safe_range,
    is_complex,
    largest,
    magnitude,
    matmul,
    nan_unless,
    power_of_two,
    squared,
    times_real,
    total,
)
from barejax.decompositions.linalg.schur import SchurForm, triangularize
from barejax.decompositions.registry import decomposition

_GROWTH = 256  # A vector is scaled down when back substitution gives a larger entry.


@decomposition("eig")
@over_batch(2)
def eig(
    a: Array, *, compute_left_eigenvectors: bool, compute_right_eigenvectors: bool, **_: object
) -> list[Array]:
    a, scale, finite = into_safe_range(a)
    isolated = isolate(a)
    balanced, scales = equilibrate(isolated.a, isolated.start, isolated.stop)
    with_vectors = compute_left_eigenvectors or compute_right_eigenvectors
    form, converged = triangularize(balanced, with_vectors)
    values = diagonal(form.t) if is_complex(a) else _values_of_real_form(form.t)
    if with_vectors and not is_complex(a):
        form = _to_complex_form(form, values)

    def finish(vectors: Array, scales: Array) -> Array:
        assert form.vectors is not None
        rows = times_real(matmul(vectors, form.vectors), scales)
        return restore_order(_normalize(rows, values, not is_complex(a)).T, isolated.order)

    results = [times_real(values, scale)]
    if compute_left_eigenvectors:
        mirrored = _triangular_eigenvectors(lax.rev(conj(form.t.T), (0, 1)))
        results.append(finish(lax.rev(mirrored, (0, 1)), 1 / scales))
    if compute_right_eigenvectors:
        results.append(finish(_triangular_eigenvectors(form.t), scales))
    return [nan_unless(finite & converged, x) for x in results]


def _values_of_real_form(t: Array) -> Array:
    """Of a conjugate pair, the one with the positive imaginary part comes first."""
    parts = lax.sqrt(lax.abs(t)) * lax.sqrt(lax.abs(t.T))
    return lax.complex(diagonal(t), diagonal(parts, 1) - diagonal(parts, -1))


def _to_complex_form(form: SchurForm, values: Array) -> SchurForm:
    """Makes each 2 by 2 block triangular."""
    n, values = values.shape[0], with_room(values)

    def split(form: SchurForm, k: Index) -> SchurForm:
        value = at(values, k)
        c, s, _ = givens(lax.real(at(form.t, k, k + 1)), lax.imag(value))
        s = 1j * cast_like(s, value)

        def mix(x: Sequence[Array]) -> list[Array]:
            return [times_real(x[0], c) + s * x[1], times_real(x[1], c) + s * x[0]]

        t, vectors = form.transform(k, 2, k + 2, mix)
        t = put(put(t, (k, k), value), (k + 1, k + 1), conj(value))
        return SchurForm(put(t, (k + 1, k), 0), vectors)

    def step(k: Index, form: SchurForm) -> SchurForm:
        return lax.cond(lax.imag(at(values, k)) > 0, split, lambda form, _: form, form, k)

    form = jax.tree.map(lambda x: with_room(cast_like(x, values)), form)
    return loop(0, as_index(n) - 1, step, form).resized(n)


def _triangular_eigenvectors(t: Array) -> Array:
    """The right eigenvectors of an upper triangular matrix, as rows."""
    shape, info = t.shape, np.finfo(t.dtype)
    t = with_room(times_real(t, power_of_two(largest(t))[1]))

    def solve(k: Index, x: Array) -> Array:
        value = at(t, k, k)
        least = lax.max(info.eps * magnitude(value), info.tiny / info.eps)

        def substitute(step: Index, x: Array) -> Array:
            i = k - 1 - step
            gap = at(t, i, i) - value
            gap = where(magnitude(gap) < least, cast_like(least, gap), gap)
            entry = -total(at(t, i) * x) / gap
            size = magnitude(entry)
            return lax.cond(
                size > _GROWTH, lambda x: times_real(x, 1 / size), lambda x: x, put(x, i, entry)
            )

        return loop(0, k, substitute, x)

    return resize(
        update_rows(identity(t.shape[0], t.shape[1], t.dtype), 0, as_index(shape[0]), solve), shape
    )


def _normalize(rows: Array, values: Array, of_real_matrix: bool) -> Array:
    """Gives each vector unit length and a real largest entry. Those of a real matrix also become
    exactly real or conjugate where their eigenvalues are."""
    shape, rows, parts = rows.shape, with_room(rows), with_room(lax.imag(values))
    position = indices(rows.shape[1])

    def normalize(k: Index, rows: Array) -> Array:
        x = at(rows, k)
        x = times_real(x, power_of_two(largest(x))[1])
        sizes = squared(x)
        peak = lax.reduce_min(where(sizes == largest(sizes), position, as_index(shape[1])), (0,))
        phase, real_entries = conj(at(x, peak)), position == peak
        if of_real_matrix:
            phase = where(lax.real(phase) < 0, -phase, phase)
            real_entries |= at(parts, k) == 0
        x *= phase
        x = where(real_entries, cast_like(lax.real(x), x), x)
        x = times_real(x, 1 / lax.sqrt(total(squared(x))))
        if of_real_matrix:
            x = where(at(parts, k) < 0, conj(at(rows, k - 1)), x)
        return put(rows, k, x)

    return resize(loop(0, as_index(shape[0]), normalize, rows), shape)
