"""Custom rules that close over variables, against eager `jax.grad`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax


def scaled_backward(x, k):
    factor = k * jnp.cos(jax.lax.stop_gradient(x))

    @jax.custom_vjp
    def same(v):
        return v

    same.defvjp(lambda v: (v, None), lambda _, g: (g * factor,))
    return jnp.sin(same(x))


def rule_in_a_loop(x, k):
    factor = k * 2

    @jax.custom_jvp
    def scale(v):
        return v * v * factor

    scale.defjvp(lambda vs, ts: (scale(*vs), ts[0] * vs[0] * factor * 1.5))
    while x < 30:
        x = scale(x)
    return x


def rebound_variable(x, _):
    for k in (2.0, 3.0):

        @jax.custom_jvp
        def first(v):
            return v * k

        @jax.custom_vjp
        def second(v):
            return v * k, 3

        first.defjvp(lambda vs, ts: (vs[0] * k, ts[0] * k))
        second.defvjp(lambda v: ((v * k, 3), None), lambda _, g: (g[0] * k,))
        x = jnp.sin(second(first(x))[0])
    return x


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def fixed_point(step, parameters, start):
    new, old = step(parameters, start), start
    while abs(new - old) > 1e-12:
        new, old = step(parameters, new), new
    return new


def _forward(step, parameters, start):
    point = fixed_point(step, parameters, start)
    return point, (parameters, point)


def _backward(step, residuals, seed):
    def adjoint(packed, u):
        parameters, point, seed = packed
        return seed + jax.vjp(partial(step, parameters), point)[1](u)[0]

    parameters, point = residuals
    u = fixed_point(adjoint, (parameters, point, seed), seed)
    return jax.vjp(lambda p: step(p, point), parameters)[1](u)[0], None


fixed_point.defvjp(_forward, _backward)


def equilibrium(w, data):
    bias = data / 2
    return fixed_point(lambda w, z: jnp.tanh(w * z + bias), w / 8, 0.0)


@pytest.mark.parametrize("fn", [scaled_backward, rule_in_a_loop, rebound_variable, equilibrium])
def test_first_order(fn):
    want = jax.grad(fn)(1.3, 2.0)
    np.testing.assert_allclose(barejax.grad(fn)(1.3, 2.0), want)
    np.testing.assert_allclose(jax.grad(barejax.jit(fn))(1.3, 2.0), want)


@pytest.mark.parametrize("by", [0, 1])
def test_second_order(by):
    def twice(fn):
        return jax.grad(jax.grad(fn), by)

    fn = (rule_in_a_loop, scaled_backward)[by]
    np.testing.assert_allclose(barejax.jit(twice(fn))(1.3, 2.0), twice(fn)(1.3, 2.0))


@pytest.mark.parametrize("fn", [rule_in_a_loop, equilibrium])
def test_a_rule_cannot_leave_out_what_its_function_depends_on(fn):
    with pytest.raises(barejax.Error, match=r"test_closures\.py.*closes over"):
        barejax.grad(fn, argnums=(0, 1))(1.3, 2.0)


def test_rule_that_indexes_a_constant_residual():
    @jax.custom_vjp
    def scaled(x, table):
        return x * table[1]

    scaled.defvjp(
        lambda x, table: (x * table[1], table),
        lambda table, g: (g * table[g.astype(int)], None),
    )

    def loss(x):
        while x < 1:
            x = x + 1
        return scaled(x, np.array([0.0, 3.0]))

    assert barejax.grad(loss)(0.5) == 3
