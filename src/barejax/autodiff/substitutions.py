"""Substitutions made before differentiation, for operations whose rule in JAX needs a fixed size.

Some of JAX's rules refuse a symbolic size. Others test it with `n % 2` or `n == 1`, and silently
take the wrong way.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from barejax.core.jax_internals import Dim, Equation, aval_of, core
from barejax.decompositions.linalg.arrays import identity, is_static, resize, surely_at_least
from barejax.decompositions.prefix_scan import prefix_scan

_COMBINERS: dict[str, Callable[[Array, Array], Array]] = {
    "cumprod": lax.mul,
    "cummax": lax.max,
    "cummin": lax.min,
    "cumlogsumexp": jnp.logaddexp,
}


def substitution(equation: Equation) -> Callable[..., Array] | None:
    """A function of the operands to differentiate in place of `equation`, if it needs one."""
    name, params = equation.primitive.name, equation.params
    shape: tuple[Dim, ...] = (
        getattr(equation.invars[0].aval, "shape", ()) if equation.invars else ()
    )
    if is_static(*shape, *params.get("fft_lengths", ())):
        return None
    if name in _COMBINERS and not is_static(shape[params["axis"]]):
        return functools.partial(prefix_scan, _COMBINERS[name], **params)
    if name == "reduce_prod" and not is_static(*(shape[axis] for axis in params["axes"])):
        return functools.partial(_product, axes=params["axes"])
    if name == "fft" and not is_static(params["fft_lengths"][-1]):
        real = {lax.FftType.RFFT: _real_fft, lax.FftType.IRFFT: _inverse_real_fft}
        fft = real.get(params["fft_type"])
        return fft and functools.partial(fft, lengths=params["fft_lengths"])
    if name == "conv_general_dilated" and _has_open_margin(equation):
        return functools.partial(_convolution, shape=aval_of(equation.outvars[0]).shape, **params)
    if name == "custom_jvp_call" and _is_determinant(equation):
        return None if surely_at_least(shape[-1], 2) else _determinant
    return None


def _product(x: Array, *, axes: Sequence[int]) -> Array:
    x = jnp.moveaxis(x, axes, range(len(axes)))
    count, rest = math.prod(x.shape[: len(axes)]), x.shape[len(axes) :]
    factors = lax.reshape(x, (count, *rest))
    return lax.scan(lambda total, row: (total * row, None), jnp.ones(rest, x.dtype), factors)[0]


def _real_fft(x: Array, *, lengths: Sequence[Dim]) -> Array:
    spectrum = lax.fft(lax.complex(x, jnp.zeros_like(x)), lax.FftType.FFT, lengths)
    return resize(spectrum, (*x.shape[:-1], lengths[-1] // 2 + 1))


def _inverse_real_fft(spectrum: Array, *, lengths: Sequence[Dim]) -> Array:
    """The missing half mirrors the given one, so it doubles the real part of the result."""
    frequency = lax.broadcasted_iota(int, spectrum.shape, spectrum.ndim - 1)
    is_own_mirror = (frequency == 0) | (2 * frequency == jnp.asarray(lengths[-1]))
    doubled = jnp.where(is_own_mirror, spectrum, 2 * spectrum)
    whole = resize(doubled, (*spectrum.shape[:-1], lengths[-1]))
    return lax.real(lax.fft(whole, lax.FftType.IFFT, lengths))


def _is_determinant(equation: Equation) -> bool:
    source = equation.params["call_jaxpr"].jaxpr.debug_info
    return source.func_name == "_det" and source.func_filename.startswith(jax.__path__[0])


def _determinant(a: Array) -> Array:
    """JAX's rule takes the last pivot but one, so the matrix gets another row and column."""
    size = a.shape[-1] + 1
    corner = identity(size, size, a.dtype) * (jnp.arange(size) == jnp.asarray(size - 1))
    return jnp.linalg.det(resize(a, (*a.shape[:-2], size, size)) + corner)


def _spans(kernel: Sequence[Dim], result: Sequence[Dim], params: dict[str, Any]) -> list[Dim]:
    """For each spatial axis of a convolution, how much of its padded input the windows cover."""
    _, of_kernel, of_result = (axes[2:] for axes in params["dimension_numbers"])
    return [
        (result[r] - 1) * stride + (kernel[k] - 1) * dilation + 1
        for k, r, stride, dilation in zip(
            of_kernel, of_result, params["window_strides"], params["rhs_dilation"]
        )
    ]


def _has_open_margin(equation: Equation) -> bool:
    """Whether the transposes would need a padding that is symbolic."""
    params = equation.params
    image, kernel, result = (aval_of(x).shape for x in (*equation.invars, *equation.outvars))
    sizes = (image[axis] for axis in params["dimension_numbers"].lhs_spec[2:])
    return is_static(*kernel) and not all(
        is_static(low, span - (size - 1) * dilation)
        for size, span, (low, _), dilation in zip(
            sizes, _spans(kernel, result, params), params["padding"], params["lhs_dilation"]
        )
    )


def _convolution(image: Array, kernel: Array, *, shape: Sequence[Dim], **params: Any) -> Array:
    """Pads the image to just what the windows cover, with one more lest there be none."""
    of_image, _, of_result = (axes[2:] for axes in params["dimension_numbers"])
    longer = [size + (axis in of_result) for axis, size in enumerate(shape)]
    spans, margins = _spans(kernel.shape, longer, params), [(0, 0, 0)] * image.ndim
    for axis, span, (low, _), step in zip(
        of_image, spans, params["padding"], params["lhs_dilation"]
    ):
        dilated = core.dilate_dim(image.shape[axis], step)
        margins[axis] = low, span - low - dilated, step - 1
    padded = lax.pad(image, jnp.zeros((), image.dtype), margins)
    params |= {"padding": ((0, 0),) * len(spans), "lhs_dilation": (1,) * len(spans)}
    return resize(lax.conv_general_dilated_p.bind(padded, kernel, **params), shape)
