"""Model libraries work unchanged beside converted code."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax

X = np.float32([[4, -1, 2], [0.1, 0.2, -0.3]])


class Scaled(eqx.Module):
    weight: jax.Array

    def shrunk(self, x):
        while jnp.abs(x).sum() > 1:
            x = x / 2
        return x

    def __call__(self, x):
        y = self.weight @ self.shrunk(x)
        return y if y > 0 else 0.1 * y


@eqx.filter_value_and_grad
def loss(model, x):
    return model(x) ** 2


def test_methods_of_an_equinox_module_are_converted():
    model = Scaled(jnp.array([1.0, 2.0, 3.0]))
    mapped = barejax.jit(lambda m, x: jax.vmap(m)(x))(model, X)
    np.testing.assert_allclose(mapped, [model(row) for row in X], rtol=1e-5)
    got, want = barejax.jit(loss)(model, X[0]), loss(model, X[0])
    np.testing.assert_allclose(got[1].weight, want[1].weight, rtol=1e-5)


class Stack(nn.Module):
    @nn.compact
    def __call__(self, x):
        for _ in range(2):
            x = jnp.tanh(nn.Dense(3)(x))
        return x


def test_a_flax_model_in_a_loop_is_traced_once():
    def repeat(params, x):
        for _ in range(20):
            x = Stack().apply(params, x) + 1
        return x

    params = Stack().init(jax.random.key(0), X)
    compiled = barejax.jit(repeat)
    np.testing.assert_allclose(compiled(params, X), repeat(params, X), rtol=1e-4)
    assert compiled.lower(params, X).as_text("jaxpr").count("tanh") == 2


class Folded(nn.Module):
    @nn.compact
    def __call__(self, x):
        y = nn.Dense(3)(x)
        return y if y[0] > 0 else -y


class Damped(nn.Module):
    @nn.compact
    def __call__(self, x):
        for _ in range(2):
            x = Folded()(x)
        shrink = nn.Dense(3)
        x = shrink(x)
        while jnp.abs(x).sum() > 0.01:
            x = 0.2 * shrink(x)
        return x


def test_methods_of_a_linen_module_are_converted():
    params = Damped().init(jax.random.key(0), X[0])
    compiled = barejax.jit(Damped().apply)
    for row in (*X, -X[0]):
        np.testing.assert_allclose(compiled(params, row), Damped().apply(params, row), atol=1e-7)


class MadeInBranch(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3)(x) if x[0] > 0 else x


class DroppedInBranch(nn.Module):
    @nn.compact
    def __call__(self, x):
        drop = nn.Dropout(0.5, deterministic=False)
        return drop(x) if x[0] > 0 else x


@pytest.mark.parametrize(
    ("module", "cause"), [(MadeInBranch, "makes a module"), (DroppedInBranch, "random streams")]
)
def test_the_hidden_state_of_linen_is_refused_in_a_branch(module, cause):
    with pytest.raises(barejax.Error, match=cause) as caught:
        barejax.jit(lambda x: module().apply({}, x, rngs={"dropout": jax.random.key(0)}))(X[0])
    assert caught.value.location.excerpt().endswith("if x[0] > 0 else x")


def test_functions_inside_equinox_containers_are_converted():
    model = eqx.nn.Sequential([eqx.nn.Lambda(lambda v: v if v[0] > 1 else -v)])
    np.testing.assert_array_equal(barejax.jit(jax.vmap(model))(X), [X[0], -X[1]])
