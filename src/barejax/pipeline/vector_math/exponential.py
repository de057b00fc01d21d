"""exp and its kin. All write x = n ln 2 + r, so that exp(x) = 2^n exp(r) with r small."""

from barejax.emit.number import Number
from barejax.pipeline.vector_math.arithmetic import (
    Arithmetic,
    at_least,
    at_most,
    exact_sum,
    with_sign,
)
from barejax.pipeline.vector_math.coefficients import LN2

_LOG2_E = float(1 / LN2)


def ln2_parts(m: Arithmetic) -> list[float]:
    """The first is short enough that its product with any exponent is exact."""
    return m.split(LN2, m.pick(16, 42))


def _reduce(m: Arithmetic, x: Number, offset: int) -> tuple[Number, Number]:
    """r, and bits that hold n + offset."""
    n, exponent = m.nearest_integer(x, _LOG2_E, offset)
    high, low = ln2_parts(m)
    return m.fma(n, -low, m.fma(n, -high, x)), exponent


def _small_exp(m: Arithmetic, r: Number) -> Number:
    return m.fma(r * r, m.polynomial("exp", r), r) + 1


def scale(m: Arithmetic, x: Number, exponent: Number) -> Number:
    """x 2^n, given bits that hold n + 2 bias. Two factors reach infinity and the subnormals."""
    first = (exponent << (m.fraction_bits - 1)) & m.exponent_mask
    second = (exponent << m.fraction_bits) - first
    return x * m.from_bits(first) * m.from_bits(second)


def exp_limit(m: Arithmetic) -> float:
    """Beyond this magnitude exp is zero or infinite, and `scale` still works."""
    return float(m.bias)


def _clamp(x: Number, limit: float) -> Number:
    return at_most(at_least(x, -limit), limit)


def exp(m: Arithmetic, x: Number) -> Number:
    r, exponent = _reduce(m, _clamp(x, exp_limit(m)), 2 * m.bias)
    return scale(m, _small_exp(m, r), exponent)


def exp2(m: Arithmetic, x: Number) -> Number:
    x = _clamp(x, 1.5 * m.bias)
    n, exponent = m.nearest_integer(x, 1, 2 * m.bias)
    return scale(m, _small_exp(m, (x - n) * float(LN2)), exponent)


def normal_exp2(m: Arithmetic, x: Number) -> Number:
    """2^x where that is known to be a normal number."""
    n, exponent = m.nearest_integer(x, 1, m.bias)
    return _small_exp(m, (x - n) * float(LN2)) * m.power_of_two(exponent)


def long_exp(m: Arithmetic, x: Number, tail: Number) -> tuple[Number, Number]:
    """exp(x + tail) as the arguments of `scale`. It is exact if the true result is a float."""
    n, exponent = m.nearest_integer(x, _LOG2_E, 2 * m.bias)
    high, low = ln2_parts(m)
    r, r_tail = exact_sum(m.fma(n, -high, x), m.fma(n, -low, tail))
    linear, lost = exact_sum(1, r)
    rest = m.fma(r * r, m.polynomial("exp", r), m.fma(r_tail, linear, lost))
    return linear + rest, exponent


def _quarter_expm1(m: Arithmetic, x: Number) -> Number:
    """expm1(x) / 4, which stays finite for as long as sinh(x) does."""
    r, exponent = _reduce(m, at_most(x, (m.bias + 2.25) * float(LN2)), m.bias - 2)
    power = m.power_of_two(exponent)
    # The leading terms cancel without error where n is 1.
    return m.fma(power * (r * r), m.polynomial("exp", r), m.fma(power, r, power - 0.25))


def expm1(m: Arithmetic, x: Number) -> Number:
    return (abs(x) < m.epsilon / 4).where(x, _quarter_expm1(m, at_least(x, -50)) * 4)


def sinh(m: Arithmetic, x: Number) -> Number:
    """(t + t / (t + 1)) / 2 with t = expm1(|x|)."""
    a = abs(x)
    quarter = _quarter_expm1(m, a)
    finite = at_most(quarter, 1 / m.epsilon)
    result = m.fma(quarter, 2, finite / m.fma(finite, 2, 0.5))
    return (a < m.epsilon).where(x, with_sign(result, x))


def cosh(m: Arithmetic, x: Number) -> Number:
    r, exponent = _reduce(m, at_most(abs(x), exp_limit(m)), 2 * m.bias - 1)
    half = scale(m, _small_exp(m, r), exponent)
    return half + 0.25 / half


def tanh(m: Arithmetic, x: Number) -> Number:
    """The addition formula for x = n ln(2) / 2 + r, whose first term has tanh (2^n-1) / (2^n+1).

    One formula serves the whole range, is exactly odd, and never exceeds 1.
    """
    x = _clamp(x, m.pick(10, 20))
    n, exponent = m.nearest_integer(x, 2 * _LOG2_E, m.bias)
    r = x
    # In f32 one part will do: ln 2 lies close to a float, and tanh flattens as n grows.
    for part in m.pick([float(LN2)], ln2_parts(m)):
        r = m.fma(n, -part / 2, r)
    square = r * r
    # Adding zero to the cube, and negating 1 - 2^n, keep the sign of a zero.
    small = m.fma(m.fma(r, square, 0), m.polynomial("tanh", square), r)
    power = m.power_of_two(exponent)
    below, above = -(1 - power), power + 1
    return m.fma(above, small, below) / m.fma(below, small, above)
