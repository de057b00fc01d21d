"""How compile time grows with the size of a function, and what a second process pays.

python benchmarks/compile_time.py [NAME ...]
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


def written(lines):
    """The function `f` of these lines. Bytecode is captured as source is."""
    scope = {"jnp": jnp, "np": np, "jax": jax, "__name__": __name__}
    exec("\n".join(lines), scope)
    return scope["f"]


def operations(count):
    """No two stretches are alike, so nothing can be shared."""
    rng = np.random.default_rng(0)
    forms = ["jnp.sin(x) * {}", "x + w[1] * {}", "jnp.tanh(x - {})", "x * x[3] + {}", "w @ x / {}"]
    steps = (rng.choice(forms).format(1 + rng.random()) for _ in range(count // 2))
    return written(["def f(x, w):", *(f"    x = {step}" for step in steps), "    return x"])


def updates(count):
    places = np.random.default_rng(0).integers(64, size=(count // 10, 4))
    steps = ("    w = w.at[{}, {}].add(w[{}, 0] * x[{}])".format(*at) for at in places)
    return written(["def f(x, w):", *steps, "    return w"])


def loops(count):
    lines = ["def f(x, w):", "    s = 0.0"]
    for k in range(count):
        lines += [f"    for i in range({k % 7 + 1}, 64):", f"        if x[i] > w[{k % 64}, i]:"]
        lines += [f"            s = s * 0.5 + x[i - {k % 7 + 1}] * {k}"]
    return written([*lines, "    return s"])


def helpers(count):
    """In levels of six, where each calls the next twice."""
    lines = []
    for k in range(count):
        lines += [f"def h{k}(x, s):"]
        if k % 6:
            lines += [f"    return h{k - 1}(x, s) - h{k - 1}(x, s * 0.5)"]
        else:
            lines += ["    for v in x:", "        if v > s:", f"            s += v / {k + 2}"]
            lines += ["    return s"]
    calls = (f"    s = h{k}(x, s)" for k in range(5, count, 6))
    return written([*lines, "def f(x, w):", "    s = w[0, 0]", *calls, "    return s"])


def layers(count):
    lines = ["def f(x, w):"]
    for k in range(count):
        lines += ["    y = x - x.mean()", "    y = y / jnp.sqrt((y**2).mean() + 1e-5)"]
        lines += [f"    x = x + jax.nn.gelu(w @ y + {k / 1000}) @ w"]
    return written([*lines, "    return x"])


PROGRAMS = {operations: 200, updates: 200, loops: 20, helpers: 6, layers: 12}


def first_call(fn):
    jax.clear_caches()
    args = np.ones(64, np.float32), np.full((64, 64), 0.01, np.float32)
    start = time.perf_counter()
    (compiled := barejax.jit(fn))(*args)
    return time.perf_counter() - start, compiled


def main():
    if sys.argv[1:] == ["--child"]:
        seconds, compiled = first_call(layers(12))
        print(f"{seconds:.2f} s, {compiled.cache_info()}")
        return
    first_call(layers(1))
    print("| program | size | first call | ten times the size | ratio |\n|---|--:|--:|--:|--:|")
    for program, size in PROGRAMS.items():
        if program.__name__ in (sys.argv[1:] or [program.__name__]):
            small = min(first_call(program(size))[0] for _ in range(2))
            large = first_call(program(10 * size))[0]
            cells = f"{size}", f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}"
            print(f"| {program.__name__} |", " | ".join(cells), "|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for which in ("first", "second") * (not sys.argv[1:]):
            print(f"{which} process: ", end="", flush=True)
            environment = {**os.environ, "BAREJAX_CACHE": folder}
            subprocess.run([sys.executable, __file__, "--child"], env=environment, check=True)


if __name__ == "__main__":
    main()
