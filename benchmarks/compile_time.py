"""How compile time grows with the size of a function, and what a second process pays.

python benchmarks/compile_time.py
"""

import os
import subprocess
import sys
import tempfile
import time

import jax
import jax.numpy as jnp
import numpy as np

os.environ.setdefault("BAREJAX_CACHE", "off")

import barejax


def elementwise(operations):
    def chain(x, w):
        for k in list(range(operations // 5)):
            x = jnp.sin(x) * (1 + k / 1000) + jnp.tanh(x - w[0])
        return x

    return chain


def layers(operations):
    def network(x, w):
        for k in list(range(operations // 5)):
            x = jnp.tanh(w @ x + k / 1000) * 0.5 + x
        return x

    return network


def updates(operations):
    def edits(x, w):
        for k in list(range(operations // 10)):
            w = w.at[k % 64, k % 61].add(w[k % 59, k % 64] * x[k % 64])
        return w

    return edits


def first_call(compiler, fn):
    jax.clear_caches()
    args = np.ones(64, np.float32), np.full((64, 64), 0.01, np.float32)
    start = time.perf_counter()
    compiled = compiler(fn)
    jax.block_until_ready(compiled(*args))
    return time.perf_counter() - start, compiled


def traced(fn):
    return barejax.jit(fn, capture="trace")


def main():
    if sys.argv[1:] == ["--child"]:
        seconds, compiled = first_call(traced, layers(50))
        print(f"{seconds:.2f} s, {compiled.cache_info()}")
        return
    for compiler in (traced, jax.jit):
        first_call(compiler, layers(10))
    print("| program | 500 operations | 5,000 operations | ratio | XLA, 500 |")
    print("|---|--:|--:|--:|--:|")
    for program in (elementwise, layers, updates):
        small, large = (first_call(traced, program(size))[0] for size in (500, 5000))
        xla = first_call(jax.jit, program(500))[0]
        cells = f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}", f"{xla:.2f} s"
        print(f"| {program.__name__} |", " | ".join(cells), "|")
    with tempfile.TemporaryDirectory() as folder:
        for which in ("first", "second"):
            print(f"{which} process: ", end="", flush=True)
            environment = {**os.environ, "BAREJAX_CACHE": folder}
            subprocess.run([sys.executable, __file__, "--child"], env=environment, check=True)


if __name__ == "__main__":
    main()
