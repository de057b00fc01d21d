"""What differs between the versions of JAX that we admit. `tools/each_jax.py` tries each."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax

pytestmark = pytest.mark.every_jax

WEIGHTS = jnp.float32([1, 2, 3])


def test_a_function_closes_over_an_array():
    got = barejax.jit(lambda x: jnp.sin(x) + WEIGHTS)(np.zeros(3, np.float32))
    np.testing.assert_array_equal(got, WEIGHTS)


def test_a_loop_and_its_gradient_close_over_an_array():
    def loss(x, n):
        for _ in range(n):
            x = x * WEIGHTS
        return x.sum()

    got = barejax.grad(loss)(np.ones(3, np.float32), 2)
    np.testing.assert_array_equal(got, [1, 4, 9])


def test_the_installed_version_is_among_those_that_are_tried():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/each_jax.py"))
    assert ".".join(jax.__version__.split(".")[:2]) in tool["admitted_minors"]()
