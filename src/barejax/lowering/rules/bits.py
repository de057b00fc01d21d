"""Elementwise primitives that depend on how a number is stored."""

import operator
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from barejax.emit.number import Number
from barejax.lowering.rules.conversions import bits_of, convert
from barejax.lowering.rules.elementwise import Formula, elementwise


def ordinal(x: Number) -> Number:
    """An unsigned integer in the same order. Floats run from -NaN through -0 and +0 to NaN."""
    if x.kind == "b":
        return convert(x, np.uint8)
    bits, sign = bits_of(x), 1 << (x.bits - 1)
    if x.kind == "f":
        return bits ^ (bits.apply("arith.shrsi", x.bits - 1) | sign)
    return bits ^ sign if x.kind == "i" else bits


def _in_total_order(compare: Callable[[Number, Number], Number]) -> Formula:
    return lambda x, y: compare(ordinal(x), ordinal(y))


for _name in ("eq", "lt", "le"):
    elementwise(f"{_name}_to", as_stored=True)(_in_total_order(getattr(operator, _name)))


def _is_nan(x: Number) -> Number:
    wide = convert(x, np.float32) if x.bits < 32 else x
    return wide != wide


@elementwise("nextafter", as_stored=True)
def _next_after(x: Number, target: Number) -> Number:
    here, there, sign = bits_of(x), bits_of(target), 1 << (x.bits - 1)
    magnitude = here & (sign - 1)
    outwards = (ordinal(x) < ordinal(target)) ^ (here >= sign)
    moved = (magnitude == 0).where((there & sign) | 1, outwards.where(here + 1, here - 1))
    arrived = (here == there) | (((here | there) & (sign - 1)) == 0)
    result = arrived.where(there, moved).cast("arith.bitcast", x.dtype)
    return _is_nan(x).where(x, _is_nan(target).where(target, result))


@elementwise("reduce_precision", as_stored=True)
def _reduce_precision(x: Number, *, exponent_bits: int, mantissa_bits: int) -> Number:
    """Rounds to even; then what the smaller exponent cannot hold becomes zero or infinity."""
    info, bits, sign = jnp.finfo(x.dtype), bits_of(x), 1 << (x.bits - 1)
    if (dropped := int(info.nmant) - mantissa_bits) > 0:
        half = 1 << (dropped - 1)
        bits = (bits + ((bits >> dropped) & 1) + (half - 1)) & -(2 * half)
    if exponent_bits < info.nexp:
        bias, reach = 2 ** (int(info.nexp) - 1) - 1, 2 ** (exponent_bits - 1) - 1
        exponent, zero = (bits & (sign - 1)) >> info.nmant, bits & sign
        infinity = zero | ((2 * bias + 1) << int(info.nmant))
        bits = (exponent <= bias - reach).where(zero, bits)
        bits = (exponent > bias + reach).where(infinity, bits)
    rounded = _is_nan(x).where(x, bits.cast("arith.bitcast", x.dtype))
    is_whole = dropped <= 0 and exponent_bits >= info.nexp and x.bits >= 32
    return unfused(rounded) if is_whole else rounded


def unfused(x: Number) -> Number:
    """Keeps a product from fusing with a later sum. LLVM then folds `copysign(x, x)` away."""
    return x.apply("math.copysign", x)


@elementwise("mulhi")
def multiply_high(x: Number, y: Number) -> Number:
    """The upper half of the full product."""
    if x.bits < 64:
        wide = np.dtype(f"{x.kind}{2 * x.dtype.itemsize}")
        return convert((convert(x, wide) * convert(y, wide)) >> x.bits, x.dtype)
    low = 2**32 - 1
    (x1, x0), (y1, y0) = ((bits_of(z) >> 32, bits_of(z) & low) for z in (x, y))
    middle = x1 * y0 + ((x0 * y0) >> 32)
    high = convert(x1 * y1 + (middle >> 32) + ((x0 * y1 + (middle & low)) >> 32), x.dtype)
    return high - ((x >> 63) & y) - ((y >> 63) & x) if x.kind == "i" else high
