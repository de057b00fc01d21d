"""Model libraries work unchanged beside converted code."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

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
