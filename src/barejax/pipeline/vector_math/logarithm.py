"""log and its kin. All write x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).

Then log(1 + f) = 2 atanh(s), where s = f / (2 + f).
"""

import math
from fractions import Fraction

from barejax.emit.number import Number
from barejax.pipeline.vector_math.arithmetic import Arithmetic, exact_sum, unless_rare, with_sign
from barejax.pipeline.vector_math.coefficients import LN2, LN10
from barejax.pipeline.vector_math.exponential import ln2_parts
from barejax.pipeline.vector_math.rounding import sqrt


def _exponent(m: Arithmetic, x: Number) -> tuple[Number, Number]:
    """shifter + bias + k as a float, and the bits whose subtraction divides a float by 2^k."""
    one = m.bits_of(1)
    moved = m.bits(x) + (one - m.bits_of(math.sqrt(0.5)))
    # This needs no conversion from a 64-bit integer, which most vector units lack.
    shifted = m.from_bits((moved >> m.fraction_bits) | m.bits_of(m.shifter))
    return shifted, (moved & ~m.fraction_mask) - one


def _outside(m: Arithmetic, x: Number) -> Number:
    """Whether x is anything but a positive normal number, in one comparison."""
    lowest = m.bits_of(m.smallest_normal)
    return m.bits(x) - lowest >= m.exponent_mask - lowest


def decompose(m: Arithmetic, x: Number) -> tuple[Number, Number]:
    """k and 1 + f. Where log(x) is infinite or NaN, so is k."""
    origin = x.like(m.shifter + m.bias)

    def general() -> list[Number]:
        subnormal = x < m.smallest_normal
        offset = _or_special(x, subnormal.where(-m.precision, x.like(0)))
        return [subnormal.where(x * 2.0**m.precision, x), origin - offset]

    normal, offset = unless_rare(_outside(m, x), [x, origin], general)
    shifted, power = _exponent(m, normal)
    return shifted - offset, m.from_bits(m.bits(normal) - power)


def _or_special(x: Number, usual: Number) -> Number:
    """`usual` where log(x) is finite, else that infinity or NaN."""
    not_positive = (x == 0).where(-math.inf, x.like(math.nan))
    return (x > 0).where((x < math.inf).where(usual, x), not_positive)


def _shortfall(m: Arithmetic, f: Number) -> tuple[Number, Number]:
    """Two factors of f - log(1 + f)."""
    s = f / (f + 2)
    square = s * s
    return s, m.fma(-square, m.polynomial("log", square), f)


def _natural(m: Arithmetic, minus_k: Number, f: Number) -> Number:
    """k ln 2 + log(1 + f). With k negated, a zero f keeps its sign."""
    high, low = ln2_parts(m)
    return m.fma(minus_k, -high, f - m.fma(*_shortfall(m, f), minus_k * low))


def log(m: Arithmetic, x: Number) -> Number:
    k, mantissa = decompose(m, x)
    return _natural(m, -k, mantissa - 1)


def _in_base(m: Arithmetic, x: Number, ln_base: Fraction) -> Number:
    k, mantissa = decompose(m, x)
    f = mantissa - 1
    s, factor = _shortfall(m, f)
    high, low = m.split(1 / ln_base, m.precision)
    result = m.fma(f, high, m.fma(s * -float(1 / ln_base), factor, f * low))
    for part in reversed(m.split(LN2 / ln_base, m.pick(16, 42))):
        result = m.fma(k, part, result) if part else result
    return result


def log2(m: Arithmetic, x: Number) -> Number:
    return _in_base(m, x, LN2)


def log10(m: Arithmetic, x: Number) -> Number:
    return _in_base(m, x, LN10)


def log1p(m: Arithmetic, x: Number, doubled: Number | None = None) -> Number:
    """log(1 + x), or log(2 (1 + x)) in the lanes that `doubled` names."""
    rounded = x + 1
    shifted, power = _exponent(m, rounded)
    # f = x 2^-k - (1 - 2^-k) keeps the digits that 1 + x loses. 4 2^-k is never subnormal.
    f = m.from_bits(m.bits(x) - power) - m.fma(m.from_bits(m.bits_of(4) - power), -0.25, 1)
    minus_k = (m.shifter + m.bias) - shifted
    if doubled is not None:
        minus_k = doubled.where(minus_k - 1, minus_k)
    result = _natural(m, minus_k, f)
    return unless_rare(_outside(m, rounded), [result], lambda: [_or_special(rounded, result)])[0]


def long_log(m: Arithmetic, x: Number) -> tuple[Number, Number]:
    """log(x) as a sum of two floats, good to about 11 bits more than one holds."""
    k, mantissa = decompose(m, x)
    f = mantissa - 1
    divisor, divisor_tail = exact_sum(2, f)
    inverse = 1 / divisor
    s = f * inverse
    back, back_tail = m.exact_product(s, divisor)
    s_tail = m.fma(-s, divisor_tail, (f - back) - back_tail) * inverse

    square, square_tail = m.exact_product(s, s)
    cube, cube_tail = m.exact_product(square, s)
    high, low = m.split(Fraction(2, 3), m.precision)
    cubic, tail = m.exact_product(cube, high)
    tail = m.fma(m.fma(square_tail, s, cube_tail), high, tail)
    tail = m.fma(s_tail, m.fma(square, m.fma(square, 2, 2), 2), tail)
    tail = m.fma(cube, m.fma(square, m.polynomial("long_log", square), low), tail)

    high, low = ln2_parts(m)
    series, series_tail = exact_sum(s + s, cubic)
    total, total_tail = exact_sum(k * high, series)
    total, tail = exact_sum(total, m.fma(k, low, total_tail + series_tail) + tail)
    return (abs(k) < math.inf).where(total, k), tail


def asinh(m: Arithmetic, x: Number) -> Number:
    a = abs(x)
    large = a > 1 / m.epsilon
    excess = a + a * a / (1 + sqrt(m, m.fma(a, a, 1)))
    return with_sign(log1p(m, large.where(a, excess), large), x)


def acosh(m: Arithmetic, x: Number) -> Number:
    large = x > 1 / m.epsilon
    t = x - 1
    excess = (x < 1).where(math.nan, t + sqrt(m, m.fma(t, t, t + t)))
    return log1p(m, large.where(x, excess), large)


def atanh(m: Arithmetic, x: Number) -> Number:
    a = abs(x)
    twice = a + a
    excess = (a > 1).where(math.nan, m.fma(twice, a / (1 - a), twice))
    return with_sign(log1p(m, excess) * 0.5, x)
