"""Queues, heaps and searches on lists whose length is a run-time value."""

import bisect
import heapq
from collections import deque

import numpy as np
import pytest
from against_python import like_python, rand

import barejax

SIZES = [rand(n) for n in (0, 1, 6)]
GRAPH = rand(6, 6) > 0.5


@like_python(GRAPH, GRAPH.T)
def test_breadth_first_search(edges):
    distance = np.full(len(edges), -1)
    distance[0], queue = 0, deque([0])
    while queue:
        node = queue.popleft()
        for other in np.flatnonzero(edges[node]):
            if distance[other] < 0:
                distance[other] = distance[node] + 1
                queue.append(other)
    return distance


@like_python(*SIZES, rand(3000), shapes=("n",))
def test_both_ends_of_a_deque(x):
    window = deque(maxlen=3)
    for v in x:
        window.appendleft(v) if v > 1 else window.append(v)
    return list(window), sum(window), window[-1] if window else 0.0, np.array(window)


@like_python(*SIZES, shapes=("n",))
def test_heap(x):
    heap = x.tolist()
    heapq.heapify(heap)
    return heapq.heappushpop(heap, 0.0), heap


@like_python(*SIZES, shapes=("n",))
def test_sorting_by_tuples_and_keys(x):
    pairs = sorted(((round(v), i) for i, v in enumerate(x)), reverse=True)
    return pairs, sorted(range(len(x)), key=lambda i: round(x[i]), reverse=True)


@pytest.mark.sweep
@like_python(*SIZES, shapes=("n",))
def test_searching(x):
    seen = []
    seen.extend(round(v) for v in x if round(v) not in seen)
    bisect.insort(ordered := sorted(seen), 0)
    ordered.remove(0)
    return seen, ordered == seen, ordered < seen, len(x) in range(1, len(x) + 1, 5)


@like_python(0, 1, 30)
def test_slices_of_a_list(n):
    is_prime = [True] * (n + 2)
    is_prime[:2] = [False, False]
    for i in range(2, n):
        is_prime[i * i :: i] = [False] * len(range(i * i, n + 2, i))
    del is_prime[n:]
    return [i for i, flag in enumerate(is_prime) if flag]


@like_python(0, 2)
def test_run_time_places_in_a_constant_list(k):
    items, table = [1, 2, 3, 4], {0: 1.0, 2: 5.0}
    tail = items[k:]
    items.insert(k, items.pop(k + 1))
    table[k] += 1
    return tail, items, table


class Stack:
    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        return iter(self.items)


@like_python(*SIZES, shapes=("n",))
def test_class_around_a_list(x):
    stack = Stack(v for v in [1.0])
    stack.items += x.tolist()
    while stack and stack.items[-1] > 0:
        stack.items.pop()
    return [2 * v for v in stack]


def test_the_program_does_not_grow_with_its_lists():
    def drain(x):
        counts, stack = [0] * len(x), []
        for v in x:
            stack.append(v)
        while stack:
            counts[int(stack.pop())] += 1
        return max(counts)

    assert len(barejax.jit(drain).lower(np.zeros(3000)).as_text("jaxpr").splitlines()) < 2000
