"""The four kinds of transform against NumPy's, in double precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from linalg.matrices import C64, C128, F32, F64, compiled, random, wide


def assert_accurate(got, want):
    assert got.shape == want.shape
    error = np.linalg.norm((got - want).ravel())
    assert error <= 8 * np.finfo(got.dtype).eps * np.linalg.norm(want.ravel())


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("fft", (1,), C64),
        ("fft", (3, 8), C128),
        ("ifft", (2, 3, 61), C64),
        ("ifft", (360,), C128),
        ("fft", (2, 1009), C128),
        ("fft", (2 * 131,), C64),
        ("fft", (2**15,), C64),
        ("rfft", (5, 2), F32),
        ("rfft", (45,), F64),
        ("rfft", (2, 10_000), F64),
        ("irfft", (3, 5), C64),
        ("irfft", (513,), C128),
        ("fftn", (6, 5, 20), C64),
        ("ifft2", (3, 18, 7), C128),
        ("rfft2", (2, 9, 40), F32),
        ("irfftn", (4, 5, 13), C128),
        ("fft", (0, 4), C64),
    ],
)
def test_fixed_lengths(name, shape, dtype):
    x = random(shape, dtype)
    assert_accurate(compiled(getattr(jnp.fft, name))(x), getattr(np.fft, name)(wide(x)))


def test_inverse_real_transform_of_odd_length():
    x = random((2, 11), C128)
    assert_accurate(compiled(lambda x: jnp.fft.irfft(x, 21))(x), np.fft.irfft(x, 21))


@pytest.mark.parametrize(
    ("name", "dtype"), [pytest.param("ifft", C64, marks=pytest.mark.sweep), ("rfft", F64)]
)
def test_any_length(name, dtype):
    transform = compiled(getattr(jnp.fft, name), "b, n")
    for n in [12, 1, 2, 3, 31, 37, 64, 74, 128, 1155, 50_021]:
        x = random((2, n), dtype)
        assert_accurate(transform(x), getattr(np.fft, name)(wide(x)))
    assert transform(random((0, 4), dtype)).shape[0] == 0


@pytest.mark.sweep
def test_any_shape_there_and_back():
    round_trip = compiled(lambda x: jax.lax.fft(jnp.fft.rfft2(x), "irfft", x.shape), "m, n")
    for shape in [(4, 6), (1, 1), (37, 5), (3, 41)]:
        x = random(shape, F64)
        assert_accurate(round_trip(x), x)


def test_fixed_length_in_any_batch():
    transform = compiled(jnp.fft.rfft, "b, 48")
    for batch in [3, 0, 1]:
        x = random((batch, 48), F32)
        assert_accurate(transform(x), np.fft.rfft(wide(x)))


def test_gradient():
    gradient = jax.grad(lambda x: jnp.sum(jnp.abs(jnp.fft.rfft(x)) ** 3))
    x = random((20,), F64)
    with jax.enable_x64():
        want = gradient(x)
    np.testing.assert_allclose(compiled(gradient)(x), want, rtol=1e-10)
