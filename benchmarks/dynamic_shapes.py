"""What one version for every size saves in compile time, and what it costs in speed.

python benchmarks/dynamic_shapes.py [lengths] [speed] [data]
"""

import functools
import os
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

os.environ.setdefault("BAREJAX_CACHE", "off")

import timing
import workloads

import barejax

LENGTHS = 200
SYMBOLIC = {
    "rnn": (None, None, "n, _"),
    "heat": ("n, _", None),
    "gelu": ("n",),
    "softmax": ("n, _",),
}


def padded_rnn(w, u, inputs, length):
    def step(h, item):
        x, is_real = item
        return jnp.where(is_real, jnp.tanh(w @ h + u @ x), h), None

    is_real = jnp.arange(len(inputs)) < length
    return jax.lax.scan(step, jnp.zeros(w.shape[0], w.dtype), (inputs, is_real))[0]


def with_padding():
    compiled = jax.jit(padded_rnn)

    def call(w, u, inputs):
        size = 1 << (len(inputs) - 1).bit_length()
        return compiled(w, u, np.pad(inputs, ((0, size - len(inputs)), (0, 0))), len(inputs))

    return call


def many_lengths():
    w, u, inputs = workloads.WORKLOADS["rnn"].args
    lengths = np.random.default_rng(0).choice(np.arange(10, 1000), LENGTHS, replace=False)
    ways = {
        "jax.jit": jax.jit(workloads.rnn_xla),
        "jax.jit, padded to a power of two": with_padding(),
        'barejax, shapes="auto"': barejax.jit(workloads.rnn),
        "barejax, with a spec": barejax.jit(workloads.rnn, shapes=SYMBOLIC["rnn"]),
    }
    for jit in (jax.jit, barejax.jit):  # Starting each compiler is no cost of the lengths.
        jit(lambda x: jnp.tanh(x) + 1)(w)
    print(f"An RNN over {LENGTHS} lengths, compile time included")
    baseline = None
    for name, function in ways.items():
        start = time.perf_counter()
        results = [np.asarray(function(w, u, inputs[:length])) for length in lengths]
        seconds = time.perf_counter() - start
        baseline = baseline or (seconds, results)
        np.testing.assert_allclose(results, baseline[1], atol=1e-3)
        print(f"  {name:36} {seconds:7.3f} s {baseline[0] / seconds:7.1f}x")


def best_times(functions, args, rounds=15):
    """The functions take turns, so that a busy moment of the machine hits all of them."""
    results = [function(*args) for function in functions]
    np.testing.assert_allclose(*results, rtol=1e-3, atol=1e-4)
    best = [np.inf] * len(functions)
    for _ in range(rounds):
        for number, function in enumerate(functions):
            best[number] = min(best[number], timing.seconds(functools.partial(function, *args)))
    return best


def report(name, baseline, ours):
    print(f"  {name:12} {baseline * 1e3:8.3f} ms {ours * 1e3:8.3f} ms {baseline / ours:6.2f}x")


def symbolic_speed():
    print("Static, and with a symbolic leading axis")
    for name, spec in SYMBOLIC.items():
        workload = workloads.WORKLOADS[name]
        versions = [barejax.jit(workload.native, shapes=s, x64=True) for s in ("static", spec)]
        report(name, *best_times(versions, workload.args))


def masked(x):
    return x[x > 0]


def distinct(x):
    return np.unique(np.floor(x * 1000))


def appended(x):
    kept = []
    for value in x:
        if value > 0:
            kept.append(value)
    return np.array(kept)


def sizes_from_data():
    print("Sizes from the data, on a million items: NumPy or Python, and barejax")
    x = np.random.default_rng(0).standard_normal(1_000_000)
    for function in (masked, distinct, appended):
        versions = [function, barejax.jit(function, x64=True)]
        report(function.__name__, *best_times(versions, (x,), rounds=5))


if __name__ == "__main__":
    parts = {"lengths": many_lengths, "speed": symbolic_speed, "data": sizes_from_data}
    for part in sys.argv[1:] or parts:
        parts[part]()
