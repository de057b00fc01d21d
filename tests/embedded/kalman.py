"""An extended Kalman filter for a pendulum on a cart: four states, of which two are measured."""

import jax
import jax.numpy as jnp
import numpy as np

H = np.float32([[1, 0, 0, 0], [0, 0, 1, 0]])


def pendulum_on_cart(x, u):
    s, c = jnp.sin(x[2]), jnp.cos(x[2])
    push = (u + 0.05 * x[3] ** 2 * s) / 1.1
    turn = (9.8 * s - c * push) / (0.5 * (4 / 3 - 0.1 * c * c / 1.1))
    return x + 0.02 * jnp.array([x[1], push - 0.05 * turn * c / 1.1, x[3], turn])


def step(x, P, z, u):
    F, x = jax.jacfwd(pendulum_on_cart)(x, u), pendulum_on_cart(x, u)
    P = F @ P @ F.T + 1e-3 * jnp.eye(4)
    K = jnp.linalg.solve(H @ P @ H.T + 1e-2 * jnp.eye(2), H @ P).T
    return x + K @ (z - H @ x), (jnp.eye(4) - K @ H) @ P


def arguments(seed):
    root = np.random.default_rng(seed).standard_normal((4, 4), np.float32)
    return [root[0], root @ root.T, root[1, :2].copy(), np.float32(0.5)]
