"""Nests of scalar loops become kernels only where that gives Python's answer."""

import math
import random

import numpy as np
import pytest

import barejax
from barejax.pipeline.optimize import raising

rng = np.random.default_rng(0)


def distances(x):
    n, m = x.shape
    out = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(m):
                total += (x[i, k] - x[j, k]) ** 2
            out[i, j] = math.sqrt(total)
    return out


def product(x):
    out = np.zeros((len(x), len(x)))
    for i in range(len(x)):
        for k in range(x.shape[1]):
            for j in range(len(x)):
                out[i, j] += x[i, k] * x[j, k]
    return out


def forces(x):
    out = np.zeros((len(x), 2))
    for i in range(len(x)):
        for j in range(len(x)):
            if i != j:
                dx, dy = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1]
                r = math.sqrt(dx * dx + dy * dy)
                out[i, 0] += dx / r
                out[i, 1] += dy / r
    return out


def blur(x):
    out = x.copy()
    for i in range(1, x.shape[0] - 1):
        for j in range(1, x.shape[1] - 1):
            total = 0.0
            for u in range(3):
                for v in range(3):
                    total += x[i + u - 1, j + v - 1]
            out[i, j] = total - out[i, j]
    return out


def best_paths(x):
    score = x.copy()
    for t in range(1, len(x)):
        for j in range(x.shape[1]):
            best = -1e9
            for k in range(x.shape[1]):
                best = max(best, score[t - 1, k] - abs(j - k))
            score[t, j] += best
    return score


def relaxed(x):
    out = x.copy()
    for i in range(1, x.shape[0] - 1):
        for j in range(1, x.shape[1] - 1):
            out[i, j] = 0.5 * (out[i - 1, j] + out[i, j - 1]) + np.sin(x[i, j])
    return out


def mirrored(x):
    out = np.outer(x[:, 0], x[:, 1])
    for i in range(len(x)):
        for j in range(len(x)):
            out[i, j] = np.sin(out[j, i]) + 1
    return out


@pytest.mark.parametrize("shapes", ["static", ("n, _",)])
@pytest.mark.parametrize("fn", [distances, product, forces, blur, best_paths, relaxed, mirrored])
def test_against_python(fn, shapes):
    compiled = barejax.jit(fn, shapes=shapes, x64=True)
    for rows in (41,) if shapes == "static" else (41, 2, 1):
        x = rng.standard_normal((rows, 29))
        np.testing.assert_allclose(compiled(x), fn(x), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("fn", [distances, product, forces, blur, best_paths])
def test_a_nest_with_a_sum_becomes_a_reduction(fn):
    assert '"reduction"' in barejax.jit(fn).lower(np.ones((41, 29))).as_text("optimized")


def test_a_sum_keeps_the_order_of_its_terms():
    def row_sums(x):
        out = np.zeros(len(x), np.float32)
        for i in range(len(x)):
            for k in range(x.shape[1]):
                out[i] += x[i, k]
        return out

    x = (rng.standard_normal((9, 4000)) * 10.0 ** rng.integers(0, 9, 4000)).astype(np.float32)
    compiled = barejax.jit(row_sums)
    assert '"reduction"' in compiled.lower(x).as_text("optimized")
    np.testing.assert_array_equal(compiled(x), np.cumsum(x, 1)[:, -1])


def test_the_first_check_to_fail_is_the_one_that_raises():
    def logarithms(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            for k in range(x.shape[1]):
                assert x[i, k] != 7, f"seven at {i}, {k}"
                out[i] += math.log(x[i, k])
        return out

    compiled, x = barejax.jit(logarithms), np.ones((40, 30), np.float32)
    assert not compiled(x).any()
    x[30, 2] = -1
    with pytest.raises(ValueError, match="math domain error"):
        compiled(x)
    x[20, 9] = 7
    with pytest.raises(AssertionError, match="seven at 20, 9"):
        compiled(x)


def random_nest(seed):
    """Loops over two tables and two rows, most of which are a near miss of an independent nest."""
    choose, lines = random.Random(seed), []

    def place(counters):
        if not counters or choose.random() < 0.08:
            return str(choose.randrange(3))
        return choose.choice(counters) + choose.choice([""] * 8 + [" + 1", " - 1"])

    def cell(names, counters):
        name = choose.choice(names)
        own = counters[: 1 + name.isupper()]
        if len(own) > name.isupper() and choose.random() < (0.85 if name in "Aa" else 0.3):
            return f"{name}[{', '.join(own)}]"
        return f"{name}[{', '.join(place(counters) for _ in range(1 + name.isupper()))}]"

    def term(counters, numbers):
        parts = [
            cell("XXXxxxAa", counters),
            choose.choice([*numbers, *counters, cell("Xx", counters)]),
        ]
        return f"({choose.choice([' + ', ' - ', ' * ']).join(parts)}) % 17"

    def block(counters, numbers, indent):
        for _ in range(choose.choice([1, 1, 2, 3]) if counters else 1):
            kind, inner = choose.random(), indent + "    "
            if not counters or (len(counters) < 4 and kind < 0.6 / len(counters)):
                counter, total = "ijkl"[len(counters)], f"s{len(lines)}"
                if counters and choose.random() < 0.4:
                    lines.append(f"{indent}{total} = {term(counters, numbers)}")
                    numbers = [*numbers, total]
                stop = choose.choice(["len(x) - 1"] * 4 + ["4"])
                lines.append(f"{indent}for {counter} in range(1, {stop}):")
                block([*counters, counter], numbers, inner)
            elif kind > 0.88 and len(indent) < 24:
                lines.append(f"{indent}if {term(counters, numbers)} > 6:")
                block(counters, numbers, inner)
            else:
                written = "A" if len(counters) > 1 and seed % 2 else "a"
                target = choose.choice([*numbers[-1:] * 2, cell(written, counters)])
                operator = choose.choice(["=", "+=", "+=", "-="])
                lines.append(f"{indent}{target} {operator} {term(counters, numbers)}")

    block([], [], "    ")
    return "\n".join(["def nest(A, a, X, x):", *lines])


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(12, 600))]
)
def test_random_nests(seed, monkeypatch):
    monkeypatch.setattr(raising, "_LEAST_WORK", 0)
    monkeypatch.setattr(raising, "_COSTLY_TRIP", 0)
    scope, numbers = {}, np.random.default_rng(seed)
    exec(random_nest(seed), scope)
    got = [numbers.integers(0, 17, shape, np.int32) for shape in [(19, 19), 19] * 2]
    want = [array.copy() for array in got]
    scope["nest"](*want)
    shapes = ("n, n", "n") * 2 if seed % 3 == 0 else "static"
    barejax.jit(scope["nest"], shapes=shapes)(*got)
    for pair in zip(got, want):
        np.testing.assert_array_equal(*pair)
