"""Times exported host code, called from C, against the JIT on one thread.

python benchmarks/exported.py
"""

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from timing import seconds

import barejax

rng = np.random.default_rng(0)


def uniform(*shape: int) -> np.ndarray:
    return rng.random(shape, np.float32)


LAYERS = [uniform(256, 256) / 16 - 1 / 32 for _ in range(3)]


def iterative_layer(w, x):
    while jnp.mean(x) > 0.01:
        x = jnp.sin(jnp.dot(w, x))
    return x


def network(x):
    for w in LAYERS:
        x = jnp.tanh(x @ w)
    return x


def heat(u):
    for _ in range(100):
        u = u.at[1:-1].add(0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]))
    return u


def softmax(x):
    return jax.nn.softmax(x)


def solve(a, b):
    return jnp.linalg.solve(a, b)


CASES = [
    (iterative_layer, [uniform(200, 200) / 102, uniform(200)], "static"),
    (network, [uniform(64, 256)], "static"),
    (heat, [uniform(4000)], ("n",)),
    (softmax, [uniform(200, 500)], ("n, m",)),
    (solve, [uniform(64, 64), uniform(64)], "static"),
]


def exported_call(fn, arrays, shapes, folder: Path) -> Callable[..., int]:
    """A C function that calls the exported one so many times, given the result's address."""
    name = fn.__name__
    barejax.export(fn, *arrays, name=name, out=folder, shapes=shapes)
    sizes = [] if shapes == "static" else [str(size) for size in arrays[0].shape]
    pointers = [f"(void *){array.ctypes.data}" for array in arrays]
    (folder / "loop.c").write_text(f"""
        #include <stdlib.h>
        #include "{name}.h"
        int repeat(int count, float *result) {{
            static void *workspace;
            size_t size = {name}_workspace_size({", ".join(sizes)});
            int code = 0;
            if (!workspace) workspace = malloc(size);
            while (count--) code |= {name}({", ".join(sizes + pointers)}, result, workspace, size);
            return code;
        }}""")
    command = ["cc", "-O2", "-shared", "-fPIC", "loop.c", f"lib{name}.a", "-o", f"{name}.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / f"{name}.so")).repeat


def compare(fn, arrays, shapes, folder: Path) -> tuple[float, float]:
    """The best seconds of a call, exported and jitted. The two take turns."""
    jitted = barejax.jit(fn, shapes=shapes, threads=1)
    expected = jitted(*arrays)
    loop = exported_call(fn, arrays, shapes, folder)

    def repeat(count: int) -> np.ndarray:
        # Where a result lies in memory can change the time by a fifth: allocate as the JIT does.
        result = np.empty_like(expected)
        assert loop(count, ctypes.c_void_p(result.ctypes.data)) == 0
        return result

    np.testing.assert_allclose(repeat(1), expected, rtol=1e-3, atol=1e-5)

    def repeat_jitted(count: int) -> None:
        for _ in range(count):
            jitted(*arrays)

    best = [np.inf, np.inf]
    taken = []
    for turn in range(40):
        taken.append(np.empty(expected.size + turn, expected.dtype))  # Moves the next results.
        for k, run in enumerate((repeat, repeat_jitted)):
            best[k] = min(best[k], seconds(functools.partial(run, 10)) / 10)
    return best[0], best[1]


def main() -> None:
    print(f"{'':<18}{'exported':>12}{'JIT':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for fn, arrays, shapes in CASES:
            ours, jit = compare(fn, arrays, shapes, Path(folder))
            print(f"{fn.__name__:<18}{ours * 1e6:>9.1f} us{jit * 1e6:>9.1f} us{ours / jit:>8.2f}")


if __name__ == "__main__":
    main()
