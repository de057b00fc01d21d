"""A loop of constant count stays a loop, unless Python must run it to get the same answer."""

import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import like_python, rand

import barejax


def jaxpr_of(fn, *args):
    return barejax.jit(fn).lower(*args).as_text("jaxpr")


def counted_for(x):
    t = 0.0
    for i in range(100_000):
        x = jnp.sin(x) + t * i
        t += 0.5
    return x


def counted_while(x):
    i = 0
    while i < 100_000:
        x = jnp.sin(x)
        i += 1
    return x


def filled_table(x):
    table = np.zeros(50_000)
    for i in range(50_000):
        table[i] = i * 0.5
    return jnp.sin(table * x)


def summed_generator(x):
    return sum(jnp.sin(x * i) for i in range(100_000))


@pytest.mark.parametrize("fn", [counted_for, counted_while, filled_table, summed_generator])
def test_the_program_does_not_grow_with_the_count(fn):
    text = jaxpr_of(fn, 1.0)
    assert text.count(" sin ") == 1
    assert len(text) < 3000


def test_tracing_is_not_exponential_in_depth():
    def nested(x, n):
        total = 0
        for _ in range(n):
            a = 0
            for _ in range(n):
                b = 0
                for _ in range(n):
                    c = 0
                    for _ in range(n):
                        d = 0
                        for _ in range(n):
                            d = d + count(x)
                        c = c + d
                    b = b + c
                a = a + b
            total = total + a
        return total

    traces = []
    count = jax.custom_jvp(lambda x: x)
    barejax.capture.calls.registry.overload(count)(lambda x: traces.append(1) or x)
    assert barejax.jit(nested)(0.5, 2) == 16
    assert len(traces) <= 6


@like_python(rand(2))
def test_unrolls_where_the_body_needs_constants(x):
    layers, parts = [np.ones((3, 2)), np.ones((1, 3))], []
    y = x
    for i in range(2):
        y = layers[i] @ y
    for i in range(3):
        parts.append(x[:i].sum())
        x = jnp.concatenate([x, -x])
    named = {}
    for i in range(2):
        named[f"row{i}"] = x[i]
    return y, parts, x, named


@like_python(rand(10))
def test_ragged_last_block(x):
    total = 0.0
    for start in range(0, 10, 4):
        total += x[start : start + 4].mean()
    return total


@like_python(rand(3))
def test_constants_stay_constants(x):
    size, width, debug = 1, 0, False
    while size < 5:
        size *= 2
    for _ in range(3):
        x = x * 2
        width += 2
    rank = 2
    while x[0] ** 2 < 100:
        x = x * 2
        if debug:
            rank = 3
        x = x + jnp.zeros(rank).sum()
    return jnp.zeros((size, width, rank)) + x[0]


@like_python(1.0)
def test_python_integers_do_not_overflow(x):
    product, digest = 1, 7
    for i in range(1, 30):
        product *= i
    for i in range(70):
        x = x + 1 / 2**i + 2**-i
    for i in range(9):
        digest = (digest * 6364136223846793005 + i) % 1000003
        x = x * 0.5
    return x + product / 1e30 + digest


def test_constant_floats_count_trips_as_python_does():
    def integrate(x):
        t = 0.0
        while t < 1.0:
            x, t = x + 1, t + 0.1
        return x

    assert barejax.jit(integrate)(np.float32(0)) == integrate(0) == 11


def test_no_side_effect_happens_twice_or_is_lost():
    log, lines = [], "a\nbb\nccc\ndddd\n"

    def noisy(x, source):
        for i in range(4):
            log.append("trip")
            x = x + len(source.readline())
        return x

    got = barejax.jit(lambda x: noisy(x, io.StringIO(lines)), semantics="jax")(0.0)
    assert log == ["trip"] * 4
    assert got == pytest.approx(noisy(0.0, io.StringIO(lines)))


@like_python(1.0)
def test_iterators_advance_once_a_trip(x):
    values = iter([1.0, 2.0, 4.0, 8.0])
    for _ in range(3):
        x = x * next(values)
    return x + next(values)


@like_python(1.0)
def test_the_index_is_a_python_integer(x):
    for i in range(5):
        x = x + ((i > 1) + (i > 2)) * isinstance(i, int) + ~(i > 3 and 1) + (-1) ** i
    return x


def test_running_sums_of_python_integers_do_not_overflow():
    def sums(x):
        a, b, cubes = 0, 1, 0
        for _ in range(60):
            a, b, x = b, a + b, x / 2
        for i in range(1000, 1010):
            cubes, x = cubes + i**3, x / 2
        return x + a / 1e12, x + cubes / 1e9

    assert barejax.jit(sums)(1.0) == pytest.approx(sums(1.0))


def test_integers_do_not_wrap_in_a_loop_too_long_to_unroll():
    def noisy(x, factor):
        state = 1
        for _ in range(5000):
            state = (state * factor + 12345) % 2**31
            x = x / 2 + state
        return x

    compiled = barejax.jit(noisy, static_argnums=1, x64=True)
    assert compiled(1.0, 1103515245) == noisy(1.0, 1103515245)
    with pytest.raises(OverflowError, match="does not fit in 64 bits") as caught:
        compiled(1.0, 2**40 + 1)
    assert str(caught.traceback[-1].statement).strip().startswith("state = (state * factor")


def test_a_grid_stays_a_loop():
    def total(x):
        return sum(jnp.sin(x * i + j) for i, j in np.ndindex(300, 300))

    assert jaxpr_of(total, 1.0).count(" sin ") == 1


def _stops_calling_a_closure(m):
    calls = 0

    def bump():
        nonlocal calls
        calls += calls % 32 - 15

    for _ in range(3):
        bump()
        if m > 0:
            break
    return calls


def _stops_writing_to_dicts(m):
    state, items = {"total": 0}, [{"seen": 0}, {"seen": 0}, {"seen": 0}]
    for item in items:
        state["total"] += 1
        item["seen"] = 1
        if m > 0:
            break
    return 10 * state["total"] + sum(item["seen"] for item in items)


@pytest.mark.parametrize("fn", [_stops_calling_a_closure, _stops_writing_to_dicts])
@pytest.mark.parametrize("m", [0, 1])
def test_unrolled_trips_after_a_run_time_break_change_no_state(fn, m):
    assert barejax.jit(fn)(m) == fn(m)


def test_a_long_comprehension_stays_a_loop_and_keeps_its_size():
    def smoothed(x):
        return np.array([jnp.sin(x[i : i + 3]).sum() * i for i in range(len(x) - 3)])

    x = rand(3000)
    text = jaxpr_of(smoothed, x)
    assert text.count(" sin ") < 10 and "f32[2997]" in text
    want = np.convolve(np.sin(x), np.ones(3), "valid")[:-1] * np.arange(2997)
    np.testing.assert_allclose(barejax.jit(smoothed)(x), want, atol=1e-2)


@like_python(rand(100))
def test_long_comprehensions_that_need_python(x):
    y = x * 1
    views = [y[i : i + 2] for i in range(90)]
    y[5] = 9
    ragged = [x[:i] for i in range(1, 80)]
    return views[5], ragged[-1], np.array([v for i, v in enumerate(x) if i % 3 == 0])


def test_a_long_comprehension_of_pairs_with_its_counter_stays_a_loop():
    def numbered(x):
        return [(i, x[i]) for i in range(len(x))]

    x = np.random.default_rng(0).random(30_000)
    assert barejax.jit(numbered)(x) == numbered(x)
