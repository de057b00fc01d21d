"""Sets of run-time values have CPython's items, and hand them out in CPython's order."""

import heapq

import numpy as np
import pytest
from against_python import as_python, refused

import barejax

DRAW = np.random.default_rng(2)
SMALL, LARGE = DRAW.integers(-40, 90, 400), DRAW.integers(-(2**63), 2**63, 400)
INPUTS = (SMALL, 200), (LARGE, 390), (SMALL, 5), (SMALL, 0), (LARGE % 64 * 2**20, 30)


@as_python(*INPUTS)
def test_first_visits(path, n):
    seen, is_new = set(), np.zeros(len(path), bool)
    for step, cell in enumerate(path[:n]):
        if cell not in seen:
            seen.add(cell)
            is_new[step] = True
    return is_new, len(seen), list(seen), seen


@pytest.mark.every_jax  # For the later Python that those run on.
@as_python(*INPUTS)
def test_the_order_after_removals(keys, n):
    items, popped = set(), []
    for k in range(3 * n):
        key = keys[k * k % 400]
        if key in items:
            items.remove(key)
        else:
            items.add(key)
        if k % 7 == 6 and items:
            popped.append(items.pop())
    return list(items), popped


@as_python(*INPUTS)
def test_intersections_and_unions(keys, n):
    a, b = set(keys[:n]), set(keys[n // 2 :])
    return list(a & b), list(a | b), a <= b, a == b, a.isdisjoint(b)


@pytest.mark.every_jax
@as_python(*INPUTS)
def test_differences(keys, n):
    a, b = set(keys[:n]), set(keys[n // 2 :])
    return list(b - a), list(a ^ b)


@pytest.mark.sweep
@as_python(*INPUTS)
def test_updates_in_place(keys, n):
    a = set(keys[:n])
    alias = a
    a -= {keys[0], keys[1]}
    a.update(keys[-9:])
    return list(alias)


@pytest.mark.parametrize(
    "keys",
    [
        np.array([0, -1, -2, 2**61 - 1, 2**61, -(2**61), -(2**63), 2**63 - 1, 8, 16]),
        np.array([2**64 - 1, 2**63, 2**61 - 1, 0, 7], np.uint64),
        np.array([-1, -2, 127, -128, 8], np.int8),
        np.array([0.1, -0.0, 0.0, -1.0, np.inf, -np.inf, 5e-324, 1e308, *DRAW.normal(size=30)]),
        np.float32([0.1, -1.0, 1e-44, np.inf, *DRAW.normal(size=30)]),
        DRAW.normal(size=30) + 1j * DRAW.integers(-2, 2, 30),
    ],
    ids=lambda keys: keys.dtype.name,
)
def test_the_hashes_are_pythons(keys):
    def ordered(keys):
        return list(set(keys)), list({(key, 3) for key in keys})

    assert barejax.jit(ordered)(keys) == ordered(keys)


@pytest.mark.sweep
@as_python((4,), (0,))
def test_constants_to_start_from(n):
    items = {1, 9, 17}
    for k in range(n):
        items.discard(k)
        items.add(8 * k)
    return list(items), sorted({1, 2, 24} & items), max(items)


@as_python((4,), (0,))
def test_removing_what_is_not_there(n):
    items = {k for k in range(n) if k % 2}
    items.remove(3)
    return items.pop(), items.pop()


@as_python((np.zeros((2, 2)),))
def test_an_array_is_no_key(rows):
    return len(set(rows))


@refused(SMALL, match="cannot be done with a set")
def test_a_library_does_not_get_one(keys):
    return heapq.nlargest(2, set(keys))  # here
