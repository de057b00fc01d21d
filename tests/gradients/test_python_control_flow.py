"""Derivatives of ordinary Python. The oracle is eager JAX, or a derivative worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

import barejax

X = np.array([0.7, -1.3, 2.1, 0.4])


def early_exits(x):
    total = 0.0
    for i in range(50):
        if i % 3 == 1:
            continue
        for item in x:
            if item < -i:
                break
            total = total + jnp.sin(item * total + i)
            if total > 2:
                return total * item
    return total


def guarded(x):
    if x > 0:
        while x > 1:
            x = jnp.log(x)
        return jnp.sqrt(x)
    return 2 * x


def unread_root(x):
    root = jnp.sqrt(x)
    if x > 0:
        return jnp.sin(root)
    return 3 * x


def test_break_continue_and_return():
    for x in (X, -X):
        want = jax.value_and_grad(early_exits)(jnp.asarray(x))
        for ours, theirs in zip(barejax.value_and_grad(early_exits)(x), want):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("fn", [guarded, unread_root])
def test_an_untaken_branch_adds_no_nan(fn):
    points = np.array([-1.0, 0.0, 0.5, 30.0])
    want = [jax.grad(fn)(point) for point in points]
    assert np.isfinite(want).all()
    gradient = barejax.grad(fn)
    np.testing.assert_allclose([gradient(point) for point in points], want)


POINTS = np.array([-1.0, 0.0, 3.0, 30.0])


def test_an_untaken_branch_adds_no_nan_under_vmap():
    def both(xs):
        return jax.vmap(jax.grad(guarded))(xs), jax.grad(lambda xs: jax.vmap(guarded)(xs).sum())(xs)

    for got in barejax.jit(both)(POINTS):
        np.testing.assert_allclose(got, [jax.grad(guarded)(x) for x in POINTS], equal_nan=False)


def test_an_example_that_makes_no_trip_adds_no_nan():
    def shared(scale, x):
        while x > 1:
            x = jnp.sqrt(x * scale)
        return x

    got = barejax.grad(lambda scale, xs: jax.vmap(shared, (None, 0))(scale, xs).sum())(0.5, POINTS)
    np.testing.assert_allclose(got, sum(jax.grad(shared)(0.5, x) for x in POINTS), equal_nan=False)


def test_assignment_to_the_argument():
    def product(x):
        for i in range(1, len(x)):
            x[i] *= x[i - 1]
        return x[-1]

    for gradient in (barejax.grad(product), barejax.jit(jax.grad(product))):
        x = X.copy()
        np.testing.assert_allclose(gradient(x), X.prod() / X)
        np.testing.assert_array_equal(x, X)


def test_assignment_to_an_argument_that_is_not_differentiated():
    def powers(x, table, count):
        for i in range(1, count):
            table[i] = table[i - 1] * x
        return table.sum()

    table = np.ones(4)
    assert barejax.value_and_grad(powers)(2.0, table, 4) == (15, 17)
    np.testing.assert_array_equal(table, [1, 2, 4, 8])


@pytest.mark.parametrize("order", [1, 2])
def test_a_loop_that_carries_an_empty_array(order):
    def shrink(scale, x):
        while scale > 1:
            x = jnp.sin(x) * scale
            scale = scale**2 / 4 + x.sum()
        return scale

    derivative = shrink
    for _ in range(order):
        derivative = jax.grad(derivative)
    np.testing.assert_allclose(barejax.jit(derivative)(3.0, X[:0]), derivative(3.0, X[:0]))


def halving(x):
    while x > 1:
        print(f"x = {x:.0f}")
        x = x * x / 16
    assert x > 0, "not positive"
    return x * x


@pytest.mark.parametrize(
    "derivative",
    [
        barejax.grad(halving),
        barejax.grad(halving, checkpoints=1),
        barejax.jit(jax.grad(jax.grad(halving))),
        jax.grad(barejax.jit(halving)),
        jax.jit(jax.grad(barejax.jit(halving))),
    ],
    ids=["grad", "checkpoints", "second", "eager", "jax.jit"],
)
def test_a_print_happens_once(derivative, capsys):
    jax.block_until_ready(derivative(8.0))
    jax.effects_barrier()
    assert capsys.readouterr().out == "x = 8\nx = 4\n"


def test_a_failure_is_raised():
    for derivative in (barejax.grad(halving), jax.grad(barejax.jit(halving))):
        with pytest.raises(AssertionError, match="not positive"):
            derivative(-1.0)


def test_a_print_in_a_custom_rule_happens(capsys):
    @jax.custom_vjp
    def watched(x):
        return x

    def backward(_, cotangent):
        jax.debug.print("{}", cotangent)
        return (cotangent,)

    watched.defvjp(lambda x: (x, None), backward)

    def loop(x):
        while x > 1:
            x = watched(x) / 2
        return x

    assert barejax.grad(loop)(3.0) == 0.25
    assert capsys.readouterr().out == "0.5\n0.25\n"


def test_a_loop_with_input_has_only_forward_mode():
    def scaled(x):
        while x > 1:
            x = x * io_callback(lambda: np.float32(0.5), jax.ShapeDtypeStruct((), np.float32))
        return x

    assert jax.jvp(barejax.jit(scaled), (3.0,), (1.0,))[1] == 0.25
    with pytest.raises(barejax.Error, match=r"no reverse mode\n +while x > 1"):
        barejax.grad(scaled)(3.0)


def test_gradient_descent_inside_a_differentiated_loop():
    def root(a):
        r = a
        while abs(r * r - a) > 1e-13:
            r = (r + a / r) / 2
        return r

    def descend(a, steps, slope):
        for _ in range(steps):
            a = a - 0.3 * slope(a)
        return a

    got = barejax.grad(lambda a, steps: descend(a, steps, jax.grad(root)))(2.0, 3)
    np.testing.assert_allclose(got, jax.grad(descend)(2.0, 3, lambda a: 0.5 / jnp.sqrt(a)))
