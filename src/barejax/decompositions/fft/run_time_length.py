"""The transform of a matrix's columns, where their length is known only at run time.

A length whose prime factors are all small takes one pass of Stockham's algorithm for each. Any
other becomes a convolution of such a length, as Bluestein showed. The arrays have room for the
longest case, and loops cover the part in use.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from barejax.core.jax_internals import Dim
from barejax.decompositions.linalg.arrays import (
    Index,
    as_index,
    at,
    indices,
    loop,
    put,
    resize,
    where,
)
from barejax.decompositions.linalg.numerics import times_real

_LARGEST_PRIME = 31


def transform(x: Array) -> Array:
    n = as_index(x.shape[0])

    def directly(x: Array) -> Array:
        x = resize(x, (x.shape[0] + 1, x.shape[1]))
        return _passes(x, n, _roots(indices(x.shape[0]), n, x.dtype))

    def fitted(fn: Callable[..., Array]) -> Callable[..., Array]:
        return lambda x: resize(fn(x), x.shape)

    return lax.cond(_is_smooth(n), fitted(directly), fitted(_by_convolution), x)


def _is_smooth(n: Index) -> ArrayLike:
    def strip(factor: Index, n: Index) -> Index:
        return lax.while_loop(
            lambda n: (n > 1) & (lax.rem(n, factor) == 0), lambda n: lax.div(n, factor), n
        )

    return loop(2, _LARGEST_PRIME + 1, strip, n) <= 1


def _roots(powers: Array, n: Index, dtype: DTypeLike) -> Array:
    """`exp(-2j * pi * powers / n)` for powers below `n`, with the angle reduced in integers."""
    real = np.finfo(dtype).dtype
    negative = powers > n - powers
    twice = 2 * where(negative, n - powers, powers)
    obtuse = twice > n - twice
    angle = where(obtuse, n - twice, twice).astype(real) / lax.convert_element_type(n, real) * np.pi
    cosine, sine = lax.cos(angle), lax.sin(angle)
    return lax.complex(where(obtuse, -cosine, cosine), where(negative, sine, -sine))


def _passes(x: Array, n: Index, roots: Array) -> Array:
    """Transforms the first `n` rows, given the `n`th roots of unity."""

    def one_pass(state: tuple[Array, Index]) -> tuple[Array, Index]:
        x, done = state
        left = lax.div(n, done)
        radix = lax.while_loop(lambda r: lax.rem(left, r) != 0, lambda r: r + 1, np.int32(2))
        by_four = lax.rem(left, np.int32(4)) == 0
        x = lax.cond(
            by_four,
            lambda: _pass_of_four(x, n, done, roots),
            lambda: _pass(x, n, done, roots, radix),
        )
        return x, done * where(by_four, 4, radix)

    start: tuple[Array, Index] = x, np.int32(1)
    return lax.while_loop(lambda state: state[1] < n, one_pass, start)[0]


def _pass_of_four(x: Array, n: Index, done: Index, roots: Array) -> Array:
    stride = lax.div(n, np.int32(4))

    def group(number: Index, y: Array) -> Array:
        start = number * done
        twiddles = [at(roots, k * start) for k in (1, 2, 3)]

        def butterfly(offset: Index, y: Array) -> Array:
            source, target = start + offset, 4 * start + offset
            a, b, c, d = (at(x, source + k * stride) for k in range(4))
            even_sum, even_gap, odd_sum, odd_gap = a + c, a - c, b + d, b - d
            turned = lax.complex(lax.imag(odd_gap), -lax.real(odd_gap))
            y = put(y, target, even_sum + odd_sum)
            for k, value in enumerate([even_gap + turned, even_sum - odd_sum, even_gap - turned]):
                y = put(y, target + (k + 1) * done, value * twiddles[k])
            return y

        return loop(0, done, butterfly, y)

    return loop(0, lax.div(stride, done), group, lax.full_like(x, 0))


def _pass(x: Array, n: Index, done: Index, roots: Array, radix: Index) -> Array:
    stride = lax.div(n, radix)

    def output(number: Index, y: Array) -> Array:
        start, k = lax.div(number, radix) * done, lax.rem(number, radix)

        def entry(offset: Index, y: Array) -> Array:
            def add(j: Index, state: tuple[Array, Index]) -> tuple[Array, Index]:
                total, power = state
                power += k * stride
                power = where(power < n, power, power - n)
                return total + at(x, start + offset + j * stride) * at(roots, power), power

            first: tuple[Array, Index] = at(x, start + offset), np.int32(0)
            total, _ = loop(1, radix, add, first)
            return put(y, number * done + offset, total * at(roots, k * start))

        return loop(0, done, entry, y)

    return loop(0, lax.div(n, done), output, lax.full_like(x, 0))


def _by_convolution(x: Array) -> Array:
    length, width = x.shape
    n, capacity = as_index(length), 4 * length + 1
    size = lax.while_loop(lambda size: size < 2 * n - 1, lambda size: 2 * size, np.int32(1))
    chirp = lax.expand_dims(_roots(_squares(length + 1, 2 * n), 2 * n, x.dtype), (1,))
    kernel = loop(
        1,
        n,
        lambda j, kernel: put(kernel, size - j, at(kernel, j)),
        resize(lax.conj(resize(chirp, (length, 1))), (capacity, 1)),
    )
    chirp = resize(chirp, (length, 1))
    roots = _roots(indices(capacity), size, x.dtype)
    signal, inverse = resize(x * chirp, (capacity, width)), 1 / size.astype(np.finfo(x.dtype).dtype)

    # Three transforms, in a loop so that their code is compiled once: of the kernel, of the
    # signal, and of the product of those two.
    def transform_next(number: Index, state: tuple[Array, Array]) -> tuple[Array, Array]:
        pending, previous = state
        result = _passes(pending, size, roots)
        return where(number == 0, signal, lax.conj(result * previous)), result

    kernel = lax.broadcast_in_dim(times_real(kernel, inverse), signal.shape, (0, 1))
    _, result = loop(0, 3, transform_next, (kernel, signal))
    return lax.conj(resize(result, x.shape)) * chirp


def _squares(count: Dim, modulus: Index) -> Array:
    """`arange(count) ** 2 % modulus`, which would overflow if computed that way."""

    def advance(square: Any, j: Array) -> tuple[Any, Array]:
        following = square + 2 * j + 1
        return where(following < modulus, following, following - modulus), square

    return lax.scan(advance, np.int32(0), indices(count))[1]
