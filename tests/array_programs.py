"""Random JAX programs on arrays, aimed at fusion, updates, buffer swaps and ragged vectors.

The choices are made while tracing, from the seed alone, so every trace gives the same program.
"""

import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

SIZES = (2, 3, 4, 5, 7, 8, 13, 16, 17, 33, 70, 150, 301)
DTYPES = (np.int32, np.int32, np.float64, np.int8, np.int64, np.complex128)


def arguments(seed, rows=None):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    n, m, dtype = choose.choice(SIZES), choose.choice(SIZES), choose.choice(DTYPES)
    n = rows or n

    def array(*shape):
        if np.issubdtype(dtype, np.integer):
            return rng.integers(-9, 9, shape).astype(dtype)
        parts = rng.uniform(-1, 1, (2, *shape))
        return parts[0] + 1j * parts[1] if dtype == np.complex128 else parts[0]

    return array(n, m), array(n, m), array(n), array(m), array(m, m), np.int32(rng.integers(100))


def program(seed):
    def run(a, b, column, row, square, k):
        pool = {"nm": [a, b], "n": [column], "m": [row], "mm": [square]}
        _statements(random.Random(seed), pool, k, 7, 0)
        return [values[-1] for values in pool.values()], pool["nm"][-2]

    return run


def _tame(x):
    """Keeps floats from overflowing. Integers wrap, which is exact in any order."""
    return x / (1 + (x * x.conj()).real) if jnp.issubdtype(x.dtype, jnp.inexact) else x


def _statements(choose, pool, k, count, depth):
    for _ in range(count):
        if depth < 2 and choose.random() < 0.3:
            _control_flow(choose, pool, k, depth)
        else:
            kind, value = choose.choice(_operations(choose, pool, k))()
            pool[kind].append(value)


def _operations(choose, pool, k):
    def pick(kind):
        return choose.choice(pool[kind][-3:])

    a, b, v, w, s = (pick(kind) for kind in ("nm", "nm", "n", "m", "mm"))
    (n, m), dtype = a.shape, a.dtype
    i, j = k % n, (k * 3 + 1) % m
    anything = choose.choice(list(pool))

    def put(x, part, *start):
        return lax.dynamic_update_slice(x, part, [jnp.int32(at) for at in start])

    def row(x, at):
        return lax.dynamic_slice_in_dim(x, at, 1)

    def rows(x, start, stop):
        return lax.slice_in_dim(x, start, x.shape[0] + stop)

    def swapped():
        first, second = row(a, i), row(a, (i + 1) % n)
        return put(put(a, second, i, 0), first, (i + 1) % n, 0)

    return [
        lambda: (anything, _tame(pick(anything) * pick(anything) + 1)),
        lambda: (anything, pick(anything) - pick(anything)),
        lambda: (anything, jnp.zeros_like(pick(anything))),
        lambda: (anything, pick(anything)[::-1]),
        lambda: (anything, jnp.where(k % 2 == 0, pick(anything), pick(anything))),
        lambda: ("nm", _tame(a * v[:, None] + w)),
        lambda: ("nm", _tame(a @ s)),
        lambda: ("nm", _tame(a @ s.T + b)),
        lambda: ("nm", _tame(a - a.sum(1, keepdims=True, dtype=dtype))),
        lambda: ("nm", a.T.reshape(n, m)),
        lambda: ("nm", (a.reshape(-1) + b.reshape(-1)[::-1]).reshape(n, m)),
        lambda: ("nm", put(a, w[None], i, 0)),
        lambda: ("nm", put(a, v[:, None], 0, j)),
        lambda: ("nm", put(a, _tame(row(a, i) + row(b, i)), i, 0)),
        lambda: ("nm", put(a, lax.dynamic_slice(b, (i, j), (1, 1)) + 1, i, j)),
        lambda: ("nm", put(a, _tame(rows(a, 0, -1) + rows(a, 1, 0)), 1, 0)),
        lambda: ("nm", put(a, rows(a, 1, 0)[:, 1:] - rows(a, 0, -1)[:, :-1], 0, 1)),
        lambda: ("nm", swapped()),
        lambda: ("nm", jnp.concatenate([a[:, 1:], b[:, :1]], 1)),
        lambda: (
            "nm",
            jnp.pad(rows(a, 1, 0), ((1, 0), (0, 0))) + jnp.pad(b[:, 1:], ((0, 0), (0, 1))),
        ),
        lambda: ("nm", lax.pad(a[:, ::2], dtype.type(1), ((0, 0, 0), (0, 1 - m % 2, 1)))),
        lambda: ("nm", jnp.where(jnp.arange(n)[:, None] > jnp.arange(m), a, b)),
        lambda: ("nm", a[(jnp.arange(n) * 7 + k) % n]),
        lambda: ("n", _tame(a @ w)),
        lambda: ("n", _tame((a * b).sum(1, dtype=dtype))),
        lambda: ("n", a.real.max(1).astype(dtype)),
        lambda: ("n", lax.dynamic_index_in_dim(a, j, 1, keepdims=False)),
        lambda: ("m", _tame(v @ a)),
        lambda: ("m", _tame(s @ w + a.sum(dtype=dtype))),
        lambda: ("m", row(a, i)[0]),
        lambda: ("m", put(w, w[:1] + 1, j)),
        lambda: ("mm", _tame(a.T @ b)),
        lambda: ("mm", s.T),
        lambda: ("mm", _tame(jnp.outer(w, w) + s)),
    ]


def _control_flow(choose, pool, k, depth):
    kinds = [choose.choice(("nm", "nm", *pool)) for _ in range(choose.randint(1, 3))]
    initial = [choose.choice(pool[kind][-3:]) for kind in kinds]

    def block(seed):
        def run(counter, state):
            inner, local = random.Random(seed), {kind: list(x) for kind, x in pool.items()}
            for kind, value in zip(kinds, state):
                local[kind].append(value)
            _statements(inner, local, k + jnp.int32(counter), inner.randint(0, 3), depth + 1)
            return [inner.choice(local[kind][-3:]) for kind in kinds]

        return run

    first, second = block(choose.random()), block(choose.random())
    results = choose.choice(
        [
            lambda: lax.cond(k % 3 > 0, first, second, 0, initial),
            lambda: lax.cond(k % 2 > 0, first, lambda _, state: state, 0, initial),
            lambda: lax.fori_loop(0, choose.randint(2, 3), first, initial),
            lambda: lax.fori_loop(0, k % 4, first, initial),
        ]
    )()
    for kind, value in zip(kinds, results):
        pool[kind].append(value)


def agree(got, want):
    pairs = zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True)
    return all(
        x.shape == y.shape and np.allclose(x, y, *((0, 0) if x.dtype.kind == "i" else (1e-7, 1e-7)))
        for x, y in pairs
    )
