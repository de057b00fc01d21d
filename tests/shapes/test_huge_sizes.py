"""A size that overflows raises, where it would otherwise wrap."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
import pytest

import barejax


def test_a_count_of_elements_that_overflows_raises_at_its_line():
    @barejax.jit
    def cube(n):
        return np.ones((n, n, n)).sum()

    assert cube(3) == 27
    for n, size in ((2**20, str(2**60)), (2**22, "or more"), (2**32, "or more")):
        with pytest.raises(MemoryError, match=f"{size} is too large") as caught:
            cube(n)
        assert "np.ones" in str(caught.traceback[-1])


def test_a_branch_that_is_not_taken_may_have_any_size():
    @barejax.jit
    def choose(n):
        line = np.arange(n)
        return np.ones((n, n, n)).sum() if n < 10 else 1.0 * line[-1]

    assert (choose(2), choose(2**30)) == (8, 2**30 - 1)


def test_stores_before_a_size_that_is_too_large_are_kept():
    @barejax.jit
    def store(x, n):
        x[0] = 1
        x[1] = np.ones((n, n, n)).sum()

    x = np.zeros(100)
    with pytest.raises(MemoryError):
        store(x, 2**22)
    assert x[:2].tolist() == [1, 0]


@pytest.mark.parametrize(
    "fn",
    [lambda x: jnp.sum(x) * math.log(len(x) ** 4), lambda x: np.sum(x) / len(x) ** 5],
    ids=["int32", "int64"],
)
def test_an_integer_from_sizes_is_exact_or_raises(fn):
    jitted = barejax.jit(fn, shapes=("n",))
    np.testing.assert_allclose(jitted(np.ones(9, np.float32)), fn(np.ones(9)), rtol=1e-6)
    with pytest.raises(OverflowError, match="does not fit in int"):
        jitted(np.ones(100_000, np.float32))


def test_an_empty_argument_can_have_a_huge_axis():
    jitted = barejax.jit(lambda x: len(np.concatenate([x] * 16)) // 2**44, shapes=("n, m",))
    assert jitted(np.empty((2**40 - 1, 0), np.int8)) == 0
    assert jitted(np.empty((2**45, 0), np.int8)) == 32
    with pytest.raises(barejax.Error, match="too large"):  # NumPy refuses it too.
        jitted(np.empty((2**60, 0), np.int8))


def test_sizes_near_every_power_of_two_are_exact_or_raise():
    def sizes(a, b):
        n, m = len(np.arange(a)), len(np.arange(b))
        return (n * m - 5 * n) // (m + 1) + n * n % (m + 3)

    jitted = barejax.jit(sizes)
    for a, b in itertools.product([0, 7, 2**31 + 1, 3_037_000_000, 3_037_000_500, 2**40], repeat=2):
        if max(a * b, a * a) < 2**63:
            assert jitted(a, b) == (a * b - 5 * a) // (b + 1) + a * a % (b + 3)
        else:
            with pytest.raises(OverflowError):
                jitted(a, b)


def test_a_count_of_bins_that_overflows():
    with pytest.raises(MemoryError):
        barejax.jit(lambda v: np.bincount(v))(np.array([2**63 - 1]))
