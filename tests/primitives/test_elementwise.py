"""Elementwise primitives at the edges of their domains."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import check, compiled
from jax import lax

COMPLEX = {
    **{name: name for name in ("abs", "sqrt", "exp", "expm1", "log", "sinh", "cosh", "tanh")},
    **{name: name for name in ("sin", "cos", "tan", "log1p")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}


def complex_grid(dtype):
    """Both sides of every cut, and parts whose squares overflow or underflow."""
    info = np.finfo(dtype)
    sizes = [0, info.tiny * 1e4, 1e-3, 0.4, 1, 1.7, 30, np.log(info.max) + 0.2, info.max / 1.5]
    parts = [sign * float(size) for size in sizes for sign in (1, -1)]
    return np.array([complex(x, y) for x, y in itertools.product(parts, parts)], dtype)


def assert_accurate(got, want, z, ulps):
    """Wherever the true value is finite, relative to its magnitude."""
    info = np.finfo(got.dtype)
    judged = np.maximum(abs(want.real), abs(want.imag)) < info.max
    wrong = judged & ~(abs(got - want) <= ulps * info.eps * abs(want) + info.tiny * 4)
    assert not wrong.any(), list(zip(z[wrong], got[wrong], want[wrong]))[:5]


@pytest.mark.parametrize(
    "dtype", ["complex64", pytest.param("complex128", marks=pytest.mark.sweep)]
)
@pytest.mark.parametrize("name", COMPLEX)
def test_complex_function(name, dtype):
    z = complex_grid(dtype)
    wide = z.astype(np.clongdouble)
    with np.errstate(all="ignore"):
        want = getattr(np, COMPLEX[name])(wide)
        if name == "log1p":  # NumPy forms 1 + z.
            want = np.where(abs(wide) < 1e-10, wide, want)
        assert_accurate(compiled(lambda z: getattr(lax, name)(z), x64=True)(z), want, z, 10)


def test_complex_division_does_not_overflow():
    grid = complex_grid("complex64")
    z, w = np.random.default_rng(0).choice(grid, (2, 4000))
    with np.errstate(all="ignore"):
        assert_accurate(compiled(lax.div)(z, w), z.astype(complex) / w, np.stack([z, w], 1), 4)


def test_complex_powers():
    z = np.complex64([0, 0, 1, -1, 2 + 1j, -3j, 1e-3])
    w = np.complex64([0, 2, 5j, 0.5, -1.5 + 2j, 3, 1j])
    check(lambda z, w: (z**w, z[2:] ** -3, lax.rsqrt(z[2:]), jnp.sign(z), lax.logistic(w)), z, w)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64"])
def test_integers_have_no_undefined_cases(dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 0, 1, 7, limits.bits, limits.max // 3], dtype)
    x, y = np.meshgrid(*[np.concatenate([values, ~values])] * 2)
    shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
    floats = np.float32([np.nan, np.inf, -np.inf, -0.9, 255.5, 3e9, -1e19, 2.0**63, 2.0**64])

    def fn(x, y, floats):
        return [f(x, y) for f in (lax.div, lax.rem, lax.mulhi, *shifts)], floats.astype(dtype)

    with jax.enable_x64():
        check(fn, x, y, floats)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32])
def test_operations_on_the_bits_of_floats(dtype):
    largest = float(jnp.finfo(dtype).max)
    values = np.array([0, 1, 1.375, 0.013, 240, 1000, largest, np.inf, np.nan], dtype)
    x, y = np.meshgrid(*[np.concatenate([values, -values])] * 2)

    def fn(x, y):
        ordered = [p.bind(x, y) for p in (lax.eq_to_p, lax.lt_to_p, lax.le_to_p)]
        reduced = [lax.reduce_precision(x, *bits) for bits in ((4, 3), (5, 2), (8, 0), (11, 52))]
        words = lax.bitcast_convert_type(x.reshape(-1, 4 // x.itemsize).squeeze(), jnp.uint32)
        return lax.nextafter(x, y), ordered, reduced, words

    check(fn, x, y, tolerance=0)


def test_a_product_of_floats_is_summed_before_it_becomes_an_integer():
    a, b = np.full((2, 4), 0.5, np.float32), np.full((4, 2), 1.5, np.float32)
    check(lambda a, b: lax.dot(a, b, preferred_element_type=np.int32), a, b)
