"""What `jax.jit` leaves to Python and NumPy keeps its answer in a loop, or with symbolic sizes."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import assert_as_undecorated

import barejax

STAMPS = 1_700_000_000_123 + 250_000_017 * np.arange(6)
SIZES = (5, 6, 7, 8, 70)  # The third is the first that may be symbolic.


def assert_as_in_jax(program, sizes):
    """Without `jit`, JAX leaves the same work to Python and NumPy, and needs no compiling."""
    compiled = barejax.jit(program, semantics="jax")
    for size in sizes:
        x = np.arange(1, size + 1, dtype=np.float32)
        got, want = compiled(x), program(jnp.asarray(x))
        np.testing.assert_allclose(got, want, rtol=1e-5, strict=True)
    return compiled


def stored(a):
    copy = np.zeros_like(a)
    copy[0] = a[1] + a[2]
    return copy[0]


def doubled(a):
    for _ in range(3):
        a = a * 2
    return a[1]


ON_TABLES = {
    "methods": lambda a: a.sum() + a.cumsum()[2] + a.astype(float).max() + a.item(1),
    "views": lambda a: a.reshape(2, 3).T[1, 1] + np.flip(a)[1] + a.flat[2],
    "builtins": lambda a: sum(a) + sorted(a)[2] + min(a[1], 10**13) + (a[0] + 2**32 in a),
    "makers": lambda a: np.full(2, a[1])[0] + np.sort(a)[1] + np.array([a[0], 10**12]).sum(),
    "types": lambda a: isinstance(a, np.ndarray) + 2 * isinstance(a[0], np.int64) + a.itemsize,
    "choice": lambda a: (a if a[0] % 2 else a + 1)[2],
    "store": stored,
    "loop": doubled,
}


@pytest.mark.parametrize("use", ON_TABLES.values(), ids=ON_TABLES)
def test_numpys_work_on_a_counter_keeps_64_bits(use):
    def total(x):
        for i in range(9):
            x = x + np.float32(use(STAMPS + i) % 997)
        return x

    assert_as_in_jax(total, [2])


def test_numpys_work_on_a_size_keeps_64_bits():
    def scaled(x):
        return x * np.float32(sum(use(STAMPS + len(x)) % 997 for use in ON_TABLES.values()))

    assert_as_in_jax(scaled, SIZES[:3])


def test_a_table_that_a_size_picks_keeps_64_bits():
    def scaled(x):
        return x * np.float32((STAMPS, STAMPS + 1)[len(x) % 2][1] % 997)

    assert_as_in_jax(scaled, SIZES[:3])


def test_a_carried_array_keeps_64_bits():
    def fibonacci(x):
        power, times = np.eye(2, dtype=int) * 10**9, np.zeros(9)
        for _ in range(9):
            power, x = power @ np.array([[1, 1], [1, 0]]), x + 1
        for i in range(9):
            times[i], x = 1e9 + i / 8, x + 1
        return x * int(power[0, 0] % 1009) * float(np.diff(times).sum())

    assert_as_in_jax(fibonacci, [2])


def test_a_loop_stays_one_if_only_jax_reads_what_it_stores():
    def simulate(x):
        times = np.zeros(500)
        for i in range(500):
            times[i], x = i / 8, jnp.sin(x)
        return x * jnp.sum(times)

    assert barejax.jit(simulate).lower(1.0).as_text("jaxpr").count("sin") == 1


def compounded(x):
    k, code = 0, 1
    while k < len(x):
        k, code = k + 1, code * 31 + k
    return code % 1000


@pytest.mark.parametrize(
    "number",
    [
        lambda x: 3 ** len(x) % 1000,
        lambda x: math.factorial(len(x)) % 1009,
        lambda x: sum(i**11 for i in range(len(x))) % 1009,
        lambda x: int(math.log(len(x) ** 3, len(x))) + hash(len(x)) + len(set([len(x), 7])),
        compounded,
    ],
)
def test_an_integer_that_follows_from_a_size_is_exact(number):
    assert_as_undecorated(lambda x: number(x), [(np.ones(n),) for n in SIZES])


def test_a_large_multiple_of_a_counter_is_exact():
    def total(x):
        for i in range(13):
            x += (2**62 + i * 2**60) // 2**59 + int((i**3) ** (1 / 3))
        return x

    assert_as_undecorated(total, [(0.5,)])


def test_a_product_in_an_inner_loop_is_exact():
    def series(x):
        total = 0.0
        for k in range(70):
            factorial = 1
            for j in range(1, k + 1):
                factorial *= j
            total += x**k / factorial
        return total

    assert_as_undecorated(series, [(0.5,)])


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, n: [n if i < 79 else x[0] for i in range(80)][7] % 10,
        lambda x, n: ([x[0] * i for i in range(80)] + [n])[-1] % 10,
    ],
)
def test_a_long_comprehension_keeps_the_type_of_each_item(pick):
    arguments = np.ones(2, np.float32), np.int32(123_456_789)
    assert_as_undecorated(pick, [arguments])
    got = barejax.jit(pick, semantics="jax")(*arguments)
    np.testing.assert_array_equal(got, np.int32(9), strict=True)


def test_a_list_of_floats_that_follow_from_a_size_keeps_64_bits():
    def offsets(x):
        return x * np.float32(np.array([1e9 + i / 8 for i in range(len(x))]) - 1e9)

    assert_as_in_jax(offsets, SIZES[:3])


@pytest.mark.parametrize(
    "power",
    [jnp.power, lambda x, k: x ** np.int32(k), lambda x, k: ((x + 0j) ** k).real],
)
def test_the_third_derivative_of_a_counted_power_at_zero(power):
    def series(x):
        total = 0.0
        for k in range(6):
            total += power(x, k) / (k + 1)
        return total

    # Of its terms only x**3 / 4 has one.
    assert barejax.jit(jax.grad(jax.grad(jax.grad(series))))(0.0) == 1.5
