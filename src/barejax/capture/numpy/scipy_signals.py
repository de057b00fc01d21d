"""SciPy's functions on signals, images and samples."""

import importlib
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from barejax.capture.numpy import calculus, fft_convolution, operands, sized
from barejax.capture.numpy.table import (
    Array,
    Arrays,
    Inexact,
    Promoted,
    Value,
    implements,
    namesakes,
)
from barejax.capture.state import symbols
from barejax.capture.state.failures import check
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import is_kind
from barejax.core.jax_internals import core

_SEGMENTS = "fs:operand window nperseg noverlap nfft detrend return_onesided axis"

namesakes("scipy.signal.detrend", "data:promoted axis type")
namesakes("scipy.signal.welch", f"x:inexact {_SEGMENTS} scaling average")
namesakes("scipy.signal.csd", f"x:inexact y:inexact {_SEGMENTS} scaling average")
namesakes("scipy.signal.stft", f"x:inexact {_SEGMENTS} boundary padded")
namesakes("scipy.signal.istft", "Zxx:inexact fs:operand window nperseg noverlap nfft")
namesakes("scipy.stats.sem", "a:promoted axis ddof keepdims")
implements("scipy.integrate.trapezoid")(calculus.trapezoid)


def _namesake(module: str, name: str) -> Callable[..., jax.Array]:
    return getattr(importlib.import_module(f"jax.scipy.{module}"), name)


def _sliding(name: str) -> Callable[..., jax.Array]:
    def function(
        in1: Promoted, in2: Promoted, mode: str = "full", method: str = "auto"
    ) -> jax.Array:
        """JAX's functions compute in floats, and centre "same" on the larger operand."""
        if mode == "valid" and "convolve" in name and symbols.is_sure(lambda: in1.size < in2.size):
            in1, in2 = in2, in1
        kernel = jnp.flip(in2) if "convolve" in name else in2.conj()
        margins = []
        for own, other in zip(in1.shape, in2.shape):
            spare = other - 1
            before = spare // 2 if name == "correlate2d" else spare - spare // 2
            if mode == "same":
                margins.append((before, spare - before))
            else:
                reach = spare if mode == "full" else core.max_dim(other - own, 0)
                margins.append((reach, reach))
        data, kernel = operands.countable(in1), operands.countable(kernel)

        def direct() -> jax.Array:
            if data.ndim == 1 and not all(isinstance(size, int) for size in margins[0]):
                full = sized.sliding_products(True, data, jnp.flip(kernel), "full")
                return fft_convolution.window(full, data, kernel, margins)
            return jax.lax.conv_general_dilated(
                data[None, None], kernel[None, None], (1,) * in1.ndim, margins
            )[0, 0]

        if method == "direct" or name.endswith("2d") or not in1.ndim:
            return direct()
        if method == "fft" and is_kind(data, "fc"):
            return fft_convolution.correlated(data, kernel, margins)
        return fft_convolution.quicker(data, kernel, margins, direct)

    return function


for _name in ("convolve", "correlate", "convolve2d", "correlate2d"):
    implements(f"scipy.signal.{_name}")(_sliding(_name))


@implements("scipy.signal.fftconvolve")
def _by_transforms(
    in1: Inexact, in2: Inexact, mode: str = "full", axes: Sequence[int] | None = None
) -> jax.Array:
    pairs = list(zip(in1.shape, in2.shape))
    is_plain = axes is None and pairs and not any(1 in pair for pair in pairs)
    if not is_plain:
        return _namesake("signal", "fftconvolve")(in1, in2, mode, axes)
    return _sliding("convolve")(in1, in2, mode, "fft")


@implements("scipy.stats.rankdata")
def _ranks(a: Array, method: str = "average", axis: int | None = None) -> jax.Array:
    ranks = _namesake("stats", "rankdata")(a, method, axis=axis)
    has_nan = jnp.any(a != a, axis, keepdims=axis is not None)
    if method == "average":
        return jnp.where(has_nan, jnp.nan, ranks)
    cause = "ranks among NaN are floats, and this was compiled for integers"
    check(jnp.any(has_nan), lambda: unsupported(cause, "Leave the NaN out."))
    return ranks


@implements("scipy.ndimage.map_coordinates")
def _map_coordinates(
    input: Array, coordinates: Arrays, order: int = 3, mode: str = "constant", cval: Value = 0.0
) -> jax.Array:
    if order > 1 or mode not in ("constant", "nearest", "mirror") or not is_kind(input, "f"):
        raise unsupported(
            "`map_coordinates` is compiled for floats, up to order 1, and for three modes",
            'Pass `order=1`, and "constant", "nearest" or "mirror".',
        )
    places = [operands.converted(x, float) for x in coordinates]
    inner = "nearest" if mode == "constant" else mode
    result = _namesake("ndimage", "map_coordinates")(input, places, order, inner)
    for place, size in zip(places, input.shape) if mode == "constant" else ():
        result = jnp.where((place >= 0) & (place <= size - 1), result, operands.as_array(cval))
    return result
