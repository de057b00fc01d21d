"""Details of Python's and NumPy's that a plausible translation would get wrong."""

import math
import weakref

import jax.numpy as jnp
import numpy as np
import pytest
from against_python import assert_as_undecorated, refused

import barejax


def test_logarithms_are_exact_at_powers_of_their_base():
    def digits(k):
        return int(math.log10(10**k)), int(math.log2(2 ** (3 * k)))

    assert_as_undecorated(digits, [(k,) for k in range(19)])


def test_fsum_is_rounded_once():
    compiled, draw = barejax.jit(lambda x: math.fsum(x), shapes=("n",)), np.random.default_rng(0)
    wild = draw.normal(size=40) * 10.0 ** draw.integers(-30, 30, 40)
    for items in ([1e16, 1, -1e16], [1, 2**-53, 2**-110], [*wild, *-wild[:30]], [1, math.inf]):
        assert compiled(np.array(items, float)) == math.fsum(items)
    with pytest.raises(ValueError, match="fsum"):
        compiled(np.array([math.inf, -math.inf]))


@pytest.mark.filterwarnings("ignore:overflow")
def test_sum_adds_in_the_type_of_its_start():
    assert_as_undecorated(lambda x: (sum(x), sum(x, 0.5)), [(np.int8([100, 100, 90]),)])


def test_flat_and_an_index_without_axes_read_copies():
    def read(a):
        part, row = a.flat[1:4], a[np.array(0)]
        a += 1
        return part, row

    assert_as_undecorated(read, [(np.arange(6.0).reshape(2, 3),)])


def test_flat_assigns_through_any_strides():
    def write(value):
        table = np.zeros((3, 3))
        table.T.flat[1] = value
        table[:, :2].flat[::2] += 5
        return table

    assert_as_undecorated(write, [(2.0,)])


@pytest.mark.parametrize("mode", ["wrap", "reflect", "symmetric"])
def test_pad_by_more_than_a_run_time_size(mode):
    def padded(x, k):
        return np.pad(x[:k], (k + 3, 2), mode)

    assert_as_undecorated(padded, [(np.arange(5.0), k) for k in (1, 2, 4)])


def test_jaxs_pad_wraps_a_symbolic_size():
    compiled = barejax.jit(lambda x: jnp.pad(x, (3, 7), "wrap"), shapes=("n",))
    for x in (np.float32([1, 2]), np.float32([1, 2, 3, 4, 5])):
        np.testing.assert_array_equal(compiled(x), np.pad(x, (3, 7), "wrap"))


def test_a_dead_proxy_in_a_container_that_the_function_reads():
    class Owner:
        pass

    registry = {"owner": weakref.proxy(Owner()), "scales": [weakref.proxy(Owner()), 3.0]}
    assert barejax.jit(lambda x: x * registry["scales"][1])(2.0) == 6


@refused(2.0, match="cannot take a run-time value")
def test_an_array_of_strings_is_assigned_a_number(value):
    labels = np.zeros(2, "U5")
    labels[0] = value  # here


@pytest.mark.parametrize("k", [1, -2, 2**32 + 1, -(2**40) - 1])
def test_a_run_time_shift_or_diagonal_keeps_64_bits(k):
    def shifted(x, k):
        rolled = np.roll(x, k), np.roll(x, (k, 1), (1, 0)), np.roll(x, (k, k), 1), np.roll(x, k, 0)
        return rolled, np.eye(3, k=k), np.triu(x, k), np.tril(x, k)

    assert_as_undecorated(shifted, [(np.arange(15.0).reshape(3, 5), k)])


def test_arrays_with_an_empty_axis_beside_a_symbolic_one():
    calls = [(np.ones((n, 0)), np.ones((n, 0))) for n in (2, 3, 4, 5)]
    assert_as_undecorated(lambda a, b: a + b, calls)
