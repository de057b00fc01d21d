"""Each kind of layer against the float function, and bit for bit against XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from quantization.checks import INT8, check, equations, kinds, normal, products, weights

IMAGES = "NHWC", "HWIO", "NHWC"


def conv(x, kernel, stride=1, padding="SAME", **options):
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=IMAGES, **options
    )


@pytest.mark.every_jax
def test_a_convolutional_net_has_only_integers_and_the_promised_forms():
    first, depthwise, head = weights(3, 3, 2, 4), weights(3, 3, 1, 4), weights(3, 8)
    mean, variance, gain = normal(4), np.exp(normal(4, seed=1)), normal(4, seed=2)

    def net(x):
        x = (conv(x, first) - mean) * lax.rsqrt(jnp.asarray(variance)) * gain
        x = jax.nn.relu6(x + 0.5)
        y = jax.nn.relu(x - conv(x, depthwise, feature_group_count=4))
        x = jnp.concatenate([x, jax.nn.silu(y)], -1)
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")
        return x.mean((1, 2)) @ jnp.asarray(head).T

    quantized = check(net, (1, 5, 5, 2), 0.03, "int8")
    assert kinds(quantized) == [
        *("conv", "conv", "subtract", "table", "concatenate", "max pool", "sum", "dense")
    ]
    assert not quantized.report.left_in_float
    assert quantized.report.weight_bytes == first.size + depthwise.size + head.size
    x = np.zeros((1, 5, 5, 2), np.int8)
    found = equations(quantized, x)
    assert products(quantized, x) == [INT8] * 3
    assert {y.aval.dtype.name for x in found for y in x.invars} == {"int8", "int32"}
    paddings = [x.params["padding"] for x in found if x.primitive.name == "conv_general_dilated"]
    assert paddings == [((0, 0), (0, 0))] * 2


def test_attention_multiplies_in_int8_and_keeps_softmax_in_float():
    query, key, value = (weights(8, 2, 4, seed=k) for k in range(3))

    def attend(x):
        q, k, v = (jnp.einsum("td,dhk->thk", x, w) + 0.5 for w in (query, key, value))
        scores = jnp.einsum("thk,shk->hts", q, k) / 2
        scores = jnp.where(jnp.tri(5, dtype=bool), scores, -1e9)
        return jnp.einsum("hts,shk->thk", jax.nn.softmax(scores), v)

    quantized = check(attend, (5, 8), 0.04)
    assert products(quantized, normal(5, 8)) == [INT8] * 5
    assert any("exp" in x.kind and x.reason for x in quantized.report.left_in_float)


def between(middle, inputs=12, outputs=12):
    first, last = weights(6, inputs), weights(outputs, 3)
    return lambda x: middle(x @ first) @ last


SLOPES = normal(12)
MIDDLES = {
    "gate": lambda h: h * jax.nn.sigmoid(h[:, ::-1]),
    "gelu": jax.nn.gelu,
    "softplus": jax.nn.softplus,
    "elu": jax.nn.elu,
    "hard sigmoid": jax.nn.hard_sigmoid,
    "negated clip": lambda h: 1 - 2 * jnp.clip(h, -1, 0.5),
    "clamp": lambda h: lax.clamp(-1.0, h, 2.0),
    "bias across a transpose": lambda h: jax.nn.relu(h.T + SLOPES[:, None]).T,
    "bias for each row": lambda h: h + normal(4, 12),
    "scale after a table": lambda h: jnp.tanh(h) * (SLOPES * (SLOPES > 0)) + SLOPES,
    "split": lambda h: jnp.concatenate(jnp.split(h, [5], 1)[::-1], 1),
    "pad": lambda h: jnp.pad(h[:, 2:], [(0, 0), (1, 1)], constant_values=5.0),
    "stack": lambda h: jnp.stack([h[0], h[3]]),
    "gather": lambda h: h[np.array([3, 0, 0])],
    "maximum": lambda h: jnp.maximum(h[:2], h[2:]),
    "centre": lambda h: h - h.mean(0),
    "half precision": lambda h: h.astype(jnp.bfloat16).astype(jnp.float32),
}


@pytest.mark.parametrize(
    "name", [x if x == "gate" else pytest.param(x, marks=pytest.mark.sweep) for x in MIDDLES]
)
def test_what_lies_between_products_stays_int8(name):
    assert not check(between(MIDDLES[name]), (4, 6), 0.05, "int8").report.left_in_float


@pytest.mark.sweep
@pytest.mark.parametrize(
    "middle",
    [
        lambda h: jax.nn.standardize(h),
        lambda h: jnp.where(np.arange(4)[:, None] < 3, h, -1e9).max(0),
        lambda h: (h + np.float32([[0], [0], [0], [-1e9]])).max(0),
        lambda h: jnp.where(h > 0, h, SLOPES * h),
        lambda h: jnp.take(h, np.array([0, 9]), 0, fill_value=2.0),
        jnp.sort,
    ],
)
def test_what_int8_would_spoil_stays_float(middle):
    assert check(between(middle), (4, 6), 0.05).report.left_in_float


@pytest.mark.sweep
@pytest.mark.parametrize(
    "fn",
    [
        lambda x: conv(x, weights(3, 2, 2, 6), 2, feature_group_count=2),
        lambda x: conv(x, weights(2, 2, 4, 3), 1, [(2, -1), (0, 3)], rhs_dilation=(2, 1)),
        lambda x: conv(x, weights(3, 3, 4, 2), 1, [(2, 1), (1, 1)], lhs_dilation=(2, 3)),
        lambda x: lax.conv(x, weights(3, 5, 2, 2), (1, 1), "SAME") + normal(3, 1, 1),
        lambda x: jnp.einsum("wco,nhwc->nwoh", weights(6, 4, 3), x) * normal(6, 3, 1),
        lambda x: jnp.einsum("nhwc,cow->nho", x, weights(4, 3, 6)) + normal(3),
        lambda x: jnp.einsum("nhwc,nhvc->hvw", x, x[:, :, :3] + 1),
    ],
)
def test_products_of_every_layout(fn):
    scales = np.float32([1, 1, 1, 100])
    check(lambda x: fn(jnp.abs(x) - 0.3), (2, 5, 6, 4), 0.03, "int8")
    check(lambda x: fn(x * scales + 1), (2, 5, 6, 4), 0.05)


def test_the_last_sums_become_floats_without_being_rounded():
    w = np.float32([[127, 1], [1, 127]])
    quantized = check(lambda x: x @ w, (2,), 0.05)
    assert "mulhi" not in {x.primitive.name for x in equations(quantized, normal(2))}
