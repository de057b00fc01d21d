"""Functions that call themselves until a run-time condition ends that."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from against_python import as_python, assert_as_undecorated, like_python, rand, refused
from recursive_programs import by_masks, factorial, power, quicksort, settle

import barejax


def paths(right, down):
    if right == 0 or down == 0:
        return 1
    return paths(right - 1, down) + paths(right, down - 1)


def ackermann(m, n):
    if m == 0:
        return n + 1
    if n == 0:
        return ackermann(m - 1, 1)
    return ackermann(m - 1, ackermann(m, n - 1))


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def extended_gcd(a, b):
    if b == 0:
        return a, 1, 0
    g, x, y = extended_gcd(b, a % b)
    return g, y, x - a // b * y


def hanoi(n, source="a", target="c", spare="b"):
    if n:
        hanoi(n - 1, source, spare, target)
        print(n, source, target)
        hanoi(n - 1, spare, target=target, spare=source)


test_two_calls = as_python((7, 6), (0, 3), (1, 1))(paths)
test_a_call_in_an_argument = as_python((2, 3), (3, 3), (0, 0))(ackermann)
test_mutual = as_python((0,), (7,), (200,))(is_even)
test_a_tuple_as_the_result = as_python((240, 46), (5, 0))(extended_gcd)
test_the_type_of_the_result_depends_on_the_depth = like_python((1.5, 11), (1.5, 0))(power)
test_prints_keywords_and_strings = as_python((3,), (0,))(hanoi)


def test_an_integer_that_outgrows_its_bits_raises():
    compiled = barejax.jit(factorial)
    assert compiled(20) == math.factorial(20)
    with pytest.raises(OverflowError):
        compiled(21)


@as_python((6,))
def test_one_call_gives_a_constant_and_another_does_not(n):
    return np.ones(factorial(3)) * factorial(n)


test_stores_to_an_argument = as_python((rand(200), 0, 199), (rand(200), 5, 5))(quicksort)


def sort_view(a):
    if len(a) > 1:
        i = 0
        for j in range(len(a) - 1):
            if a[j] < a[-1]:
                a[i], a[j] = a[j], a[i]
                i += 1
        a[i], a[-1] = a[-1], a[i]
        sort_view(a[:i])
        sort_view(a[i + 1 :])


test_stores_through_views = as_python((rand(100),))(sort_view)


def merge_sort(a):
    if len(a) <= 1:
        return a
    left, right = merge_sort(a[: len(a) // 2]), merge_sort(a[len(a) // 2 :])
    merged, i, j = np.empty(len(a)), 0, 0
    for k in range(len(a)):
        if j == len(right) or (i < len(left) and left[i] <= right[j]):
            merged[k], i = left[i], i + 1
        else:
            merged[k], j = right[j], j + 1
    return merged


test_arrays_of_many_sizes = as_python((rand(77),), shapes=("n",))(merge_sort)


def test_a_long_recursion_on_constant_sizes_is_traced_once():
    compiled = assert_as_undecorated(merge_sort, [(rand(3000),)])
    texts = (compiled.lower(rand(n)).as_text("mlir") for n in (3000, 30_000))
    assert len({text.count("scf.") for text in texts}) == 1


test_new_arrays_as_arguments = as_python((rand(40),))(by_masks)


def ripple(row, n):
    row[n % 3] += n
    if n:
        own = row * 2
        ripple(own, n - 1)
        row[0] += own.sum()


test_the_callee_stores_to_an_array_of_its_callers = as_python((np.arange(100.0), 4))(ripple)


def queens(columns, row, n):
    if row == n:
        return 1
    total = 0
    for column in range(n):
        for earlier in range(row):
            if columns[earlier] == column or abs(columns[earlier] - column) == row - earlier:
                break
        else:
            columns[row] = column
            total += queens(columns, row + 1, n)
    return total


@as_python((6,), (1,), (3,))
def test_calls_in_a_loop(n):
    return queens(np.zeros(n, int), 0, n)


@as_python((rand(12, 12) > 1.0, 0), (rand(12, 12) > 1.0, 5))
def test_a_closure_with_a_counter_and_a_list(edges, start):
    seen, order, count = np.zeros(len(edges), bool), [], 0

    def visit(node):
        nonlocal count
        seen[node], count = True, count + 1
        for other, is_edge in enumerate(edges[node]):
            if is_edge and not seen[other]:
                visit(other)
        order.append(node)

    visit(start)
    return order, count


@as_python((np.array([3, 1, 4, 1, 5, 9, 2]), 10))
def test_a_change_that_is_undone_after_the_call(items, target):
    chosen, found = [], []

    def search(k):
        if sum(chosen) == target:
            found.append(len(chosen))
        elif k < len(items):
            chosen.append(items[k])
            search(k + 1)
            chosen.pop()
            search(k + 1)

    search(0)
    return found


@as_python((3,))
def test_a_flag_that_is_reset_after_the_call(n):
    state = {"inside": 0}

    def probe(k):
        if k == 0:
            return state["inside"]
        before, state["inside"] = state["inside"], 1
        result = probe(k - 1)
        state["inside"] = before
        return result

    return probe(n)


def collatz(n, known):
    if n not in known:
        known[n] = 1 + collatz(3 * n + 1 if n % 2 else n // 2, known)
    return known[n]


@as_python((30,))
def test_a_dict_that_remembers(n):
    known = {1: 0}
    return [collatz(k, known) for k in range(1, n)], known


def digits(n, found=None):
    if found is None:
        found = []
    if n:
        digits(n // 10, found)
        found.append(n % 10)
    return found


def bits(n):
    if n < 2:
        return [n]
    rest = bits(n // 2)
    rest.append(n % 2)
    return rest


def longest(a, k, kept):
    if k == len(a):
        return kept
    skipped = longest(a, k + 1, kept)
    if kept and kept[-1] >= a[k]:
        return skipped
    taken = longest(a, k + 1, [*kept, a[k]])
    return taken if len(taken) > len(skipped) else skipped


test_a_list_that_the_first_level_makes = as_python((9041,))(digits)
test_a_list_as_the_result = as_python((77,), (1,))(bits)


@as_python((rand(9), 0))
def test_new_lists_as_arguments(a, k):
    return longest(a, k, [])


def grow(items, n):
    items.append(n)
    if n:
        own = [n]
        grow(own, n - 1)
        items.append(sum(own))


@as_python((4,))
def test_the_callee_appends_to_a_list_of_its_callers(n):
    items = [0]
    grow(items, n)
    return items


@dataclass
class Forest:
    parents: np.ndarray
    steps: int = 0

    def find(self, node):
        self.steps += 1
        if self.parents[node] != node:
            self.parents[node] = self.find(self.parents[node])
        return self.parents[node]


@as_python((np.array([0, 0, 1, 2, 3, 5]), 4))
def test_a_method(parents, node):
    forest = Forest(parents)
    return forest.find(node), forest.find(node), forest.steps


def term(tokens, at):
    if tokens[at] == -1:
        value, at = term(tokens, at + 1)
        return -value, at
    if tokens[at] == -2:
        value, at = total(tokens, at + 1)
        return value, at + 1
    return tokens[at], at + 1


def total(tokens, at):
    value, at = term(tokens, at)
    while at < len(tokens) and tokens[at] == -4:
        other, at = term(tokens, at + 1)
        value += other
    return value, at


test_a_recursion_in_another = as_python(
    (np.array([-1, -1, -2, 3, -4, -1, -2, 5, -4, 9, -3, -3, -4, -1, 20]), 0)
)(total)


def find(a, wanted, low, high):
    if low >= high:
        return None
    middle = (low + high) // 2
    if a[middle] == wanted:
        return middle
    return find(a, wanted, low, middle) if wanted < a[middle] else find(a, wanted, middle + 1, high)


test_none_as_a_result = as_python((np.arange(9) * 2, 6, 0, 9), (np.arange(9) * 2, 7, 0, 9))(find)


def mark(a, k):
    a[k] = k
    if k == 70:
        raise ValueError(f"at {k}")
    if k % 50:
        mark(a, k + 1)
    a[k] = -k


def test_stores_before_a_raise_are_kept():
    a = np.zeros(100)
    with pytest.raises(ValueError, match="at 70"):
        barejax.jit(mark)(a, 60)
    assert list(np.flatnonzero(a)) == list(a[60:71]) == list(range(60, 71))


@as_python((np.zeros(100), 60), (np.zeros(100), 45))
def test_a_try_around_the_first_call(a, k):
    try:
        mark(a, k)
    except ValueError:
        return 1
    return 0


def guarded(n):
    if n == 0:
        raise KeyError
    try:
        return guarded(n - 1) if n > 0 else 0  # here
    except KeyError:
        return n


test_a_try_around_a_recursive_call = refused(3, match="cannot catch")(guarded)


def descend(n):
    return 0 if n < 0 else 1 + descend(n + 1)


def count_down(n):
    return 0 if n == 0 else 1 + count_down(n - 1)


def test_the_depth_is_not_bounded_by_the_machines_stack():
    compiled = barejax.njit(count_down)
    assert compiled(1_000_000) == 1_000_000
    with pytest.raises(RecursionError):
        compiled(1_000_001)


@as_python((1,), (-1,))
def test_a_recursion_error_can_be_caught(n):
    try:
        return descend(n)
    except RecursionError:
        return -1


def test_constant_recursion_past_what_tracing_has_room_for():
    assert barejax.jit(lambda x: x * count_down(800))(2) == 1600


def test_a_compiled_function_calls_itself():
    @barejax.njit
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert fibonacci(24) == 46368


test_jax_arrays = like_python((rand(5), 0.01))(settle)


def make_step(limit):
    def step(n):
        return n if n > limit else make_step(limit + 1)(2 * n)  # here

    return step


@refused(3, 10, match="too deep")
def test_a_new_closure_on_each_level(n, limit):
    return make_step(limit)(n)


def choose(x, n=30):
    if n == 0:
        return x
    return choose(x / 2, n - 1) if x[0] > n else choose(x + 1, n - 1)


test_a_constant_depth_with_too_many_paths_to_trace = as_python((np.ones(3) * 40,))(choose)


def bounding_box(points, low, high):
    if high - low == 1:
        corner = points[low].copy()
        return corner, corner
    middle = (low + high) // 2
    (a, b), (c, d) = bounding_box(points, low, middle), bounding_box(points, middle, high)
    return np.minimum(a, c), np.maximum(b, d)


def twice(n, a, b):
    if n == 0:
        return a[0] + 10 * b[0]
    both = a + b
    return twice(n - 1, both, both)


def one_list(n):
    if n == 0:
        items = [0]
        return items, items
    a, b = one_list(n - 1)
    a.append(n)
    return a, b


test_one_array_as_two_results = as_python((rand(8, 2), 0, 8), (rand(8, 2), 3, 4))(bounding_box)
test_one_array_as_two_arguments = as_python(*((n, rand(3), rand(3, seed=1)) for n in (0, 2)))(twice)
test_one_list_as_two_results = as_python((0,), (3,))(one_list)


@as_python((0,), (1,), (3,))
def test_two_variables_that_come_to_name_one_array(n):
    now, best = np.zeros(2), np.full(2, 5.0)

    def climb(k):
        nonlocal now, best
        if k:
            best = now = now + best
            climb(k - 1)

    climb(n)
    return now, best


def leaves(low, high, found):
    if high - low == 1:
        found.append(low)
        return found
    leaves(low, (low + high) // 2, found)
    leaves((low + high) // 2, high, found)
    return found


def test_a_list_that_is_handed_back_is_not_copied():
    compiled = assert_as_undecorated(lambda n: leaves(0, n, []), [(9,)])
    assert compiled.lower(9).as_text("bufferized").count("barejax.reserve(%c2") == 0


def until_too_deep(n):
    try:
        return until_too_deep(n + 1) if n >= 0 else 0  # here
    except RecursionError:
        return n


test_a_recursion_error_cannot_be_caught_inside = refused(1, match="cannot catch")(until_too_deep)


@functools.cache
def partitions(n, largest):
    if n == 0:
        return 1
    if n < 0 or largest == 0:
        return 0
    return partitions(n - largest, largest) + partitions(n, largest - 1)


@as_python((200,), (0,))
def test_a_cache_makes_it_quick(n):
    return partitions(n, n)
