"""A `for` sees what its body does to the list or array that it runs over, as in Python."""

import collections

import numpy as np
import pytest
from against_python import assert_as_undecorated, refused


def assigned(n):
    is_open, total = [True] * n, 0
    for number, state in enumerate(is_open):
        if state and 2 * number + 1 < n:
            total += number
            is_open[2 * number + 1] = False
    return total, is_open


def zipped(n):
    a, b, k = [1] * n, [2.0] * (n + 1), 0
    for p, q in zip(a, b):
        k += 1
        b[k] = p + q
        a[min(k, n - 1)] += p
    return a, b


def shrunk_from_the_end(n):
    items, total = list(range(n)), 0
    for item in reversed(items):
        total = 2 * total + item
        items[0] += 1
        if item == 7:
            del items[-4:]
    return items, total


def worklist(n):
    queue, total = [n, 2], 0
    for k, item in enumerate(queue, 1):
        total += k * item
        if item > 1:
            queue += [item // 2, item // 3]
        if len(queue) > 10:
            break
    else:
        total = -total
    return queue, total


def removed(n):
    items = list(range(n))
    for item in items:
        if item % 2 == 0 or item == 3:
            items.remove(item)
    return items


def long_table(n):
    items, total = list(range(100)), 0
    for item in items:
        total += item
        if item > 100 - n:
            items.append(item // 2)
    return len(items), total


def strictly_zipped(n):
    a, b, total = [1] * n, [1] * n, 0
    for p, q in zip(a, b, strict=True):
        total += p + q
        if total == 6:
            a.append(9)
    return total


def through_iterators(n):
    items, total = [1] * n, 0
    backward, numbered = reversed(items), enumerate(map(abs, items))
    for item in backward:
        total += item
        items[0] += 1
    for k, item in numbered:
        total += k * item
        items[-1] -= 3
    items.extend(range(n))
    items[1:] = reversed(items)
    return total, items, 3 in reversed(items)


def deque(n):
    items, total = collections.deque(range(n)), 0
    for item in items:
        total += item
        items[-1] += 1
        if item == 5:
            items.append(0)
    return total


PROGRAMS = [assigned, zipped, shrunk_from_the_end, worklist, removed, long_table]


@pytest.mark.parametrize("program", [*PROGRAMS, strictly_zipped, through_iterators, deque])
def test_lists(program):
    assert_as_undecorated(program, [(10,), (2,), (0,)])


def test_breadth_first_search():
    def search(edges, start):
        distance, queue = np.full(len(edges), -1), [start]
        distance[start] = 0
        for here in queue:
            for there in range(len(edges)):
                if edges[here, there] and distance[there] < 0:
                    distance[there] = distance[here] + 1
                    queue.append(there)
        return distance, queue

    edges = np.random.default_rng(0).random((9, 9)) < 0.2
    assert_as_undecorated(search, [(edges, 0), (edges, 3)])


def test_arrays():
    def smear(table):
        total, column = 0.0, table[:, 0]
        for i, (a, b) in enumerate(zip(column, table[1:, 0])):
            column[i + 1] = a + b
        for row in reversed(table):
            table[0] -= 1
            for item in row:
                row[2] += item
            total += row.sum()
        return total

    assert_as_undecorated(smear, [(np.arange(3.0 * n).reshape(n, 3),) for n in (3, 4, 5)])


def test_an_iterator_over_a_symbolic_size_is_used_up():
    def twice(x):
        items = iter(x)
        return sum(items) + 10 * sum(items)

    assert_as_undecorated(twice, [(np.ones(n),) for n in (6, 7, 8)])


@refused(5, match="can only be given to one loop")
def test_an_iterator_is_resumed(n):
    items = iter(range(n))
    for item in items:
        if item == 1:
            break
    return sum(items)  # here
