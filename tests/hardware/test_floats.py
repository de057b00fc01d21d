"""The float units give IEEE 754's bits, and the math functions their usual accuracy."""

import jax.numpy as jnp
import numpy as np
import pytest
from hardware.simulation import Module

F32 = np.float32
_EDGES = [0, 1, 2, 3, 0x7FFFFF, 0x800000, 0x800001, 0x33800000, 0x3F7FFFFF, 0x3F800000, 0x3F800001]
_EDGES += [0x4B000001, 0x4EFFFFFF, 0x7F000000, 0x7F7FFFFF, 0x7F800000, 0x7FC00000]


def _operands(count, seed=0):
    """Every pair of edges, any bits, and pairs that nearly cancel or nearly underflow."""
    draw, edges = np.random.default_rng(seed), np.array(_EDGES, np.uint32)
    edges = np.concatenate([edges, edges | 1 << 31])
    bits = draw.integers(0, 2**32, (4, count), np.uint32)
    near = bits[0] ^ (bits[2] >> draw.integers(4, 32, count, np.uint32)) ^ (bits[3] & 1 << 31)
    x = np.concatenate([np.repeat(edges, len(edges)), bits[0], bits[0], bits[0] & 0x81FFFFFF])
    y = np.concatenate(
        [np.tile(edges, len(edges)), bits[1], near, bits[1] & 0x83FFFFFF | 0x3C000000]
    )
    return x.view(F32), y.view(F32)


def _assert_same_bits(fn, *arguments, folder, **options):
    with np.errstate(all="ignore"):
        expected = fn(*arguments)
    (call,) = Module(folder, fn, *arguments, **options).run([arguments])
    for actual, wanted in zip(call.results(expected), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
        np.testing.assert_array_equal(*(np.signbit(x[wanted == 0]) for x in (actual, wanted)))


_COUNTS = [100, pytest.param(10_000, marks=pytest.mark.sweep)]


@pytest.mark.parametrize("count", _COUNTS)
def test_arithmetic(count, tmp_path):
    def arithmetic(x, y):
        return x + y, x - y, x * y, x / y, np.sqrt(x), x / 4, np.copysign(-abs(x), y)

    _assert_same_bits(arithmetic, *_operands(count), folder=tmp_path, lanes=2)


@pytest.mark.parametrize("count", _COUNTS)
def test_comparisons_and_conversions(count, tmp_path):
    def convert(x, y):
        whole, tame = x.view(np.int32), np.where(abs(x) < 2**31, x, 0)
        orders = x < y, x <= y, x > y, x >= y, x == y, x != y, x < -1.5, np.isnan(x)
        floats = (
            whole.astype(F32),
            whole.view(np.uint32).astype(F32),
            whole.astype(np.int8).astype(F32),
        )
        long = (whole.astype(np.int64) * y.view(np.int32)).astype(F32)
        halves = x.astype(np.float16).astype(F32)
        return *orders, *floats, long, halves, tame.astype(np.int32), np.floor(x), np.rint(y)

    _assert_same_bits(convert, *_operands(count), folder=tmp_path)


@pytest.mark.sweep
def test_doubles_inside(tmp_path):
    def in_doubles(x, y):
        a, b = x.astype(np.float64), y.astype(np.float64)
        results = a / b - a, np.sqrt(a) * b, a * b * a * b * a * b * 1e-60, (a + b) - a
        return tuple(
            part for z in results for part in (z.astype(F32), (z - z.astype(F32)).astype(F32))
        )

    _assert_same_bits(in_doubles, *_operands(500), folder=tmp_path)


_FUNCTIONS = "sin tanh exp log arctan2"
_OTHERS = "cos tan arcsin arccos sinh cosh arcsinh exp2 expm1 log2 log1p cbrt power fmod hypot"


@pytest.mark.parametrize(
    "name",
    [*_FUNCTIONS.split(), *(pytest.param(x, marks=pytest.mark.sweep) for x in _OTHERS.split())],
)
def test_math_functions(name, tmp_path):
    draw = np.random.default_rng(1)
    x = np.concatenate(
        [draw.normal(0, 2, 20), 10 ** draw.uniform(-30, 30, 15), [0, np.inf, np.nan]]
    )
    arguments = [draw.permutation(x).astype(F32) for _ in range(getattr(np, name).nin)]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*(x.astype(float) for x in arguments)).astype(F32)
    (call,) = Module(tmp_path, lambda *xs: getattr(jnp, name)(*xs), *arguments).run([arguments])
    np.testing.assert_allclose(*call.results(expected), expected, rtol=1e-6, atol=1e-37)
