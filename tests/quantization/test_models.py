"""Models from Flax and Equinox, with default options."""

import jax
import jax.numpy as jnp
import pytest
from quantization.checks import INT8, check, normal, products, weights

nn = pytest.importorskip("flax.linen")
eqx = pytest.importorskip("equinox")


@pytest.fixture
def nnx():
    """It uses private parts of JAX, and so cannot be imported under every version."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def applied(module, shape):
    """With weights and statistics that are not at their initial values."""

    def leaf(path, like):
        name, seed = path[-1].key, sum(jax.tree_util.keystr(path).encode())
        if name == "kernel":
            return weights(*like.shape, seed=seed) / (2 if like.ndim == 3 else 1)
        return 0.2 * normal(*like.shape, seed=seed) + (name in ("var", "scale"))

    types = jax.eval_shape(module.init, jax.random.key(0), normal(*shape))
    variables = jax.tree.map_with_path(leaf, types)
    return lambda x: module.apply(variables, x)


def check_model(fn, shape, tolerance=0.04):
    quantized = check(fn, shape, tolerance)
    assert set(products(quantized, normal(*shape))) == {INT8}
    return quantized.report


class Blocks(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu6(nn.BatchNorm(True)(nn.Conv(8, (3, 3))(x)))
        x = nn.avg_pool(x, (2, 2), (2, 2))
        y = nn.silu(nn.Conv(8, (3, 3), feature_group_count=8)(x))
        x = nn.relu(x + nn.BatchNorm(True)(nn.Conv(8, (1, 1))(y)))
        x *= nn.sigmoid(nn.Dense(8)(x.mean((1, 2), keepdims=True)))
        x = nn.leaky_relu(nn.ConvTranspose(4, (3, 3), (2, 2))(x))
        x = nn.max_pool(x, (2, 2), padding="SAME")
        return nn.Dense(5)(x.reshape(1, -1))


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, x):
        mask = nn.make_causal_mask(x[..., 0])
        x += nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x), mask=mask)
        return x + nn.Dense(16)(nn.gelu(nn.Dense(32)(nn.LayerNorm()(x))))


@pytest.mark.sweep
def test_linens_convolutional_blocks_are_all_int8():
    report = check_model(applied(Blocks(), (1, 8, 8, 2)), (1, 8, 8, 2))
    assert not report.left_in_float
    assert {layer.file for layer in report.layers} == {__file__}


@pytest.mark.sweep
@pytest.mark.parametrize(
    "module", [Transformer(), nn.RNN(nn.GRUCell(8)), nn.RNN(nn.OptimizedLSTMCell(8))]
)
def test_linens_sequence_models(module):
    report = check_model(applied(module, (1, 6, 16)), (1, 6, 16))
    assert {layer.file for layer in report.layers} == {__file__}


@pytest.mark.sweep
def test_nnx(nnx):
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        *(nnx.Conv(2, 8, (3, 3), rngs=rngs), nnx.BatchNorm(8, rngs=rngs), nnx.relu),
        *(nnx.Dropout(0.5, rngs=rngs), lambda x: x.mean((0, 1)), nnx.Linear(8, 4, rngs=rngs)),
    )
    model.eval()
    assert not check_model(model, (8, 8, 2)).left_in_float


@pytest.mark.sweep
def test_an_nnx_lstm(nnx):
    parts = nnx.split(nnx.RNN(nnx.LSTMCell(4, 8, rngs=nnx.Rngs(0))))
    check_model(lambda x: nnx.merge(*parts, copy=True)(x), (1, 10, 4))


@pytest.mark.sweep
def test_equinox():
    keys = jax.random.split(jax.random.key(0), 3)
    layers = [
        *(eqx.nn.Conv2d(1, 4, 3, key=keys[0]), eqx.nn.MaxPool2d(2), eqx.nn.Lambda(jax.nn.relu)),
        *(eqx.nn.Conv2d(4, 4, 3, padding=1, key=keys[1]), eqx.nn.AvgPool2d(2, 2)),
        *(eqx.nn.Lambda(jnp.ravel), eqx.nn.MLP(36, 4, 16, 1, jnp.tanh, key=keys[2])),
    ]
    report = check_model(eqx.nn.Sequential(layers), (1, 10, 10))
    assert not report.left_in_float
