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
    "two long heads": (
        lambda xp, a, b: softmax(a @ b.swapaxes(1, 2) / 8, xp) @ b,
        (2, 301, 40),
        (2, 450, 40),
    ),
    "transposition": (lambda xp, a, b: a.T + b, (517, 301), (301, 517)),
    "mean square": (lambda xp, a, b: ((a - b) ** 2).mean(), (1_000_003,), (1_000_003,)),
    "column sums": (lambda xp, a, b: (a * b).sum(0), (90_001, 7), (7,)),
    "long columns": (lambda xp, a, b: (a * b).sum(0) + a.max(0), (1003, 517), (517,)),
    "few long rows": (lambda xp, a, b: (a * b).sum(0), (43, 20_011), (20_011,)),
    "channel means": (lambda xp, a, b: a - (a * b).mean((0, 1, 2)), (19, 23, 21, 48), (48,)),
    "tall product": (lambda xp, a, b: a.T @ a + b, (20_011, 37), (37,)),
    "transposed left": (lambda xp, a, b: a.T @ a[:, :200] + b, (300, 256), (200,)),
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
        "two long heads",
        "transposition",
        "mean square",
    ):
        shapes = ("_, n", "n, _") if name == "transposition" else ("n, ...", "n, ...")
    rng = np.random.default_rng(0)
    args = [rng.standard_normal(size).astype(np.float32) for size in sizes]
    want = fn(np, *(arg.astype(np.float64) for arg in args))
    got = barejax.jit(lambda a, b: fn(jnp, a, b), shapes=shapes)(*args)
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-5 * np.abs(want).max())


@pytest.mark.parametrize(
    "name", ["product", "long columns", "mean square", "column sums", "batched"]
)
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


def test_a_large_complex_product():
    a, b = np.random.default_rng(2).standard_normal((2, 3, 40, 74), np.float32).view(np.complex64)
    got = barejax.jit(lambda a, b: jnp.einsum("nik,njk->nij", a, b))(a, b)
    np.testing.assert_allclose(got, a @ b.swapaxes(1, 2), atol=1e-4)


@pytest.mark.parametrize(
    ("taps", "dilation", "padding", "groups"),
    [
        ((4, 4), (2, 2), ((2, 2), (2, 2)), 1),
        ((3, 5), (3, 2), ((0, 4), (3, -1)), 1),
        ((3, 2), (1, 2), ((1, 1), (-3, 6)), 2),
    ],
)
def test_a_transposed_convolution_skips_its_zeros(taps, dilation, padding, groups):
    def convolve(x, w):
        return jax.lax.conv_general_dilated(x, w, (1, 1), padding, dilation, None, None, groups)

    rng = np.random.default_rng(3)
    x = rng.standard_normal((2, 12 * groups, 13, 11), np.float32)
    w = rng.standard_normal((14, 12, *taps), np.float32)
    x[0, 0, 5, 5] = np.nan
    compiled = barejax.jit(convolve, shapes=("n, ...", None))
    np.testing.assert_allclose(compiled(x, w), convolve(x, w), atol=1e-4)
    assert "tensor.concat" in compiled.lower(x, w).as_text("mlir")


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_strided_reads_of_narrow_floats(dtype):
    x = np.arange(20).reshape(5, 4).astype(dtype)
    got = barejax.jit(lambda x: x[:, 1] + x.max(1))(x)
    np.testing.assert_array_equal(got, x[:, 1] + x.max(1))


def test_a_padded_window_at_a_place_that_an_array_holds():
    def window(x, at):
        return jax.lax.dynamic_slice(jnp.pad(x, 40), (at[0], at[1]), (90, 90)) * 2

    x, at = np.arange(8100, dtype=np.float32).reshape(90, 90), np.array([3, 70, 0, 0, 0], np.int32)
    np.testing.assert_array_equal(barejax.jit(window)(x, at), jax.jit(window)(x, at))
