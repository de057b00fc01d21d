"""Sorting, the best k, and running reductions, against NumPy."""

import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_same, check, compiled
from jax import lax

SPECIAL = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.0, 1.0]


@pytest.mark.parametrize(
    ("dtype", "length"),
    [
        ("float32", 9),
        ("float32", 11),
        ("float32", 700),
        ("float64", 90),
        ("float16", 90),
        ("int8", 700),
    ],
)
def test_sort_is_stable_and_keeps_every_bit(dtype, length):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((3, length)) * 30).astype(dtype)
    if x.dtype.kind == "f":
        x[:, rng.permutation(length)[:8]] = SPECIAL
    values, order = compiled(lambda x: (lax.sort(x), jnp.argsort(x)), x64=True)(x)
    want = np.argsort(x, kind="stable")
    np.testing.assert_array_equal(order, want)
    assert values.tobytes() == np.take_along_axis(x, want, 1).tobytes()


@pytest.mark.parametrize("length", [4, 20, 200])
def test_many_keys(length):
    rng = np.random.default_rng(1)
    flags, small = rng.random(length) < 0.5, rng.integers(0, 3, length, np.uint16)
    z = (rng.integers(-1, 2, length) + 1j * rng.integers(-1, 2, length)).astype(np.complex64)
    got = compiled(lambda *keys: jnp.lexsort(keys))(z, small, flags)
    np.testing.assert_array_equal(got, np.lexsort((z, small, flags)))


@pytest.mark.parametrize(("k", "length"), [(2, 5), (3, 100), (60, 100)])
def test_top_k_prefers_the_first_of_equals(k, length):
    x = np.random.default_rng(2).integers(-2, 2, (length, 11)).astype(np.float32)
    values, places = compiled(lambda x: lax.top_k(x, k, axis=0))(x)
    want = np.argsort(-x, 0, kind="stable")[:k]
    np.testing.assert_array_equal(places, want)
    np.testing.assert_array_equal(values, np.take_along_axis(x, want, 0))


def test_approximate_top_k():
    x = np.random.default_rng(3).standard_normal((2, 50), np.float32)
    check(lambda x: (lax.approx_max_k(x, 4), lax.approx_min_k(x.T, 4, 0)), x)


def test_a_long_running_sum_keeps_small_terms():
    x = np.full(1_000_003, 0.1, np.float32)
    forwards, backwards = compiled(lambda x: (lax.cumsum(x), lax.cumsum(x, reverse=True)))(x)
    want = np.cumsum(x, dtype=np.float64).astype(np.float32)
    assert_same((forwards, backwards), (want, want[::-1]), 5e-5)
    assert (np.diff(forwards) >= 0).all()
