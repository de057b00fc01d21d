"""Functional updates in a loop copy no array, though the old version is read or chosen later."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import rand
from jax import lax

import barejax


def swapped_items(i, x):
    return x.at[i, 0].set(x[i + 1, 1]).at[i + 1, 1].set(x[i, 0])


def swapped_columns(i, x):
    return x.at[:, i].set(x[:, 2 * i]).at[:, 2 * i].set(x[:, i])


def rotated_rows(i, x):
    return x.at[i].set(x[i + 1] * 2).at[i + 1].set(x[i + 2] + x[i].sum()).at[i + 2].set(x[i])


def updated_twice(i, x):
    x = x.at[i, 3].add(x[i + 1, 2])
    return x.at[i, 3].multiply(x[2 * i, 3])


def read_through_the_new_version(i, x):
    new = x.at[i, 1].set(0.5)
    return new.at[i, 2].set(x[(new[1, 1] > 0).astype(int) * i, 1])


def two_variants(i, x):
    one, other = x.at[i].set(1.0), x.at[i].set(2.0)
    return other.at[i + 1].set(one[2 * i] + x[i])


def stored_if(i, x):
    return jnp.where(x[i, 0] > 0, x.at[i + 1, 2].set(x[i, 1]), x)


def swapped_or_added(i, x):
    return jnp.where(x[i, 0] > 0, swapped_items(i, x), x.at[i, :3].add(1.0).at[3 * i, 0].max(0.5))


def chosen_item_by_item(i, x):
    """Some of the places repeat, and some lie outside."""
    places = jnp.array([1, 1, 4]) * i
    new = lax.dynamic_update_slice(x.at[places, 2].add(x[:3, 0]), x[:2] * 0.5, (3 * i, 0))
    return jnp.where(jnp.arange(50) % 3 == i % 3, x, new.at[places[1:], 5].set(7.0))


def counted_in_each_row(i, x):
    def count(row):
        return lax.cond(row[i] > 0, lambda: row.at[(row[i] * 9).astype(int)].add(1), lambda: row)

    return jax.vmap(count)(x)


def copies_in_loops(compiled, x):
    """Copies of the whole matrix, and kernels that write all of it."""
    text = compiled.lower(x).as_text("bufferized")
    whole = r"^ {6,}(?:memref.copy|linalg.generic.* outs\()[^:]*: memref<50x50xf\d+>"
    return re.findall(whole, text, re.MULTILINE)


IN_PLACE = [swapped_items, swapped_columns, rotated_rows, updated_twice]
IN_PLACE += [stored_if, swapped_or_added, chosen_item_by_item, counted_in_each_row]


@pytest.mark.parametrize("step", [*IN_PLACE, read_through_the_new_version, two_variants])
def test_against_xla(step):
    def run(x):
        return lax.fori_loop(0, 20, step, x)

    x, compiled = rand(50, 50).astype(np.float32), barejax.jit(run)
    np.testing.assert_allclose(compiled(x), jax.jit(run)(x), 1e-4)
    assert step not in IN_PLACE or not copies_in_loops(compiled, x)


def test_the_gradient_of_two_stores_to_one_item():
    def factored(a):
        a = a.copy()
        for i in range(len(a)):
            for j in range(i):
                a[i, j] -= a[i, :j] @ a[:j, j]
                a[i, j] /= a[j, j]
        return a.sum()

    a, step, slope = rand(50, 50) + 20 * np.eye(50), 1e-6 * rand(50, 50), barejax.grad(factored)
    change = (factored(a + step) - factored(a - step)) / 2
    np.testing.assert_allclose((slope(a) * step).sum(), change, 1e-6)
    assert not copies_in_loops(slope, a)
