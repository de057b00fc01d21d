"""`jax.random` gives XLA's bits."""

import jax
import numpy as np
import pytest
from against_xla import check
from jax import lax, random

SWEEP = pytest.mark.sweep


def draws(key):
    first, second = random.split(random.fold_in(key, 2**31 + 5))
    bits = [random.bits(first, (3, 7), dtype) for dtype in ("uint8", "uint32", "uint64")]
    return bits, random.split(second, (2, 3)), random.key_data(second), random.bits(key)


@pytest.mark.parametrize(
    ("generator", "partitionable"),
    [
        ("threefry2x32", True),
        ("threefry2x32", False),
        ("rbg", True),
        *(
            pytest.param(name, True, marks=SWEEP)
            for name in ("unsafe_rbg", "philox2x32", "philox4x32", "threefry4x32")
        ),
    ],
)
def test_generator(generator, partitionable):
    with jax.enable_x64(), jax.threefry_partitionable(partitionable):
        check(lambda seed: draws(random.key(seed, impl=generator)), np.int64(-(2**40) - 3))


def test_raw_keys_and_batches_of_typed_ones():
    def fn(seeds, keys):
        raw = jax.vmap(random.PRNGKey)(seeds)
        return raw, jax.vmap(random.split)(raw), jax.vmap(random.fold_in)(keys, seeds)

    check(fn, np.int32([-1, 0, 7]), random.split(random.key(1), 3))


@pytest.mark.parametrize(
    "sample",
    [
        lambda key: (random.normal(key, (33,)), random.randint(key, (9,), -5, 1000)),
        lambda key: (random.permutation(key, 70), random.categorical(key, np.zeros((5, 4)))),
        pytest.param(lambda key: random.gamma(key, np.float32([0.3, 1, 8])), marks=SWEEP),
        pytest.param(lambda key: random.poisson(key, np.float32([0.5, 4, 80])), marks=SWEEP),
        pytest.param(lambda key: random.binomial(key, 40, np.float32([0.1, 0.6])), marks=SWEEP),
        pytest.param(lambda key: random.choice(key, 9, (4,), replace=False), marks=SWEEP),
    ],
)
def test_distribution(sample):
    check(sample, random.key(3))


@pytest.mark.parametrize("algorithm", ["RNG_PHILOX", "RNG_THREE_FRY"])
def test_bit_generator(algorithm):
    def fn(state):
        kinds = ((), "uint32"), ((3, 5), "uint16"), ((3, 4, 2), "uint32"), ((5,), "uint64")
        chosen = lax.RandomAlgorithm[algorithm]
        return [lax.rng_bit_generator(state, shape, dtype, chosen) for shape, dtype in kinds]

    with jax.enable_x64():
        check(fn, np.uint32([1, 2, 2**32 - 2, 2**32 - 1]))
