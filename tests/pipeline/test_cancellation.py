"""Fused multiply-adds leave equal products equal, so that their difference is zero as in NumPy."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from barejax.backend.host import host_target


def in_a_loop(a, b):
    out = np.zeros_like(a)
    for i in range(len(a)):
        out[i] = a[i] * a[i] - b[i] * b[i]
    return out


def stored_square(a, b):
    squares = np.sort(b * b)
    return a * a - squares, np.negative(a * a) + squares, squares - a**2


def scaled_maximum(a, b):
    scaled = a * b[3]
    return (scaled - scaled.max())[-1]


def stored(a, b):
    out = a * a[::-1]
    for i in range(len(a)):
        out[i] -= b[i] * b[-1 - i]
    return out


def chosen_by_a_branch(a, b):
    out = np.empty_like(a)
    for i in range(len(a)):
        product = a[i] * a[-1 - i] if a[i] > 0 else a[0]
        out[i] = product - b[i] * b[-1 - i]
    return out


def carried(a, b):
    previous, changes = a[0] * a[-1], 0
    for i in range(len(a) - 1):
        changes += previous - b[i] * b[-1 - i] != 0
        previous = a[i + 1] * a[-2 - i]
    return changes


DIFFERENCES = {
    "stored": stored,
    "chosen by a branch": chosen_by_a_branch,
    "carried": carried,
    "absolute": lambda a, b: abs(a * a[::-1]) - b * b[::-1],
    "squares": lambda a, b: np.sqrt(a * a - b * b),
    "powers": lambda a, b: a**2 - np.square(b),
    "negated": lambda a, b: -(b * b) + a * a,
    "negative factor": lambda a, b: a * a[::-1] + (-b) * b[::-1],
    "cross product": lambda a, b: np.cross(*(np.stack([x, x * x, x + 1], 1) for x in (a, b))),
    "circle": lambda a, b: (a[7] * a[7] - b * b)[7],
    "outer": lambda a, b: np.diagonal((a * 0.3)[:, None] - (b * 0.3)[None, :]),
    "chosen": lambda a, b: np.where(a > 0, a * 1.7, 0) - b * 1.7,
    "determinant": lambda a, b: a[1:] * b[:-1] - a[:-1] * b[1:],
    "in a loop": in_a_loop,
    "stored square": stored_square,
    "scaled maximum": scaled_maximum,
}


@pytest.mark.parametrize("dtype, length", [(np.float32, 67), (np.float64, 9)])
@pytest.mark.parametrize("name", DIFFERENCES)
def test_equal_products_cancel(name, dtype, length):
    x, function = np.linspace(0.1, 3, length, dtype=dtype), DIFFERENCES[name]
    assert not np.any(function(x, x.copy()))
    assert not np.any(barejax.jit(function)(x, x.copy()))


def test_a_constant_radius_cancels():
    x = np.full(64, 0.1)
    assert not barejax.jit(lambda x: 0.1 * 0.1 - x * x)(x).any()


@pytest.mark.parametrize("shape", [(), (64,)])
def test_a_product_is_rounded_before_a_barrier(shape):
    def residue(a, b, rounded):
        product, _ = lax.optimization_barrier((a * b, jnp.arange(3)))
        return product - rounded

    a, b = (np.full(shape, 1 + 2.0**-k, np.float32) for k in (12, 13))
    assert not barejax.jit(residue)(a, b, a * b).any()


def test_a_product_is_rounded_before_it_is_reduced_to_its_own_precision():
    a, b = (np.full(64, 1 + 2.0**-k, np.float32) for k in (12, 13))
    residue = barejax.jit(lambda a, b, rounded: lax.reduce_precision(a * b, 8, 23) - rounded)
    assert not residue(a, b, a * b).any()


@pytest.mark.skipif(not host_target().has_fma, reason="this machine has no multiply-add")
def test_a_lone_product_is_still_fused():
    a, b = (np.full(64, 1 + 2.0**-k, np.float32) for k in (12, 13))
    assert barejax.jit(lambda a, b, rounded: a * b - rounded)(a, b, a * b).all()
