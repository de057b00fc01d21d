"""JAX's settings mean for a compiled function what they mean under `jax.jit`."""

import contextlib
import threading
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax

pytestmark = pytest.mark.every_jax

X = np.float32([[1.5, 2, 3], [4, 5.25, 7], [1, 0, 9.001]])
SCALE = jax.make_user_context(1)


@contextlib.contextmanager
def updated(name, value):
    """Changes a setting for the whole process."""
    old = jax.config.values[name]
    jax.config.update(name, value)
    try:
        yield
    finally:
        jax.config.update(name, old)


def draw(x):
    return jax.random.gumbel(jax.random.key(1), x.shape) + x


def flow(x):
    y = jnp.zeros(3)
    for i in range(3):
        if x[i, 0] > 1.2:
            y = y + x[i]
        y[i] += 1
    while y.sum() < 100:
        y = y * 2
    return y.sum() + x[x > 2].sum()


FLOW, FLOW_SLOPE = 8 * 25.75 / 2 + 28.251, 4 * np.float32([[1], [1], [0]]) + (X > 2)

CHANGES = {
    "gumbel": (draw, lambda: updated("jax_high_dynamic_range_gumbel", True)),
    "generator": (draw, lambda: jax.default_prng_impl("rbg")),
    "seed": (draw, lambda: updated("jax_random_seed_offset", 3)),
    "product": (lambda x: jnp.dot(x, x), lambda: jax.default_matmul_precision("F16_F16_F16")),
    "user's": (lambda x: jnp.sin(x) * SCALE.value, lambda: SCALE(3)),
}


@pytest.mark.parametrize(("fn", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_chooses_another_version(fn, change):
    compiled = barejax.jit(fn)
    before = compiled(X)
    for _ in range(2):
        with change():
            after = compiled(X)
            np.testing.assert_allclose(after, jax.jit(lambda x: fn(x))(X), rtol=1e-5)
        np.testing.assert_array_equal(compiled(X), before)
    assert not np.allclose(before, after, rtol=1e-5)
    assert compiled.cache_info().compiles == 2


def test_a_context_that_is_read_without_any_call_of_jax():
    compiled = barejax.jit(lambda x: x * SCALE.value)
    for scale in (1, 2, 1):
        with SCALE(scale):
            np.testing.assert_array_equal(compiled(X), X * scale)


def test_a_thread_with_a_small_stack_has_its_own_settings():
    compiled, found = barejax.jit(CHANGES["user's"][0]), []

    def call():
        with SCALE(5):
            found.append(compiled(X))

    compiled(X)
    usual = threading.stack_size(512 << 10)
    try:
        (thread := threading.Thread(target=call)).start()
    finally:
        threading.stack_size(usual)
    thread.join()
    np.testing.assert_allclose(found[0], 5 * np.sin(X), rtol=1e-5)


def test_strict_promotion_is_for_the_users_calls_of_jax_alone():
    def of_numpy(x):
        return np.linalg.inv(x + x[0] + np.arange(3))

    def of_jax(x):
        return jnp.add(x, x[0])

    compiled = barejax.jit(of_jax)
    compiled(X)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        np.testing.assert_allclose(barejax.jit(of_numpy)(X), of_numpy(X))
        with pytest.raises((ValueError, barejax.Error), match="rank_promotion"):
            compiled(X)


def test_checks_of_jax_find_nothing_in_our_own_records():
    with jax.checking_leaks(), jax.enable_checks(), jax.ensure_compile_time_eval():
        np.testing.assert_allclose(barejax.jit(flow)(X), FLOW, rtol=1e-6)
    with jax.checking_leaks():
        np.testing.assert_allclose(jax.grad(barejax.jit(flow))(jnp.asarray(X)), FLOW_SLOPE)


def test_a_real_leak_is_reported():
    kept = []

    def leak(x):
        kept.append(x)
        return x

    with jax.checking_leaks(), pytest.raises(barejax.Error, match=r"Leaked tracer: `kept`\[0\]"):
        barejax.jit(leak, capture="trace")(X)


@pytest.mark.parametrize("level", ["log", "disallow", "disallow_explicit"])
def test_nothing_is_transferred(level, capfd):
    def step(x, key):
        return x + jax.pure_callback(np.asarray, x, x), jax.random.split(key)

    compiled, given = barejax.jit(step), (jnp.asarray(X), jax.random.key(0))
    wanted = jax.jit(step)(*given)
    for is_guarded in (True, False, True):
        with jax.transfer_guard(level if is_guarded else "allow"):
            doubled, keys = compiled(*given)
        assert (doubled == wanted[0]).all() and (keys == wanted[1]).all()
    assert "transfer" not in capfd.readouterr().err


def test_an_array_of_explicit_64_bits_keeps_them():
    def excess(x):
        y = (x - 1) * 1e10
        return y, y.sum(), y[0] + jnp.float32(1), x.astype(jnp.int64) << 40

    with updated("jax_explicit_x64_dtypes", "allow"), warnings.catch_warnings(action="error"):
        x = jnp.asarray(np.float64([1 + 1e-10, 3]), jnp.float64)
        for got, wanted in zip(barejax.jit(excess)(x), jax.jit(excess)(x), strict=True):
            np.testing.assert_allclose(got, wanted, strict=True)


def test_a_transfer_guard_that_comes_after_the_first_call():
    x, compiled = jnp.arange(6.0), barejax.jit(lambda v: jnp.asarray(v) + 1)
    wanted = compiled(x)
    with jax.transfer_guard("disallow"):
        got = compiled(x)
    assert got.tolist() == wanted.tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.every_jax
def test_a_block_with_64_bits_inside_the_function():
    def excess(v, steps):
        with jax.enable_x64(True):
            y = jnp.asarray(v, "f8")
            for _ in range(steps):
                y = y + 1e-12
            y = (y - v) * 1e12
        return y.astype("f4"), jnp.ones(2) * v[1]

    x = np.arange(6, dtype=np.float32)
    wanted = np.float32((np.float64(x) + 1e-12 + 1e-12 + 1e-12 - x) * 1e12), np.ones(2, np.float32)
    for got, want in zip(barejax.jit(excess)(x, 3), wanted):
        np.testing.assert_allclose(got, want, rtol=1e-6, strict=True)
