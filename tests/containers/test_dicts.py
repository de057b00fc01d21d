"""Dicts with run-time keys have Python's items, in Python's order."""

import collections

import numpy as np
import pytest
from against_python import as_python, assert_as_undecorated, refused

import barejax

IDS = np.random.default_rng(1).integers(-30, 30, 300) * 1_000_003
INPUTS = (IDS, 300), (IDS[::-1].copy(), 7), (IDS, 0)


@as_python(*INPUTS)
def test_counting(ids, n):
    counts = {}
    for key in ids[:n]:
        counts[key] = counts.get(key, 0) + 1
    best, most = np.int64(-1), 0
    for key, count in counts.items():
        if count > most:
            best, most = key, count
    return counts, best, most, len(counts), bool(counts)


@as_python(*INPUTS)
def test_removals_keep_the_order(ids, n):
    table = {}
    for position, key in enumerate(ids[:n]):
        if key in table:
            del table[key]
        else:
            table[key] = position
    last = [table.popitem() for _ in range(len(table) // 3)]
    return table, last, list(reversed(table)), table.pop(5, -1), sum(table.values())


@as_python((30, 20), (0, 1))
def test_tuples_as_keys_and_values(rows, columns):
    cells = {(0, 0): (1, 0.5)}
    for i in range(rows):
        for j in range(columns):
            count, weight = cells.get((i - 1, j), (0, 1.0))
            cells[i, j] = count + j, weight / 2
    return cells[rows // 2, columns // 2], (1, 2, 3) in cells, 4 in cells, len(cells)


@as_python((np.array([0.5, -0.0, 0.0, 2.0, np.inf, 5e-324, 2.0**70, 0.5]),))
def test_floats_as_keys(values):
    places = {}
    for position, value in enumerate(values):
        places.setdefault(value, position)
    return places, places[2], 2**53 + 1 in places, places.get(0, -1)


@as_python((IDS, 5), (IDS, IDS[3]))
def test_a_missing_key(ids, key):
    return dict(zip(ids, range(len(ids))))[key]


@as_python(*INPUTS)
def test_comprehensions_and_displays(ids, n):
    positive = {key: n * k for k, key in enumerate(ids) if key > 0}
    pair = {n: 1.5, 7: 2.5}
    merged = positive.copy()
    merged.update({np.int64(n): 3})
    return positive, pair, merged, dict.fromkeys(ids[:n]), positive == merged


@as_python(*INPUTS)
def test_counter(ids, n):
    counts = collections.Counter(ids[:n])
    counts.update(ids[:3])
    counts[ids[0]] += 10
    return counts, counts[12345], counts.most_common(4), counts.total()


@as_python(*INPUTS)
def test_defaultdict_of_lists(ids, n):
    groups, totals = collections.defaultdict(list), collections.defaultdict(int)
    for position in range(n):
        groups[ids[position] % 5].append(position)
        totals[position % 3] += position
    return groups, totals, [len(members) for members in groups.values()]


@as_python(*INPUTS)
def test_least_recently_used(ids, n):
    cache, hits = collections.OrderedDict(), 0
    for key in ids[:n]:
        if key in cache:
            cache.move_to_end(key)
            hits += 1
            continue
        cache[key] = hits
        if len(cache) > 8:
            cache.popitem(last=False)
    return cache, hits, next(iter(cache), np.int64(0))


@as_python((np.array([[1, 2], [3, 0], [3, 4], [5, 1], [4, 4], [0, 0]]), 5))
def test_none_among_the_values(edges, goal):
    parents, queue = {0: None}, collections.deque([0])
    while queue:
        node = queue.popleft()
        for other in edges[node].tolist():
            if other not in parents:
                parents[other] = node
                queue.append(other)
    path, node = [], goal
    while node is not None:
        path.append(node)
        node = parents[node]
    return path, parents


@as_python((3,), (0,))
def test_a_change_of_size_in_a_loop_over_it(n):
    table = {k: k for k in range(n)}
    for key in table:
        table[key + 100] = 0
    return table


@as_python(*INPUTS)
def test_other_names_see_the_changes(ids, n):
    class Memo:
        def __init__(self):
            self.known = {}

    def note(table, key):
        table[key] = len(table)

    memo = Memo()
    alias = memo.known
    for key in ids[:n]:
        note(alias, key)
    return memo.known, isinstance(alias, dict), type(alias) is dict


SQUARES = {k * k: k for k in range(500)}
STEPS = {(0, 1): 0.5, (1, 0): 1.5}
LETTERS = collections.Counter({3: 2})


@as_python((49, 1), (50, 0), (9, 3))
def test_a_constant_one_is_looked_up(square, k):
    return SQUARES.get(square, -1), square in SQUARES, LETTERS[k], STEPS[k, 1 - k]


@as_python((2,), (9,))
def test_a_new_key_beside_constant_ones(key):
    table = {1: 10, 2: 20}
    table[key] = 5
    return table


@as_python((np.arange(6.0), 4))
def test_arrays_as_values(x, n):
    prefixes = {}
    for k in range(n):
        prefixes[k * k] = x[:k] * 2
    return prefixes, prefixes[4].sum()


@refused(3, match="must be numbers or tuples")
def test_strings_beside_run_time_keys(n):
    table = {}
    for key in range(n):
        table[key, "left"] = 1  # here
    return len(table)


@refused({}, 3, match="has not made")
def test_a_dict_from_outside(table, n):
    table[n] = 1  # here


def test_under_jaxs_meaning():
    def distinct(ids):
        counts = {}
        for key in ids:
            counts[key] = counts.get(key, 0) + 1
        return len(counts), max(counts.values())

    ids = np.int32(IDS)
    assert barejax.jit(distinct, semantics="jax")(ids) == distinct(ids)


def test_a_gradient_goes_through_the_values():
    def energy(x, ids):
        sums = {}
        for value, key in zip(x, ids):
            sums[key] = sums.get(key, 0.0) + value
        return sum(total**2 for total in sums.values())

    x, ids = np.linspace(0, 1, 40), IDS[:40]
    expected = [2 * x[ids == key].sum() for key in ids]
    np.testing.assert_allclose(barejax.grad(energy)(x, ids), expected)


def test_a_long_loop_with_constant_keys_stays_a_loop():
    def fibonacci(first):
        known = {0: first, 1: first}
        for k in range(2, 5000):
            known[k] = (known[k - 1] + known[k - 2]) % 1000
        return known[4999]

    compiled = assert_as_undecorated(fibonacci, [(1,)])
    assert len(compiled.lower(1).as_text("jaxpr").splitlines()) < 3000


def test_numbas_typed_dict():
    numba = pytest.importorskip("numba")

    @numba.njit
    def spread(ids):
        table = numba.typed.Dict.empty(numba.int64, numba.float64)
        for key in ids:
            table[key] = table.get(key, 0.0) + 1
        total = 0.0
        for key, count in table.items():
            total += count * count + key % 3
        return total, len(table)

    assert barejax.jit(spread)(IDS) == spread.py_func(IDS)
