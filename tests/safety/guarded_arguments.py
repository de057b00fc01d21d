"""Calls array programs on read-only arguments that touch an unreadable page. A fault is a crash."""

import ctypes
import mmap
import sys
from pathlib import Path

import numpy as np

import barejax

sys.path.insert(0, str(Path(__file__).parent.parent))
from random_programs import checking, jax_arrays, oracles

mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(value, side):
    value, page = np.asarray(value), mmap.PAGESIZE
    room = -(-(value.nbytes + 8) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    # NumPy aligns a complex number only as it does one of its parts.
    offset = {"before": 0, "after": room - value.nbytes, "askew": value.dtype.alignment}[side]
    array = np.ndarray(value.shape, value.dtype, memory, page + offset)
    array[...] = value
    assert mprotect(memory.ctypes.data, memory.size, 0) == 0
    assert mprotect(memory.ctypes.data + page, room, mmap.PROT_READ) == 0
    return array


for seed in map(int, sys.argv[1:]):
    program = jax_arrays.generate(seed, symbolic=seed % 3 == 0)
    f = barejax.jit(
        oracles.define(program.source), "trace", program.shapes or "static", x64=True, threads=2
    )
    for arguments in program.inputs:
        want = f(*arguments)
        for side in ("before", "after", "askew"):
            assert checking.are_equal(f(*(guarded(a, side) for a in arguments)), want)
    print(seed, flush=True)
