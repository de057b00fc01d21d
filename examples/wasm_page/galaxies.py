"""Two galaxies that pass close and tear tails from each other. Stars feel only the two cores."""

import jax.numpy as jnp

DT, SOFTENING = 0.005, 0.15


def pull(x, y):
    """The acceleration of each body. The first two are the cores, of mass one."""
    dx, dy = x[:2, None] - x, y[:2, None] - y
    strength = 1 / jnp.sqrt(dx**2 + dy**2 + SOFTENING**2) ** 3
    return (strength * dx).sum(0), (strength * dy).sum(0)


def advance(bodies, duration):
    """`bodies` has a row each for x, y and their speeds."""
    x, y, vx, vy = bodies
    while duration > 0:
        dt = min(DT, duration)
        x, y = x + dt / 2 * vx, y + dt / 2 * vy
        ax, ay = pull(x, y)
        vx, vy = vx + dt * ax, vy + dt * ay
        x, y = x + dt / 2 * vx, y + dt / 2 * vy
        duration -= dt
    return jnp.stack([x, y, vx, vy])
