"""What a gradient through a loop costs, beside the loop itself, XLA and Equinox.

    python benchmarks/gradients.py [NAME ...]

XLA differentiates a `scan` that is told the trip count. Equinox is told an upper bound.
"""

import statistics
import sys
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import equinox.internal
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workloads import adaptive_ode, attempt, heat, iterative_layer, rnn

import barejax

jax.config.update("jax_enable_x64", True)


@dataclass(frozen=True)
class Workload:
    native: Callable
    as_loop: Callable  # Gives the condition, the body and the first state. The result is last.
    args: tuple
    argnums: tuple[int, ...]


def iterative_layer_loop(w, x, threshold):
    return lambda s: s[0].mean() > threshold, lambda s: (jnp.sin(w @ s[0]),), (x,)


def adaptive_ode_loop(y, mu, t_end):
    def step(state):
        t, h, y = state
        h = jnp.minimum(h, t_end - t)
        new, error = attempt(y, h, mu)
        good = error < 1e-7
        return jnp.where(good, t + h, t), h * jnp.where(good, 1.05, 0.7), jnp.where(good, new, y)

    return lambda s: s[0] < t_end, step, (jnp.zeros(()), jnp.full((), 1e-3), y)


def rnn_loop(w, u, inputs):
    def step(state):
        i, h = state
        return i + 1, jnp.tanh(w @ h + u @ inputs[i])

    return lambda s: s[0] < len(inputs), step, (0, jnp.zeros(len(w), jnp.float32))


def heat_loop(grid, steps):
    def step(state):
        i, u = state
        mean = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        return i + 1, u.at[1:-1, 1:-1].set(mean)

    return lambda s: s[0] < steps, step, (0, grid)


def workloads():
    rng = np.random.default_rng(0)
    mixing = rng.random((32, 32))
    mixing /= mixing.sum(axis=1, keepdims=True)
    w, u, inputs = (rng.standard_normal(s, np.float32) for s in ((32, 32), (32, 8), (4000, 8)))
    return {
        "iterative_layer": Workload(
            iterative_layer, iterative_layer_loop, (mixing, rng.random(32), 0.02), (0, 1)
        ),
        "adaptive_ode": Workload(
            adaptive_ode, adaptive_ode_loop, (np.array([2.0, 0.0]), 2.0, 100.0), (0, 1)
        ),
        "rnn": Workload(rnn, rnn_loop, (w / 10, u, inputs), (0, 1)),
        "heat": Workload(heat, heat_loop, (rng.random((128, 128)), 300), (0,)),
    }


def loss_of(fn):
    return lambda *args: jnp.sum(fn(*args) ** 2)


def count_trips(workload):
    def count(*args):
        test, body, state = workload.as_loop(*args)
        return lax.while_loop(lambda s: test(s[1]), lambda s: (s[0] + 1, body(s[1])), (0, state))[0]

    return int(jax.jit(count)(*workload.args))


def peers(workload):
    trips = count_trips(workload)

    def scanned(*args):
        _, body, state = workload.as_loop(*args)
        return lax.scan(lambda s, _: (body(s), None), state, length=trips)[0][-1]

    def checkpointed(*args):
        loop = workload.as_loop(*args)
        return equinox.internal.while_loop(*loop, max_steps=2 * trips, kind="checkpointed")[-1]

    return [jax.jit(jax.grad(loss_of(fn), workload.argnums)) for fn in (scanned, checkpointed)]


def milliseconds(fn, args):
    def call():
        return jax.block_until_ready(fn(*args))

    call()
    return 1e3 * min(timeit.repeat(call, number=1, repeat=15))


def compare(names):
    print(f"{'':16}{'forward':>10}{'gradient':>10}{'cost':>7}{'vs XLA':>8}{'vs Equinox':>12}")
    speedups = []
    for name, workload in workloads().items():
        if names and name not in names:
            continue
        args, on_device = workload.args, jax.device_put(workload.args)
        ours, others = barejax.grad(loss_of(workload.native), workload.argnums), peers(workload)
        for got, want in zip(ours(*args), others[0](*on_device)):
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3 * np.abs(want).max())
        forward = milliseconds(barejax.jit(loss_of(workload.native)), args)
        gradient = milliseconds(ours, args)
        xla, equinox = (milliseconds(other, on_device) / gradient for other in others)
        speedups.append((xla, equinox))
        times = f"{forward:7.2f} ms{gradient:7.2f} ms{gradient / forward:6.1f}x"
        print(f"{name:16}{times}{xla:7.1f}x{equinox:11.1f}x", flush=True)
    if speedups:
        xla, equinox = map(statistics.geometric_mean, zip(*speedups))
        print(f"{'geometric mean':43}{xla:7.1f}x{equinox:11.1f}x")


def pendulum(state, steps):
    for _ in range(steps):
        speed = state[1] - 1e-3 * jnp.sin(state[0])
        state = jnp.array([state[0] + 1e-3 * speed, speed])
    return state[0]


def scaling():
    print(f"\n{'trips':>10}{'forward':>12}{'gradient':>12}{'checkpoints=32':>16}")
    functions = (
        barejax.jit(pendulum),
        barejax.grad(pendulum),
        barejax.grad(pendulum, checkpoints=32),
    )
    for steps in (10**4, 10**5, 10**6):
        times = [milliseconds(fn, (np.array([1.0, 0.0]), steps)) for fn in functions]
        print(f"{steps:10}{times[0]:9.2f} ms{times[1]:9.2f} ms{times[2]:13.2f} ms", flush=True)


if __name__ == "__main__":
    compare(sys.argv[1:])
    if not sys.argv[1:] or "scaling" in sys.argv:
        scaling()
