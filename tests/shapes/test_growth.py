"""Arrays and lists that grow under run-time control, against plain Python."""

import jax.numpy as jnp
import numpy as np
import pytest
from against_python import assert_like_python, like_python, rand, refused

import barejax

COUNTS = [(n,) for n in (6, 0, 1, 70)]
X = rand(20)


def trail(x, limit):
    points = [x]
    while points[-1] < limit:
        points.append(1.5 * points[-1] + 1.0)
    return jnp.array(points), len(points), sum(points), max(points), points[0]


@pytest.mark.parametrize("capture", ["ast", "bytecode"])
def test_append(capture):
    calls = [(0.0, 20.0), (5.0, 1.0), (0.0, 1e30)]
    assert assert_like_python(trail, calls, capture=capture).cache_info().compiles == 1


@like_python(*COUNTS)
def test_arrays_grow(n):
    flat, rows, wide = np.array([]), np.zeros((0, 2)), np.ones((2, 1))
    for i in range(n):
        flat = np.append(flat, flat.sum() * 0.1 + i)
        rows = np.vstack([rows, np.array([i, flat[-1]])])
        if i % 3:
            wide = np.hstack([wide, wide[:, -1:] * 0.5])
    return flat, rows, wide, np.concatenate([flat, rows[:, 0]])


@like_python((X,), (-abs(X),))
def test_an_array_shrinks(x):
    while len(x) > 3:
        x = x[x > x.mean()]
    return x


@like_python(*COUNTS)
def test_lists_of_rows_and_tuples(n):
    state, rows, log = np.ones(3), [], []
    for i in range(n):
        state = np.sin(state) + i
        rows.append(state)
        log.append((i, state.sum()))
    total = 0.0
    for i, value in log:
        total += i * value
    return np.stack(rows), np.concatenate(rows), np.vstack(rows), np.array(log), total, rows[-1]


@like_python((X,), (-abs(X),))
def test_append_in_a_branch_and_in_a_helper(x):
    def note(book, value):
        book["seen"].append(value)

    book = {"seen": []}
    same = book["seen"]
    for value in x:
        if value > 0:
            note(book, value)
    return same, bool(same), np.sum(same), sorted(same), same[::-1], same[1:]


@like_python(*COUNTS)
def test_nested_loops(n):
    out = []
    for i in range(n):
        for j in range(i % 4):
            out += [i * j]
        out = out + [0.5]
    return np.array(out), 3 in out


@like_python((X,), (np.arange(20.0),))
def test_a_stack(x):
    waiting, following = [], np.full(20, -1)
    for i in range(20):
        while waiting and x[waiting[-1]] < x[i]:
            following[waiting.pop()] = i
        waiting.append(i)
    return following, waiting


@like_python(*COUNTS)
def test_methods(n):
    items = [1.0] * n
    items.extend(np.arange(n) * 2.0)
    items.insert(1, 7.5)
    items[-1] = -1.0
    items.reverse()
    other = items.copy()
    other.pop(n // 2)
    other.sort()
    return items, other, items.count(1.0), items[n]


@like_python(*COUNTS)
def test_a_list_of_dicts_is_returned(n):
    history = []
    for i in range(n):
        history.append({"loss": 1.0 / (i + 1), "step": i})
    return history


def test_a_long_constant_loop_stays_a_loop_of_constant_size():
    def states(x):
        out = []
        for _ in range(1500):
            x = np.sin(x)
            out.append(x)
        return np.stack(out)

    compiled = assert_like_python(states, [rand(3)])
    assert "1500x3xf64" in compiled.lower(rand(3)).as_text("mlir")
    assert len(compiled.lower(rand(3)).as_text("jaxpr")) < 5000


@like_python((rand(3),))
def test_the_first_trip_only_broadcasts(x):
    total = np.zeros(1)
    for _ in range(100):
        total = total + x
    return total


def test_one_row_for_each_of_a_symbolic_number():
    def running(xs):
        total, out = 0.0, []
        for x in xs:
            total = 0.5 * total + x
            out.append(total)
        return np.array(out) + xs

    compiled = assert_like_python(running, [rand(n) for n in (5, 1, 0, 19)], shapes=("n",))
    assert compiled.cache_info().compiles == 1


def test_ten_million_appends():
    """At a cost that grew with the length, this would run for hours."""

    def squares(n):
        out, array = [], np.zeros(0, int)
        for i in range(n):
            if i % 2:
                out.append(i)
            array = np.append(array, i)
        return np.array(out), array

    odd, every = barejax.jit(squares)(10**7)
    np.testing.assert_array_equal(every, np.arange(10**7))
    np.testing.assert_array_equal(odd, every[1::2])


@refused(4, match="may or may not change another array")
def test_an_appended_array_is_written_to(n):
    x, out = np.zeros(2), []
    for _ in range(n):
        out.append(x)
        x[0] += 1  # here
    return np.array(out)


@refused(4, match="item of a list of run-time length")
def test_an_appended_dict_is_changed(n):
    entry, out = {"step": 0}, []
    for i in range(n):
        entry["step"] = i  # here
        out.append(entry)
    return out


@refused(4, match="changes at run time while its items are handed out")
def test_a_list_grows_while_an_iterator_has_it(n):
    queue = [n]
    for item in iter(queue):  # here
        if item > 0:
            queue.append(item - 1)
    return queue


@like_python(4)
def test_ragged_items(n):
    out = []
    for i in range(n):
        out.append(np.ones(i))
    return len(out)


@like_python(4)
def test_ragged_items_that_are_not_empty(n):
    out = []
    for i in range(n):
        out.append(np.ones(i + 1))
    return len(out)


@like_python((np.zeros(0), 3), (np.ones(2), 3))
def test_rows_that_are_empty(x, n):
    rows = []
    for _ in range(n):
        rows.append(x * 2)
    return jnp.stack(rows)


@like_python(*[(np.arange(5.0), k, n) for k in (0, 1, 3) for n in (0, 2)])
def test_number_to_which_slices_are_added(x, k, n):
    total = 0
    for _ in range(n):
        total = total + x[:k]
    return total * 2 + x[:k]


@refused(4, match="arrays with as many axes")
def test_items_of_different_ranks(n):
    out = [np.ones(2)]
    for _ in range(n):
        out.append(np.ones((2, 2)))  # here
    return len(out)
