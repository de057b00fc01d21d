"""Networks give XLA's bits on each chip, in little RAM."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from embedded import chips, networks
from jax import lax

import barejax

DTYPES = ["int8", "float32", "int8", "uint8", "int8", "int16"]
CHIPS = ["cortex-m4", "helium", "rvv", "cortex-m0", "riscv32", "dotprod", "wasm32", "host"]
RANDOM = np.random.default_rng(0)


def programs(seeds):
    return {f"net{seed}": networks.network(seed, DTYPES[seed % 6]) for seed in seeds}


@pytest.mark.parametrize(
    ("chip", "seeds"), [("cortex-m4", range(6)), ("helium", (30, 45)), ("rvv", (36,))]
)
def test_random_networks(chip, seeds, tmp_path):
    chips.check_all(chip, tmp_path, programs(seeds))


@pytest.mark.sweep
@pytest.mark.parametrize("chip", CHIPS)
def test_many_random_networks(chip, tmp_path):
    first = 100 * (1 + CHIPS.index(chip))
    chips.check_all(chip, tmp_path, programs(range(first, first + 36)))


def layer(kernel, stride=1, groups=1):
    def run(x):
        total = lax.conv_general_dilated(
            x,
            kernel,
            (stride, stride),
            "SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=groups,
            preferred_element_type=jnp.int32,
        )
        return jnp.clip(total >> 9, -128, 127).astype(jnp.int8)

    return run


def weights(*shape):
    return RANDOM.integers(-127, 128, shape, np.int8)


def test_wide_early_layers_are_never_stored_whole(tmp_path):
    layers = [
        layer(weights(3, 3, 4, 16)),
        layer(weights(3, 3, 1, 16), groups=16),
        layer(weights(1, 1, 16, 32)),
        layer(weights(3, 3, 1, 32), stride=2, groups=32),
    ]

    def model(x):
        for each in layers:
            x = each(x)
        return x.sum((1, 2), dtype=jnp.int32)

    image, widest = weights(1, 32, 12, 4), 32 * 12 * 32
    products = 32 * 12 * (36 * 16 + 9 * 16 + 16 * 32 + 9 * 32 // 4)
    with chips.running("cortex-m4", tmp_path, {"model": (model, image)}) as chip:
        count = chips.instructions(chip, lambda: chips.check(chip, "model", model, image))
    built = chip.exported["model"]
    assert built.workspace_bytes + built.stack_bytes < widest // 3
    assert count < 2.7 * products


def test_repeated_layers_share_their_memory_and_keep_weights_in_flash(tmp_path):
    matrices = [weights(96, 96) for _ in range(30)]

    @jax.jit
    def dense(x, w):
        total = jnp.dot(x, w, preferred_element_type=jnp.int32)
        return jnp.clip(total >> 10, -128, 127).astype(jnp.int8)

    def model(x):
        for w in matrices:
            x = dense(x, w)
        return x

    built = chips.check_all("cortex-m4", tmp_path, {"model": (model, weights(96))})["model"]
    assert built.workspace_bytes < 300
    assert built.weight_bytes < 1.01 * 30 * 96 * 96


def test_weights_that_are_read_in_two_orders_are_stored_once(tmp_path):
    w = weights(80, 80)

    def tied(x):
        code = jnp.dot(x, w, preferred_element_type=jnp.int32) >> 10
        return jnp.dot(code.astype(jnp.int8), jnp.asarray(w).T, preferred_element_type=jnp.int32)

    built = chips.check_all("cortex-m4", tmp_path, {"tied": (tied, weights(80))})["tied"]
    assert built.weight_bytes < 1.1 * w.nbytes and built.workspace_bytes < 200


def test_tables_take_the_flash_that_their_values_need(tmp_path):
    table = RANDOM.integers(0, 256, 1000).astype(np.int32)
    rows = RANDOM.standard_normal((40, 40), np.float32)
    found = chips.check_all(
        "cortex-m4",
        tmp_path,
        {
            "look_up": (lambda k: jnp.asarray(table)[k], np.int32([0, 999, 17])),
            "first_rows": (lambda x: (rows @ x)[:13], rows[0]),
        },
    )
    assert found["look_up"].weight_bytes < 1100
    assert found["first_rows"].weight_bytes < 14 * 40 * 4


@pytest.mark.parametrize("least", [20, 32])
def test_rescaling_in_64_bits(least, tmp_path):
    factors, shifts = RANDOM.integers(-(2**31), 2**31, 44), np.arange(least, least + 44)
    x = RANDOM.integers(-(2**31), 2**31, (3, 44), np.int32)

    def rescale(x):
        return (x.astype(jnp.int64) * factors) >> shifts

    with chips.running("cortex-m4", tmp_path, {"f": (rescale, x)}, x64=True) as chip:
        with jax.enable_x64(True):
            chips.check(chip, "f", rescale, x)


def test_a_padded_image_is_not_copied_whole(tmp_path):
    kernel, x = RANDOM.standard_normal((8, 8, 3, 3), np.float32), np.zeros((1, 8, 40, 20), "f4")
    built = barejax.export(
        lambda x: lax.conv(x, kernel, (1, 1), "SAME"), x, name="f", out=tmp_path, target="cortex-m4"
    )
    assert built.workspace_bytes < x.nbytes / 8


def test_slices_of_a_table_share_its_flash(tmp_path):
    table = jnp.asarray(RANDOM.standard_normal(600, np.float32))

    def match(x):
        return [x @ table[start : start + 256] for start in range(0, 300, 50)]

    found = chips.check_all("cortex-m4", tmp_path, {"match": (match, np.float32(table[:256]))})
    assert found["match"].weight_bytes <= table.nbytes


def test_an_activation_with_two_readers_stays_narrow(tmp_path):
    first = layer(weights(1, 1, 4, 16))

    def gated(x):
        centred = first(x).astype(jnp.int32) - 3
        return (centred * (centred.sum((1, 2), keepdims=True) >> 8) >> 7).astype(jnp.int8)

    found = chips.check_all("cortex-m4", tmp_path, {"gated": (gated, weights(1, 16, 16, 4))})
    assert found["gated"].workspace_bytes < 1.1 * 16**3


def test_a_gradient_that_needs_an_axis_to_have_items(tmp_path):
    def loss(x):
        spread = lax.pad(x, np.float32(0), [(0, 0, 0), (0, 3, 3)])
        return (lax.scan(lambda total, row: (total, row), 0.0, spread)[1] * spread).sum()

    x, slope = RANDOM.standard_normal((3, 4), np.float32), barejax.grad(loss)
    with chips.running("cortex-m4", tmp_path, {"f": (slope, x)}, shapes=("n, m",)) as chip:
        np.testing.assert_allclose(chip.call("f", x.shape, [x], [x]).results[0], 2 * x)
