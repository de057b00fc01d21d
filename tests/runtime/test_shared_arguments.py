"""A function stores only to the items of an argument that its source assigns.

Each gets an array whose other items lie in read-only memory, where any store would fault. That
stands for another thread's items, without needing a race to show it.
"""

import ctypes
import math
import mmap
import os

import numpy as np
import pytest

import barejax

PAGE = mmap.PAGESIZE


def masked(a, own):
    a[own] += 2


def masked_by_value(a, own):
    a[a != 0] *= 3


def conditional(a, own):
    for i in range(len(a)):
        if own[i]:
            a[i] += 2


def conditional_in_a_nest(a, own):
    a, own = a.reshape(8, -1), own.reshape(8, -1)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if not own[i, j]:
                continue
            if j % 3:
                a[i, j] = i + j


def costly(a, own):
    for i in range(len(a)):
        if own[i]:
            a[i] = math.cos(a[i] - 1) + 2


def two_outputs(a, own):
    b = np.zeros(len(a))
    for i in range(len(a)):
        if own[i]:
            a[i] = math.cos(a[i] - 1) + 2
            b[i] = math.exp(a[i])
    return b


def stencil_on_most(a, own):
    n = len(a) * 3 // 4
    for _ in range(3):
        a[1:n] = a[: n - 1] + a[1:n]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("function", "dtype", "step"),
    [
        (masked, np.float32, 1),
        (masked, np.int8, 1),
        (masked, np.complex64, 1),
        (masked, np.float64, 2),
        (masked_by_value, np.float32, 1),
        (conditional, np.float32, 1),
        (conditional, np.int16, 2),
        (conditional_in_a_nest, np.float32, 1),
        (costly, np.float32, 1),
        (two_outputs, np.float64, 1),
        (stencil_on_most, np.float32, 1),
    ],
)
def test_other_items_are_not_stored_again(function, dtype, step):
    memory = np.frombuffer(mmap.mmap(-1, 4 * PAGE), dtype)
    a = memory[::step]
    own = np.arange(len(a)) < len(a) * 3 // 4
    own[::5] = False
    a[own] = 1
    expected = a.copy()
    function(expected, own)
    compiled = barejax.jit(function, threads=1, x64=True)
    compiled(memory.copy()[::step], own)
    if (child := os.fork()) == 0:
        try:
            last = ctypes.c_void_p(memory.ctypes.data + 3 * PAGE)
            assert ctypes.CDLL(None).mprotect(last, PAGE, mmap.PROT_READ) == 0
            compiled(a, own)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    np.testing.assert_array_equal(a, expected)
