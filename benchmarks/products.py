"""Times square matrix products against NumPy's, which are OpenBLAS's.

OPENBLAS_NUM_THREADS=2 python benchmarks/products.py

Both get that many threads. They take turns, with a pause for idle threads to stop spinning.
"""

import os
import time
from collections.abc import Callable

import numpy as np
from timing import first_and_best

import barejax

WIDTHS, ROUNDS = (256, 512, 1024, 2048), 5


def speedup(n: int, dtype: type, threads: int) -> float:
    a, b = np.random.default_rng(0).random((2, n, n)).astype(dtype)
    ours = barejax.jit(lambda a, b: a @ b, threads=threads)
    np.testing.assert_allclose(ours(a, b), a @ b, 1e-4)

    def best(product: Callable) -> float:
        time.sleep(0.15)
        return first_and_best(product, a, b)[1]

    theirs, own = np.min([[best(np.matmul), best(ours)] for _ in range(ROUNDS)], axis=0)
    return theirs / own


def main() -> None:
    threads = int(os.environ.get("OPENBLAS_NUM_THREADS", os.cpu_count()))
    print(f"OpenBLAS's time over ours, with threads={threads}\nwidth  float32  float64")
    for n in WIDTHS:
        ratios = (speedup(n, dtype, threads) for dtype in (np.float32, np.float64))
        print(f"{n:5}", *(f"{ratio:8.2f}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
