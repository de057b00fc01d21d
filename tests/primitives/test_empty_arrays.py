"""Axes of size 0 that are known when compiling, beside axes and results that are not empty."""

import jax
import jax.numpy as jnp
import numpy as np
from against_xla import check
from jax import lax

X = np.arange(6, dtype=np.float32).reshape(2, 3)
NOTHING = np.zeros((2, 0), np.float32)


def test_loops_over_empty_rows():
    def step(total, rows):
        return total + rows[0].sum() + rows[1].sum(), (rows[0][:0], rows[1], total)

    def scaled(x, counts):
        return lax.scan(lambda total, row: (total * row[1] + row[0], row[1]), 1.0, (x, counts))[0]

    def fn(x, nothing):
        grads = jax.grad(scaled, (0, 1), allow_int=True)(x[0], x[1].astype(int))
        return lax.scan(step, 0.0, (x, nothing)), lax.scan(step, 1.0, (x[:0], nothing[:0])), grads

    check(fn, X, NOTHING)


def test_empty_operands_of_results_that_are_not():
    def fn(x, nothing):
        no_channels = lax.conv(nothing[..., None], nothing[..., None], (1,), "VALID")
        return (
            (nothing @ nothing.T, nothing.sum(1), nothing.prod(), no_channels),
            (
                jnp.concatenate([nothing, x, nothing], 1),
                lax.pad(nothing, 2.0, [(0, 0, 1), (1, 2, 3)]),
            ),
            (lax.dynamic_update_slice(x, nothing, (0, 3)), x.at[:, nothing[0].astype(int)].add(1)),
            lax.reduce_window(nothing, 0.0, lax.add, (1, 2), (1, 1), ((0, 0), (2, 1))),
            (jnp.split(x, [0, 3], 1), lax.top_k(x, 0), jnp.sort(nothing), jnp.cumsum(nothing, 0)),
        )

    check(fn, X, NOTHING)
