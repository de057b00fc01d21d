"""Tracks a point in the plane from noisy positions, some of them missing and some wild."""

import jax.numpy as jnp
import numpy as np

ACCELERATION = 1.0  # How hard the point may turn, as a standard deviation.
GATE = 16.0  # A position more than four standard deviations off is ignored.


def kalman(positions, dt, noise):
    """The position and velocity after each measurement, and how many measurements were used."""
    assert noise > 0, "the noise must be positive"
    move = jnp.eye(4) + dt * jnp.eye(4, k=2)
    kick = ACCELERATION * jnp.vstack([dt**2 / 2 * jnp.eye(2), dt * jnp.eye(2)])
    state, covariance = jnp.zeros(4), 1e3 * jnp.eye(4)
    track = np.zeros((positions.shape[0], 4), np.float32)
    used = 0
    for i in range(positions.shape[0]):
        state = move @ state
        covariance = move @ covariance @ move.T + kick @ kick.T
        surprise = positions[i] - state[:2]
        spread = covariance[:2, :2] + noise**2 * jnp.eye(2)
        if surprise @ jnp.linalg.solve(spread, surprise) < GATE:  # False for a NaN too.
            gain = jnp.linalg.solve(spread, covariance[:2]).T
            state = state + gain @ surprise
            covariance = covariance - gain @ spread @ gain.T
            used += 1
        track[i] = state
    return track, used
