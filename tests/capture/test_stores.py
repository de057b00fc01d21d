"""A store costs the same whatever the size of its array, however the program came by that."""

import re
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import assert_like_python, like_python, rand, refused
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


@like_python(*((LINE, n) for n in COUNTS))
def test_copy_on_write(a, n):
    for t in range(n):
        c = a
        if t % 4 == 3:
            c = a.copy()
        c[t] += 1
        a[0] += c[t]


@like_python(*((LINE, n) for n in COUNTS))
def test_argument_is_stored_to_until_it_is_replaced(u, n):
    for t in range(n):
        u[t] = 0
        u = u * 0.5 + 1
    return u


@like_python(*((LINE, -LINE, n) for n in range(3)))
def test_a_whole_store_does_not_tie_the_two_arrays(a, b, n):
    d = a + b * 2
    for _ in range(n):
        b[:] = d
        b[0] += 1
        a, d = d, a
    return d


@like_python((LINE, -LINE, True), (LINE, -LINE, False))
def test_swap_in_one_branch(now, following, smooth):
    if smooth:
        for _ in range(3):
            following[1:] = now[:-1] + 1
            now, following = following, now
    else:
        following[0] = 0
    return now, following


@like_python((LINE, True), (LINE, False))
def test_a_choice_in_a_function_that_cannot_be_traced_twice(a, first):
    time.time()
    b = a.copy()
    target = a if first else b
    target[0] = 1
    return b


def test_swapped_arguments_keep_the_trip_count_of_python_floats():
    def relax(a, b):
        t, steps = 0.0, 0
        while t < 1:
            b[1:] = a[:-1] + 1
            a, b, t, steps = b, a, t + 0.1, steps + 1
        return steps

    assert barejax.jit(relax)(*np.zeros((2, 300), np.float32).copy()) == 11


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


class Grid:
    def __init__(self, cells):
        self.replace(cells)

    def replace(self, cells):
        self.cells, self.inner, self.edge = cells, cells[1:-1], cells[::-1][:2]


@pytest.mark.parametrize("size", [40, 300])
@pytest.mark.parametrize("first", ["own", "argument"])
def test_views_follow_an_array_that_a_loop_sometimes_replaces(size, first):
    def evolve(start, n):
        grid = Grid(start + 1 if first == "own" else start)
        for t in range(n):
            grid.inner[t] += grid.edge[0]
            grid.cells[-1] += grid.inner[t + 1]
            if t % 3 == 2:
                grid.replace(grid.cells / 2)
        grid.edge[1] = 7
        return grid.cells, grid.inner

    assert_like_python(evolve, [(rand(size), n) for n in COUNTS])


@like_python(*COUNTS)
def test_a_cursor_follows_a_buffer_that_grows(n):
    buffer = np.zeros(2)
    free = buffer[0:]
    for t in range(n):
        free[0] = t + 1
        free = free[1:]
        if len(free) == 0:
            used = len(buffer)
            buffer = np.concatenate((buffer, np.zeros(used)))
            free = buffer[used:]
    return buffer


@refused(LINE, 5, match="may or may not change another array")
def test_a_view_that_may_have_outlived_its_array(start, n):
    u = start + 1
    inner = u[1:]
    for t in range(n):
        inner[0] += 1  # here
        inner = u[1:]
        if t == 3:
            u = u * 2
    return u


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


def raises_and_leaves(fn, *args, **options):
    """Checks that `fn` raises as in Python, and leaves the same in its arguments."""
    outcomes = []
    for function in (fn, barejax.jit(fn, x64=True, **options)):
        own = [np.copy(x) if np.ndim(x) else x for x in args]
        with pytest.raises((ValueError, IndexError)) as caught:
            function(*own)
        outcomes.append((caught.type, own))
    np.testing.assert_equal(*outcomes)


def before_a_raise(status, x):
    status[0] = 7
    if x < 0:
        raise ValueError("negative")
    status[0] = 8


def only_on_the_path_that_raises(status, x):
    if x < 0:
        status[1] = 7
        raise ValueError("negative")


def always_raises(status, x):
    status[0] = x
    raise ValueError("always")


def later_stores_stay_out(status, x):
    later = np.sin(np.arange(len(status)) * x)
    if later.sum() * x * x > -1e9:
        raise ValueError("early")
    status[:] = later


def whole_stores(status, x):
    status[:] = status * 2
    if x < 0:
        raise ValueError("negative")
    status[:] = status + 1


def runs_off_the_end(status, x):
    for i in range(len(status) - int(x)):
        status[i] = status[0] % 3 + i


def stencil_in_two_buffers(status, x):
    for t in range(100):
        status[1:] = status[:-1] * 0.5 + 1
        if t + x > 1:
            raise ValueError(f"stop at {t}")


@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("shapes", ["static", ("n", None)])
@pytest.mark.parametrize(
    "fn",
    [
        before_a_raise,
        only_on_the_path_that_raises,
        always_raises,
        later_stores_stay_out,
        whole_stores,
        stencil_in_two_buffers,
    ],
)
def test_a_raise_keeps_the_stores_before_it(fn, size, shapes):
    raises_and_leaves(fn, np.arange(float(size)), -1.0, shapes=shapes)


def test_an_index_error_keeps_the_stores_before_it():
    raises_and_leaves(runs_off_the_end, np.zeros(300), -1.0)


def test_a_raise_keeps_the_stores_to_swapped_arguments():
    def relax(a, b, n):
        for t in range(n):
            b[t] = a[t] + 1
            a, b = b, a
            assert_is_early(t)

    def assert_is_early(t):
        if t > 2:
            raise ValueError("late")

    raises_and_leaves(relax, LINE, -LINE, 9)


@pytest.mark.parametrize("index", [8, -9])
def test_a_store_through_a_chosen_row_that_is_out_of_range_raises(index):
    def mark(a, i, first):
        row = a[i] if first else a[0]
        row[0] = 1

    with pytest.raises(IndexError):
        barejax.jit(mark)(np.zeros((8, 300), np.float32), index, True)
    barejax.jit(mark)(np.zeros((8, 300), np.float32), index, False)


def test_a_read_of_a_chosen_view_is_clamped_to_the_view():
    def item(a, i, first):
        return (a[10:20] if first else a[100:110])[i]

    assert barejax.jit(item)(np.arange(300.0), 50, True) == 19


@refused(LINE, True, match="whether these are the same array")
def test_identity_of_chosen_views(a, first):
    head = a[:5]
    return (head if first else a[5:10]) is head  # here


def gather_and_mark(x, order):
    now, following, total = x * 1.5, x * 0.5, 0.0
    for k in order:
        part = now[::2] if k % 2 else following[1::2]
        part[k] = part[k + 1] * now[k]
        following[k : k + 40 : 8] = part[k] ** 2
        now, following, total = following, now, total + part[0]
    return total + jnp.sum(jnp.sin(now) * following)


ORDER = np.array([3, 4, 8, 1, 3])


def test_gradient_through_choices_of_views():
    x, direction = LINE * 0.5, rand(300, seed=1)
    with jax.enable_x64():
        ahead, behind = (gather_and_mark(x + h * direction, ORDER) for h in (1e-6, -1e-6))
        slope = barejax.grad(gather_and_mark)(x, ORDER)
        forward = jax.jvp(lambda x: barejax.jit(gather_and_mark)(x, ORDER), [x], [direction])[1]
    np.testing.assert_allclose([slope @ direction, forward], (ahead - behind) / 2e-6, rtol=1e-6)


def test_vmap_of_choices_that_differ_between_examples():
    orders = np.stack([ORDER, ORDER + 1, ORDER[::-1]])
    with jax.enable_x64():
        got = barejax.jit(jax.vmap(gather_and_mark, (None, 0)))(LINE * 0.5, orders)
        want = [gather_and_mark(LINE * 0.5, order) for order in orders]
    np.testing.assert_allclose(got, want)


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
