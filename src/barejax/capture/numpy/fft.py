"""`np.fft`, and the transforms of `scipy.fft` along one axis."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from barejax.capture.numpy import operands
from barejax.capture.numpy.table import Inexact, Promoted, Size, implements, namesakes
from barejax.capture.state.failures import check
from barejax.capture.state.values import traceable
from barejax.core.jax_internals import Dim


def _require_points(size: Dim, least: int) -> None:
    error = ValueError("Invalid number of FFT data points (0) specified.")
    check(traceable(size) < least, lambda: error)


def _along_one(
    name: str, /, a: Inexact, n: int | None = None, axis: int = -1, norm: str | None = None
) -> jax.Array:
    if n is None:
        _require_points(a.shape[axis], 2 if name in ("irfft", "hfft") else 1)
    return getattr(jnp.fft, name)(a, n, axis, norm)


def _as_in_scipy(
    name: str, /, x: Inexact, n: int | None = None, axis: int = -1, norm: str | None = None
) -> jax.Array:
    return _along_one(name, x, n, axis, norm)


def _along_several(
    name: str,
    /,
    a: Inexact,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> jax.Array:
    axes = (-2, -1) if axes is None and name.endswith("2") else axes
    for axis in (range(a.ndim) if axes is None else axes) if s is None else ():
        _require_points(a.shape[axis], 1)
    return getattr(jnp.fft, name)(a, s, axes, norm)


def _transforms(names: str, along: Callable[..., jax.Array]) -> None:
    for name in names.split():
        register = implements(f"fft.{name}", needs_items=True, is_arithmetic=True)
        register(functools.partial(along, name))


_transforms("fft ifft rfft irfft hfft ihfft", _along_one)
_transforms("fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn", _along_several)
for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(f"scipy.fft.{_name}", needs_items=True)(functools.partial(_as_in_scipy, _name))
namesakes("fft.fftshift fft.ifftshift", "x:array axes")


def _per_period(cycles: jax.Array, n: Dim, d: jax.Array | float) -> jax.Array:
    period = operands.converted(n, float) * d
    check(period == 0, lambda: ZeroDivisionError("float division by zero"))
    return cycles * (1 / period)


@implements("fft.fftfreq")
def _frequencies(n: Size, d: Promoted | float = 1.0) -> jax.Array:
    places, count = jnp.arange(n), traceable(n)
    return _per_period(jnp.where(2 * places < count, places, places - count), n, d)


@implements("fft.rfftfreq")
def _real_frequencies(n: Size, d: Promoted | float = 1.0) -> jax.Array:
    return _per_period(jnp.arange(n // 2 + 1), n, d)
