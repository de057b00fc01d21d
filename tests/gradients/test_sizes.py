"""Derivatives through arrays whose sizes are symbolic, or come from the data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from barejax.autodiff import differentiable
from barejax.core.sizes import actual_size, bind_size, retype

X = np.array([0.7, -1.3, 2.1, 0.4, 0.9])
K, M, N = jax.export.symbolic_shape("k, m, n")


def first(x, count):
    if not isinstance(count, jax.core.Tracer):
        return x[:count]
    bind_size(count, K - 1)
    return jnp.take(x, jnp.arange(K - 1))


def prefixes(x):
    def trip(state):
        i, y = state
        return i + 1, y * 0.9 + jnp.sum(jnp.sin(first(y, i)) * first(x, i))

    return lax.while_loop(lambda s: s[0] < 4, trip, (0, x))[1].sum()


def two_sizes_under_one_symbol(x):
    count = jnp.int32(x[2])
    return jnp.sum(first(x, count) ** 3) * jnp.sum(jnp.cos(first(x, count + 1)))


def history(x):
    if jax.config.jax_disable_jit:
        items = jnp.ones(1)
        for i in range(4):
            items = jnp.append(items, jnp.sin(items).sum() * x[i])
        return items

    def sized(items):
        bind_size(actual_size(items, 0), N)
        return retype(items, (N,))

    def trip(state):
        i, items = state[0], sized(state[1])
        return i + 1, retype(jnp.append(items, jnp.sin(items).sum() * x[i]), (M,))

    return sized(lax.while_loop(lambda s: s[0] < 4, trip, (0, retype(jnp.ones(1), (M,))))[1])


def growing(x):
    items = history(x)
    return items @ items


def reverse_twice(fn):
    return jax.grad(lambda x: (jax.grad(fn)(x) ** 2).sum())


@pytest.mark.parametrize("fn", [prefixes, two_sizes_under_one_symbol, growing])
@pytest.mark.parametrize(
    "transform",
    [jax.grad, *(pytest.param(t, marks=pytest.mark.sweep) for t in (jax.hessian, reverse_twice))],
)
def test_sizes_from_data(fn, transform):
    got = barejax.jit(transform(differentiable(fn)), capture="trace")(X)
    with jax.disable_jit():
        np.testing.assert_allclose(got, transform(fn)(jnp.asarray(X)), rtol=1e-9)


def selections(x):
    totals = [x[0]]
    while len(x) > 1:
        x = jnp.sin(x[x > x.mean()]) * x[:1].sum()
        totals.append(x @ (jnp.ones(len(x)) + x))
    return jnp.sum(jnp.array(totals) ** 2)


def test_masks_slices_and_lists_in_python():
    np.testing.assert_allclose(barejax.grad(selections)(X), jax.grad(selections)(jnp.asarray(X)))


def test_results_whose_size_comes_from_the_data():
    def derivatives(fn, x):
        items, pullback = jax.vjp(fn, x)
        return items, pullback(jnp.cos(items))[0], jax.jvp(fn, (x,), (x,))[1]

    got = barejax.jit(lambda x: derivatives(differentiable(history), x), capture="trace")(X)
    with jax.disable_jit():
        for ours, theirs in zip(got, derivatives(history, jnp.asarray(X))):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("checkpoints", [None, 3])
def test_symbolic_length_compiles_once(checkpoints):
    def recurrence(x, a):
        return lax.scan(lambda h, item: (jnp.tanh(a * h + item), h), 0.5, x)[1].sum()

    gradient = barejax.grad(recurrence, (0, 1), checkpoints=checkpoints, shapes=("n", None))
    for size in (5, 1, 0):
        want = jax.grad(recurrence, (0, 1))(X[:size], 0.8)
        for ours, theirs in zip(gradient(X[:size], 0.8), want):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    assert gradient.cache_info().compiles == 1


def test_a_state_that_changes_size_cannot_be_a_checkpoint():
    with pytest.raises(barejax.Error, match=r"test_sizes.py:\d+: .* changes size"):
        barejax.grad(growing, checkpoints=4, capture="trace")(X)


def test_a_size_cannot_differ_between_examples():
    with pytest.raises(barejax.Error, match="differ between the examples"):
        barejax.jit(jax.vmap(lambda k: first(X, k).sum()), capture="trace")(np.arange(3))
