"""Nests that are distributed into sums, or shared among threads, give what Python gives."""

import random

import numpy as np
import pytest
from against_python import assert_like_python, rand

import barejax
from barejax.pipeline.kernel import cost_model

SIZE = 21


def whole_numbers(*shape, seed=0):
    """Sums of these are exact in any order."""
    return np.round(2 * rand(*shape, seed=seed))


def text_of(fn, *args, stage="optimized", **options):
    return barejax.jit(fn, **options).lower(*args).as_text(stage)


def random_nest(seed):
    """Up to three loops whose statements mostly add to `a`, `v` and `s`, and at times do more."""
    choose = random.Random(seed).choice
    lines, names = ["def nest(x, w):", " n = len(w) - 2; s = 0.0; t = 0"], []
    lines.append(" a = x * 2; b = x + 1; v = np.ones(2 * n + 4)")

    def index():
        name = choose(names)
        return choose([name, name, name, f"{name} + 1", f"n - {name}", "1"])

    def item(written=False):
        spread = choose([index(), f"{choose(names)} + {choose(names)}"])
        if written:
            return choose([f"a[{index()}, {index()}]", f"v[{spread}]", "s"])
        usual = [f"x[{index()}, {index()}]", f"w[{index()}]", choose(names)] * 5
        return choose([*usual, f"b[{index()}, {index()}]", f"a[{index()}, {index()}]"])

    def statement(indent):
        target, term = item(True), f"{item()} {choose('*+-')} {item()}"
        if "a[" in term:  # It would grow beyond what is exact.
            term = f"({term}) % 5"
        kinds = [f"{target} += {term}"] * 4 + [f"{target} -= {term}", f"t += {names[-1]}"]
        kinds += [f"if {item()} > 0: {target} += {term}", f"if {names[0]} > 2: {target} -= {term}"]
        kinds += [f"b[{names[0]}, {names[-1]}] = ({term}) % 7"]
        lines.append(" " * indent + choose(kinds))

    for depth, name in enumerate("ijk"[: choose([1, 2, 2, 3])], 1):
        ranges = ["n", "n", "1, n", "3"] + [f"{x}" for x in names] + [f"{x} + 1, n" for x in names]
        lines.append(" " * depth + f"for {name} in range({choose(ranges)}):")
        names.append(name)
        for _ in range(choose([0, 0, 1])):
            statement(depth + 1)
    for _ in range(choose([1, 1, 2, 3])):
        statement(len(names) + 1)
    return "\n".join([*lines, " return a, b, v, s, t"])


def check_random_nest(seed, monkeypatch, tmp_path):
    for name in ("LEAST_RAISED_WORK", "TASK_WORK", "WORTH_PEELING"):
        monkeypatch.setattr(cost_model, name, 8)
    monkeypatch.setattr(cost_model, "VECTOR_MARGIN", 100 if seed % 2 else cost_model.VECTOR_MARGIN)
    monkeypatch.setenv("BAREJAX_CACHE", "off")
    (path := tmp_path / "nest.py").write_text(source := random_nest(seed))
    scope = {"np": np}
    exec(compile(source, path, "exec"), scope)
    sizes = (SIZE, 5, 3) if seed % 3 == 0 else (SIZE,)
    calls = [(whole_numbers(n, n, seed=seed), whole_numbers(n, seed=seed)) for n in sizes]
    assert_like_python(scope["nest"], calls, shapes=("n, n", "n") if sizes[1:] else "static")


@pytest.mark.parametrize("seed", range(24))
def test_random_nests(seed, monkeypatch, tmp_path):
    check_random_nest(seed, monkeypatch, tmp_path)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(24, 400))
def test_many_random_nests(seed, monkeypatch, tmp_path):
    check_random_nest(seed, monkeypatch, tmp_path)


def product_of_loops(a):
    c = np.zeros(a.shape)
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(len(a)):
                c[i, j] += a[i, k] * a[k, j]
    return (c * c).sum()


def test_the_gradient_of_a_product_in_loops_is_products():
    a, slope = whole_numbers(40, 40), barejax.grad(product_of_loops)
    np.testing.assert_array_equal(slope(a), 2 * (a @ a @ a.T + a.T @ a @ a))
    assert "tensor.insert " not in slope.lower(a).as_text("optimized")


def test_terms_that_land_on_a_sum_of_counters_make_a_convolution():
    def convolve(x, taps):
        y = np.zeros(len(x) + len(taps) - 1)
        for i in range(len(x)):
            for k in range(len(taps)):
                y[i + k] += x[i] * taps[k]
        return y

    given = whole_numbers(3000), whole_numbers(17)
    np.testing.assert_array_equal(barejax.jit(convolve)(*given), np.convolve(*given))
    assert "tensor.insert " not in text_of(convolve, *given)


def test_a_clock_in_a_nest_keeps_its_last_bits():
    def run(x, step):
        time, y = 0.0, np.zeros(len(x) + 1)
        for _ in range(300):
            for i in range(len(x)):
                y[i] += x[i]
                y[i + 1] += x[i]
                time += step
        return time, y

    assert barejax.jit(run)(np.ones(100), 0.1)[0] == run(np.ones(100), 0.1)[0]


def triangle(x):
    d = np.zeros((len(x), len(x)))
    for i in range(len(x)):
        for j in range(i):
            d[i, j] = d[j, i] = np.sin(x[i] - x[j])
    return d


def each_row_after_the_last(x):
    d = np.ones((len(x), len(x)))
    for i in range(1, len(x)):
        for j in range(i):
            d[i, j] = np.sin(d[i - 1, j] + d[i, j - 1] + x[j])
    return d


def rows_that_overlap(x):
    d = np.zeros(len(x) * 3)
    for i in range(len(x)):
        for j in range(i):
            d[2 * i + j] = np.sin(d[2 * i + j] + x[j])
    return d


@pytest.mark.parametrize("shapes", ["static", ("n",)])
def test_a_triangular_nest_is_shared(shapes):
    assert_like_python(triangle, [rand(400), rand(3)], shapes=shapes)
    assert "barejax.parallel = 3" in text_of(triangle, rand(400), stage="bufferized", shapes=shapes)


@pytest.mark.parametrize("nest", [each_row_after_the_last, rows_that_overlap])
def test_iterations_that_meet_stay_in_order(nest, monkeypatch):
    monkeypatch.setenv("BAREJAX_DISABLE_PASSES", "tile")
    assert_like_python(nest, [rand(400)])
    assert "barejax.parallel" not in text_of(nest, rand(400), stage="bufferized")


def test_a_slice_that_a_counter_cuts_needs_no_memory_that_grows():
    def running_medians(x):
        y = np.zeros(len(x))
        for i in range(1, len(x)):
            part = np.exp(x[:i])
            y[i] = (part / part.sum()) @ part
        return y

    assert_like_python(running_medians, [rand(50)])
    assert "barejax.reserve" not in text_of(running_medians, rand(50), stage="bufferized")


def test_a_list_grows_once_for_a_loop_that_always_appends():
    def pairs(x, n):
        found = [0.5]
        for j in range(n):
            for i in range(j, len(x)):
                found.append(x[i] * j)
        return np.array(found)

    assert_like_python(pairs, [(rand(9), n) for n in (0, 1, 4, 12)])
    assert text_of(pairs, rand(9), 4).count("scf.while") == 1


def test_items_beside_other_stores_stay_in_registers():
    def pull(x, f):
        for i in range(len(x)):
            for j in range(i):
                push = np.tanh(x[i] - x[j] + f[j, 0])
                f[i, 0] += push
                f[i, 1] = f[i, 0] - f[i, 1]
                f[j, 0] -= push

    assert_like_python(pull, [(rand(30), rand(30, 2))])
