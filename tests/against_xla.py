"""Compares a function compiled by barejax with the same one under `jax.jit`."""

import jax
import jax.numpy as jnp
import numpy as np

import barejax

_TOLERANCES = {"bfloat16": 3e-2, "float16": 5e-3, "float32": 2e-5, "complex64": 5e-5}


def leaves(tree):
    """As NumPy arrays, with each key as its words."""

    def is_key(x):
        return jax.dtypes.issubdtype(getattr(x, "dtype", int), jax.dtypes.prng_key)

    return [np.asarray(jax.random.key_data(x) if is_key(x) else x) for x in jax.tree.leaves(tree)]


def assert_same(got, want, tolerance=None, note=""):
    """Shapes, dtypes and integers must be equal, and floats close."""
    got, want = leaves(got), leaves(want)
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want], note
    for number, (x, y) in enumerate(zip(got, want)):
        where = f"result {number} {note}"
        if jnp.issubdtype(y.dtype, jnp.inexact):
            limit = _TOLERANCES.get(y.dtype.name, 1e-11) if tolerance is None else tolerance
            wide = complex if y.dtype.kind == "c" else float
            np.testing.assert_allclose(x.astype(wide), y.astype(wide), limit, limit, err_msg=where)
        elif y.dtype != jax.dtypes.float0:
            np.testing.assert_array_equal(x, y, err_msg=where)


def compiled(fn, **options):
    return barejax.jit(fn, capture="trace", **options)


def reference(fn):
    """XLA's answer, without the time that it takes to optimise."""
    return jax.jit(fn, compiler_options={"xla_backend_optimization_level": 0})


def check(fn, *args, tolerance=None):
    assert_same(compiled(fn)(*args), reference(fn)(*args), tolerance)
