"""Convolution by way of Fourier transforms, where SciPy takes that way too."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering
from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.values import is_kind
from barejax.core.jax_internals import Dim, core, x64_enabled
from barejax.decompositions.fft.fixed_length import quick_length

Margins = Sequence[tuple[Dim, Dim]]

# The multiply-adds that take as long as three transforms do, for each item and each halving.
# SciPy's own sums are slower, so wherever we choose transforms it has chosen them.
_PRODUCTS_PER_STEP = 16
_BLOCK = 4096
_EXACT = 2.0**44  # Of the norms' product. Below it, rounding errors stay far from one half.


def quicker(
    data: jax.Array, kernel: jax.Array, margins: Margins, direct: Callable[[], jax.Array]
) -> jax.Array:
    """`direct()` or `correlated`, whichever takes less time and is as exact as integers need."""
    lengths = _lengths(data, kernel, margins)
    whole = [n + k for n, k in zip(data.shape, kernel.shape)]
    is_static = all(isinstance(size, int) for size in whole)
    xp = np if is_static else jnp
    sums, terms, size = (
        math.prod(xp.asarray(n, float) for n in sizes) for sizes in (lengths, kernel.shape, whole)
    )
    pays = sums * terms > _PRODUCTS_PER_STEP * size * xp.log2(size + 2)
    is_short = isinstance(kernel.size, int) and kernel.size <= 8 * _PRODUCTS_PER_STEP
    if is_short or (is_static and not pays) or (is_kind(data, "iu") and not x64_enabled()):
        return direct()
    if is_kind(data, "fc"):
        if is_static:
            return correlated(data, kernel, margins)
        return lax.cond(pays, lambda: correlated(data, kernel, margins), direct)
    x, y = data.astype(float), kernel.astype(float)
    pays &= jnp.sqrt(jnp.sum(x * x) * jnp.sum(y * y)) < _EXACT

    def rounded() -> jax.Array:
        return jnp.round(correlated(x, y, margins)).astype(np.int64).astype(data.dtype)

    return lax.cond(pays, rounded, direct)


def correlated(data: jax.Array, kernel: jax.Array, margins: Margins) -> jax.Array:
    """The sums of products that `lax.conv` gives for these margins of zeros."""
    dtype = np.result_type(data.dtype, np.float32)
    x, y = data.astype(dtype), jnp.flip(kernel).astype(dtype)
    is_open = x.ndim == 1 and not all(isinstance(size, int) for size in (x.size, y.size))
    full = _in_blocks(x, y) if is_open else _circular(x, y, margins)
    return window(full, data, kernel, margins).astype(data.dtype)


def window(full: jax.Array, data: jax.Array, kernel: jax.Array, margins: Margins) -> jax.Array:
    """The part of a full convolution that these margins leave."""
    lengths = _lengths(data, kernel, margins)
    starts = [symbols.as_integer(k - 1 - margin[0]) for k, margin in zip(kernel.shape, margins)]
    sizes = [core.min_dim(core.max_dim(n, 0), size) for n, size in zip(lengths, full.shape)]
    part = lax.dynamic_slice(full, starts, sizes, allow_negative_indices=False)
    return checked_cast(part, [core.max_dim(n, 0) for n in lengths])


def _lengths(data: jax.Array, kernel: jax.Array, margins: Margins) -> list[Dim]:
    return [n + sum(margin) - k + 1 for n, k, margin in zip(data.shape, kernel.shape, margins)]


def _spectrum(x: jax.Array, sizes: tuple[Dim, ...]) -> jax.Array:
    room = [core.max_dim(size, n) for size, n in zip(sizes, x.shape)]
    spread = lax.dynamic_update_slice(jnp.zeros(room, x.dtype), x, [0] * x.ndim)
    kind = lax.FftType.RFFT if is_kind(x, "f") else lax.FftType.FFT
    return lax.fft(checked_cast(spread, sizes), kind, sizes)


def _signal(spectrum: jax.Array, sizes: tuple[Dim, ...], like: jax.Array) -> jax.Array:
    return lax.fft(spectrum, lax.FftType.IRFFT if is_kind(like, "f") else lax.FftType.IFFT, sizes)


def _circular(x: jax.Array, y: jax.Array, margins: Margins) -> jax.Array:
    """A convolution that wraps around only to where the margins leave nothing."""
    least = (n + core.max_dim(*margin) for n, margin in zip(x.shape, margins))
    sizes = tuple(map(_quick_size, map(core.max_dim, least, y.shape)))
    return _signal(_spectrum(x, sizes) * _spectrum(y, sizes), sizes, x)


def _in_blocks(x: jax.Array, y: jax.Array) -> jax.Array:
    """Overlap-add, for lengths that come at run time: the transforms' own is then still fixed."""
    sizes = (2 * _BLOCK,)

    def spectra(vector: jax.Array) -> jax.Array:
        padded = jnp.concatenate([vector, jnp.zeros(_BLOCK, vector.dtype)])
        starts = jnp.arange(vector.size // _BLOCK + 1) * _BLOCK
        return lax.map(
            lambda at: _spectrum(lax.dynamic_slice(padded, [at], [_BLOCK]), sizes), starts
        )

    first, second = spectra(x), spectra(y)
    count, other = (symbols.as_integer(blocks.shape[0]) for blocks in (first, second))

    def add_block(number: jax.Array, total: jax.Array) -> jax.Array:
        def add_pair(i: jax.Array, spectrum: jax.Array) -> jax.Array:
            return spectrum + gathering.taken(first, i) * gathering.taken(second, number - i)

        pairs = jnp.maximum(number - other + 1, 0), jnp.minimum(number + 1, count)
        block = _signal(
            lax.fori_loop(*pairs, add_pair, jnp.zeros(first.shape[1:], first.dtype)), sizes, x
        )
        at = [number * _BLOCK]
        return lax.dynamic_update_slice(total, lax.dynamic_slice(total, at, sizes) + block, at)

    return lax.fori_loop(
        0, count + other - 1, add_block, jnp.zeros(x.size + y.size + sizes[0], x.dtype)
    )


def _quick_size(least: Dim) -> Dim:
    """An even size, no less than `least`, that has small factors only."""
    if isinstance(least, int):
        return quick_length(least)
    half = jnp.maximum(symbols.as_integer(least) - 1, 1) >> 1
    return 2 * symbols.bound(1 << 8 * half.dtype.itemsize - lax.clz(half), least=1)
