"""`x.shape = s` reshapes in place, as in NumPy, or is refused."""

import types

import numpy as np
import pytest
from against_python import assert_like_python

import barejax


def chained(a, n):
    i, j = np.mgrid[0:n, 0:3]
    grid = a[i] + j
    i.shape = j.shape = grid.shape = n * 3
    return i, j, grid, grid.shape


def earlier_views_see_later_stores(a, n):
    b = a * 2
    tail = b[2:]
    b.shape = (2, -1)
    b[1, n % 3] = 50
    return tail, b


def of_a_constant(a, n):
    b = np.arange(6)
    head = b[:2]
    b.shape = 3, 2
    b[0, 1] = n
    return b, head


def in_a_loop_and_a_branch(a, n):
    total = 0
    for k in range(n):
        b = a + k
        b.shape = (3, 2)
        if b[1, 1] > 5:
            b.shape = (2, 3)
            total += b[1, 0]
            b.shape = (3, 2)
        total += b[2, 0]
    return total


def of_a_view_of_an_argument(a, n):
    part = a[2:]
    part.shape = (2, 2)
    part[1] = n


def of_another_object(a, n):
    box = types.SimpleNamespace(shape=0, last=0)
    for k in range(n):
        box.shape = box.last = box.shape + a[k]
    return box.shape


@pytest.mark.parametrize("capture", ["ast", "bytecode"])
@pytest.mark.parametrize(
    "function",
    [
        chained,
        earlier_views_see_later_stores,
        of_a_constant,
        in_a_loop_and_a_branch,
        of_a_view_of_an_argument,
        of_another_object,
    ],
)
def test_it_reshapes_in_place(function, capture):
    assert_like_python(function, [(np.arange(6), 2), (np.arange(6) * 3, 5)], capture=capture)


def of_an_argument(a, n):
    a.shape = (2, 3)


def with_a_second_name(a, n):
    b = c = a + 1
    b[0] = n
    b.shape = (2, 3)
    return c


def in_a_list(a, n):
    b = a + 1
    kept = [b]
    b.shape = (2, 3)
    return kept


def of_a_choice(a, n):
    b, c = a + 1, a + 2
    d = b if n > 1 else c
    d.shape = (2, 3)
    return b, c, d


def in_a_helper(a, n):
    b = a + 1
    of_an_argument(b, n)
    return b


def squeezed_of_nothing(a, n):
    b = a + 1
    c = b.squeeze()
    b.shape = (2, 3)
    return c


def with_axes_enough(a, n):
    b = a + 1
    c = np.atleast_1d(b)
    b.shape = (2, 3)
    return c


def of_an_item(a, n):
    arrays = [a + 1]
    arrays[0].shape = (2, 3)
    return arrays


@pytest.mark.parametrize(
    "function",
    [
        of_an_argument,
        with_a_second_name,
        in_a_list,
        of_a_choice,
        in_a_helper,
        of_an_item,
        squeezed_of_nothing,
        with_axes_enough,
    ],
)
def test_another_name_for_the_array_is_refused(function):
    with pytest.raises(barejax.Error, match=r"(?s)test_shape_assignments.py:\d+.*`shape`"):
        barejax.jit(function)(np.arange(6), 2)


def test_a_shape_that_needs_a_copy_is_an_error():
    def flatten(a):
        b = (a + 1).T
        b.shape = 6
        return b

    with pytest.raises(AttributeError):
        flatten(np.ones((2, 3)))
    with pytest.raises((AttributeError, barejax.Error), match="shape"):
        barejax.jit(flatten)(np.ones((2, 3)))
