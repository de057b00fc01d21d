"""A store that capture cannot follow is refused, and never made once or lost."""

import array
import collections
import ctypes
import types

import numpy as np
import pytest

import barejax


def function_of(body, **names):
    exec(f"def f(a):\n    {body}", names := {"np": np, **names})
    return names["f"]


@pytest.mark.parametrize(
    "body",
    [
        "a.reshape(1)[0] = 5",
        "a[None][0] = 5",
        "np.atleast_1d(a)[0] += 1",
        "a.flat[0] = 5",
        "np.expand_dims(a, 0)[:] = 5",
        "b = np.asarray(a); b += 1",
        "b = a.T; b += 1",
        "np.copyto(a, 5)",
        "np.clip(a, 0, 1, out=a)",
        "b = np.array(a); b[None][0] = 5; return b + 0",
        "b = np.asarray(a * 2); d = b; d += 1; return b + 0",
        "b = np.zeros(()); d = b; d += a; return b + 0",
        "b = outer.total; b += a",
        "b = outer.total\n    for _ in range(int(a)): b += 1",
        "b = np.where(a > 0, a, 1.0); d = b; d += 1; return b + 0",
        "v = np.ones(2) * a; b = v[0, ...]; b += 1; return v[0]",
        "v = np.ones(1) * a; b = v.reshape(()); b += 1; return v[0]",
        "d = b = np.array(a)\n    for _ in range(int(a)): d += 1\n    return b + 0",
    ],
)
def test_an_array_without_axes_loses_no_store(body):
    f = function_of(body, outer=types.SimpleNamespace(total=np.zeros(())))
    with pytest.raises(barejax.Error, match=r"axes|view|another array"):
        barejax.jit(f).lower(np.array(2.0))


def test_arrays_made_of_numbers_can_be_changed():
    def f(x):
        y, z, total = np.atleast_1d(np.asarray(x)), np.asarray(x), np.zeros(())
        y[0] += 1
        z += 1
        for _ in range(int(x)):
            z += 2
            total += x
        outer.total += x
        return y[0] + z + total + x + outer.total

    compiled, results = barejax.jit(f), []
    for fn in (f, compiled):
        outer = types.SimpleNamespace(total=np.zeros(()))
        results.append([fn(x) for x in (3.0, 0.0, 1.0)])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("outer", "body"),
    [
        (collections.UserDict(k=0), "outer['k'] += 1"),
        (collections.UserDict(k=0), "outer.update(k=1)"),
        (collections.UserList([0]), "b = outer; b += [1]"),
        (array.array("d", [0]), "outer.append(1)"),
        (array.array("d", [0]), "del outer[0]"),
        (np.zeros(2, object), "outer[1:][0] = 1"),
        (np.zeros(2, object), "outer.fill(1)"),
        (np.zeros(2, object), "np.copyto(outer, 1)"),
        (np.zeros(2, object), "b = outer; b += 1"),
        (ctypes.c_int(0), "outer.value += 1"),
        ((ctypes.c_int * 2)(), "outer[0] = 1"),
    ],
)
def test_an_opaque_outer_container_is_not_changed(outer, body):
    with pytest.raises(barejax.Error, match="outlives the call"):
        barejax.jit(function_of(body, outer=outer)).lower(1.0)
