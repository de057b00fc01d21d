"""The function in explorer.png: `barejax explore settle.py:settle`, with line 10 chosen."""

import jax.numpy as jnp


def settle(w, x, threshold):
    """Applies a layer until its output calms down."""
    steps = 0
    while jnp.mean(jnp.abs(x)) > threshold:
        hidden = jnp.tanh(w @ x)
        x = 0.5 * hidden + 0.1 * jnp.sin(x)
        steps += 1
    scores = jnp.exp(jnp.outer(x, x) - x.max())
    weights = scores / scores.sum(axis=0)
    return weights @ x, steps
