"""Weights and samples on which the plain scheme would lose much."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from quantization.checks import each, error, normal, under_xla, weights

import barejax


def test_zero_channels_huge_biases_and_dead_layers():
    first, last = weights(8, 4), weights(4, 2)
    first[:, 0], first[:, 1], first[:, 2] = 0, 0, 1e-9
    bias = np.float32([0, 0.7, 3, 0])

    def net(x):
        dead = jax.nn.relu(x @ first - 100)
        return x @ first + 1000 * bias, jax.nn.relu(x @ first + bias) @ last, dead @ last + 0.25

    x = normal(40, 8)
    quantized = barejax.quantize(net, x)
    for actual, exact in zip(under_xla(quantized, x), under_xla(net, x)):
        assert error(actual, exact) < 0.01
    assert "it is 0 on every sample" in str(quantized.report)


def test_outliers_are_left_out_and_features_may_differ_in_scale():
    units = np.float32([1000, 1, 1, 0.001])
    w, x = weights(4, 3) / units[:, None], normal(200, 4) * units
    samples = x.copy()
    samples[[17, 20, 90, 91]] *= 1000
    quantized = barejax.quantize(lambda x: x @ w, samples)
    assert quantized.report.left_out == (17, 20, 90, 91) and "[17, 20" in str(quantized.report)
    unseen = normal(50, 4, seed=1) * units
    assert error(each(quantized, unseen), unseen @ w) < 0.05


@pytest.mark.sweep
def test_channels_of_unequal_range_between_products():
    gains = np.float32(10) ** np.linspace(-2, 2, 8, dtype=np.float32)
    first, last = weights(6, 8) * gains, weights(8, 3) / gains[:, None]

    def net(x):
        return jnp.clip(x @ first, 0, 50) @ last

    unseen = normal(50, 6, seed=1)
    assert error(each(barejax.quantize(net, normal(200, 6)), unseen), each(net, unseen)) < 0.05


def test_the_bias_makes_up_for_rounded_weights():
    w = np.full((200, 1), 0.4 / 127, np.float32)  # Each of these rounds to 0.
    w[0] = 1
    x = 1 + 0.1 * normal(50, 200)
    assert error(each(barejax.quantize(lambda x: x @ w, x), x), x @ w) < 0.01


@pytest.mark.sweep
def test_a_table_spends_its_entries_where_its_function_changes():
    first, last = 30 * weights(4, 16), weights(16, 2)

    def net(x):
        return jnp.tanh(x @ first) @ last

    x = np.random.default_rng(0).integers(-128, 128, (100, 4)).astype(np.float32) / 128
    quantized = barejax.quantize(net, x)
    assert quantized.report.layers[1].error < 0.005


@pytest.mark.sweep
def test_a_sum_of_many_terms_does_not_overflow():
    w, x = np.ones((200_000, 1), np.float32), np.ones((2, 200_000), np.float32)
    x[1] = 0.5
    assert error(each(barejax.quantize(lambda x: x @ w, x), x), x @ w) < 0.05
    quantized = barejax.quantize(lambda x: x @ x, x)
    assert "overflow" in quantized.report.left_in_float[0].reason


def test_a_large_error_is_not_silent():
    w = np.float32([[1], [-1]])
    with pytest.warns(RuntimeWarning, match="off by"):
        barejax.quantize(lambda x: x @ w, 1000 + 0.01 * normal(10, 2))
