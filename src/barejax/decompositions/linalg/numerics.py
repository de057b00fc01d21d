"""Arithmetic that treats real and complex numbers alike and stays clear of overflow."""

from typing import Any

import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.decompositions.linalg.arrays import where


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c"


def conj(x: Array) -> Array:
    return lax.conj(x) if is_complex(x) else x


def real(x: Array) -> Array:
    return lax.real(x) if is_complex(x) else x


def cast_like(x: ArrayLike, other: Array) -> Array:
    return lax.convert_element_type(x, other.dtype)


def times_real(x: Array, factor: Array) -> Array:
    if is_complex(x):
        return lax.complex(lax.real(x) * factor, lax.imag(x) * factor)
    return x * factor


def magnitude(x: Array) -> Array:
    """`|re| + |im|`: cheaper than the modulus, and what LAPACK picks pivots by."""
    return lax.abs(lax.real(x)) + lax.abs(lax.imag(x)) if is_complex(x) else lax.abs(x)


def squared(x: Array) -> Array:
    return squared(lax.real(x)) + squared(lax.imag(x)) if is_complex(x) else lax.mul(x, x)


def total(x: Array) -> Array:
    return lax.reduce_sum(x, range(x.ndim)) if x.ndim else x


def largest(x: Array) -> Array:
    """The largest real or imaginary part in size; NaN if there is a NaN."""
    sizes = lax.max(lax.abs(lax.real(x)), lax.abs(lax.imag(x))) if is_complex(x) else lax.abs(x)
    if not x.ndim:
        return sizes
    return lax.max(lax.reduce_max(sizes, range(x.ndim)), sizes.dtype.type(0))  # `x` may be empty.


def matmul(a: ArrayLike, b: Array, contract: tuple[int, int] = (1, 0)) -> Array:
    axes = ((contract[0],), (contract[1],))
    return lax.dot_general(a, b, (axes, ((), ())), precision=lax.Precision.HIGHEST)


def nan_unless(ok: Array, x: Array) -> Array:
    return where(ok, x, complex(np.nan, np.nan) if is_complex(x) else np.nan)


def power_of_two(size: Array) -> tuple[Array, Array]:
    """`size` rounded down to a power of two, and its inverse. Scaling by them is exact."""
    info: Any = np.finfo(size.dtype)
    integer = np.dtype(f"int{info.bits}").type
    bits = lax.bitcast_convert_type(lax.clamp(info.tiny, size, 1 / info.tiny), integer)
    exponent = lax.bitwise_and(bits, integer((2 * info.maxexp - 1) << info.nmant))
    negated = lax.sub(integer((2 * info.maxexp - 2) << info.nmant), exponent)
    return (
        lax.bitcast_convert_type(exponent, size.dtype),
        lax.bitcast_convert_type(negated, size.dtype),
    )


def norm(x: Array) -> Array:
    scale, inverse = power_of_two(largest(x))
    return lax.sqrt(total(squared(times_real(x, inverse)))) * scale


def into_safe_range(a: Array) -> tuple[Array, Array, Array]:
    """`a` scaled so that products of entries are in range; the factor that undoes this; and
    whether `a` is finite. If it is not, zeros stand in for it, on which iterations end at once."""
    size = largest(a)
    finite = lax.is_finite(size)
    limit = size.dtype.type(2.0 ** (np.finfo(size.dtype).maxexp // 4))
    scale, inverse = power_of_two(size)
    target = lax.clamp(1 / limit, scale, limit)
    return where(finite, times_real(a, target * inverse), 0), scale / target, finite


def givens(f: Array, g: Array) -> tuple[Array, Array, Array]:
    """`c, s, r` with `c * f + s * g == r >= 0` and `c * g - s * f == 0`, for real scalars."""
    scale, inverse = power_of_two(lax.max(lax.abs(f), lax.abs(g)))
    f, g = lax.mul(f, inverse), lax.mul(g, inverse)
    length = lax.sqrt(lax.add(squared(f), squared(g)))
    zero = length == 0
    return where(zero, 1, lax.div(f, length)), where(zero, 0, lax.div(g, length)), length * scale


def hypot(f: Array, g: Array) -> Array:
    return givens(f, g)[2]


def with_sign_of(x: Array, sign: Array) -> Array:
    """`x` or `-x`, by the sign bit of `sign`."""
    bits = lax.bitcast_convert_type(sign, np.dtype(f"int{8 * sign.dtype.itemsize}"))
    return lax.select(bits < 0, lax.neg(x), x)
