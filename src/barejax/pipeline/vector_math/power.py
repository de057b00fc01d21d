"""Powers and roots."""

import math

from barejax.emit.number import Number
from barejax.pipeline.vector_math.arithmetic import (
    Arithmetic,
    at_least,
    at_most,
    exact_sum,
    with_sign,
)
from barejax.pipeline.vector_math.exponential import exp_limit, long_exp, scale
from barejax.pipeline.vector_math.logarithm import decompose, long_log
from barejax.pipeline.vector_math.rounding import roundeven, sqrt


def _magnitude(m: Arithmetic, x: Number, y: Number, y_tail: Number | None = None) -> Number:
    """|x|^(y + y_tail). exp magnifies its argument's error, so that has extra digits."""
    a = abs(x)
    logarithm, logarithm_tail = long_log(m, a)
    product, tail = m.exact_product(y, logarithm)
    tail = m.fma(y, logarithm_tail, tail)
    if y_tail is not None:
        tail = m.fma(y_tail, logarithm, tail)
    limit = exp_limit(m)
    tail = (abs(product) < limit).where(tail, 0)
    result = scale(m, *long_exp(m, at_most(at_least(product, -limit), limit), tail))
    return ((y == 0) | ((a == 1) & (y == y))).where(1, result)


def powf(m: Arithmetic, x: Number, y: Number) -> Number:
    whole = roundeven(m, y) == y
    half = y * 0.5
    odd = whole & (roundeven(m, half) != half)
    result = _magnitude(m, x, y)
    result = odd.where(with_sign(result, x), result)
    undefined = (x < 0) & (x > -math.inf) & ~whole
    return (x == 1).where(1, undefined.where(math.nan, result))


def fpowi(m: Arithmetic, x: Number, n: Number) -> Number:
    """Repeated squaring would lose a digit for each factor of ten in n."""
    if n.bits < 32:
        n = n.cast("arith.extsi", "int32")
    upper, lower = ((n & mask).cast("arith.sitofp", m.dtype) for mask in (~0x7FF, 0x7FF))
    result = _magnitude(m, x, *exact_sum(upper, lower))
    return ((n & 1) != 0).where(with_sign(result, x), result)


def rsqrt(m: Arithmetic, x: Number) -> Number:
    return 1 / sqrt(m, x)


def cbrt(m: Arithmetic, x: Number) -> Number:
    a = abs(x)
    k, mantissa = decompose(m, a)
    third, exponent = m.nearest_integer(k, 1 / 3, m.bias)
    _, left_over = m.nearest_integer(m.fma(third, -3, k), 1, m.bias)
    v = mantissa * m.power_of_two(left_over)
    root = m.polynomial("cbrt", v)
    # Each of Halley's steps triples the digits. An exact residual makes cbrt(27) exactly 3.
    if m.width == 64:
        cube = root * root * root
        root = m.fma(root, (v - cube) / m.fma(cube, 2, v), root)
    square, square_tail = m.exact_product(root, root)
    cube, cube_tail = m.exact_product(square, root)
    residual = (v - cube) - m.fma(square_tail, root, cube_tail)
    root = m.fma(root, residual / m.fma(cube, 2, v), root)
    return ((a > 0) & (a < math.inf)).where(with_sign(root * m.power_of_two(exponent), x), x)
