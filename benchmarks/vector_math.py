"""Our math functions beside XLA's on arrays, and beside the C library's on scalars.

Usage: python benchmarks/vector_math.py [FUNCTION...], for functions that LLVM has intrinsics for.
"""

import sys
import timeit
from pathlib import Path

import jax
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from math_kernels import HOST, kernel

COUNT = 4096  # Stays in the cache.
XLA_ROUNDS = 16  # Hides the cost of XLA's call.
NAMES = ("exp", "log", "log1p", "sin", "cos", "tanh", "powf")
LAX_NAMES = {"powf": "pow"}


def nanoseconds(run, elements):
    return min(timeit.repeat(run, number=5, repeat=15)) / 5 / elements * 1e9


def time_kernel(name, inputs, lanes, expand=True):
    arrays = [*inputs, np.empty_like(inputs[0])]
    function = kernel(name, tuple(array.dtype for array in arrays), lanes, HOST, expand)
    pointers = [array.ctypes.data for array in arrays]
    call = nanoseconds(lambda: function(0, *pointers), COUNT)
    return nanoseconds(lambda: function(COUNT, *pointers), COUNT) - call


def time_xla(name, inputs):
    function = getattr(jax.lax, LAX_NAMES.get(name, name))

    @jax.jit
    def rounds(*inputs):
        return jax.lax.map(lambda row: function(*row), inputs)

    stacked = [jax.numpy.tile(array, (XLA_ROUNDS, 1)) for array in inputs]
    return nanoseconds(lambda: rounds(*stacked).block_until_ready(), XLA_ROUNDS * COUNT)


def main():
    rng = np.random.default_rng(0)
    print("Nanoseconds per element, and how many times as fast as the peer we are.")
    print(f"{'':14}{'vector':>8}{'XLA':>8}{'ratio':>7}{'scalar':>10}{'libm':>8}{'ratio':>7}")
    for name in sys.argv[1:] or NAMES:
        for dtype in map(np.dtype, ("float32", "float64")):
            low = 0.01 if name.startswith(("log", "pow")) else -4
            inputs = list(rng.uniform(low, 4, (2 if name == "powf" else 1, COUNT)).astype(dtype))
            vector = time_kernel(name, inputs, HOST.vector_bits // (8 * dtype.itemsize))
            with jax.enable_x64():
                xla = time_xla(name, inputs)
            scalar, libm = time_kernel(name, inputs, 0), time_kernel(name, inputs, 0, expand=False)
            print(
                f"{name:6}{dtype.name:8}{vector:8.2f}{xla:8.2f}{xla / vector:7.1f}"
                f"{scalar:10.2f}{libm:8.2f}{libm / scalar:7.1f}"
            )


if __name__ == "__main__":
    main()
