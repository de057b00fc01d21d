"""Functions that between them use each feature that exported code must have."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import barejax

_random = np.random.default_rng(7)


def normal(*shape, dtype=np.float32):
    return _random.standard_normal(shape).astype(dtype)


LAYERS = [(normal(a, b) / np.float32(a**0.5), normal(b)) for a, b in ((8, 64), (64, 64), (64, 2))]


def policy(observation):
    for w, b in LAYERS[:-1]:
        observation = jnp.tanh(observation @ w + b)
    return observation @ LAYERS[-1][0] + LAYERS[-1][1]


def iterative_layer(w, x, threshold):
    while jnp.mean(x) > threshold:
        x = jnp.sin(jnp.dot(w, x))
    return x


def rows(x, w, scale):
    y = jax.nn.softmax(scale * (x @ w), axis=1)
    return {"joined": jnp.concatenate([y, jnp.floor(y * 3)]), "total": jnp.sqrt(jnp.sum(x * x))}


def above(x, limit):
    assert limit < 100, "the limit is too high"
    kept = x[x > limit]
    return jnp.cumsum(kept), kept.sum()


@barejax.jit
def _contraction(x):
    while jnp.sum(x * x) > 0.5:
        x = 0.8 * jnp.sin(x)
    return jnp.sum(x)


def slope(x):
    return jax.grad(_contraction)(x)


def halvings(x):
    """Its gradient has a tape of rows that differ in length."""
    totals = []
    while len(x) > 1:
        x = jnp.sin(x[: len(x) // 2]) * x[x > 0].sum()
        totals.append(x.sum())
    return jnp.array(totals).sum()


def draws(key, count):
    first, second = jax.random.split(key)
    return (
        jax.random.normal(first, (5,)) * count,
        jax.random.randint(second, (3,), 0, count),
        second,
    )


def algebra(a, b):
    return jnp.linalg.solve(a, b), jnp.linalg.eigvalsh(a @ a.T), jnp.exp(b) % 0.3


def histogram(counts, values):
    for i in range(values.shape[0]):
        counts[values[i]] += 1
    return jnp.argmax(counts)


def masked(x, small):
    x[x < 0] *= -2
    small[x > 1] = 7
    return x[0]


def dtypes(flag, small, wide, mask, half, brain, z):
    chosen = jnp.where(mask ^ flag, half * small, 1) + brain.astype(jnp.float16)
    while brain[0] < 5:
        brain = jnp.where(brain == 0, jnp.inf, abs(brain) + 1)
    return jnp.nextafter(chosen, half), brain, jnp.abs(z) > 1, z * z, wide // 7 + small


class Case(NamedTuple):
    fn: Any
    calls: list  # Pairs of the symbolic sizes and the arguments.
    options: dict = {}  # noqa: RUF012
    outgrows: bool = False  # Its data may need more than the workspace that the header suggests.


def _rows(n):
    return (n,), (normal(n, 3), normal(3, 5), 0.5)


def _dtypes(flag):
    arrays = normal(9) > 0, normal(9, dtype=np.float16), normal(9, dtype=jnp.bfloat16)
    return (), (flag, np.int8(-3), np.int64(-(2**40)), *arrays, np.complex64(1 - 2j))


CASES = {
    "policy": Case(policy, [((), (normal(8),)), ((), (50 * normal(8),))]),
    "iterative_layer": Case(
        iterative_layer, [((), (abs(normal(20, 20)) / 20, abs(normal(20)), 0.01))]
    ),
    "rows": Case(rows, [_rows(n) for n in (4, 0, 1, 37)], {"shapes": ("n, 3",)}),
    "above": Case(
        above,
        [((n,), (normal(n), t)) for n, t in ((40, 0.0), (9, 50.0), (0, 0.0))],
        {"shapes": ("n",)},
    ),
    "slope": Case(slope, [((), (normal(6),)), ((), (normal(6) / 100,))]),
    "halvings": Case(
        barejax.value_and_grad(halvings),
        [((n,), (normal(n),)) for n in (9, 1)],
        {"shapes": ("n",)},
        outgrows=True,
    ),
    "draws": Case(draws, [((), (jax.random.key(3), 1000))]),
    "algebra": Case(
        algebra,
        [((n,), (normal(n, n, dtype=float), normal(n, dtype=float))) for n in (4, 7)],
        {"shapes": ("n, n", "n"), "x64": True},
    ),
    "histogram": Case(
        histogram,
        [((30,), (np.ones(5, np.int32), _random.integers(0, 5, 30, np.uint8)))],
        {"shapes": (None, "n")},
    ),
    "masked": Case(masked, [((37,), (normal(37), np.zeros(37, np.int8)))], {"shapes": ("n", "n")}),
    "dtypes": Case(dtypes, [_dtypes(True), _dtypes(False)], {"x64": True}),
}
