"""Unitary reductions to Hessenberg, tridiagonal and bidiagonal form.

Each returns its reflectors as `(vectors, taus)`, for `householder.apply_q`.
"""

from jax import Array, lax

from barejax.core.jax_internals import Dim, core
from barejax.decompositions.linalg.arrays import (
    Index,
    as_index,
    at,
    column,
    grid,
    loop,
    over_batch,
    put,
    resize,
    where,
    with_room,
)
from barejax.decompositions.linalg.householder import (
    reflect_across_rows,
    reflect_each_row,
    reflector,
)
from barejax.decompositions.linalg.numerics import cast_like, conj, real, total
from barejax.decompositions.linalg.windows import combine_rows, subtract_outer
from barejax.decompositions.registry import decomposition

Reflectors = tuple[Array, Array]


def _one_less(n: Dim) -> Dim:
    return core.max_dim(n - 1, 0)


def _zeros_per_row(a: Array) -> tuple[Array, Array]:
    """Room for each row's `tau` and `beta`."""
    zeros = lax.full(a.shape[:1], 0, a.dtype)
    return zeros, real(zeros)


def to_hessenberg(a: Array) -> tuple[Array, Reflectors]:
    """`h` and `Q` with `a == Q @ h @ Q^H`."""
    n = a.shape[0]
    stop, h = as_index(n), with_room(a)

    def step(k: Index, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        h, vectors, taus = state
        v, tau, beta = reflector(column(h, k), k + 1)
        h = reflect_across_rows(h, k + 1, stop, v, conj(tau))
        h = reflect_each_row(put(h, (k + 1, k), cast_like(beta, h)), 0, stop, conj(v), tau)
        return h, put(vectors, k, v), put(taus, k, tau)

    h, vectors, taus = loop(0, stop - 1, step, (h, lax.full_like(h, 0), _zeros_per_row(h)[0]))
    rows, columns = grid(a.shape)
    h = where(rows > columns + 1, 0, resize(h, a.shape))
    return h, (resize(vectors, a.shape), resize(taus, (_one_less(n),)))


def to_tridiagonal(a: Array) -> tuple[Array, Array, Reflectors]:
    """The real diagonal and subdiagonal of `Q^H @ a @ Q`. Reads the lower triangle only."""
    n = a.shape[0]
    stop = as_index(n)
    rows, columns = grid(a.shape)
    a = where(rows > columns, a, where(rows < columns, conj(a.T), cast_like(real(a), a)))

    def step(k: Index, state: tuple[Array, ...]) -> tuple[Array, ...]:
        a, d, taus, e = state
        x = conj(at(a, k))
        v, tau, beta = reflector(x, k + 1)
        p = tau * conj(combine_rows(a, k + 1, stop, conj(v), k))
        w = p - (0.5 * tau * total(conj(p) * v)) * v
        d = put(d, k, real(at(x, k)))
        a = subtract_outer(a, k + 1, stop, [(v, conj(w)), (w, conj(v))], k)
        return put(a, k, v), d, put(taus, k, tau), put(e, k, beta)

    a = with_room(a)
    taus, zeros = _zeros_per_row(a)
    state: tuple[Array, ...] = a, zeros, taus, zeros
    a, d, taus, e = loop(0, stop - 1, step, state)
    d = put(d, stop - 1, real(at(a, stop - 1, stop - 1)))
    fewer = (_one_less(n),)
    return resize(d, (n,)), resize(e, fewer), (resize(a, (n, n)), resize(taus, fewer))


def to_bidiagonal(a: Array) -> tuple[Array, Array, Reflectors, Reflectors]:
    """For `a` no taller than wide: the real diagonal and subdiagonal of `b`, and `P` and `Q`,
    with `a == P @ b @ Q.T`."""
    height, width = a.shape
    stop, a = as_index(height), with_room(a)
    taus, zeros = _zeros_per_row(a)

    def step(k: Index, state: tuple[Array, ...]) -> tuple[Array, ...]:
        a, q_taus, d, p_vectors, p_taus, e = state
        v, tau, beta = reflector(at(a, k), k)
        a = reflect_each_row(put(a, k, v), k + 1, stop, v, conj(tau))
        q_taus, d = put(q_taus, k, tau), put(d, k, beta)
        v, tau, beta = reflector(column(a, k), k + 1)  # Unused in the last step.
        a = reflect_across_rows(a, k + 1, stop, v, conj(tau), k)
        return a, q_taus, d, put(p_vectors, k, v), put(p_taus, k, tau), put(e, k, beta)

    square = lax.full((a.shape[0],) * 2, 0, a.dtype)
    state: tuple[Array, ...] = a, taus, zeros, square, taus, zeros
    a, q_taus, d, p_vectors, p_taus, e = loop(0, stop, step, state)
    fewer = (_one_less(height),)
    p = resize(p_vectors, (height, height)), resize(p_taus, fewer)
    q = resize(a, (height, width)), resize(q_taus, (height,))
    return resize(d, (height,)), resize(e, fewer), p, q


@decomposition("hessenberg")
@over_batch(2)
def hessenberg(a: Array, **_: object) -> tuple[Array, Array]:
    h, (vectors, taus) = to_hessenberg(a)
    rows, columns = grid(a.shape)
    return where(rows > columns + 1, vectors.T, h), taus


@decomposition("tridiagonal")
@over_batch(2)
def tridiagonal(a: Array, *, lower: bool, **_: object) -> tuple[Array, ...]:
    if not lower:  # LAPACK works from the last column then.
        results = tridiagonal(lax.rev(a, (0, 1)), lower=True)
        return tuple(lax.rev(x, range(x.ndim)) for x in results)
    d, e, (vectors, taus) = to_tridiagonal(a)
    rows, columns = grid(a.shape)
    bands = cast_like(where(rows == columns, d, resize(e, d.shape)), a)
    return where(rows > columns + 1, vectors.T, where(rows < columns, a, bands)), d, e, taus
