"""The formulas, against mpmath for values and JAX for special cases. Most run under XLA."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from mpmath import mp

import barejax
from barejax.decompositions.registry import DECOMPOSITIONS

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
EDGES = [0.0, -0.0, 1, 2, 0.5, -0.25, -1, -2, -2.25, 3, 30, np.inf, -np.inf, np.nan]


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


def expanded(name, *operands):
    result = jax.jit(DECOMPOSITIONS[name])(*operands)
    assert result.dtype == operands[0].dtype
    return np.asarray(result)


def check(name, reference, *operands, units, floor=0):
    """The error is at most `units` epsilons of the true value, or of `floor` if that is larger."""
    with mp.workprec(150):
        rows = zip(*(array.tolist() for array in operands))
        expected = np.array([float(mp.re(reference(*row))) for row in rows])
    error = abs(expanded(name, *operands) - expected) / np.maximum(abs(expected), floor)
    worst = error.max() / np.finfo(operands[0].dtype).eps
    assert worst <= units, [array[error.argmax()] for array in operands]


def positive(dtype):
    rng = np.random.default_rng(0)
    beside = rng.choice([-1, 1], 100) * 2 ** -rng.uniform(1, 20, 100) + rng.integers(1, 3, 100)
    parts = [rng.uniform(0, 13, 400), 10 ** rng.uniform(-30, 30, 100), beside]
    return np.concatenate(parts).astype(dtype)


def negative(dtype):
    rng = np.random.default_rng(1)
    return -np.concatenate([rng.uniform(0, 40, 200), 10 ** rng.uniform(-30, 3, 50)]).astype(dtype)


@each_float
def test_lgamma(dtype):
    check("lgamma", mp.loggamma, positive(dtype), units=6)
    check("lgamma", mp.loggamma, negative(dtype), units=8, floor=1)
    assert not expanded("lgamma", np.array([1, 2], dtype)).any()


@each_float
def test_digamma(dtype):
    check("digamma", mp.digamma, positive(dtype), units=4, floor=0.5)
    check("digamma", mp.digamma, negative(dtype), units=8, floor=2)


@each_float
def test_bessel_i1e(dtype):
    x = np.concatenate([positive(dtype), negative(dtype)])
    check("bessel_i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), x, units=6)


@each_float
def test_zeta(dtype):
    rng = np.random.default_rng(2)
    s, q = 1 + 10 ** rng.uniform(-2, 1, 60), 10 ** rng.uniform(-2, 2, 60)
    check("zeta", mp.zeta, s.astype(dtype), q.astype(dtype), units=6)

    def by_terms(s, q):
        return mp.fsum((mp.mpf(q) + k) ** -s for k in range(50)) + mp.zeta(s, mp.mpf(q) + 50)

    s, q = rng.integers(2, 7, 40), rng.uniform(-40, 0, 40)
    check("zeta", by_terms, s.astype(dtype), q.astype(dtype), units=8, floor=8)


@each_float
def test_polygamma(dtype):
    rng = np.random.default_rng(3)
    n, x = rng.integers(1, 8, 100).astype(dtype), (10 ** rng.uniform(-2, 3, 100)).astype(dtype)
    check("polygamma", lambda n, x: mp.psi(int(n), x), n, x, units=16)


@each_float
@pytest.mark.parametrize("name", ["lgamma", "digamma", "erf_inv", "bessel_i0e", "bessel_i1e"])
def test_special_values_match_jax(name, dtype):
    x = np.array(EDGES, dtype)
    np.testing.assert_allclose(expanded(name, x), getattr(lax, name)(x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["zeta", "polygamma"])
def test_special_pairs_match_jax(name):
    finite = [value + 0.0 for value in EDGES if np.isfinite(value)]  # With no negative zero.
    a, b = np.array(list(itertools.product(finite, repeat=2))).T
    np.testing.assert_allclose(expanded(name, a, b), getattr(lax, name)(a, b), rtol=1e-6)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, np.float64])
def test_erf_inv_agrees_with_jax_to_rounding(dtype):
    rng = np.random.default_rng(4)
    x = np.concatenate([rng.uniform(-1, 1, 2000), 1 - 2 ** -rng.uniform(0, 53, 2000)]).astype(dtype)
    result, expected = (np.asarray(y, float) for y in (expanded("erf_inv", x), lax.erf_inv(x)))
    np.testing.assert_allclose(result, expected, rtol=4 * float(jnp.finfo(dtype).eps))


@pytest.mark.parametrize("name", ["igamma", "igammac", "igamma_grad_a"])
def test_incomplete_gamma_broadcasts_and_widens(name):
    a, x = np.float16(2.5), np.array([0, 0.3, 2, 9], np.float16)
    np.testing.assert_allclose(expanded(name, a, x), getattr(lax, name)(a, x), rtol=2e-3)


def test_incomplete_beta():
    a, b, x = np.random.default_rng(5).uniform(0, [[9], [9], [1]], (3, 40))

    def reference(a, b, x):
        return mp.betainc(a, b, 0, x, regularized=True)

    check("regularized_incomplete_beta", reference, a, b, x, units=1000)


@each_float
@pytest.mark.parametrize(
    "name", ["lgamma", "digamma", "erf_inv", "bessel_i0e", "bessel_i1e", "zeta", "igamma"]
)
def test_compiled(name, dtype):
    x = np.concatenate([EDGES, np.random.default_rng(6).uniform(-1, 12, 50)]).astype(dtype)
    operands = (dtype(3), x) if name in ("zeta", "igamma") else (x,)
    result = barejax.jit(lambda *operands: getattr(lax, name)(*operands))(*operands)
    tolerance = 32 * np.finfo(dtype).eps
    np.testing.assert_allclose(result, expanded(name, *operands), rtol=tolerance, atol=tolerance)
