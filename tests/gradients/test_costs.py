"""What a gradient stores and repeats. At these sizes, a quadratic cost would never finish."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.autodiff.checkpoints import reverse_iterations


def grows(function, *arguments):
    return "@barejax_grow" in function.lower(*arguments).as_text("llvm")


def test_one_element_a_trip():
    def running(x, count):
        y = x.copy()
        for i in range(1, count):
            if x[i] > 0:
                y[i] = jnp.sin(y[i - 1]) * x[i]
        return y.sum()

    x = np.random.default_rng(0).uniform(-0.2, 1, 500_000)
    y, by_y, want = x.tolist(), 1.0, []
    for i in range(1, len(x)):
        y[i] = math.sin(y[i - 1]) * y[i] if y[i] > 0 else y[i]
    for i, item in reversed(list(enumerate(x.tolist()))):
        written = i > 0 and item > 0
        want.append(by_y * math.sin(y[i - 1]) if written else by_y)
        by_y = 1 + (by_y * math.cos(y[i - 1]) * item if written else 0)
    np.testing.assert_allclose(barejax.grad(running)(x, len(x)), want[::-1], atol=1e-12)


def test_a_table_filled_by_nested_loops():
    def soft_alignment(a, b, rows):
        table = jnp.full((len(a) + 1, len(b) + 1), 1e9)
        table[0, 0] = 0.0
        for i in range(rows):
            j = 0
            while j < len(b):
                ways = jnp.array([table[i, j], table[i, j + 1], table[i + 1, j]])
                table[i + 1, j + 1] = (a[i] - b[j]) ** 2 - jax.nn.logsumexp(-ways)
                j += 1
        return table[-1, -1]

    a, b, direction = np.random.default_rng(0).normal(size=(3, 1200))
    fn = barejax.value_and_grad(soft_alignment)
    ahead, behind = (fn(a + step * direction, b, len(a))[0] for step in (1e-5, -1e-5))
    np.testing.assert_allclose(fn(a, b, len(a))[1] @ direction, (ahead - behind) / 2e-5, rtol=1e-5)


def test_a_linear_body_with_invariant_factors_needs_no_tape():
    def diffuse(u, w, steps):
        for _ in range(steps):
            u = jnp.tanh(w) @ u
        return u @ u

    u, w = np.ones(20), np.eye(20)
    assert not grows(barejax.grad(diffuse), u, w, 3)
    assert grows(barejax.grad(diffuse, 1), u, w, 3)
    np.testing.assert_allclose(barejax.grad(diffuse)(u, w, 3), 2 * np.tanh(1) ** 6 * u)


def pendulum(state, steps):
    for _ in range(steps):
        speed = state[1] - 1e-3 * jnp.sin(state[0])
        state = jnp.array([state[0] + 1e-3 * speed, speed])
    return state[0]


@pytest.mark.parametrize("states", [1, 32])
def test_checkpoints_give_the_same_gradient_in_fixed_memory(states):
    taped, bounded = barejax.grad(pendulum), barejax.grad(pendulum, checkpoints=states)
    start = np.array([1.0, 0.0])
    assert not grows(bounded, start, 1)
    for steps in (0, 1, 2, 33, 34, 600, 10**6 if states > 1 else 1000):
        np.testing.assert_allclose(bounded(start, steps), taped(start, steps), rtol=1e-7)


@pytest.mark.parametrize(("trips", "states", "repeats"), [(10, 3, 2), (56, 3, 5), (5000, 32, 3)])
def test_checkpoints_repeat_the_fewest_trips(trips, states, repeats):
    advanced = []

    def advance(trip, state):
        jax.debug.callback(lambda: advanced.append(None))
        return [state[0] + 1]

    def retreat(trip, state, in_order):
        return jnp.where((state[0] == trip) & (in_order == trip + 1), trip, -1)

    def reverse(trips):
        return reverse_iterations(advance, retreat, [trips * 0], trips, trips, states)

    assert barejax.jit(reverse, capture="trace")(trips) == 0
    assert len(advanced) == repeats * trips - math.comb(states + repeats, repeats - 1)


def test_a_tape_that_cannot_fit_is_a_memory_error():
    def long(x, items):
        for _ in range(10**9):
            x = jnp.sin(x) + items
        return x.sum()

    with pytest.raises(MemoryError):
        barejax.grad(long)(np.ones(10**5), np.ones(10**5))


def test_reading_an_array_that_grows():
    def total(x, count):
        items = [x[0]]
        for i in range(1, count):
            items.append(0.5 * items[-1] + x[i])
        return np.array(items).sum()

    x = np.ones(2_000_000)
    want = 2 - 0.5 ** np.arange(len(x))[::-1]
    np.testing.assert_allclose(barejax.grad(total)(x, len(x)), want)


def test_running_maxima_of_a_reversed_array():
    def total(x):
        best = jnp.ones(len(x))
        for i in range(len(x)):
            if x[i] >= 0:
                best = best.at[i // 2].max(x[::-1][i])
        return best.sum()

    x = np.tile([0.0, 1.0, 3.0, 2.0], 300_000)
    want = np.tile([0, 0.5, 1, 0], 300_000)  # A tie shares its derivative.
    np.testing.assert_array_equal(barejax.grad(total, shapes=("n",))(x), want)


def test_a_store_that_a_where_chooses():
    def running(x):
        def step(y, i):
            return jnp.where(x[i] > 0.5, y.at[i].set(y[i - 1] * x[i]), y), None

        return jax.lax.scan(step, jnp.ones_like(x), jnp.arange(1, len(x)))[0].sum()

    x = np.random.default_rng(0).random(1_000_000)
    start = jax.grad(running)(np.append(x[:300], 0))[:300]
    slope = barejax.grad(running)(np.concatenate([x[:300], [0], x]))
    np.testing.assert_allclose(slope[:300], start, 1e-5)


def test_a_long_loop_in_a_branch_tapes_only_when_that_is_taken():
    def rare(w, x):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 0:
                for k in range(len(w)):
                    total += math.sin(x[i] * w[k])
        return total

    # A tape with room for every iteration would have 8 TB.
    w, x = np.linspace(0, 1, 10**6), np.zeros(10**6)
    x[5] = 2
    np.testing.assert_allclose(barejax.grad(rare)(w, x), 2 * np.cos(2 * w))
