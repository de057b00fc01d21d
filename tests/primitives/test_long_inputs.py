"""The methods that sorts, searches, transforms and convolutions take only at larger sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from against_python import rand

import barejax


def awkward(shape, dtype):
    """With repeats, and for floats both zeros, both infinities and NaNs of either sign."""
    x = np.round(rand(*shape) * 30)
    if np.dtype(dtype).kind == "f":
        odd = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]
        x = np.where(rand(*shape, seed=1) > 1.3, np.resize(odd, shape), x / 7)
    return x.astype(np.int64).astype(dtype) if np.dtype(dtype).kind in "iu" else x.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int8, np.uint64])
@pytest.mark.parametrize(
    ("shape", "axis"), [((37, 23), 1), ((2, 50, 41), 1), ((70,), 0), ((2, 999), 1)]
)
def test_sorts(shape, axis, dtype):
    def sorts(x):
        return np.sort(x, axis), np.argsort(x, axis, kind="stable"), np.sort(x, axis, kind="stable")

    x = awkward(shape, dtype)
    got, want = barejax.jit(sorts)(x), sorts(x)
    for pair in zip(got, want):
        np.testing.assert_array_equal(*pair, strict=True)
    assert got[2].tobytes() == np.take_along_axis(x, want[1], axis).tobytes()


def test_one_version_sorts_every_shape():
    compiled = barejax.jit(lambda x: (np.sort(x), np.argsort(x)), shapes=("n, m",))
    for shape in ((0, 5), (40, 0), (40, 1), (3, 20), (40, 2), (33, 17), (17, 600), (2, 97)):
        x = awkward(shape, np.float64)
        values, order = compiled(x)
        np.testing.assert_array_equal(values, np.sort(x))
        np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))


def test_long_keys_that_differ_only_in_their_last_bits():
    close = 1 + np.random.default_rng(0).permutation(5000) * 2.0**-52
    order = barejax.jit(lambda x: np.argsort(x))
    for x in (np.append(close, -1e300), np.append(np.round(close, 13), -1e300), np.ones(5001)):
        np.testing.assert_array_equal(order(x), np.argsort(x, kind="stable"))


def test_the_best_of_many_rows():
    x = awkward((20, 90), np.int32)
    for got, want in zip(barejax.jit(lambda x: jax.lax.top_k(x, 60))(x), jax.lax.top_k(x, 60)):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("shapes", ["static", ("n, m", None)])
def test_partitions(shapes):
    compiled = barejax.jit(lambda x, k: (np.partition(x, k), np.argpartition(x, k)), shapes=shapes)
    ramp = np.arange(700.0)
    x = np.stack([awkward((700,), float), np.zeros(700), ramp, -ramp, ramp % 2, rand(700)])
    for kth in np.array([[0, 699, 350], [-1, 5, 5], [349, 350, 351]]):
        values, order = compiled(x, kth)
        np.testing.assert_array_equal(np.sort(order), np.broadcast_to(np.arange(700), x.shape))
        np.testing.assert_array_equal(values, np.take_along_axis(x, order, 1))
        for k in kth % 700:
            np.testing.assert_array_equal(values[:, k], np.sort(x)[:, k])
            np.testing.assert_array_equal(np.sort(values[:, :k]), np.sort(x)[:, :k])


def test_quantiles_and_their_gradient():
    def summary(x):
        return np.median(x, -1), np.percentile(x, [1, 50, 99.5], -1)

    x = rand(3, 1000)
    x[1, 7] = np.nan
    for got, want in zip(barejax.jit(summary)(x), summary(x)):
        np.testing.assert_allclose(got, want)
    slope = barejax.grad(lambda x: (np.partition(x, 300)[:300] ** 2).sum())(x[0])
    np.testing.assert_allclose(slope, np.where(x[0] < np.sort(x[0])[300], 2 * x[0], 0))


@pytest.mark.parametrize("shapes", ["static", ("n", "m")])
@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int8, np.uint64])
def test_membership(dtype, shapes):
    compiled = barejax.jit(lambda x, y: np.isin(x, y), shapes=shapes)
    x, y = awkward((500,), dtype), awkward((90,), dtype)
    for scale in (1, 101):
        with np.errstate(over="ignore"):
            given = x * dtype(scale), y * dtype(scale)
        np.testing.assert_array_equal(compiled(*given), np.isin(*given))
    assert not compiled(x, y[:0]).any()


@pytest.mark.parametrize("shape", [(6000,), (7 * 11 * 64,), (300, 70), (2, 4096)])
def test_transforms_in_strips(shape):
    x = rand(*shape) + 1j * rand(*shape, seed=1)
    np.testing.assert_allclose(barejax.jit(lambda x: np.fft.fftn(x))(x), np.fft.fftn(x), atol=1e-10)


@pytest.mark.parametrize(
    ("name", "mode", "sizes", "kind"),
    [
        ("convolve", "full", ((3001,), (2000,)), float),
        ("convolve", "same", ((1500,), (4000,)), int),
        ("correlate", "valid", ((2000,), (5001,)), complex),
        ("correlate", "same", ((90, 80), (40, 33)), float),
        ("fftconvolve", "valid", ((12, 9), (20, 30)), int),
    ],
)
def test_convolutions_by_transforms(name, mode, sizes, kind):
    function = getattr(scipy.signal, name)
    x, y = (
        np.round(rand(*size) * 9).astype(kind) * (1 + 2j if kind is complex else 1)
        for size in sizes
    )
    compiled = barejax.jit(lambda x, y: function(x, y, mode))
    np.testing.assert_allclose(compiled(x, y), function(x, y, mode), atol=1e-8, strict=True)
    assert "fft" in compiled.lower(x, y).as_text("jaxpr")


def test_one_version_convolves_every_length():
    compiled = barejax.jit(lambda x, y: scipy.signal.convolve(x, y, "same"), shapes=("n", "m"))
    for n, m in ((5, 3), (3, 8), (9000, 4096), (700, 9001)):
        want = scipy.signal.convolve(rand(n), rand(m), "same")
        np.testing.assert_allclose(compiled(rand(n), rand(m)), want, atol=1e-10)


def test_integers_that_a_transform_would_round_are_summed():
    x = np.full(3000, 2**25 + 1)
    got = barejax.jit(lambda x: scipy.signal.convolve(x, x))(x)
    np.testing.assert_array_equal(got, np.convolve(x, x))


def test_a_norm_of_an_order_that_comes_at_run_time():
    compiled, x = barejax.jit(lambda x, p: np.linalg.norm(x, p)), rand(9)
    for order in (2.0, 1.0, 0.0, 3.5, -1.0, np.inf, -np.inf):
        np.testing.assert_allclose(compiled(x, order), np.linalg.norm(x, order))


@pytest.mark.parametrize("loop", ["for", "while"])
def test_vmap_of_a_store_under_a_condition_copies_no_array(loop):
    def bubble(w):
        x = w.copy()
        for i in range(1, len(x)):
            if x[i] < x[i - 1]:
                x[i], x[i - 1] = x[i - 1], x[i]
        return x

    def clear(w):
        x, i = w.copy(), 0
        while x[i] < 2:
            x[i] = 0
            i += 1
        return x

    fn, rows = bubble if loop == "for" else clear, rand(3, 1000).astype(np.float32)
    compiled = barejax.jit(jax.vmap(fn))
    np.testing.assert_array_equal(compiled(jnp.asarray(rows)), [fn(row) for row in rows])
    assert "barejax_opaque_call" in compiled.lower(jnp.asarray(rows)).as_text("jaxpr")


@pytest.mark.parametrize("count", [1, 300])
def test_membership_between_signed_and_unsigned_integers_is_exact(count):
    unsigned = np.array([2**60 + 1, 2**64 - 1, 2**63, 7] * count, np.uint64)
    signed = np.array([2**60, -1, -(2**63), 7] * count)
    compiled = barejax.jit(lambda x, y: np.isin(x, y))
    for x, y in ((unsigned, signed), (signed, unsigned)):
        assert compiled(x, y).tolist() == [item in y.tolist() for item in x.tolist()]


@pytest.mark.parametrize("misplaced", [None, 0, 250, 498])
def test_rows_that_are_in_order_or_but_for_one_pair(misplaced):
    def orders(x, y):
        return np.argsort(x, kind="stable"), np.lexsort((y, x))

    x, y = np.arange(500.0) // 2, np.arange(500)
    if misplaced is not None:
        x[misplaced + 1], y[0] = x[misplaced] - 1, 9
    np.testing.assert_array_equal(barejax.jit(orders)(x, y), orders(x, y))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_the_best_few_of_a_long_row(dtype):
    x = awkward((3, 6000), dtype)
    x[1], x[2] = np.sort(x[1]), np.sort(x[2])[::-1]
    for got, want in zip(barejax.jit(lambda x: jax.lax.top_k(x, 50))(x), jax.lax.top_k(x, 50)):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_integers_divide_exactly_in_vectors(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    drawn = np.random.default_rng(0).integers(least, most, 60)
    items = np.array([least, least + 1, most - 1, most, 0, 1, 2, 3, -1, -2, *drawn]).astype(dtype)
    x, y = np.repeat(items, len(items)), np.tile(items, len(items))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(barejax.jit(lambda x, y: divmod(x, y))(x, y), divmod(x, y))
