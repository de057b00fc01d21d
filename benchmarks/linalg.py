"""Times linear algebra and the FFT against `jax.jit`, which calls LAPACK and DUCC.

python benchmarks/linalg.py [--only lu,fft] [--sizes 4,32,256] [--dtype float64]

Each call works through a stack of inputs, so that neither side's call overhead counts.
"""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from timing import first_and_best

import barejax

CASES = {
    "lu": lax.linalg.lu,
    "cholesky": lax.linalg.cholesky,
    "triangular_solve": lambda a: lax.linalg.triangular_solve(a, a, left_side=True, lower=True),
    "solve": lambda a: jnp.linalg.solve(a, a[0]),
    "qr": jnp.linalg.qr,
    "eigh": jnp.linalg.eigh,
    "svd": jnp.linalg.svd,
    "eig": jnp.linalg.eig,
    "fft": lambda a: jnp.fft.fft(a.ravel()),
    "rfft": jnp.fft.rfft,
}


def inputs(name: str, n: int, dtype: str) -> np.ndarray:
    a = np.random.default_rng(0).standard_normal((max(1, 2**14 // n**2), n, n))
    if name in ("cholesky", "triangular_solve"):
        a = a @ a.mT + n * np.eye(n)
    return a.astype(dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(CASES))
    parser.add_argument("--sizes", default="4,32,256")
    parser.add_argument("--dtype", default="float64")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print(
        f"{'':18}{'n':>5}{'barejax us':>12}{'jax.jit us':>12}{'speed-up':>10}{'first call s':>14}"
    )
    for name in options.only.split(","):
        each = functools.partial(lax.map, CASES[name])
        for n in map(int, options.sizes.split(",")):
            stack = inputs(name, n, options.dtype)
            first, ours = first_and_best(barejax.jit(each, capture="trace", shapes="static"), stack)
            _, theirs = first_and_best(jax.jit(each), jnp.asarray(stack))
            unit = 1e6 / len(stack)
            print(
                f"{name:18}{n:5}{ours * unit:12.2f}{theirs * unit:12.2f}"
                f"{theirs / ours:10.2f}{first:14.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
