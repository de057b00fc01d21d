"""Derivatives through `lax` control flow. The oracle is JAX, running each loop in Python."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from barejax.autodiff import differentiable

X = np.array([0.7, -1.3, 2.1])


def compiled(fn):
    return barejax.jit(fn, capture="trace")


def check(transform, fn, *args, checkpoints=None):
    got = compiled(transform(differentiable(fn, checkpoints)))(*args)
    with jax.disable_jit():
        want = transform(fn)(*map(jnp.asarray, args))
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, equal_nan=False)


def shrink(x):
    return lax.while_loop(
        lambda y: y @ y > 0.3, lambda y: 0.6 * jnp.sin(y) * x[0] + 0.01 * x, x
    ).sum()


def nested(x):
    def outer(state):
        i, y = state
        inner = lambda s: (s[0] + 1, jnp.tanh(s[1] * y[0] + x))
        return i + 1, lax.while_loop(lambda s: s[0] < i, inner, (0, y))[1] * 1.1

    return (lax.while_loop(lambda s: s[0] < 4, outer, (0, x))[1] ** 2).sum()


def branching(x):
    def trip(state):
        i, y = state
        ways = [lambda: y * x, lambda: jnp.sin(y) + 1, lambda: y]
        return i + 1, lax.switch(i % 3, ways)

    return lax.while_loop(lambda s: s[0] < 5, trip, (0, x))[1].prod()


def while_in_scan(x):
    def row(total, item):
        halved = lax.while_loop(lambda v: v * v > 0.1, lambda v: jnp.sin(v) * x[0], item)
        return total * halved + item, halved * total

    total, rows = lax.scan(row, 1.0, x, reverse=True)
    return total + rows @ x


def while_in_cond(x):
    return lax.cond(x[0] > 0, lambda: shrink(x * 1.1) ** 2, lambda: jnp.log(-x[0]))


def table(x):
    def cell(i, j, t):
        return t.at[i, j].set(jnp.logaddexp(t[i - 1, j] * x[j], t[i, j - 1]) + t[0, 0])

    row = lambda i, t: lax.fori_loop(1, jnp.minimum(i + 1, 3), lambda j, t: cell(i, j, t), t)
    return lax.fori_loop(1, jnp.int32(x[2]) + 1, row, jnp.outer(x, x)).sum()


def repeated_indices(x):
    def trip(state):
        i, y = state
        places = jnp.array([0, 1, 0]) * i
        y = y.at[places].set(jnp.cos(y) * x)
        return i + 1, lax.dynamic_update_slice(y, y[places][:2] ** 2, [i + 1])

    return lax.while_loop(lambda s: s[0] < 3, trip, (0, x))[1] @ x


def checkpointed(x):
    inner = lambda y: shrink(y) * doubled_slope(y)
    if not jax.config.jax_disable_jit:  # JAX traces a checkpoint, and then refuses its loop.
        inner = jax.checkpoint(inner)
    return lax.fori_loop(0, 2, lambda _, y: jax.jit(inner)(y) + x, x).sum()


def complex_values(x):
    c = 1 + 0.1 * x[0] + 0.5j * x[1]
    return abs(lax.while_loop(lambda z: abs(z) < 3, lambda z: z * z + c, c))


def random_walk(x):
    def trip(state):
        key, y = state
        key, draw = jax.random.split(key)
        return key, y * (1.5 + jax.random.uniform(draw, y.shape)) + x

    return lax.while_loop(lambda s: abs(s[1][0]) < 9, trip, (jax.random.key(1), x))[1].sum()


def looking_up(x):
    def trip(y):
        return y * 0.5 * x[jnp.searchsorted(jnp.array([0.0, 0.5]), y[0]) % 2] + 0.01 * jnp.ldexp(
            x, 1
        )

    return lax.while_loop(lambda y: y @ y > 0.3, trip, x).sum()


@jax.custom_vjp
def doubled_slope(x):
    return jnp.sin(x)


doubled_slope.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (2 * g * jnp.cos(x),))


def with_custom_vjp(x):
    y = lax.while_loop(lambda y: y @ y > 0.3, lambda y: doubled_slope(y) * 0.6, x)
    return y @ y


def with_stop_gradient(x):
    trip = lambda y: 0.4 * y * lax.stop_gradient(jnp.cos(y)) + 0.1 * jnp.sin(y * x)
    return lax.while_loop(lambda y: y @ y > 0.01, trip, x).sum()


PROGRAMS = [
    shrink,
    nested,
    branching,
    while_in_scan,
    while_in_cond,
    table,
    repeated_indices,
    checkpointed,
    complex_values,
    random_walk,
    looking_up,
    with_custom_vjp,
    with_stop_gradient,
]


def reverse_twice(fn):
    return jax.grad(lambda x: (jax.grad(fn)(x) ** 2).sum())


def mapped_gradient(fn):
    return lambda x: jax.vmap(jax.grad(fn))(jnp.stack([x, x * 0.1, -0.9 * x]))


def gradient_of_map(fn):
    return jax.grad(lambda x: jax.vmap(fn)(jnp.stack([x, x * 0.1, -0.9 * x])).prod())


def one_by_one(fn):
    return lambda x: jnp.stack([fn(x), fn(x * 0.1), fn(-0.9 * x)])


@pytest.mark.parametrize("fn", PROGRAMS)
def test_value_and_gradient(fn):
    check(jax.value_and_grad, fn, X)


def quick(*chosen):
    return [fn if fn in chosen else pytest.param(fn, marks=pytest.mark.sweep) for fn in PROGRAMS]


@pytest.mark.parametrize("fn", quick(nested, with_custom_vjp, with_stop_gradient))
def test_reverse_over_reverse(fn):
    check(reverse_twice, fn, X)


@pytest.mark.parametrize("fn", quick(branching))
def test_hessian(fn):
    check(jax.hessian, fn, X)


@pytest.mark.parametrize("fn", quick(nested, while_in_scan))
@pytest.mark.parametrize("states", [2])
def test_checkpoints(fn, states):
    check(jax.value_and_grad, fn, X, checkpoints=states)


@pytest.mark.parametrize("fn", quick(while_in_cond))
def test_vmap_inside_and_outside(fn):
    opaque = differentiable(fn)
    got = compiled(lambda x: (mapped_gradient(opaque)(x), gradient_of_map(opaque)(x)))(X)
    with jax.disable_jit():
        x = jnp.asarray(X)
        want = one_by_one(jax.grad(fn))(x), jax.grad(lambda x: one_by_one(fn)(x).prod())(x)
    for ours, theirs in zip(got, want):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, equal_nan=False)


def test_hessian_with_checkpoints():
    check(jax.hessian, with_custom_vjp, X, checkpoints=2)


@pytest.mark.parametrize("trips", [0, 70])
def test_weights_that_every_trip_shares(trips):
    def network(w, u, x, trips):
        def trip(i, h):
            h = jnp.tanh(h @ jnp.sqrt(w).T / 20 + u @ x)
            return lax.cond(i % 3 == 0, lambda: jnp.sin(h @ w) + u.sum(1) / 9, lambda: h)

        return lax.fori_loop(0, trips, trip, jnp.ones(17)).sum()

    rng = np.random.default_rng(0)
    arguments = rng.uniform(0, 0.2, (17, 17)), rng.normal(size=(17, 20)), rng.normal(size=20) / 9
    arguments[0][0, 0] *= trips > 0
    want = jax.grad(network, (0, 1))(*arguments, trips) if trips else (0, 0)
    for ours, theirs in zip(
        compiled(jax.grad(differentiable(network), (0, 1)))(*arguments, trips), want
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-14, equal_nan=False)


def test_derivative_inside_a_function_with_a_custom_rule():
    slope = jax.custom_jvp(jax.grad(differentiable(looking_up)))
    slope.defjvps(lambda tangent, *_: tangent)
    with jax.disable_jit():
        want = jax.grad(looking_up)(jnp.asarray(X))
    np.testing.assert_allclose(compiled(slope)(X), want, rtol=1e-9)


def test_forward_mode():
    check(lambda fn: lambda x: jax.jvp(fn, (x,), (x * x,)), nested, X)


def test_reverse_over_forward():
    check(lambda fn: jax.grad(lambda x: jax.jvp(fn, (x,), (x * x,))[1]), shrink, X)


def test_third_order():
    def root(a):
        return lax.while_loop(lambda r: abs(r * r - a) > 1e-14, lambda r: (r + a / r) / 2, a)

    third = compiled(jax.grad(jax.grad(jax.grad(differentiable(root)))))
    np.testing.assert_allclose(third(2.0), 3 / 8 * 2**-2.5, rtol=1e-9)


def test_loop_that_vmap_has_already_batched():
    def logs(x):
        return lax.while_loop(lambda y: y > 0, lambda y: jnp.sqrt(y) * x - 2.0, x)

    x = np.array([0.5, 1.9, 1.7])
    got = compiled(jax.grad(differentiable(lambda x: jax.vmap(logs)(x).sum())))(x)
    with jax.disable_jit():
        np.testing.assert_allclose(got, [jax.grad(logs)(item) for item in x], equal_nan=False)


def test_value_that_the_result_never_reads_adds_no_nan():
    def last_but_one(x):
        trip = lambda s: (s[0] + 1, s[2], jnp.sqrt(s[2] - 2.0))
        return lax.while_loop(lambda s: s[0] < 2, trip, (0, x, x))[1]

    check(jax.grad, last_but_one, 6.0)
    check(jax.hessian, last_but_one, 6.0)


def test_while_in_a_custom_jvp_rule():
    @jax.custom_jvp
    def power(x, n):
        return x**n

    @power.defjvp
    def _(primals, tangents):
        x, n = primals
        slope = lax.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] * x), (1, tangents[0]))
        return x**n, n * slope[1]

    np.testing.assert_allclose(compiled(jax.grad(differentiable(power)))(1.5, 4), 4 * 1.5**3)


def test_condition_on_a_tangent_is_refused():
    @jax.custom_jvp
    def identity(x):
        return x

    identity.defjvps(lambda t, *_: lax.while_loop(lambda t: t > 1, lambda t: t / 2, t))
    with pytest.raises(
        barejax.Error, match=r"(?s)test_lax_control_flow.py:\d+.*depends on a tangent"
    ):
        compiled(jax.grad(differentiable(identity)))(1.5)
