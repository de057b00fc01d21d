"""The user's functions are converted also where JAX or another library calls them."""

import functools

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from barejax.capture.calls import registry

X = np.float32([-2, 0.5, 3])


def huber(x):
    if abs(x) < 1:
        return 0.5 * x * x
    return abs(x) - 0.5


class Huber:
    def __call__(self, x):
        return huber(x)

    def method(self, x):
        return huber(x)


VALUES, SLOPES = [1.5, 0.125, 2.5], [-1, 0.5, 1]
SPELLINGS = {
    "finished vmap": (jax.vmap(huber), VALUES),
    "finished grad": (jax.vmap(jax.grad(huber)), SLOPES),
    "finished jit": (jax.jit(jax.vmap(jax.jit(jax.checkpoint(huber)))), VALUES),
    "object": (lambda x: jax.vmap(Huber())(x), VALUES),
    "method": (lambda x: lax.map(Huber().method, x), VALUES),
    "partial": (lambda x: jax.vmap(jax.grad(functools.partial(huber)))(x), SLOPES),
    "scan": (lambda x: lax.scan(lambda c, v: (c, huber(v)), 0, x)[1], VALUES),
    "switch": (lambda x: [lax.switch(0, [huber, abs], v) for v in x], VALUES),
    "tree": (lambda x: jax.tree.map(huber, list(x)), VALUES),
    "compiled": (jax.vmap(barejax.jit(huber)), VALUES),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    fn, want = SPELLINGS[name]
    np.testing.assert_allclose(barejax.jit(fn)(X), want)


@jax.custom_vjp
def clipped(x):
    return x if x > 0 else 0.0


clipped.defvjp(lambda x: (clipped(x), x), lambda x, g: (g if x < 1 else 2 * g,))


def test_custom_derivatives():
    assert barejax.jit(jax.vmap(jax.grad(lambda x: clipped(x))))(X).tolist() == [1, 1, 2]
    assert barejax.jit(jax.vmap(clipped))(X).tolist() == [0, 0.5, 3]


def test_gradient_through_item_assignment():
    def product(x):
        partial = np.ones(4)
        for i in range(3):
            partial[i + 1] = partial[i] * x[i]
        return partial[-1]

    assert barejax.jit(jax.grad(product))(X).tolist() == [1.5, -6, -1]
    assert jax.grad(barejax.jit(product))(X).tolist() == [1.5, -6, -1]


def test_a_scanned_function_sees_the_latest_writes():
    def twice(x):
        def body(total, _):
            return total + x[0], None

        first = lax.scan(body, 0.0, length=2)[0]
        x[0] = 10
        return first, lax.scan(body, 0.0, length=2)[0]

    assert barejax.jit(twice)(X.copy()) == (-4, 20)


def test_a_compiled_helper_writes_to_its_callers_array():
    @barejax.jit
    def poke(a, i):
        a[i] = 1

    def fill(n):
        a = np.zeros(3)
        for i in range(n):
            poke(a, i)
        return a

    assert barejax.jit(fill)(2).tolist() == [1, 1, 0]


def test_a_host_callback_runs_as_plain_python():
    seen = np.zeros(3)

    def spy(x):
        def record(values):
            for i, v in enumerate(np.asarray(values)):
                seen[i] = v if v > 0 else 0

        jax.debug.callback(record, x)
        return x

    barejax.jit(spy)(X)
    assert seen.tolist() == [0, 0.5, 3]


def test_overloads_of_a_class_of_callables():
    class Gate:
        def __call__(self, x):
            raise NotImplementedError

    registry.overload_type(Gate)(lambda gate, x: jnp.negative(x))
    gate = Gate()
    assert barejax.jit(lambda x: gate(x))(X).tolist() == (-X).tolist()


def test_a_value_that_is_not_chosen_adds_no_nan_to_the_gradient():
    def guarded(x):
        norm = jnp.sqrt(x @ x)
        return (norm if norm > 0 else 0.0) + max(norm, 1e-6)

    assert barejax.jit(jax.grad(guarded))(np.zeros(2, np.float32)).tolist() == [0, 0]


def test_jitted_helper_that_was_pickled():
    helper = cloudpickle.loads(cloudpickle.dumps(jax.jit(magnitude)))
    assert barejax.jit(lambda x: helper(x))(-2.0) == 2.0


def magnitude(x):
    return x if x > 0 else -x
