"""Correctly rounded scalar operations in integer arithmetic, for when no instruction will do.

Each is the body of a shared function, and so returns a list.
"""

import math

import numpy as np

from barejax.emit.number import Number
from barejax.pipeline.vector_math.arithmetic import Arithmetic, repeat, resize, with_sign

_INT32 = np.dtype(np.int32)


def _small(x: Number) -> Number:
    return Number(resize(x, 32).value, _INT32)


def _unpack(m: Arithmetic, x: Number) -> tuple[Number, Number]:
    """|x| = digits 2^exponent. Unless x is zero, the digits fill the precision."""
    bits = m.bits(abs(x))
    shift = (_small(bits.apply("math.ctlz")) - (m.width - m.precision)).maximum(0)
    biased = _small(bits >> m.fraction_bits).maximum(1)
    digits = ((bits << resize(shift, m.width)) & m.fraction_mask) | (m.fraction_mask + 1)
    return (bits == 0).where(0, digits), biased - shift - (m.bias + m.fraction_bits)


def _shift_right(digits: Number, count: Number, width: int) -> Number:
    """Sets the lowest bit if any is lost, which is all that rounding needs to know of them."""
    count = resize(count.minimum(width - 1), width)
    kept = digits >> count
    return ((kept << count) != digits).where(kept | 1, kept)


def _pack(m: Arithmetic, digits: Number, exponent: Number, width: int) -> Number:
    """The float nearest to digits 2^exponent, where the top one of `width` bits is clear."""
    shift = _small(digits.apply("math.ctlz")) - 1
    biased = exponent - shift + (width - 2 + m.bias)
    excess = (1 - biased).maximum(0) + (width - 3 - m.precision)
    guarded = resize(_shift_right(digits << resize(shift, width), excess, width), m.width)
    rounded = (guarded + 1 + ((guarded >> 2) & 1)) >> 2
    # The leading digit, and a carry out of the rounding, add to the exponent.
    bits = rounded + (resize((biased - 1).maximum(0), m.width) << m.fraction_bits)
    bits = (biased > 2 * m.bias).where(m.exponent_mask, bits)
    return m.from_bits((digits == 0).where(0, bits))


def _is_ordinary(x: Number) -> Number:
    return (x != 0) & (abs(x) < math.inf)


def sqrt(m: Arithmetic, x: Number) -> list[Number]:
    """Finds one binary digit in each step."""
    digits, exponent = _unpack(m, x)
    exponent = exponent + m.fraction_bits
    digits = ((exponent & 1) != 0).where(digits << 2, digits << 1)

    def step(rest: Number, twice_root: Number, digit: Number) -> list[Number]:
        trial = twice_root + digit
        fits = trial <= rest
        rest = fits.where(rest - trial, rest)
        return [rest << 1, fits.where(trial + digit, twice_root), digit >> 1]

    start = digits, digits.like(0), digits.like(1 << m.precision)
    _, twice_root, _ = repeat(exponent.like(m.precision + 1), step, *start)
    # A root is never halfway between two floats, so the one extra digit decides the rounding.
    biased = resize((exponent >> 1) + (m.bias - 1), m.width)
    root = m.from_bits(((twice_root + 2) >> 2) + (biased << m.fraction_bits))
    return [(x < 0).where(math.nan, _is_ordinary(x).where(root, x))]


def remainder(m: Arithmetic, x: Number, y: Number) -> list[Number]:
    (digits, exponent), (divisor, divisor_exponent) = _unpack(m, x), _unpack(m, y)

    def subtract(rest: Number) -> Number:
        return (rest >= divisor).where(rest - divisor, rest)

    defined = (abs(x) < math.inf) & (abs(y) > 0)
    steps = defined.where(exponent - divisor_exponent, 0)
    (rest,) = repeat(steps, lambda rest: [subtract(rest << 1)], subtract(digits))
    result = with_sign(_pack(m, rest, divisor_exponent, m.width), x)
    return [defined.where((abs(x) < abs(y)).where(x, result), math.nan)]


def fma(m: Arithmetic, a: Number, b: Number, c: Number) -> list[Number]:
    wide = 2 * m.width
    (a_digits, a_exponent), (b_digits, b_exponent) = _unpack(m, a), _unpack(m, b)
    c_digits, c_exponent = _unpack(m, c)
    # Both terms move up to two bits below the top, which leaves room for a carry and a sign.
    room = wide - 2 - 2 * m.precision
    product = (resize(a_digits, wide) * resize(b_digits, wide)) << room
    product_exponent = a_exponent + b_exponent - room
    addend = resize(c_digits, wide) << (room + m.precision)
    addend_exponent = (c == 0).where(product_exponent, c_exponent - (room + m.precision))
    exponent = product_exponent.maximum(addend_exponent)
    product = _shift_right(product, exponent - product_exponent, wide)
    addend = _shift_right(addend, exponent - addend_exponent, wide)

    product_sign = m.bits(a) ^ m.bits(b)
    opposed = (product_sign ^ m.bits(c)) >= m.sign_mask
    total = opposed.where(product.maximum(addend) - product.minimum(addend), product + addend)
    sign = (product > addend).where(m.from_bits(product_sign), c)
    result = (total == 0).where(0, with_sign(_pack(m, total, exponent, wide), sign))
    result = (abs(c) < math.inf).where(result, c)
    return [(_is_ordinary(a) & _is_ordinary(b)).where(result, a * b + c)]
