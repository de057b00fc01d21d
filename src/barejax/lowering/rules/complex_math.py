"""Functions of complex numbers, as straight-line formulas of their parts.

They do not overflow on the way to a finite result, and the sign of a zero picks the side of a
branch cut, as in C. The inverse functions follow Kahan, "Branch cuts for complex elementary
functions".
"""

import math
from collections.abc import Callable

import numpy as np

from barejax.emit.number import Number

Formula = Callable[..., Number]
_complex = Number.complex


def _math(name: str, x: Number, *others: Number | float) -> Number:
    return x.apply(f"math.{name}", *others)


def _larger_part(z: Number) -> Number:
    return abs(z.real).maximum(abs(z.imag))


def _is_infinite(z: Number) -> Number:
    return (abs(z.real) == np.inf) | (abs(z.imag) == np.inf)


def _scaled(z: Number, factor: Number | float) -> Number:
    return _complex(z.real * factor, z.imag * factor)


def _times(x: Number, y: Number) -> Number:
    """A product in which a zero `x` wins over an infinite `y`."""
    return ((x == 0) & (abs(y) == np.inf)).where(x, x * y)


def _tamed(z: Number) -> tuple[Number, Callable[[Callable[[float], float]], Number]]:
    """`z / s` for a power of four `s` that makes it safe to square; and a way to get `f(s)`."""
    reach, size = np.finfo(z.dtype).maxexp, _larger_part(z)
    limit, step = 2.0 ** int(0.4 * reach), 4.0 ** int(0.35 * reach)
    is_large, is_small = size > limit, size < 1 / limit

    def of_scale(f: Callable[[float], float]) -> Number:
        return is_large.where(f(step), is_small.where(f(1 / step), size.like(f(1))))

    return _scaled(z, of_scale(lambda s: 1 / s)), of_scale


def _norm(z: Number) -> Number:
    return z.real * z.real + z.imag * z.imag


def _abs(z: Number) -> Number:
    tame, of_scale = _tamed(z)
    return _is_infinite(z).where(np.inf, _math("sqrt", _norm(tame)) * of_scale(float))


def _sign(z: Number) -> Number:
    tame, _ = _tamed(z)
    size = _math("sqrt", _norm(tame))
    return (size == 0).where(z, _complex(tame.real / size, tame.imag / size))


def divide(z: Number, w: Number) -> Number:
    """Smith's method, which divides through by the larger part of `w`."""
    is_huge = _larger_part(z).maximum(_larger_part(w)) > np.finfo(z.dtype).max / 2
    factor = is_huge.where(0.5, z.real.like(1))
    a, b, c, d = (part * factor for part in (z.real, z.imag, w.real, w.imag))
    flat = abs(c) >= abs(d)
    a, b, c, d = flat.where(a, b), flat.where(b, -a), flat.where(c, d), flat.where(d, -c)
    diagonal = _math("copysign", c.like(1), c) * _math("copysign", c.like(1), d)
    ratio = (abs(c) == abs(d)).where(diagonal, d / c)
    below = c + d * ratio
    quotient = _complex((a + b * ratio) / below, (b - a * ratio) / below)
    return ((c == 0) & (d == 0)).where(_scaled(z, _math("copysign", c.like(np.inf), c)), quotient)


def _square(z: Number) -> Number:
    x, y = z.real, z.imag
    return _complex((x - y) * (x + y), 2 * (x * y))


def _sqrt(z: Number) -> Number:
    x, y = z.real, z.imag
    tame, of_scale = _tamed(z)
    mean = (abs(tame.real) + _math("sqrt", _norm(tame))) * 0.5
    large = _is_infinite(z).where(np.inf, _math("sqrt", mean) * of_scale(math.sqrt))
    small = ((large == 0) | (abs(y) == np.inf)).where(abs(y), abs(y) / (2 * large))
    return _complex((x < 0).where(small, large), _math("copysign", (x < 0).where(large, small), y))


def _polar(exponent: Number, angle: Number, name: str = "exp") -> Number:
    """The magnitude may overflow where its product with a cosine does not: so, two factors."""
    in_two = exponent > 64
    first = _math(name, in_two.where(exponent * 0.5, exponent))
    second = in_two.where(first, 1)
    parts = (_times(_times(_math(f, angle), first), second) for f in ("cos", "sin"))
    return (exponent == -np.inf).where(0, _complex(*parts))


def _exp(z: Number) -> Number:
    return _polar(z.real, z.imag)


def _expm1(z: Number) -> Number:
    x, y, power = z.real, z.imag, _exp(z)
    half_sine = _math("sin", y * 0.5)
    near = _math("expm1", x) * _math("cos", y) - 2 * half_sine * half_sine
    return _complex((x > 64).where(power.real, near), power.imag)


def _log(z: Number) -> Number:
    x, y = z.real, z.imag
    large, small = _larger_part(z), abs(x).minimum(abs(y))
    tame, of_scale = _tamed(z)
    far = 0.5 * _math("log", _norm(tame)) + of_scale(math.log)
    near = 0.5 * _math("log1p", (large - 1) * (large + 1) + small * small)
    real = ((large > 0.5) & (large < 2)).where(near, _is_infinite(z).where(np.inf, far))
    return _complex(real, _math("atan2", y, x))


def _log1p(z: Number) -> Number:
    x, y = z.real, z.imag
    far = _log(_complex(x + 1, y))
    near = 0.5 * _math("log1p", x * (x + 2) + y * y)
    return _complex((_larger_part(z) < 0.5).where(near, far.real), far.imag)


def _power(z: Number, w: Number) -> Number:
    logarithm = _log(z)
    exponent = _times(w.real, logarithm.real) - w.imag * logarithm.imag
    result = _polar(exponent, _times(w.imag, logarithm.real) + w.real * logarithm.imag)
    is_one = (_larger_part(w) == 0) | ((z.real == 1) & (z.imag == 0))
    return is_one.where(1, result)


def _hyperbolic(x: Number, for_sinh: Number, for_cosh: Number) -> tuple[Number, Number]:
    """`sinh(x) * for_sinh` and `cosh(x) * for_cosh`, by half angles, which overflow later."""
    sinh, cosh = _math("sinh", x * 0.5), _math("cosh", x * 0.5)
    odd = _times(_times(for_sinh, sinh), 2 * cosh)
    return odd, for_cosh + _times(_times(for_cosh, sinh), 2 * sinh)


def _sinh(z: Number) -> Number:
    return _complex(*_hyperbolic(z.real, _math("cos", z.imag), _math("sin", z.imag)))


def _cosh(z: Number) -> Number:
    return _complex(*_hyperbolic(z.real, _math("sin", z.imag), _math("cos", z.imag))[::-1])


def _tanh(z: Number) -> Number:
    x, tangent = z.real, _math("tan", z.imag)
    secant2, sinh = 1 + tangent * tangent, _math("sinh", x)
    below = 1 + secant2 * sinh * sinh
    near = _complex(secant2 * _math("sqrt", 1 + sinh * sinh) * sinh / below, tangent / below)
    tail = _math("exp", -2 * abs(x))
    far = _complex(
        _math("copysign", x.like(1), x), (tail == 0).where(0, 4 * tangent / secant2 * tail)
    )
    return (abs(x) > -0.5 * math.log(np.finfo(z.dtype).eps) + 2).where(far, near)


def _arc(z: Number) -> tuple[Number, Number, Number, Number]:
    """For the arcsine and its kin: `z` with room to spare, the roots of `1 - z` and `1 + z`,
    and the size of the arcsine's imaginary part."""
    limit = float(np.finfo(z.dtype).max) / 4
    is_huge, is_infinite = _larger_part(z) > limit, _is_infinite(z)
    quarter = _complex(*((x * 0.25).minimum(limit).maximum(-limit) for x in (z.real, z.imag)))
    z = is_huge.where(quarter, z)
    minus, plus = _sqrt(_complex(1 - z.real, -z.imag)), _sqrt(_complex(1 + z.real, z.imag))
    height = _math("asinh", abs(minus.real * plus.imag - minus.imag * plus.real))
    return z, minus, plus, is_infinite.where(np.inf, is_huge.where(height + math.log(4), height))


def _asin(z: Number) -> Number:
    z, minus, plus, height = _arc(z)
    angle = _math("atan2", z.real, minus.real * plus.real - minus.imag * plus.imag)
    return _complex(angle, _math("copysign", height, z.imag))


def _acos(z: Number) -> Number:
    z, minus, plus, height = _arc(z)
    return _complex(2 * _math("atan2", minus.real, plus.real), _math("copysign", height, -z.imag))


def _acosh(z: Number) -> Number:
    angle = _acos(z)
    return _complex(abs(angle.imag), _math("copysign", angle.real, z.imag))


def _atanh(z: Number) -> Number:
    x, y, eps = abs(z.real), z.imag, float(np.finfo(z.dtype).eps)
    real = 0.25 * _math("log1p", 4 * x / ((1 - x) * (1 - x) + y * y))
    at_pole = (x == 1) & (abs(y) < eps)
    real = at_pole.where(0.5 * (math.log(2) - _math("log", abs(y))), real)
    imag = 0.5 * _math("atan2", 2 * y, (1 - x) * (1 + x) - y * y)
    is_far, size = _larger_part(z) > 1 / eps, _abs(z)
    real = _is_infinite(z).where(0, is_far.where(x / size / size, real))
    imag = is_far.where(_math("copysign", y.like(math.pi / 2), y), imag)
    return _complex(_math("copysign", real, z.real), imag)


def _times_i(z: Number) -> Number:
    return _complex(-z.imag, z.real)


def _over_i(z: Number) -> Number:
    return _complex(z.imag, -z.real)


def _atan2(y: Number, x: Number) -> Number:
    return _over_i(_log(divide(x + _times_i(y), _sqrt(_square(x) + _square(y)))))


FORMULAS: dict[str, Formula] = {
    "abs": _abs,
    "sign": _sign,
    "div": divide,
    "square": _square,
    "sqrt": _sqrt,
    "rsqrt": lambda z: divide(z.like(1), _sqrt(z)),
    "pow": _power,
    "exp": _exp,
    "exp2": lambda z: _polar(z.real, z.imag * math.log(2), "exp2"),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda z: _scaled(_log(z), 1 / math.log(2)),
    "log1p": _log1p,
    "logistic": lambda z: divide(z.like(1), _exp(-z) + 1),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": lambda z: _over_i(_sinh(_times_i(z))),
    "cos": lambda z: _cosh(_times_i(z)),
    "tan": lambda z: _over_i(_tanh(_times_i(z))),
    "asin": _asin,
    "acos": _acos,
    "atan": lambda z: _over_i(_atanh(_times_i(z))),
    "atan2": _atan2,
    "asinh": lambda z: _over_i(_asin(_times_i(z))),
    "acosh": _acosh,
    "atanh": _atanh,
}
