"""Arrays whose sizes come from the data, against NumPy. Each program compiles once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import assert_like_python, like_python, rand, refused

import barejax

X = rand(11)
COUNTS = [(n,) for n in (5, 0, 1, 37, -2)]
SIGNS = [(X,), (-abs(X),), (abs(X),), (np.where(np.arange(11) == 4, 1.0, -1.0),)]
BOUNDS = [(X, i, j) for i in (-20, -3, 0, 2, 11, 15) for j in (-20, -1, 0, 6, 11, 99)]
LABELS = [(np.array(row),) for row in ([3, 1, 3, 0, 1, 3], [2] * 6, [5, 4, 3, 2, 1, 0])]


@like_python(*COUNTS)
def test_creation(n):
    ramp = np.zeros(n) + np.arange(n) * np.ones(n) + np.full((2, n), 3.0)
    return ramp, np.eye(n), np.linspace(0.0, 2.0, n), np.empty((n, 3)).shape, len(ramp[0])


@like_python(*COUNTS[:4])
def test_creation_in_jax(n):
    grid = jnp.ones((n, n + 1)) * jnp.arange(n + 1)
    return grid.ravel(), jnp.tri(n), jnp.tile(jnp.arange(2), n), jnp.pad(jnp.ones(2), (n, 1))


@like_python((0, 10, 3), (10, 0, -4), (5, 5, 1), (7, 2, 1), (-3, 4, 2), (0, 3, 0))
def test_ranges(start, stop, step):
    return np.arange(start, stop, step), np.arange(stop), np.arange(start, stop, 0.75)


@like_python(*BOUNDS)
def test_slices_clamp_as_in_python(x, i, j):
    return x[:j], x[i:], x[i:j], x[i:j:2], x[j:i:-1], x[i:j][1:-1], x[i:j][::-1], x[i:j][-2:]


@like_python(*[(X, i, s) for i in (-4, 0, 7, 30) for s in (-3, -1, 0, 1, 4, 2**62)])
def test_run_time_steps(x, i, step):
    y = x.copy()
    y[i::step] = x[i::step] * 2
    return x[::step], y


@like_python(*[(rand(200), i, j) for _, i, j in BOUNDS])
def test_assigned_slices(x, i, j):
    y = np.zeros((2, 200))
    y[0, i:j] = x[i:j]
    y[1, :j] += x[:j] ** 2
    y[1][i:] = 1.5
    part = x[i:j]
    part[1:] = 7.0
    return y


@like_python((X, 2, 4), (X, 0, 0), (X, 5, 6), (X, 8, 6))
def test_different_symbols_agree_at_run_time(x, i, k):
    return x[:k] + x[i : i + k], x[:k] @ np.ones(k), np.stack([x[:k], np.arange(k), x[i:][:k]])


@like_python((X, 1), (X, 11), (X, 3))
def test_a_size_of_one_broadcasts(x, k):
    return x[:k] + x


@like_python((X, 2), (X, 3))
def test_unpacking(x, k):
    first, second = x[:k][: 2**40]
    return first - second


@like_python(*SIGNS)
def test_masks(x):
    mask, y = x > 0, np.zeros(11)
    y[mask] = x[mask] ** 2
    y[~mask] += x[x <= 0]
    return x[mask] * y[mask], x[x > 0] - y[x > 0], x[mask].sum(), np.sort(x[mask]), x[mask].size


@like_python(*SIGNS)
def test_operations_that_need_an_item(x):
    kept = x[x > 0]
    return kept.max(), kept.mean(), kept.argmin(), np.median(kept), np.roll(kept, 1), np.ptp(kept)


@like_python(*SIGNS)
def test_items_of_a_selection(x):
    kept = x[x > 0]
    kept[0] += 1
    return kept[-1], kept[np.argsort(kept)], max(kept), kept


@like_python(*SIGNS)
def test_operations_that_take_an_empty_array(x):
    kept = x[x > 0]
    total = 0.0
    for i, item in enumerate(kept):
        total += i * item
    return np.diff(kept), np.cumsum(kept), kept[np.argsort(kept)], kept[kept > 0.5], total


@like_python((rand(4, 3),), (-abs(rand(4, 3)),))
def test_masks_of_matrices(a):
    b = a.copy()
    b[a[:, 0] > 0] = 2 * a[a[:, 0] > 0]
    b[a > 0.5] = -a[a > 0.5]
    return a[a > 0], a[:, a[0] > 0], a[a[:, 1] > 0, 1:], b, np.nonzero(a > 0), np.argwhere(a > 0)


@like_python(*SIGNS)
def test_positions(x):
    (places,) = np.where(x > 0)
    return (
        (places, x[places], np.flatnonzero(x > 0), (x > 0).nonzero()),
        (np.compress(x > 0, x), np.extract(x > 0, x), np.delete(x, places)),
        np.trim_zeros(np.maximum(x, 0)),
    )


@like_python(*LABELS)
def test_unique(labels):
    pairs = np.stack([labels // 2, labels % 2], axis=1)
    return np.unique(labels, True, True, True), np.unique(pairs, axis=0), np.bincount(labels)


@like_python((np.array([1.0, np.nan, -0.0, np.nan, 0.0, 1.0]),), (np.arange(6.0),))
def test_unique_floats(x):
    return np.unique(x), np.unique(x[x > 2], return_counts=True), np.unique(x, equal_nan=False)


@pytest.mark.sweep
@like_python(*LABELS)
def test_sets(a):
    b = a[::2] + 1
    return np.union1d(a, b), np.intersect1d(a, b), np.setdiff1d(a, b), np.setxor1d(a, b)


@like_python(*[(*labels, n) for labels in LABELS for n in (0, 3, -1)])
def test_repeat(labels, n):
    return np.repeat(labels * 1.5, labels), labels.repeat(n), np.repeat(np.eye(2), n, axis=1)


@like_python(*[(rand(12), n) for n in (3, 1, 12, 5, 0)])
def test_reshape(x, n):
    return x.reshape(n, -1).sum(axis=0), np.reshape(x, (12 // n, n)), x[: 2 * n].reshape(-1, 2)


@like_python(*SIGNS)
def test_signals(x):
    kept, kernel = x[x > 0], np.array([1.0, 2.0, 4.0, 3.0])
    modes = "full", "same", "valid"
    return (
        [np.convolve(kept, kernel, mode) for mode in modes],
        [np.correlate(kept, kernel, mode) for mode in modes],
        np.interp(np.array([-1.0, 0.3, 9.0]), np.cumsum(kept), kept),
    )


@like_python(*[(rand(5, 5) + 4 * np.eye(5), rand(5), k) for k in (3, 0, 1, 5)])
def test_linear_algebra(a, b, k):
    return np.linalg.solve(a[:k, :k], b[:k]), np.linalg.norm(b[:k])


@like_python(*[(n,) for n in (9, 2, 0)])
def test_random_numbers(n):
    key = jax.random.key(1)
    return jax.random.normal(key, (n, 2)), jax.random.permutation(key, n)


def test_functional_updates():
    def updates(x, k):
        x = jnp.asarray(x)
        return x.at[:k].add(x[:k]), x.at[x > 0].set(x[x > 0] * 2), x.at[k::2].multiply(3.0)

    assert_like_python(updates, [(X, k) for k in (0, 4, -2, 50)])


@like_python((rand(40, 40),))
def test_sizes_that_change_with_each_trip(a):
    a = a @ a.T + 40 * np.eye(40)
    low = np.zeros((40, 40))
    for j in range(40):
        low[j, j] = np.sqrt(a[j, j] - low[j, :j] @ low[j, :j])
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
    return low


@like_python(*[(n,) for n in (100, 2, 3, 0)])
def test_sieve(n):
    is_prime = np.ones(n, bool)
    is_prime[:2] = False
    for i in range(2, n):
        if is_prime[i]:
            is_prime[i * i :: i] = False
    return np.flatnonzero(is_prime)


@like_python(*[(X, k) for k in (3, 0, -1)])
def test_branches_of_different_sizes(x, k):
    part = x[:k] if k > 0 else np.ones(2) if k else x[x > 0]
    return part, len(part)


def test_a_jitted_function_is_called_twice():
    def twice(x):
        above = jax.jit(lambda v, limit: v[v > limit])
        first, second = above(x, -9.0), above(x, 0.5)
        return first, second, first.sum()

    got = barejax.jit(twice, x64=True)(X)
    for ours, theirs in zip(got, (X, X[X > 0.5], X.sum())):
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("shapes", [("n",), "auto"])
def test_beside_symbolic_arguments(shapes):
    def above(x):
        return x[x > 0], np.unique(np.round(x)), x[: (x > 0).sum()].sum()

    sizes = (9, 0, 1, 33, 5, 6, 7, 8)
    compiled = assert_like_python(above, [rand(n) for n in sizes], shapes=shapes)
    assert compiled.cache_info().compiles <= (1 if shapes != "auto" else 4)


def test_auto_keeps_the_length_of_an_fft():
    compiled = assert_like_python(lambda x: np.fft.fft(x), [rand(n) for n in (2, 3, 4)])
    assert "an FFT of a fixed length" in compiled.explain_shapes()


@pytest.mark.parametrize("n", [2**41, 2**62, 2**39, 2**32])
def test_an_absurd_size_raises(n):
    square = barejax.jit(lambda n: jnp.ones((n, n)), x64=True)
    with pytest.raises(MemoryError):
        square(n)
    assert square(2).shape == (2, 2)


@like_python((-5, 0), (-5, 2), (2**50, 0), (3, 2))
def test_nothing_is_hoisted_above_its_check(n, trips):
    total = 0.0
    for i in range(trips):
        total += np.cumsum(np.sin(np.ones(n) * np.arange(n)))[i]
    return total


@like_python((rand(3), 10**7, 0), (rand(3), 10**7, 1), (rand(3), 3, 2))
def test_a_mismatch_is_found_before_any_read(x, n, trips):
    total, long, short = 0.0, np.arange(n) * 1.0, x[x < 9]
    for i in range(trips):
        total += np.cumsum(long * short)[i]
    return total


@refused(rand(3, 4), match="differ between the examples")
def test_a_size_cannot_differ_under_vmap(a):
    return jax.vmap(lambda row: row[row > 0])(a)  # here


@like_python(*[(np.arange(4.0), k, j) for k, j in ((1, 3), (3, 1), (1, 0), (2, 2), (2, 3))])
def test_a_size_of_one_broadcasts_to_another_from_the_data(x, k, j):
    total = x[:k] + x[x < j]
    x[:k] = x[x > 2]
    return total
