"""Slices of a constant width that a loop takes over the end of the array."""

import numpy as np
from against_python import like_python, rand

import barejax

SIZES = [rand(n) for n in (0, 1, 4, 7, 9)]


@like_python(*SIZES, shapes=("n",))
def test_blocks(x):
    total = 0.0
    for i in range(0, len(x), 4):
        total += x[i : i + 4].mean()
        x[i : i + 4] *= 2
    return total


@like_python(rand(3000))
def test_windows_at_both_ends(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        out[i] = x[i - 1 : i + 2].sum()
    return out


@like_python(*SIZES, shapes=("n",))
def test_blocks_in_a_while_loop(x):
    i, total = 0, 0.0
    while i < len(x):
        total, i = total + x[i : i + 4].max(), i + 4
    return total


def test_windows_inside_the_array_keep_a_constant_size():
    def frames(x):
        total = 0.0
        for i in range((len(x) - 4) // 2 + 1):
            total += x[2 * i : 2 * i + 4].max()
        return total

    assert "bind_size" not in barejax.jit(frames, shapes=("n",)).lower(rand(9)).as_text("jaxpr")
