"""Programs that would never finish compiling are refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.core import limits

X = np.ones(3, np.float32)


def doubling(levels):
    """A jaxpr of a few equations for each level, which inlines to `2 ** levels` of them."""
    if levels == 0:
        return jnp.sin
    inner = jax.jit(doubling(levels - 1))
    return lambda x: inner(inner(x))


def test_shared_calls_count_once_unless_they_must_be_inlined(tmp_path):
    assert barejax.jit(doubling(40)).lower(X).as_text("mlir").count("\n") < 5000
    passes = [barejax.Pass("cse")]
    with pytest.raises(barejax.Error, match="more than 100,000 operations") as caught:
        barejax.jit(doubling(40), passes=passes)(X)
    assert caught.value.location.file == __file__
    with pytest.raises(barejax.Error, match="more than 100,000 operations"):
        barejax.export(doubling(40), X, name="huge", out=tmp_path, passes=passes)
    np.testing.assert_allclose(barejax.jit(doubling(1))(X), np.sin(np.sin(X)), rtol=1e-6)


# The length of a tuple is a constant, so these recursions cannot be left to run time.
def fibonacci(x, n=(0,) * 60):
    return x if len(n) < 2 else fibonacci(x, n[1:]) + fibonacci(x, n[2:])


def comprehension(x):
    return [(x * i, str(i)) for i in range(10**9)]


def in_a_branch(x):
    if x[0] > 0:
        x = [(x * i, "") for i in range(10**9)][-1][0]
    return x


def long_loop(x):
    for _ in range(10**9):
        x = x + 1
    return x


@pytest.mark.parametrize(
    ("fn", "capture"),
    [(fibonacci, "ast"), (comprehension, "bytecode"), (in_a_branch, "ast"), (long_loop, "trace")],
)
@pytest.mark.parametrize("most", [300, pytest.param(100_000, marks=pytest.mark.sweep)])
def test_tracing_stops_at_the_limit(fn, capture, most, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPERATIONS", most)
    monkeypatch.setattr(limits, "MOST_STEPS", 100 * most)  # Or that limit would come first.
    with pytest.raises(barejax.Error, match=f"more than {most:,} operations") as caught:
        barejax.jit(fn, capture=capture).lower(X)
    assert 0 < caught.value.location.line - fn.__code__.co_firstlineno <= 2


def test_a_loop_with_too_many_copies_left():
    def gather(x):
        rows = {}
        for i in range(10**9):
            rows[f"row {i}"] = x * i
        return rows

    with pytest.raises(barejax.Error, match="too long to unroll"):
        barejax.jit(gather).lower(X)


def test_recursion_without_end():
    def descend(x, n=0):
        return descend(x + 1, n + 1)

    with pytest.raises((barejax.Error, RecursionError), match="recursion"):
        barejax.jit(descend)(X)


def test_nesting_past_pythons_recursion_limit():
    def nested(x, levels=2000):
        if levels == 0:
            return x
        return jax.lax.cond(x[0] > 0, lambda x: nested(x, levels - 1), lambda x: x, x)

    with pytest.raises((barejax.Error, RecursionError), match="recursion"):
        barejax.jit(nested, capture="trace")(X)


def test_copies_that_would_pass_the_limit_are_refused_early_and_say_why(monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPERATIONS", 800)

    def gather(x):
        rows = {}
        for i in range(500):
            rows[f"row {i}"] = jnp.sin(x * i) + jnp.cos(x) * x
        return rows

    with pytest.raises(barejax.Error, match="too long to unroll, and cannot stay a loop"):
        barejax.jit(gather).lower(X)


def pure_recursion(x, n=(0,) * 50):
    return x if len(n) < 2 else pure_recursion(x, n[1:]) and pure_recursion(x, n[2:])


def endless_on_constants(x):
    while True:
        x = (x, "")


def endless_generator(x):
    for item in iter(int, 1):
        x = x + item


def table(x):
    return {i: x for i in range(10**9)}


def filtered(x):
    return [x for i in range(10**9) if i < 0 and not i]


def branching(x, path=()):
    if len(path) == 30:
        return x
    return branching(x + 1, (*path, 0)) if x[0] > len(path) else branching(x, (*path, 1))


def in_a_library(x):
    return jax.lax.cond(x[0] > 0, comprehension, comprehension, x)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: pure_recursion(1) * x,
        endless_on_constants,
        endless_generator,
        table,
        filtered,
        branching,
        in_a_library,
        fibonacci,
        lambda x: x * sum(range(10**15)),
        lambda x: jnp.stack([x] * 10**6),
    ],
)
@pytest.mark.every_jax
@pytest.mark.parametrize("most", [2000, pytest.param(500_000, marks=pytest.mark.sweep)])
def test_pythons_own_work_is_bounded(fn, most, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STEPS", most)
    with pytest.raises(barejax.Error, match=f"more than {most:,} steps") as caught:
        barejax.jit(fn).lower(X)
    assert caught.value.location.file == __file__


def test_a_loop_on_constants_moves_to_run_time_before_the_steps_run_out(monkeypatch):
    def constant(x):
        total = 0.0
        for i in range(5000):
            total += abs(float(i))
        return x * total

    monkeypatch.setattr(limits, "MOST_STEPS", 4000)
    np.testing.assert_array_equal(barejax.jit(constant)(X), constant(X))


def test_a_comprehension_of_constants_does_too(monkeypatch):
    def constant(x):
        return x * np.array([abs(3 - i) * 0.1 for i in range(5000)])[::7].sum()

    monkeypatch.setattr(limits, "MOST_STEPS", 4000)
    np.testing.assert_allclose(barejax.jit(constant)(X), constant(X))


@pytest.mark.parametrize("bounds", [(0, None, 1e-12), (None, 1e12), (None, 10**12, 1)])
def test_no_huge_range_is_made_to_find_the_type_of_a_short_one(bounds):
    def points(given):
        return np.arange(*(given if bound is None else bound for bound in bounds))

    given = 5e-12 if bounds[0] == 0 else bounds[1] - 5
    np.testing.assert_array_equal(barejax.jit(points)(given), points(given), strict=True)


def longer(x, count=10**9):
    for _ in range(count):
        x = jnp.concatenate([x, x[:1]])
    return x


def endless_list(x):
    rows = []
    while True:
        rows.append(x)


@pytest.mark.parametrize("fn", [longer, endless_list])
def test_growth_that_would_never_be_done(fn):
    with pytest.raises(barejax.Error, match="makes an array or a list longer") as caught:
        barejax.jit(fn).lower(X)
    assert caught.value.location.file == __file__


def test_growth_that_can_be_done():
    def window(x):
        for _ in range(10**9):
            x = np.append(x, 1)[-9:]
        return x

    def until_it_raises(x):
        while True:
            x = np.append(x, 1)
            assert len(x) < 50

    assert "scan" in barejax.jit(window).lower(X).as_text("jaxpr")
    with pytest.raises(AssertionError):
        barejax.jit(until_it_raises)(X)
    assert barejax.jit(lambda x: longer(x, 3000))(X).shape == (3003,)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x[0] + np.zeros(10**9),
        lambda x: x[0] + np.arange(5, 10**9 + 5),
        lambda x: x[0] + np.full((10**5, 2 * 10**4), np.float32(1)),
    ],
)
def test_a_huge_constant(fn):
    with pytest.raises(barejax.Error, match="takes 8,000,000,000 bytes") as caught:
        barejax.jit(fn).lower(X)
    assert isinstance(caught.value, MemoryError) and caught.value.location.file == __file__


def test_too_many_axes_or_arguments():
    with pytest.raises(barejax.Error, match="5,000 axes"):
        barejax.jit(lambda x: (jnp.ones((1,) * 5000) * x[0]).sum())(X)
    with pytest.raises(barejax.Error, match="20,001 arrays"):
        barejax.jit(lambda xs: xs[0])([X] * 20_001)
