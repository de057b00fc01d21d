"""The transform of a matrix's columns, where their length is known while compiling.

Each factor of the length is one pass of Stockham's algorithm. Its butterflies are a single real
matrix product, on the real and imaginary parts stacked, so it takes few equations and runs in the
matrix kernel. A length with a large prime factor becomes a convolution, as Bluestein showed.
"""

import itertools
import math

import numpy as np
from jax import Array, lax

from barejax.decompositions.fft.roots import exact_roots, roots
from barejax.decompositions.linalg.arrays import resize
from barejax.decompositions.linalg.numerics import matmul

_LARGEST_RADIX = 8
_LARGEST_PRIME = 127  # One pass for a larger prime costs more than the convolution.


def transform(x: Array) -> Array:
    n, width = x.shape
    primes = _prime_factors(n)
    if max(primes, default=1) > _LARGEST_PRIME:
        return _by_convolution(x)
    parts = lax.concatenate([lax.real(x), lax.imag(x)], 0)
    remaining, done = n, width
    for radix in _radices(primes):
        remaining //= radix
        parts = lax.reshape(parts, (2 * radix, remaining * done))
        parts = matmul(_butterflies(radix).astype(parts.dtype), parts)
        if remaining > 1:
            parts = _twiddle(lax.reshape(parts, (2, radix, remaining, done)), x.dtype)
            parts = lax.transpose(parts, (0, 2, 1, 3))
        done *= radix
    parts = lax.reshape(parts, (2, n, width))
    return lax.complex(*(lax.index_in_dim(parts, i, keepdims=False) for i in range(2)))


def _butterflies(radix: int) -> np.ndarray:
    matrix = exact_roots(radix, np.outer(np.arange(radix), np.arange(radix)))
    return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])


def _twiddle(parts: Array, dtype: np.dtype) -> Array:
    _, radix, remaining, _ = parts.shape
    table = roots(radix * remaining, remaining, dtype, step=np.arange(radix)[:, None])
    cosine, sine = table.real[None, :, :, None], table.imag[None, :, :, None]
    signs = np.array([-1, 1], parts.dtype).reshape(2, 1, 1, 1)
    return lax.add(lax.mul(parts, cosine), lax.mul(lax.rev(parts, (0,)), signs * sine))


def _prime_factors(n: int) -> list[int]:
    """Largest first. What is left after the small primes counts as one."""
    primes = []
    for prime in range(2, _LARGEST_PRIME + 1):
        while n % prime == 0:
            primes.append(prime)
            n //= prime
    return ([n] if n > 1 else []) + primes[::-1]


def _radices(primes: list[int]) -> list[int]:
    """The primes gathered into as few, and as even, passes as `_LARGEST_RADIX` allows."""
    for count in itertools.count(min(len(primes), 1)):
        radices = [1] * count
        for prime in primes:
            radices[radices.index(min(radices))] *= prime
        if all(radix <= _LARGEST_RADIX or radix in primes for radix in radices):
            break
    return sorted(radices, reverse=True)


def _by_convolution(x: Array) -> Array:
    n, width = x.shape
    size = min(odd << math.ceil(math.log2((2 * n - 1) / odd)) for odd in (1, 3, 5, 7, 9, 15))
    chirp = exact_roots(2 * n, np.arange(n, dtype=np.int64) ** 2)[:, None]
    kernel = np.concatenate([chirp, np.zeros((size - 2 * n + 1, 1)), chirp[:0:-1]]).conj()
    response = (np.fft.fft(kernel, axis=0) / size).astype(x.dtype)
    chirp = chirp.astype(x.dtype)
    spectrum = lax.mul(transform(resize(lax.mul(x, chirp), (size, width))), response)
    return lax.mul(lax.conj(resize(transform(lax.conj(spectrum)), x.shape)), chirp)
