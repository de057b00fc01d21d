"""erf and erfc."""

from barejax.emit.number import Number
from barejax.pipeline.vector_math.arithmetic import Arithmetic, at_least, at_most, with_sign
from barejax.pipeline.vector_math.exponential import long_exp, normal_exp2, scale


def erf(m: Arithmetic, x: Number) -> Number:
    a = at_most(abs(x), m.pick(4, 6))
    inner = m.fma(a, m.polynomial("erf", a * a), a)
    outer = 1 - normal_exp2(m, m.polynomial("erf_tail", at_least(a - 1, 0)))
    return with_sign((a >= 1).where(outer, inner), x)


def erfc(m: Arithmetic, x: Number) -> Number:
    """exp(-a^2) / (1 + 2 a) times a factor near 1, which is smooth in a / (a + 3)."""
    a = at_most(abs(x), m.pick(10.25, 27.5))
    u = a / (a + 3)
    excess = u * m.polynomial("erfc", m.fma(u, 2, -1))
    square, square_tail = m.exact_product(a, a)
    divisor = m.fma(a, 2, 1)
    # The divisor's relative rounding error joins the exponent. A rough reciprocal will do.
    reciprocal = m.from_bits(m.bits_of(1) + m.bits_of(0.96875) - m.bits(divisor))
    tail = m.fma(m.fma(a, -2, divisor - 1), reciprocal, -square_tail)
    gaussian, exponent = long_exp(m, -square, tail)
    quotient = gaussian / divisor
    result = scale(m, m.fma(quotient, excess, quotient), exponent)
    return (x < 0).where(2 - result, result)
