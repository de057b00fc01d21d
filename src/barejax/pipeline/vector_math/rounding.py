"""The operations that some targets have in hardware. Each uses the instruction if there is one."""

import functools

from barejax.emit.number import Number
from barejax.pipeline.vector_math import exact
from barejax.pipeline.vector_math.arithmetic import Arithmetic, unless_rare, with_sign
from barejax.pipeline.vector_math.library import SHARED


def sqrt(m: Arithmetic, x: Number) -> Number:
    if m.target.has_fpu_for(m.width):
        return x.apply("math.sqrt")
    return m.library.call_by_lane("long_sqrt", functools.partial(exact.sqrt, m), [x], SHARED)[0]


def fma(m: Arithmetic, a: Number, b: Number, c: Number) -> Number:
    if m.has_fma:
        return a.apply("math.fma", b, c)
    body = functools.partial(exact.fma, m)
    return m.library.call_by_lane("long_fma", body, [a, b, c], SHARED)[0]


def roundeven(m: Arithmetic, x: Number) -> Number:
    if m.target.has_rounding:
        return x.apply("math.roundeven")
    a, whole = abs(x), 2.0**m.fraction_bits
    return (a < whole).where(with_sign((a + whole) - whole, x), x)


def floor(m: Arithmetic, x: Number) -> Number:
    nearest = roundeven(m, x)
    return (nearest > x).where(nearest - 1, nearest)


def ceil(m: Arithmetic, x: Number) -> Number:
    return -floor(m, -x)


def trunc(m: Arithmetic, x: Number) -> Number:
    if m.target.has_rounding:
        return x.apply("math.trunc")
    return with_sign(floor(m, abs(x)), x)


def round_away(m: Arithmetic, x: Number) -> Number:
    """Adding a whole half would carry the float just below 0.5 up to 1."""
    return trunc(m, x + with_sign(x.like(0.5 - m.epsilon / 4), x))


def remainder(m: Arithmetic, x: Number, y: Number) -> Number:
    """C's fmod, which is exact. Long division is only needed for a large quotient."""
    a, b = abs(x), abs(y)
    quotient = a / b
    n, _ = m.nearest_integer(quotient, 1)
    rest = a
    for part in [b] if m.has_fma else m.halves(b):
        rest = m.fma(-n, part, rest)
    usual = with_sign((rest < 0).where(rest + b, rest), x)
    limit = 2.0 ** ((m.precision if m.has_fma else m.precision // 2) - 3)
    rare = ~((quotient < limit) & (a + b < 2.0**m.bias))
    body = functools.partial(exact.remainder, m)
    (result,) = unless_rare(
        rare, [usual], lambda: m.library.call_by_lane("long_remainder", body, [x, y], SHARED)
    )
    return result


def maximum(m: Arithmetic, x: Number, y: Number) -> Number:
    """NaN if either is, and +0 is above -0."""
    tie = m.from_bits(m.bits(x) & m.bits(y))
    return (x == y).where(tie, ((x > y) | (x != x)).where(x, y))


def minimum(m: Arithmetic, x: Number, y: Number) -> Number:
    tie = m.from_bits(m.bits(x) | m.bits(y))
    return (x == y).where(tie, ((x < y) | (x != x)).where(x, y))


def maximum_number(m: Arithmetic, x: Number, y: Number) -> Number:
    """NaN only if both are."""
    return ((x > y) | (y != y)).where(x, y)


def minimum_number(m: Arithmetic, x: Number, y: Number) -> Number:
    return ((x < y) | (y != y)).where(x, y)
