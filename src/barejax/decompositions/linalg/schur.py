"""The Schur form, by the QR iteration on a Hessenberg matrix.

A real matrix takes Francis's double shift and ends with a 2 by 2 block for each conjugate pair. A
complex one takes a single shift. The shifts are LAPACK's, so the eigenvalues come in its order.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.core.errors import CompileError
from barejax.core.jax_internals import Dim
from barejax.decompositions.linalg.arrays import (
    Index,
    as_index,
    at,
    lesser,
    loop,
    over_batch,
    put,
    resize,
    where,
)
from barejax.decompositions.linalg.balance import isolate, restore_order
from barejax.decompositions.linalg.condense import to_hessenberg
from barejax.decompositions.linalg.householder import columns_of_q, short_reflector
from barejax.decompositions.linalg.numerics import (
    cast_like,
    conj,
    givens,
    into_safe_range,
    is_complex,
    largest,
    magnitude,
    nan_unless,
    power_of_two,
    times_real,
    with_sign_of,
)
from barejax.decompositions.registry import decomposition

_EXCEPTIONAL = 10  # After so many sweeps without an eigenvalue, one shift breaks the pattern.
_PATIENCE = 30  # After this many, an entry need only be small beside the whole matrix.
_MOST_SWEEPS = 300

Mix = Callable[[Sequence[Array]], Sequence[Array]]


class SchurForm(NamedTuple):
    """A matrix on its way to Schur form.

    The matrix is `vectors.T @ t @ conj(vectors)`; `vectors` is None unless wanted.
    """

    t: Array
    vectors: Array | None

    def transform(self, k: Index, width: int, stop: Index, mix: Mix) -> "SchurForm":
        """The similarity by a small unitary G at `k`, where `mix(x)` is `x @ G`. The rows of `t`
        from `stop` on are zero in its columns."""
        span = [k + i if i else k for i in range(width)]

        def mix_rows(a: Array, mix: Mix) -> Array:
            for i, row in zip(span, mix([at(a, i) for i in span])):
                a = put(a, i, row)
            return a

        def mix_columns(i: Index, t: Array) -> Array:
            for j, entry in zip(span, mix([at(t, i, j) for j in span])):
                t = put(t, (i, j), entry)
            return t

        t = mix_rows(self.t, lambda rows: [conj(x) for x in mix([conj(x) for x in rows])])
        vectors = None if self.vectors is None else mix_rows(self.vectors, mix)
        return SchurForm(loop(0, stop, mix_columns, t), vectors)

    def resized(self, size: Dim) -> "SchurForm":
        t = resize(self.t, (size, size))
        return SchurForm(t, None if self.vectors is None else resize(self.vectors, (size, size)))


# The form, the last unreduced row, and the sweeps spent on its eigenvalue so far.
_Progress = tuple[SchurForm, Array, Index]


@decomposition("schur")
@over_batch(2)
def schur(
    a: Array, *, compute_schur_vectors: bool, sort_eig_vals: bool, **_: object
) -> list[Array]:
    if sort_eig_vals:
        raise CompileError(
            "`schur` cannot sort eigenvalues, in JAX or here", remedy="Leave `sort_eig_vals` off."
        )
    a, scale, finite = into_safe_range(a)
    isolated = isolate(a)
    form, converged = triangularize(isolated.a, compute_schur_vectors)
    results = [times_real(form.t, scale)]
    if form.vectors is not None:
        results.append(restore_order(form.vectors.T, isolated.order))
    return [nan_unless(finite & converged, x) for x in results]


def triangularize(a: Array, with_vectors: bool) -> tuple[SchurForm, Array]:
    """The Schur form of `a`, and whether the iteration converged."""
    n, info = a.shape[0], np.finfo(a.dtype)
    h, reflectors = to_hessenberg(a)
    size = largest(h)

    def iterate(state: _Progress) -> _Progress:
        form, last, sweeps = state
        floor = where(sweeps < _PATIENCE, info.tiny, size * info.eps)
        first = lax.while_loop(
            lambda k: (k > 0) & ~_negligible(form.t, k, floor), lambda k: k - 1, last
        )
        form = form._replace(t=_put_below(form.t, first, first > 0, 0))
        if is_complex(a):
            found = first == last
            branches = [lambda form: form]
        else:
            found = first >= last - 1
            branches = [lambda form: form, lambda form: _standardize_pair(form, first)]
        branches.append(lambda form: _sweep(form, first, last, sweeps + 1))
        form = lax.switch(last - first, branches, form)
        return form, where(found, first - 1, last), where(found, 0, sweeps + 1)

    # A spare row and column let the last step of a sweep be like the others.
    form = SchurForm(h, columns_of_q(*reflectors, n) if with_vectors else None).resized(n + 1)
    state: _Progress = form, lax.convert_element_type(as_index(n) - 1, np.int32), np.int32(0)
    form, last, _ = lax.while_loop(lambda s: (s[1] > 0) & (s[2] < _MOST_SWEEPS), iterate, state)
    return form.resized(n), last <= 0


def _put_below(t: Array, k: Index, condition: ArrayLike, value: ArrayLike, down: int = 0) -> Array:
    """Sets `t[k + down, k - 1]` if the condition holds."""
    index = k + down, k - 1
    return put(t, index, where(condition, value, at(t, *index)))


def _corner(t: Array, k: Index) -> tuple[Array, Array, Array, Array]:
    """The 2 by 2 block that starts at `t[k, k]`."""
    following = k + 1
    return at(t, k, k), at(t, k, following), at(t, following, k), at(t, following, following)


def _negligible(t: Array, k: Index, floor: Array) -> Array:
    """Whether `t[k, k - 1]` may be dropped, by the test of Ahues and Tisseur."""
    eps = np.finfo(t.dtype).eps
    a, b, c, d = _corner(t, k - 1)
    below, diagonal = magnitude(c), magnitude(a) + magnitude(d)
    neighbours = magnitude(at(t, k + 1, k)) + magnitude(at(t, k - 1, k - 2))
    small = below <= eps * where(diagonal == 0, neighbours, diagonal)
    harmless = below * magnitude(b) <= lax.max(eps * magnitude(d) * magnitude(a - d), floor * floor)
    return (below <= floor) | (small & harmless)


def _sweep(form: SchurForm, first: Index, last: Index, number: Index) -> SchurForm:
    start = (_single_shift if is_complex(form.t) else _double_shift)(form.t, first, last, number)

    def chase(k: Index, form: SchurForm) -> SchurForm:
        inner = k > first
        x = [where(inner, at(form.t, k + i, k - 1), entry) for i, entry in enumerate(start)]
        tail, tau, beta = short_reflector(x)

        def mix(xs: Sequence[Array]) -> list[Array]:
            projection = tau * sum((v * x for v, x in zip(tail, xs[1:])), xs[0])
            return [xs[0] - projection, *(x - projection * conj(v) for v, x in zip(tail, xs[1:]))]

        t, vectors = form.transform(k, len(x), lesser(k + len(x), last) + 1, mix)
        for down in range(len(x)):
            t = _put_below(t, k, inner, 0 if down else cast_like(beta, t), down)
        return SchurForm(t, vectors)

    return loop(first, last, chase, form)


def _exceptional(t: Array, first: Index, last: Index, number: Index) -> tuple[Array, ...]:
    """Whether this sweep takes an exceptional shift, and the entry and size that it comes from."""
    due = lax.rem(number, np.int32(_EXCEPTIONAL)) == 0
    from_end = lax.rem(number, np.int32(2 * _EXCEPTIONAL)) == 0
    k, below = where(from_end, last, first), where(from_end, last, first + 1)
    size = magnitude(at(t, below, below - 1))
    if not is_complex(t):
        below = where(from_end, below - 1, below + 1)
        size += magnitude(at(t, below, below - 1))
    return due, at(t, k, k) + 0.75 * size, size


def _single_shift(t: Array, first: Index, last: Index, number: Index) -> list[Array]:
    """The head of the first column of `t` less Wilkinson's shift."""
    a, b, c, d = _corner(t, last - 1)
    scale, inverse = power_of_two(magnitude(a - d) + magnitude(b) + magnitude(c))
    half_gap, product = (
        times_real(a - d, inverse / 2),
        times_real(b, inverse) * times_real(c, inverse),
    )
    root = lax.sqrt(half_gap * half_gap + product)
    far = half_gap + where(lax.real(half_gap * conj(root)) < 0, -root, root)
    shift = d - where(far == 0, 0, times_real(product / far, scale))
    due, exceptional, _ = _exceptional(t, first, last, number)
    return [at(t, first, first) - where(due, exceptional, shift), at(t, first + 1, first)]


def _double_shift(t: Array, first: Index, last: Index, number: Index) -> list[Array]:
    """The head of the first column of `(t - shift) @ (t - conj(shift))`, up to a factor."""
    due, middle, size = _exceptional(t, first, last, number)
    exceptional = middle, -0.4375 * size, size, middle
    a, b, c, d = (where(due, x, y) for x, y in zip(exceptional, _corner(t, last - 1)))
    half_gap = 0.5 * (a - d)
    discriminant, scale = _discriminant(half_gap, b, c)
    root = lax.sqrt(lax.abs(discriminant)) * scale
    # Of two real eigenvalues, the one nearer to `d` serves twice.
    shift = 0.5 * (a + d) - where(discriminant > 0, with_sign_of(root, half_gap), 0)
    imaginary = where(discriminant > 0, 0, root)
    a, b, c, d = _corner(t, first)
    _, inverse = power_of_two(lax.abs(a - shift) + imaginary + lax.abs(c))
    a, c = a - shift, c * inverse
    head = c * b + a * (a * inverse) + imaginary * (imaginary * inverse)
    return [head, c * (a + (d - shift)), c * at(t, first + 2, first + 1)]


def _discriminant(half_gap: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """`(half_gap**2 + b * c) / scale**2` and the `scale`."""
    mean = lax.sqrt(lax.abs(b)) * lax.sqrt(lax.abs(c))
    scale, inverse = power_of_two(lax.max(lax.abs(half_gap), mean))
    product = where(mean == 0, 0, (b * inverse) * (c * inverse))
    return lax.square(half_gap * inverse) + product, scale


def _standardize_pair(form: SchurForm, k: Index) -> SchurForm:
    """Makes the real block at `k` triangular, or gives it an even diagonal if it holds a pair."""

    def rotate(form: SchurForm, c: Array, s: Array, block: Sequence[Array]) -> SchurForm:
        def mix(x: Sequence[Array]) -> list[Array]:
            return [c * x[0] + s * x[1], c * x[1] - s * x[0]]

        t, vectors = form.transform(k, 2, k, mix)
        for index, entry in zip([(k, k), (k, k + 1), (k + 1, k), (k + 1, k + 1)], block):
            t = put(t, index, entry)
        return SchurForm(t, vectors)

    # The first rotation evens the diagonal, unless the eigenvalues are plainly real.
    a, b, c, d = _corner(form.t, k)
    apart = _discriminant(0.5 * (a - d), b, c)[0] > 4 * np.finfo(a.dtype).eps
    skip = apart | (a == d)
    double_cos, double_sin, spread = givens(lax.abs(b + c), with_sign_of(d - a, b + c))
    c1 = where(skip, 1, lax.sqrt(0.5 * (1 + double_cos)))
    s1 = where(skip, 0, double_sin / (2 * c1))
    mean, spread, skew = 0.5 * (a + d), with_sign_of(spread, b + c), b - c
    evened = mean, 0.5 * (spread + skew), 0.5 * (spread - skew), mean
    a, b, c, d = (where(skip, old, new) for old, new in zip((a, b, c, d), evened))

    # The second takes an eigenvector to the first axis, if there is a real one.
    half_gap = 0.5 * (a - d)
    discriminant, scale = _discriminant(half_gap, b, c)
    split = (discriminant >= 0) & (c != 0)
    z = half_gap + with_sign_of(lax.sqrt(lax.abs(discriminant)) * scale, half_gap)
    c2, s2, _ = givens(z, c)
    c2, s2 = where(split, c2, 1), where(split, s2, 0)
    triangular: tuple[ArrayLike, ...] = d + z, b - c, 0, d - where(z == 0, 0, (b / z) * c)
    block = [where(split, new, old) for new, old in zip(triangular, (a, b, c, d))]
    return rotate(form, c1 * c2 - s1 * s2, s1 * c2 + c1 * s2, block)
