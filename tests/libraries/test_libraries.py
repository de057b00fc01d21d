"""Programs written with other JAX libraries compile unchanged, and match `jax.jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_same, reference

import barejax

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

_rng = np.random.default_rng(0)
INPUTS, TARGETS = _rng.standard_normal((2, 6, 3), np.float32)


def check(fn, *args, tolerance=1e-4):
    assert_same(barejax.jit(fn)(*args), reference(fn)(*args), tolerance)


def filled(shapes):
    """Random parameters, without the cost of running each initializer."""
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: rng.standard_normal(x.shape, np.float32) / 2, shapes)


def test_equinox_training_step():
    import equinox as eqx

    model = eqx.filter_eval_shape(eqx.nn.MLP, 3, 3, 8, 2, key=jax.random.key(0))
    shapes, static = eqx.partition(model, lambda x: isinstance(x, jax.ShapeDtypeStruct))

    def loss(model, x, y):
        return jnp.mean((jax.vmap(model)(x) - y) ** 2)

    def step(params, x, y):
        value, grads = eqx.filter_value_and_grad(loss)(eqx.combine(params, static), x, y)
        return value, eqx.apply_updates(params, jax.tree.map(lambda g: -0.1 * g, grads))

    check(step, filled(shapes), INPUTS, TARGETS)


def test_equinox_run_time_error():
    import equinox as eqx

    root = barejax.jit(lambda x: jnp.sqrt(eqx.error_if(x, x < 0, "a negative argument")))
    assert root(np.float32(4)) == 2
    with pytest.raises(Exception, match="a negative argument"):
        root(np.float32(-4))


def test_optax_steps():
    import optax

    schedule = optax.warmup_cosine_decay_schedule(0.0, 0.1, 2, 10)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))

    def train(weights, x, y):
        def loss(weights):
            return optax.softmax_cross_entropy_with_integer_labels(x @ weights, y.argmax(1)).mean()

        def step(carry, _):
            weights, state = carry
            updates, state = optimizer.update(jax.grad(loss)(weights), state, weights)
            return (optax.apply_updates(weights, updates), state), loss(weights)

        return jax.lax.scan(step, (weights, optimizer.init(weights)), length=5)

    check(train, INPUTS[:3], INPUTS, TARGETS)


def test_flax_training_step():
    import flax.linen as nn

    class Network(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.max_pool(nn.relu(nn.Conv(4, (3, 3))(x)), (2, 2), (2, 2))
            x = nn.Dropout(0.25, deterministic=False)(nn.LayerNorm()(x))
            return nn.Dense(3)(x.reshape(x.shape[0], -1))

    network, key = Network(), jax.random.key(0)
    images = np.random.default_rng(2).standard_normal((6, 6, 6, 2), np.float32)

    def step(params, x, y, key):
        def loss(params):
            return jnp.mean((network.apply(params, x, rngs={"dropout": key}) - y) ** 2)

        return jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(loss)(params))

    check(step, filled(jax.eval_shape(network.init, key, images)), images, TARGETS, key)


def oscillator(solver):
    import diffrax

    def final_position(damping):
        term = diffrax.ODETerm(lambda t, y, c: jnp.stack([y[1], -jnp.sin(y[0]) - c * y[1]]))
        controller = diffrax.PIDController(rtol=1e-6, atol=1e-8)
        start = jnp.array([1.0, 0.0])
        solution = diffrax.diffeqsolve(
            term, solver, 0.0, 3.0, 0.1, start, damping, stepsize_controller=controller
        )
        return solution.ys[-1, 0], solution.stats["num_steps"]

    with jax.enable_x64():
        check(jax.value_and_grad(final_position, has_aux=True), np.float64(0.3), tolerance=1e-8)


def test_diffrax_adaptive_solve_and_its_gradient():
    import diffrax

    oscillator(diffrax.Tsit5())


@pytest.mark.sweep
def test_diffrax_implicit_solve_and_its_gradient():
    import diffrax

    oscillator(diffrax.Kvaerno3())


def test_optimistix_root_find():
    import optimistix as optx

    def root(target):
        def residual(y, target):
            return y**3 + jnp.flip(y) / 2 + y - target

        return optx.root_find(residual, optx.Newton(1e-5, 1e-5), jnp.ones(3), target).value

    check(root, INPUTS[0])


def test_blackjax_nuts_step():
    import blackjax

    nuts = blackjax.nuts(lambda x: -0.5 * jnp.sum((x - 1) ** 2 * jnp.arange(1, 4)), 0.2, np.ones(3))

    def step(key, position):
        state, info = nuts.step(key, nuts.init(position))
        return state, info.num_integration_steps, info.acceptance_rate

    check(step, jax.random.key(0), INPUTS[0])
