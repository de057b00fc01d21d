"""Every way to ask for a derivative, inside and outside compiled code."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax


def root(a):
    return lax.while_loop(lambda r: abs(r * r - a) > 1e-6 * a, lambda r: (r + a / r) / 2, a)


def slope(a):
    return 0.5 / np.sqrt(a)


compiled_root = barejax.jit(root)
POINTS = np.array([0.3, 8.0, 500.0])

SPELLINGS = {
    "barejax.grad": barejax.grad(root),
    "barejax.grad of jit": barejax.grad(compiled_root),
    "jit of grad of jit": barejax.jit(jax.grad(compiled_root)),
    "eager": jax.grad(compiled_root),
    "eager forward": jax.jacfwd(compiled_root),
    "jax.jit": jax.jit(jax.grad(compiled_root)),
    "grad of jax.jit": jax.grad(jax.jit(compiled_root)),
    "jax.checkpoint": jax.grad(jax.checkpoint(compiled_root)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_first_derivative(name):
    np.testing.assert_allclose([SPELLINGS[name](a) for a in POINTS], slope(POINTS), rtol=1e-4)


def test_eager_hessian_and_vmap():
    np.testing.assert_allclose(jax.hessian(compiled_root)(8.0), -0.25 * 8**-1.5, rtol=1e-3)
    np.testing.assert_allclose(jax.vmap(jax.grad(compiled_root))(POINTS), slope(POINTS), rtol=1e-4)


def test_eager_calls_trace_once():
    traces = []

    @barejax.jit
    def counted(a):
        traces.append(None)
        return root(a)

    for a in POINTS:
        jax.grad(counted)(a)
    assert len(traces) == 1


def test_closure_over_a_tracer():
    def scaled(a):
        return barejax.jit(lambda b: root(a * b))(4.0)

    np.testing.assert_allclose(jax.grad(scaled)(9.0), 2 * slope(9.0), rtol=1e-4)


def test_training_loop_that_xla_runs():
    def step(a, _):
        value, gradient = jax.value_and_grad(lambda a: (compiled_root(a) - 3) ** 2)(a)
        return a - 10 * gradient, value

    fitted, losses = jax.jit(lambda a: lax.scan(step, a, length=40))(2.0)
    np.testing.assert_allclose([fitted, losses[0]], [9, (2**0.5 - 3) ** 2], rtol=1e-5)


def test_keys_and_complex_values_pass_through_xla():
    def walk(z, key):
        def trip(state):
            key, draw = jax.random.split(state[1])
            return state[0] * (1.5 + jax.random.uniform(draw)) * z, key

        return abs(lax.while_loop(lambda s: abs(s[0]) < 20, trip, (z, key))[0])

    arguments = jnp.asarray(1 + 0.5j), jax.random.key(0)
    with jax.disable_jit():
        want = jax.grad(walk)(*arguments)
    np.testing.assert_allclose(jax.jit(jax.grad(barejax.jit(walk)))(*arguments), want)


def test_single_precision():
    with jax.enable_x64(False):
        for gradient in (barejax.grad(root), jax.jit(jax.grad(barejax.jit(root)))):
            assert gradient(8.0).dtype == np.float32
            np.testing.assert_allclose(gradient(8.0), slope(8.0), rtol=1e-4)


def test_double_precision_for_one_function():
    with jax.enable_x64(False):
        wide = barejax.jit(root, x64=True)
        got = jax.grad(lambda a: wide(a).astype(np.float32))(8.0)
    np.testing.assert_allclose(got, slope(8.0), rtol=1e-4)


def test_value_aux_pytrees_and_options():
    def loss(params, scale, power):
        value = root(params["a"]) * params["b"] ** power * scale
        return value, {"twice": 2 * value}

    fn = barejax.value_and_grad(loss, (0, 1), has_aux=True, static_argnames="power")
    (value, aux), (params, scale) = fn({"a": 4.0, "b": 3.0}, 0.5, power=2)
    got = [value, aux["twice"], params["a"], params["b"], scale]
    np.testing.assert_allclose(got, [9, 18, 1.125, 6, 18], rtol=1e-4)


def test_pickling():
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(SPELLINGS["barejax.grad"]))(4.0), 0.25, 1e-4
    )


@pytest.mark.parametrize(
    "options", [{"checkpoints": 0}, {"checkpoints": 2.5}, {"checkpoints": True}, {"argnums": "a"}]
)
def test_bad_options(options):
    with pytest.raises(barejax.Error, match=f"{next(iter(options))} must be"):
        barejax.grad(root, **options)
