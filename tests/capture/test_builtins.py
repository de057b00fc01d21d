"""Python's builtins and `math` on run-time values."""

import cmath
import math

import numpy as np
from against_python import like_python, rand


@like_python((2.5, -3.5), (-0.4, 1.5), (math.nan, 1.0), (1.0, math.inf))
def test_conversions(x, y):
    return int(x), round(x), round(y), float(int(y)), bool(x), abs(y), complex(x, y), divmod(x, y)


@like_python((1.0, 2.0), (math.nan, 2.0), (1.0, math.nan))
def test_min_and_max_keep_the_first_unless_beaten(x, y):
    both = np.array([x, y, 1.5])
    return min(x, y), max(x, y, 0), min([y, x]), min(both), max(both), max((x, 1), (1.0, y))


@like_python((rand(4, 2), 125), (rand(4, 2), -135))
def test_reductions_of_arrays(a, k):
    return sum(a), sum(a[:, 0] > 0), any(a[0] > 0), all(a[:, 1]), len(a), round(k, -1)


@like_python((0.3, 12), (0.9, 7), (-0.3, 1), (0.0, 1), (0.5, -1))
def test_math(x, n):
    return (
        (math.sqrt(x), math.log(x), math.log(n + 2, 2), math.sin(n), math.atan2(x, n), math.erf(x)),
        (math.floor(-x), math.ceil(x), math.hypot(x, n), math.isnan(x), math.pow(x, n)),
        (math.gcd(n, 18), math.isqrt(n), math.factorial(n), math.prod([x, n]), math.modf(x + n)),
        (math.fsum([x, n]), math.isclose(x, 0.3), math.remainder(n, 2), cmath.exp(x * 1j)),
    )


@like_python(1.0, 1000.0)
def test_math_overflow(x):
    return math.exp(x)


@like_python(0, 3, 4)
def test_python_numbers_divide_as_in_python(n):
    total = 0.0
    for i in range(n):
        total += 1 / (i - 3)
    return total
