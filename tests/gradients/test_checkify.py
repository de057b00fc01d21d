"""`checkify` sees into loops and branches under every transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import barejax

TABLE = np.arange(3, dtype=np.float32)


@pytest.fixture(autouse=True)
def double_precision():
    """Not here: with 32 bits, the program mixes JAX's width with that of Python's numbers."""


def root(a):
    t, y = 0.0, a
    while t < a:
        y, t = y + jnp.sqrt(1 - t), t + 0.75
    return y * a


def quotient(a):
    t, y = 0.0, a
    while t < a:
        y, t = y + jnp.tanh(1 / (1.5 - t + 0 * a)), t + 0.75
    return y * a


def asserted(a):
    t, y = 0.0, a
    while t < a:
        checkify.check(t < 1, "too late: {}", t)
        y, t = y * a, t + 0.75
    return y


def indexed(a):
    return jax.lax.while_loop(
        lambda state: state[0] < 2 * a,
        lambda state: (state[0] + 1, state[1] + a * jnp.asarray(TABLE)[state[0]]),
        (0, a),
    )[1]


def stored(a):
    y = jnp.zeros(4)
    for i in range(4):
        y[i] = np.log10(1.5 - a + i)
    return y.sum()


def grown(a):
    items = [a]
    while len(items) < 2 * a:
        items.append(jnp.sqrt(2.5 - len(items) + 0 * a))
    return jnp.array(items).sum()


def checked(fn):
    return checkify.checkify(fn, errors=checkify.all_checks)


def mapped(fn):
    return lambda a: jax.vmap(fn)(jnp.stack([a, 0 * a + 0.5]))


WAYS = {
    "grad": lambda fn: barejax.jit(checked(barejax.grad(fn))),
    "jvp": lambda fn: barejax.jit(checked(lambda a: jax.jvp(fn, (a,), (a,)))),
    "vmap": lambda fn: barejax.jit(checked(mapped(fn))),
    "vmap of grad": lambda fn: barejax.jit(checked(mapped(barejax.grad(fn)))),
    "outside": lambda fn: checked(barejax.jit(fn)),
    "under XLA": lambda fn: jax.jit(checked(jax.grad(barejax.jit(fn)))),
}
FAULTS = {
    root: "primitive: sqrt",
    quotient: "division by zero",
    asserted: "too late: 1.5",
    indexed: "out-of-bounds",
    stored: "primitive: log",
    grown: "primitive: sqrt",
}


@pytest.mark.parametrize(
    ("fn", "way"),
    [
        pytest.param(
            fn,
            way,
            id=f"{fn.__name__}, {way}",
            marks=pytest.mark.every_jax if row == column else pytest.mark.sweep,
        )
        for row, fn in enumerate(FAULTS)
        for column, way in enumerate(WAYS)
    ],
)
def test_a_fault_is_reported_when_it_happens(fn, way):
    run = WAYS[way](fn)
    assert run(jnp.float32(0.7))[0].get() is None
    assert FAULTS[fn] in run(jnp.float32(2))[0].get()


def test_a_fault_of_the_derivative_alone():
    def flat(a):
        t, y = 0.0, a
        while t < a:
            y, t = y + 0 * jnp.sqrt(a - 2), t + 0.75
        return y

    wanted = jax.jit(checked(jax.grad(lambda a: a + 0 * jnp.sqrt(a - 2))))(2.0)[0].get()
    assert WAYS["grad"](flat)(2.0)[0].get() == wanted == "division by zero"


def test_a_way_that_an_example_does_not_take_is_no_fault():
    def distance(a):
        return jnp.log(a - 1.5) if a > 1.5 else jnp.log(1.5 - a)

    error, values = WAYS["vmap"](distance)(np.float32(2))
    assert error.get() is None
    np.testing.assert_allclose(values, np.log([0.5, 1]), atol=1e-6)


def test_checked_code_has_a_gradient():
    slope, error = jax.grad(lambda a: checked(barejax.jit(asserted))(a)[::-1], has_aux=True)(2.0)
    assert slope == 4 * 2**3 and "too late" in error.get()


def test_a_size_keeps_its_width_in_a_derivative():
    assert jax.grad(barejax.jit(grown))(1.2) == 1
