"""Runs a network's matrix products on the toy accelerator: in the JIT, then from a C program."""

import subprocess
import tempfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import toy

import barejax

rng = np.random.default_rng(0)
HIDDEN = rng.normal(size=(4, 16)).astype(np.float32)
OUTPUT = rng.normal(size=(16, 2)).astype(np.float32)


@barejax.jit(passes=toy.passes(), shapes=("n, 4",))
def network(x):
    return jnp.tanh(x @ HIDDEN) @ OUTPUT


def main():
    x = np.arange(12, dtype=np.float32).reshape(3, 4) / 10
    print("NumPy:", *(f"{y:.3f}" for y in (np.tanh(x @ HIDDEN) @ OUTPUT).flat))
    print("JIT:", *(f"{y:.3f}" for y in network(x).flat), flush=True)
    with tempfile.TemporaryDirectory() as out:
        barejax.export(network, x, name="network", out=out)
        sources = [Path(__file__).with_name("main.c"), toy.DRIVER, f"{out}/libnetwork.a"]
        subprocess.run(["cc", f"-I{out}", *sources, "-o", f"{out}/main"], check=True)
        subprocess.run([f"{out}/main"], check=True)


if __name__ == "__main__":
    main()
