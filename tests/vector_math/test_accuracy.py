import itertools

import numpy as np
import pytest
import scipy.special
from math_accuracy import FLOATS, REFERENCES, UNARY, arguments, worst_errors
from math_kernels import TARGETS, run

each_float = pytest.mark.parametrize("dtype", FLOATS)
each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
NUMPY = {"erf": scipy.special.erf, "erfc": scipy.special.erfc, "rsqrt": lambda x: 1 / np.sqrt(x)}


def special_values(dtype):
    info = np.finfo(dtype)
    ordinary = [0.5, 1, 2, 2.5, 3, 1000, 2.0**info.nmant + 1, 2.0 ** (info.nmant + 1)]
    values = np.array([0, info.smallest_subnormal, info.tiny, *ordinary, info.max, np.inf], dtype)
    payload = np.array([-1], f"i{info.bits // 8}").view(dtype)
    return np.concatenate([values, -values, np.array([np.nan], dtype), payload])


def check_like_c(result, function, *inputs):
    """Zeros, ones, infinities, NaN and signs are exact; the rest is close."""
    with np.errstate(all="ignore"):
        wide = function(*(array.astype(np.float64) for array in inputs))
        expected = wide.astype(result.dtype)
    info = np.finfo(result.dtype)
    np.testing.assert_allclose(result, expected, rtol=4 * info.eps, atol=info.smallest_subnormal)
    exact = np.isin(abs(wide), [0, 1])
    np.testing.assert_array_equal(result[exact], expected[exact])
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(result[numbers]), np.signbit(expected[numbers]))


@each_float
@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("count", [150, pytest.param(8000, marks=pytest.mark.sweep)])
def test_within_four_units_in_the_last_place(name, dtype, count):
    for target, (error, where) in worst_errors(name, dtype, count).items():
        assert error <= 4, f"at {where} on {target}"


@each_target
@each_float
@pytest.mark.parametrize("name", UNARY)
def test_special_values(name, dtype, target):
    x = special_values(dtype)
    check_like_c(run(name, x, target=target), NUMPY.get(name) or getattr(np, name), x)


@each_target
@each_float
@pytest.mark.parametrize(("name", "function"), [("powf", np.float_power), ("atan2", np.arctan2)])
def test_special_pairs(name, function, dtype, target):
    x, y = np.array(list(itertools.product(special_values(dtype), repeat=2))).T
    check_like_c(run(name, x, y, target=target), function, x, y)


@each_float
@pytest.mark.parametrize("integer", [np.int8, np.int32, np.int64])
def test_integer_powers_of_special_values(dtype, integer):
    info = np.iinfo(integer)
    exponents = np.array([0, 1, -1, 2, -2, 3, -3, info.max, info.min], integer)
    x, n = (grid.ravel() for grid in np.meshgrid(special_values(dtype), exponents))

    def power(x, exponent):
        return np.copysign(abs(x) ** exponent, np.where(n % 2, x, 1))

    check_like_c(run("fpowi", x, n), power, x, n)


@each_target
@each_float
def test_results_that_are_whole_numbers_are_exact(dtype, target):
    def check(name, expected, *inputs):
        result = run(name, *(np.array(array, dtype) for array in inputs), target=target)
        np.testing.assert_array_equal(result, np.array(expected, dtype))

    info = np.finfo(dtype)
    pairs = [(b, e) for b in range(-300, 300) for e in range(24) if abs(b**e) < 2**info.nmant]
    check("powf", [b**e for b, e in pairs], *zip(*pairs))
    roots = np.arange(-255, 256)
    check("powf", abs(roots), roots**2, np.full(len(roots), 0.5))
    check("cbrt", roots, roots**3)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    check("exp2", np.ldexp(1.0, exponents), exponents)
    check("log2", exponents, np.ldexp(1.0, exponents))
    check("log10", range(11), [10**e for e in range(11)])


@each_target
@each_float
def test_bounded_functions_stay_within_bounds(dtype, target):
    x = np.random.default_rng(0).uniform(0, 24, 200_000).astype(dtype)
    for name in ("sin", "cos", "tanh", "erf"):
        result, mirrored = run(name, x, target=target), run(name, -x, target=target)
        assert abs(result).max() <= 1
        np.testing.assert_array_equal(mirrored, result if name == "cos" else -result)


@each_float
@pytest.mark.parametrize("name", ["exp", "log1p", "sin", "cos", "tanh", "powf"])
def test_a_lane_depends_on_neither_its_neighbours_nor_the_width(name, dtype):
    inputs = arguments(name, dtype, 100)
    order = np.random.default_rng(0).permutation(len(inputs[0]))
    expected = run(name, *inputs, lanes=0)[order]
    for lanes in (1, 3, 4, 16):
        result = run(name, *(array[order] for array in inputs), lanes=lanes)
        np.testing.assert_array_equal(result, expected)
