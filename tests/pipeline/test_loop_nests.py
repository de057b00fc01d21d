"""Nests of scalar loops become kernels only where that gives Python's answer."""

import math
import random

import numpy as np
import pytest

import barejax
from barejax.pipeline.kernel import cost_model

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


def random_iteration(seed):
    """A `while` for each element, with early exits, and now and then a look at a neighbour."""
    choose = random.Random(seed)
    is_table = choose.random() < 0.5
    own, given = ("A[i, j]", "X[j, i]") if is_table else ("a[i]", "x[i]")
    reads = ["p", "q", "left", "i", own, given, "x[i - 1]", "X[2, i]"] * 4 + ["a[i - 1]"]

    def term():
        first, second = choose.sample(reads, 2)
        return f"(({first} {choose.choice('+-*^')} {second}) & 15)"

    def statements(depth):
        for _ in range(choose.randint(1, 3)):
            kind = choose.random()
            if kind < 0.3 and depth < 2:
                yield f"if {term()} > 9:"
                yield from indented(statements(depth + 1))
                yield "    " + choose.choice(["pass", "pass", "break", "continue"])
            elif kind < 0.4:
                yield "p, q = q, p"
            else:
                yield f"{choose.choice(['p', 'q', own])} {choose.choice(['=', '+='])} {term()}"

    def indented(lines):
        return ["    " + line for line in lines]

    test = choose.choice(["left > 2", "left > 2", f"left > 0 and {term()} != 3"])
    lines = [f"while {test}:", *indented(["left -= 2", *statements(0)])]
    lines += choose.choice([[], [], ["else:", "    q += 5"]])
    if choose.random() < 0.3:
        lines = [f"if {term()} > 4:", *indented(lines)]
    last = f"{own} += {choose.choice(['p', 'q', 'left', 'p - q', '1'])}"
    lines = [f"p, q, left = 1, {given}, {choose.choice([own, given])}", *lines, last]
    for counter in "ji"[not is_table :]:
        lines = [f"for {counter} in range(1, len(x)):", *indented(lines)]
    return "\n".join(["def nest(A, a, X, x):", *indented(lines)])


@pytest.mark.parametrize("generate", [random_nest, random_iteration])
@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(12, 600))]
)
def test_random_nests(generate, seed, monkeypatch):
    monkeypatch.setattr(cost_model, "LEAST_RAISED_WORK", 0)
    monkeypatch.setattr(cost_model, "COSTLY_ITERATION", 0)
    scope, numbers = {}, np.random.default_rng(seed)
    exec(generate(seed), scope)
    got = [numbers.integers(0, 17, shape, np.int32) for shape in [(19, 19), 19] * 2]
    want = [array.copy() for array in got]
    scope["nest"](*want)
    shapes = ("n, n", "n") * 2 if seed % 3 == 0 else "static"
    barejax.jit(scope["nest"], shapes=shapes)(*got)
    for pair in zip(got, want):
        np.testing.assert_array_equal(*pair)


def escape_times(x):
    counts = np.zeros(x.shape, np.int64)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            z = 0j
            for _ in range(30):
                z = z * z + complex(x[i, j], x[i, 0]) / 2
                if abs(z.real) + abs(z.imag) > 2:
                    break
                counts[i, j] += 1
    return counts


def cube_roots(x):
    out = x[:, 0].copy()
    for i in range(len(x)):
        if x[i, 1] > -0.5:
            guess = 1.0 + abs(out[i])
            while abs(guess**3 - abs(out[i])) > 1e-9:
                guess -= (guess**3 - abs(out[i])) / (3 * guess**2)
            out[i] = guess
    return out


def halvings(x):
    left, steps = np.abs(x[:, 0]) * 100, np.zeros(len(x))
    for i in range(len(x)):
        a, b = 0.0, 1.0
        while left[i] > 1:
            left[i] /= 2
            a, b = b, a + b
        steps[i] = a
    return left + steps


@pytest.mark.parametrize("shapes", ["static", ("n, _",)])
@pytest.mark.parametrize("fn", [escape_times, cube_roots, halvings])
def test_each_lane_has_its_own_count_of_trips(fn, shapes):
    compiled = barejax.jit(fn, shapes=shapes, x64=True)
    for rows in (43,) if shapes == "static" else (43, 3, 0):
        x = rng.standard_normal((rows, 29))
        np.testing.assert_allclose(compiled(x), fn(x), rtol=1e-12)
    assert "ends_early" in compiled.lower(np.ones((43, 29))).as_text("optimized")


def countdown(starts):
    out = np.zeros(len(starts), np.int32)
    for i in range(len(starts)):
        left = starts[i]
        while left != 0:
            assert left > 0, f"item {i}"
            left, out[i] = left - 1, out[i] + 2
    return out


@pytest.mark.parametrize("longest", [2**14 - 1, 2**14, 2**14 + 1, 100_000])
def test_a_long_while_runs_to_its_end(longest):
    starts = np.arange(50, dtype=np.int32)
    starts[17] = longest
    np.testing.assert_array_equal(barejax.jit(countdown)(starts), 2 * starts)


def test_a_check_inside_a_while():
    starts = np.arange(50, dtype=np.int32)
    starts[[31, 40]] = -1
    with pytest.raises(AssertionError, match="item 31"):
        barejax.jit(countdown)(starts)


def ramp(rows, columns, more, terms):
    out = np.zeros((rows + 1, columns))
    for i in range(rows + more):
        for j in range(columns):
            for k in range(terms):
                out[i, j] += (i + 2 * j + k) % 4 / terms
    return out


def sized_ramp(rows, columns, terms):
    out = np.zeros((rows + 1, columns))
    for i in range(rows):
        for j in range(columns):
            for k in range(terms):
                out[i + 1, j] += (i + 2 * j + k) % 4 / terms
    return out


@pytest.mark.parametrize("x64", [False, True])
def test_bounds_that_are_arguments(x64):
    compiled = barejax.jit(sized_ramp, x64=x64)
    assert '"reduction"' in compiled.lower(1, 2, 3).as_text("optimized")
    for sizes in [
        (5, 37, 4),
        (0, 3, 2),
        (3, 0, 2),
        (-1, 4, 2),
        (4, 9, 0),
        (4, 9, -3),
        (1, 1, 2**21),
    ]:
        np.testing.assert_allclose(compiled(*sizes), sized_ramp(*sizes), rtol=1e-6)
    with pytest.raises(ValueError, match="negative"):
        compiled(-2, 4, 2)


def test_a_bound_past_the_end_of_an_array_of_run_time_size():
    compiled = barejax.jit(ramp)
    np.testing.assert_allclose(compiled(5, 20, 1, 4), ramp(5, 20, 1, 4))
    with pytest.raises(IndexError, match="index 6 is out of bounds"):
        compiled(5, 20, 2, 4)
