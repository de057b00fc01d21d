"""A store costs the same whatever the size of its array, however the program came by that."""

import re

import numpy as np
import pytest
from against_python import assert_like_python, rand
from whole_arrays import bulk_work_in_loops

import barejax
from barejax.core.errors import InternalError

TABLE, LINE = rand(8, 300), rand(300)
COUNTS = (0, 1, 2, 7, 30)


def sparse(*arrays, **options):
    """Turns a program into a test of its values, and that none of its loops does bulk work."""

    def decorate(fn):
        def test():
            compiled = assert_like_python(fn, [(*arrays, n) for n in COUNTS], threads=2, **options)
            assert not bulk_work_in_loops(compiled.lower(*arrays, 1))

        return test

    return decorate


@sparse(TABLE)
def test_row_that_a_branch_chooses(a, n):
    for t in range(n):
        row = a[0] if t % 3 else a[1]
        a[2, t % 5] = row[t % 7] + 1


@sparse(TABLE)
def test_row_or_column_that_a_branch_chooses(a, n):
    for t in range(n):
        line = a[t % 8] if t % 3 else a[:, t]
        line[t % 7] += line[-1]


@sparse(TABLE)
def test_undo_in_a_branch(a, n):
    for t in range(n):
        old = a[0, t % 5]
        a[0, t % 5] = t
        if a[0, 1] > 10:
            a[0, t % 5] = old


@sparse(TABLE)
def test_undo_of_a_slice_in_a_branch(a, n):
    for t in range(n):
        old = a[t % 8, :6].copy()
        a[t % 8, :6] = t
        if a[0, 1] > 10:
            a[t % 8, :6] = old


@sparse(TABLE)
def test_item_stored_twice(toll, n):
    best = np.zeros(toll.shape)
    for i in range(1, toll.shape[0]):
        for j in range(1, n):
            best[i, j] = toll[i, j]
            best[i, j] += min(best[i - 1, j], best[i, j - 1])
    return best


@sparse(rand(400, 6))
def test_slice_stored_twice(source, n):
    swept = np.zeros(source.shape)
    for k in range(1, n):
        swept[k] = source[k] * 0.25
        pivot = 1.0 / (2.0 - swept[k - 1])
        swept[k] = (swept[k] - swept[k - 1]) * pivot
    return swept


@sparse(np.arange(300) % 7, shapes=("n", None))
def test_add_at_with_a_symbolic_size(bins, n):
    counts = np.zeros(len(bins), np.int64)
    for i in range(n):
        np.add.at(counts, bins[i], 1)
    return counts


@sparse(TABLE, np.array([0, 4, 4, -1]))
def test_ufuncs_at_on_views(a, at, n):
    for t in range(n):
        np.add.at(a[t % 8, 1:], at, t)
        np.maximum.at(a.T, (at, t % 8), a[0, :4])


@sparse(TABLE, np.array([0, 4, 4, 700, 9, 1200, 5]))
def test_index_arrays_on_a_flattened_array(a, at, n):
    flat = a.reshape(-1)
    for t in range(n):
        np.add.at(a.ravel(), at + t, t)
        if t % 3 == 1:
            flat[at[2:] + 1] = a[0, 4]
        a[1, t] += flat[at].sum()


@sparse(LINE)
def test_buffer_that_an_index_chooses(x, n):
    buffers = [x, x.copy()]
    for t in range(1, n):
        buffers[t % 2][t] = buffers[1 - t % 2][t - 1] + 1
    return buffers[1]


@sparse(LINE, -LINE)
def test_array_that_a_branch_chooses(a, b, n):
    c = a
    for t in range(n):
        if c[t] > 0:
            c = a if t % 2 else b
        c[t + 1] -= a[t] * b[t]
    return c is a


@sparse(np.sort(LINE))
def test_view_that_a_loop_halves(v, n):
    while len(v) > 1:
        half = len(v) // 2
        v = v[:half] if v[half] > n / 30 else v[half:]
    v[0] = 100


@sparse(LINE)
def test_view_whose_step_a_loop_doubles(v, n):
    for t in range(n % 5):
        v = v[1::2]
        v[1] = t


@sparse(LINE, -LINE)
def test_arguments_swapped_in_an_inner_loop(a, b, n):
    for t in range(n):
        for k in range(t % 4):
            b[t] = a[k] + 1
            a, b = b, a
        a[0] += 1


@sparse(TABLE)
def test_stores_through_flips_and_reshapes(a, n):
    for t in range(n):
        np.flip(a)[t % 8, t] += 1
        np.rot90(a)[t, t % 3] *= 2
        a[t % 8].reshape(30, 10)[t % 30, 2:5] = t
        a[::-2, ::40][1:3] -= 1


@sparse(TABLE)
def test_index_arrays_on_a_view(a, n):
    for t in range(n):
        row = a[t % 8]
        row[np.array([3, -1]) - t] = row[np.array([0, 1])] + 1


def test_a_loop_that_swaps_its_own_arrays_has_one_body_and_no_branch():
    def smooth(start, n):
        now, following = start.copy(), start * 0
        for _ in range(n):
            following[1:] = np.sin(now[:-1])
            now, following = following, now
        return now

    text = assert_like_python(smooth, [(LINE, 3)]).lower(LINE, 3).as_text("bufferized")
    assert text.count("math.sin") == 1 and "scf.if" not in text


def test_pairs_of_arguments_that_swap_in_step_need_two_bodies_and_no_temporary():
    def fields(a, b, c, d, e, f, n):
        for _ in range(n):
            b[1:] = np.sin(a[:-1]) + c[1:]
            d[1:] = c[:-1] - e[1:]
            f[1:] = e[:-1] * a[1:]
            a, b, c, d, e, f = b, a, d, c, f, e

    arrays = [LINE + k for k in range(6)]
    lowered = assert_like_python(fields, [(*arrays, n) for n in range(4)]).lower(*arrays, 1)
    assert lowered.as_text("bufferized").count("math.sin") == 2
    assert len(bulk_work_in_loops(lowered)) == 6


@sparse(LINE, -LINE, 2 * LINE, 3 * LINE, 4 * LINE)
def test_arguments_that_rotate_with_different_periods(a, b, c, d, e, n):
    for t in range(n):
        a[t] += c[t + 1] - b[t]
        d[t] -= e[t] * a[t + 1]
        a, b, c, d, e = b, a, d, e, c


@sparse(LINE, -LINE)
def test_a_fixed_array_that_looks_like_a_swap(a, b, n):
    fixed = b
    for t in range(n):
        a[t] += 1
        b[t + 1] *= 2
        a, b = fixed, a


@pytest.mark.parametrize("size", [1, 2, 40])
def test_an_elimination_step_sets_aside_only_its_row_and_column(size):
    def eliminate(a):
        for k in range(len(a)):
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
            a[: k + 1, :] -= a[0, :] / 8  # This row is among those that it changes.

    matrix = rand(size, size) / size + np.eye(size, dtype=np.float32)
    text = assert_like_python(eliminate, [(matrix,)]).lower(matrix).as_text("bufferized")
    assert not re.search(r"memref\.view.* to memref<\?x(\?|40)xf", text)


def test_naming_another_array_in_a_loop_that_reads_only_items_copies_nothing():
    def choose(a, b, n):
        total, c = 0.0, a
        for t in range(n):
            total += c[t % 32]
            if t == 5:
                c = a + b
            elif t % 2:
                c = b
        return total

    compiled = assert_like_python(choose, [(LINE, -2 * LINE, n) for n in COUNTS])
    work = bulk_work_in_loops(compiled.lower(LINE, LINE.copy(), 1))
    assert work and not any("memref.copy" in line for line in work)


def stored_twice(a, n):
    for t in range(n):
        a[t % 8, :6] = t
        first = a[0, 1]
        a[t % 8, :6] = first


def with_stores_folded():
    """The function, with upstream let loose on its stores."""
    return barejax.jit(stored_twice, passes=[barejax.Pass("canonicalize,cse", before="bufferized")])


def test_a_store_that_copies_is_an_internal_error_under_test():
    with pytest.raises(InternalError, match="copies the whole array"):
        with_stores_folded()(np.float32(TABLE), 3)


def test_a_store_that_copies_is_otherwise_a_remark_with_its_line(monkeypatch):
    monkeypatch.setenv("BAREJAX_STRICT", "0")
    assert barejax.jit(stored_twice).lower(TABLE, 3).remarks() == []
    remarks = with_stores_folded().lower(TABLE, 3).remarks()
    first = stored_twice.__code__.co_firstlineno
    lines = [re.fullmatch(r".*test_stores.py:(\d+): this store copies .*", x) for x in remarks]
    assert lines and {int(found[1]) for found in lines} <= {first + 2, first + 4}
    assert bulk_work_in_loops(with_stores_folded().lower(TABLE, 3))


def test_one_store_through_a_flattened_argument_touches_only_its_items():
    def mark(a, at):
        a.flat[at[0]] = 1
        np.add.at(a.reshape(-1), at, 2)

    at = np.array([3, 700, 3, 9, 2000, 1])
    text = assert_like_python(mark, [(TABLE, at)]).lower(TABLE, at).as_text("bufferized")
    assert not re.search(r"memref\.copy|outs\(.*(2400|8x300)x", text)
