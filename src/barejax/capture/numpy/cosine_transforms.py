"""The cosine and sine transforms of `scipy.fft` and `scipy.fftpack`.

Every type is `y[k] = 2 * sum(x[j] * wave(pi * (j + before) * (k + after) / period))`, where the
wave is mirrored at 0 and at the period. An item on a mirror counts half.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.numpy import operands
from barejax.capture.numpy.table import Array, Shape, Size, implements
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.values import Contents, is_kind, traceable
from barejax.core.jax_internals import Dim, core
from barejax.decompositions.fft.roots import exact_roots, roots

_LONGEST_PRODUCT = 64  # Up to this length a matrix takes less time than an FFT, and less code.
_SHORTEST_HALF = 8
_INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


@dataclass(frozen=True)
class _Transform:
    """A transform along one axis. The offsets are in halves of a step."""

    is_sine: bool
    type: int
    power: float  # Of twice the period, by which the result is divided.
    is_orthogonal: bool

    def _offset(self, is_half: bool) -> int:
        return 1 if is_half else 2 * self.is_sine

    @property
    def before(self) -> int:
        return self._offset(self.type in (2, 4))

    @property
    def after(self) -> int:
        return self._offset(self.type in (3, 4))

    def period(self, n: Dim) -> Dim:
        return n + (self.before - 1 if self.type == 1 else 0)

    def weights(self, n: Dim, offset: int, on_mirror: float, dtype: np.dtype) -> Contents:
        """1 for each item, except for those that lie on a mirror."""
        xp = np if isinstance(n, int) and n <= _LONGEST_PRODUCT else jnp
        halves = 2 * xp.arange(n) + offset
        is_on_mirror = (halves == 0) | (halves == 2 * traceable(self.period(n)))
        return xp.where(is_on_mirror, dtype.type(on_mirror), dtype.type(1))

    def input_weights(self, n: Dim, dtype: np.dtype) -> Contents:
        return self.weights(n, self.before, 0.5**0.5 if self.is_orthogonal else 0.5, dtype)

    def output_weights(self, n: Dim, dtype: np.dtype) -> Contents:
        period = self.period(n)
        whole = 2 * period if isinstance(period, int) else operands.converted(2 * period, dtype)
        scale = 2 * whole**-self.power
        return scale * self.weights(n, self.after, 0.5**0.5 if self.is_orthogonal else 1, dtype)


def _by_product(transform: _Transform, x: jax.Array, axis: int) -> jax.Array:
    n, double = x.shape[axis], np.dtype(float)
    halves = 2 * np.arange(n)
    powers = np.outer(halves + transform.after, halves + transform.before)
    waves = exact_roots(8 * transform.period(n), powers)
    matrix = (-waves.imag if transform.is_sine else waves.real) * transform.input_weights(n, double)
    matrix *= transform.output_weights(n, double)[:, None]
    x = jnp.moveaxis(x, axis, -1)
    if transform.type == 3:  # Its symmetries are those of the columns.
        (y,) = jax.linear_transpose(functools.partial(_folded_product, matrix.T), x)(x)
    else:
        y = _folded_product(matrix, x)
    return jnp.moveaxis(y, -1, axis)


def _folded_product(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """`x @ matrix.T`. Where the rows are symmetric and antisymmetric in turn, they need only the
    sums and the differences of mirrored items. So 40 items take 600 products and not 1,600."""
    half, is_odd = divmod(len(matrix), 2)
    signs = (-1) ** np.arange(len(matrix))[:, None]
    if (
        is_odd
        or half < _SHORTEST_HALF
        or not np.allclose(matrix[:, ::-1] * signs, matrix, 0, 1e-12)
    ):
        return jnp.tensordot(x, matrix.astype(x.dtype), (-1, 1))
    if x.ndim > 1:  # A row at a time, so that the parts take no room to speak of.
        return lax.map(functools.partial(_folded_product, matrix), x)
    left, right = x[:half], jnp.flip(x[half:])
    even = _folded_product(matrix[::2, :half], left + right)
    odd = _folded_product(matrix[1::2, :half], left - right)
    return jnp.stack([even, odd], -1).reshape(x.shape)


def _turns(period: Dim, count: Dim, step: int, start: int, dtype: np.dtype) -> jax.Array:
    """`exp(-1j * pi * (start + step * arange(count)) / (4 * period))`."""
    kind = np.result_type(dtype, 1j)
    if isinstance(period, int) and isinstance(count, int):
        first = complex(exact_roots(8 * period, np.array(start)))
        return roots(8 * period, count, kind, step, first)
    quarters = operands.converted(start + step * jnp.arange(count), dtype)
    angles = quarters * (-np.pi / 4 / operands.converted(period, dtype))
    return lax.complex(jnp.cos(angles), jnp.sin(angles))


def _by_fft(transform: _Transform, x: jax.Array, axis: int) -> jax.Array:
    """The sums are part of a Fourier transform of twice the period, between two rotations."""
    n, dtype, before, after = x.shape[axis], x.dtype, transform.before, transform.after
    period = transform.period(n)

    def spread(row: Contents) -> jax.Array:
        return lax.broadcast_to_rank(row, x.ndim)

    x = jnp.moveaxis(x, axis, -1) * spread(transform.input_weights(n, dtype))
    if after == 1:
        x = x.astype(np.result_type(dtype, 1j)) * spread(_turns(period, n, 2, 0, dtype))
    margins = [(0, 0, 0)] * (x.ndim - 1) + [(0, 2 * period - n, 0)]
    kind = lax.FftType.FFT if after == 1 else lax.FftType.RFFT
    spectrum = lax.fft(lax.pad(x, np.zeros((), x.dtype), margins), kind, (2 * period,))
    sums = lax.slice_in_dim(spectrum, after // 2, after // 2 + n, axis=-1)
    if before:
        sums *= spread(_turns(period, n, 2 * before, before * after, dtype))
    y = -sums.imag if transform.is_sine else sums.real
    return jnp.moveaxis(y * spread(transform.output_weights(n, dtype)), -1, axis)


def _with_length(x: jax.Array, axis: int, n: Dim, least: int) -> jax.Array:
    """`x`, cut or padded with zeros to `n` items, of which JAX then knows there to be `least`."""
    check(traceable(n) < 1, lambda: ValueError("invalid number of data points specified"))
    check(traceable(n) < least, lambda: RuntimeError("zero-length FFT requested"))
    margins = [(0, n - size if k == axis else 0, 0) for k, size in enumerate(x.shape)]
    if not core.definitely_equal(n, x.shape[axis]):
        x = lax.pad(x, np.zeros((), x.dtype), margins)
    enough = core.max_dim(n - least, 0) + least
    return checked_cast(x, (*x.shape[:axis], enough, *x.shape[axis + 1 :]))


def _along_several(
    name: str,
    /,
    x: Array,
    type: int = 2,
    s: Shape | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    orthogonalize: bool | None = None,
) -> jax.Array:
    sizes = s if s is None or isinstance(s, Sequence) else [s]
    chosen = operands.axes_of(range(-len(sizes), 0) if axes is None and sizes else axes, x.ndim)
    if not chosen:
        return x
    is_sine, is_inverse = "dst" in name, name.rpartition(".")[2].startswith("i")
    # The inverses of `fftpack` are scaled as its forward transforms are.
    power = 1 - _POWERS[norm] if is_inverse and "fftpack" not in name else _POWERS[norm]
    # SciPy does not pass `orthogonalize` on for complex numbers.
    is_orthogonal = norm == "ortho" if orthogonalize is None or is_kind(x, "c") else orthogonalize
    transform = _Transform(
        is_sine, _INVERSE_TYPES[type] if is_inverse else type, power, is_orthogonal
    )
    x = operands.converted(x, np.result_type(x.dtype, np.float32) if is_kind(x, "fc") else float)
    for axis, size in zip(chosen, sizes or [-1] * len(chosen)):
        n = x.shape[axis] if core.definitely_equal(size, -1) else size
        x = _with_length(x, axis, n, least=2 if type == 1 and not is_sine else 1)

    def of_real(part: jax.Array) -> jax.Array:
        for axis in chosen:
            is_short = isinstance(part.shape[axis], int) and part.shape[axis] <= _LONGEST_PRODUCT
            part = (_by_product if is_short else _by_fft)(transform, part, axis)
        return part

    return lax.complex(of_real(x.real), of_real(x.imag)) if is_kind(x, "c") else of_real(x)


def _along_one(
    name: str,
    /,
    x: Array,
    type: int = 2,
    n: Size | None = None,
    axis: int = -1,
    norm: str | None = None,
    orthogonalize: bool | None = None,
) -> jax.Array:
    return _along_several(name, x, type, n, axis, norm, orthogonalize)


for _name in ("dct", "idct", "dst", "idst"):
    for _full, _function in (
        (f"scipy.fft.{_name}", _along_one),
        (f"scipy.fft.{_name}n", _along_several),
        (f"scipy.fftpack.{_name}", _along_one),
    ):
        implements(_full, needs_items=True)(functools.partial(_function, _full))
