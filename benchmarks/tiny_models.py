"""Three MLPerf Tiny architectures in int8, with random weights.

They follow TensorFlow Lite's scheme, with a Q31 multiplier and a shift for each output channel, and
so need `x64`. Each function gives a model and an input for it. The models stop at the logits.
"""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import lax

ZERO_POINT = -128  # Of every activation, so the lower clamp is also the ReLU.


def _layer(rng, shape, stride=1, depthwise=False):
    """A dense layer for weights of two axes, and otherwise a convolution."""
    real = rng.standard_normal(shape) * np.sqrt(2 / np.prod(shape[:-1]))
    step = np.abs(real).max(None if len(shape) == 2 else (0, 1, 2)) / 127
    weights = np.round(real / step).astype(np.int8)
    bias = np.round(4 * rng.standard_normal(shape[-1]) / step).astype(np.int32)
    bias -= ZERO_POINT * weights.reshape(-1, shape[-1]).sum(0, dtype=np.int32)
    fraction, exponent = np.frexp(step)
    multiplier, shift = np.round(fraction * 2**31).astype(np.int32), np.int32(30 - exponent)

    def products(x):
        if len(shape) == 2:
            return jnp.dot(x, weights, preferred_element_type=jnp.int32)
        edges = lax.padtype_to_pads(x.shape[1:3], shape[:2], (stride, stride), "SAME")
        return lax.conv_general_dilated(
            jnp.pad(x, [(0, 0), *edges, (0, 0)], constant_values=ZERO_POINT),
            weights,
            (stride, stride),
            "VALID",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=shape[-1] if depthwise else 1,
            preferred_element_type=jnp.int32,
        )

    def layer(x):
        doubled = ((products(x) + bias).astype(jnp.int64) * multiplier) >> shift
        scaled = (doubled.astype(jnp.int32) + 1) >> 1
        return jnp.clip(scaled + ZERO_POINT, -128, 127).astype(jnp.int8)

    return layer


def _separable(rng, inputs, outputs, stride=1):
    return [_layer(rng, (3, 3, 1, inputs), stride, True), _layer(rng, (1, 1, inputs, outputs))]


def _average(x):
    count, total = x.shape[1] * x.shape[2], x.sum((1, 2), dtype=jnp.int32)
    half = jnp.where(total > 0, count // 2, -(count // 2)).astype(jnp.int32)
    return lax.div(total + half, jnp.int32(count)).astype(jnp.int8)


def _chain(rng, layers, shape):
    def model(x):
        for layer in layers:
            x = layer(x)
        return x

    return model, rng.integers(-128, 0, shape, np.int8)


def ds_cnn():
    """Keyword spotting on 49 frames of 10 features: 2.7 million multiply-adds."""
    rng = np.random.default_rng(0)
    layers = [_layer(rng, (10, 4, 1, 64), 2)]
    for _ in range(4):
        layers += _separable(rng, 64, 64)
    return _chain(rng, [*layers, _average, _layer(rng, (64, 12))], (1, 49, 10, 1))


def mobilenet():
    """Visual wake words, MobileNetV1 of width 0.25 at 96 by 96: 7.5 million multiply-adds."""
    rng = np.random.default_rng(0)
    widths = [8, 16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256]
    layers = [_layer(rng, (3, 3, 3, 8), 2)]
    for pair, stride in zip(itertools.pairwise(widths), [1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1]):
        layers += _separable(rng, *pair, stride)
    return _chain(rng, [*layers, _average, _layer(rng, (256, 2))], (1, 96, 96, 3))


def autoencoder():
    """Anomaly detection on 640 features: 0.26 million multiply-adds."""
    rng = np.random.default_rng(0)
    widths = [640, 128, 128, 128, 128, 8, 128, 128, 128, 128, 640]
    return _chain(rng, [_layer(rng, shape) for shape in itertools.pairwise(widths)], (1, 640))
