"""Derivatives through sizes that come from the data, against JAX run eagerly."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import rand

import barejax


def masked(x, k):
    kept = x[x > 0]
    return jnp.sum(kept**2 * jnp.cos(x)[x > 0]) + jnp.sum(jnp.sort(kept) * jnp.arange(len(kept)))


def sliced(x, k):
    part = x[:k] * x[1 : 1 + k]
    return part.sum() + jnp.sum(x[k::2] ** 3) + jnp.append(part, 0.1).max() + x.at[:k].set(part) @ x


def prefixes(x, k):
    total = 0.0
    for i in range(k):
        total += jnp.sin(x[: i + 1]).mean() * x[: i + 1][-1]
    return total


def trail(x, k):
    points = [x]
    for _ in range(k):
        points.append(jnp.tanh(points[-1]) * x)
    return jnp.sum(jnp.stack(points) ** 2)


def growing(x, k):
    items = x[:1]
    for i in range(k):
        if x[i] > 0:
            items = jnp.append(items, items.sum() * x[i])
    return items @ items


def repeated(x, k):
    return jnp.sum(jnp.repeat(x, k) ** 2)


@pytest.mark.parametrize("fn", [masked, sliced, prefixes, trail, growing, repeated])
def test_gradient(fn):
    gradient = barejax.grad(fn, x64=True)
    for x, k in ((rand(7), 4), (-abs(rand(7)), 0), (rand(7, seed=1), 1)):
        with jax.enable_x64():
            want = jax.grad(fn)(jnp.asarray(x), k)
        np.testing.assert_allclose(gradient(x, k), want, rtol=1e-10, atol=1e-14)
    assert gradient.cache_info().compiles == 1


def test_vmap_from_outside():
    compiled, rows = barejax.jit(lambda row: row[row > 0].mean()), abs(rand(3, 5)) - 0.2
    want = [row[row > 0].mean() for row in rows]
    np.testing.assert_allclose(jax.vmap(compiled)(rows), want, rtol=1e-5)


def test_strided_windows_over_symbolic_axes():
    """The padding of this derivative is a formula that JAX takes minutes to compare with zero."""

    def pooled(x):
        return (jax.lax.reduce_window(x, 0.0, jax.lax.add, (3, 2), (2, 3), "SAME") ** 2).sum()

    slope = barejax.jit(barejax.grad(pooled), shapes=("n, m",))
    for shape in (9, 9), (4, 11), (6, 7):
        x = np.float32(rand(*shape))
        np.testing.assert_allclose(slope(x), jax.grad(pooled)(x), rtol=1e-5, atol=1e-5)


def dilated(x):
    spread = jax.lax.pad(x, 1.0, [(0, 0, 2)])
    return (spread**3).sum() + jax.lax.scan(lambda total, y: (total + y * y, None), 0.0, x)[0]


@pytest.mark.parametrize("shapes", [("n",), "auto"])
def test_a_rule_of_jaxs_that_takes_no_axis_which_may_be_empty(shapes):
    slope = barejax.jit(barejax.grad(dilated), shapes=shapes)
    for length in (5, 6, 7, 8, 1):
        x = np.float32(rand(length))
        np.testing.assert_allclose(slope(x), jax.grad(dilated)(x), rtol=1e-5, atol=1e-5)


def test_a_rule_of_jaxs_that_fails_its_own_assertion():
    def spread(x):
        return (jax.lax.reduce_window(x, 0.0, jax.lax.add, (2,), (2,), [(1, 2)], (2,)) ** 2).sum()

    slope = barejax.jit(barejax.grad(spread))
    for length in (5, 6, 7, 8, 1):
        x = np.float32(rand(length))
        np.testing.assert_allclose(slope(x), jax.grad(spread)(x), rtol=1e-5, atol=1e-5)
    with contextlib.suppress(barejax.Error):  # JAX may learn to compare these sizes.
        actual = barejax.jit(barejax.grad(spread), shapes=("n",))(x)
        np.testing.assert_allclose(actual, jax.grad(spread)(x), rtol=1e-5, atol=1e-5)
