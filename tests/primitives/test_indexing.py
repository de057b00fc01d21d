"""Gather and scatter with positions that are repeated, out of range, or of any integer type."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import check, compiled
from jax import lax

import barejax

X = np.arange(30, dtype=np.float32).reshape(6, 5) - 9
WILD = np.int32([0, 5, 5, -1, 6, -7, 2, 2**31 - 1, -(2**31)])


@pytest.mark.parametrize("mode", ["clip", "fill", "promise_in_bounds"])
def test_every_update_in_every_mode(mode):
    def fn(x, i):
        rows, entries = x.at[i], x.at[i, i[::-1]]
        values = jnp.arange(1.0, 10.0)
        return (
            (rows.get(mode=mode), entries.get(mode=mode), x.at[1:4, i].get(mode=mode)),
            (rows.add(values[:, None], mode=mode), rows.set(7, mode=mode)),
            (entries.multiply(values, mode=mode), entries.subtract(values, mode=mode)),
            (entries.min(values, mode=mode), x.at[:, i].max(values, mode=mode)),
            (rows.apply(jnp.negative, mode=mode), x.at[i[4]].set(1, mode=mode)),
        )

    check(fn, X, WILD)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint32, np.int64, np.uint64])
def test_the_extremes_of_an_index_type_stay_in_range(dtype):
    limits, x = np.iinfo(dtype), np.arange(300.0)
    i = np.array([[limits.min], [limits.max], [3]], dtype)
    reading = lax.GatherDimensionNumbers((1,), (), (0,))
    writing = lax.ScatterDimensionNumbers((1,), (), (0,))

    def fn(x, i):
        dropped = lax.scatter_add(x, i, jnp.ones((3, 2)), writing, mode="drop")
        return lax.gather(x, i, reading, (2,), mode="clip"), dropped

    windows, added = compiled(fn, x64=True)(x, i)
    starts, want = i[:, 0].tolist(), x.copy()
    assert windows[:, 0].tolist() == [min(max(start, 0), 298) for start in starts]
    for start in starts:
        if 0 <= start <= 298:
            want[start : start + 2] += 1
    np.testing.assert_array_equal(added, want)


def test_other_element_types():
    def fn(x, i):
        keys = jax.random.split(jax.random.key(0), 6)
        arrays = x.astype(jnp.bfloat16), x * 1j, x.astype(jnp.int8)
        return (
            [(y[i], y.at[i].add(y[0])) for y in arrays],
            jnp.take(keys, i),
            keys.at[i[1]].set(keys[0]),
        )

    check(fn, X, WILD)


def test_an_unsigned_index_beyond_the_signed_ones_clamps_to_the_last_item():
    def before(x, k):
        return x[k - 1]

    arguments = jnp.arange(5.0), jnp.uint32(0)
    assert barejax.jit(before)(*arguments) == jax.jit(before)(*arguments)
