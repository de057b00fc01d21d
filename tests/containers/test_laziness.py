"""An iterator sees what its consumer has done so far, as in Python."""

from collections import deque

import numpy as np
from against_python import as_python

X = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])
CALLS = (X, 4), (X, 1)


@as_python(*CALLS)
def test_a_variable_that_the_loop_assigns(x, n):
    prev = 0
    c = 0
    for v in (a - prev for a in np.tile(x, 5)):
        prev = v
        c += v
    return c


@as_python(*CALLS)
def test_a_condition_on_such_a_variable(x, n):
    best = 0
    out = []
    for v in (a for a in x[: n + 4] if a > best):
        best = v
        out.append(v)
    return out


@as_python(*CALLS)
def test_a_filter_on_such_a_variable(x, n):
    best = 0
    c = 0
    for v in filter(lambda a: a > best, x):
        best = v
        c += 1
    return c


@as_python(*CALLS)
def test_updating_a_dict_from_itself(x, n):
    d = {0: 1}
    d.update((k, d.get(k - 1, 0) + n) for k in range(1, 4))
    return d


@as_python(*CALLS)
def test_updating_a_set_from_itself(x, n):
    s = {0}
    s.update(k + 1 for k in range(4) if k in s)
    return (sorted(s), n)


@as_python(*CALLS)
def test_isdisjoint_stops_at_the_first_match(x, n):
    g = iter([1, 2, 3, 4])
    r = {1}.isdisjoint(g)
    return (r, list(g), n)


@as_python(*CALLS)
def test_zip_over_values_that_change(x, n):
    d = {k: 1 for k in range(n)}
    for k, v in zip(range(1, n), d.values()):
        d[k] += v
    return d


@as_python(*CALLS)
def test_zip_over_a_deque_that_changes(x, n):
    d = deque(range(n))
    for k, v in zip(range(1, n), d):
        d[k] += v
    return list(d)


@as_python(*CALLS)
def test_extending_a_list_from_itself(x, n):
    r = []
    r += (int(v) for v in x[:n] if v not in r)
    return r


@as_python(*CALLS)
def test_extending_a_row_from_itself(x, n):
    t = [[1] for _ in range(n)]
    r = t[0]
    g = (r[-1] * 2 for _ in range(n))
    r.extend(g)
    return t


@as_python(*CALLS)
def test_items_added_before_an_exception_stay(x, n):
    r = []
    try:
        r.extend(map(lambda i: x[i * 4], range(n)))
    except IndexError:
        pass
    return r
