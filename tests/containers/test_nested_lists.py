"""Lists of lists and of unlike arrays, whose items are the same objects as in Python."""

import copy
import heapq

import numpy as np
import pytest
from against_python import as_python, assert_as_undecorated, rand, refused
from whole_arrays import bulk_work_in_loops

import barejax

EDGES = np.random.default_rng(3).integers(0, 12, (40, 2))
X = rand(16)


@as_python((9, 11), (1, 1), (0, 3))
def test_a_table(rows, columns):
    table = [[1] * columns for _ in range(rows)]
    for i in range(1, rows):
        for j in range(1, columns):
            table[i][j] = table[i - 1][j] + table[i][j - 1]
    return table[rows - 1][-1], table, np.array(table)


@as_python((3, 2))
def test_a_row_that_is_repeated_is_one_row(rows, columns):
    table = [[0] * columns] * rows
    table[1][0] = 5
    return table, table[0] is table[2]


@as_python((EDGES, 12))
def test_neighbours(edges, n):
    neighbours = [[] for _ in range(n)]
    for a, b in edges:
        neighbours[a].append(b)
        neighbours[b].append(a)
    order, stack, seen = [], [edges[0, 0]], np.zeros(n, bool)
    while stack:
        node = stack.pop()
        if not seen[node]:
            seen[node] = True
            order.append(node)
            stack.extend(neighbours[node])
    return neighbours, order, max(len(row) for row in neighbours)


@as_python((EDGES,))
def test_a_few_buckets(edges):
    buckets = [[], [], []]
    for a, b in edges:
        buckets[a % 3].append(b)
    for bucket in buckets:
        bucket.sort()
    return buckets


@as_python((6,), (0,))
def test_rows_keep_their_other_names(n):
    triangle, row = [], [1]
    for _ in range(n):
        triangle.append(row)
        following = [a + b for a, b in zip([0, *row], row + [0])]
        row[0] = -1
        row = following
    return triangle, row


@as_python((X, 12), (X, 0))
def test_runs_that_are_collected(x, n):
    runs, run = [], []
    for value in x[:n]:
        if run and value < run[-1]:
            runs.append(run)
            run = []
        run.append(value)
    return runs, run


@as_python((4,))
def test_a_pattern_takes_a_row_apart(n):
    total = 0
    for row in [[k] * k for k in range(n)]:
        match row:
            case [a, b]:
                total += a + b
            case [a, *rest]:
                total += 100 * len(rest)
    return total


@as_python((X, 5))
def test_a_list_of_none_that_is_filled(x, n):
    halves = [None] * n
    for k in range(n):
        halves[k] = x[k] / 2
    return np.array(halves)


@as_python((5,))
def test_a_copy_shares_the_rows_and_a_deep_copy_does_not(n):
    table = [list(range(k)) for k in range(1, n)]
    shallow, deep = table[1:], copy.deepcopy(table)
    table[1][0] = 7
    table[0], table[2] = table[2], table[0]
    return table, shallow, deep, sorted(table), sorted(table, key=len)


@as_python((4,))
def test_the_methods_of_a_row(n):
    table = [list(range(n)) for _ in range(n)]
    table[0].insert(1, 9)
    table[1].pop(0)
    table[2].reverse()
    table[3] += [5, 6]
    del table[3][:2]
    return table, table[0].index(9), 5 in table[3], sum(table[2]), table[0][1:] == [9, 1, 2, 3]


@as_python((3,))
def test_a_loop_sees_what_is_appended_to_its_row(n):
    table = [[k] for k in range(n)]
    for item in table[n - 1]:
        if item < 9:
            table[n - 1].append(item + 2)
    return table


@as_python((3,), (2,))
def test_three_levels(n):
    cube = [[[i * j] * n for j in range(n)] for i in range(n)]
    cube[1][1][2] += 5
    return cube, np.array(cube).sum()


@pytest.mark.sweep
@as_python((EDGES, 12))
def test_paths_in_a_heap(edges, n):
    heap, found = [(0, [0])], []
    while heap and len(found) < n:
        cost, path = heapq.heappop(heap)
        found.append(path)
        for a, b in edges:
            if a == path[-1]:
                heapq.heappush(heap, (cost + int(b) + 1, [*path, int(b)]))
    return found


@as_python((True,), (False,))
def test_a_list_that_a_branch_chooses(is_first):
    a, b = [1], [2, 3]
    chosen = a if is_first else b
    chosen.append(4)
    return a, b


@as_python((7,), (2,))
def test_none_as_an_item(n):
    known = [None] * n
    for k in range(0, n, 3):
        known[k] = k * 0.5
    return known, sum(value for value in known if value is not None)


@as_python((X, 3), (X, 0))
def test_arrays_of_different_lengths(x, depth):
    levels = [x]
    for _ in range(depth):
        levels.append(levels[-1][::2] + levels[-1][1::2])
    return levels, np.concatenate(levels), [level.sum() for level in levels], levels[depth][0]


@as_python((EDGES, 12))
def test_stores_to_such_arrays(edges, n):
    counts = np.bincount(edges[:, 0], minlength=n)
    members = [np.zeros(counts[k], int) for k in range(n)]
    for a, b in edges:
        counts[a] -= 1
        members[a][counts[a]] = b
    return members


@as_python((X, 4))
def test_arrays_of_one_length_after_all(x, n):
    rows = []
    for k in range(n):
        rows.append((k, x[k : k + n] * k))
    return np.array([row for _, row in rows]), rows[1]


@as_python((3,))
def test_matrices_of_different_shapes(n):
    blocks = [np.full((k, k + 1), k) for k in range(n)]
    return blocks, blocks[n - 1].T @ blocks[n - 1]


@refused(X, 3, match="twice|may or may not|cannot be followed")
def test_one_array_that_is_there_twice(x, n):
    part, parts = x.copy(), []
    for _ in range(n):
        parts.append(part)
    parts[0][0] = 1  # here
    return parts[1][0]


def test_a_table_of_constant_size_stays_a_loop():
    def distance(a, b):
        table = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                changed = table[i - 1][j - 1] + int(a[i - 1] != b[j - 1])
                table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, changed)
        return table[-1][-1]

    a, b = np.tile(EDGES[:, 0], 3), np.tile(EDGES[:, 1], 2)
    compiled = assert_as_undecorated(distance, [(a, b)])
    assert len(compiled.lower(a, b).as_text("jaxpr").splitlines()) < 3000


def test_a_gradient_goes_through_rows():
    def energy(x, n):
        groups = [[] for _ in range(n)]
        for k, value in enumerate(x):
            groups[k % n].append(value)
        return sum(sum(group) ** 2 for group in groups)

    expected = [2 * X[k % 3 :: 3].sum() for k in range(16)]
    np.testing.assert_allclose(barejax.grad(energy)(X, 3), expected)


def test_a_stack_is_not_copied_between_a_pop_and_a_push():
    def visits(n):
        stack, count = [0], 0
        while stack:
            node = stack.pop()
            if len(stack):
                stack[0] += 1
            count += 1
            if count < n:
                stack.append(node + 1)
                stack.append(node + 2)
        return count

    assert bulk_work_in_loops(assert_as_undecorated(visits, [(50,)]).lower(50)) == []


def test_a_stack_of_arrays_is_not_copied_for_a_read_after_a_push():
    def halved(x):
        stack, total = [x.copy()], 0.0
        while stack:
            part = stack.pop()
            if len(part) <= 2:
                total += part[0]
                continue
            stack.append(part[: len(part) // 2].copy())
            stack.append(part[len(part) // 2 :].copy())
        return total

    # Copying all the earlier parts for each push would take minutes.
    x = rand(400_000)
    np.testing.assert_allclose(barejax.jit(halved)(x), halved(x))
