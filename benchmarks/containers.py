"""Times programs that are made of recursion, dicts, sets, heaps and lists of lists, against Numba.

python benchmarks/containers.py [name ...]
"""

import heapq
import sys
import types

import numba
import numpy as np
from timing import first_and_best

import barejax

rng = np.random.default_rng(0)


def commonest(ids):
    counts = {}
    for key in ids:
        if key not in counts:
            counts[key] = 0
        counts[key] += 1
    most = 0
    for count in counts.values():
        most = max(most, count)
    return most


def cheapest_route(costs):
    size, heap, done = len(costs), [(0.0, 0, 0)], set()
    while heap:
        total, i, j = heapq.heappop(heap)
        if (i, j) in done:
            continue
        done.add((i, j))
        if i == j == size - 1:
            return total
        for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            a, b = i + down, j + right
            if 0 <= a < size and 0 <= b < size and (a, b) not in done:
                heapq.heappush(heap, (total + costs[a, b], a, b))
    return -1.0


def routes(rows, columns):
    table = [[1] * columns for _ in range(rows)]
    for i in range(1, rows):
        for j in range(1, columns):
            table[i][j] = (table[i - 1][j] + table[i][j - 1]) % 1_000_003
    return table[rows - 1][columns - 1]


def neighbours(edges, count):
    # Numba needs an item to find the type of a list.
    lists = [[node] for node in range(count)]
    for k in range(len(edges)):
        lists[edges[k, 0]].append(edges[k, 1])
    total = 0
    for row in lists:
        for node in row:
            total += node * len(row)
    return total


def quicksort(a, low, high):
    if low < high:
        pivot, i = a[high], low
        for j in range(low, high):
            if a[j] < pivot:
                a[i], a[j] = a[j], a[i]
                i += 1
        a[i], a[high] = a[high], a[i]
        quicksort(a, low, i - 1)
        quicksort(a, i + 1, high)


def median(a):
    own = a.copy()
    quicksort(own, 0, len(own) - 1)
    return own[len(own) // 2]


def best_load(weights, values, k, room, known):
    if k == len(weights):
        return 0
    if (k, room) not in known:
        best = best_load(weights, values, k + 1, room, known)
        if weights[k] <= room:
            best = max(
                best, values[k] + best_load(weights, values, k + 1, room - weights[k], known)
            )
        known[k, room] = best
    return known[k, room]


def knapsack(weights, values, room):
    return best_load(weights, values, 0, room, {(-1, -1): 0})


def paths(right, down):
    if right == 0 or down == 0:
        return 1
    return paths(right - 1, down) + paths(right, down - 1)


def for_numba(fn):
    """The same source, with the helpers that it names compiled too."""
    scope = dict(globals())
    for each in (fn, quicksort, best_load):
        scope[each.__name__] = numba.njit(types.FunctionType(each.__code__, scope))
    return scope[fn.__name__]


CASES = {
    median: (rng.random(200_000),),
    knapsack: (rng.integers(1, 100, 100), rng.integers(1, 100, 100), 2000),
    paths: (11, 11),
    commonest: (rng.integers(0, 60_000, 200_000) * 1_000_003,),
    cheapest_route: (rng.random((200, 200)),),
    routes: (400, 500),
    neighbours: (rng.integers(0, 25_000, (200_000, 2)), 25_000),
}


def main() -> None:
    print(f"{'':16}{'barejax ms':>12}{'Numba ms':>10}{'speed-up':>10}{'first s':>9}{'Numba s':>9}")
    for fn, args in CASES.items():
        if sys.argv[1:] and fn.__name__ not in sys.argv[1:]:
            continue
        runners = barejax.jit(fn, cache=False), for_numba(fn)
        (first, ours), (their_first, theirs) = (first_and_best(run, *args) for run in runners)
        assert all(run(*args) == fn(*args) for run in runners), fn.__name__
        speeds = f"{ours * 1e3:12.2f}{theirs * 1e3:10.2f}{theirs / ours:10.2f}"
        print(f"{fn.__name__:16}{speeds}{first:9.1f}{their_first:9.1f}")


if __name__ == "__main__":
    main()
