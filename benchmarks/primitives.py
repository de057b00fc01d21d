"""Times indexing, sorting, windows and random numbers against `jax.jit`.

python benchmarks/primitives.py [NAME ...]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from timing import first_and_best

import barejax

rng = np.random.default_rng(0)
VECTOR = rng.standard_normal(200_000, np.float32)
MATRIX, ROWS = VECTOR.reshape(400, 500), VECTOR.reshape(-1, 8)
PLACES = rng.integers(0, 400, VECTOR.size, np.int32)
IMAGES = rng.standard_normal((8, 32, 32, 16), np.float32)
KERNEL = rng.standard_normal((3, 3, 16, 32), np.float32)


def pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def convolve(x, kernel):
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))


CASES = {
    "gather": (lambda x, i: x[i], VECTOR, PLACES),
    "gather_rows": (lambda x, i: x[i], MATRIX, PLACES[:400]),
    "segment_sum": (lambda x, i: jax.ops.segment_sum(x, i, 400), VECTOR, PLACES),
    "scatter_rows": (lambda x, i: x.at[i].add(x), MATRIX, PLACES[:400]),
    "sort": (jnp.sort, VECTOR),
    "argsort": (jnp.argsort, MATRIX),
    "sort_short_rows": (jnp.sort, ROWS),
    "top_k": (lambda x: lax.top_k(x, 10), VECTOR.reshape(10, -1)),
    "cumsum": (jnp.cumsum, VECTOR),
    "cumsum_columns": (lambda x: jnp.cumsum(x, 0), MATRIX),
    "max_pool": (pool, IMAGES),
    "max_pool_grad": (jax.grad(lambda x: (pool(x) ** 2).sum()), IMAGES),
    "conv": (convolve, IMAGES, KERNEL),
    "conv_grad": (jax.grad(lambda p: (convolve(*p) ** 2).sum()), (IMAGES, KERNEL)),
    "conv_nchw": (lambda x, k: lax.conv(x, k, (1, 1), "SAME"), IMAGES.swapaxes(1, 3), KERNEL.T),
    "convolve_1d": (jnp.convolve, VECTOR, VECTOR[:31]),
    "uniform": (lambda seed: jax.random.uniform(jax.random.key(seed), VECTOR.shape), np.int32(0)),
    "complex_exp": (lambda z: jnp.exp(z) / z, VECTOR.view(np.complex64)),
}


def main() -> None:
    print(f"{'':18}{'barejax us':>12}{'jax.jit us':>12}{'speed-up':>10}{'first call s':>14}")
    for name in sys.argv[1:] or CASES:
        fn, *args = CASES[name]
        args = jax.device_put(args)
        (first, ours), (its_first, its) = (
            first_and_best(jit(fn), *args) for jit in (barejax.jit, jax.jit)
        )
        firsts = f"{first:.2f} / {its_first:.2f}"
        print(f"{name:18}{ours * 1e6:12.0f}{its * 1e6:12.0f}{its / ours:10.2f}{firsts:>14}")


if __name__ == "__main__":
    main()
