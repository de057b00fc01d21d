"""Products in loops and branches."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from quantization.checks import INT8, check, each, error, kinds, normal, products, weights

import barejax

W = weights(6, 6)


@pytest.mark.every_jax
def test_a_scan_is_calibrated_over_all_its_iterations():
    inputs = weights(3, 6)

    def rnn(xs):
        step = jax.checkpoint(lambda h, x: (h + jnp.tanh(0.1 * h @ W + x @ inputs) + 1, h))
        return lax.scan(step, jnp.zeros(6), xs)

    assert products(check(rnn, (20, 3), 0.02), normal(20, 3)) == [INT8] * 2


def test_pythons_loops_and_branches():
    @barejax.jit
    def settle(x):
        assert x[0] < 100, "too large"
        for _ in range(20):
            if jnp.abs(x).max() < 1e-3:
                break
            if x.sum() > 1e6:
                x = x @ W.T
            x = 0.5 * x + jnp.tanh(x @ W) * 0.2 + 1
        return x

    x = normal(20, 6)
    quantized = barejax.quantize(settle, x)
    assert error(each(quantized, x), each(settle, x)) < 0.02
    assert sorted(products(quantized, x[0])) == [("float32",) * 3, INT8]
    assert "no sample reaches it" in {x.reason for x in quantized.report.left_in_float}
    np.testing.assert_allclose(jax.jit(quantized)(x[0]), quantized(x[0]), rtol=0.02)
    with pytest.raises(AssertionError, match="too large"):
        quantized(x[0] + 200)


def scanned(x, stack):
    return lax.scan(lambda h, w: (jax.nn.relu(h @ w), h.sum()), x, stack, reverse=True)


def indexed(x, stack):
    return lax.fori_loop(0, 3, lambda k, h: jax.nn.relu(h @ jnp.asarray(stack)[k]), x)


@pytest.mark.parametrize("loop", [scanned, pytest.param(indexed, marks=pytest.mark.sweep)])
def test_stacked_weights_each_get_their_own_scales(loop):
    stack = normal(3, 6, 6) * np.float32([10, 0.1, 1])[:, None, None]
    quantized = check(lambda x: loop(x, stack), (6,), 0.06)
    assert kinds(quantized) == ["dense"] * 3 and quantized.report.weight_bytes == stack.size


def test_a_loop_that_rounding_keeps_from_ending_is_refused():
    identity = np.eye(2, dtype=np.float32)

    def grow(x):
        while jnp.abs(x @ identity).max() < 100:
            x = 1.01 * x @ identity
        return x

    with pytest.raises(barejax.Error, match="has not ended") as raised:
        barejax.quantize(grow, np.float32([[0.1, 0.2]]))
    assert raised.value.location.file == __file__


@pytest.mark.sweep
def test_sizes_that_come_from_the_data_stay_float():
    def positive_mean(x):
        y = x @ W
        kept = y[y > -10]
        return kept.sum() / len(kept) + jnp.ones(len(kept)).sum()

    x = normal(20, 6)
    quantized = barejax.quantize(positive_mean, x)
    assert error(each(quantized, x), each(positive_mean, x)) < 0.01
