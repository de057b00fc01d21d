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


def test_shared_calls_count_once_for_each_copy(tmp_path):
    with pytest.raises(barejax.Error, match="more than 100,000 operations") as caught:
        barejax.jit(doubling(40))(X)
    assert caught.value.location.file == __file__
    with pytest.raises(barejax.Error, match="more than 100,000 operations"):
        barejax.export(doubling(40), X, name="huge", out=tmp_path)
    np.testing.assert_allclose(barejax.jit(doubling(1))(X), np.sin(np.sin(X)), rtol=1e-6)


def fibonacci(x, n=60):
    return x if n < 2 else fibonacci(x, n - 1) + fibonacci(x, n - 2)


def comprehension(x):
    return [(x * i, i) for i in range(10**9)]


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
