"""Operations with one right answer, which must come out bit for bit."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from math_accuracy import FLOATS, any_floats
from math_kernels import BARE, PLAIN, TARGETS, run

import barejax

pytestmark = [pytest.mark.parametrize("dtype", FLOATS), pytest.mark.filterwarnings("ignore")]


def edges(dtype):
    info = np.finfo(dtype)
    below_half, whole = np.nextafter(dtype(0.5), dtype(0)), 2.0**info.nmant
    values = [0, info.smallest_subnormal, info.tiny, below_half, 0.5, 1, 1.5, 2.5, 3]
    values = np.array([*values, whole - 0.5, whole + 1, info.max, np.inf, np.nan], dtype)
    return np.concatenate([values, -values])


def assert_same(result, expected):
    np.testing.assert_array_equal(result, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(result[numbers]), np.signbit(expected[numbers]))


def round_away(x):
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_rounding_and_square_root(dtype, target):
    rng = np.random.default_rng(0)
    quarters = rng.integers(-4000, 4000, 2000).astype(dtype) / 4
    x = np.concatenate([edges(dtype), any_floats(rng, dtype, 20_000), quarters, quarters**2])
    functions = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "sqrt": np.sqrt}
    for name, function in (functions | {"roundeven": np.rint, "round": round_away}).items():
        assert_same(run(name, x, target=target), function(x))


@pytest.mark.parametrize("lanes", [0, 3])
@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_remainder(dtype, target, lanes):
    rng = np.random.default_rng(1)
    y = any_floats(rng, dtype, 30_000)
    factors = 2 ** rng.uniform(-2, np.finfo(dtype).nmant + 3, 10_000)
    x = np.concatenate([y[:10_000] * factors, y[10_000:20_000] * np.rint(factors), y[:10_000]])
    pairs = np.array(list(itertools.product(edges(dtype), repeat=2))).T
    x, y = np.concatenate([[x.astype(dtype), y], pairs], axis=1)
    assert_same(run("remf", x, y, lanes=lanes, target=target), np.fmod(x, y))


def exact_fma(a, b, c):
    dtype, info = type(a), np.finfo(a)
    if not (np.isfinite(a) and np.isfinite(b) and a and b):
        return a * b + c
    if not np.isfinite(c):
        return c
    total = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    # The denominator is a power of two, so this is the exponent of the leading digit.
    exponent = total.numerator.bit_length() - total.denominator.bit_length()
    unit = max(exponent, info.minexp) - info.nmant
    magnitude = np.ldexp(dtype(round(abs(total) / Fraction(2) ** unit)), unit)
    return -magnitude if total < 0 else magnitude


def test_fused_multiply_add_without_the_instruction(dtype):
    rng = np.random.default_rng(2)
    a, b, c = (any_floats(rng, dtype, 6000) for _ in range(3))
    b[1000:] = rng.uniform(-2, 2, 5000)
    b[5000:] = 1.5  # Gives ties, which a far smaller addend must break.
    c[2000:3000] = -(a * b)[2000:3000]
    c[3000:5000] = (a * b)[3000:5000] * rng.normal(size=2000) * 2 ** rng.uniform(-70, 70, 2000)
    triples = np.array(list(itertools.product(edges(dtype)[[0, 1, 4, 8, 11, 12, 13]], repeat=3)))
    signed = [triples * np.array(signs, dtype) for signs in itertools.product([1, -1], repeat=3)]
    a, b, c = np.concatenate([[a, b, c], np.concatenate(signed).T], axis=1)
    expected = np.array(list(map(exact_fma, a, b, c)), dtype)
    assert_same(run("fma", a, b, c, target=PLAIN), expected)


def test_extrema_without_the_instruction(dtype):
    x, y = np.array(list(itertools.product(edges(dtype), repeat=2))).T
    zeros = (x == 0) & (y == 0)
    assert_same(run("maximumf", x, y, target=BARE), np.where(zeros, x + y, np.maximum(x, y)))
    assert_same(run("minimumf", x, y, target=BARE), np.where(zeros, -(-x - y), np.minimum(x, y)))
    np.testing.assert_array_equal(run("maxnumf", x, y, target=BARE), np.fmax(x, y))
    np.testing.assert_array_equal(run("minnumf", x, y, target=BARE), np.fmin(x, y))


def test_division_by_a_constant_is_correctly_rounded(dtype):
    divisors = [3, -7, 9, 49, 255, 1000, 2047, 1.5, 0.1, 12345.678, 1e6]
    rng = np.random.default_rng(0)
    spread = rng.standard_normal(20_000) * 10.0 ** rng.uniform(-25, 36, 20_000)
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).max]
    x = np.concatenate([spread, np.arange(20_000), special]).astype(dtype)
    results = barejax.jit(lambda x: [x / divisor for divisor in divisors], x64=True)(x)
    for got, divisor in zip(results, divisors):
        want = x / dtype(divisor)
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
