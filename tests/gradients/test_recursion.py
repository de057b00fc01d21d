"""Derivatives and other JAX transformations of recursive functions."""

import jax
import numpy as np
import pytest
from against_python import rand
from recursive_programs import by_masks, factorial, power, quicksort, settle

import barejax


def integrate(scale, a, b, whole):
    middle = (a + b) / 2
    left, right = (
        np.exp(-scale * x * x) * (b - a) / 2 for x in ((a + middle) / 2, (middle + b) / 2)
    )
    if abs(left + right - whole) < 1e-5:
        return left + right
    return integrate(scale, a, middle, left) + integrate(scale, middle, b, right)


def by_differences(fn, x, *rest):
    steps = 1e-7 * np.eye(np.size(x)).reshape(-1, *np.shape(x))
    slopes = [(fn(x + step, *rest) - fn(x - step, *rest)) / 2e-7 for step in steps]
    return np.reshape(slopes, np.shape(x))


def sorted_in_place(a):
    own = np.sin(a)
    quicksort(own, 0, len(a) - 1)
    return (own * own * np.arange(len(a))).sum()


@pytest.mark.parametrize(
    ("fn", "args"),
    [
        (power, (1.1, 13)),
        (integrate, (1.3, 0.0, 2.0, 0.0)),
        (lambda a: by_masks(a * a) @ np.arange(9.0), (rand(9),)),
        (sorted_in_place, (rand(80),)),
    ],
)
def test_gradients(fn, args):
    np.testing.assert_allclose(barejax.grad(fn)(*args), by_differences(fn, *args), 1e-5, 1e-5)


def test_jax_transformations_from_outside():
    x, compiled = rand(4), barejax.jit(settle)
    with jax.enable_x64():
        for transform in (jax.grad, jax.jacfwd, lambda f: jax.grad(lambda *a: jax.grad(f)(*a)[0])):
            np.testing.assert_allclose(transform(compiled)(x, 0.01), transform(settle)(x, 0.01))


def test_under_vmap_it_is_refused():
    with pytest.raises(barejax.Error, match="vmap"):
        barejax.jit(jax.vmap(factorial))(np.arange(4))


def test_a_wide_recursion_that_constants_end_is_traced_once():
    def halves(a, start, stop):
        if stop - start <= 4:
            return a[start] * a[stop - 1]
        middle = (start + stop) // 2
        return np.sin(halves(a, start, middle)) + halves(a, middle, stop)

    a, step = rand(5000), 1e-6 * rand(5000, seed=1)
    change = (halves(a + step, 0, len(a)) - halves(a - step, 0, len(a))) / 2
    slope = barejax.grad(lambda a: halves(a, 0, len(a)))(a)
    np.testing.assert_allclose(slope @ step, change, 1e-5)
