"""A layer that iterates until its output settles, as one native call, timed beside `jax.jit`."""

import timeit

import jax
import jax.numpy as jnp
import numpy as np

import barejax


@barejax.jit
def iterative_layer(weights, inputs, threshold):
    x = inputs
    while jnp.mean(x) > threshold:
        x = jnp.sin(jnp.dot(weights, x))
    return x


@jax.jit
def iterative_layer_for_xla(weights, inputs, threshold):
    """`jax.jit` cannot take the `while`, so the loop has to be rewritten for it."""
    return jax.lax.while_loop(
        lambda x: jnp.mean(x) > threshold, lambda x: jnp.sin(jnp.dot(weights, x)), inputs
    )


def microseconds(call):
    return min(timeit.repeat(call, number=20, repeat=7)) / 20 * 1e6


def main():
    rng = np.random.default_rng(0)
    weights = rng.random((32, 32), np.float32)
    args = weights / weights.sum(axis=1, keepdims=True), rng.random(32, np.float32), 0.02
    on_device = jax.device_put(args)

    result = iterative_layer(*args)
    np.testing.assert_allclose(result, iterative_layer_for_xla(*on_device), rtol=1e-3)
    print("result ", result[:4], "...")
    ours = microseconds(lambda: iterative_layer(*args))
    theirs = microseconds(lambda: iterative_layer_for_xla(*on_device).block_until_ready())
    print(f"barejax {ours:7.1f} us\njax.jit {theirs:7.1f} us ({theirs / ours:.1f}x as long)")


if __name__ == "__main__":
    main()
