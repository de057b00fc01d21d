"""A pole balanced on a cart, and a small network that learns to keep it up."""

import jax
import jax.numpy as jnp

GRAVITY, CART_MASS, POLE_MASS, HALF_LENGTH = 9.8, 1.0, 0.1, 0.5
MAX_FORCE, DT = 10.0, 0.02


def physics(state, force):
    """The position, speed, angle and angular speed, one time step later."""
    _, speed, angle, spin = state
    sin, cos, mass = jnp.sin(angle), jnp.cos(angle), CART_MASS + POLE_MASS
    push = (force + POLE_MASS * HALF_LENGTH * spin**2 * sin) / mass
    turn = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / mass))
    shift = push - POLE_MASS * HALF_LENGTH * turn * cos / mass
    return state + DT * jnp.array([speed, shift, spin, turn])


def network(weights, state):
    hidden = jnp.tanh(state @ weights["hidden"])
    return MAX_FORCE * jnp.tanh(hidden @ weights["output"])


def cost(weights, state):
    def step(state, _):
        state = physics(state, network(weights, state))
        return state, jnp.log1p(state**2 @ jnp.array([1.0, 0.1, 10.0, 0.1]))

    return jax.lax.scan(step, state, length=100)[1].mean()


def train(steps=300, seed=0):
    """Adam, on the gradient of the cost through the simulation itself."""
    first, second, starts = jax.random.split(jax.random.key(seed), 3)
    weights = {
        "hidden": 0.5 * jax.random.normal(first, (4, 32)),
        "output": 0.01 * jax.random.normal(second, (32,)),
    }

    def update(carry, count):
        weights, mean, square = carry
        states = jax.random.uniform(jax.random.fold_in(starts, count), (32, 4), minval=-1)
        states *= jnp.array([1.0, 0.5, 0.25, 0.5])
        slope = jax.grad(lambda w: jax.vmap(cost, (None, 0))(w, states).mean())(weights)
        # A fallen pole is chaotic, so only the gradient's direction can be trusted.
        length = jnp.sqrt(sum(jnp.sum(g**2) for g in slope.values()))
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g / length, mean, slope)
        square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * (g / length) ** 2, square, slope)
        rate = 0.03 * (1 - count / steps)
        weights = jax.tree.map(
            lambda w, m, s: w - rate * m / (s**0.5 + 1e-8), weights, mean, square
        )
        return (weights, mean, square), None

    zeros = jax.tree.map(jnp.zeros_like, weights)
    return jax.lax.scan(update, (weights, zeros, zeros), jnp.arange(steps))[0][0]
