"""Operations whose derivative in JAX needs a fixed size, at sizes that are not fixed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_same, reference
from jax import lax

import barejax

KERNEL = np.linspace(-1, 1, 12).reshape(3, 2, 2)


def strided(x, padding, **options):
    numbers = "NWC", "WIO", "NWC"
    kernel = KERNEL * x.sum()
    return lax.conv_general_dilated(
        x[None], kernel, (2,), padding, dimension_numbers=numbers, **options
    )


def recurrence(x):
    def compose(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    return lax.associative_scan(compose, (x, x * x), reverse=True)[1]


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


FUNCTIONS = {
    "prod": lambda x: jnp.prod(x, 0),
    "cummax": lambda x: lax.cummax(x.T, 1),
    "strided": lambda x: strided(x, "SAME"),
    "rfft": lambda x: jnp.fft.rfft(x[:, 0]).real,
    "irfft": lambda x: lax.fft(x[: x.shape[0] // 2 + 1, 0] * (1 + 2j), "irfft", x.shape[:1]),
    "det": lambda x: jnp.linalg.det(x @ x.T + jnp.eye(x.shape[0])),
    "cumprod": lambda x: lax.cumprod(x, 0, reverse=True),
    "cumlogsumexp": lambda x: lax.cumlogsumexp(x, 0),
    "dilated": lambda x: strided(x, [(2, 3)], lhs_dilation=(3,), rhs_dilation=(2,)),
    "valid": lambda x: strided(x, "VALID"),
    "associative_scan": recurrence,
}
QUICK = ("prod", "cummax", "strided")


@pytest.mark.parametrize("name", [name if name in QUICK else sweep(name) for name in FUNCTIONS])
def test_symbolic_sizes(name):
    def loss(x):
        return jnp.sin(FUNCTIONS[name](x)).sum()

    compiled = barejax.value_and_grad(loss, shapes=("n, 2",))
    for size in (6, 1) if name in QUICK else (1, 2, 7, 12):
        x = np.random.default_rng(size).integers(0, 3, (size, 2)) / 2  # With ties and zeros.
        assert_same(compiled(x), reference(jax.value_and_grad(loss))(x), 1e-9, f"size {size}")
    assert compiled.cache_info().compiles == 1 or name == "valid"


def test_product_of_a_selection():
    gradient = barejax.grad(lambda x: np.prod(x[x > 0]))
    np.testing.assert_array_equal(gradient(np.array([2.0, -1.0, 3.0])), [3, 0, 2])
    np.testing.assert_array_equal(gradient(-np.ones(3)), 0)


def test_forward_mode():
    def total(x):
        y = np.ones(int(x[0]))
        if x[1] > 0:
            y = np.cumprod(x[x > 1])
        return y.sum()

    assert barejax.jit(jax.jacfwd(total))(np.array([2.0, 0.5, 3.0])).tolist() == [4, 0, 2]


def test_sizes_whose_remainder_jax_tests():
    def both(x):
        return np.fft.rfftfreq(len(x), 0.5), np.packbits(x > 3)

    compiled = barejax.jit(both, shapes=("n",))
    for size in (8, 13):
        assert_same(compiled(np.arange(size)), both(np.arange(size)))
