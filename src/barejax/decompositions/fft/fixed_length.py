"""The transform of a matrix's columns, where their length is known while compiling.

Each factor of the length is one pass of Stockham's algorithm, whose vectors run along the rows.
A matrix that is too narrow for vectors, or too tall for the cache, takes two such transforms with
a transposition between them: the four-step algorithm. A length with a large prime factor becomes
a convolution, as Bluestein showed.
"""

import math

import numpy as np
from jax import Array, lax

from barejax.core.jax_internals import Aval, core
from barejax.decompositions.fft.roots import exact_roots, roots
from barejax.decompositions.linalg.arrays import Index, block, is_static, loop, put_block, resize
from barejax.decompositions.linalg.numerics import matmul

_Parts = tuple[Array, Array]  # The real and the imaginary ones.

_LARGEST_BUTTERFLY = 5  # A pass for a larger prime is a matrix product.
_LARGEST_PRIME = 127  # One pass for a larger prime costs more than the convolution.
_STRIP_BYTES = 128  # Of a row of one part.
_CACHED_BYTES = 16 << 10  # Of one part of a matrix that needs no strips.
_TALLEST = 2048
_SHORTEST_SPLIT = 64

# One pass: from parts of shape `(radix, remaining, done)`, and twiddle factors of shape
# `(radix, remaining)`, to parts of shape `(remaining, radix, done)`.
butterflies_p = core.Primitive("barejax_butterflies")
butterflies_p.multiple_results = True


@butterflies_p.def_abstract_eval
def _types(real: Aval, *_: Aval) -> list[Aval]:
    radix, remaining, done = real.shape
    return [core.ShapedArray((remaining, radix, done), real.dtype)] * 2


def transform(x: Array) -> Array:
    if max(_prime_factors(x.shape[0]), default=1) > _LARGEST_PRIME:
        return _by_convolution(x)
    return lax.complex(*_columns((lax.real(x), lax.imag(x))))


def _each(parts: _Parts, shape: tuple[int, ...], order: tuple[int, ...] | None = None) -> _Parts:
    return lax.reshape(parts[0], shape, order), lax.reshape(parts[1], shape, order)


def _columns(parts: _Parts) -> _Parts:
    (n, width), size = parts[0].shape, parts[0].dtype.itemsize
    if not is_static(width):
        return _passes(parts)
    is_narrow = width * size < _STRIP_BYTES // 4 and n >= _SHORTEST_SPLIT
    if (is_narrow or n > _TALLEST) and len(_prime_factors(n)) > 1:
        return _four_steps(parts)
    strip = _STRIP_BYTES // size
    if n * width * size <= _CACHED_BYTES or width < 2 * strip:
        return _passes(parts)

    def transform_strip(number: Index, whole: _Parts) -> _Parts:
        """The last strip overlaps the one before, since slices are clamped."""
        corner = (0, number * strip)
        real, imaginary = _passes(
            (block(parts[0], corner, (n, strip)), block(parts[1], corner, (n, strip)))
        )
        return put_block(whole[0], corner, real), put_block(whole[1], corner, imaginary)

    blank = lax.empty((n, width), parts[0].dtype)
    return loop(0, -(-width // strip), transform_strip, (blank, blank))


def _four_steps(parts: _Parts) -> _Parts:
    n, width = parts[0].shape
    tall = 1
    for radix in _radices(n):
        tall *= radix if tall * radix <= max(2 * n // (tall * radix), radix) else 1
    wide, dtype = n // tall, np.result_type(parts[0].dtype, np.complex64)
    real, imaginary = _each(_columns(_each(parts, (tall, wide * width))), (tall, wide, width))
    table = lax.expand_dims(roots(n, wide, dtype, step=np.arange(tall)[:, None]), (2,))
    turned = lax.complex(real, imaginary) * table
    turned = lax.transpose(turned, (1, 0, 2))
    parts = _each((lax.real(turned), lax.imag(turned)), (wide, tall * width))
    return _each(_columns(parts), (n, width))


def _passes(parts: _Parts) -> _Parts:
    (n, width), real = parts[0].shape, parts[0].dtype
    remaining, done = n, width
    for radix in _radices(n):
        remaining //= radix
        powers = np.outer(np.arange(radix), np.arange(remaining))
        table = exact_roots(radix * remaining, powers)
        step = butterflies_p.bind if radix <= _LARGEST_BUTTERFLY else _by_product
        inputs = _each(parts, (radix, remaining, done))
        first, second = step(*inputs, table.real.astype(real), table.imag.astype(real))
        parts, done = (first, second), done * radix
    return _each(parts, (n, width))


def _by_product(real: Array, imaginary: Array, cosine: np.ndarray, sine: np.ndarray) -> list[Array]:
    """What `butterflies_p` gives, as one real product on the two parts stacked."""
    radix, remaining, done = real.shape
    matrix = exact_roots(radix, np.outer(np.arange(radix), np.arange(radix)))
    matrix = np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]).astype(real.dtype)
    stacked = lax.reshape(lax.concatenate([real, imaginary], 0), (2 * radix, remaining * done))
    stacked = lax.reshape(matmul(matrix, stacked), (2, radix, remaining, done))
    x, y = (lax.index_in_dim(stacked, k, keepdims=False) for k in range(2))
    if remaining > 1:
        x, y = (
            x * cosine[..., None] - y * sine[..., None],
            x * sine[..., None] + y * cosine[..., None],
        )
    return [lax.transpose(part, (1, 0, 2)) for part in (x, y)]


def _prime_factors(n: int) -> list[int]:
    """Largest first. What is left after the small primes counts as one."""
    primes = []
    for prime in range(2, _LARGEST_PRIME + 1):
        while n % prime == 0:
            primes.append(prime)
            n //= prime
    return ([n] if n > 1 else []) + primes[::-1]


def _radices(n: int) -> list[int]:
    """The prime factors, with twos in pairs."""
    primes = _prime_factors(n)
    fours, twos = divmod(primes.count(2), 2)
    return [prime for prime in primes if prime != 2] + [4] * fours + [2] * twos


def quick_length(least: int) -> int:
    """An even length, no less than `least`, that has small factors only."""
    odds = (1, 3, 5, 9, 15)
    return min(odd << max(math.ceil(math.log2(max(least, 1) / odd)), 1) for odd in odds)


def _by_convolution(x: Array) -> Array:
    n, width = x.shape
    size = quick_length(2 * n - 1)
    chirp = exact_roots(2 * n, np.arange(n, dtype=np.int64) ** 2)[:, None]
    kernel = np.concatenate([chirp, np.zeros((size - 2 * n + 1, 1)), chirp[:0:-1]]).conj()
    response = (np.fft.fft(kernel, axis=0) / size).astype(x.dtype)
    chirp = chirp.astype(x.dtype)
    spectrum = lax.mul(transform(resize(lax.mul(x, chirp), (size, width))), response)
    return lax.mul(lax.conj(resize(transform(lax.conj(spectrum)), x.shape)), chirp)
