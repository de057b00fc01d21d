"""The four kinds of `fft` over several axes, as complex transforms of one axis each.

The axis in hand is moved to the front, so that all the others form one contiguous row.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from jax import Array, lax

from barejax.core.jax_internals import Dim
from barejax.decompositions.fft import fixed_length, run_time_length
from barejax.decompositions.fft.roots import roots
from barejax.decompositions.linalg.arrays import as_index, grid, is_static, resize, where
from barejax.decompositions.linalg.numerics import times_real
from barejax.decompositions.registry import decomposition

Kind = lax.FftType
_OWN_PASS = 256  # From this size on, a batch is faster one signal at a time, in cache.
_HALVED = 16  # The shortest real signal that is paired into complex numbers.


@decomposition("fft")
def fft(x: Array, *, fft_type: lax.FftType, fft_lengths: Sequence[Dim]) -> Array:
    lengths = tuple(fft_lengths)
    batch, signal = x.shape[: -len(lengths)], x.shape[-len(lengths) :]
    shape, dtype = lengths, np.result_type(x.dtype, np.complex64)
    if fft_type == Kind.RFFT:
        shape = (*lengths[:-1], lengths[-1] // 2 + 1)
    elif fft_type == Kind.IRFFT:
        dtype = np.finfo(dtype).dtype
    if 0 in x.shape or 0 in lengths:
        return lax.full(batch + shape, 0, dtype)

    def transform(x: Array) -> Array:
        return _transform(x, fft_type, lengths)

    size = math.prod(lengths)
    if batch and (not is_static(size) or size >= (_OWN_PASS if is_static(*batch) else _HALVED)):
        signals = lax.reshape(x, (math.prod(batch), *signal))
        return lax.reshape(lax.map(transform, signals), batch + shape)
    return transform(x)


def _transform(x: Array, kind: lax.FftType, lengths: tuple[Dim, ...]) -> Array:
    *outer, last = range(x.ndim - len(lengths), x.ndim)
    if kind in (Kind.FFT, Kind.RFFT):
        x = _along(x, last, _forward if kind == Kind.FFT else _forward_real)
        for axis in outer:
            x = _along(x, axis, _forward)
        return x
    for axis in outer:
        x = _along(x, axis, _backward)
    x = _along(
        x, last, _backward if kind == Kind.IFFT else lambda x: _backward_real(x, lengths[-1])
    )
    count = lax.convert_element_type(as_index(math.prod(lengths)), np.finfo(x.dtype).dtype)
    return times_real(x, 1 / count)


def _along(x: Array, axis: int, fn: Callable[[Array], Array]) -> Array:
    """Applies a function of a matrix's columns to every line of `x` along `axis`."""
    order = [axis, *range(axis), *range(axis + 1, x.ndim)]
    x = lax.transpose(x, order)
    y = fn(lax.reshape(x, (x.shape[0], math.prod(x.shape[1:]))))
    return lax.transpose(lax.reshape(y, (y.shape[0], *x.shape[1:])), np.argsort(order))


def _forward(x: Array) -> Array:
    return (fixed_length if is_static(x.shape[0]) else run_time_length).transform(x)


def _backward(x: Array) -> Array:
    """The inverse transform, times its length."""
    return lax.conj(_forward(lax.conj(x)))


def _halves(n: Dim) -> bool:
    """Whether a real signal is best taken as a complex one of half the length."""
    return is_static(n) and n % 2 == 0 and n >= _HALVED


def _forward_real(x: Array) -> Array:
    n, width = x.shape
    if not _halves(n):
        spectrum = _forward(lax.complex(x, lax.full_like(x, 0)))
        return _real_at_ends(resize(spectrum, (n // 2 + 1, width)), n)
    pairs = lax.reshape(x, (n // 2, 2, width))
    z = _forward(lax.complex(*(lax.index_in_dim(pairs, i, 1, keepdims=False) for i in range(2))))
    z = lax.concatenate([z, lax.slice_in_dim(z, 0, 1)], 0)
    return times_real(_untangle(z, n, forward=True), x.dtype.type(0.5))


def _backward_real(spectrum: Array, n: Dim) -> Array:
    width = spectrum.shape[1]
    spectrum = _real_at_ends(resize(spectrum, (n // 2 + 1, width)), n)
    if not _halves(n):
        # The missing half mirrors the given one, so it doubles the real part of the result.
        doubled = where(_is_own_mirror(spectrum, n), spectrum, spectrum + spectrum)
        return lax.real(_backward(resize(doubled, (n, width))))
    z = _backward(lax.slice_in_dim(_untangle(spectrum, int(n), forward=False), 0, n // 2))
    z = lax.expand_dims(z, (1,))
    return lax.reshape(lax.concatenate([lax.real(z), lax.imag(z)], 1), (n, width))


def _untangle(z: Array, n: int, forward: bool) -> Array:
    """Between the spectrum of `n` reals and that of the same numbers paired as complex ones."""
    turn = lax.expand_dims(roots(n, n // 2 + 1, z.dtype, times=-1j), (1,))
    mirror = lax.conj(lax.rev(z, (0,)))
    return z + mirror + (turn if forward else lax.conj(turn)) * (z - mirror)


def _is_own_mirror(spectrum: Array, n: Dim) -> Array:
    frequency, _ = grid(spectrum.shape)
    return (frequency == 0) | (2 * frequency == as_index(n))


def _real_at_ends(spectrum: Array, n: Dim) -> Array:
    return lax.complex(
        lax.real(spectrum), where(_is_own_mirror(spectrum, n), 0, lax.imag(spectrum))
    )
