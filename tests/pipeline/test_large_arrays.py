"""Sizes that bring in packing, tiles, threads and ragged ends, against NumPy in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax


def softmax(x, xp):
    e = xp.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


CASES = {
    "product": (lambda xp, a, b: a @ b, (211, 157), (157, 333)),
    "transposed products": (lambda xp, a, b: (a.T @ b).T @ a.T, (130, 197), (130, 71)),
    "long sum": (lambda xp, a, b: a @ b, (13, 9001), (9001, 70)),
    "few rows": (lambda xp, a, b: xp.maximum(a @ b, 0), (5, 700), (700, 1531)),
    "few columns": (lambda xp, a, b: a @ b, (20011, 33), (33, 5)),
    "batched": (
        lambda xp, a, b: softmax(a @ b.swapaxes(1, 2) / 8, xp) @ b,
        (3, 97, 40),
        (3, 150, 40),
    ),
    "transposition": (lambda xp, a, b: a.T + b, (517, 301), (301, 517)),
    "mean square": (lambda xp, a, b: ((a - b) ** 2).mean(), (1_000_003,), (1_000_003,)),
    "column sums": (lambda xp, a, b: (a * b).sum(0), (90_001, 7), (7,)),
    "pairs": (lambda xp, a, b: ((a[:, None] - b) ** 2).sum(2).min(1), (1003, 3), (517, 3)),
    "stencil": (lambda xp, a, b: a[2:, 1:-1] - a[:-2, 2:] * b[1:-1], (700, 515), (515,)),
}


@pytest.mark.parametrize("shapes", ["static", ("n, ...", None)])
@pytest.mark.parametrize("name", CASES)
def test_against_numpy(name, shapes):
    fn, *sizes = CASES[name]
    if shapes != "static" and name in (
        "transposed products",
        "batched",
        "transposition",
        "mean square",
    ):
        shapes = ("_, n", "n, _") if name == "transposition" else ("n, ...", "n, ...")
    rng = np.random.default_rng(0)
    args = [rng.standard_normal(size).astype(np.float32) for size in sizes]
    want = fn(np, *(arg.astype(np.float64) for arg in args))
    got = barejax.jit(lambda a, b: fn(jnp, a, b), shapes=shapes)(*args)
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-5 * np.abs(want).max())


@pytest.mark.parametrize("name", ["product", "mean square", "column sums", "batched"])
def test_results_do_not_depend_on_the_thread_count(name):
    fn, *sizes = CASES[name]
    args = [np.random.default_rng(1).standard_normal(size).astype(np.float32) for size in sizes]
    one, three = (barejax.jit(lambda a, b: fn(jnp, a, b), threads=n)(*args) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_long_float32_sum_keeps_its_accuracy():
    assert barejax.jit(jnp.sum)(np.ones(2**25 + 2**21, np.float32)) == 2**25 + 2**21


def test_complex_products_with_symbolic_sizes():
    with jax.enable_x64():
        gram = barejax.jit(lambda a: a @ a.conj().T, shapes=("n, n",))
        for n in (1, 5, 70):
            a = np.arange(n * n).reshape(n, n) % 7 + 1j * np.eye(n)
            np.testing.assert_allclose(gram(a), a @ a.conj().T)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_strided_reads_of_narrow_floats(dtype):
    x = np.arange(20).reshape(5, 4).astype(dtype)
    got = barejax.jit(lambda x: x[:, 1] + x.max(1))(x)
    np.testing.assert_array_equal(got, x[:, 1] + x.max(1))
