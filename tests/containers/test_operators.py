"""Operators between run-time containers and constant ones, and numbers that keep their types."""

from collections import OrderedDict, deque

import numpy as np
from against_python import as_python

X = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])
CALLS = (X, 4), (X, 1)


@as_python(*CALLS)
def test_an_integer_beside_a_float(x, n):
    t = [[k, k + 0.5] for k in range(10)]
    return x[:2] * t[n][0] // 2


@as_python(*CALLS)
def test_a_bool_beside_an_integer(x, n):
    t = [[k, k > 2] for k in range(10)]
    print(t[n][1])
    return t[n][1] is True


@as_python(*CALLS)
def test_a_float_beside_a_narrower_one(x, n):
    t = [[np.float32(k), 0.1] for k in range(10)]
    return float(t[n][1])


@as_python(*CALLS)
def test_a_large_integer_beside_a_float(x, n):
    t = [[2**60 + k, 0.5] for k in range(10)]
    return t[n][0] % 10


@as_python(*CALLS)
def test_fromkeys_with_a_keyword(x, n):
    return OrderedDict.fromkeys([1, 2], value=n)


@as_python(*CALLS)
def test_equal_items(x, n):
    a = {n: 1}
    b = {n: 1}
    return a.items() == b.items()


@as_python(*CALLS)
def test_a_set_that_equals_keys(x, n):
    a = {n: 1}
    s = {n}
    return (s == a.keys(), s != a.keys())


@as_python(*CALLS)
def test_a_constant_dict_on_the_left(x, n):
    return {1: 2} | {n: 3}


@as_python(*CALLS)
def test_keys_as_a_subset(x, n):
    a = {n: 1}
    return a.keys() <= {4, 5}


@as_python(*CALLS)
def test_a_set_less_keys(x, n):
    a = {n: 1}
    return {n, 2} - a.keys()


@as_python(*CALLS)
def test_constant_keys_on_the_left(x, n):
    a = {n: 1, 1: 2}
    return {1: 2}.keys() & a.keys()


@as_python(*CALLS)
def test_unpacking_a_dict(x, n):
    a = {n: 1}
    return {**a, 2: 3}


@as_python(*CALLS)
def test_comparing_a_missing_value(x, n):
    d = {n: 1}
    return d.get(n + 1) == 1


@as_python(*CALLS)
def test_index_in_a_row_from_a_start(x, n):
    t = [[1, 2, 1] for _ in range(n)]
    t[0][1] = 5
    return t[n - 1].index(1, 1)


@as_python(*CALLS)
def test_a_deque_extended_by_itself(x, n):
    d = deque(range(n))
    d.extend(d)
    return list(d)
